//! Starting the daemon apart from its caller, and an agent below its supervisor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::Context;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::unistd::{ForkResult, Pid};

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

/// Runs an agent below a supervisor, and ends as the agent does.
///
/// The supervisor is a copy of this process, which must have one thread. There `prepare` gives the
/// agent's command, and only there does its error come back. The supervisor adopts the agent's
/// orphans and lasts as long as any of them, while this process stays what the caller waits for.
pub fn supervised(prepare: impl FnOnce() -> anyhow::Result<Command>) -> anyhow::Result<ExitCode> {
    // SAFETY: the default action is no handler. An ignored SIGCHLD would discard the statuses.
    unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    let (mut reports, reporter) = io::pipe()?;
    let front = Pid::this();
    // SAFETY: there is no other thread.
    let ForkResult::Parent { child: supervisor } = unsafe { nix::unistd::fork() }? else {
        drop(reports);
        let mut command = prepare()?;
        adopt_orphans()?;
        let agent = command.spawn();
        let program = command.get_program().display();
        supervise(&agent.with_context(|| format!("cannot start {program}"))?, front, reporter)?;
        std::process::exit(0)
    };
    drop(reporter);
    let mut next_report = || {
        let mut number = [0; 4];
        (reports.read_exact(&mut number).ok()).map(|()| i32::from_ne_bytes(number))
    };
    let Some(agent) = next_report() else {
        return Ok(end_like(wait(supervisor.as_raw(), 0)?.1));
    };
    pass_signals_to(agent)?;
    // In case the supervisor is killed.
    adopt_orphans()?;
    Ok(end_like(match next_report() {
        Some(status) => ExitStatus::from_raw(status),
        None => {
            wait(supervisor.as_raw(), 0)?;
            eprintln!(
                "execgate: the supervisor was killed; under the guard nothing more can start"
            );
            wait(agent, 0)?.1
        }
    }))
}

fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        nix::sys::prctl::set_name(&std::ffi::CString::new(super::process::SUPERVISOR_NAME)?)?;
        nix::sys::prctl::set_child_subreaper(true)?;
    }
    Ok(())
}

/// Reports the agent's pid and then its status, and reaps until nothing is left.
fn supervise(agent: &Child, front: Pid, mut reporter: io::PipeWriter) -> io::Result<()> {
    let agent = agent.id() as i32;
    // The terminal's keys are for the agent, and its job must not wait on this process's pipes.
    nix::unistd::setsid()?;
    release_inherited()?;
    // Otherwise the agent could take the guard's listener.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    let _ = reporter.write_all(&agent.to_ne_bytes());
    let mut reporter = Some(reporter);
    while let Ok((pid, status)) = wait(-1, libc::WUNTRACED | libc::WCONTINUED) {
        if pid != agent {
            continue;
        }
        let mirrored = match status.stopped_signal() {
            Some(stop) => Signal::try_from(stop).ok(),
            None => status.continued().then_some(Signal::SIGCONT),
        };
        match mirrored {
            // The caller's shell sees only the front stop, and an agent can stop by itself.
            Some(signal) if nix::unistd::getppid() == front => _ = signal::kill(front, signal),
            Some(_) => {}
            None => {
                let status = status.into_raw().to_ne_bytes();
                let _ = reporter.take().map(|mut to| to.write_all(&status));
            }
        }
    }
    Ok(())
}

/// Lets go of the caller's descriptors and folder.
fn release_inherited() -> io::Result<()> {
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    let open = std::fs::read_dir("/dev/fd")?.flatten();
    let open = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for descriptor in open.collect::<Vec<i32>>() {
        // SAFETY: what this process opened is closed on exec, so no value owns any other
        // descriptor. Each stays open, to `/dev/null`.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::dup2(nothing.as_raw_fd(), descriptor);
            }
        }
    }
    std::env::set_current_dir("/")
}

fn wait(pid: i32, options: i32) -> io::Result<(i32, ExitStatus)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place to write.
        match Errno::result(unsafe { libc::waitpid(pid, &mut status, options) }) {
            Err(Errno::EINTR) => {}
            pid => return Ok((pid?, ExitStatus::from_raw(status))),
        }
    }
}

/// Passes on the signals that other processes send here.
fn pass_signals_to(agent: i32) -> io::Result<()> {
    AGENT.store(agent, Ordering::Relaxed);
    let action =
        SigAction::new(SigHandler::SigAction(pass_on), SaFlags::SA_RESTART, SigSet::empty());
    use Signal::*;
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCONT] {
        // SAFETY: the handler only reads an atomic and calls `kill`.
        unsafe { signal::sigaction(signal, &action) }?;
    }
    Ok(())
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
fn end_like(status: ExitStatus) -> ExitCode {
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
