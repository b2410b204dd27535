//! The files in a workspace that confined code must not read or change.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::catalog::{AGENT_SETTINGS, is_secret_file};
use crate::os::confine::Access;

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

/// `secrecy` is what files of secrets get.
pub fn of(workspace: &Path, secrecy: Access) -> Result<Vec<(PathBuf, Access)>> {
    let mut found = Vec::new();
    let mut folders = vec![(workspace.to_owned(), false)];
    let mut visited = 0;
    while let Some((folder, is_test_data)) = folders.pop() {
        visited += 1;
        ensure!(
            visited <= MAX_FOLDERS && found.len() <= MAX_FOUND,
            "the workspace is too large to confine (the limits are {MAX_FOLDERS} folders and \
             {MAX_FOUND} protected files); use `execgate escalate -- CMD`"
        );
        let entries = match fs::read_dir(&folder) {
            Ok(entries) => entries,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) if folder == workspace => {
                return Err(error).context("the daemon cannot read the workspace to confine it");
            }
            Err(_) => {
                found.push((folder, Access::Hide));
                continue;
            }
        };
        for entry in entries.flatten() {
            let name = entry.file_name();
            let name = &*name.to_string_lossy();
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if name == ".git" || AGENT_SETTINGS.contains(&name) {
                let path = entry.path();
                // Agents keep their work trees beside their settings.
                let work_trees = path.join("worktrees");
                if name != ".git" && is_folder && is_plain_folder(&work_trees) {
                    found.push((work_trees.clone(), Access::Write));
                    folders.push((work_trees, is_test_data));
                }
                found.push((path, Access::Read));
            } else if is_folder && !GENERATED.contains(&name) {
                let is_test_data = is_test_data || TEST_DATA.iter().any(|it| name.contains(it));
                folders.push((entry.path(), is_test_data));
            }
            if !is_folder
                && is_secret_file(name)
                && (!is_test_data || name.starts_with(".env"))
                && !entry.path().is_dir()
            {
                found.push((entry.path(), secrecy));
            }
        }
    }
    Ok(found)
}

pub fn is_plain_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_dir())
}
