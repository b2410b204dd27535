//! From the expanded chunks of a word to arguments: splitting, patterns and quote removal.

use super::value::{Hole, Value, is_digits};

const BLANKS: [char; 3] = [' ', '\t', '\n'];
const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Debug, Clone)]
pub enum Chunk {
    /// Unquoted text of the word itself: a pattern, but never split.
    Bare(String),
    Quoted(Value),
    /// The result of an unquoted expansion.
    Unquoted(Value),
    /// The gap between two elements of `"$@"`.
    Gap,
}

/// What happens to the results of unquoted expansions.
#[derive(Clone, Copy, PartialEq)]
pub enum Splitting {
    AtBlanks,
    /// `IFS` was changed.
    Unknown,
    /// As in zsh.
    Never,
}

#[derive(Default)]
struct Field {
    /// The text before the hole, if there is one.
    text: String,
    /// All the known text as a pattern.
    pattern: String,
    /// Where in `text` the first wildcard is.
    wildcard: Option<usize>,
    globs: bool,
    in_brackets: bool,
    /// `pattern` cannot express what the shell would match.
    inexact: bool,
    hole: Option<Hole>,
    started: bool,
    /// It holds the unquoted name of a file, in which a blank can start any other word.
    spills: bool,
}

impl Field {
    fn append(&mut self, text: &str) {
        self.started = true;
        match &mut self.hole {
            Some(hole) => hole.word.suffix.push_str(text),
            None => self.text.push_str(text),
        }
    }

    fn literal(&mut self, text: &str) {
        self.inexact |= self.in_brackets && text.contains(['!', '^', '-', ']']);
        for part in text.split_inclusive(['*', '?', '[', '\\']) {
            match part.strip_suffix(['*', '?', '[', '\\']) {
                Some(before) => self.pattern.extend([before, "\\", &part[before.len()..]]),
                None => self.pattern.push_str(part),
            }
        }
        self.append(text);
    }

    fn active(&mut self, text: &str) {
        if let (Some(offset), None) = (text.find(WILDCARDS), &self.hole) {
            self.wildcard.get_or_insert(self.text.len() + offset);
        }
        for byte in text.bytes() {
            self.globs |= matches!(byte, b'*' | b'?') || self.in_brackets && byte == b']';
            self.in_brackets = byte == b'[' || self.in_brackets && byte != b']';
            self.inexact |= byte == b'\\';
        }
        self.pattern.push_str(text);
        self.append(text);
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Known(text) => self.literal(text),
            Value::Glob(pattern) => {
                if self.hole.is_none() {
                    self.wildcard.get_or_insert(self.text.len() + value.prefix().len());
                }
                self.globs = true;
                self.pattern.push_str(pattern);
                self.append(pattern);
            }
            Value::Hole(hole) => self.unknown(Hole::clone(hole)),
        }
    }

    fn unknown(&mut self, mut new: Hole) {
        self.literal(&std::mem::take(&mut new.word.prefix));
        let Some(hole) = &mut self.hole else {
            self.hole = Some(new);
            return;
        };
        hole.word.splits |= new.word.splits;
        hole.inert &= hole.word.numeric && new.word.numeric;
        hole.hold(&new.variables);
        let may_change_folder = new.optional && hole.word.suffix.contains('/');
        if new.word.numeric && !new.word.splits && !may_change_folder {
            hole.word.suffix.extend(["0", &new.word.suffix]);
        } else {
            hole.blur();
        }
    }

    fn finish(mut self) -> Value {
        let mut hole = match self.hole {
            Some(hole) => hole,
            None if !self.globs => return Value::Known(self.text),
            None if !self.inexact => return Value::Glob(self.pattern),
            None => Hole::default(),
        };
        hole.inert &= is_digits(&self.text) && is_digits(&hole.word.suffix);
        if self.globs || self.in_brackets {
            hole.word.splits = true;
            self.text.truncate(self.wildcard.unwrap_or(self.text.len()));
            // A pattern that starts with a dot can match `..`.
            if self.wildcard.is_some() || hole.word.numeric || hole.word.suffix.contains("/.") {
                hole.blur();
            }
        }
        let is_numeric =
            hole.word.numeric && (!hole.optional || can_spare(&self.text, &hole.word.suffix));
        if hole.word.producer.is_none() && !is_numeric {
            hole.blur();
        }
        hole.word.prefix = self.text;
        hole.into()
    }
}

