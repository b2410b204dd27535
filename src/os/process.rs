//! Who a process is and where it comes from, according to the kernel.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use serde::{Deserialize, Serialize};

use super::environment::Environment;

/// The name that `execgate run` gives itself, by which any gate knows its descendants.
pub const SUPERVISOR_NAME: &str = "execgate-run";
const MAX_ANCESTORS: usize = 4096;

/// One process, for as long as the machine is up. A pid alone can be used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// The start time, in the unit of [`next_start_time`].
    pub start: u64,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub id: ProcessId,
    pub parent: i32,
    pub group: i32,
    pub name: String,
    /// The parent, once it has been read. Several checks of one request want it.
    above: Arc<OnceLock<Process>>,
}

/// The other end of a connection.
#[derive(Debug, Clone)]
pub struct Peer {
    pub process: Process,
    pub uid: u32,
    pub gid: u32,
}

impl ProcessId {
    pub fn is_alive(self) -> bool {
        match Process::get(self.pid) {
            Ok(process) => process.id == self,
            // Being out of descriptors says nothing about the process.
            Err(error) => {
                matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
            }
        }
    }
}

impl Process {
    pub fn own() -> io::Result<Process> {
        Process::get(std::process::id() as i32)
    }

    /// `None` for the first process, or if the parent has ended and its pid names a newer one.
    pub fn parent(&self) -> Option<Process> {
        if self.above.get().is_none() {
            let parent = Process::get(self.parent).ok()?;
            let _ = self.above.set((parent.id.start <= self.id.start).then_some(parent)?);
        }
        self.above.get().cloned()
    }

    /// Every process above this one that is visible, nearest first. Unlike [`Process::lineage`],
    /// it is never cut short by a fault or by an ancestor that ends meanwhile.
    pub fn ancestors(&self) -> io::Result<Vec<Process>> {
        let mut line = vec![self.clone()];
        for _ in 0..MAX_ANCESTORS {
            let last = line.last().ok_or(io::ErrorKind::NotFound)?;
            match unless_hidden(Process::get(last.parent))? {
                Some(parent) if parent.id.start <= last.id.start => line.push(parent),
                _ => match unless_hidden(Process::get(last.id.pid))? {
                    Some(now) if now.id != last.id => drop(line.pop()),
                    Some(now) if now.parent == last.parent => return Ok(line.split_off(1)),
                    // It has a new parent, or has ended itself.
                    now => drop(line.splice(line.len() - 1.., now)),
                },
            }
        }
        Err(io::Error::other("the process has too many ancestors"))
    }

    /// This process, its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = Process> + use<> {
        let mut last: Option<Process> = None;
        let mut first = Some(self.clone());
        // Unlike `successors`, this reads a parent only when it is wanted.
        let next = move || {
            last = first.take().or_else(|| last.as_ref()?.parent());
            last.clone()
        };
        std::iter::from_fn(next).take(MAX_ANCESTORS)
    }

    /// The shim folder in the environment that the process started with.
    pub fn shim_folder(&self) -> Option<PathBuf> {
        self.try_shim_folder().ok()?
    }

    pub fn try_shim_folder(&self) -> io::Result<Option<PathBuf>> {
        Ok(unless_hidden(self.environment())?.and_then(|env| Environment(&env).shim_folder()))
    }

    /// Whether the process runs under any gate at all. It needs no daemon, so another `HOME`
    /// changes nothing. One that cannot be traced counts as gated.
    pub fn is_gated(&self) -> bool {
        let is_gate = |process: &Process| {
            process.name == SUPERVISOR_NAME || !matches!(process.try_shim_folder(), Ok(None))
        };
        is_gate(self) || (self.ancestors().ok()).is_none_or(|above| above.iter().any(is_gate))
    }
}

