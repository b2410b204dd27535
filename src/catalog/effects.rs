//! What reading or writing a path amounts to.

use std::path::{Path, PathBuf};

use super::call::Call;
use super::output::Listing;
use super::paths::{COST_OF_A_PATH, Content, Resolved, is_descriptor, unescape, within};
use super::protected::holds_agent_settings;
use super::walk::{Filter, Found, Reach};
use super::{Class, Effect, Hazard, Place, Target, pattern};
use crate::shell::{Cwd, Word};
use crate::text::{from_os, to_path};

const HARMLESS_DEVICES: &str = "/dev/null /dev/zero /dev/tty /dev/random /dev/urandom /dev/full";
const DISKS: &str = "/dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/disk* /dev/rdisk* /dev/md* /dev/dm-* /dev/mapper/* /dev/root";
/// Stands for a folder that is not known, so that the names below it can still be judged.
const SOMEWHERE: &str = "/…";

#[derive(Clone, Copy)]
pub enum Use<'f> {
    /// Named to a tool that may or may not read it.
    Mention,
    Read,
    ReadTree(&'f Filter),
    Write,
    WriteTree,
    Delete,
    DeleteTree,
}

impl Call<'_, '_> {
    /// The folders in which the call may run, if they are known and on this machine.
    pub fn folders(&self) -> Option<&[PathBuf]> {
        match &self.scope.cwd {
            Cwd::OneOf(folders) => Some(folders),
            Cwd::Unknown => None,
        }
    }

    /// The folders that `text` may be relative to.
    fn bases(&self, text: &str) -> Option<Vec<PathBuf>> {
        if text.starts_with('/') {
            Some(vec![PathBuf::new()])
        } else {
            self.folders().map(<[_]>::to_vec)
        }
    }

    /// Every path that the word may stand for. `None` if that cannot be told.
    pub fn paths(&self, word: &Word, follow_last: bool) -> Option<Vec<Resolved>> {
        let files = &self.line.files;
        let mut paths = Vec::new();
        match &*self.line.settle(word) {
            Word::Known(text) if text.starts_with('/') => {
                paths.push(files.resolve(&to_path(text), follow_last)?)
            }
            Word::Known(text) => {
                for folder in self.folders()? {
                    paths.push(files.resolve(&folder.join(to_path(text)), follow_last)?);
                }
            }
            Word::Glob(pattern) => {
                for base in self.bases(pattern)? {
                    // The pattern itself stands for its folder, and for files that appear later.
                    let literal = base.join(to_path(&unescape(pattern)));
                    let matches = if self.scope.remote {
                        Vec::new()
                    } else {
                        files.expand(&base, pattern)?
                    };
                    // Nothing removes or moves `..`.
                    for path in [literal]
                        .iter()
                        .chain(matches.iter().filter(|path| follow_last || !path.ends_with("..")))
                    {
                        paths.push(files.resolve(path, follow_last)?);
                    }
                }
            }
            Word::Unknown(_) => return None,
        }
        Some(paths)
    }

    /// The one path that the word stands for. Of several, the one that exists.
    pub fn only_path(&self, word: &Word) -> Option<PathBuf> {
        let mut paths = self.paths(word, true).filter(|_| !self.scope.remote)?;
        if paths.len() > 1 {
            paths.retain(|real| {
                self.line.files.written.contains_key(&real.path) || real.path.exists()
            });
        }
        (paths.len() == 1).then(|| paths.remove(0).path)
    }

    pub fn change_folder(&mut self, word: &Word) {
        self.scope.cwd = match self.paths(word, true) {
            Some(paths) if !self.scope.remote => {
                Cwd::OneOf(paths.into_iter().map(|real| real.path).collect())
            }
            _ => Cwd::Unknown,
        };
    }

