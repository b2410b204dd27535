//! rm, cp, mv, ln and their kin.

use std::path::{Path, PathBuf};

use crate::catalog::arguments::{Arguments, known, known_start, tail};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::entry::Handler;
use crate::catalog::output::Printed;
use crate::catalog::paths::{Content, Resolved, within};
use crate::catalog::walk::Filter;
use crate::catalog::{Class, Place};
use crate::shell::Word;
use crate::text::{from_os, to_path};

impl Call<'_, '_> {
    pub fn remove(&mut self, arguments: &Arguments) {
        // One word cannot be both a flag and a path.
        let lone_word = matches!(arguments.rest(0), [Word::Unknown(unknown)] if !unknown.splits);
        let recursive =
            arguments.has("-r -R --recursive") || (arguments.may_be_flag.is_some() && !lone_word);
        if recursive {
            self.part
                .dangerous_words
                .extend(arguments.given("-r -R --recursive").map(|flag| flag.index));
        }
        if recursive && arguments.operands.is_empty() {
            self.doubt(
                Class::Danger,
                "is a recursive removal that waits for its paths",
            );
        }
        for &index in &arguments.operands {
            self.word = Some(index);
            self.touch(
                &arguments.words[index],
                if recursive {
                    Use::DeleteTree
                } else {
                    Use::Delete
                },
            );
        }
    }

    pub fn transfer(&mut self, handler: Handler, arguments: &Arguments) {
        let mut sources: Vec<&Word> = arguments.operand_words().collect();
        let here = Word::Known(".".to_owned());
        let folder = arguments.values("-t --target-directory").last();
        let destination = match (folder, sources.len()) {
            (Some(folder), _) => folder,
            (None, 1) if handler == Handler::Link => &here,
            (None, 0) => return,
            (None, _) => sources.pop().unwrap_or(&here),
        };
        let copies_links =
            handler == Handler::Copy && arguments.has("-s --symbolic-link -l --link");
        let handler = if copies_links { Handler::Link } else { handler };
        let recursive = handler == Handler::Move || arguments.has("-r -R -a --recursive --archive");
        let replaces = arguments.has("-T --no-target-directory");
        let places = self.paths(destination, true).filter(|_| !self.scope.remote);
        if places.is_none() || sources.is_empty() {
            self.touch(destination, Use::Write);
        }
        for source in sources {
            let symbolic = handler == Handler::Link
                && arguments.has("-s --symbolic")
                && !arguments.has("-r --relative");
            if !symbolic {
                self.take_source(
                    handler,
                    source,
                    recursive,
                    arguments.has("-L --dereference"),
                );
            }
            for place in places.iter().flatten() {
                let into_folder = folder.is_some()
                    || (!replaces
                        && (place.path.is_dir()
                            || destination.as_written().ends_with('/')
                            || arguments.operands.len() > 2));
                self.arrive(handler, source, place, into_folder, symbolic, recursive);
            }
            if symbolic && places.is_none() {
                self.touch(source, Use::Mention);
            }
        }
    }

    fn take_source(&mut self, handler: Handler, source: &Word, recursive: bool, takes_links: bool) {
        match handler {
            Handler::Copy if recursive => self.touch(
                source,
                Use::ReadTree(&Filter {
                    takes_links,
                    ..Filter::default()
                }),
            ),
            Handler::Copy => self.touch(source, Use::Read),
            // Whoever holds a hard link can read and write the file.
            Handler::Link => {
                self.touch(source, Use::Read);
                self.touch(source, Use::Write);
            }
            _ => {
                let context = self.line.context;
                let Some(paths) = self.paths(source, false) else {
                    return self.touch(source, Use::Write);
                };
                for real in paths {
                    let emptied = real.path.parent().filter(|_| real.path.ends_with("*"));
                    self.wipes(emptied.unwrap_or(&real.path));
                    if context
                        .workspace
                        .is_some_and(|workspace| within(workspace, &real.path))
                    {
                        self.raise(Class::Danger, "moves the whole workspace");
                    } else if context.is_secret(&real.path) {
                        self.raise(Class::Danger, "moves a file of secrets");
                    }
                    self.touch_path(&real, Use::Write);
                }
            }
        }
    }

