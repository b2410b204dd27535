//! Reads the policy's files, and reads them again when they change.

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, fs};

use parking_lot::{Mutex, RwLock};

use super::settings::fleet::FLEET_COPY;
use super::{Layer, Policy, Role, Scope};
use crate::catalog::Catalog;
use crate::os::paths::{HOST_CONFIG, Paths};
use crate::text::visible_line;

pub const PROJECT_FILE: &str = ".execgate.toml";
const MAX_FILE: u64 = 16 << 20;
const MAX_SCOPES: usize = 256;
/// A file this fresh may be half written, and its next change could keep the same time stamp.
const SETTLING: Duration = Duration::from_millis(25);
const MAX_SETTLING_ROUNDS: usize = 20;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct PolicyError {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.path.display(), visible_line(&self.message))
    }
}

impl PolicyError {
    pub fn from_toml(path: &Path, text: &str, error: &toml::de::Error) -> PolicyError {
        let breaks_before =
            |end: usize| text.bytes().take(end).filter(|&byte| byte == b'\n').count();
        let line = error.span().map(|span| breaks_before(span.start) + 1);
        let message = nearest_name(error.message()).unwrap_or_else(|| error.message().to_owned());
        PolicyError { path: path.to_owned(), line, message }
    }

    fn unreadable(path: &Path, error: &io::Error) -> PolicyError {
        PolicyError {
            path: path.to_owned(),
            line: None,
            message: format!("cannot read it: {error}"),
        }
    }
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`".
fn nearest_name(message: &str) -> Option<String> {
    let kind = match message.split(" `").next()? {
        "unknown field" => "key",
        "unknown variant" => "value",
        _ => return None,
    };
    let mut names = message.split('`').skip(1).step_by(2);
    let written = names.next()?;
    let valid: Vec<_> = names.collect();
    let likeness = |name: &str| strsim::jaro_winkler(&written.to_lowercase(), name);
    let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(format!(
        "unknown {kind} `{written}`; did you mean `{nearest}`? Valid here: {}",
        valid.join(", ")
    ))
}

/// Changes whenever a file's content or a folder's list does. `None` for what does not exist.
type Stamp = Option<[i64; 4]>;

