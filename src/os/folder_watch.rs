//! Knowing that a set of folders has not changed, without looking at each.

pub use system::FolderWatch;

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::OsStr;
    use std::fs::{self, File};
    use std::os::fd::AsFd;
    use std::path::Path;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use nix::errno::Errno;
    use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
    use nix::sys::statfs::{self, FsType};
    use rustc_hash::FxHashSet;

    const ZFS: FsType = FsType(0x2fc1_2fc1);
    /// Others, such as NFS and FUSE, can change without this kernel's knowledge.
    const LOCAL: [FsType; 7] = [
        statfs::BTRFS_SUPER_MAGIC,
        statfs::EXT4_SUPER_MAGIC,
        statfs::F2FS_SUPER_MAGIC,
        statfs::OVERLAYFS_SUPER_MAGIC,
        statfs::TMPFS_MAGIC,
        statfs::XFS_SUPER_MAGIC,
        ZFS,
    ];

    /// The user's editors draw on the same allowance, so this process takes a quarter at most.
    static SPARE_WATCHES: LazyLock<AtomicUsize> = LazyLock::new(|| {
        let allowance = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
        (allowance.unwrap_or_default().trim().parse().unwrap_or(0_usize) / 4).into()
    });

    /// The kernel notes a change before the call that makes it returns, so none is ever late.
    pub struct FolderWatch {
        events: Inotify,
        mount_table: File,
        watches: FxHashSet<WatchDescriptor>,
    }

    impl FolderWatch {
        pub fn new() -> Option<FolderWatch> {
            Some(FolderWatch {
                events: Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?,
                mount_table: File::open("/proc/self/mountinfo").ok()?,
                watches: FxHashSet::default(),
            })
        }

        /// False if changes to `folder` could go unnoticed.
        pub fn add(&mut self, folder: &Path) -> bool {
            let changes = Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_ATTRIB;
            let watch = statfs::statfs(folder).and_then(|facts| {
                match LOCAL.contains(&facts.filesystem_type()) {
                    true => self.events.add_watch(folder, changes),
                    false => Err(Errno::EREMOTE),
                }
            });
            match watch {
                Ok(watch) if self.watches.contains(&watch) => true,
                Ok(watch) => {
                    let one_less = |spare: usize| spare.checked_sub(1);
                    SPARE_WATCHES.fetch_update(Relaxed, Relaxed, one_less).is_ok()
                        && self.watches.insert(watch)
                }
                // The folder above reports when either comes to an end.
                Err(error) => matches!(error, Errno::ENOENT | Errno::EACCES),
            }
        }

        /// Whether anything was mounted since the last call, or an entry that `matters` came, went
        /// or got new permissions. It is given the name, and whether that is a folder's.
        pub fn has_changed(&mut self, matters: impl Fn(&OsStr, bool) -> bool) -> bool {
            let mounts = PollFd::new(self.mount_table.as_fd(), PollFlags::POLLPRI);
            let mut has_changed = poll(&mut [mounts], PollTimeout::ZERO) != Ok(0);
            loop {
                let events = match self.events.read_events() {
                    Ok(events) => events,
                    Err(error) => return has_changed || error != Errno::EAGAIN,
                };
                for event in events {
                    if event.mask.contains(Flags::IN_IGNORED) && self.watches.remove(&event.wd) {
                        SPARE_WATCHES.fetch_add(1, Relaxed);
                    }
                    // One without a name is about a folder itself, or says that others were lost.
                    let is_folder = event.mask.contains(Flags::IN_ISDIR);
                    has_changed |= event.name.is_none_or(|name| matters(&name, is_folder));
                }
            }
        }
    }

    impl Drop for FolderWatch {
        fn drop(&mut self) {
            SPARE_WATCHES.fetch_add(self.watches.len(), Relaxed);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub enum FolderWatch {}

    impl FolderWatch {
        pub fn new() -> Option<FolderWatch> {
            None
        }

        pub fn add(&mut self, _: &std::path::Path) -> bool {
            match *self {}
        }

        pub fn has_changed(&mut self, _: impl Fn(&std::ffi::OsStr, bool) -> bool) -> bool {
            match *self {}
        }
    }
}
