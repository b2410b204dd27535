//! The mounts that only take access away, made from inside.
//!
//! Bubblewrap reads the whole mount table again for each bind, so its time grows with the square
//! of their number. Where the system lets it lend capabilities to `init`, that makes them instead.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY};
use nix::NixPath;
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid, unlink};

use super::Access;
use crate::wire::Bytes;

/// In the command's own `/dev`, and gone before the command starts.
pub const STAND_IN: &str = "/dev/stand-in";

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Cover {
    pub path: Bytes,
    pub access: Access,
    pub is_folder: bool,
    pub content: String,
}

/// Each cover comes after those above it.
pub fn apply(covers: &[Cover]) -> io::Result<()> {
    let cwd = env::current_dir()?;
    // Unless it runs as root, bubblewrap leaves its mounts to an outer user namespace.
    if !geteuid().is_root() || getegid().as_raw() != 0 {
        unshare(CloneFlags::CLONE_NEWNS)?;
    }
    for cover in covers {
        let path = Path::new(OsStr::from_bytes(&cover.path));
        let named = |error| io::Error::other(format!("cannot protect {path:?}: {error}"));
        match cover.access {
            Access::Write => bind(path, path, 0),
            Access::Read => bind(path, path, MOUNT_ATTR_RDONLY),
            Access::Scratch => empty_folder(path, "mode=0755"),
            Access::Redact | Access::Blank => {
                File::create_new(STAND_IN)?.write_all(cover.content.as_bytes())?;
                bind(STAND_IN.as_ref(), path, MOUNT_ATTR_RDONLY).and_then(|()| unlink(STAND_IN))
            }
            Access::Hide if cover.is_folder => empty_folder(path, "mode=0555"),
            Access::Hide => bind("/dev/null".as_ref(), path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV),
        }
        .map_err(named)?;
    }
    // The working folder would stay below a mount that now covers it.
    env::set_current_dir(cwd)
}

fn empty_folder(path: &Path, options: &str) -> nix::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("tmpfs"), path, Some("tmpfs"), flags, Some(options))
}

/// The limits are set through a descriptor, so that a swapped name cannot lead them elsewhere.
fn bind(source: &Path, target: &Path, limits: u64) -> nix::Result<()> {
    let copy = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | AT_RECURSIVE as u32;
    // SAFETY: the call takes a C string, and on success gives a new descriptor.
    let tree = source.with_nix_path(|source| unsafe {
        Errno::result(libc::syscall(libc::SYS_open_tree, AT_FDCWD, source.as_ptr(), copy))
            .map(|tree| OwnedFd::from_raw_fd(tree as i32))
    })??;
    let (tree, itself) = (tree.as_raw_fd(), c"".as_ptr());
    let change = libc::mount_attr { attr_set: limits, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (whole, size) = (AT_EMPTY_PATH | AT_RECURSIVE, size_of_val(&change));
    // SAFETY: the pointer and the size are those of `change`.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, itself, whole, &raw const change, size)
    })?;
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH;
    // SAFETY: the call takes two C strings.
    let moved = target.with_nix_path(|target| unsafe {
        libc::syscall(libc::SYS_move_mount, tree, itself, AT_FDCWD, target.as_ptr(), flags)
    })?;
    Errno::result(moved).map(drop)
}
