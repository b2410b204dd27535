//! Installing the filter, and hearing and answering its notifications.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use anyhow::{Context, Result, anyhow, ensure};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, openat2};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::filter;

/// Wakes the other side on the same processor, which halves the cost of an exec's round trip.
const SYNC_WAKE_UP: libc::c_ulong = 1;
/// The kernel's own "interrupted": it becomes `EINTR` or a new call, as the signal's handler asks.
const ERESTARTSYS: i32 = 512;

/// When it is closed, every exec under its filter fails.
pub struct Listener {
    descriptor: OwnedFd,
    /// Whether the filter needed `no_new_privs`, under which `sudo` gains nothing.
    pub stops_privilege: bool,
}

/// An exec that waits for its answer.
pub struct Notification(pub(super) libc::seccomp_notif);

/// Why the guard cannot work here, if it cannot. It leaves the calling thread as it is.
pub fn check_support() -> Result<()> {
    ensure!(filter::IS_SUPPORTED, "it does not know this processor");
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_root = nix::unistd::geteuid().is_root();
    ensure!(
        yama.trim() != "3" && (yama.trim() != "2" || is_root),
        "kernel.yama.ptrace_scope keeps it from reading an exec's arguments"
    );
    let own = RemoteIoVec { base: std::ptr::from_ref(&is_root) as usize, len: 1 };
    process_vm_readv(Pid::this(), &mut [IoSliceMut::new(&mut [0])], &[own])
        .context("it cannot read an exec's arguments")?;
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    openat2(AT_FDCWD, "/", how).context("it needs Linux 5.6 or later")?;
    let trial = std::thread::spawn(|| {
        let listener = Listener::install().context("seccomp notification is unavailable")?;
        let answer = listener.send(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
        ensure!(answer == Err(Errno::ENOENT), "this kernel cannot let an exec go on");
        Ok(())
    });
    trial.join().map_err(|_| anyhow!("its trial failed"))?
}

impl Listener {
    /// Puts the calling thread, and all that it starts from now on, under the filter.
    pub fn install() -> nix::Result<Listener> {
        let (descriptor, stops_privilege) = match install_with_best_flags() {
            Err(Errno::EACCES) => {
                nix::sys::prctl::set_no_new_privs()?;
                (install_with_best_flags()?, true)
            }
            installed => (installed?, false),
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
        // SAFETY: this request takes a number. Before Linux 6.6 it fails, which costs only time.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), request, SYNC_WAKE_UP) };
        Ok(Listener { descriptor, stops_privilege })
    }

    pub fn next(&self) -> nix::Result<Notification> {
        loop {
            // SAFETY: the structure holds only numbers, and the kernel wants them zero.
            let mut heard: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the request fills that structure.
            match unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut heard) } {
                // The caller was interrupted before it was heard.
                Err(Errno::EINTR | Errno::ENOENT) => {}
                result => return result.map(|()| Notification(heard)),
            }
        }
    }

    /// Whether another exec waits to be heard.
    pub fn has_more(&self) -> bool {
        let heard = PollFd::new(self.descriptor.as_fd(), PollFlags::POLLIN);
        poll(&mut [heard], PollTimeout::ZERO) != Ok(0)
    }

    /// While this holds, the notification's pid still names the process that made it.
    pub fn is_waiting(&self, exec: &Notification) -> bool {
        // SAFETY: the request reads a notification's id.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { exec.0.id }) }.is_ok()
    }

    /// Lets the exec go on, or fails it. `EINTR` hands it to a signal that is pending.
    pub fn answer(&self, exec: Notification, answer: nix::Result<()>) {
        let (error, flags) = match answer {
            Ok(()) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(Errno::EINTR) => (ERESTARTSYS, 0),
            Err(error) => (error as i32, 0),
        };
        // Any other failure means that the caller has gone.
        while self.send(exec.0.id, -error, flags) == Err(Errno::EINTR) {}
    }

    fn send(&self, id: u64, error: i32, flags: u32) -> nix::Result<()> {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error, flags };
        // SAFETY: the request reads that structure.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
    }

    /// # Safety
    /// `T` must be the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> nix::Result<()> {
        let argument = std::ptr::from_mut(argument);
        // SAFETY: as the caller promises.
        let result = unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request, argument) };
        Errno::result(result).map(drop)
    }
}

fn install_with_best_flags() -> nix::Result<OwnedFd> {
    // Older kernels slow down every filtered process against speculation unless told not to.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // Since Linux 5.19, a passing signal such as SIGCHLD need not fail an exec that was heard.
    match install(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => install(flags),
        installed => installed,
    }
}

fn install(flags: libc::c_ulong) -> nix::Result<OwnedFd> {
    let mut steps = filter::program();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `program` describes `steps`, which outlive the call.
    let result = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    // SAFETY: on success the result is a new descriptor.
    Errno::result(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}
