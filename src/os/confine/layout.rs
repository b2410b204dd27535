//! From a plan's paths to the fewest mounts that enforce them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::watch::Watched;
use super::{Access, Plan};

pub struct Mount {
    pub path: PathBuf,
    pub access: Access,
    pub is_folder: bool,
}

#[derive(Default)]
pub struct Layout {
    /// Each comes after those above it.
    pub mounts: Vec<Mount>,
    /// Protected names that no mount can cover.
    pub watched: Vec<Watched>,
}

impl Layout {
    pub fn of(plan: &Plan) -> Layout {
        let mut found = BTreeMap::<PathBuf, (Access, bool)>::new();
        let mut uncovered = Vec::new();
        let cache = plan.cache.iter().map(|cache| (cache, Access::Write));
        let paths = plan.paths.iter().map(|(path, access)| (path, *access));
        for (path, access) in paths.chain(cache) {
            let real = fs::metadata(path).and_then(|file| Ok((path.canonicalize()?, file)));
            if access == Access::Read && !real.as_ref().is_ok_and(|(real, _)| real == path) {
                uncovered.push(path);
            }
            if let Ok((real, file)) = real {
                let entry = found.entry(real).or_insert((access, file.is_dir()));
                entry.0 = entry.0.max(access);
            }
        }
        let mut layout = Layout::default();
        let rest = if plan.only_hides {
            Access::Write
        } else {
            Access::Read
        };
        for (path, (access, is_folder)) in found {
            let above = layout.above(&path);
            if above.map_or(rest, |above| above.access) == access {
                continue;
            }
            if let Some(above) = above.filter(|above| above.access == Access::Write) {
                layout.pin_between(&above.path.clone(), &path);
            }
            layout.mounts.push(Mount {
                path,
                access,
                is_folder,
            });
        }
        let is_exposed =
            |path: &&PathBuf| (layout.above(path)).is_some_and(|it| it.access == Access::Write);
        let exposed = uncovered.into_iter().filter(is_exposed);
        layout.watched = exposed.map(|path| Watched::new(path)).collect();
        layout
    }

    fn above(&self, path: &Path) -> Option<&Mount> {
        let mut mounts = self.mounts.iter();
        mounts.rfind(|mount| path.starts_with(&mount.path))
    }

    /// A mount point cannot be renamed, but a plain folder above it can, and the protected name
    /// would then be free. So those folders become mount points too.
    fn pin_between(&mut self, top: &Path, path: &Path) {
        let between = path.ancestors().skip(1).take_while(|folder| *folder != top);
        let pins: Vec<_> = between.collect();
        self.mounts.extend(pins.iter().rev().map(|folder| Mount {
            path: folder.into(),
            access: Access::Write,
            is_folder: true,
        }));
    }
}
