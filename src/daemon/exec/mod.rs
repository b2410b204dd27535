//! A program or a shell that waits to start.

mod from_agent;

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::Gate;
use super::case::{Becoming, Call, Subject, absolute};
use super::pipeline::{HEARTBEAT, Waiter};
use super::refusal::Refusal;
use super::session::Kind;
use super::sessions::Standing;
use super::shell_call::{self, ShellCall};
use crate::agents::Agent;
use crate::catalog::Command;
use crate::os::environment::Environment;
use crate::os::process::{Peer, Process};
use crate::policy::is_shell_name;
use crate::text;
use crate::wire::{Exec, Launch, REFUSED, Reply, place};

/// Programs that find their own installation by looking up `argv[0]`, and would find the shim.
const SELF_LOCATING: &[&str] = &["python", "pypy", "gcc", "g++", "cc", "c++"];

impl Gate {
    pub fn serve_exec(&self, peer: &Peer, exec: &Exec, waiter: &mut dyn Waiter) -> Reply {
        let standing = self.sessions.identify(peer, path(&exec.folder));
        let reply = standing.and_then(|standing| {
            let (process, can_confine) = (&peer.process, !exec.escalated);
            let launch = self.decide_exec(process, standing.clone(), exec, can_confine, waiter)?;
            Ok(launch.map(|launch| match self.hand_over(process, &standing, exec, launch) {
                // The guard takes a process for approved only when it sees its exec.
                launch if standing.session.is_guarded() => Reply::Run(launch),
                launch => super::confine::reply_to_shim(launch),
            }))
        });
        match reply {
            Ok(Ok(reply)) => reply,
            Ok(Err(refusal)) => refusal.into(),
            Err(error) => Reply::failure(REFUSED, format_args!("nothing was run: {error:#}")),
        }
    }

    pub fn decide_exec(
        &self,
        process: &Process,
        mut standing: Standing,
        exec: &Exec,
        can_confine: bool,
        waiter: &mut dyn Waiter,
    ) -> Result<Result<Launch, Refusal>> {
        let cwd = match path(&exec.cwd) {
            cwd if cwd.is_absolute() => cwd.to_owned(),
            _ => process.last_cwd().context("the working folder no longer exists")?,
        };
        let env = Environment(&exec.env);
        let program = self.program_to_run(process, exec, &cwd);
        let argv = argv_of(exec, &program);
        if let Some(session) = self.sessions.claim_background(process, &argv) {
            standing = Standing { session, is_approved: true };
            let approved =
                crate::store::log::Approved { process: process.id, since: process.id.start };
            self.sessions.approve(approved, &standing.session);
        }
        let launch = Launch {
            program: (program != path(&exec.program))
                .then(|| program.as_os_str().as_bytes().to_vec()),
            argv: self_locating_argv(exec, &program),
            env: None,
        };
        if starts_the_agent(process, &standing, &argv) {
            return Ok(Ok(launch));
        }
        let call = Call {
            session: standing.session,
            subject: subject_of(argv, program, exec.stdin_is_terminal),
            cwd,
            env,
            process: Some(Becoming {
                process,
                has_children: exec.has_children,
                agents_env: Environment(&[]),
            }),
            can_confine,
            patience: None,
        };
        match (standing.is_approved, exec.escalated) {
            (_, true) => self.decide_launch(call, exec, launch, waiter),
            (true, _) => Ok(self.second_look(&call).map(|()| launch)),
            (false, _) => self.decide_for_agent(call, exec, launch, waiter),
        }
    }

