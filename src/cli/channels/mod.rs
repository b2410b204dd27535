mod add;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::output::{self, fact, say};
use crate::channels::{Kind, Setup};
use crate::daemon::channels::{ChannelsControl, Progress};
use crate::daemon::control::{Control, Status};
use crate::daemon::{Health, client};
use crate::os::paths::Paths;
use crate::policy::settings::channels::Channels;
use crate::policy::{Loader, Role, Scope, edit};
use crate::text::visible_line;

const POLL: Duration = Duration::from_millis(100);

/// Set up approvals in chat
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(add::Args),
    /// Show the channels and how they are doing
    List {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Send a request that runs nothing
    Test {
        #[arg(ignore_case = true)]
        service: Kind,
    },
    /// Stop using a service, and delete the tokens that `add` saved
    Remove {
        #[arg(ignore_case = true)]
        service: Kind,
    },
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if !matches!(self.action, Action::List { .. }) {
            client::ensure_operator(paths)?;
        }
        match self.action {
            Action::Add(args) => args.run(paths),
            Action::List { json } => list(paths, json),
            Action::Test { service } => test(paths, service),
            Action::Remove { service } => remove(paths, service),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn settings(paths: &Paths) -> Result<Channels> {
    Ok(Loader::new(paths).current(&Scope::default())?.file().channels.clone())
}

fn is_set_up(paths: &Paths, kind: Kind) -> Result<bool> {
    Ok(Setup::load(kind, &settings(paths)?, paths).is_some())
}

fn ask<T: DeserializeOwned>(paths: &Paths, control: ChannelsControl) -> Result<T> {
    client::ask(paths, &Control::Channels(control))
}

fn reload(paths: &Paths) -> Result<()> {
    match client::is_listening(paths) {
        true => ask(paths, ChannelsControl::Reload),
        false => Ok(()),
    }
}

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

fn failure(detail: &str, fix: Option<String>) -> anyhow::Error {
    anyhow!("{detail}{}", fix.map(|fix| format!("\nfix: {fix}")).unwrap_or_default())
}

fn list(paths: &Paths, json: bool) -> Result<()> {
    let settings = settings(paths)?;
    let status: Option<Status> =
        client::is_listening(paths).then(|| client::ask(paths, &Control::Status)).transpose()?;
    if settings == Channels::default() && !json {
        say!("No channels. Add one with `execgate channels add telegram`, `slack` or `imessage`.")?;
    }
    for kind in Kind::ALL {
        let Some(setup) = Setup::load(kind, &settings, paths) else {
            continue;
        };
        let name = kind.to_string();
        let known =
            status.iter().flat_map(|status| &status.health).find(|health| health.name == name);
        let health = known.cloned().unwrap_or_else(|| {
            let idle = if status.is_some() { "starting" } else { "the daemon is not running" };
            let detail = setup.as_ref().err().map_or(idle.to_owned(), ToString::to_string);
            Health { name, ok: false, detail, fix: None }
        });
        let approvers = setup.as_ref().map_or(&[][..], |setup| &setup.approvers);
        let chat = setup.as_ref().ok().and_then(Setup::destination);
        if json {
            let Health { name, ok, detail, fix } = health;
            let line = json!({"name": name, "ok": ok, "detail": detail, "fix": fix, "approvers": approvers, "chat": chat});
            output::json_line(std::io::stdout(), &line)?;
        } else {
            output::health(&health)?;
            if let Some(chat) = chat {
                fact("", format_args!("chat {chat}; approvers: {}", approvers.join(", ")))?;
            }
        }
    }
    Ok(())
}

/// At a terminal it waits for the answer too.
fn test(paths: &Paths, kind: Kind) -> Result<()> {
    ensure!(is_set_up(paths, kind)?, "{kind} is not set up; see `execgate channels add {kind}`");
    client::start(paths)?;
    let id: String = ask(paths, ChannelsControl::Test)?;
    let mut was_shown = false;
    loop {
        match ask(paths, ChannelsControl::Progress { kind, id: id.clone() })? {
            Progress::Shown if !was_shown => {
                was_shown = true;
                say!("Test request {id} is in {kind}. Answer it there; it runs nothing.")?;
                if !has_terminal() {
                    return Ok(());
                }
            }
            Progress::Shown | Progress::Unsent => std::thread::sleep(POLL),
            Progress::Answered(outcome) => {
                return Ok(say!("Test request {id}: {}", visible_line(&outcome))?);
            }
            Progress::Expired => bail!("test request {id} expired unanswered"),
            Progress::Failed(health) => {
                return Err(failure(
                    &format!("the test request was not sent; {kind} is {}", health.detail),
                    health.fix,
                ));
            }
        }
    }
}

fn remove(paths: &Paths, kind: Kind) -> Result<()> {
    edit::update(&paths.config_file(), Role::User, |file| {
        ensure!(edit::unset(file, &format!("channels.{kind}"))?, "{kind} is not set up");
        Ok(())
    })?;
    say!("Removed {kind}.")?;
    for file in kind.token_files().iter().map(|(_, name)| paths.config.join(name)) {
        if file.exists() {
            std::fs::remove_file(&file)?;
            say!("Deleted {}.", file.display())?;
        }
    }
    reload(paths)
}
