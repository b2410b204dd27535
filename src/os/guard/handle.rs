//! A hold on a process that a reused pid cannot fool. A new process's folder in `/proc` costs the
//! kernel several times what a pidfd does.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::os::process::{Process, ProcessId};

/// A quarter of the usual limit on open files.
const MAX_DESCRIPTORS: usize = 256;
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

pub enum Handle {
    Descriptor(OwnedFd),
    Id(ProcessId),
}

impl Handle {
    /// A handle on a process, and its parent's pid.
    pub fn with_parent(pid: i32) -> io::Result<(Handle, i32)> {
        if DESCRIPTORS.load(Relaxed) < MAX_DESCRIPTORS
            && let Ok(descriptor) = pidfd(pid)
        {
            // Only since Linux 6.13 does a descriptor tell the parent.
            let from_proc = |_| Process::get(pid).map(|process| process.parent);
            let parent = parent_of(&descriptor).or_else(from_proc)?;
            DESCRIPTORS.fetch_add(1, Relaxed);
            return Ok((Handle::Descriptor(descriptor), parent));
        }
        Process::get(pid).map(|process| (Handle::Id(process.id), process.parent))
    }

    /// False in any doubt, since a process is approved by this.
    pub fn is_alive(&self) -> bool {
        match self {
            Handle::Descriptor(descriptor) => loop {
                let end = PollFd::new(descriptor.as_fd(), PollFlags::POLLIN);
                match poll(&mut [end], PollTimeout::ZERO) {
                    Err(Errno::EINTR) => {}
                    ended => break ended == Ok(0),
                }
            },
            Handle::Id(id) => Process::get(id.pid).is_ok_and(|process| process.id == *id),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Handle::Descriptor(_) = self {
            DESCRIPTORS.fetch_sub(1, Relaxed);
        }
    }
}

pub(super) fn pidfd(pid: i32) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes only numbers, and on success gives a new descriptor.
    unsafe {
        let descriptor = Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}

fn parent_of(descriptor: &OwnedFd) -> nix::Result<i32> {
    // SAFETY: the structure holds only numbers, and it is the one that the request fills.
    unsafe {
        let mut facts: libc::pidfd_info = std::mem::zeroed();
        Errno::result(libc::ioctl(descriptor.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut facts))?;
        Ok(facts.ppid as i32)
    }
}
