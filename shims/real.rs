//! Which program the shim stands in for.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::wire::{Bytes, place};

pub fn os(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// The link that was executed. The caller chooses `argv[0]` freely, so the kernel is asked.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe wrapper reads the auxiliary vector")]
pub fn called_as(argv: &[Bytes]) -> PathBuf {
    // SAFETY: `getauxval` has no preconditions.
    let name = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const libc::c_char;
    if name.is_null() {
        return argv.first().map(|name| os(name).into()).unwrap_or_default();
    }
    // SAFETY: the kernel put a C string there, which lives as long as the process.
    os(unsafe { std::ffi::CStr::from_ptr(name) }.to_bytes()).into()
}

/// On macOS this is the path given to exec, with its links unresolved.
#[cfg(not(target_os = "linux"))]
pub fn called_as(argv: &[Bytes]) -> PathBuf {
    env::current_exe()
        .unwrap_or_else(|_| argv.first().map(|name| os(name).into()).unwrap_or_default())
}

/// The first program of that name on `path` that is not a shim.
pub fn find(name: &OsStr, path: &OsStr) -> Option<PathBuf> {
    if name == "execgate-sh" {
        let bash = find("bash".as_ref(), path).or_else(|| find("bash".as_ref(), "/bin".as_ref()));
        return bash.or_else(|| Some("/bin/sh".into()));
    }
    env::split_paths(path)
        .filter(|folder| !place::is_shim_folder(folder))
        .map(|folder| Path::new(".").join(folder).join(name))
        .find(|file| is_real_program(file))
}

fn is_real_program(file: &Path) -> bool {
    let Ok(mut found) = fs::symlink_metadata(file) else {
        return false;
    };
    if found.is_symlink() {
        let Ok(target) = fs::canonicalize(file) else {
            return false;
        };
        match fs::metadata(&target) {
            Ok(_) if target.ends_with("execgate-shim") || target.ends_with("execgate-sh") => {
                return false;
            }
            Ok(metadata) => found = metadata,
            Err(_) => return false,
        }
    }
    found.is_file() && access(file, AccessFlags::X_OK).is_ok() && !is_this_executable(&found)
}

/// A hard link to the shim, or the copy of it that is running.
fn is_this_executable(file: &fs::Metadata) -> bool {
    let own = match cfg!(target_os = "linux") {
        true => fs::metadata("/proc/self/exe"),
        false => env::current_exe().and_then(fs::metadata),
    };
    own.is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
}

#[cfg(target_os = "linux")]
pub fn has_children() -> bool {
    use nix::sys::wait::{Id, WaitPidFlag as Flag, waitid};
    let only_look = Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT | Flag::__WALL;
    waitid(Id::All, only_look) != Err(nix::errno::Errno::ECHILD)
}

#[cfg(not(target_os = "linux"))]
pub fn has_children() -> bool {
    true
}
