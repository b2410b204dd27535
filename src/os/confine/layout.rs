//! From a plan's paths to the fewest mounts that enforce them.
//!
//! Code from an earlier command may have planted links in the workspace, and may still be running
//! and swapping them. So a link never widens anything, and the mounts are checked from inside.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
use nix::unistd::{AccessFlags, access, geteuid};

use super::watch::Watched;
use super::{Access, Plan};
use crate::wire::Bytes;

pub struct Mount {
    pub path: PathBuf,
    pub access: Access,
    pub file: Metadata,
}

/// A mount point that confined code could have swapped, and the device and inode to find there.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Expected(Bytes, Option<(u64, u64)>);

#[derive(Default)]
pub struct Layout {
    /// Each comes after those above it.
    pub mounts: Vec<Mount>,
    pub expected: Vec<Expected>,
    /// Protected names that no mount can cover.
    pub watched: Vec<Watched>,
}

impl Layout {
    pub fn of(plan: &Plan) -> io::Result<Layout> {
        // Of the entries for one file, the last and strictest holds.
        let mut entries: Vec<_> = plan.paths.iter().collect();
        entries.sort_by_key(|(_, access)| *access);
        let mut found = BTreeMap::<PathBuf, (Access, Metadata, bool)>::new();
        let mut uncovered = Vec::new();
        for (path, access) in entries {
            let located = locate(path);
            let is_direct = located.as_ref().is_ok_and(|(real, _)| real == path);
            uncovered.extend((*access == Access::Read && !is_direct).then_some(path));
            let Ok((real, file)) = located else { continue };
            if *access == Access::Write && !is_direct {
                return Err(io::Error::other(format!("{path:?} has become a link")));
            }
            let access = match *access {
                Access::Blank if file.is_dir() => Access::Hide,
                access => access,
            };
            if access != Access::Hide || !is_out_of_reach(&real, &file) {
                found.insert(real, (access, file, is_direct));
            }
        }
        let mut layout = Layout::default();
        let rest = match plan.only_hides {
            true => Access::Write,
            false => Access::Read,
        };
        for (path, (access, file, is_direct)) in found {
            let above = layout.above(&path);
            let inherited = above.map_or(rest, |above| above.access);
            let may_widen = is_direct && access != Access::Blank;
            if inherited == access || (inherited > access && !may_widen) {
                continue;
            }
            let above = above.map(|above| above.path.clone());
            if let Some(top) = above.filter(|_| inherited == Access::Write) {
                layout.pin_between(&top, &path)?;
            }
            layout.add(Mount { path, access, file });
        }
        let is_exposed =
            |path: &&PathBuf| (layout.above(path)).is_some_and(|it| it.access == Access::Write);
        let exposed = uncovered.into_iter().filter(is_exposed);
        layout.watched = exposed.map(|path| Watched::new(path)).collect();
        Ok(layout)
    }

    fn above(&self, path: &Path) -> Option<&Mount> {
        let mut mounts = self.mounts.iter();
        mounts.rfind(|mount| path.starts_with(&mount.path))
    }

    fn add(&mut self, mount: Mount) {
        let exposes = |it: &Mount| it.access == Access::Write && mount.path.starts_with(&it.path);
        if self.mounts.iter().any(exposes) {
            let shows_file = matches!(mount.access, Access::Write | Access::Read);
            let identity = shows_file.then(|| (mount.file.dev(), mount.file.ino()));
            let path = mount.path.as_os_str().as_bytes().to_vec();
            self.expected.push(Expected(path, identity));
        }
        self.mounts.push(mount);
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
            let access = Access::Write;
            self.add(Mount { path, access, file });
        }
        Ok(())
    }
}

impl Expected {
    pub fn verify(&self) -> io::Result<()> {
        let path = Path::new(std::ffi::OsStr::from_bytes(&self.0));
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
    let file = open_place(path, 0)?;
    Ok((fs::read_link(by_descriptor(&file))?, file.metadata()?))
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
        let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", place.as_raw_fd()))?;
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