fn stamp(path: &Path) -> Stamp {
    match fs::metadata(path) {
        Ok(file) => Some([file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()]),
        Err(error) if is_absent(&error) => None,
        Err(_) => Some([0; 4]),
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

struct Loaded {
    policy: Result<Arc<Policy>, PolicyError>,
    watched: Watched,
}

#[derive(Default)]
struct Watched {
    stamps: Vec<(PathBuf, Stamp)>,
    /// A read failed, perhaps for a passing reason such as no free descriptors.
    retry: bool,
}

#[derive(Default)]
struct LastGood {
    layers: HashMap<PathBuf, (String, Arc<Layer>)>,
    catalog: Option<Arc<Catalog>>,
}

pub struct Loader {
    paths: Paths,
    /// Stands in for the user's `config.toml`.
    config_file: PathBuf,
    loaded: RwLock<HashMap<Scope, Arc<Loaded>>>,
    last_good: Mutex<LastGood>,
}

impl Loader {
    pub fn new(paths: &Paths) -> Loader {
        Loader::with_config_file(paths, paths.config_file())
    }

    pub fn with_config_file(paths: &Paths, config_file: PathBuf) -> Loader {
        Loader {
            paths: paths.clone(),
            config_file,
            loaded: RwLock::default(),
            last_good: Mutex::default(),
        }
    }

    /// The policy as the files now stand. A file with a mistake counts with its last good
    /// content, and is an error if it never had any.
    pub fn current(&self, scope: &Scope) -> Result<Arc<Policy>, PolicyError> {
        let known = self.loaded.read().get(scope).cloned();
        if let Some(known) = known.filter(|known| known.watched.is_current()) {
            return known.policy.clone();
        }
        let mut watched = Watched::default();
        let policy = self.load(scope, &mut watched).map(Arc::new);
        let mut loaded = self.loaded.write();
        if loaded.len() >= MAX_SCOPES {
            loaded.clear();
        }
        loaded.insert(scope.clone(), Arc::new(Loaded { policy: policy.clone(), watched }));
        policy
    }

    fn load(&self, scope: &Scope, watched: &mut Watched) -> Result<Policy, PolicyError> {
        let mut stale = Vec::new();
        let mut layers = Vec::new();
        for (role, path) in self.files(scope, watched)? {
            if role == Role::Fleet
                && !layers.first().is_some_and(|user: &Arc<Layer>| user.file.is_node())
            {
                continue;
            }
            let text = watched.read(&path);
            let is_absent = matches!(text, Ok(None));
            let layer = self.layer(role, &path, text.map(Option::unwrap_or_default), &mut stale)?;
            layers.extend((role == Role::User || !is_absent).then_some(layer));
        }
        let catalog = match (self.catalog(watched), &mut self.last_good.lock().catalog) {
            (Ok(catalog), last_good) => last_good.insert(Arc::new(catalog)).clone(),
            (Err(error), last_good) => fall_back(last_good.clone(), error, &mut stale)?,
        };
        let resolve = |scope: &Scope| Policy::new(layers.clone(), catalog.clone(), scope);
        let mut policy = resolve(scope);
        // On a shared host the policy is not the caller's, so `--mode` can only tighten it.
        if self.paths.system && scope.mode.is_some() {
            let unchosen = resolve(&Scope { mode: None, ..scope.clone() });
            if unchosen.mode.value < policy.mode.value {
                policy = unchosen;
            }
        }
        Ok(Policy { stale, ..policy })
    }

    fn files(
        &self,
        scope: &Scope,
        watched: &mut Watched,
    ) -> Result<Vec<(Role, PathBuf)>, PolicyError> {
        let host = Path::new(HOST_CONFIG);
        let mut files = vec![
            (Role::User, self.config_file.clone()),
            (Role::Saved, self.paths.saved_rules()),
            (Role::Fleet, self.paths.state.join(FLEET_COPY)),
        ];
        // One look at the folder covers its files for as long as it does not exist.
        if watched.watch(host).is_some() {
            files.push((Role::Host, host.join("host.toml")));
            files.extend(
                watched.list(&host.join("host.d"))?.into_iter().map(|file| (Role::Host, file)),
            );
        }
        if self.paths.config != host {
            files.push((Role::Host, self.paths.config.join("host.toml")));
        }
        files.extend(
            scope.workspace.iter().map(|workspace| (Role::Project, workspace.join(PROJECT_FILE))),
        );
        Ok(files)
    }

    fn layer(
        &self,
        role: Role,
        path: &Path,
        text: Result<String, PolicyError>,
        stale: &mut Vec<PolicyError>,
    ) -> Result<Arc<Layer>, PolicyError> {
        let last_good = self.last_good.lock().layers.get(path).cloned();
        let parsed = text.and_then(|text| match &last_good {
            Some((same, layer)) if *same == text => Ok((text, layer.clone())),
            _ => Layer::parse(role, path, &text).map(|layer| (text, Arc::new(layer))),
        });
        match parsed {
            Ok((text, layer)) => {
                self.last_good.lock().layers.insert(path.to_owned(), (text, layer.clone()));
                Ok(layer)
            }
            Err(error) => fall_back(last_good.map(|(_, layer)| layer), error, stale),
        }
    }

    fn catalog(&self, watched: &mut Watched) -> Result<Catalog, PolicyError> {
        let mut catalog = Catalog::default();
        for path in watched.list(&self.paths.config.join("tools"))? {
            let text = watched.read(&path)?.unwrap_or_default();
            catalog
                .add_tools(&text)
                .map_err(|error| PolicyError::from_toml(&path, &text, &error))?;
        }
        Ok(catalog)
    }
}

fn fall_back<T>(
    last_good: Option<T>,
    error: PolicyError,
    stale: &mut Vec<PolicyError>,
) -> Result<T, PolicyError> {
    let last_good = last_good.ok_or_else(|| error.clone())?;
    tracing::warn!("{error}; the last good content stays in force");
    stale.push(error);
    Ok(last_good)
}

impl Watched {
    fn is_current(&self) -> bool {
        !self.retry && self.stamps.iter().all(|(path, known)| stamp(path) == *known)
    }

    /// Notes the stamp of `path` once it has stopped changing.
    fn watch(&mut self, path: &Path) -> Stamp {
        let mut current = stamp(path);
        for _ in 0..MAX_SETTLING_ROUNDS {
            let Some([.., seconds, nanos]) = current else {
                break;
            };
            let changed =
                SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32);
            let Some(rest) = changed.elapsed().ok().and_then(|age| SETTLING.checked_sub(age))
            else {
                break;
            };
            std::thread::sleep(rest);
            current = stamp(path);
        }
        self.stamps.push((path.to_owned(), current));
        current
    }

    fn read(&mut self, path: &Path) -> Result<Option<String>, PolicyError> {
        for _ in 0..MAX_SETTLING_ROUNDS {
            let before = self.watch(path);
            let text = read_text(path);
            if stamp(path) == before {
                return self.unless_absent(path, text);
            }
            self.stamps.pop();
        }
        self.unless_absent(path, Err(io::Error::other("it keeps changing")))
    }

    /// The TOML files in a folder, in order.
    fn list(&mut self, folder: &Path) -> Result<Vec<PathBuf>, PolicyError> {
        self.watch(folder);
        let entries = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = self.unless_absent(folder, entries)?.unwrap_or_default();
        files.retain(|file| {
            file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        });
        files.sort();
        Ok(files)
    }

    fn unless_absent<T>(
        &mut self,
        path: &Path,
        read: io::Result<T>,
    ) -> Result<Option<T>, PolicyError> {
        match read {
            Ok(content) => Ok(Some(content)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => {
                self.retry = true;
                Err(PolicyError::unreadable(path, &error))
            }
        }
    }
}

/// A project's file can be anything, such as a pipe that never opens or a link to `/dev/zero`.
fn read_text(path: &Path) -> io::Result<String> {
    let mut file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_FILE {
        return Err(io::Error::other("it is not a regular file of at most 16 MiB"));
    }
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    Ok(text)
}
