//! Protected names that do not exist yet, or are links.
//!
//! A mount needs something to cover, and a placeholder would litter the workspace and confuse the
//! programs that read that name. So what appears under such a name is moved away.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::layout::{by_descriptor, open_place};

pub struct Watched {
    path: PathBuf,
    /// The link at or above `path` from before the command, and its target.
    link: Option<(PathBuf, PathBuf)>,
}

impl Watched {
    pub fn new(path: PathBuf) -> Watched {
        Watched { link: first_link(&path), path }
    }

    /// Undoes any change, and says so. What it moves goes into `attic`.
    pub fn enforce(&self, attic: Option<&Path>) {
        let Some(intruder) = self.intruder() else {
            return;
        };
        let outcome = match self.undo(&intruder, attic) {
            Ok(Some(place)) => format!("it was moved to {place:?}"),
            Ok(None) => "it was put back".to_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => format!("check it, since it could not be moved away: {error}"),
        };
        let line = format!(
            "execgate: {intruder:?} is protected and changed while confined code ran; {outcome}\n"
        );
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn intruder(&self) -> Option<PathBuf> {
        if let Some((link, target)) = &self.link {
            return (fs::read_link(link).ok().as_ref() != Some(target)).then(|| link.clone());
        }
        match fs::symlink_metadata(&self.path).map_err(|error| error.kind()) {
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
            _ => Some(first_link(&self.path).map_or(self.path.clone(), |(link, _)| link)),
        }
    }

    fn undo(&self, intruder: &Path, attic: Option<&Path>) -> io::Result<Option<PathBuf>> {
        let (Some(parent), Some(name)) = (intruder.parent(), intruder.file_name()) else {
            return Err(ErrorKind::InvalidInput.into());
        };
        // The command still runs, and could turn the folder into a link to anywhere.
        let folder = open_place(parent, libc::O_DIRECTORY)?;
        let held = by_descriptor(&folder);
        if fs::read_link(&held)? != parent {
            return Err(io::Error::other("its folder moved"));
        }
        let mode = folder.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(&held, Permissions::from_mode(mode | 0o700))?;
        }
        // It may only have been out of sight.
        if self.intruder().is_none() {
            return Err(ErrorKind::NotFound.into());
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let new_name = format!("set-aside-{}{}", now.as_micros(), name.display());
        let move_to = |folder: &Path| fs::rename(held.join(name), folder.join(&new_name));
        let place = match attic.filter(|attic| move_to(attic).is_ok()) {
            Some(attic) => Ok(attic.join(&new_name)),
            None => move_to(&held).map(|()| parent.join(&new_name)),
        };
        match &self.link {
            Some((_, target)) => symlink(target, held.join(name)).map(|()| place.ok()),
            None => place.map(Some),
        }
    }
}

/// The link among `path` and its two nearest folders, which is as deep as a protected name goes.
fn first_link(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let links = (path.ancestors().take(3))
        .filter_map(|place| Some((place.to_owned(), fs::read_link(place).ok()?)));
    links.last()
}
