use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, say};
use crate::approval::{Request, State};
use crate::daemon::client;
use crate::daemon::control::Control;
use crate::os::paths::Paths;
use crate::store::{self, Store};

/// List the requests that wait for an answer
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Go on printing new requests; commands then wait for an answer, as they do with `watch`
    #[arg(long, short)]
    follow: bool,
    /// Only requests from this host of a fleet
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if self.follow {
            let mut shown = HashSet::new();
            for stored in super::watch::attach(paths)? {
                match stored.state {
                    State::Open if shown.insert(stored.request.id.clone()) => {
                        self.show(&stored.request)?
                    }
                    State::Open => {}
                    _ => drop(shown.remove(&stored.request.id)),
                }
            }
            return Ok(ExitCode::SUCCESS);
        }
        let requests = open_requests(paths)?;
        requests.iter().try_for_each(|request| self.show(request))?;
        if requests.is_empty() && !self.json {
            say!("No request is waiting.")?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, request: &Request) -> std::io::Result<()> {
        match self.json {
            _ if self.host.as_ref().is_some_and(|host| *host != request.host) => Ok(()),
            true => output::json_line(std::io::stdout(), request),
            false => output::request(request).and_then(|()| say!("")),
        }
    }
}

pub fn open_requests(paths: &Paths) -> Result<Vec<Request>> {
    if client::is_listening(paths) {
        let mut conversation = client::Conversation::open(paths, &Control::Pending)?;
        return std::iter::from_fn(|| conversation.answer().transpose()).collect();
    }
    let Some(store) = Store::open_to_read(&paths.database())? else {
        return Ok(Vec::new());
    };
    let open = store.open_requests()?.into_iter().map(|stored| stored.request);
    Ok(open.filter(|request| request.expires.as_millisecond() > store::now()).collect())
}