    pub fn touch(&mut self, word: &Word, usage: Use) {
        if let Some(listing) = self.listing(word) {
            return self.touch_listing(&listing, usage);
        }
        if matches!(usage, Use::Mention)
            && word.as_written().contains(['\n', ' '])
            && !word.as_written().starts_with('/')
        {
            return;
        }
        let follow_last = !matches!(usage, Use::Delete | Use::DeleteTree);
        match self.paths(word, follow_last) {
            Some(paths) => paths.iter().for_each(|real| self.touch_path(real, usage)),
            None => self.touch_unknown(word, usage),
        }
    }

    pub fn touch_name(&mut self, path: &str, usage: Use) {
        self.touch(&Word::Known(path.to_owned()), usage);
    }

    pub fn touch_path(&mut self, real: &Resolved, usage: Use) {
        let path = real.path.as_path();
        if within(path, Path::new("/dev")) || is_descriptor(path) {
            let text = from_os(path);
            let writes = matches!(usage, Use::Write | Use::WriteTree);
            if text.starts_with("/dev/tcp/") || text.starts_with("/dev/udp/") {
                self.uses_network();
                return self.raise(Class::Danger, "opens a raw network connection");
            } else if pattern::any_matches(DISKS, &text) {
                return match writes {
                    true => self.hazard(Hazard::WipeDisk, "overwrites a disk"),
                    false => self.raise(Class::Danger, "uses a whole disk"),
                };
            } else if is_descriptor(path)
                && writes
                && (self.line.has_input_files || text == "/dev/stdin")
            {
                return self.doubt(Class::Code, "writes whichever file that descriptor is open on");
            } else if (is_descriptor(path) || pattern::listed(HARMLESS_DEVICES, &text))
                && !matches!(usage, Use::Delete | Use::DeleteTree)
            {
                return;
            }
        }
        match usage {
            Use::Mention | Use::Read => self.read(real, matches!(usage, Use::Read)),
            Use::ReadTree(filter) => {
                self.read(real, true);
                self.read_tree(path, filter);
            }
            Use::Write => self.write(real),
            Use::WriteTree => self.write_tree(real),
            Use::Delete | Use::DeleteTree => self.delete(real, matches!(usage, Use::DeleteTree)),
        }
    }

    fn read(&mut self, real: &Resolved, certain: bool) {
        let context = self.line.context;
        let path = real.path.clone();
        // An operand such as `item.key` is more often a name than a file.
        let is_file = || {
            certain
                || !context.is_local(&path)
                || from_os(path.file_name().unwrap_or_default()).starts_with('.')
                || path.exists()
        };
        let shows_credentials =
            |name| certain && !self.scope.remote && context.shows_credentials(name);
        if real.names().any(|name| context.is_secret(name) || shows_credentials(name)) && is_file()
        {
            self.doubt_unless_sent(format!("reads the secrets in {}", from_os(&path)));
            self.effect(Effect::Read(Target { path, place: Place::Protected }));
        } else if certain {
            let place = context.area(&path).0;
            self.effect(Effect::Read(Target { path, place }));
        }
    }

    /// Scripts often load `.env`. Confinement hides it from them, unless they cannot be confined.
    fn doubt_unless_sent(&mut self, reason: String) {
        match self.part.entry.as_deref() {
            Some("source" | ".") => self.doubt(Class::Danger, reason),
            _ => self.raise(Class::Danger, reason),
        }
    }

    fn read_tree(&mut self, root: &Path, filter: &Filter) {
        let context = self.line.context;
        let holds_home = within(context.home, root);
        if self.scope.remote
            || (filter.takes_only_source_files() && !filter.takes_links && !holds_home)
        {
            return;
        }
        let found = self.line.files.find(
            root,
            filter,
            if filter.takes_links { Reach::WorkTree } else { Reach::OwnFiles },
            &|path| context.is_secret(path),
        );
        if found.incomplete && holds_home {
            self.raise(Class::Danger, "reads all through the home folder, which holds credentials");
        }
        self.reach_secrets(found);
    }

