//! What a git repository's own files make git run.

use std::fs;
use std::path::{Path, PathBuf};

use std::sync::Arc;

use super::index::Index;
use crate::catalog::scripts::read_text;
use crate::text::to_path;

const MAX_CONFIG: u64 = 1 << 20;

pub struct Repository {
    /// Holds `HEAD` and the index.
    pub folder: PathBuf,
    /// Holds the configuration and the hooks. It differs in a linked work tree.
    pub common: PathBuf,
}

/// A line of git's configuration. The key is in lower case, as in `diff.pdf.textconv`.
pub struct Setting {
    pub key: String,
    pub value: String,
}

impl Repository {
    pub fn at(work_tree: &Path) -> Option<Repository> {
        let mut folder = work_tree.join(".git");
        if !fs::metadata(&folder).ok()?.is_dir() {
            let pointer = read_text(&folder, MAX_CONFIG)?;
            folder = work_tree.join(to_path(pointer.strip_prefix("gitdir:")?.trim()));
        }
        let common = read_text(&folder.join("commondir"), MAX_CONFIG);
        Some(Repository {
            common: folder.join(to_path(common.as_deref().unwrap_or_default().trim())),
            folder,
        })
    }

    pub fn index(&self) -> Option<Arc<Index>> {
        Index::read(&self.folder.join("index"))
    }

    pub fn has_branch(&self, name: &str) -> bool {
        let refs = [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")];
        let packed = || read_text(&self.common.join("packed-refs"), MAX_CONFIG).unwrap_or_default();
        !name.starts_with(['.', '/'])
            && !name.contains("..")
            && (refs.iter().any(|file| self.common.join(file).is_file())
                || packed()
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .any(|(_, packed)| refs.iter().any(|own| own == packed)))
    }

    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = read_settings(&self.common.join("config"));
        if settings.iter().any(|setting| setting.key == "extensions.worktreeconfig") {
            settings.extend(read_settings(&self.folder.join("config.worktree")));
        }
        settings
    }
}

/// A key's value in a repository's settings, or else in the user's.
pub fn value(home: &Path, settings: Vec<Setting>, key: &str) -> Option<String> {
    let users = [".gitconfig", ".config/git/config"]
        .into_iter()
        .map(|file| read_settings(&home.join(file)));
    let mut by_precedence =
        [settings].into_iter().chain(users).flat_map(|settings| settings.into_iter().rev());
    Some(by_precedence.find(|setting| setting.key == key)?.value)
}

/// The hooks in a folder, by name.
pub fn hooks(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_none() && file.is_file()).collect()
}

fn read_settings(file: &Path) -> Vec<Setting> {
    let text = read_text(file, MAX_CONFIG).unwrap_or_default().replace("\\\n", "");
    let mut settings = Vec::new();
    let mut section = String::new();
    for mut line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some(header) = line.strip_prefix('[') {
            // A quoted subsection may hold a bracket.
            let end =
                header.find("\"]").map(|at| at + 1).or(header.find(']')).unwrap_or(header.len());
            section = header[..end].replacen([' ', '\t'], ".", 1).replace('"', "");
            line = header.get(end + 1..).unwrap_or_default().trim();
        }
        // There is a section for each branch, and none of them runs anything.
        if line.is_empty() || line.starts_with(['#', ';']) || section.starts_with("branch.") {
            continue;
        }
        let (name, value) = line.split_once('=').unwrap_or((line, "true"));
        let value = value.trim();
        let value =
            value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        let mut key = [&section, ".", name.trim()].concat();
        key.make_ascii_lowercase();
        settings.push(Setting { key, value: value.replace("\\\"", "\"") });
    }
    settings
}
