//! Looks below a folder for the files that a recursive command would reach.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustc_hash::FxHashMap;

use super::paths::Files;
use super::pattern;
use super::protected::SOURCE_ENDINGS;
use super::scripts::read_text;
use crate::text::from_os;

const DEPENDENCIES: &[&str] = &["node_modules", "site-packages", "__pycache__", ".gradle"];
/// Up to here, walking a folder is quicker than finding out whether it is ignored.
const FEW_ENTRIES: usize = 200;
/// In rising order of precedence, as ripgrep reads them.
const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", ".rgignore"];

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
    /// The folders that have a `.git`.
    pub repositories: Vec<PathBuf>,
}

impl Filter {
    /// Adds a pattern for names or paths, which may hold one `{a,b}`.
    pub fn include(&mut self, glob: &str) {
        let name = glob.trim_end_matches('/').rsplit('/').next().unwrap_or(glob);
        let choices =
            name.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
        match choices {
            Some((start, (list, end))) if glob.matches('{').count() == 1 => {
                self.includes
                    .extend(list.split(',').take(64).map(|choice| format!("{start}{choice}{end}")));
            }
            _ if glob.contains('{') => self.includes.push("*".to_owned()),
            _ => self.includes.push(name.to_owned()),
        }
    }

    pub fn takes_only_source_files(&self) -> bool {
        let is_source = |glob: &String| {
            glob.rsplit_once('.').is_some_and(|(_, ending)| pattern::listed(SOURCE_ENDINGS, ending))
        };
        !self.includes.is_empty() && self.includes.iter().all(is_source)
    }

    /// `shown` are the patterns with which ignore files bring hidden names back.
    fn takes(&self, name: &str, is_folder: bool, shown: &[String]) -> bool {
        let excludes = if is_folder { &self.excluded_folders } else { &self.excludes };
        let any_may_match =
            |globs: &[String]| globs.iter().any(|glob| pattern::may_match_file(glob, name));
        !excludes.iter().any(|glob| pattern::matches(glob, name))
            && match is_folder || self.includes.is_empty() {
                true => !(self.skips_hidden && name.starts_with('.')) || any_may_match(shown),
                false => any_may_match(&self.includes),
            }
    }
}

/// Where a walk looks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Not in dependencies, which are large and hold none of the user's secrets.
    OwnFiles,
    /// In dependencies too, where project code may have left a link or an odd name.
    WorkTree,
    GitToo,
}

impl Files<'_> {
    /// The files below `root` that pass the filter and are `wanted`.
    pub fn find(
        &self,
        root: &Path,
        filter: &Filter,
        reach: Reach,
        wanted: &dyn Fn(&Path) -> bool,
    ) -> Found {
        let mut found = Found::default();
        let mut ignore_rules = IgnoreRules::default();
        let (mut shown, mut seen) = (None, 0);
        let mut folders = VecDeque::from([root.to_owned()]);
        while let Some(folder) = folders.pop_front() {
            found.incomplete |= self.filled.contains(&folder);
            let mut entries = Vec::new();
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let (Some(()), Ok(kind)) = (self.spend(), entry.file_type()) else {
                    found.incomplete = true;
                    return found;
                };
                entries.push((entry.file_name(), kind));
            }
            seen += entries.len();
            if filter.skips_hidden
                && entries
                    .iter()
                    .any(|(name, _)| name.as_encoded_bytes().starts_with(b".") && name != ".git")
            {
                let above =
                    || root.ancestors().skip(1).filter(|above| self.context.is_local(above));
                let shown: &mut Vec<_> = shown.get_or_insert_with(|| {
                    above()
                        .flat_map(|above| IGNORE_FILES.map(|name| above.join(name)))
                        .flat_map(|file| exceptions(&file))
                        .collect()
                });
                let own =
                    entries.iter().filter(|(name, _)| IGNORE_FILES.iter().any(|own| name == own));
                shown.extend(own.flat_map(|(name, _)| exceptions(&folder.join(name))));
            }
            for (file_name, kind) in entries {
                let (name, is_link) = (from_os(&file_name), kind.is_symlink());
                let is_folder = kind.is_dir()
                    || (is_link
                        && filter.enters_linked_folders
                        && folder.join(&file_name).is_dir());
                if name == ".git"
                    && !(filter.obeys_ignore_files
                        && folder != root
                        && ignore_rules.cover(root, &folder, true))
                {
                    found.repositories.push(folder.clone());
                }
                let skipped = match &*name {
                    ".git" => reach < Reach::GitToo,
                    "objects" => folder.ends_with(".git"),
                    "target" => {
                        reach == Reach::OwnFiles && folder.join("target/CACHEDIR.TAG").exists()
                    }
                    name => reach == Reach::OwnFiles && is_folder && DEPENDENCIES.contains(&name),
                };
                if skipped
                    || (is_link && !filter.takes_links)
                    || !filter.takes(&name, is_folder, shown.as_deref().unwrap_or_default())
                {
                    continue;
                }
                found.odd_names |= name.starts_with('-')
                    || name.contains(|c: char| c.is_whitespace() || "'\"\\*?[".contains(c));
                let path = folder.join(&file_name);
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
                    let may_be_large = seen > FEW_ENTRIES
                        || DEPENDENCIES.contains(&&*name)
                        || pattern::listed("target build dist vendor venv out", &name);
                    if !(may_be_large && ignored()) {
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
        let is_ignore_file = |file: &PathBuf| IGNORE_FILES.iter().any(|name| file.ends_with(name));
        found.incomplete |= (filter.takes_links && !self.links.is_empty())
            || ((filter.skips_hidden || filter.obeys_ignore_files)
                && self.written.keys().any(|file| self.spend().is_none() || is_ignore_file(file)));
        found
    }
}

/// The names in an ignore file's `!` lines.
fn exceptions(file: &Path) -> Vec<String> {
    let mut filter = Filter::default();
    let text = read_text(file, 1 << 20).unwrap_or_default();
    text.lines()
        .filter_map(|line| line.trim_start_matches('\u{feff}').strip_prefix('!'))
        .for_each(|glob| filter.include(glob.trim_end()));
    filter.includes
}

/// The `.gitignore` files that have been read so far, by folder.
#[derive(Default)]
struct IgnoreRules {
    rules: FxHashMap<PathBuf, Option<Gitignore>>,
    /// Whether a folder is the top of a repository.
    tops: FxHashMap<PathBuf, bool>,
}

impl IgnoreRules {
    /// Whether git would ignore the path, or a folder between it and `root`.
    fn cover(&mut self, root: &Path, path: &Path, is_folder: bool) -> bool {
        let mut is_top = |folder: &&Path| {
            *self.tops.entry(folder.to_path_buf()).or_insert_with(|| folder.join(".git").exists())
        };
        let Some(top) = path.ancestors().skip(1).find(&mut is_top) else {
            return false;
        };
        let mut candidates = path.ancestors().take_while(|step| *step != root && *step != top);
        candidates.any(|candidate| {
            let is_folder = is_folder || candidate != path;
            let folders =
                candidate.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
            let mut verdicts = folders.filter_map(|folder| {
                let rules =
                    self.rules.entry(folder.to_owned()).or_insert_with(|| read_rules(folder));
                let verdict = rules.as_ref()?.matched(candidate, is_folder);
                (!verdict.is_none()).then(|| verdict.is_ignore())
            });
            verdicts.next() == Some(true)
        })
    }
}

fn read_rules(folder: &Path) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    let files = IGNORE_FILES.map(|name| folder.join(name));
    for file in files.iter().filter(|file| file.is_file()) {
        builder.add(file);
    }
    builder.build().ok()
}
