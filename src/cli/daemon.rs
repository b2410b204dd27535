use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::daemon::{self, client};
use crate::os::paths::Paths;

/// Start or stop the daemon
///
/// `run`, `env` and the hooks start it when they need it. Requests that are waiting outlive it.
#[derive(clap::Args)]
pub struct Args {
    action: Action,
    /// The state folder of the gate, in place of the one that HOME leads to
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Start it in the background, unless it is running
    Start,
    /// Stop it; gated commands are refused until it is back
    Stop,
    /// Stop it and start it again
    Restart,
    /// Run it in the foreground
    Run,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let paths = &self.state.map_or_else(|| Ok(paths.clone()), |state| Paths::pinned(&state))?;
        let outcome = match self.action {
            Action::Start if client::start(paths)? => "started",
            Action::Start => "is already running",
            Action::Stop if client::stop(paths)? => "stopped",
            Action::Stop => "is not running",
            Action::Restart => {
                client::stop(paths).and_then(|_| client::start(paths)).map(|_| "restarted")?
            }
            Action::Run => {
                tracing_subscriber::fmt()
                    .with_writer(std::io::stderr)
                    .with_ansi(false)
                    .with_target(false)
                    .log_internal_errors(false)
                    .finish()
                    .with(own_messages())
                    .init();
                return daemon::run(paths.clone()).map(|()| ExitCode::SUCCESS);
            }
        };
        eprintln!("execgate: the daemon {outcome}");
        Ok(ExitCode::SUCCESS)
    }
}

/// Libraries log addresses, and a chat service's address holds its token.
fn own_messages() -> Targets {
    Targets::new().with_target("execgate", tracing::Level::INFO)
}