/// `None` for a process that has ended or that this one may not look at.
fn unless_hidden<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotFound, PermissionDenied, Unsupported};
    match read {
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied | Unsupported) => Ok(None),
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        read => read.map(Some),
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;
    use std::io::Read;
    use std::os::unix::ffi::OsStringExt;

    use nix::time::{ClockId, clock_gettime};

    use super::*;

    /// `/proc` counts in `USER_HZ`, which is 100 on every supported architecture.
    const TICK: Duration = Duration::from_millis(10);

    impl Peer {
        pub fn of(socket: &UnixStream) -> io::Result<Peer> {
            let credentials = getsockopt(socket, sockopt::PeerCredentials)?;
            let process = Process::get(credentials.pid())?;
            Ok(Peer { process, uid: credentials.uid(), gid: credentials.gid() })
        }
    }

    impl Process {
        pub fn get(pid: i32) -> io::Result<Process> {
            let mut stat = [0; 1024];
            let length = fs::File::open(format!("/proc/{pid}/stat"))?.read(&mut stat)?;
            parse_stat(pid, &stat[..length]).ok_or(io::ErrorKind::InvalidData.into())
        }

        pub fn environment(&self) -> io::Result<Vec<u8>> {
            fs::read(format!("/proc/{}/environ", self.id.pid))
        }

        pub fn arguments(&self) -> io::Result<Vec<OsString>> {
            // The file claims to be empty, and would be read in ever larger pieces.
            let mut line = Vec::with_capacity(4096);
            let file = fs::File::open(format!("/proc/{}/cmdline", self.id.pid))?;
            file.take(u64::MAX).read_to_end(&mut line)?;
            let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
            Ok(words.map(|word| OsString::from_vec(word.to_vec())).collect())
        }

        /// The working folder, or where it was before it was deleted.
        pub fn last_cwd(&self) -> io::Result<PathBuf> {
            let link =
                fs::read_link(format!("/proc/{}/cwd", self.id.pid))?.into_os_string().into_vec();
            Ok(OsString::from_vec(link.strip_suffix(b" (deleted)").unwrap_or(&link).to_vec())
                .into())
        }
    }

    fn parse_stat(pid: i32, stat: &[u8]) -> Option<Process> {
        // The name is the process's own choice and can hold spaces and brackets.
        let name_start = stat.iter().position(|&byte| byte == b'(')? + 1;
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        let mut fields = str::from_utf8(stat.get(name_end + 2..)?).ok()?.split(' ');
        let (parent, group) = (fields.nth(1)?.parse().ok()?, fields.next()?.parse().ok()?);
        let id = ProcessId { pid, start: fields.nth(16)?.parse().ok()? };
        let name = String::from_utf8_lossy(stat.get(name_start..name_end)?).into_owned();
        Some(Process { id, parent, group, name, above: Arc::default() })
    }

    /// A start time that no process has yet and every later one reaches. Waits up to 10 ms for it.
    pub fn next_start_time() -> io::Result<u64> {
        let now = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?);
        let next = (now.as_nanos() / TICK.as_nanos()) as u64 + 1;
        std::thread::sleep(Duration::from_millis(next * TICK.as_millis() as u64) - now);
        Ok(next)
    }

    /// Tells this boot's process ids from those of an earlier one.
    pub fn boot_id() -> String {
        fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::mem::MaybeUninit;
    use std::time::{SystemTime, UNIX_EPOCH};

    use super::*;

    impl Peer {
        pub fn of(socket: &UnixStream) -> io::Result<Peer> {
            let (uid, gid) = nix::unistd::getpeereid(socket)?;
            let process = Process::get(getsockopt(socket, sockopt::LocalPeerPid)?)?;
            Ok(Peer { process, uid: uid.as_raw(), gid: gid.as_raw() })
        }
    }

    impl Process {
        pub fn get(pid: i32) -> io::Result<Process> {
            let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
            let size = size_of::<libc::proc_bsdinfo>() as i32;
            // SAFETY: the buffer has the size that is passed.
            if unsafe {
                libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size)
            } != size
            {
                return Err(io::Error::last_os_error());
            }
            // SAFETY: the call filled all of it.
            let info = unsafe { info.assume_init() };
            let name =
                info.pbi_comm.iter().take_while(|&&c| c != 0).map(|&c| c as u8 as char).collect();
            let id =
                ProcessId { pid, start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec };
            Ok(Process {
                id,
                parent: info.pbi_ppid as i32,
                group: info.pbi_pgid as i32,
                name,
                above: Arc::default(),
            })
        }

        pub fn environment(&self) -> io::Result<Vec<u8>> {
            match self.id.pid == std::process::id() as i32 {
                true => Ok(crate::os::environment::own()),
                false => Err(io::ErrorKind::Unsupported.into()),
            }
        }

        pub fn arguments(&self) -> io::Result<Vec<OsString>> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn last_cwd(&self) -> io::Result<PathBuf> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    /// A start time that no process has yet and every later one reaches.
    pub fn next_start_time() -> io::Result<u64> {
        let now: Duration =
            SystemTime::now().duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
        Ok(now.as_micros() as u64)
    }

    /// Start times are wall-clock times here, so they differ between boots by themselves.
    pub fn boot_id() -> String {
        String::new()
    }
}

pub use system::{boot_id, next_start_time};
