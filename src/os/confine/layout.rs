//! From a plan's paths to the fewest mounts that enforce them.
//!
//! Code from an earlier command may have planted links in the workspace, and may still be running
//! and swapping them. So a link never widens anything, and the mounts are checked from inside.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{AccessFlags, access, geteuid};

use super::cover::{Cover, STAND_IN};
use super::{Access, Plan, redact};
use crate::wire::Bytes;

pub struct Mount {
    pub access: Access,
    pub file: Metadata,
    /// What a file that is blank or redacted reads as.
    pub content: String,
    /// `init` makes it, and not bubblewrap.
    is_cover: bool,
}

/// A mount point that confined code could have swapped, and the device and inode to find there.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Expected(Bytes, Option<(u64, u64)>);

#[derive(Default)]
pub struct Layout {
    /// Each comes after those above it.
    mounts: BTreeMap<OsString, Mount>,
    pub expected: Vec<Expected>,
    /// Protected names that no mount can cover.
    pub exposed: Vec<PathBuf>,
}

impl Layout {
    pub fn of(plan: &Plan, shim: &Path) -> io::Result<Layout> {
        // Of the entries for one file, the last and strictest holds.
        let mut entries: Vec<_> = plan.paths.iter().collect();
        entries.sort_by_key(|(_, access)| *access);
        let mut found = BTreeMap::<OsString, (Access, Metadata, bool)>::new();
        let (mut uncovered, mut redacted) = (Vec::new(), Vec::new());
        for (path, access) in entries {
            let located = locate(path);
            let is_direct = located.as_ref().is_ok_and(|(real, _)| real == path);
            uncovered.extend((*access == Access::Read && !is_direct).then_some(path));
            let Ok((real, file)) = located else { continue };
            if *access == Access::Write && !is_direct {
                return Err(io::Error::other(format!("{path:?} has become a link")));
            }
            // A link to `/dev/null` is a usual way to keep no history.
            if *access != Access::Write && !is_direct && file.file_type().is_char_device() {
                continue;
            }
            let access = match *access {
                Access::Blank if file.is_dir() => Access::Hide,
                Access::Redact => {
                    redacted.extend(file.is_file().then_some((real, file)));
                    continue;
                }
                access => access,
            };
            if access != Access::Hide || !is_out_of_reach(&real, &file) {
                found.insert(real.into(), (access, file, is_direct));
            }
        }
        let mut layout = Layout::default();
        let rest = match plan.only_hides {
            true => Access::Write,
            false => Access::Read,
        };
        for (path, (access, file, is_direct)) in found {
            let path = PathBuf::from(path);
            let above = layout.above(&path);
            let inherited = above.map_or(rest, |(_, above)| above.access);
            let may_widen = is_direct && access != Access::Blank;
            // The host's `/dev` is out of sight already.
            let is_absent = above.is_none() && !plan.only_hides && path.starts_with("/dev");
            if inherited == access
                || (inherited > access && !may_widen)
                || (is_absent && access != Access::Write)
            {
                continue;
            }
            let above = above.map(|(top, _)| top.to_owned());
            if let Some(top) = above.filter(|_| inherited == Access::Write) {
                layout.pin_between(&top, &path)?;
            }
            layout.add(path.clone(), access, file);
            if inherited > access || inherited == Access::Scratch {
                layout.leave_to_bubblewrap(&path);
            }
        }
        for (path, file) in redacted {
            layout.add_redacted(path, file, plan)?;
        }
        if plan.only_hides || !plan.init_can_mount || layout.above(STAND_IN.as_ref()).is_some() {
            layout.mounts.values_mut().for_each(|mount| mount.is_cover = false);
        }
        // `/proc/self/exe` leads to the shim as it was mounted when `init` started.
        layout.leave_to_bubblewrap(shim);
        let is_exposed =
            |path: &&PathBuf| layout.above(path).is_some_and(|(_, it)| it.access == Access::Write);
        layout.exposed = uncovered.into_iter().filter(is_exposed).cloned().collect();
        Ok(layout)
    }

    pub fn for_bubblewrap(&self) -> impl Iterator<Item = (&Path, &Mount)> {
        let mounts = self.mounts.iter().filter(|(_, mount)| !mount.is_cover);
        mounts.map(|(path, mount)| (path.as_ref(), mount))
    }

    pub fn covers(&self) -> impl Iterator<Item = Cover> {
        self.mounts.iter().filter(|(_, mount)| mount.is_cover).map(|(path, mount)| Cover {
            path: path.as_bytes().to_vec(),
            access: mount.access,
            is_folder: mount.file.is_dir(),
            content: mount.content.clone(),
        })
    }

