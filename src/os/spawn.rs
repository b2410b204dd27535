//! Starting the daemon apart from its caller, and an agent below its supervisor.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

use super::process::SUPERVISOR_NAME;

/// The highest descriptor that is looked for among those inherited.
const INHERITED_DESCRIPTORS: i32 = 1024;

static AGENT: AtomicI32 = AtomicI32::new(0);

/// Starts `command` in a session of its own, with none of the caller's extra descriptors: a
/// pipe that it kept open would keep the caller's reader waiting.
pub fn detached(command: &mut Command) -> io::Result<Child> {
    let detach = || {
        for descriptor in 3..INHERITED_DESCRIPTORS {
            // SAFETY: setting a flag on a descriptor that is not open only fails.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        nix::unistd::setsid().map(drop).map_err(io::Error::from)
    };
    // SAFETY: `fcntl` and `setsid` are safe between fork and exec.
    unsafe { command.pre_exec(detach) }.spawn()
}

/// Every waiting command holds a connection.
pub fn raise_descriptor_limit() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most);
    }
}

/// Makes this process the one above everything that the agent starts, orphans too.
pub fn become_supervisor() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_name(&std::ffi::CString::new(SUPERVISOR_NAME)?)?;
        nix::sys::prctl::set_child_subreaper(true)?;
    }
    Ok(())
}

/// Waits for the agent, reaping orphans and passing on the signals that other processes send here.
pub fn supervise(agent: &Child) -> io::Result<ExitStatus> {
    let agent = agent.id() as i32;
    AGENT.store(agent, Ordering::Relaxed);
    let action = SigAction::new(
        SigHandler::SigAction(pass_on),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    use Signal::*;
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        // SAFETY: the handler only reads an atomic and calls `kill`.
        unsafe { signal::sigaction(signal, &action) }?;
    }
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place to write.
        match unsafe { libc::waitpid(-1, &mut status, 0) } {
            -1 if nix::errno::Errno::last() != nix::errno::Errno::EINTR => {
                return Err(io::Error::last_os_error());
            }
            pid if pid == agent => return Ok(ExitStatus::from_raw(status)),
            _ => {}
        }
    }
}

extern "C" fn pass_on(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and `kill` is safe in a handler.
    unsafe {
        // The terminal sends its keys to the agent itself, but a hang-up only to the session leader.
        if (*info).si_pid() != 0 || signal == libc::SIGHUP {
            libc::kill(AGENT.load(Ordering::Relaxed), signal);
        }
    }
}

/// Ends as the agent ended: by the same signal, or with the same status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // SAFETY: the default action is no handler, and `raise` has no preconditions.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    ExitCode::from(128 + number as u8)
}
