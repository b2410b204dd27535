use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use super::scope::{ScopeArgs, current_folder};
use crate::daemon::client;
use crate::daemon::control::{Control, Pin};
use crate::daemon::session::Run;
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::os::spawn;
use crate::policy::Loader;
use crate::wire;

/// Run an agent under the gate
///
/// Starts the daemon if need be. COMMAND itself is your choice and is not judged; everything it
/// starts is. The exit status is COMMAND's.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        anyhow::ensure!(
            !crate::os::process::Process::own()?.is_gated(),
            "this is already under a gate"
        );
        let mut scope = self.scope.resolve(paths)?;
        let (name, env) = (&self.command[0], environment::own());
        let path = Environment(&env).real_path();
        let Ok(program) =
            which::which_in(name, std::env::join_paths(&path).ok(), current_folder()?)
        else {
            eprintln!("execgate: {}: command not found", name.display());
            return Ok(wire::NOT_FOUND.into());
        };
        scope.agent = scope
            .agent
            .or_else(|| Some(program.file_name()?.to_string_lossy().into_owned()));
        if let Err(error) = Loader::new(paths).current(&scope) {
            eprintln!("execgate: the policy has a mistake: {error}");
        }
        client::start(paths)?;
        let shims: std::path::PathBuf = client::ask(
            paths,
            &Control::Shims(Pin {
                path: path.clone(),
                ..Pin::default()
            }),
        )?;
        let run = Run {
            program: program.clone(),
            guarded: false,
        };
        client::ask::<String>(
            paths,
            &Control::Run {
                run,
                scope,
                home: paths.home.clone(),
                env,
            },
        )?;
        spawn::become_supervisor()?;
        let agent = Command::new(&program)
            .arg0(name)
            .args(&self.command[1..])
            .env("SHELL", super::env::shell_in(&shims))
            .env("PATH", std::env::join_paths([shims].iter().chain(&path))?)
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        Ok(spawn::end_like(spawn::supervise(&agent)?))
    }
}