    fn reach_secrets(&mut self, found: Found) {
        if found.incomplete {
            self.doubt(Class::Code, "reads more files than can be checked for secrets");
        }
        for path in found.paths {
            match self.line.context.area(&path).0 {
                Place::Workspace => self.secrets_reached.push(path.clone()),
                _ => self
                    .raise(Class::Danger, format!("would read the secrets in {}", from_os(&path))),
            }
            self.effect(Effect::Read(Target { path, place: Place::Protected }));
        }
    }

    /// Raises the class for changing a protected path, and says whether it is one.
    pub fn change_protected(&mut self, real: &Resolved, verb: &str) -> bool {
        let context = self.line.context;
        if real.names().any(|name| context.is_gate_file(name)) {
            self.hazard(Hazard::ChangeGate, &format!("{verb} execgate's own files"));
        } else if let Some(what) = real.names().find_map(|name| context.write_protection(name)) {
            self.raise(Class::Danger, format!("{verb} {what}"));
        } else {
            return false;
        }
        true
    }

    fn write(&mut self, real: &Resolved) {
        let path = real.path.clone();
        let place = match self.line.context.area(&path).0 {
            _ if self.change_protected(real, "writes") => Place::Protected,
            place => place,
        };
        match place {
            Place::Workspace => self.raise(Class::Work, "writes in the workspace"),
            Place::Temporary => self.raise(Class::Work, "writes in the temporary folder"),
            _ => self.raise(Class::Escape, "writes outside the workspace"),
        }
        let files = &mut self.line.files;
        let content = match (files.written.remove(&path), self.content.clone()) {
            (Some(Content::Downloaded), _) => Content::Downloaded,
            // Even without appending, the earlier write may be the one that counts, as in the branches of an `if`.
            (Some(Content::Text(before)), Content::Text(text)) => {
                match files.spend_bytes(before.len() + text.len()) {
                    Some(()) => Content::Text(
                        [before, text].join(if self.appends { "" } else { "\n" }).into(),
                    ),
                    None => Content::Unknown,
                }
            }
            (Some(before), Content::Unknown) => before,
            (_, content) => content,
        };
        files.written.insert(path.clone(), content);
        self.effect(Effect::Write(Target { path, place }));
    }

    fn write_tree(&mut self, real: &Resolved) {
        let context = self.line.context;
        self.write(real);
        if context
            .gate_files
            .iter()
            .map(PathBuf::as_path)
            .chain([context.home])
            .any(|held| within(held, &real.path))
            && !context.is_local(&real.path)
        {
            self.raise(Class::Danger, "may change start-up files and credentials");
        } else if context
            .workspace
            .into_iter()
            .chain([context.home])
            .any(|held| within(held, &real.path))
        {
            self.raise(
                Class::Code,
                "may change any file in the workspace, git's and the agents' too",
            );
        }
        if holds_agent_settings(&real.path) {
            self.raise(Class::Code, "may change an agent's settings");
        }
        self.line.files.filled.insert(real.path.clone());
    }

