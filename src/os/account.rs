//! Looking at files as another user. A system's daemon judges a command with its caller's rights:
//! it then sees that user's private folders, and nobody else's.
//!
//! Linux keeps the identity for file access per thread, so other callers are not affected.

use std::cell::RefCell;
use std::io;

use serde::{Deserialize, Serialize};

pub use system::{drop_root_for, keep_only_file_identity};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone)]
struct Roles {
    daemon: Account,
    caller: Account,
}

thread_local! {
    static ROLES: RefCell<Option<Roles>> = const { RefCell::new(None) };
}

/// Does `work` with the file rights of `caller`, or with the present ones if there is none.
pub fn serving<T>(caller: Option<&Account>, work: impl FnOnce() -> T) -> io::Result<T> {
    struct Restore(Option<Roles>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ROLES.set(self.0.take());
        }
    }
    let Some(caller) = caller else {
        return Ok(work());
    };
    let daemon = match ROLES.with_borrow(Clone::clone) {
        Some(roles) => roles.daemon,
        None => Account::of_this_thread()?,
    };
    let _restore = Restore(ROLES.replace(Some(Roles { daemon, caller: caller.clone() })));
    acting_as(caller, work)
}

/// The account that this thread is [`serving`].
pub fn caller() -> Option<Account> {
    ROLES.with_borrow(|roles| Some(roles.as_ref()?.caller.clone()))
}

/// Within [`serving`], does `work` with the daemon's own rights: for its keys, and for whatever
/// starts a thread or a program.
pub fn as_daemon<T>(work: impl FnOnce() -> T) -> T {
    in_role(|roles| &roles.daemon, work)
}

/// Within [`as_daemon`], does `work` with the caller's rights again.
pub fn as_caller<T>(work: impl FnOnce() -> T) -> T {
    in_role(|roles| &roles.caller, work)
}

fn in_role<T>(role: fn(&Roles) -> &Account, work: impl FnOnce() -> T) -> T {
    match ROLES.with_borrow(Clone::clone) {
        Some(roles) => acting_as(role(&roles), work).expect("this thread has had both identities"),
        None => work(),
    }
}

fn acting_as<T>(account: &Account, work: impl FnOnce() -> T) -> io::Result<T> {
    struct Restore(Account);
    impl Drop for Restore {
        fn drop(&mut self) {
            // The thread would serve its next caller with this one's rights.
            if self.0.assume().is_err() {
                std::process::abort();
            }
        }
    }
    let _restore = Restore(Account::of_this_thread()?);
    account.assume()?;
    Ok(work())
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use nix::errno::Errno;
    use nix::unistd::{self, User, setfsgid, setfsuid};

    use super::*;
    use crate::os::process::Peer;

    /// Changes nothing, so the call only reports.
    const NO_ID: u32 = u32::MAX;
    const CAP_SETGID: u32 = 1 << 6;
    const CAP_SETUID: u32 = 1 << 7;
    const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

    impl Account {
        /// The account with which `peer` connected.
        pub fn of_peer(peer: &Peer, socket: &UnixStream) -> io::Result<Account> {
            let mut groups = vec![0_u32; 64];
            loop {
                let mut size = size_of_val(&groups[..]) as libc::socklen_t;
                let (socket, list) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
                // SAFETY: `size` is the size of the list.
                let result = Errno::result(unsafe {
                    libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERGROUPS, list, &mut size)
                });
                groups.resize(size as usize / size_of::<u32>(), 0);
                if result != Err(Errno::ERANGE) {
                    let (uid, gid) = (peer.uid, peer.gid);
                    return Ok(result.map(|_| Account { uid, gid, groups })?);
                }
            }
        }

        pub(super) fn of_this_thread() -> io::Result<Account> {
            Ok(Account {
                uid: setfsuid(NO_ID.into()).as_raw(),
                gid: setfsgid(NO_ID.into()).as_raw(),
                groups: unistd::getgroups()?.iter().map(|it| it.as_raw()).collect(),
            })
        }

        pub(super) fn assume(&self) -> io::Result<()> {
            let (count, groups) = (self.groups.len(), self.groups.as_ptr());
            // SAFETY: the list has that many entries. The C library's own call would change
            // every thread.
            Errno::result(unsafe { libc::syscall(libc::SYS_setgroups, count, groups) })?;
            setfsgid(self.gid.into());
            setfsuid(self.uid.into());
            // Those two report no failure.
            let now = (setfsuid(NO_ID.into()), setfsgid(NO_ID.into()));
            match now == (self.uid.into(), self.gid.into()) {
                true => Ok(()),
                false => Err(Errno::EPERM.into()),
            }
        }
    }

    /// Turns root into `user`, with its capabilities kept for [`keep_only_file_identity`].
    pub fn drop_root_for(user: &User) -> io::Result<()> {
        nix::sys::prctl::set_keepcaps(true)?;
        unistd::setgroups(&[user.gid])?;
        unistd::setresgid(user.gid, user.gid, user.gid)?;
        Ok(unistd::setresuid(user.uid, user.uid, user.uid)?)
    }

    /// Keeps the two capabilities that [`serving`] needs, and passes none on to a program.
    /// It must come before any other thread starts.
    pub fn keep_only_file_identity() -> io::Result<()> {
        let header = [CAPABILITY_VERSION_3, 0];
        let wanted = CAP_SETUID | CAP_SETGID;
        // Effective, permitted and inheritable, for the low and the high 32 capabilities.
        let sets = [[wanted, wanted, 0], [0; 3]];
        // SAFETY: both arrays have the layout that this version of the call reads.
        Errno::result(unsafe { libc::syscall(libc::SYS_capset, &header, &sets) })?;
        Ok(nix::sys::prctl::set_no_new_privs()?)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io::ErrorKind::Unsupported;
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::os::process::Peer;

    impl Account {
        pub fn of_peer(_: &Peer, _: &UnixStream) -> io::Result<Account> {
            Err(Unsupported.into())
        }

        pub(super) fn of_this_thread() -> io::Result<Account> {
            Err(Unsupported.into())
        }

        pub(super) fn assume(&self) -> io::Result<()> {
            Err(Unsupported.into())
        }
    }

    pub fn drop_root_for(_: &nix::unistd::User) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn keep_only_file_identity() -> io::Result<()> {
        Err(Unsupported.into())
    }
}
