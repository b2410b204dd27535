use std::process::ExitCode;

use anyhow::Result;

use crate::os::paths::Paths;

/// Ask to run a command outside confinement
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        anyhow::bail!("this command is not available")
    }
}
