//! The files in a workspace that confined code must not read or change.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::catalog::{AGENT_SETTINGS, is_secret_file};
use crate::os::confine::Access;
use crate::os::folder_watch::FolderWatch;

const REMEMBERED_WORKSPACES: usize = 16;
/// A folder that changed this lately could change again and keep its time stamp.
const SETTLING_SECONDS: i64 = 2;
const MAX_FOLDERS: usize = 200_000;
/// Each can take a descriptor, of which a process usually has 1,024.
const MAX_FOUND: usize = 800;

/// Dependencies and build output: large, remade at will, and not where secrets are kept.
const GENERATED: &[&str] = &[
    "node_modules",
    "target",
    "__pycache__",
    "site-packages",
    ".venv",
    "venv",
    ".tox",
    ".nox",
    ".mypy_cache",
    ".gradle",
    ".next",
];

/// Keys below these are made for tests, which need them.
const TEST_DATA: &[&str] = &["test", "fixture", "example", "spec", "vendor"];

static SURVEYS: Mutex<BTreeMap<PathBuf, Arc<Mutex<Survey>>>> = Mutex::new(BTreeMap::new());

/// What is known of one workspace. Reading every folder for every command would be felt.
struct Survey {
    listings: FxHashMap<OsString, Listing>,
    /// It covers every folder that is listed. Without it, each command compares their stamps.
    watch: Option<FolderWatch>,
    /// The workspace's device and inode, and what the last walk found there.
    last: Option<((u64, u64), Found)>,
}

/// Files of secrets are [`Access::Blank`].
type Found = Vec<(PathBuf, Access)>;

/// The names that matter in one folder.
#[derive(Default)]
struct Listing {
    /// The folder's device, inode and change time, which no program can set.
    stamp: Option<(u64, u64, i64, i64)>,
    folders: Vec<OsString>,
    settings: Vec<OsString>,
    secrets: Vec<OsString>,
}

/// `secrecy` is what files of secrets get.
pub fn of(workspace: &Path, secrecy: Access) -> Result<Found> {
    let survey = {
        let mut surveys = SURVEYS.lock();
        if surveys.len() >= REMEMBERED_WORKSPACES && !surveys.contains_key(workspace) {
            surveys.pop_first();
        }
        let new = || Survey { listings: Default::default(), watch: FolderWatch::new(), last: None };
        surveys.entry(workspace.to_owned()).or_insert_with(|| Arc::new(new().into())).clone()
    };
    let found = survey.lock().current(workspace)?.into_iter();
    let found = found.filter_map(|(path, access)| match access {
        Access::Blank => (!path.is_dir()).then_some((path, secrecy)),
        _ => Some((path, access)),
    });
    Ok(found.collect())
}

impl Survey {
    fn current(&mut self, workspace: &Path) -> Result<Found> {
        let identity = fs::metadata(workspace).ok().map(|it| (it.dev(), it.ino()));
        let has_changed = self.watch.as_mut().is_none_or(|watch| watch.has_changed(matters));
        let found = match self.last.take() {
            Some((same, found)) if !has_changed && identity == Some(same) => found,
            _ => self.walk(workspace)?,
        };
        self.last = identity.map(|identity| (identity, found.clone()));
        Ok(found)
    }

    fn walk(&mut self, workspace: &Path) -> Result<Found> {
        let mut earlier = std::mem::take(&mut self.listings);
        self.listings.reserve(earlier.len());
        let mut found = Vec::new();
        let mut folders = vec![(workspace.to_owned(), false)];
        while let Some((folder, is_test_data)) = folders.pop() {
            let listing = match self.list(&folder, earlier.remove(folder.as_os_str())) {
                Ok(listing) => listing,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) if folder == workspace => {
                    return Err(error)
                        .context("the daemon cannot read the workspace to confine it");
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    found.push((folder, Access::Hide));
                    continue;
                }
                // The cause may pass with no change to the folder.
                Err(_) => {
                    self.watch = None;
                    found.push((folder, Access::Hide));
                    continue;
                }
            };
            folders.extend(listing.folders.iter().map(|name| {
                let is_named_so = |word: &&str| name.to_string_lossy().contains(word);
                (folder.join(name), is_test_data || TEST_DATA.iter().any(is_named_so))
            }));
            for name in &listing.settings {
                let path = folder.join(name);
                if name != ".git" && is_plain_folder(&path) {
                    self.watch(&path);
                    // Agents keep their work trees beside their settings.
                    let work_trees = path.join("worktrees");
                    if is_plain_folder(&work_trees) {
                        found.push((work_trees.clone(), Access::Write));
                        folders.push((work_trees, is_test_data));
                    }
                }
                found.push((path, Access::Read));
            }
            let is_real =
                |name: &&OsString| !is_test_data || name.to_string_lossy().contains(".env");
            let secrets = listing.secrets.iter().filter(is_real);
            found.extend(secrets.map(|name| (folder.join(name), Access::Blank)));
            self.listings.insert(folder.into(), listing);
            ensure!(
                self.listings.len() <= MAX_FOLDERS && found.len() <= MAX_FOUND,
                "the workspace is too large to confine (the limits are {MAX_FOLDERS} folders and \
                 {MAX_FOUND} protected files); use `execgate escalate -- CMD`"
            );
        }
        Ok(found)
    }

    fn list(&mut self, folder: &Path, earlier: Option<Listing>) -> io::Result<Listing> {
        let facts = fs::metadata(folder)?;
        let stamp = Some((facts.dev(), facts.ino(), facts.ctime(), facts.ctime_nsec()));
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(earlier);
        }
        self.watch(folder);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let stamp = stamp.filter(|_| facts.ctime() + SETTLING_SECONDS < now.as_secs() as i64);
        Ok(Listing { stamp, ..Listing::read(folder)? })
    }

    fn watch(&mut self, folder: &Path) {
        self.watch.take_if(|watch| !watch.add(folder));
    }
}

/// Whether an entry can change what a walk finds.
fn matters(name: &OsStr, is_folder: bool) -> bool {
    let name = &*name.to_string_lossy();
    match is_folder {
        true => !GENERATED.contains(&name),
        false => is_settings(name) || is_secret_file(name),
    }
}

fn is_settings(name: &str) -> bool {
    name == ".git" || AGENT_SETTINGS.contains(&name)
}

impl Listing {
    fn read(folder: &Path) -> io::Result<Listing> {
        let mut listing = Listing::default();
        // What is in a folder that can be listed but not entered could not be covered.
        fs::metadata(folder.join("."))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (name, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
            let text = &*name.to_string_lossy();
            if is_settings(text) {
                listing.settings.push(name.clone());
            } else if is_folder && !GENERATED.contains(&text) {
                listing.folders.push(name.clone());
            }
            if !is_folder && is_secret_file(text) {
                listing.secrets.push(name.clone());
            }
        }
        Ok(listing)
    }
}

pub fn is_plain_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_dir())
}
