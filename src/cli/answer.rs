use std::process::ExitCode;

use anyhow::Result;

use super::output::{self, say};
use crate::approval::{Answer, RETRY_WINDOW, State, Stored};
use crate::daemon::client;
use crate::daemon::control::Control;
use crate::os::paths::Paths;
use crate::text::visible_line;

/// Allow a waiting command
#[derive(clap::Args)]
pub struct Approve {
    /// The request's id, or any unique start of it
    id: String,
    /// Also save the rule that the request shows
    #[arg(long)]
    always: bool,
    /// Let the saved rule expire after this long, such as 8h or 7d
    #[arg(long = "for", value_name = "TIME", requires = "always", value_parser = output::parse_span)]
    lifetime: Option<jiff::Span>,
}

/// Refuse a waiting command
#[derive(clap::Args)]
pub struct Deny {
    /// The request's id, or any unique start of it
    id: String,
}

impl Approve {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let expires = self.lifetime.map(output::from_now).transpose()?;
        let answered = send(
            paths,
            self.id,
            if self.always { Answer::AllowAlways { expires } } else { Answer::AllowOnce },
        )?;
        if answered.state == State::AllowedOnce {
            say!(
                "If it has stopped waiting, one identical retry runs within {} minutes, from the same \
                 agent session (a new `execgate run` is another).",
                RETRY_WINDOW.as_secs() / 60
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Deny {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        send(paths, self.id, Answer::Deny).map(|_| ExitCode::SUCCESS)
    }
}

/// Answers a request and says what came of it.
pub fn send(paths: &Paths, id: String, answer: Answer) -> Result<Stored> {
    client::ensure_operator(paths)?;
    client::start(paths)?;
    let answered: Stored = client::ask(paths, &Control::Answer { id, answer })?;
    say!("{} {}", answered.request.id, visible_line(&answered.outcome()))?;
    if let Answer::AllowAlways { expires } = answer {
        for rule in &answered.request.always {
            say!(
                "saved: {}",
                visible_line(
                    &crate::policy::file::RuleSpec { expires, ..rule.clone() }.to_string()
                )
            )?;
        }
    }
    Ok(answered)
}
