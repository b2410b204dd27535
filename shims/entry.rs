//! The path of one command through the shim.

use std::convert::Infallible;
use std::env;
use std::ffi::{CString, OsString};
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

#[cfg(target_os = "linux")]
use crate::confine;
use crate::wire::{self, Bytes, Exec, Launch, Reply, Request, place};
use crate::{ask, hook, real};

const NOT_EXECUTABLE: u8 = 126;

#[allow(unsafe_code, reason = "the C runtime calls `main` by name")]
#[unsafe(no_mangle)]
extern "C" fn main() -> libc::c_int {
    let argv: Vec<Bytes> = env::args_os().map(OsString::into_vec).collect();
    let link = real::called_as(&argv);
    let reply = match (link.file_name().unwrap_or_default().as_bytes(), argv.get(1)) {
        (b"execgate-shim", Some(word)) if word == b"hook" => hook::relay(&argv[2..]),
        (b"execgate-shim", Some(word)) if word == b"escalate" && argv.len() > 2 => {
            gate(Path::new(real::os(&argv[2])), argv[2..].to_vec(), true)
        }
        #[cfg(target_os = "linux")]
        (b"execgate-shim", Some(word)) if word == confine::LAUNCHER.as_bytes() => {
            confined(confine::launcher::run(&argv))
        }
        #[cfg(target_os = "linux")]
        (b"execgate-shim", Some(word)) if word == confine::INIT.as_bytes() && argv.len() > 2 => {
            confined(confine::init::run(&argv[2]).map(|()| 0))
        }
        (b"execgate-shim", _) => Reply::failure(2, "usage: execgate-shim hook AGENT [--state DIR]"),
        _ => gate(&link, argv, false),
    };
    let Reply::Exit { status, stdout, stderr } = reply else {
        return wire::REFUSED.into();
    };
    let _ = io::stderr().write_all(stderr.as_bytes());
    let _ = io::stdout().write_all(stdout.as_bytes());
    let _ = io::stdout().flush();
    status.into()
}

#[cfg(target_os = "linux")]
fn confined(status: io::Result<u8>) -> Reply {
    match status {
        Ok(status) => Reply::Exit { status, stdout: String::new(), stderr: String::new() },
        Err(error) => Reply::failure(
            wire::REFUSED,
            format_args!(
                "confinement failed: {error}. To ask for a run without it: execgate escalate -- CMD"
            ),
        ),
    }
}

/// Returns if the command does not run, or once it has run confined.
fn gate(link: &Path, argv: Vec<Bytes>, escalated: bool) -> Reply {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let folder = (link.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&path)))
        .find(|folder| place::is_shim_folder(folder));
    let state = state_folder(folder.as_deref().and_then(place::state_of_shim_folder));
    let call = ask::Call::to(&state);
    let name = link.file_name().unwrap_or_default();
    let program = match escalated && link != name {
        true => Some(link.to_owned()),
        false => real::find(name, &path),
    };
    let Some(program) = program else {
        let name = name.to_string_lossy();
        let message = format_args!("{}: not found on the gated PATH", name.escape_debug());
        return Reply::failure(wire::NOT_FOUND, message);
    };
    let request = Request::Exec(Exec {
        program: bytes(program),
        argv,
        cwd: env::current_dir().map(bytes).unwrap_or_default(),
        env: environment(),
        folder: folder.map(bytes).unwrap_or_default(),
        stdin_is_terminal: io::stdin().is_terminal(),
        has_children: real::has_children(),
        escalated,
    });
    match (call.ask(&request, || ()), request) {
        (Ok(Reply::Run(launch)), Request::Exec(exec)) => {
            let name = String::from_utf8_lossy(&exec.program).escape_debug().to_string();
            let Err(error) = become_program(exec, launch);
            let status = if error == Errno::ENOENT { wire::NOT_FOUND } else { NOT_EXECUTABLE };
            Reply::failure(status, format_args!("{name}: {}", error.desc()))
        }
        #[cfg(target_os = "linux")]
        (Ok(Reply::Confine(argv)), _) => confined(confine::launcher::run(&argv)),
        (Ok(reply), _) => reply,
        (Err(error), _) => Reply::failure(wire::REFUSED, ask::no_answer(&state, &error)),
    }
}

/// The system's gate comes first, then a pinned one. `HOME` matters only when there is neither.
pub fn state_folder(pinned: Option<&Path>) -> PathBuf {
    (place::system_state().or(pinned).map(Path::to_owned))
        .or_else(place::user_state)
        .unwrap_or_default()
}

pub fn environment() -> Bytes {
    let mut block = Vec::with_capacity(4096);
    for (name, value) in env::vars_os() {
        for piece in [name.as_bytes(), b"=", value.as_bytes(), b"\0"] {
            block.extend_from_slice(piece);
        }
    }
    block
}

fn become_program(exec: Exec, launch: Launch) -> nix::Result<Infallible> {
    let c_string = |bytes: Bytes| CString::new(bytes).map_err(|_| Errno::EINVAL);
    let program = c_string(launch.program.unwrap_or(exec.program))?;
    let argv = launch.argv.unwrap_or(exec.argv).into_iter().map(c_string);
    let mut argv = argv.collect::<Result<Vec<_>, _>>()?;
    let env = launch.env.map(|block| {
        let entries = block.split_inclusive(|&byte| byte == 0);
        entries.flat_map(|entry| CString::from_vec_with_nul(entry.to_vec())).collect::<Vec<_>>()
    });
    let exec = |program: &CString, argv: &[CString]| match &env {
        Some(env) => nix::unistd::execve(program, argv, env),
        None => nix::unistd::execv(program, argv),
    };
    match exec(&program, &argv) {
        // Shells and `execvp` hand a file without a `#!` line to `sh`.
        Err(Errno::ENOEXEC) => {
            argv.splice(..argv.len().min(1), [c"sh".into(), program]);
            exec(&c"/bin/sh".into(), &argv)
        }
        failed => failed,
    }
}

fn bytes(path: PathBuf) -> Bytes {
    path.into_os_string().into_vec()
}
