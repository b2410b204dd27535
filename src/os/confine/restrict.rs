//! What mounts and namespaces leave open: Unix sockets, signals to the process group, the terminal.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::layout::open_place;
use super::{Reach, Sockets};

// From the kernel's `linux/landlock.h`.
const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;
const ACCESS_FS_REFER: u64 = 1 << 13;
const ACCESS_FS_RESOLVE_UNIX: u64 = 1 << 16;
const SCOPE_ABSTRACT_UNIX_SOCKET: u64 = 1 << 0;
const SCOPE_SIGNAL: u64 = 1 << 1;

#[repr(C)]
#[derive(Default, PartialEq)]
struct Ruleset {
    handled_access_fs: u64,
    handled_access_net: u64,
    scoped: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: i32,
}

/// The version of the kernel's Landlock, or less than 1 without it.
#[derive(Clone, Copy)]
pub struct Landlock(libc::c_long);

impl Landlock {
    pub fn of_this_kernel() -> Landlock {
        let (call, none) = (libc::SYS_landlock_create_ruleset, 0_usize);
        // SAFETY: with this flag the call takes no memory and only returns a number.
        Landlock(unsafe { libc::syscall(call, none, none, CREATE_RULESET_VERSION) })
    }

    fn scopes_signals(self) -> bool {
        self.0 >= 6
    }

    pub fn scopes_sockets(self) -> bool {
        self.0 >= 9
    }
}

/// Restricts this process and all that it starts. Seccomp refuses outright what this kernel's
/// Landlock cannot limit to the command's own processes.
pub fn apply(reach: &Reach) -> io::Result<()> {
    let landlock = Landlock::of_this_kernel();
    let has_own_sockets = reach.sockets == Sockets::Own && landlock.scopes_sockets();
    let mut ruleset = Ruleset::default();
    if has_own_sockets {
        ruleset.handled_access_fs = ACCESS_FS_RESOLVE_UNIX | ACCESS_FS_REFER;
        ruleset.scoped |= SCOPE_ABSTRACT_UNIX_SOCKET;
    }
    if !reach.processes && landlock.scopes_signals() {
        ruleset.scoped |= SCOPE_SIGNAL;
    }
    if ruleset != Ruleset::default() {
        enter(&ruleset, reach)?;
    }
    let refuses_sockets = reach.sockets != Sockets::All && !has_own_sockets;
    let refuses_group = !reach.processes && !landlock.scopes_signals();
    let filter = filter(reach, refuses_sockets, refuses_group).map_err(io::Error::other)?;
    seccompiler::apply_filter(&filter).map_err(io::Error::other)
}

fn enter(ruleset: &Ruleset, reach: &Reach) -> io::Result<()> {
    let (call, size) = (libc::SYS_landlock_create_ruleset, size_of::<Ruleset>());
    // SAFETY: the pointer and the size are those of `ruleset`.
    let made = Errno::result(unsafe { libc::syscall(call, &raw const *ruleset, size, 0) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let rules = unsafe { OwnedFd::from_raw_fd(made as i32) };
    if ruleset.handled_access_fs != 0 {
        // Any file rule forbids moving files between folders, unless that is granted.
        grant(&rules, b"/", ACCESS_FS_REFER)?;
        for socket in &reach.connect {
            match grant(&rules, socket, ACCESS_FS_RESOLVE_UNIX) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => result?,
            }
        }
    }
    let call = libc::SYS_landlock_restrict_self;
    // SAFETY: the call takes a descriptor and flags.
    Errno::result(unsafe { libc::syscall(call, rules.as_raw_fd(), 0) })?;
    Ok(())
}

fn grant(rules: &OwnedFd, path: &[u8], allowed_access: u64) -> io::Result<()> {
    let place = open_place(OsStr::from_bytes(path).as_ref(), 0)?;
    let rule = PathBeneath { allowed_access, parent_fd: place.as_raw_fd() };
    let (call, rules) = (libc::SYS_landlock_add_rule, rules.as_raw_fd());
    // SAFETY: `rule` has the layout that this kind of rule takes, and outlives the call.
    Errno::result(unsafe { libc::syscall(call, rules, RULE_PATH_BENEATH, &raw const rule, 0) })?;
    Ok(())
}

/// A call with no rules is refused whatever its arguments.
fn filter(
    reach: &Reach,
    refuses_sockets: bool,
    refuses_group: bool,
) -> Result<BpfProgram, seccompiler::BackendError> {
    let when = |argument, comparison, value| {
        let size = SeccompCmpArgLen::Dword;
        let condition = SeccompCondition::new(argument, size, comparison, value)?;
        SeccompRule::new(vec![condition])
    };
    let equals = |argument, value: i32| when(argument, SeccompCmpOp::Eq, value as u64);
    let mut calls = BTreeMap::<i64, Vec<SeccompRule>>::new();
    // These type into the terminal, where the user's shell would read it.
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| equals(1, request as i32));
    calls.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?);
    // The kernel's key rings hold credentials, and io_uring makes sockets past this filter.
    let (keys, rings) = (libc::SYS_keyctl, libc::SYS_io_uring_setup);
    calls.extend([keys, libc::SYS_add_key, libc::SYS_request_key].map(|call| (call, vec![])));
    calls.extend((refuses_sockets || !reach.network).then_some((rings, vec![])));
    if !reach.network {
        // A network namespace does not cut the line to a virtual machine's host.
        (calls.entry(libc::SYS_socket).or_default()).push(equals(0, libc::AF_VSOCK)?);
    }
    if refuses_sockets {
        (calls.entry(libc::SYS_socket).or_default()).push(equals(0, libc::AF_UNIX)?);
        // One end of a datagram pair can send to any address. `SOCK_RAW` makes one too.
        let of_kind = |kind: i32| when(1, SeccompCmpOp::MaskedEq(0xf), kind as u64);
        let datagrams = vec![of_kind(libc::SOCK_DGRAM)?, of_kind(libc::SOCK_RAW)?];
        calls.insert(libc::SYS_socketpair, datagrams);
    }
    if refuses_group {
        // `kill 0` reaches the whole process group, across namespaces.
        calls.insert(libc::SYS_kill, vec![equals(0, 0)?]);
    }
    if cfg!(target_arch = "x86_64") {
        let twins = calls.clone().into_iter();
        calls.extend(twins.map(|(call, rules)| (x32_number(call), rules)));
    }
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(calls, SeccompAction::Allow, refusal, machine)?.try_into()
}

/// Some kernels offer each call under a second number.
fn x32_number(call: i64) -> i64 {
    const X32: i64 = 0x4000_0000;
    const X32_IOCTL: i64 = 514;
    X32 | if call == libc::SYS_ioctl { X32_IOCTL } else { call }
}