    fn touch_unknown(&mut self, word: &Word, usage: Use) {
        let (start, end) = match word {
            // What is written after the last expansion says enough.
            Word::Unknown(unknown) if unknown.suffix.is_empty() => {
                let last_folders = unknown
                    .source
                    .rsplit(['$', '`', ')', '}'])
                    .next()
                    .and_then(|rest| Some(&rest[rest.find('/')?..]));
                (
                    unknown.prefix.as_str(),
                    last_folders.unwrap_or_default().trim_end_matches(['"', '\'']),
                )
            }
            Word::Unknown(unknown) => (unknown.prefix.as_str(), unknown.suffix.as_str()),
            _ => ("", word.as_written()),
        };
        // What is known of it can still be bad: `~/.ssh/$name`, `$folder/.env`.
        let context = self.line.context;
        let by_end = PathBuf::from(format!("{SOMEWHERE}/{}", end.trim_start_matches('/')));
        let by_start = start
            .rsplit_once('/')
            .and_then(|(folder, _)| self.paths(&Word::Known(format!("{folder}/…")), true));
        let guesses: Vec<_> = by_start
            .into_iter()
            .flatten()
            .chain([Resolved { path: by_end, aliases: Vec::new() }])
            .collect();
        let target =
            Target { path: to_path(word.as_written()).into_owned(), place: Place::Unknown };
        match usage {
            Use::Mention | Use::Read | Use::ReadTree(_) => {
                if guesses.iter().flat_map(Resolved::names).any(|name| context.is_secret(name))
                    || (start.starts_with("/proc/") && end.ends_with("environ"))
                {
                    self.doubt_unless_sent("reads a file of secrets".to_owned());
                }
                if start.starts_with("/dev/tcp/") || start.starts_with("/dev/udp/") {
                    self.raise(Class::Danger, "opens a raw network connection");
                }
                if !matches!(usage, Use::Mention) {
                    self.doubt(Class::Code, "reads a path that is not known until it runs");
                    self.effect(Effect::Read(target));
                }
            }
            Use::Write | Use::WriteTree => {
                for guess in guesses
                    .iter()
                    .filter(|guess| {
                        !self.scope.in_code || !within(&guess.path, Path::new(SOMEWHERE))
                    })
                    .collect::<Vec<_>>()
                {
                    self.change_protected(guess, "writes");
                    if !within(&guess.path, Path::new(SOMEWHERE)) && !context.is_local(&guess.path)
                    {
                        self.raise(Class::Escape, "writes outside the workspace");
                    }
                }
                self.doubt(Class::Code, "writes a path that is not known until it runs");
                self.effect(Effect::Write(target));
            }
            Use::Delete | Use::DeleteTree => {
                self.delete_unknown(end, matches!(usage, Use::DeleteTree));
                self.effect(Effect::Delete(target));
            }
        }
    }

    pub fn touch_listing(&mut self, listing: &Listing, usage: Use) {
        let context = self.line.context;
        let everything = Filter { takes_links: true, ..Filter::default() };
        let recursive = matches!(usage, Use::ReadTree(_) | Use::WriteTree) && listing.has_folders;
        let filter = if recursive { &everything } else { &listing.filter };
        for root in &listing.roots {
            if self.line.files.spend_bytes(COST_OF_A_PATH).is_none() {
                return self.doubt(Class::Danger, "takes more paths than can be checked");
            }
            let Some(paths) = self.paths(root, true).filter(|_| !self.scope.remote) else {
                self.touch_unknown(
                    root,
                    if matches!(usage, Use::Delete) { Use::DeleteTree } else { usage },
                );
                continue;
            };
            for real in paths {
                let files = &self.line.files;
                let odd_names = match usage {
                    Use::Delete | Use::DeleteTree => {
                        self.delete_listed(&real, listing);
                        false
                    }
                    Use::Mention | Use::Read | Use::ReadTree(_) => {
                        let found = files.find(&real.path, filter, Reach::WorkTree, &|path| {
                            context.is_secret(path)
                        });
                        let odd_names = found.odd_names;
                        self.read(&real, true);
                        self.reach_secrets(found);
                        odd_names
                    }
                    Use::Write | Use::WriteTree if filter.includes.is_empty() => {
                        self.write_tree(&real);
                        self.doubt(Class::Code, "writes every file that it finds");
                        false
                    }
                    Use::Write | Use::WriteTree => {
                        let matters = |path: &Path| {
                            !context.is_local(path) || context.write_protection(path).is_some()
                        };
                        let found = files.find(&real.path, filter, Reach::GitToo, &matters);
                        self.write(&real);
                        for path in found.paths {
                            self.write(&Resolved { path, aliases: Vec::new() });
                        }
                        found.odd_names || found.incomplete
                    }
                };
                if odd_names {
                    self.doubt(
                        Class::Code,
                        "takes file names that could be misread as other files or as flags",
                    );
                }
            }
        }
    }
}
