//! Sorts a call's words into subcommands, flags and operands.

use std::borrow::Cow;

use super::entry::{Arity, Entry, Flag, Operands, Role, Style};
use super::pattern;
use crate::shell::{Unknown, Word};

pub struct Arguments<'w> {
    pub words: &'w [Word],
    /// The last subcommand that was named, or else the tool.
    pub entry: &'w Entry,
    pub parents: Vec<&'w Entry>,
    /// The indices of the program and its subcommands.
    pub head: Vec<usize>,
    pub flags: Vec<Given<'w>>,
    pub operands: Vec<usize>,
    /// How many operands stand before `--`.
    pub before_dashes: Option<usize>,
    /// The first flag that the entry does not list.
    pub unlisted: Option<usize>,
    /// Whether a flag was taken as safe only because of a lone `*`.
    pub has_unnamed_flags: bool,
    /// The first word that is not known yet and may turn out to be a flag.
    pub may_be_flag: Option<usize>,
}

pub struct Given<'w> {
    pub name: &'w str,
    pub index: usize,
    pub value: Option<Cow<'w, Word>>,
    /// The index of the word that holds the value.
    pub value_index: usize,
    pub role: Role,
    /// False if the word only may mean this flag, as a shortened one does.
    pub certain: bool,
    /// Whether it belongs to a parent alone.
    pub leading: bool,
}

impl<'w> Arguments<'w> {
    /// `may_be_flag` judges a word that is not [`Word::Known`].
    pub fn parse(
        tool: &'w Entry,
        words: &'w [Word],
        mut may_be_flag: impl FnMut(&Word) -> bool,
    ) -> Self {
        let mut parsed = Arguments::unparsed(tool, words);
        let mut flags_ended = false;
        let mut index = 1;
        while let Some(word) = words.get(index) {
            let first = index;
            let text = known_start(word);
            if flags_ended {
                parsed.operands.push(index);
                index += 1;
                continue;
            } else if text == "--" && matches!(word, Word::Known(_)) {
                parsed.before_dashes = Some(parsed.operands.len());
                flags_ended = true;
            } else if text.starts_with('-') && word.as_written() != "-" {
                index = parsed.flag(index, text);
                flags_ended = parsed.flags.last().is_some_and(|flag| flag.role == Role::Module);
            } else if index == 1 && tool.style == Style::Tar && !text.is_empty() {
                index = parsed.cluster(index, text, 0);
            } else if let Some(subcommand) = parsed.subcommand(word) {
                parsed.parents.push(std::mem::replace(&mut parsed.entry, subcommand));
                parsed.head.push(index);
            } else {
                flags_ended = parsed.next_operand_ends_flags();
                parsed.operands.push(index);
            }
            for (at, word) in words.iter().enumerate().take(index + 1).skip(first) {
                // The value of a flag is harmless as long as it stays one word.
                let one_value = (at > first || text.starts_with('-'))
                    && matches!(word, Word::Unknown(unknown) if !unknown.splits);
                if !matches!(word, Word::Known(_))
                    && !one_value
                    && parsed.may_be_flag.is_none()
                    && may_be_flag(word)
                {
                    parsed.may_be_flag = Some(at);
                }
            }
            index += 1;
        }
        parsed
    }

    /// For a tool whose handler reads the words itself.
    pub fn unparsed(tool: &'w Entry, words: &'w [Word]) -> Self {
        Arguments {
            words,
            entry: tool,
            parents: Vec::new(),
            head: vec![0],
            flags: Vec::new(),
            operands: Vec::new(),
            before_dashes: None,
            unlisted: None,
            has_unnamed_flags: false,
            may_be_flag: None,
        }
    }

    /// The entry and then its parents.
    pub fn entries(&self) -> impl Iterator<Item = &'w Entry> + '_ {
        std::iter::once(self.entry).chain(self.parents.iter().rev().copied())
    }

