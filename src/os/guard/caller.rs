//! The process that waits in an exec: what it asks for, seen through its own mounts.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::stat::Mode;

use super::Notification;
use super::filter::Convention;
use super::handle::pidfd;
use super::memory::Memory;
use crate::os::process::Process;
use crate::wire::{Bytes, Exec};

const ONLY_NAME: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
/// The signals with which a person or an agent ends or suspends a wait.
const INTERRUPTING: [i32; 5] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGTSTP];

pub struct Caller {
    /// The process, whichever of its threads made the call.
    pub pid: i32,
    thread: i32,
    memory: Memory,
    /// The descriptor that a relative name starts from.
    folder: i32,
    /// The addresses of the name, the arguments and the environment.
    addresses: [usize; 3],
}

/// The file that an exec names.
pub struct Target {
    /// As the caller wrote it, unless that means nothing to another process.
    pub path: PathBuf,
    /// The path with its links resolved, and the file.
    pub found: nix::Result<(PathBuf, Metadata)>,
}

impl Target {
    /// What `path` leads to through this process's own mounts.
    pub fn on_host(path: &Path) -> nix::Result<(PathBuf, Metadata)> {
        open(path, ONLY_NAME, Mode::empty()).and_then(identify)
    }
}

impl Caller {
    pub fn of(exec: &Notification) -> io::Result<Caller> {
        let (thread, call) = (exec.0.pid as i32, &exec.0.data);
        let convention = Convention::of_exec(call).ok_or(Errno::ENOSYS)?;
        let (folder, first) = match call.nr as u32 == convention.execveat {
            true => (call.args[0] as i32, 1),
            false => (libc::AT_FDCWD, 0),
        };
        let pointer = u64::MAX >> (64 - 8 * convention.pointer_size);
        Ok(Caller {
            pid: process_of(thread)?,
            thread,
            memory: Memory::of(thread, convention.pointer_size),
            folder,
            addresses: [0, 1, 2].map(|index| (call.args[first + index] & pointer) as usize),
        })
    }

    pub fn process(&self) -> io::Result<Process> {
        Process::get(self.pid)
    }

