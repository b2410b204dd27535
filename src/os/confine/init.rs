//! The first process inside. It starts the command, and stays until its last child has ended.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use borsh::{BorshDeserialize, BorshSerialize};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::cover::{self, Cover};
use super::layout::Expected;
use super::{Reach, capabilities, restrict};
use crate::wire::{Bytes, NOT_FOUND, frame};

const NOT_EXECUTABLE: u8 = 126;

/// The launcher's first message. Each byte after it is a signal to pass on.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Start {
    pub program: Bytes,
    pub argv: Vec<Bytes>,
    pub variables: Vec<(Bytes, Bytes)>,
    pub reach: Option<Reach>,
    pub covers: Vec<Cover>,
    /// The capabilities that remain once the covers are made.
    pub capabilities: u32,
    pub mounts: Vec<Expected>,
    /// The signals that only the launcher blocked.
    pub unblock: Vec<i32>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Ended {
    /// As `waitpid` gives it.
    pub status: i32,
    pub left_children: bool,
}

/// `descriptor` is the number of the socket to the launcher.
pub fn run(descriptor: &[u8]) -> io::Result<()> {
    let number = str::from_utf8(descriptor).ok().and_then(|it| it.parse().ok());
    let number: RawFd = number.filter(|&it| it >= 0).ok_or(ErrorKind::InvalidInput)?;
    // SAFETY: the launcher left this descriptor open for this process, and nothing else owns it.
    let mut launcher = unsafe { UnixStream::from_raw_fd(number) };
    fcntl(&launcher, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    let start: Start = frame::read(&launcher)?;
    if !start.covers.is_empty() {
        cover::apply(&start.covers)?;
        capabilities::keep_only(start.capabilities)?;
    }
    start.mounts.iter().try_for_each(Expected::verify)?;
    prctl::set_child_subreaper(true)?;
    // The command must not trace this process, and so speak to the launcher in its name.
    prctl::set_dumpable(false)?;
    start.reach.iter().try_for_each(restrict::apply)?;
    let children = signal_queue(&Signal::SIGCHLD.into())?;
    let command = match spawn(&start) {
        Ok(command) => command,
        Err(error) => return frame::write(&launcher, &not_started(&start, &error)),
    };
    // Those from before the command existed are still to be passed on.
    super::launcher::PASSED_ON.into_iter().for_each(|signal| {
        has_reached_group(signal);
    });
    release_descriptors([number, children.as_raw_fd()]);
    loop {
        let [has_signal, _] = wait_for([&launcher, &children], PollTimeout::NONE)?;
        while children.read_signal()?.is_some() {}
        if let Some(ended) = reap(command) {
            frame::write(&launcher, &ended)?;
            break;
        }
        let mut signal = [0];
        if has_signal && launcher.read_exact(&mut signal).is_err() {
            // The launcher was killed, which was meant for the command.
            return Ok(kill(command, Signal::SIGKILL)?);
        }
        if let Ok(signal) = Signal::try_from(i32::from(signal[0]))
            && !(has_reached_group(signal) && getpgid(Some(command)) == Ok(getpgrp()))
        {
            let _ = kill(command, signal);
        }
    }
    while nix::sys::wait::wait() != Err(nix::errno::Errno::ECHILD) {}
    Ok(())
}

fn spawn(start: &Start) -> io::Result<Pid> {
    let os = |bytes| OsStr::from_bytes(Vec::as_slice(bytes));
    let mut command = Command::new(os(&start.program));
    if let Some((name, arguments)) = start.argv.split_first() {
        command.arg0(os(name)).args(arguments.iter().map(os));
    }
    let variables = start.variables.iter();
    (command.env_clear()).envs(variables.map(|(name, value)| (os(name), os(value))));
    let signals = start.unblock.iter().flat_map(|&it| Signal::try_from(it));
    let signals: SigSet = signals.collect();
    let restore = move || {
        // The guard reads the arguments of the exec from this process's memory.
        prctl::set_dumpable(true)?;
        Ok(signals.thread_unblock()?)
    };
    // SAFETY: both calls are safe between fork and exec.
    unsafe { command.pre_exec(restore) };
    Ok(Pid::from_raw(command.spawn()?.id() as i32))
}

fn not_started(start: &Start, error: &io::Error) -> Ended {
    let program = OsStr::from_bytes(&start.program);
    let _ = writeln!(io::stderr(), "execgate: {program:?}: {error}");
    let status = match error.kind() {
        ErrorKind::NotFound => NOT_FOUND,
        _ => NOT_EXECUTABLE,
    };
    Ended { status: libc::W_EXITCODE(status.into(), 0), left_children: false }
}

/// Collects every child that has ended. `Some` if the command is among them.
fn reap(command: Pid) -> Option<Ended> {
    let mut ended = None;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place to write.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            pid if pid == command.as_raw() => ended = Some(status),
            pid if pid > 0 => {}
            pid => {
                return ended.map(|status| Ended { status, left_children: pid == 0 });
            }
        }
    }
}

/// Takes `signal` if it is pending here. This process shares the launcher's group, so the signal
/// then went to the whole group, as Ctrl-C does, and the command has it already.
fn has_reached_group(signal: Signal) -> bool {
    let (signals, now) = (SigSet::from(signal), nix::sys::time::TimeSpec::new(0, 0));
    // SAFETY: both pointers are valid for the call, and the details may be left out.
    unsafe { libc::sigtimedwait(signals.as_ref(), std::ptr::null_mut(), now.as_ref()) > 0 }
}

/// Blocks `signals`, to be read from the result instead.
pub(super) fn signal_queue(signals: &SigSet) -> nix::Result<SignalFd> {
    signals.thread_block()?;
    SignalFd::with_flags(signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

/// Which of the sources can be read, or are closed.
pub(super) fn wait_for<const N: usize>(
    sources: [&dyn AsFd; N],
    patience: PollTimeout,
) -> nix::Result<[bool; N]> {
    let mut sources = sources.map(|source| PollFd::new(source.as_fd(), PollFlags::POLLIN));
    match poll(&mut sources, patience) {
        Ok(_) | Err(nix::errno::Errno::EINTR) => Ok(sources.map(|it| it.any().unwrap_or(true))),
        Err(error) => Err(error),
    }
}

/// Closes the caller's descriptors: a pipe that stayed open here would keep its reader waiting.
pub(super) fn release_descriptors(mut keep: [RawFd; 2]) {
    const USUAL_LIMIT: RawFd = 1024;
    keep.sort_unstable();
    let gaps = [0..keep[0], keep[0] + 1..keep[1], keep[1] + 1..RawFd::MAX];
    for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
        // SAFETY: no value that is used after this owns a descriptor but those that are kept.
        unsafe {
            if libc::syscall(libc::SYS_close_range, gap.start, gap.end - 1, 0) != 0 {
                (gap.start..gap.end.min(USUAL_LIMIT)).for_each(|number| _ = libc::close(number));
            }
        }
    }
}