    /// The flags that have one of these space-separated names.
    pub fn given<'s>(&'s self, names: &'s str) -> impl Iterator<Item = &'s Given<'w>> {
        self.flags.iter().filter(move |flag| pattern::listed(names, flag.name))
    }

    pub fn has(&self, names: &str) -> bool {
        self.given(names).next().is_some()
    }

    pub fn values<'s>(&'s self, names: &'s str) -> impl Iterator<Item = &'s Word> {
        self.given(names).filter_map(|flag| flag.value.as_deref())
    }

    pub fn operand_words(&self) -> impl Iterator<Item = &'w Word> + '_ {
        self.operands.iter().map(|&index| &self.words[index])
    }

    /// The words from the operand at this position on, flags included.
    pub fn rest(&self, position: usize) -> &'w [Word] {
        self.operands.get(position).map_or(&[], |&index| &self.words[index..])
    }

    /// The subcommand at this depth, from 1, as it was typed.
    pub fn subcommand_name(&self, depth: usize) -> &'w str {
        self.head.get(depth).map_or("", |&index| self.words[index].as_written())
    }

    fn subcommand(&self, word: &Word) -> Option<&'w Entry> {
        let (Word::Known(name), []) = (word, self.operands.as_slice()) else {
            return None;
        };
        let names = |sub: &'w Entry| sub.names.iter().map(move |name| (name.as_str(), sub));
        pattern::best(self.entry.subcommands.iter().flat_map(names), name)
    }

    fn next_operand_ends_flags(&self) -> bool {
        let role = self.entry.operands.as_ref().and_then(|operands| {
            let position = self.operands.len().min(operands.repeats.unwrap_or(usize::MAX));
            Some((operands.roles.get(position)?, operands.repeats == Some(position)))
        });
        self.entry.style == Style::Posix
            || matches!(
                role,
                Some(
                    (Role::Command | Role::RemoteCommand | Role::Script, _)
                        | (Role::Shell | Role::RemoteShell, true)
                )
            )
    }

    fn exact(&self, name: &str) -> Option<&'w Flag> {
        self.entries().find_map(|entry| {
            let at = entry.flags.binary_search_by(|flag| flag.name.as_str().cmp(name));
            Some(&entry.flags[at.ok()?])
                .filter(|flag| !flag.leading || std::ptr::eq(entry, self.entry))
        })
    }

    fn by_pattern(&self, name: &str) -> Option<&'w Flag> {
        let mut patterns = self.entries().flat_map(|entry| &entry.flag_patterns);
        patterns.find(|flag| pattern::matches(&flag.name, name))
    }

    /// Reads the flag at `index`, and returns the index of the last word that it uses.
    fn flag(&mut self, index: usize, text: &'w str) -> usize {
        let whole = matches!(self.words[index], Word::Known(_));
        let (name, attached) = match text.split_once('=') {
            Some((name, _)) => (name, Some(name.len() + 1)),
            None => (text, None),
        };
        let long = text.starts_with("--") || self.entry.style == Style::Words;
        if (whole || attached.is_some()) && (long || name.len() > 2) {
            let other_spelling = || match name.strip_prefix("--") {
                _ if self.entry.style != Style::Words => None,
                Some(_) => self.exact(&name[1..]),
                None => self.exact(&format!("-{name}")),
            };
            if let Some(flag) = self.exact(name).or_else(other_spelling) {
                return self.take(flag, &flag.name, index, attached, index);
            }
            if let Some(flag) = self.by_pattern(name) {
                return self.take(flag, name, index, attached, index);
            }
        }
        if whole
            && text[1..].bytes().all(|byte| byte.is_ascii_digit())
            && self.exact("-#").is_some()
        {
            return index;
        }
        if !long {
            return self.cluster(index, text, 1);
        }
        // `-Ipath` among flags that are otherwise words.
        if let Some(flag) = text.get(..2).and_then(|short| self.exact(short))
            && flag.arity != Arity::None
            && !self.entry.any_flag
            && (flag.role != Role::Text || flag.name.as_bytes()[1].is_ascii_uppercase())
        {
            return self.take(flag, &flag.name, index, Some(2), index);
        }
        self.not_listed(index);
        let longer = self.entries().flat_map(|entry| &entry.flags);
        let longer: Vec<_> = longer
            .filter(|flag| name.starts_with("--") && !flag.leading && flag.name.starts_with(name))
            .collect();
        for flag in longer {
            let next = self.words.get(index + 1).filter(|_| flag.arity == Arity::One);
            let value = attached
                .map(|at| Cow::Owned(tail(&self.words[index], at)))
                .or(next.map(Cow::Borrowed));
            self.flags.push(Given {
                name: &flag.name,
                index,
                value,
                value_index: index,
                role: flag.role,
                certain: false,
                leading: flag.leading,
            });
        }
        index
    }

    /// Reads short flags from byte `from`. Without a dash, as in `tar cf`, all values follow.
    fn cluster(&mut self, index: usize, text: &'w str, from: usize) -> usize {
        let whole = matches!(self.words[index], Word::Known(_));
        let (mut last, mut certain) = (index, true);
        for (at, letter) in text.char_indices().skip(from) {
            let mut name = [b'-'; 5];
            let length = 1 + letter.encode_utf8(&mut name[1..]).len();
            let name = std::str::from_utf8(&name[..length]).unwrap_or_default();
            let Some(flag) = self.exact(name).or_else(|| self.by_pattern(name)) else {
                if !(letter.is_ascii_digit() && self.exact("-#").is_some()) {
                    self.not_listed(index);
                    certain = false;
                }
                continue;
            };
            let end = at + letter.len_utf8();
            let attached = flag.arity != Arity::None && from == 1 && (end < text.len() || !whole);
            // Many parsers read `-o=x` as `-o x`.
            let start = end + usize::from(text[end..].starts_with('=') && end + 1 < text.len());
            last = self.take(flag, &flag.name, index, attached.then_some(start), last);
            if let Some(given) = self.flags.last_mut() {
                given.certain &= certain;
            }
            if attached {
                return last;
            }
        }
        if !whole {
            self.may_be_flag.get_or_insert(index);
        }
        last
    }

    /// Records a flag. `attached` is the byte at which a value in the same word starts, and
    /// `last` is the last word that is already used.
    fn take(
        &mut self,
        flag: &'w Flag,
        name: &'w str,
        index: usize,
        attached: Option<usize>,
        last: usize,
    ) -> usize {
        let following = match (flag.arity, attached) {
            (Arity::One, None) | (Arity::Two, Some(_)) => 1,
            (Arity::Two, None) => 2,
            _ => 0,
        };
        let value_index = last + following;
        let value = match attached {
            _ if following > 0 => self.words.get(value_index).map(Cow::Borrowed),
            Some(at) => Some(Cow::Owned(tail(&self.words[index], at))),
            None => None,
        };
        // `--dry-run=false` is not `--dry-run`.
        let certain = flag.arity != Arity::None || attached.is_none();
        let value_index = value_index.min(self.words.len() - 1);
        self.flags.push(Given {
            name,
            index,
            value,
            value_index,
            role: flag.role,
            certain,
            leading: flag.leading,
        });
        value_index
    }

    fn not_listed(&mut self, index: usize) {
        self.has_unnamed_flags = true;
        let subcommand_may_follow = self.operands.is_empty() && !self.entry.subcommands.is_empty();
        let last_word = index + 1 == self.words.len();
        if !self.entry.any_flag || (subcommand_may_follow && !last_word) {
            self.unlisted.get_or_insert(index);
        }
    }
}

