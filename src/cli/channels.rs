use std::process::ExitCode;

use anyhow::Result;

use crate::os::paths::Paths;

/// Set up approvals in chat
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
