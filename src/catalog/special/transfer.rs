//! cp, mv and ln: what they take, where it arrives, and the links that they leave.

use std::path::{Path, PathBuf};

use crate::catalog::arguments::{Arguments, known};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::emptying::is_blank_source;
use crate::catalog::entry::Handler;
use crate::catalog::paths::{COST_OF_A_PATH, Content, Resolved, within};
use crate::catalog::walk::Filter;
use crate::catalog::{Class, Place};
use crate::shell::Word;
use crate::text::to_path;

#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    Copy {
        recursive: bool,
        keeps_links: bool,
    },
    Move,
    HardLink,
    /// With `as_written`, the source is the link's text, and so relative to the link's folder.
    Symlink {
        as_written: bool,
    },
}

impl Transfer {
    fn of(handler: Handler, arguments: &Arguments) -> Transfer {
        let recursive = arguments.has("-r -R -a --recursive --archive");
        match handler {
            Handler::Move => Transfer::Move,
            _ if arguments.has("-s --symbolic --symbolic-link") => {
                Transfer::Symlink { as_written: !arguments.has("-r --relative") }
            }
            Handler::Copy if !arguments.has("-l --link") => {
                let keeps_links = recursive || arguments.has("-d -P --no-dereference --preserve");
                Transfer::Copy {
                    recursive,
                    keeps_links: keeps_links && !arguments.has("-L --dereference"),
                }
            }
            _ => Transfer::HardLink,
        }
    }

    fn takes_folders(self) -> bool {
        matches!(self, Transfer::Copy { recursive: true, .. } | Transfer::Move | Transfer::HardLink)
    }
}

impl Call<'_, '_> {
    pub fn transfer(&mut self, handler: Handler, arguments: &Arguments) {
        let transfer = Transfer::of(handler, arguments);
        let mut sources: Vec<&Word> = arguments.operand_words().collect();
        let here = Word::Known(".".to_owned());
        let folder = arguments.values("-t --target-directory").last();
        let destination = match (folder, sources.len()) {
            (Some(folder), _) => folder,
            (None, 1) if handler == Handler::Link => &here,
            (None, 0) => return,
            (None, _) => sources.pop().unwrap_or(&here),
        };
        let taken = sources.iter().filter(|_| transfer == Transfer::Move);
        if taken.chain([&destination]).any(|word| self.listing(word).is_some()) {
            self.doubt(Class::Escape, "moves or overwrites whatever is found");
        }
        let replaces = arguments.has("-T --no-target-directory");
        let names_folder =
            folder.is_some() || sources.len() > 1 || destination.as_written().ends_with('/');
        let places = self.paths(destination, true).filter(|_| !self.scope.remote);
        if places.is_none() || sources.is_empty() {
            self.touch(destination, Use::Write);
        }
        for source in sources {
            self.take(transfer, source);
            for place in places.iter().flatten() {
                if self.line.files.spend_bytes(COST_OF_A_PATH).is_none() {
                    return self.doubt(Class::Danger, "takes more paths than can be checked");
                }
                // The line may have made the folder, so a new name may be either.
                let may_be_folder = !replaces && self.line.files.written.contains_key(&place.path);
                let is_folder = !replaces && (names_folder || place.path.is_dir());
                if is_folder || may_be_folder {
                    self.deliver(transfer, source, place, true);
                }
                if !is_folder {
                    self.deliver(transfer, source, place, false);
                }
            }
        }
    }

    fn take(&mut self, transfer: Transfer, source: &Word) {
        match transfer {
            Transfer::Copy { recursive: true, keeps_links } => {
                let filter = Filter {
                    takes_links: !keeps_links,
                    enters_linked_folders: !keeps_links,
                    ..Filter::default()
                };
                self.touch(source, Use::ReadTree(&filter));
            }
            Transfer::Copy { .. } => self.touch(source, Use::Read),
            // Whoever holds a hard link can read and write the file.
            Transfer::HardLink => {
                self.touch(source, Use::ReadTree(&Filter::default()));
                self.touch(source, Use::Write);
            }
            Transfer::Symlink { .. } => self.touch(source, Use::Mention),
            Transfer::Move => {
                let Some(paths) = self.paths(source, false) else {
                    return self.touch(source, Use::Write);
                };
                let context = self.line.context;
                for real in paths {
                    let emptied = real.path.parent().filter(|_| real.path.ends_with("*"));
                    self.wipes(emptied.unwrap_or(&real.path));
                    if context.workspace.is_some_and(|workspace| within(workspace, &real.path)) {
                        self.raise(Class::Danger, "moves the whole workspace");
                    } else if context.is_secret(&real.path) {
                        self.raise(Class::Danger, "moves a file of secrets");
                    }
                    self.touch_path(&real, Use::Write);
                }
            }
        }
    }

