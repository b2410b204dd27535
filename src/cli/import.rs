use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use console::style;

use super::output::{self, say};
use crate::agents::import::{Import, Options};
use crate::daemon::client;
use crate::os::paths::Paths;
use crate::policy::{Layer, Role, edit};
use crate::text::{mask_tokens, visible_line};

const MAX_FILE: u64 = 4 << 20;

/// Read another tool's rules into config.toml
///
/// Takes Claude Code's settings.json, OpenClaw's openclaw.json or exported approvals, or a Codex
/// .rules file. It shows the change and what it cannot carry over, and at a terminal asks before
/// it saves. It never grants more than the source did.
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Put the result in this agent's section, not in the general one
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Take OpenClaw's `tools.allow` as adding to the profile, as its earlier releases did
    #[arg(long)]
    allow_adds: bool,
    /// Show the change and make none
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let file = paths.config_file();
        let mut import =
            self.read(paths).with_context(|| format!("cannot import {}", self.file.display()))?;
        let mut draft = edit::read(&file)?;
        let before = draft.to_string();
        import.apply(&mut draft, self.agent.as_deref())?;
        let after = draft.to_string();
        Layer::parse(Role::User, &file, &after).with_context(|| {
            format!("{} would give a policy with a mistake", self.file.display())
        })?;

        say!("From {}, for {}:", import.source, style(file.display()).bold())?;
        output::difference(&before, &after)?;
        import.notes.sort();
        import.notes.dedup();
        for (title, lines) in [("Not carried over:", &import.left_out), ("Notes:", &import.notes)] {
            lines.first().map(|_| say!("\n{}", style(title).yellow())).transpose()?;
            lines.iter().try_for_each(|line| say!("  {}", visible_line(&mask_tokens(line))))?;
        }
        if before == after {
            say!("\nThere is nothing to change.")?;
        } else if !self.dry_run {
            client::ensure_operator(paths)?;
            if !self.yes && !output::is_agreed("Save this?")? {
                bail!("nothing was saved");
            }
            edit::update(&file, Role::User, |document| {
                ensure!(
                    document.to_string() == before,
                    "{} changed meanwhile; try again",
                    file.display()
                );
                *document = draft;
                Ok(())
            })?;
            say!("\nSaved.")?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn read(&self, paths: &Paths) -> Result<Import> {
        let mut text = String::new();
        File::open(&self.file)?.take(MAX_FILE + 1).read_to_string(&mut text)?;
        ensure!(text.len() as u64 <= MAX_FILE, "it is larger than the limit of 4 MiB");
        Import::read(&text, Options { home: &paths.home, allow_adds: self.allow_adds })
    }
}