    /// The mounts at and above `path`, nearest first.
    fn along<'p>(&self, path: &'p Path) -> impl Iterator<Item = (&'p Path, &Mount)> {
        path.ancestors().filter_map(|place| Some((place, self.mounts.get(place.as_os_str())?)))
    }

    fn above<'p>(&self, path: &'p Path) -> Option<(&'p Path, &Mount)> {
        self.along(path).next()
    }

    fn add(&mut self, path: PathBuf, access: Access, file: Metadata) {
        if self.along(&path).any(|(_, above)| above.access == Access::Write) {
            let shows_file = matches!(access, Access::Write | Access::Read);
            let identity = shows_file.then(|| (file.dev(), file.ino()));
            self.expected.push(Expected(path.as_os_str().as_bytes().to_vec(), identity));
        }
        self.mounts
            .insert(path.into(), Mount { access, file, content: String::new(), is_cover: true });
    }

    /// It takes no other entry's place. In a writable folder, git would commit the copy.
    fn add_redacted(&mut self, path: PathBuf, file: Metadata, plan: &Plan) -> io::Result<()> {
        if self.above(&path).is_some_and(|(top, it)| top == path || it.access != Access::Read) {
            return Ok(());
        }
        if let Some(content) = redact::copy_of(&path, plan)? {
            let mount = Mount { access: Access::Redact, file, content, is_cover: true };
            self.mounts.insert(path.into(), mount);
        }
        Ok(())
    }

    /// Only bubblewrap can give access, and a mount must come after those above it.
    fn leave_to_bubblewrap(&mut self, path: &Path) {
        for place in path.ancestors().map(Path::as_os_str) {
            self.mounts.get_mut(place).into_iter().for_each(|mount| mount.is_cover = false);
        }
    }

    /// A mount point cannot be renamed, but a plain folder above it can, and the protected name
    /// would then be free. So those folders become mount points too.
    fn pin_between(&mut self, top: &Path, path: &Path) -> io::Result<()> {
        let between = path.ancestors().skip(1).take_while(|folder| *folder != top);
        for folder in between.collect::<Vec<_>>().into_iter().rev() {
            let (path, file) = locate(folder)?;
            if path != folder {
                return Err(changed(folder));
            }
            self.add(path, Access::Write, file);
        }
        Ok(())
    }
}

impl Expected {
    pub fn verify(&self) -> io::Result<()> {
        let path = Path::new(OsStr::from_bytes(&self.0));
        let file = fs::symlink_metadata(path)?;
        let is_same = self.1.is_none_or(|it| it == (file.dev(), file.ino()));
        match is_same && is_mount_point(path)? {
            true => Ok(()),
            false => Err(changed(path)),
        }
    }
}

fn changed(path: &Path) -> io::Error {
    io::Error::other(format!("{path:?} changed while confinement was set up"))
}

/// A file's real path and its metadata, both from one lookup.
fn locate(path: &Path) -> io::Result<(PathBuf, Metadata)> {
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    // Most paths have no link, and asking the kernel for a real path costs the most.
    match openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)) {
        Err(Errno::ENOENT) => Err(io::ErrorKind::NotFound.into()),
        Ok(file) if path.is_absolute() && !path.iter().any(|name| name == "..") => {
            Ok((path.to_owned(), File::from(file).metadata()?))
        }
        _ => {
            let file = open_place(path, 0)?;
            Ok((fs::read_link(by_descriptor(&file))?, file.metadata()?))
        }
    }
}

/// Opens a file only to name it, which needs no permission and never blocks.
pub fn open_place(path: &Path, flags: i32) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_PATH | flags).open(path)
}

pub fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn is_mount_point(path: &Path) -> io::Result<bool> {
    let mount_of = |path: &Path| {
        let place = open_place(path, libc::O_NOFOLLOW)?;
        let mut facts = [0; 256];
        let name = format!("/proc/self/fdinfo/{}", place.as_raw_fd());
        let length = File::open(name)?.read(&mut facts)?;
        let facts = String::from_utf8_lossy(&facts[..length]);
        let mount = facts.lines().find(|line| line.starts_with("mnt_id:"));
        io::Result::Ok(mount.map(str::to_owned))
    };
    Ok(mount_of(path)? != mount_of(path.parent().unwrap_or(path))?)
}

/// Whether the file's permissions hide it already, which saves a mount.
fn is_out_of_reach(path: &Path, file: &Metadata) -> bool {
    let may = |mode| access(path, mode).is_ok();
    !(file.uid() == geteuid().as_raw() || may(AccessFlags::R_OK) || may(AccessFlags::X_OK))
}
