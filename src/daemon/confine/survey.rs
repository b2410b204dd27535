//! The files in a workspace that confined code must not read or change.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::catalog::{AGENT_SETTINGS, is_secret_file};
use crate::os::confine::Access;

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

/// Reading every folder for every command would be felt in a large workspace.
static LISTINGS: Mutex<BTreeMap<PathBuf, Listings>> = Mutex::new(BTreeMap::new());

type Listings = FxHashMap<OsString, Listing>;

/// The names that matter in one folder.
#[derive(Default)]
struct Listing {
    /// The folder's inode and change time, which no program can set.
    stamp: Option<(u64, i64, i64)>,
    folders: Vec<OsString>,
    settings: Vec<OsString>,
    secrets: Vec<OsString>,
}

/// `secrecy` is what files of secrets get.
pub fn of(workspace: &Path, secrecy: Access) -> Result<Vec<(PathBuf, Access)>> {
    let mut earlier = LISTINGS.lock().remove(workspace).unwrap_or_default();
    let mut listings = Listings::with_capacity_and_hasher(earlier.len(), Default::default());
    let mut found = Vec::new();
    let mut folders = vec![(workspace.to_owned(), false)];
    while let Some((folder, is_test_data)) = folders.pop() {
        let listing = match Listing::of(&folder, earlier.remove(folder.as_os_str())) {
            Ok(listing) => listing,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) if folder == workspace => {
                return Err(error).context("the daemon cannot read the workspace to confine it");
            }
            Err(_) => {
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
            // Agents keep their work trees beside their settings.
            let work_trees = path.join("worktrees");
            if name != ".git" && is_plain_folder(&path) && is_plain_folder(&work_trees) {
                found.push((work_trees.clone(), Access::Write));
                folders.push((work_trees, is_test_data));
            }
            found.push((path, Access::Read));
        }
        let is_real = |name: &&OsString| !is_test_data || name.to_string_lossy().contains(".env");
        let secrets = listing.secrets.iter().filter(is_real).map(|it| folder.join(it));
        found.extend(secrets.filter(|it| !it.is_dir()).map(|it| (it, secrecy)));
        listings.insert(folder.into(), listing);
        ensure!(
            listings.len() <= MAX_FOLDERS && found.len() <= MAX_FOUND,
            "the workspace is too large to confine (the limits are {MAX_FOLDERS} folders and \
             {MAX_FOUND} protected files); use `execgate escalate -- CMD`"
        );
    }
    let mut remembered = LISTINGS.lock();
    if remembered.len() >= REMEMBERED_WORKSPACES {
        remembered.pop_first();
    }
    remembered.insert(workspace.to_owned(), listings);
    Ok(found)
}

impl Listing {
    fn of(folder: &Path, earlier: Option<Listing>) -> io::Result<Listing> {
        let facts = fs::metadata(folder)?;
        let stamp = Some((facts.ino(), facts.ctime(), facts.ctime_nsec()));
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(earlier);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut listing = Listing {
            stamp: stamp.filter(|_| facts.ctime() + SETTLING_SECONDS < now.as_secs() as i64),
            ..Listing::default()
        };
        // What is in a folder that can be listed but not entered could not be covered.
        fs::metadata(folder.join("."))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (name, is_folder) = (entry.file_name(), entry.file_type()?.is_dir());
            let text = &*name.to_string_lossy();
            if text == ".git" || AGENT_SETTINGS.contains(&text) {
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
