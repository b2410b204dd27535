//! What is known about a step's output, for the steps that take it as input or as arguments.

use std::borrow::Cow;
use std::path::PathBuf;
use std::rc::Rc;

use super::arguments::known_start;
use super::call::Call;
use super::line::Line;
use super::walk::Filter;
use crate::shell::{Cwd, Unknown, Word};
use crate::text::from_os;

/// Where standard input comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Inherited,
    /// From this one of the line's outputs, or from several.
    Pipe(Option<usize>),
    /// A redirection, with what it holds as one of the line's outputs.
    File(usize),
}

#[derive(Clone, Default)]
pub struct Output {
    pub printed: Printed,
    pub downloaded: bool,
}

#[derive(Clone, Default)]
pub enum Printed {
    #[default]
    Unknown,
    /// Numbers, hashes or other names that are never flags.
    Name,
    Text(Rc<str>),
    /// One absolute path, as `pwd` and `mktemp` print.
    Path(PathBuf),
    /// The content of this file.
    File(PathBuf),
    Listing(Rc<Listing>),
    /// Files as git has them, which lack any unsaved work.
    Committed,
}

/// The names of some of the files below some folders, as `find` prints them.
#[derive(Clone)]
pub struct Listing {
    pub cwd: Cwd,
    pub roots: Vec<Word>,
    pub filter: Filter,
    /// Whether it may name folders too.
    pub has_folders: bool,
    /// Whether it names all that is there.
    pub everything: bool,
}

impl Printed {
    /// What is still known once lines have been dropped or reordered.
    pub fn some_lines(self) -> Printed {
        match self {
            Printed::Name | Printed::Listing(_) => self,
            _ => Printed::Unknown,
        }
    }
}

impl Output {
    pub fn text(text: String) -> Output {
        Output { printed: Printed::Text(text.into()), downloaded: false }
    }
}

impl Line<'_> {
    pub fn output_of(&self, word: &Word) -> Option<&Output> {
        match word {
            Word::Unknown(unknown) => self.outputs.get(unknown.producer?),
            _ => None,
        }
    }

    pub fn is_downloaded(&self, word: &Word) -> bool {
        match self.output_of(word) {
            Some(output) => output.downloaded,
            None => matches!(word, Word::Unknown(_)) && self.has_downloaded,
        }
    }

    pub fn add_output(&mut self, output: Output) -> usize {
        self.outputs.push(output);
        self.outputs.len() - 1
    }

    /// The word with a stand-in for a number, or with the one path that its producer prints.
    pub fn settle<'w>(&self, word: &'w Word) -> Cow<'w, Word> {
        let Word::Unknown(Unknown { prefix, suffix, numeric, splits, .. }) = word else {
            return Cow::Borrowed(word);
        };
        let text = match self.output_of(word).map(|output| &output.printed) {
            _ if *numeric => format!("{prefix}0{suffix}"),
            Some(Printed::Path(path)) => format!("{prefix}{}{suffix}", from_os(path)),
            _ => return Cow::Borrowed(word),
        };
        match text.contains(['*', '?', '[', ' ', '\t', '\n']) && *splits {
            true => Cow::Borrowed(word),
            false => Cow::Owned(Word::Known(text)),
        }
    }
}

impl Call<'_, '_> {
    /// What arrives on standard input.
    pub fn input(&self) -> Output {
        let line = &self.line;
        match self.scope.input {
            Input::Pipe(Some(step)) | Input::File(step) => match &line.outputs[step] {
                Output { printed: Printed::Text(text), .. }
                    if line.files.spend_bytes(text.len()).is_none() =>
                {
                    Output::default()
                }
                output => output.clone(),
            },
            Input::Pipe(None) => Output { downloaded: line.has_downloaded, ..Output::default() },
            Input::Inherited => Output::default(),
        }
    }

    /// What reading the file gives.
    pub fn content_of(&self, file: &Word) -> Output {
        match self.only_path(file) {
            Some(path) if !known_start(file).starts_with("/dev/fd/") => {
                Output { printed: Printed::File(path), downloaded: false }
            }
            _ => Output { downloaded: self.line.has_downloaded, ..Output::default() },
        }
    }

    /// The files that the word stands for, if it is the whole output of a step that lists files.
    pub fn listing(&self, word: &Word) -> Option<Rc<Listing>> {
        match (word, &self.line.output_of(word)?.printed) {
            (Word::Unknown(Unknown { prefix, suffix, .. }), Printed::Listing(listing))
                if prefix.is_empty() && suffix.is_empty() && listing.cwd == self.scope.cwd =>
            {
                Some(listing.clone())
            }
            _ => None,
        }
    }

    /// Whether a word that is not known yet may give the program a flag.
    pub fn may_be_flag(&self, word: &Word) -> bool {
        let start = known_start(word);
        match word {
            Word::Known(_) => false,
            Word::Glob(pattern) if start.is_empty() => {
                let first = pattern.split('/').next().unwrap_or_default();
                let dashed = |folder: &PathBuf| {
                    let paths = self.line.files.expand(folder, first);
                    paths.is_none_or(|paths| {
                        paths
                            .iter()
                            .filter_map(|path| path.file_name())
                            .any(|name| from_os(name).starts_with('-'))
                    })
                };
                self.folders().is_none_or(|folders| folders.iter().any(dashed))
            }
            Word::Glob(_) => false,
            Word::Unknown(unknown) => match self.line.output_of(word).map(|output| &output.printed)
            {
                Some(Printed::Name) => unknown.suffix.contains(" -"),
                // Odd names are noticed when the listing is walked.
                Some(Printed::Listing(_)) => false,
                _ => unknown.splits || start.is_empty(),
            },
        }
    }

    /// A word that stands for each file of the listing.
    pub fn word_for(&mut self, printed: Printed, source: &str, splits: bool) -> Word {
        let producer = Some(self.line.add_output(Output { printed, downloaded: false }));
        Word::Unknown(Unknown { source: source.to_owned(), splits, producer, ..Unknown::default() })
    }
}
