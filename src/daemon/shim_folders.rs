//! Folders with a link to the shim for every program on a `PATH`, kept complete as programs come and go.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::os::account::{self, Account};
use crate::os::paths::{self, Paths};
use crate::policy::Scope;
use crate::wire::place;

const PIN_FILE: &str = ".pin.json";
const MAX_FOLDERS: usize = 1000;

/// What a shim folder fixes for whoever uses it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The folders whose programs it covers.
    pub path: Vec<PathBuf>,
    pub scope: Scope,
    pub home: Option<PathBuf>,
}

/// A pin as its folder holds it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pinned {
    #[serde(flatten)]
    pub pin: Pin,
    /// On a system install, the account that asked for the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
}

impl Pinned {
    /// `None` for a folder without one. One that cannot be read could hold a stricter mode.
    pub fn read(folder: &Path) -> Result<Option<Pinned>> {
        let file = folder.join(PIN_FILE);
        match fs::read(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            json => (json.and_then(|json| Ok(serde_json::from_slice(&json)?)))
                .with_context(|| format!("cannot read {}", file.display())),
        }
    }
}

pub struct ShimFolders {
    root: PathBuf,
    links: Arc<Mutex<Links>>,
    /// Without it, new programs are found within a second instead of at once.
    watcher: Mutex<Option<RecommendedWatcher>>,
}

/// A folder of programs, and the account that looks at it.
type Source = (PathBuf, Option<Account>);

struct Links {
    shim: PathBuf,
    folders: HashMap<PathBuf, Pinned>,
    /// The folders of programs, as they were when last read.
    stamps: HashMap<Source, Option<(u64, SystemTime)>>,
}

impl ShimFolders {
    pub fn restore(paths: &Paths) -> Result<ShimFolders> {
        let root = paths.state.join(place::SHIMS);
        let existing =
            fs::read_dir(&root).into_iter().flatten().flatten().map(|entry| entry.path());
        let folders = existing
            .filter_map(|folder| Some((folder.clone(), Pinned::read(&folder).ok()??)))
            .collect();
        let links = Arc::new(Mutex::new(Links {
            shim: paths::executable("execgate-shim")?,
            folders,
            stamps: HashMap::new(),
        }));
        let watched = links.clone();
        let on_change = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| !event.kind.is_access()) {
                watched.lock().refresh();
            }
        };
        let config = notify::Config::default().with_event_kinds(notify::EventKindMask::CORE);
        Ok(ShimFolders {
            root,
            links,
            watcher: Mutex::new(RecommendedWatcher::new(on_change, config).ok()),
        })
    }

    /// The folder for this pin, complete.
    pub fn provide(&self, mut pin: Pin) -> Result<PathBuf> {
        pin.path.retain(|folder| folder.is_absolute());
        let account = account::caller();
        account::as_daemon(|| self.create(Pinned { pin, account }))
    }

    fn create(&self, pinned: Pinned) -> Result<PathBuf> {
        let json = serde_json::to_vec(&pinned)?;
        let folder = self.root.join(&blake3::hash(&json).to_hex()[..10]);
        let mut links = self.links.lock();
        ensure!(
            links.shim.is_file(),
            "{} is missing; install execgate again",
            links.shim.display()
        );
        let uid = |pinned: &Pinned| pinned.account.as_ref().map(|account| account.uid);
        let own = links.folders.values().filter(|other| uid(other) == uid(&pinned));
        let has_room = own.count() < MAX_FOLDERS || links.folders.contains_key(&folder);
        ensure!(
            has_room,
            "there are {MAX_FOLDERS} shim folders; stop the daemon and remove unused ones from {}",
            self.root.display()
        );
        let create = || {
            fs::create_dir_all(&folder)?;
            links.update(&folder, &pinned)?;
            if !matches!(Pinned::read(&folder), Ok(Some(_))) {
                paths::replace_file(&folder.join(PIN_FILE), &json)?;
            }
            // Other accounts can get this far, and must not learn what one has installed.
            [&self.root, &folder].into_iter().try_for_each(|folder| {
                fs::set_permissions(folder, fs::Permissions::from_mode(0o711))
            })
        };
        create().with_context(|| format!("cannot make the shim folder {}", folder.display()))?;
        links.folders.insert(folder.clone(), pinned.clone());
        drop(links);
        self.watch(&pinned.pin.path);
        Ok(folder)
    }

    pub fn refresh(&self) {
        let changed = self.links.lock().refresh();
        self.watch(&changed);
    }

    fn watch(&self, folders: &[PathBuf]) {
        if let Some(watcher) = self.watcher.lock().as_mut() {
            for folder in folders {
                // One that does not exist yet is watched once `refresh` sees it appear.
                let _ = watcher.watch(folder, RecursiveMode::NonRecursive);
            }
        }
    }
}

impl Links {
    /// Updates what covers a folder of programs that has changed, and gives those folders.
    fn refresh(&mut self) -> Vec<PathBuf> {
        let sources: HashSet<Source> = (self.folders.values())
            .flat_map(|pinned| {
                pinned.pin.path.iter().map(|it| (it.clone(), pinned.account.clone()))
            })
            .collect();
        let mut changed = Vec::new();
        for source in sources {
            let stamp = account::serving(source.1.as_ref(), || fs::metadata(&source.0))
                .flatten()
                .ok()
                .and_then(|folder| Some((folder.ino(), folder.modified().ok()?)));
            if self.stamps.insert(source.clone(), stamp) != Some(stamp) {
                changed.push(source.0);
            }
        }
        for (folder, pinned) in self
            .folders
            .iter()
            .filter(|(_, pinned)| pinned.pin.path.iter().any(|source| changed.contains(source)))
        {
            if let Err(error) = self.update(folder, pinned) {
                tracing::warn!("cannot update the shims in {}: {error}", folder.display());
            }
        }
        changed
    }

    /// A file that is not executable yet gets its link too: it is usually about to be.
    fn update(&self, folder: &Path, pinned: &Pinned) -> std::io::Result<()> {
        let mut wanted: HashSet<OsString> = ["execgate-sh".into()].into();
        for source in &pinned.pin.path {
            match account::serving(pinned.account.as_ref(), || fs::read_dir(source))? {
                Ok(entries) => {
                    let files = entries
                        .flatten()
                        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
                    wanted.extend(files.map(|entry| entry.file_name()));
                }
                // Dropping links because of a passing fault would open the gate.
                Err(error)
                    if error
                        .raw_os_error()
                        .is_some_and(|code| [libc::EMFILE, libc::ENFILE].contains(&code)) =>
                {
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        wanted.retain(|name| name != PIN_FILE && name != "execgate-shim");
        let has_moved =
            fs::read_link(folder.join("execgate-sh")).is_ok_and(|target| target != self.shim);
        for link in fs::read_dir(folder)? {
            let link = link?;
            if link.file_type()?.is_symlink() && (has_moved || !wanted.remove(&link.file_name())) {
                fs::remove_file(link.path())?;
            }
        }
        wanted.iter().try_for_each(|name| symlink(&self.shim, folder.join(name)))
    }
}
