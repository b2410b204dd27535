//! Bubblewrap's command line. It works with version 0.8, which has no overlays.

use std::env;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::capabilities::{self, is_full_root};
use super::layout::{Layout, Mount};
use super::{Access, INIT, Plan};

/// Starts bubblewrap with `shim` inside as `init`, which gets `socket`.
pub fn spawn(plan: &Plan, layout: &Layout, shim: &Path, socket: UnixStream) -> io::Result<Child> {
    let mut inherited = Vec::new();
    let mut pass = |descriptor: OwnedFd| {
        fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let number = descriptor.as_raw_fd().to_string();
        inherited.push(descriptor);
        io::Result::Ok(number)
    };
    let mut command = Command::new(&plan.bubblewrap);
    // Bubblewrap itself is not confined, so a variable such as `LD_PRELOAD` must not reach it.
    command.env_clear();
    match plan.only_hides {
        true => keep_everything(&mut command),
        false => isolate(&mut command, plan),
    }
    let lent = if layout.covers().next().is_some() { capabilities::FOR_COVERS } else { 0 };
    let passed_in = capabilities::names(lent | kept_capabilities(plan));
    command.args(passed_in.flat_map(|name| ["--cap-add", name]));
    for (path, Mount { access, file, content, .. }) in layout.for_bubblewrap() {
        match access {
            Access::Write if path.starts_with("/dev") => command.arg("--dev-bind").arg(path),
            Access::Write => command.arg("--bind").arg(path),
            Access::Read => command.arg("--ro-bind").arg(path),
            Access::Scratch => command.arg("--tmpfs"),
            Access::Redact | Access::Blank => {
                command.args(["--ro-bind-data", &pass(in_memory(content)?)?])
            }
            // Far cheaper than a read-only mount, and nothing written here would last.
            Access::Hide if file.is_dir() => command.args(["--perms", "0555", "--tmpfs"]),
            // This mount permits no devices, so opening the file fails.
            Access::Hide => command.args(["--ro-bind", "/dev/null"]),
        };
        command.arg(path);
    }
    command.arg("--chdir").arg(env::current_dir()?);
    command.arg("--").arg(shim);
    command.args([INIT, &pass(socket.into())?]).spawn()
}

fn in_memory(content: &str) -> io::Result<OwnedFd> {
    let file = File::from(memfd_create("content", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(content.as_bytes(), 0)?;
    Ok(file.into())
}

fn keep_everything(command: &mut Command) {
    command.args(["--dev-bind", "/", "/"]);
    if !is_full_root() {
        command.arg("--unshare-user");
    }
}

fn isolate(command: &mut Command, plan: &Plan) {
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]);
    if !plan.reach.processes {
        command.args(["--unshare-pid", "--as-pid-1", "--unshare-ipc"]);
        command.args(["--proc", "/proc"]);
        // Root may write the kernel's settings even without capabilities.
        if nix::unistd::geteuid().is_root() {
            command.args(["--remount-ro", "/proc"]);
        }
    }
    if !plan.reach.network {
        command.arg("--unshare-net");
    }
    if kept_capabilities(plan) == 0 {
        command.arg("--unshare-user");
    }
}

/// What an isolated command keeps: nothing, unless it is root's and in another user's workspace.
pub fn kept_capabilities(plan: &Plan) -> u32 {
    let is_anothers = || plan.base.metadata().is_ok_and(|folder| folder.uid() != 0);
    match !plan.only_hides && is_full_root() && is_anothers() {
        true => capabilities::FOR_FILES,
        false => 0,
    }
}