    /// The program's name as the caller wrote it.
    pub fn written(&mut self) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(self.memory.string(self.addresses[0])?).into())
    }

    pub fn target(&mut self) -> io::Result<Target> {
        let written = self.written()?;
        let own = ["/proc/self", "/proc/thread-self"]
            .iter()
            .find_map(|own| written.strip_prefix(own).ok().map(Path::to_owned))
            .or_else(|| Some(Path::new("fd").join(written.strip_prefix("/dev/fd").ok()?)));
        let through_proc = match (own, self.folder) {
            (Some(own), _) => self.entry(own),
            (None, libc::AT_FDCWD) if written.as_os_str().is_empty() => Err(Errno::ENOENT)?,
            (None, folder) if folder == libc::AT_FDCWD || written.is_absolute() => {
                let found = self.open_by_name(&written).and_then(identify);
                let path = written;
                return Ok(Target { path, found });
            }
            (None, file) if written.as_os_str().is_empty() => self.entry(format!("fd/{file}")),
            (None, folder) => self.entry(format!("fd/{folder}")).join(&written),
        };
        let (real, file) = Target::on_host(&through_proc)?;
        // A link's own name can matter, as `rm` does when it leads to BusyBox.
        let folder = through_proc.parent().map(fs::read_link);
        let path = match (folder, through_proc.file_name()) {
            (Some(Ok(folder)), Some(name)) => folder.join(name),
            _ => real.clone(),
        };
        let found = Ok((real, file));
        Ok(Target { path, found })
    }

    fn open_by_name(&self, name: &Path) -> nix::Result<OwnedFd> {
        if name.is_relative() {
            let near = open(&self.entry("cwd").join(name), ONLY_NAME, Mode::empty());
            // An absolute link on the way was looked for in this process's root.
            return near.or_else(|error| self.open_in_root(&self.cwd().ok_or(error)?.join(name)));
        }
        self.open_in_root(name)
    }

    fn open_in_root(&self, path: &Path) -> nix::Result<OwnedFd> {
        let root = open(&self.entry("root"), ONLY_NAME, Mode::empty())?;
        let how = OpenHow::new().flags(ONLY_NAME);
        openat2(root, path, how.resolve(ResolveFlag::RESOLVE_IN_ROOT))
    }

    pub fn arguments(&mut self) -> io::Result<Vec<Bytes>> {
        Ok(self.memory.strings(self.addresses[1])?)
    }

    pub fn environment(&mut self) -> io::Result<Bytes> {
        let mut block = self.memory.strings(self.addresses[2])?.join(&0);
        block.push(0);
        Ok(block)
    }

    /// The call as a shim would report it.
    pub fn exec(&mut self, target: &Target) -> io::Result<Exec> {
        let (argv, env) = (self.arguments()?, self.environment()?);
        let bytes = |path: PathBuf| path.into_os_string().into_vec();
        let stdin = fs::read_link(self.entry("fd/0")).unwrap_or_default();
        let stdin = stdin.to_string_lossy();
        Ok(Exec {
            program: bytes(target.path.clone()),
            argv,
            cwd: self.cwd().map(bytes).unwrap_or_default(),
            env,
            folder: Vec::new(),
            stdin_is_terminal: ["/dev/pts/", "/dev/tty", "/dev/console"]
                .iter()
                .any(|terminal| stdin.starts_with(terminal)),
            // The guard looks for them itself, once the answer has come.
            has_children: false,
            escalated: false,
        })
    }

    /// `None` if the folder was deleted.
    pub fn cwd(&self) -> Option<PathBuf> {
        let cwd = fs::read_link(self.entry("cwd")).ok()?;
        let is_marked = cwd.as_os_str().as_encoded_bytes().ends_with(b" (deleted)");
        (!is_marked || cwd.exists()).then_some(cwd)
    }

    /// True also where the kernel does not say.
    pub fn has_children(&self) -> bool {
        let has_none = |thread: io::Result<fs::DirEntry>| {
            let children = thread.and_then(|thread| fs::read(thread.path().join("children")));
            children.is_ok_and(|children| children.is_empty())
        };
        !fs::read_dir(self.entry("task")).is_ok_and(|mut threads| threads.all(has_none))
    }

    /// Whether a signal that should end the wait is held up by it.
    pub fn is_signalled(&self) -> bool {
        let set = |name| status_field(self.thread, name, 16).unwrap_or(0);
        let pending = (set("SigPnd") | set("ShdPnd")) & !set("SigBlk");
        (INTERRUPTING.iter()).any(|signal| pending & (1 << (signal - 1)) != 0)
    }

    /// Writes to its standard error, if it has one. A process that hides its memory hides that
    /// too, and the nearest ancestor's stands in.
    pub fn tell(&self, text: &str) {
        let lineage = self.process().into_iter().flat_map(|process| process.lineage());
        let pids = lineage.map(|process| process.id.pid);
        let is_hidden = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        let stderr = (pids.filter(|&pid| pid as u32 != std::process::id()))
            .map(stderr_of)
            .find(|stderr| !stderr.as_ref().is_err_and(is_hidden));
        if let Some(Ok(mut stderr)) = stderr {
            let _ = stderr.write_all(text.as_bytes());
        }
    }

    fn entry(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/{}", self.thread)).join(name)
    }
}

fn identify(file: OwnedFd) -> nix::Result<(PathBuf, Metadata)> {
    let real = nix::fcntl::readlink(format!("/proc/self/fd/{}", file.as_raw_fd()).as_str())?;
    let metadata = File::from(file).metadata().map_err(|_| Errno::EIO)?;
    Ok((real.into(), metadata))
}

fn process_of(thread: i32) -> io::Result<i32> {
    // SAFETY: signal 0 sends nothing. The call succeeds only for a process's first thread.
    match unsafe { libc::syscall(libc::SYS_tgkill, thread, thread, 0) } {
        0 => Ok(thread),
        _ => Ok(status_field(thread, "Tgid", 10).ok_or(Errno::ESRCH)? as i32),
    }
}

fn status_field(thread: i32, name: &str, radix: u32) -> Option<u64> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = (status.lines()).find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(value.trim(), radix).ok()
}

/// Containers often forbid the copy. Opening anew does not work for a socket.
fn stderr_of(pid: i32) -> io::Result<File> {
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let mut anew = File::options();
    anew.append(true).custom_flags(flags);
    copy_stderr(pid).or_else(|_| anew.open(format!("/proc/{pid}/fd/2")))
}

fn copy_stderr(pid: i32) -> nix::Result<File> {
    let process = pidfd(pid)?;
    // SAFETY: the call takes only numbers, and on success gives a new descriptor.
    unsafe {
        let copy = libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), 2, 0);
        Ok(File::from_raw_fd(Errno::result(copy)? as i32))
    }
}