impl Operands {
    /// The role of the operand at `position` among `count`.
    pub fn role(&self, position: usize, count: usize) -> Option<Role> {
        let index = match self.repeats {
            Some(repeats) if position >= repeats => {
                let from_end = count - position;
                self.roles.len().saturating_sub(from_end).max(repeats)
            }
            _ => position,
        };
        self.roles.get(index).copied()
    }
}

/// What the word is certain to start with.
pub fn known_start(word: &Word) -> &str {
    match word {
        Word::Known(text) => text,
        Word::Glob(text) => &text[..text.find(['*', '?', '[', '\\']).unwrap_or(text.len())],
        Word::Unknown(unknown) => &unknown.prefix,
    }
}

pub fn known(word: &Word) -> Option<&str> {
    match word {
        Word::Known(text) => Some(text),
        _ => None,
    }
}

/// The word from byte `at` of its known start. A pattern such as `--include=*.go` matches no
/// file, so the tool gets it as it is written.
pub fn tail(word: &Word, at: usize) -> Word {
    match word {
        Word::Known(text) | Word::Glob(text) => Word::Known(text[at..].to_owned()),
        Word::Unknown(unknown) => {
            Word::Unknown(Unknown { prefix: unknown.prefix[at..].to_owned(), ..unknown.clone() })
        }
    }
}
