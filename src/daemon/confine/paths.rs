//! Which paths a confined command may write, only read, or not see.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::survey::{self, is_plain_folder};
use crate::catalog::{AGENT_SETTINGS, SECRET_STORES, SYSTEM_SECRETS};
use crate::daemon::session::Session;
use crate::os::confine::Access::{self, Hide, Read, Scratch, Write};
use crate::os::paths::real;
use crate::policy::settings::confine::Confine;

/// What makes git run a program, or look for its settings elsewhere.
const GIT_SETTINGS: &[&str] = &[
    "config",
    "config.worktree",
    "commondir",
    "gitdir",
    "hooks",
    "modules",
    "worktrees",
];

type Entries = Vec<(PathBuf, Access)>;

pub struct Places<'a> {
    pub session: &'a Session,
    pub gate_files: &'a [PathBuf],
    pub settings: &'a Confine,
    pub writes_git: bool,
}

impl Places<'_> {
    pub fn list(&self) -> Result<Entries> {
        let mut entries = self.defaults()?;
        let settings = self.settings;
        for path in self.resolve(settings.read.iter().flatten()) {
            entries.retain(|(known, access)| *access != Hide || real(known) != path);
            entries.push((path, Read));
        }
        for path in self.resolve(settings.write.iter().flatten()) {
            entries.retain(|(known, _)| real(known) != path);
            entries.push((path, Write));
        }
        for gate_file in self.gate_files {
            entries.retain(|(known, _)| !known.starts_with(gate_file));
            entries.push((gate_file.clone(), Read));
            entries.extend(gate_file.is_dir().then(|| (gate_file.clone(), Hide)));
        }
        // These narrow, so nothing below them stays looser, and they open nothing that is hidden.
        for (paths, limit) in [(&settings.read_only, Read), (&settings.hide, Hide)] {
            for path in self.resolve(paths) {
                entries.retain(|(known, access)| *access > limit || !known.starts_with(&path));
                let hides =
                    |(known, access): &(PathBuf, _)| *access == Hide && path.starts_with(known);
                let is_hidden = entries.iter().any(hides);
                entries.push((path, if is_hidden { Hide } else { limit }));
            }
        }
        entries.sort();
        entries.dedup();
        Ok(entries)
    }

    /// One for each workspace, so that one project's code cannot change another's builds.
    pub fn cache(&self) -> PathBuf {
        let workspace = self.workspace().unwrap_or(Path::new(""));
        let name = blake3::hash(workspace.as_os_str().as_bytes()).to_hex();
        self.session.home.join(".cache/execgate").join(&name[..16])
    }

    /// Paths from the settings, where `~` is the home and the rest starts at the workspace.
    pub fn resolve<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<PathBuf> {
        let resolve = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => Some(self.session.home.join(rest)),
            Err(_) if path.is_absolute() => Some(path.clone()),
            Err(_) => Some(self.workspace()?.join(path)),
        };
        let paths = paths.into_iter().filter_map(resolve);
        paths.map(|path| real(&path)).collect()
    }

    fn workspace(&self) -> Option<&Path> {
        self.session.scope.workspace.as_deref()
    }

    fn defaults(&self) -> Result<Entries> {
        let Session { home, uid, .. } = self.session;
        let mut entries = Entries::new();
        entries.extend((self.session.temporary.iter()).map(|folder| (folder.clone(), Write)));
        // A home can lie in a temporary folder.
        entries.push((home.clone(), Read));
        entries.extend(self.settings.bubblewrap.clone().map(|file| (file, Read)));
        entries.push((format!("/run/user/{uid}").into(), Scratch));
        let stores = SECRET_STORES.iter().map(|store| home.join(store));
        let system = SYSTEM_SECRETS.iter().map(PathBuf::from);
        // The command has its own `/dev` and `/proc`.
        let system = system.filter(|path| !path.starts_with("/dev") && !path.starts_with("/proc"));
        let secrets = stores.chain(system).chain([home.join(".env")]);
        entries.extend(secrets.filter(|it| may_exist(it)).map(|it| (it, Hide)));
        if self.settings.write.is_some() {
            let is_opened = self.resolve(self.settings.write.iter().flatten());
            let settings = AGENT_SETTINGS.iter().map(|name| home.join(name));
            let settings = settings.filter(|it| is_opened.iter().any(|top| it.starts_with(top)));
            entries.extend(settings.map(|path| (path, Read)));
        }
        if let Some(workspace) = self.workspace() {
            entries.push((workspace.to_owned(), Write));
            entries.extend(AGENT_SETTINGS.iter().map(|it| (workspace.join(it), Read)));
            entries.extend(survey::of(workspace)?);
            self.add_repository(workspace, &mut entries);
        }
        Ok(entries)
    }

    fn add_repository(&self, workspace: &Path, entries: &mut Entries) {
        for folder in git_folders(workspace).unwrap_or_default() {
            if self.writes_git {
                entries.retain(|(known, _)| *known != folder);
                entries.extend(GIT_SETTINGS.iter().map(|name| (folder.join(name), Read)));
            }
            entries.push((folder, if self.writes_git { Write } else { Read }));
        }
    }
}

/// The launcher can see what the daemon of a system install cannot.
fn may_exist(path: &Path) -> bool {
    !fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The repository's folder and, for a linked work tree, the one that it shares. A `.git` file can
/// point anywhere, so it counts only if git's own files agree with it.
fn git_folders(workspace: &Path) -> Option<Vec<PathBuf>> {
    let mut candidates = workspace.ancestors().map(|folder| folder.join(".git"));
    let dot_git = candidates.find(|file| file.exists())?;
    if is_plain_folder(&dot_git) {
        return Some(vec![dot_git]);
    }
    let follow = |file: &Path, label: &str| {
        let is_small = fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() < 8192);
        let text = is_small.then(|| fs::read_to_string(file).ok())??;
        Some(real(&file.parent()?.join(text.strip_prefix(label)?.trim())))
    };
    let folder = follow(&dot_git, "gitdir:")?;
    if follow(&folder.join("gitdir"), "").as_ref() == Some(&dot_git) {
        let shared = folder.parent().filter(|it| it.ends_with("worktrees"))?;
        let shared = shared.parent().filter(|it| it.join("objects").is_dir())?;
        return Some(vec![shared.to_owned(), folder.clone()]);
    }
    let mut above = workspace.ancestors().skip(1);
    let is_submodule = above.any(|top| folder.starts_with(top.join(".git/modules")));
    is_submodule.then(|| vec![folder])
}
