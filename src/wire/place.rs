//! A gate is known by its state folder, which holds its socket and its shim folders.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// The socket in a state folder, or a link to the one in the runtime folder.
pub const SOCKET: &str = "socket";
/// The folder of shim folders in a state folder.
pub const SHIMS: &str = "shims";
/// Present on a system install, where it is root's.
pub const SYSTEM_MARK: &str = "/etc/execgate/system";
pub const SYSTEM_STATE: &str = "/var/lib/execgate";

/// The state folder that every account must use, if the host has a system install.
pub fn system_state() -> Option<&'static Path> {
    Path::new(SYSTEM_MARK).exists().then_some(Path::new(SYSTEM_STATE))
}

pub fn user_folders() -> Option<directories::ProjectDirs> {
    directories::ProjectDirs::from("", "", "execgate")
}

pub fn user_state() -> Option<PathBuf> {
    let folders = user_folders()?;
    Some(folders.state_dir().unwrap_or(folders.data_local_dir()).to_owned())
}

/// The state folder that `folder` belongs to, if it is a shim folder of any gate.
pub fn state_of_shim_folder(folder: &Path) -> Option<&Path> {
    let shims = folder.parent().filter(|shims| shims.ends_with(SHIMS))?;
    shims.parent().filter(|state| state.ends_with("execgate"))
}

pub fn is_shim_folder(folder: &Path) -> bool {
    state_of_shim_folder(folder).is_some()
}

pub fn connect(state: &Path) -> io::Result<UnixStream> {
    at_socket(state, SOCKET, |path| UnixStream::connect(path))
}

/// Calls `act` with a path to `folder/name` that fits a socket address, however deep the folder.
pub fn at_socket<T>(
    folder: &Path,
    name: &str,
    act: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    const LONGEST_ADDRESS: usize = 103;
    let path = folder.join(name);
    if path.as_os_str().len() <= LONGEST_ADDRESS || !cfg!(target_os = "linux") {
        return act(&path);
    }
    let folder = std::fs::File::open(folder)?;
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&folder);
    act(Path::new(&format!("/proc/self/fd/{descriptor}/{name}")))
}
