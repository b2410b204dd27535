//! The capabilities that bubblewrap passes in, and giving back those that were only lent.

use nix::errno::Errno;

// From the kernel's `linux/capability.h`.
const VERSION_3: u32 = 0x2008_0522;
const CHOWN: u32 = 0;
const DAC_OVERRIDE: u32 = 1;
const FOWNER: u32 = 3;
const SETPCAP: u32 = 8;
const SYS_ADMIN: u32 = 21;

const NAMES: [(u32, &str); 5] = [
    (CHOWN, "CAP_CHOWN"),
    (DAC_OVERRIDE, "CAP_DAC_OVERRIDE"),
    (FOWNER, "CAP_FOWNER"),
    (SETPCAP, "CAP_SETPCAP"),
    (SYS_ADMIN, "CAP_SYS_ADMIN"),
];

/// What root needs to work in another user's folder. None of them gets past a mount.
pub const FOR_FILES: u32 = 1 << CHOWN | 1 << DAC_OVERRIDE | 1 << FOWNER;
/// What `init` needs to make covers, and then to give all this up for good.
pub const FOR_COVERS: u32 = 1 << DAC_OVERRIDE | 1 << SETPCAP | 1 << SYS_ADMIN;

pub fn names(set: u32) -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().filter(move |(number, _)| set & 1 << number != 0).map(|(_, name)| name)
}

/// Whether this process can make namespaces without a user namespace, unlike root in a container.
pub fn is_full_root() -> bool {
    // SAFETY: this `prctl` takes a number and only reads.
    nix::unistd::geteuid().is_root()
        && unsafe { libc::prctl(libc::PR_CAPBSET_READ, SYS_ADMIN as libc::c_ulong) } == 1
}

/// Leaves this process with `kept`, and nothing that it starts can regain more.
pub fn keep_only(kept: u32) -> nix::Result<()> {
    for (number, _) in NAMES.into_iter().filter(|(number, _)| kept & 1 << number == 0) {
        // SAFETY: this `prctl` takes a number.
        Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, number as libc::c_ulong) })?;
    }
    // The effective, permitted and inheritable sets, first their low halves and then their high.
    let (mut header, sets) = ([VERSION_3, 0], [kept, kept, kept, 0, 0, 0]);
    // SAFETY: both arrays have the layout that this version of the call takes.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets) })
        .map(drop)
}