/// Whether a word is much the same without the number between these, as `/tmp/run-7.log` is.
fn can_spare(before: &str, after: &str) -> bool {
    let stem = before.strip_suffix(['-', '_', '.']);
    let is_tag = stem.is_some_and(|stem| stem.ends_with(char::is_alphanumeric))
        && !after.starts_with(char::is_alphabetic);
    is_tag || is_digits(before) && is_digits(after)
}

/// An unknown value after the shell has split it and matched it against files.
fn unquoted(hole: &Hole) -> Hole {
    let mut hole = hole.clone();
    let is_active = |c: char| BLANKS.contains(&c) || WILDCARDS.contains(&c);
    if hole.word.prefix.contains(is_active) || hole.word.suffix.contains(is_active) {
        let length = hole.word.prefix.find(is_active);
        hole.word.prefix.truncate(length.unwrap_or(hole.word.prefix.len()));
        hole.blur();
    }
    hole.word.splits |= !hole.word.numeric;
    hole
}

/// Appends the arguments that one word becomes.
pub fn split(chunks: &[Chunk], splitting: Splitting, fields: &mut Vec<Value>) {
    let is_alone = !chunks.iter().any(|chunk| matches!(chunk, Chunk::Bare(_)));
    let mut field = Field::default();
    let mut end = |field: &mut Field| {
        if field.started {
            let spilled = field.spills.then(|| Value::unknown().several());
            fields.push(std::mem::take(field).finish());
            fields.extend(spilled);
        }
    };
    for chunk in chunks {
        match chunk {
            Chunk::Bare(text) => field.active(text),
            Chunk::Gap => end(&mut field),
            Chunk::Quoted(value) => field.value(value),
            Chunk::Unquoted(Value::Known(text)) if text.is_empty() => {}
            Chunk::Unquoted(value) => match (value, splitting) {
                (_, Splitting::Unknown) => field.value(&Value::derived([value]).several()),
                (_, Splitting::Never) => field.value(value),
                (Value::Known(text), _) => {
                    for (index, part) in text.split(BLANKS).enumerate() {
                        if index > 0 {
                            end(&mut field);
                        }
                        if !part.is_empty() {
                            field.active(part);
                        }
                    }
                }
                (Value::Glob(_), _) => {
                    field.value(value);
                    field.spills = true;
                }
                (Value::Hole(hole), _) => {
                    let mut hole = unquoted(hole);
                    // A missing number leaves no word at all, unless something else is in it.

                    hole.word.splits |= hole.optional && hole.word.prefix.is_empty() && is_alone;
                    field.unknown(hole);
                }
            },
        }
    }
    end(&mut field);
}

/// The one string that a word becomes where it is neither split nor a pattern.
pub fn concatenate(chunks: &[Chunk]) -> Value {
    if let [Chunk::Quoted(value @ Value::Known(_))] = chunks {
        return value.clone();
    }
    let mut field = Field::default();
    for chunk in chunks {
        match chunk {
            Chunk::Bare(text) => field.literal(text),
            Chunk::Gap => field.literal(" "),
            Chunk::Quoted(value) | Chunk::Unquoted(value) => match value {
                Value::Hole(hole) if hole.word.splits => field.value(&Value::derived([value])),
                _ => field.value(value),
            },
        }
    }
    let mut value = field.finish();
    if let Value::Hole(hole) = &mut value {
        hole.word.splits = false;
    }
    value
}
