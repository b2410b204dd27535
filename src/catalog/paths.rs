//! Where a path leads: through `..`, symbolic links, patterns and what the line itself has made.

use std::cell::Cell;
use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Context, Place, pattern};
use crate::text::{from_os, to_path};

/// The most folder entries that one command line may have looked at.
const MAX_ENTRIES: usize = 20_000;
/// The most bytes of files and input that one command line may have looked at.
const MAX_BYTES: usize = 64 << 20;
/// What looking at one more path counts as, where their number can multiply.
pub const COST_OF_A_PATH: usize = 1024;
/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

/// The rest of `path` after `folder`. Both are free of `.` and doubled slashes.
pub fn below<'p>(path: &'p Path, folder: &Path) -> Option<&'p OsStr> {
    let folder = folder.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(folder)?;
    match rest {
        [b'/', rest @ ..] => Some(OsStr::from_bytes(rest)),
        _ if rest.is_empty() || folder.ends_with(b"/") => Some(OsStr::from_bytes(rest)),
        _ => None,
    }
}

pub fn within(path: &Path, folder: &Path) -> bool {
    below(path, folder).is_some()
}

impl Context<'_> {
    /// The innermost of the workspace, the home and the temporary folders that holds the path.
    pub(super) fn area<'p>(&self, path: &'p Path) -> (Place, &'p OsStr) {
        let workspace = self.workspace.map(|folder| (Place::Workspace, folder));
        let temporary = self.temporary.iter().map(|folder| (Place::Temporary, folder.as_path()));
        workspace
            .into_iter()
            .chain([(Place::Elsewhere, self.home)])
            .chain(temporary)
            .filter_map(|(place, folder)| Some((place, below(path, folder)?)))
            .min_by_key(|(_, rest)| rest.len())
            .unwrap_or((Place::Elsewhere, path.as_os_str()))
    }

    pub(super) fn is_temporary(&self, path: &Path) -> bool {
        self.area(path).0 == Place::Temporary
    }

    /// Whether the agent can write there unasked.
    pub(super) fn is_local(&self, path: &Path) -> bool {
        self.area(path).0 != Place::Elsewhere
    }
}

pub struct Resolved {
    pub path: PathBuf,
    /// The names it had before each link was followed. `~/.bashrc` is often a link.
    pub aliases: Vec<PathBuf>,
}

impl Resolved {
    pub fn names(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.path).chain(&self.aliases).map(PathBuf::as_path)
    }
}

/// What the line has put in a file.
#[derive(Clone)]
pub enum Content {
    Text(Rc<str>),
    Downloaded,
    Unknown,
}

/// The file system as the next step of the line will find it.
pub struct Files<'a> {
    pub context: &'a Context<'a>,
    /// Links that the line has made, with their targets.
    pub links: FxHashMap<PathBuf, PathBuf>,
    /// Folders that the line has filled with files of unknown kinds, which may be links.
    pub filled: FxHashSet<PathBuf>,
    pub written: FxHashMap<PathBuf, Content>,
    /// Where the line has moved files of the workspace, and every folder above.
    pub hold_work: FxHashSet<PathBuf>,
    /// Whether `*` may match a leading dot.
    pub patterns_match_dots: bool,
    entries_left: Cell<usize>,
    bytes_left: Cell<usize>,
}

