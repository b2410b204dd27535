use std::process::ExitCode;

use anyhow::{Result, bail};
use console::style;

use super::output::{difference, is_agreed, say};
use crate::agents::Agent;
use crate::agents::setup::{Change, Status, Wiring};
use crate::daemon::client;
use crate::daemon::control::UNDER_THE_GATE;
use crate::os::paths::Paths;
use crate::os::process::Process;
use crate::text::visible_line;

/// Wire an agent in for good
///
/// Adds a hook or a plugin to the agent's own files and leaves the rest of them as they are.
/// It shows the change first, and at a terminal asks before it makes it.
#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    agent: Agent,
    /// Take the gate out again
    #[arg(long)]
    undo: bool,
    /// Show the change and make none
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        // On a system install the files are the agent's account's, which is no operator.
        match paths.system {
            true => anyhow::ensure!(!Process::own()?.is_gated(), UNDER_THE_GATE),
            false => client::ensure_operator(paths)?,
        }
        let (wiring, title) = (Wiring::new(paths, self.agent)?, self.agent.title());
        let changes = if self.undo { wiring.to_undo()? } else { wiring.to_set_up()? };
        changes.iter().try_for_each(show)?;
        if changes.is_empty() {
            say!("There is nothing to change.")?;
        } else if self.dry_run {
            return Ok(ExitCode::SUCCESS);
        } else if !self.yes && !is_agreed("Make this change?")? {
            bail!("nothing was changed");
        } else if self.undo {
            wiring.undo(&changes)?;
        } else {
            // The hook starts the daemon from what is noted there.
            if !paths.system {
                paths.create_state()?;
            }
            wiring.set_up(&changes)?;
        }
        match wiring.status()? {
            Status::Broken(why) => bail!("{title} is not under the gate yet: {why}"),
            Status::NotSetUp => say!("{title} is not wired to the gate.")?,
            Status::SetUp => say!(
                "{title} is under the gate from its next start. Answer its requests with `execgate watch`."
            )?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn show(change: &Change) -> std::io::Result<()> {
    let verb = match (&change.before, &change.after) {
        (None, _) => "create",
        (_, None) => "remove",
        _ => "change",
    };
    say!("{verb} {}", style(visible_line(&change.file.to_string_lossy())).bold())?;
    let [before, after] =
        [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
    difference(before, after)
}
