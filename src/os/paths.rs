//! Where one gate keeps its files.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::{self, Environment};
use crate::wire::place;

pub const HOST_CONFIG: &str = "/etc/execgate";
pub const DAEMON_USER: &str = "execgate";
const PIN_FILE: &str = "paths.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Paths {
    pub home: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
    /// Where the socket goes instead of the state folder.
    #[serde(skip)]
    pub runtime: Option<PathBuf>,
    /// Whether this is the host's one gate, which belongs to other users.
    #[serde(skip)]
    pub system: bool,
}

impl Paths {
    /// The system's gate, else the one whose shims are on `PATH`, else the one of this `HOME`.
    pub fn discover() -> Result<Paths> {
        let folder = Environment(&environment::own()).shim_folder();
        match folder.as_deref().and_then(place::state_of_shim_folder) {
            Some(state) => Paths::pinned(state),
            None => Paths::of_this_user(),
        }
    }

    /// The gate with this state folder, whatever `HOME` says.
    pub fn pinned(state: &Path) -> Result<Paths> {
        let own = Paths::of_this_user()?;
        if own.system || own.state == state {
            return Ok(own);
        }
        let file = state.join(PIN_FILE);
        let pin = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Paths { runtime: own.runtime, ..serde_json::from_slice(&pin)? })
    }

    fn of_this_user() -> Result<Paths> {
        let no_home = "cannot find the home folder; set HOME";
        let home = real(directories::BaseDirs::new().context(no_home)?.home_dir());
        if let Some(state) = place::system_state() {
            let (config, state) = (HOST_CONFIG.into(), state.into());
            return Ok(Paths { home, config, state, runtime: None, system: true });
        }
        let folders = place::user_folders().context(no_home)?;
        Ok(Paths {
            home,
            config: folders.config_dir().to_owned(),
            state: place::user_state().context(no_home)?,
            runtime: folders.runtime_dir().map(Path::to_owned),
            system: false,
        })
    }

    /// Makes the state folder, and notes there what [`Paths::pinned`] needs.
    pub fn create_state(&self) -> Result<()> {
        let (file, pin) = (self.state.join(PIN_FILE), serde_json::to_vec(self)?);
        create_private_folder(&self.state)
            .and_then(|()| match fs::read(&file) {
                Ok(known) if known == pin => Ok(()),
                _ => replace_file(&file, &pin),
            })
            .with_context(|| format!("cannot write to {}", self.state.display()))
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The rules that `allow-always` saved.
    pub fn saved_rules(&self) -> PathBuf {
        self.state.join("saved-rules.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("execgate.db")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }

    /// Everything that an agent must not change.
    pub fn gate_files(&self) -> Vec<PathBuf> {
        let folders = [&self.config, &self.state, Path::new(HOST_CONFIG)].map(Path::to_owned);
        let programs =
            ["execgate", "execgate-shim", "execgate-sh"].into_iter().flat_map(executable);
        folders
            .into_iter()
            .chain(self.runtime.clone())
            .chain(programs)
            .map(|path| real(&path))
            .collect()
    }

    /// A path from a policy file, where `~` is the home and the rest starts at the file's folder.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.config.join(path),
        }
    }
}

/// One of execgate's executables, which are installed side by side.
pub fn executable(name: &str) -> io::Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

/// `path` with the symbolic links resolved in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    match (fs::canonicalize(path), path.parent(), path.file_name()) {
        (Ok(path), ..) => path,
        (Err(_), Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    }
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    // There it is root's, and the system's daemon has to get through.
    let mode = if is_system_config(folder) { 0o711 } else { 0o700 };
    DirBuilder::new().recursive(true).mode(mode).create(folder)
}

/// Makes a file that every account can read, unless it is there already.
pub fn create_public_file(file: &Path) -> io::Result<()> {
    match fs::File::create_new(file) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        new => new?.set_permissions(fs::Permissions::from_mode(0o644)),
    }
}

fn is_system_config(path: &Path) -> bool {
    path.starts_with(HOST_CONFIG) && place::system_state().is_some()
}

/// Writes a file so that a reader or a crash sees the old content or the new, never a part.
/// A link is followed and permissions are kept; a new file is private. On a system install,
/// that is to the daemon, and the policy is public.
pub fn replace_file(file: &Path, content: &[u8]) -> io::Result<()> {
    let file = real(file);
    let folder = file.parent().unwrap_or(Path::new("."));
    create_private_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    let is_system = is_system_config(&file);
    if is_system && file.ends_with("config.toml") {
        create_public_file(&file)?;
    }
    if let Ok(old) = fs::metadata(&file) {
        if nix::unistd::geteuid().is_root() {
            fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        draft.as_file().set_permissions(old.permissions())?;
    } else if is_system && let Some(daemon) = nix::unistd::User::from_name(DAEMON_USER)? {
        fchown(draft.as_file(), Some(daemon.uid.as_raw()), None)?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&file)?;
    Ok(())
}

/// The git root above `folder`, or `folder` itself. It is never `/`, a home or above a home.
pub fn workspace_of(folder: &Path, home: &Path) -> Option<PathBuf> {
    let mut candidates =
        folder.ancestors().take_while(|folder| can_be_workspace(folder, home)).peekable();
    let own = candidates.peek().copied();
    candidates.find(|folder| folder.join(".git").exists()).or(own).map(Path::to_owned)
}

pub fn can_be_workspace(folder: &Path, home: &Path) -> bool {
    let holds_homes = |folder: &Path| folder == Path::new("/home") || folder == Path::new("/Users");
    let is_other_home = folder == Path::new("/root") || folder.parent().is_some_and(holds_homes);
    !(home.starts_with(folder) || holds_homes(folder) || is_other_home)
}

/// The temporary folders, with `TMPDIR` first. One that would hold the home does not count as `TMPDIR`.
pub fn temporary_folders(env: Environment, home: &Path) -> Vec<PathBuf> {
    let own = env.get("TMPDIR").map(Path::new).filter(|folder| folder.is_absolute()).map(real);
    let usual = ["/tmp", "/var/tmp"].map(|folder| real(folder.as_ref()));
    own.filter(|own| !home.starts_with(own) && usual[0] != *own).into_iter().chain(usual).collect()
}