impl<'a> Files<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Files {
            context,
            links: FxHashMap::default(),
            filled: FxHashSet::default(),
            written: FxHashMap::default(),
            hold_work: FxHashSet::default(),
            patterns_match_dots: false,
            entries_left: Cell::new(MAX_ENTRIES),
            bytes_left: Cell::new(MAX_BYTES),
        }
    }

    /// Counts one folder entry. `None` once the line has used up its share.
    pub fn spend(&self) -> Option<()> {
        self.entries_left.set(self.entries_left.get().checked_sub(1)?);
        Some(())
    }

    /// The same for bytes.
    pub fn spend_bytes(&self, count: usize) -> Option<()> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(count)?);
        Some(())
    }

    /// The text that the line has written to a file.
    pub fn written_text(&self, path: &Path) -> Option<Rc<str>> {
        match self.written.get(path)? {
            Content::Text(text) => self.spend_bytes(text.len()).map(|()| text.clone()),
            _ => None,
        }
    }

    /// Resolves an absolute path as the kernel would. It need not exist. `None` if that cannot be told.
    pub fn resolve(&self, path: &Path, follow_last: bool) -> Option<Resolved> {
        if path.as_os_str().len() > MAX_PATH {
            return None;
        }
        let context = self.context;
        let free_of_links = [context.cwd, context.home].into_iter().chain(context.workspace);
        let (start, rest) = free_of_links
            .chain(context.temporary.iter().map(PathBuf::as_path))
            .filter_map(|folder| Some((folder, below(path, folder)?)))
            .min_by_key(|(_, rest)| rest.len())
            .unwrap_or((Path::new("/"), path.as_os_str()));
        let mut at = PathBuf::with_capacity(path.as_os_str().len());
        at.push(start);
        let mut rest = rest.as_bytes().to_vec();
        let (mut next, mut missing, mut aliases) = (0, false, Vec::new());
        while next < rest.len() {
            let end = rest[next..]
                .iter()
                .position(|&byte| byte == b'/')
                .map_or(rest.len(), |length| next + length);
            let name = &rest[std::mem::replace(&mut next, end + 1)..end];
            let last = end == rest.len();
            match name {
                b"" | b"." => continue,
                b".." => {
                    at.pop();
                    missing = false;
                    continue;
                }
                _ if last && !follow_last => {
                    at.push(OsStr::from_bytes(name));
                    break;
                }
                _ if self.filled.contains(&at) => return None,
                _ => at.push(OsStr::from_bytes(name)),
            }
            let target = match (self.links.get(&at), process_link(&at)) {
                (Some(target), _) => target.clone(),
                (None, Some(ProcessLink::Descriptor)) if last => break,
                (None, Some(ProcessLink::Process)) => continue,
                (None, Some(_)) => return None,
                (None, None) if missing => continue,
                (None, None) => match fs::read_link(&at) {
                    Ok(target) => target,
                    Err(error) => {
                        missing = error.kind() == ErrorKind::NotFound;
                        continue;
                    }
                },
            };
            if aliases.len() == MAX_LINKS {
                return None;
            }
            let after = &rest[end..];
            aliases.push(OsStr::from_bytes(&[at.as_os_str().as_bytes(), after].concat()).into());
            at.pop();
            if target.is_absolute() {
                at = PathBuf::from("/");
            }
            (rest, next, missing) = ([target.as_os_str().as_bytes(), after].concat(), 0, false);
        }
        Some(Resolved { path: at, aliases })
    }

    /// The paths that a pattern may match. `None` if there are too many to look at.
    pub fn expand(&self, folder: &Path, pattern: &str) -> Option<Vec<PathBuf>> {
        let mut paths =
            vec![if pattern.starts_with('/') { Path::new("/") } else { folder }.to_owned()];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            if part == "**" {
                self.add_folders_below(&mut paths)?;
            }
            if !part.contains(['*', '?', '[']) {
                for path in &mut paths {
                    self.spend()?;
                    path.push(to_path(&unescape(part)));
                }
                continue;
            }
            let dots = self.patterns_match_dots || part.starts_with(['.', '\\']);
            let wanted = |name: &str| {
                (dots || !name.starts_with('.')) && pattern::may_match_file(part, name)
            };
            let mut matches = if part == "**" { paths.clone() } else { Vec::new() };
            for path in &paths {
                let real = self.resolve(&path.join(""), true)?.path;
                if self.filled.contains(&real) {
                    return None;
                }
                self.spend_bytes(64 * self.links.len())?;
                let made = self.links.keys().filter(|link| link.parent() == Some(&real));
                let made = made.filter_map(|link| Some(link.file_name()?.to_owned()));
                let listed = fs::read_dir(&real)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.file_name());
                // In dash and older versions of bash, `.*` matches the parent too.
                let parent = part.starts_with('.').then(|| "..".into());
                for name in listed.chain(made).chain(parent) {
                    self.spend()?;
                    if wanted(&from_os(&name))
                        && (name != ".." || pattern::matches(part, "..") || part.starts_with(".?"))
                    {
                        matches.push(path.join(name));
                    }
                }
            }
            paths = matches;
        }
        if pattern.ends_with('/') {
            paths.retain(|path| path.is_dir());
            paths.iter_mut().for_each(|path| path.push(""));
        }
        Some(paths)
    }

    fn add_folders_below(&self, paths: &mut Vec<PathBuf>) -> Option<()> {
        let mut next = 0;
        while let Some(folder) = paths.get(next) {
            next += 1;
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                self.spend()?;
                let hidden =
                    entry.file_name().as_bytes().starts_with(b".") && !self.patterns_match_dots;
                if !hidden && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    paths.push(entry.path());
                }
            }
        }
        Some(())
    }
}

/// A pattern as the program gets it when nothing matches.
pub fn unescape(pattern: &str) -> String {
    let mut chars = pattern.chars();
    std::iter::from_fn(|| {
        chars.next().map(|c| if c == '\\' { chars.next().unwrap_or(c) } else { c })
    })
    .collect()
}

/// Paths that mean something else to the command than to the daemon, so they are not followed.
#[derive(PartialEq)]
enum ProcessLink {
    Process,
    Descriptor,
    Folder,
}

fn process_link(path: &Path) -> Option<ProcessLink> {
    if !within(path, Path::new("/dev")) && !within(path, Path::new("/proc")) {
        return None;
    }
    match from_os(path).split('/').collect::<Vec<_>>()[1..] {
        ["dev", "stdin" | "stdout" | "stderr"] | ["dev", "fd", _] | ["proc", "self", "fd", _] => {
            Some(ProcessLink::Descriptor)
        }
        ["proc", _, .., "cwd" | "root" | "exe"] | ["proc", _, .., "fd" | "map_files", _] => {
            Some(ProcessLink::Folder)
        }
        ["dev", "fd"] | ["proc", ..] => Some(ProcessLink::Process),
        _ => None,
    }
}

/// Whether the path names one of the command's own open files, such as `/dev/stdout`.
pub fn is_descriptor(path: &Path) -> bool {
    process_link(path) == Some(ProcessLink::Descriptor)
}
