use std::process::ExitCode;

use anyhow::Result;

use crate::os::paths::Paths;

/// Find out what is wrong, and how to fix it
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
