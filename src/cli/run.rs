use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;

use super::scope::{ScopeArgs, current_folder};
use crate::agents::{Agent, Start};
use crate::daemon::client;
use crate::daemon::control::{Control, Pin};
use crate::daemon::guard::Guard;
use crate::daemon::session::Run;
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::os::process::Process;
use crate::os::spawn;
use crate::policy::{Loader, Mode, Scope};
use crate::wire;

/// Run an agent under the gate
///
/// Starts the daemon if need be. COMMAND itself is your choice and is not judged; everything it
/// starts is. The exit status is COMMAND's.
///
/// An agent that `execgate setup` knows is gated through its own hook or plugin. Any other
/// COMMAND gets the shims and, on Linux, the guard, which also sees programs started by full path.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// Use only the shims: `sudo` works, but programs started by full path are not seen
    #[arg(long)]
    no_guard: bool,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        anyhow::ensure!(!Process::own()?.is_gated(), "this is already under a gate");
        let mut scope = self.scope.resolve(paths)?;
        let (name, env) = (&self.command[0], environment::own());
        let path = Environment(&env).real_path();
        let Ok(program) =
            which::which_in(name, std::env::join_paths(&path).ok(), current_folder()?)
        else {
            eprintln!("execgate: {}: command not found", name.display());
            return Ok(wire::NOT_FOUND.into());
        };
        let known = Agent::of_program(&program);
        scope.agent = (scope.agent)
            .or_else(|| Some(known?.name().to_owned()))
            .or_else(|| Some(program.file_name()?.to_string_lossy().into_owned()));
        let agent = self.agent_command(paths, &program, path, &scope)?;
        let guarded = !self.no_guard && known.is_none() && can_guard();
        let session =
            Control::Run { run: Run { program, guarded }, scope, home: paths.home.clone(), env };
        spawn::supervised(|| {
            let session = client::ask(paths, &session)?;
            if guarded {
                Guard::start(paths, session)?;
            }
            Ok(agent)
        })
    }

    /// The operator's command, with what leads its own commands to the gate.
    fn agent_command(
        &self,
        paths: &Paths,
        program: &Path,
        path: Vec<PathBuf>,
        scope: &Scope,
    ) -> Result<Command> {
        let policy = (Loader::new(paths).current(scope))
            .inspect_err(|error| eprintln!("execgate: the policy has a mistake: {error}"));
        client::start(paths)?;
        let pin = Pin { path: path.clone(), ..Pin::default() };
        let shims: PathBuf = client::ask(paths, &Control::Shims(pin))?;
        let (shell, known) = (super::env::shell_in(&shims), Agent::of_program(program));
        let mut command = Command::new(program);
        command.arg0(&self.command[0]);
        if known.is_none_or(Agent::uses_shims) {
            let path = std::env::join_paths([shims].iter().chain(&path))?;
            command.env("SHELL", &shell).env("PATH", path);
        }
        let start = Start {
            paths,
            shell: &shell,
            mode: policy.map_or(Mode::Deny, |policy| policy.mode.value),
            arguments: &self.command[1..],
        };
        match known {
            Some(agent) => agent.prepare(&start, &mut command)?,
            None => _ = command.args(start.arguments),
        }
        Ok(command)
    }
}

fn can_guard() -> bool {
    let support = Guard::check_support().inspect_err(|why| {
        eprintln!(
            "execgate: going on without the guard: {why:#}. The shims do not see programs \
             started by full path; --no-guard silences this."
        )
    });
    support.is_ok()
}
