//! The process that the caller takes for the command. It passes signals in and the ending out.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read, Write};
use std::iter;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, Signal::*, kill};
use nix::sys::signalfd::SignalFd;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};

use super::init::{Ended, Start, release_descriptors, signal_queue, wait_for};
use super::layout::Layout;
use super::watch::Watched;
use super::{Access, Plan, bubblewrap, variables};
use crate::wire::{Bytes, frame};

pub(super) const PASSED_ON: [Signal; 7] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// How long a protected name can exist before it is moved away, in milliseconds.
const WATCH_EVERY: u8 = 20;
const LAST_LOOKS: u8 = 10;

/// `words` are the shim's full path, its role, a plan, a program and its argv. Returns the exit
/// status, or dies by the command's signal. After an error the command has not run, or is killed.
pub fn run(words: &[Bytes]) -> io::Result<u8> {
    let Some((mut plan, [program, argv @ ..])) = words.get(2..).and_then(Plan::from_words) else {
        return Err(io::Error::other("the plan cannot be read"));
    };
    let shim = Path::new(OsStr::from_bytes(&words[0]));
    plan.cache = plan.cache.and_then(|cache| variables::make_cache(&cache));
    (plan.paths).extend(plan.cache.clone().map(|cache| (cache, Access::Write)));
    // A descriptor of ours must not take the place of a standard one that is closed.
    let _spares: Vec<_> =
        iter::from_fn(|| File::open("/").ok()).take_while(|spare| spare.as_raw_fd() <= 2).collect();
    let layout = Layout::of(&plan, shim)?;
    let was_blocked = SigSet::thread_get_mask()?;
    // Bubblewrap inherits the mask, and so outlives a Ctrl-C that the command survives.
    let signals = signal_queue(&PASSED_ON.into_iter().collect())?;
    // SAFETY: the default action is no handler. If it were ignored, nobody could wait for a child.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };

    let (init, far_end) = UnixStream::pair()?;
    let mut bubblewrap = bubblewrap::spawn(&plan, &layout, shim, far_end)?;
    let start = Start {
        program: program.clone(),
        argv: argv.to_vec(),
        variables: (variables::for_command(&plan).into_iter())
            .map(|(name, value)| (name.into_vec(), value.into_vec()))
            .collect(),
        reach: (!plan.only_hides).then(|| plan.reach.clone()),
        covers: layout.covers().collect(),
        capabilities: bubblewrap::kept_capabilities(&plan),
        mounts: layout.expected,
        unblock: (PASSED_ON.into_iter().chain([SIGCHLD]))
            .filter(|&signal| !was_blocked.contains(signal))
            .map(|signal| signal as i32)
            .collect(),
    };
    let attic = plan.cache.as_deref().and_then(Path::parent);
    let watched: Vec<_> = layout.exposed.into_iter().map(Watched::new).collect();
    let enforce = || watched.iter().for_each(|name| name.enforce(attic));
    let relief = Relief::start(&init, &enforce)?;
    let ended = frame::write(&init, &start).and_then(|()| attend(&init, &signals, &enforce));
    // It would hold the caller's pipes until the last child and the namespaces are gone.
    bubblewrap.kill()?;
    enforce();
    if ended.as_ref().is_ok_and(|ended| !ended.left_children) {
        relief.dismiss()?;
    }
    bubblewrap.wait()?;
    let ended = ended.map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            io::Error::other("it ended before the command did")
        }
        _ => error,
    })?;
    Ok(end_like(ExitStatus::from_raw(ended.status), &plan.notice))
}

fn attend(mut init: &UnixStream, signals: &SignalFd, enforce: &dyn Fn()) -> io::Result<Ended> {
    loop {
        let [has_ended, _] = wait_for([&init, signals], WATCH_EVERY.into())?;
        if has_ended {
            return frame::read(init);
        }
        while let Some(signal) = signals.read_signal()? {
            // If this fails, the command has just ended.
            let _ = init.write_all(&[signal.ssi_signo as u8]);
        }
        enforce();
    }
}

/// A process that takes over the watch if the launcher ends first: when it is killed, or when
/// the command leaves children behind.
struct Relief {
    process: Pid,
    _lifeline: PipeWriter,
}

impl Relief {
    fn start(mut init: &UnixStream, enforce: &dyn Fn()) -> io::Result<Relief> {
        let (mut launcher, _lifeline) = io::pipe()?;
        // SAFETY: this process has one thread.
        if let ForkResult::Parent { child: process } = unsafe { fork() }? {
            return Ok(Relief { process, _lifeline });
        }
        let _ = setsid();
        release_descriptors([init.as_raw_fd(), launcher.as_raw_fd()]);
        let _ = launcher.read(&mut [0]);
        let _ = init.shutdown(Shutdown::Write);
        let period = Duration::from_millis(WATCH_EVERY.into());
        let _ = init.set_read_timeout(Some(period));
        while (init.read(&mut [0])).map_or_else(|it| it.kind() == ErrorKind::WouldBlock, |n| n > 0)
        {
            enforce();
        }
        // The kernel kills the rest only after the first process has ended.
        for _ in 0..LAST_LOOKS {
            enforce();
            std::thread::sleep(period);
        }
        std::process::exit(0)
    }

    fn dismiss(self) -> nix::Result<()> {
        kill(self.process, SIGKILL)?;
        waitpid(self.process, None).map(drop)
    }
}

fn end_like(status: ExitStatus, notice: &str) -> u8 {
    let is_stopped_on_purpose = |number| {
        let mut signals = PASSED_ON.into_iter().chain([SIGPIPE, SIGKILL]);
        signals.any(|signal| signal as i32 == number)
    };
    if !status.success()
        && !notice.is_empty()
        && !status.signal().is_some_and(is_stopped_on_purpose)
    {
        let _ = io::stderr().write_all(format!("execgate: {notice}\n").as_bytes());
    }
    let Some(number) = status.signal() else {
        return status.code().unwrap_or(1) as u8;
    };
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    // SAFETY: the default action is no handler, and `raise` has no preconditions.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
    let _ = Signal::try_from(number).and_then(|signal| SigSet::from(signal).thread_unblock());
    128 + number as u8
}