    /// Decides on the call as it stands, and before the agent would give up on it.
    pub fn decide_launch(
        &self,
        mut call: Call,
        exec: &Exec,
        launch: Launch,
        waiter: &mut dyn Waiter,
    ) -> Result<Result<Launch, Refusal>> {
        let named = || Agent::named(call.session.agent().split('/').next()?);
        call.patience = call.patience.or_else(|| named().map(Agent::shell_patience));
        let deadline = (call.patience).map(|patience| Instant::now() + patience + HEARTBEAT * 2);
        match self.decide(&call, &mut Hurried { waiter, deadline }) {
            Ok(case) => {
                self.note_open_session(&case);
                Ok(Ok(self.confine(&case, exec, launch)?))
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// The program that the shim found, unless this process has just been that very call. Then
    /// it is a version manager or a compiler cache that looked for the next of its name and found
    /// the shim, and it gets the one it wanted.
    fn program_to_run(&self, process: &Process, exec: &Exec, cwd: &Path) -> PathBuf {
        let program = absolute(cwd, path(&exec.program).to_owned());
        let this_exec = rustc_hash::FxBuildHasher.hash_one((&exec.program, exec.argv.get(1..)));
        if !self.sessions.repeats_exec(process.id, this_exec) {
            return program;
        }
        let folders = Environment(&exec.env).real_path().into_iter();
        let later = folders
            .skip_while(|folder| Some(folder.as_path()) != program.parent())
            .filter(|folder| Some(folder.as_path()) != program.parent());
        let next = std::env::join_paths(later).ok().zip(program.file_name());
        next.and_then(|(later, name)| which::which_in(name, Some(later), cwd).ok())
            .unwrap_or(program)
    }
}

/// Also ends the wait for a reviewer or an operator's hook.
struct Hurried<'a> {
    waiter: &'a mut dyn Waiter,
    deadline: Option<Instant>,
}

impl Waiter for Hurried<'_> {
    fn tell(&mut self, notice: &str) -> bool {
        self.waiter.tell(notice) && self.deadline.is_none_or(|end| Instant::now() < end)
    }
}

fn path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The arguments under the name of the program that will run, since `argv[0]` can be anything.
fn argv_of(exec: &Exec, program: &Path) -> Vec<String> {
    let called = exec.argv.first().map(|name| path(name));
    let is_by_path = exec.folder.is_empty() || exec.escalated;
    let name = match called {
        Some(called)
            if is_by_path
                && called == path(&exec.program)
                && !called.parent().is_some_and(place::is_shim_folder) =>
        {
            called.as_os_str()
        }
        _ => program.file_name().unwrap_or_default(),
    };
    let arguments = exec.argv.iter().skip(1).map(|word| text::from_bytes(word));
    [text::from_os(name)].into_iter().chain(arguments).map(|word| word.into_owned()).collect()
}

fn subject_of(mut argv: Vec<String>, program: PathBuf, stdin_is_terminal: bool) -> Subject {
    let is_system_shell = is_shell_name(&argv[0]) && is_system_program(&program);
    match is_system_shell.then(|| shell_call::read(&argv)) {
        Some(ShellCall::Text { index, arguments }) => {
            let arguments = arguments.to_vec();
            Subject::Command(Command::Text { text: argv.swap_remove(index), arguments })
        }
        Some(ShellCall::Reader) if stdin_is_terminal => Subject::InteractiveShell(argv),
        _ => Subject::Command(Command::Argv { argv, program: Some(program) }),
    }
}

/// A shell from anywhere else could be the agent's own file, so the catalogue judges the whole call.
fn is_system_program(program: &Path) -> bool {
    const FOLDERS: &[&str] =
        &["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];
    program.parent().is_some_and(|folder| FOLDERS.iter().any(|system| folder == Path::new(system)))
}

fn self_locating_argv(exec: &Exec, program: &Path) -> Option<Vec<Vec<u8>>> {
    let name = program.file_name()?.to_str()?;
    let family = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    let (called, arguments) = exec.argv.split_first()?;
    (SELF_LOCATING.contains(&family) && path(called).ends_with(name)).then(|| {
        [program.as_os_str().as_bytes().to_vec()]
            .into_iter()
            .chain(arguments.iter().cloned())
            .collect()
    })
}

/// Whether this is the interpreter that the `#!` line of the operator's own command names.
fn starts_the_agent(process: &Process, standing: &Standing, argv: &[String]) -> bool {
    let Kind::Run(run) = &standing.session.kind else {
        return false;
    };
    let script = argv.iter().skip(1).find(|word| !word.starts_with('-'));
    process.parent == standing.session.root.pid
        && script.is_some_and(|script| text::to_path(script) == run.program)
        && names_interpreter(&run.program, &argv[0])
}

fn names_interpreter(script: &Path, name: &str) -> bool {
    use std::io::Read;
    let mut start = [0; 256];
    let length =
        std::fs::File::open(script).and_then(|mut file| file.read(&mut start)).unwrap_or(0);
    let start = String::from_utf8_lossy(&start[..length]);
    let line = start.lines().next().and_then(|line| line.strip_prefix("#!"));
    line.is_some_and(|line| line.split_whitespace().any(|word| word == name))
}
