//! Looks below a folder for the files that a recursive command would reach.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use super::paths::Files;
use super::pattern;
use super::protected::SOURCE_ENDINGS;
use crate::text::from_os;

/// Folders that hold other people's files, or git's. The user keeps no secrets there.
const NOT_THE_USERS: &[&str] = &[
    ".git",
    "node_modules",
    "site-packages",
    "__pycache__",
    ".gradle",
];

/// Which files a recursive command takes. It errs towards more.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Patterns for file names. Empty means every name.
    pub includes: Vec<String>,
    pub excludes: Vec<String>,
    pub excluded_folders: Vec<String>,
    pub skips_hidden: bool,
    pub obeys_ignore_files: bool,
    /// Whether it takes symbolic links, for what they point to.
    pub takes_links: bool,
    pub enters_linked_folders: bool,
}

#[derive(Default)]
pub struct Found {
    /// With links resolved.
    pub paths: Vec<PathBuf>,
    /// Whether something was not looked at.
    pub incomplete: bool,
    /// Whether a name would be misread if it were passed on as text: it has a space, a quote or
    /// a leading dash.
    pub odd_names: bool,
}

impl Filter {
    /// Adds a pattern for names or paths, which may hold one `{a,b}`.
    pub fn include(&mut self, glob: &str) {
        let name = glob
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or(glob);
        let choices = name
            .split_once('{')
            .and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
        match choices {
            Some((start, (list, end))) if glob.matches('{').count() == 1 => {
                self.includes.extend(
                    list.split(',')
                        .take(64)
                        .map(|choice| format!("{start}{choice}{end}")),
                );
            }
            _ if glob.contains('{') => self.includes.push("*".to_owned()),
            _ => self.includes.push(name.to_owned()),
        }
    }

    pub fn takes_only_source_files(&self) -> bool {
        let is_source = |glob: &String| {
            glob.rsplit_once('.')
                .is_some_and(|(_, ending)| pattern::listed(SOURCE_ENDINGS, ending))
        };
        !self.includes.is_empty() && self.includes.iter().all(is_source)
    }

    fn takes(&self, name: &str, is_folder: bool) -> bool {
        let excludes = if is_folder {
            &self.excluded_folders
        } else {
            &self.excludes
        };
        let included = || {
            self.includes
                .iter()
                .any(|glob| pattern::may_match_file(glob, name))
        };
        let by_name = !is_folder && !self.includes.is_empty();
        !excludes.iter().any(|glob| pattern::matches(glob, name))
            && if by_name {
                included()
            } else {
                !(self.skips_hidden && name.starts_with('.'))
            }
    }
}

impl Files<'_> {
    /// The files below `root` that pass the filter and are `wanted`. `in_git` also looks in `.git`.
    pub fn find(
        &self,
        root: &Path,
        filter: &Filter,
        in_git: bool,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Found {
        let mut found = Found::default();
        let mut ignore_rules = IgnoreRules::default();
        let mut folders = VecDeque::from([root.to_owned()]);
        while let Some(folder) = folders.pop_front() {
            found.incomplete |= self.filled.contains(&folder);
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let (Some(()), Ok(kind)) = (self.spend(), entry.file_type()) else {
                    found.incomplete = true;
                    return found;
                };
                let name = entry.file_name();
                let name = from_os(&name);
                let is_link = kind.is_symlink();
                let is_folder = kind.is_dir()
                    || (is_link && filter.enters_linked_folders && entry.path().is_dir());
                let skipped = match &*name {
                    ".git" => !in_git,
                    "objects" => folder.ends_with(".git"),
                    name => NOT_THE_USERS.contains(&name) && is_folder,
                };
                if skipped || (is_link && !filter.takes_links) || !filter.takes(&name, is_folder) {
                    continue;
                }
                found.odd_names |= name.starts_with('-')
                    || name.contains(|c: char| c.is_whitespace() || "'\"\\*?[".contains(c));
                let path = folder.join(entry.file_name());
                // Reading ignore files is slow, so it is left until it decides something.
                let mut ignored =
                    || filter.obeys_ignore_files && ignore_rules.cover(root, &path, is_folder);
                if is_link {
                    match self.resolve(&path, true) {
                        None => found.incomplete = true,
                        Some(real) if is_folder => folders.push_back(real.path),
                        Some(real) if real.names().any(wanted) && !ignored() => {
                            found.paths.push(real.path)
                        }
                        Some(_) => {}
                    }
                } else if is_folder {
                    if !(pattern::listed("target build dist vendor venv out", &name) && ignored()) {
                        folders.push_back(path);
                    }
                } else if wanted(&path) && !ignored() {
                    // One secret outside the workspace settles the matter.
                    let settled = !self.context.is_local(&path);
                    found.paths.push(path);
                    if settled {
                        return found;
                    }
                }
            }
        }
        found.incomplete |= filter.takes_links && !self.links.is_empty();
        found
    }
}

/// The `.gitignore` files that have been read so far, by folder.
#[derive(Default)]
struct IgnoreRules(rustc_hash::FxHashMap<PathBuf, Option<ignore::gitignore::Gitignore>>);

impl IgnoreRules {
    /// Whether git would ignore the path, or a folder between it and `root`.
    fn cover(&mut self, root: &Path, path: &Path, is_folder: bool) -> bool {
        let Some(top) = path
            .ancestors()
            .skip(1)
            .find(|folder| folder.join(".git").exists())
        else {
            return false;
        };
        let mut candidates = path
            .ancestors()
            .take_while(|step| *step != root && *step != top);
        candidates.any(|candidate| {
            let is_folder = is_folder || candidate != path;
            let folders = candidate
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(top));
            let mut verdicts = folders.filter_map(|folder| {
                let rules = self
                    .0
                    .entry(folder.to_owned())
                    .or_insert_with(|| read_rules(folder));
                let verdict = rules.as_ref()?.matched(candidate, is_folder);
                (!verdict.is_none()).then(|| verdict.is_ignore())
            });
            verdicts.next() == Some(true)
        })
    }
}

/// In rising order of precedence, as ripgrep reads them.
fn read_rules(folder: &Path) -> Option<ignore::gitignore::Gitignore> {
    let mut builder = ignore::gitignore::GitignoreBuilder::new(folder);
    let files = [".gitignore", ".ignore", ".rgignore"].map(|name| folder.join(name));
    for file in files.iter().filter(|file| file.is_file()) {
        builder.add(file);
    }
    builder.build().ok()
}
