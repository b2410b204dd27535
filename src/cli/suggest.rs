use std::process::ExitCode;

use anyhow::Result;

use crate::os::paths::Paths;

/// Propose the rules that would save the most prompts
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