    /// The writes that put `source` at, or into, `place`.
    fn deliver(&mut self, transfer: Transfer, source: &Word, place: &Resolved, into_folder: bool) {
        if transfer == Transfer::Move && place.path == Path::new("/dev/null") {
            return self.raise(Class::Danger, "throws files away");
        }
        let origins = match known(source) {
            Some(text) if transfer == (Transfer::Symlink { as_written: true }) => {
                Some(vec![to_path(text).into_owned()])
            }
            _ => self
                .paths(source, false)
                .map(|paths| paths.into_iter().map(|real| real.path).collect()),
        };
        let Some(origins) = origins else {
            self.doubt(Class::Code, "takes files that are not known until it runs");
            return self.touch_path(place, if into_folder { Use::WriteTree } else { Use::Write });
        };
        let contents_only = source.as_written().ends_with("/.") || source.as_written() == ".";
        for origin in origins {
            let name = origin.file_name().filter(|_| into_folder && !contents_only);
            let join = |folder: &Path| name.map_or(folder.to_owned(), |name| folder.join(name));
            let follows = matches!(transfer, Transfer::Copy { .. });
            let Some(mut arrival) = self.line.files.resolve(&join(&place.path), follows) else {
                self.doubt(Class::Code, "writes a path that is not known until it runs");
                continue;
            };
            arrival.aliases.extend(place.aliases.iter().map(|alias| join(alias)));
            if known(source).is_some_and(is_blank_source) {
                self.empty_path(&arrival.path);
            }
            self.arrive(transfer, origin, arrival);
        }
    }

    fn arrive(&mut self, transfer: Transfer, origin: PathBuf, arrival: Resolved) {
        let files = &self.line.files;
        let target = match transfer {
            Transfer::Symlink { .. } => Some(origin.clone()),
            Transfer::Copy { keeps_links: false, .. } => None,
            _ => files.links.get(&origin).cloned().or_else(|| origin.read_link().ok()),
        };
        let is_tree = transfer.takes_folders()
            && target.is_none()
            && (origin.is_dir() || files.filled.contains(&origin));
        self.content = files.written.get(&origin).cloned().unwrap_or(Content::Unknown);
        self.touch_path(&arrival, if is_tree { Use::WriteTree } else { Use::Write });
        if transfer == Transfer::Move && !self.is_disposable(&origin) {
            self.line.files.hold_work.extend(arrival.path.ancestors().map(Path::to_owned));
            if (is_tree || origin.ends_with("*")) && self.is_disposable(&arrival.path) {
                self.doubt(
                    Class::Escape,
                    "moves a folder's files to where they may be deleted unasked",
                );
            }
        }
        if let Some(target) = target {
            self.make_link(arrival.path, target);
        }
    }

    pub fn is_disposable(&self, path: &Path) -> bool {
        match self.line.context.area(path) {
            (Place::Workspace, rest) => self.is_build_output(Path::new(rest)),
            (place, _) => place == Place::Temporary,
        }
    }

    fn make_link(&mut self, link: PathBuf, target: PathBuf) {
        let context = self.line.context;
        if let Some(real) =
            self.line.files.resolve(&link.parent().unwrap_or(&link).join(&target), true)
        {
            self.touch_path(&real, Use::Mention);
            // In a loop or in the background, an earlier step can run after this one.
            if !context.is_local(&real.path) || context.write_protection(&real.path).is_some() {
                self.doubt(Class::Escape, "makes a link that leads out of the workspace");
            }
        }
        self.line.files.links.insert(link, target);
    }
}
