//! Which paths a confined command may write, only read, or not see.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::User;
use rustc_hash::FxHashSet;

use super::survey::{self, is_plain_folder};
use crate::catalog::{AGENT_SETTINGS, SECRET_STORES, SYSTEM_SECRETS};
use crate::daemon::session::Session;
use crate::os::confine::Access::{self, Blank, Hide, Read, Redact, Scratch, Write};
use crate::os::environment::Environment;
use crate::os::paths::real;
use crate::policy::settings::confine::Confine;

/// What makes git run a program, or look for its settings elsewhere.
const GIT_SETTINGS: &[&str] =
    &["config", "config.worktree", "commondir", "gitdir", "hooks", "modules", "worktrees"];

/// Variables that move a store of credentials, and the store's name below their value.
const MOVED_STORES: &[(&str, &str)] = &[
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    ("CARGO_HOME", "credentials.toml"),
    ("CLAUDE_CONFIG_DIR", ".credentials.json"),
    ("CODEX_HOME", "auth.json"),
    ("DOCKER_CONFIG", "config.json"),
    ("GH_CONFIG_DIR", "hosts.yml"),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("KUBECONFIG", ""),
];

/// Files that programs open on every start, whether they need the secrets or not.
const ALWAYS_OPENED: &[&str] = &[".env", ".npmrc", ".secrets", ".yarnrc.yml"];
/// Files in a home where people set variables for every shell.
const SET_VARIABLES: &[&str] = &[
    ".Renviron",
    ".bash_aliases",
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".bashrc.local",
    ".config/fish/config.fish",
    ".cshrc",
    ".exports",
    ".extra",
    ".kshrc",
    ".localrc",
    ".pam_environment",
    ".profile",
    ".tcshrc",
    ".xprofile",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshenv.local",
    ".zshrc",
    ".zshrc.local",
];
const MAVEN_DOWNLOADS: &[&str] = &["repository", "wrapper", "toolchains.xml"];

type Entries = Vec<(PathBuf, Access)>;

pub struct Places<'a> {
    pub session: &'a Session,
    pub env: Environment<'a>,
    pub gate_files: &'a [PathBuf],
    pub settings: &'a Confine,
    pub writes_git: bool,
}

impl Places<'_> {
    pub fn list(&self) -> Result<Entries> {
        let mut entries = self.defaults()?;
        let settings = self.settings;
        for path in self.resolve(settings.read.iter().flatten()) {
            entries.retain(|(known, access)| *access <= Read || real(known) != path);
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
        for (paths, limit) in
            [(&settings.read_only, Read), (&settings.hide, secrecy(self.writes_git))]
        {
            for path in self.resolve(paths) {
                entries.retain(|(known, access)| *access > limit || !known.starts_with(&path));
                let hides =
                    |(known, access): &(PathBuf, _)| *access > Redact && path.starts_with(known);
                let is_hidden = entries.iter().any(hides);
                entries.push((path, if is_hidden { limit.max(Blank) } else { limit }));
            }
        }
        entries.sort_by(|a, b| (a.0.as_os_str(), a.1).cmp(&(b.0.as_os_str(), b.1)));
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
        self.add_secrets(&mut entries);
        if self.settings.write.is_some() {
            let is_opened = self.resolve(self.settings.write.iter().flatten());
            let settings = AGENT_SETTINGS.iter().map(|name| home.join(name));
            let settings = settings.filter(|it| is_opened.iter().any(|top| it.starts_with(top)));
            entries.extend(settings.map(|path| (path, Read)));
        }
        if let Some(workspace) = self.workspace() {
            entries.push((workspace.to_owned(), Write));
            entries.extend(AGENT_SETTINGS.iter().map(|it| (workspace.join(it), Read)));
            entries.extend(survey::of(workspace, secrecy(self.writes_git))?);
            self.add_repository(workspace, &mut entries);
        }
        Ok(entries)
    }

    fn add_secrets(&self, entries: &mut Entries) {
        let account = User::from_uid(self.session.uid.into()).ok().flatten();
        let other_home = account.map(|it| it.dir).filter(|it| *it != self.session.home);
        let mut secrets = Vec::new();
        for home in other_home.iter().chain([&self.session.home]) {
            let is_possible = possible_in(home);
            let present = |names: &'static [&str]| {
                names.iter().filter(|name| is_possible(name)).map(|name| home.join(name))
            };
            secrets.extend(present(SECRET_STORES));
            entries.extend(present(SET_VARIABLES).map(|file| (file, Redact)));
            // Maven fails on settings that are empty or unreadable, so they must be absent.
            let maven = home.join(".m2");
            if maven.join("settings.xml").exists() {
                entries.extend(MAVEN_DOWNLOADS.iter().map(|it| (real(&maven.join(it)), Read)));
                secrets.push(maven);
            }
        }
        // The command has its own `/dev` and `/proc`.
        let is_hosts = |path: &&&str| !path.starts_with("/dev") && !path.starts_with("/proc");
        secrets.extend(SYSTEM_SECRETS.iter().filter(is_hosts).map(PathBuf::from));
        let above = self.workspace().into_iter().flat_map(Path::ancestors).skip(1);
        let env_files = above.chain([&*self.session.home]).map(|it| it.join(".env"));
        secrets.extend(env_files.filter(|file| !file.is_dir()));
        for (variable, file) in MOVED_STORES {
            let places = self.env.get(variable).into_iter().flat_map(std::env::split_paths);
            let places = places.map(|place| place.join(file).components().collect::<PathBuf>());
            secrets.extend(places.filter(|place| place.is_absolute() && place != "/dev/null"));
        }
        for secret in secrets.into_iter().filter(|it| may_exist(it)) {
            let must_open = ALWAYS_OPENED.iter().any(|name| secret.ends_with(name));
            entries.push((secret, if must_open { Blank } else { Hide }));
        }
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

/// A project's secrets read as empty, which its tools take in their stride. But git would commit
/// them as empty, so it gets an error instead.
pub fn secrecy(writes_git: bool) -> Access {
    if writes_git { Hide } else { Blank }
}

/// Most stores are absent, which one look at the home shows.
fn possible_in(home: &Path) -> impl Fn(&str) -> bool {
    const LARGE_HOME: usize = 1000;
    let names = fs::read_dir(home).and_then(|entries| {
        let names = entries.take(LARGE_HOME).map(|entry| Ok(entry?.file_name().into_vec()));
        names.collect::<io::Result<Vec<_>>>()
    });
    let names = names.ok().filter(|names| names.len() < LARGE_HOME).map(FxHashSet::from_iter);
    move |store| {
        let first = store.split('/').next().unwrap_or(store);
        names.as_ref().is_none_or(|names| names.contains(first.as_bytes()))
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