    /// The write that puts `source` at, or into, `place`.
    fn arrive(
        &mut self,
        handler: Handler,
        source: &Word,
        place: &Resolved,
        into_folder: bool,
        symbolic: bool,
        recursive: bool,
    ) {
        if handler == Handler::Move && place.path == Path::new("/dev/null") {
            return self.raise(Class::Danger, "throws files away");
        }
        let origins = match known(source) {
            Some(text) if symbolic => Some(vec![to_path(text).into_owned()]),
            _ => self
                .paths(source, false)
                .map(|paths| paths.into_iter().map(|real| real.path).collect()),
        };
        let Some(origins) = origins else {
            self.doubt(Class::Code, "takes files that are not known until it runs");
            self.line
                .files
                .links
                .extend((!into_folder).then(|| (place.path.clone(), None)));
            return self.touch_path(
                place,
                if into_folder {
                    Use::WriteTree
                } else {
                    Use::Write
                },
            );
        };
        for origin in origins {
            let contents_only = source.as_written().ends_with("/.") || source.as_written() == ".";
            let name = origin.file_name().filter(|_| into_folder && !contents_only);
            let join = |folder: &Path| name.map_or(folder.to_owned(), |name| folder.join(name));
            let path = join(&place.path);
            let Some(mut arrival) = self.line.files.resolve(&path, handler == Handler::Copy) else {
                self.doubt(Class::Code, "writes a path that is not known until it runs");
                continue;
            };
            arrival
                .aliases
                .extend(place.aliases.iter().map(|alias| join(alias)));
            let files = &self.line.files;
            let target = match symbolic {
                true => Some(origin.clone()),
                false if recursive => files
                    .links
                    .get(&origin)
                    .cloned()
                    .flatten()
                    .or_else(|| origin.read_link().ok()),
                false => None,
            };
            let is_tree = recursive
                && target.is_none()
                && (origin.is_dir() || files.filled.contains(&origin));
            self.content = files
                .written
                .get(&origin)
                .cloned()
                .unwrap_or(Content::Unknown);
            self.touch_path(&arrival, if is_tree { Use::WriteTree } else { Use::Write });
            if handler == Handler::Move && self.line.context.area(&origin).0 != Place::Temporary {
                self.line
                    .files
                    .hold_work
                    .extend(path.ancestors().map(Path::to_owned));
            }
            if let Some(target) = target {
                self.make_link(path, target, symbolic);
            }
        }
    }

    fn make_link(&mut self, link: PathBuf, target: PathBuf, is_new: bool) {
        let full = link.parent().unwrap_or(&link).join(&target);
        if let Some(real) = self.line.files.resolve(&full, true).filter(|_| is_new) {
            self.touch_path(&real, Use::Mention);
            // In a loop or in the background, an earlier step can run after this one.
            if !self.line.context.is_local(&real.path)
                || self.line.context.write_protection(&real.path).is_some()
            {
                self.raise(
                    Class::Escape,
                    "makes a link that leads out of the workspace",
                );
            }
        }
        self.line.files.links.insert(link, Some(target));
    }

    pub fn dd(&mut self, arguments: &Arguments) {
        for word in arguments.operand_words() {
            match known_start(word).split_once('=') {
                Some((key @ ("if" | "of"), _)) => {
                    let mut path = tail(word, 3);
                    // bash expands a tilde after the `=`.
                    if let Some(rest) = known(&path).and_then(|text| text.strip_prefix("~/")) {
                        path =
                            Word::Known(from_os(&self.line.context.home.join(rest)).into_owned());
                    }
                    self.touch(&path, if key == "if" { Use::Read } else { Use::Write });
                }
                Some(_) => {}
                None => self.doubt(
                    Class::Escape,
                    "takes a value that is not known until it runs",
                ),
            }
        }
    }

    pub fn mktemp(&mut self, arguments: &Arguments) {
        let temporary = self
            .line
            .context
            .temporary
            .first()
            .map_or("/tmp".into(), from_os);
        let template = arguments
            .operand_words()
            .next()
            .map_or(Some("tmp.XXXXXXXXXX"), known);
        let folder = match arguments.values("-p --tmpdir").last() {
            Some(folder) => known(folder),
            None if arguments.operands.is_empty() || arguments.has("-t --tmpdir") => {
                Some(&*temporary)
            }
            None => Some(""),
        };
        let (Some(folder), Some(template)) = (folder, template) else {
            return self.doubt(Class::Code, "writes a path that is not known until it runs");
        };
        // Two calls make two different files.
        let path = format!(
            "{}{}",
            from_os(&Path::new(folder).join(template)),
            self.line.parts.len()
        );
        let path = Word::Known(path);
        self.touch(&path, Use::Write);
        self.printed = self
            .only_path(&path)
            .filter(|_| path.as_written().starts_with('/'))
            .map_or(Printed::Unknown, Printed::Path);
    }

    pub fn pwd(&mut self) {
        if let Some([folder]) = self.folders() {
            self.printed = Printed::Path(folder.clone());
        }
    }

    pub fn cat(&mut self, arguments: &Arguments) {
        self.printed = match (&arguments.words[1..], self.part.effects.as_slice()) {
            ([], _) => self.input().printed,
            ([_], [crate::catalog::Effect::Read(file)]) if file.place != Place::Unknown => {
                Printed::File(file.path.clone())
            }
            _ => Printed::Unknown,
        };
    }
}
