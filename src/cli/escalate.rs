use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::os::confine::MARK;
use crate::os::paths::{Paths, executable};
use crate::wire::REFUSED;

/// Ask to run a command outside confinement
///
/// The command is judged afresh, and what would have been confined goes to the reviewer or a
/// person. Quote a pipeline or a list as one argument.
#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, _paths: &Paths) -> Result<ExitCode> {
        if std::env::var_os(MARK).is_some() {
            eprintln!(
                "execgate: nothing was run: escalate cannot be used from inside confinement\n\
                 Run `execgate escalate -- CMD` as a command of its own, with no other code on the line."
            );
            return Ok(REFUSED.into());
        }
        let shim = executable("execgate-shim")?;
        let error =
            Command::new(&shim).arg("escalate").args(self.interpreter()).args(&self.command).exec();
        Err(error).with_context(|| format!("cannot start {}", shim.display()))
    }

    /// What must read the command, if it does not start with a program.
    fn interpreter(&self) -> &'static [&'static str] {
        let first = self.command[0].to_string_lossy();
        match self.command.len() {
            _ if Path::new(&self.command[0]).is_file() => &[],
            1 if first.contains(char::is_whitespace) => &["bash", "-c"],
            _ if first.contains('=') => &["env"],
            _ => &[],
        }
    }
}
