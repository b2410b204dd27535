//! Shell text to syntax trees.
//!
//! The grammar is brush-parser's, but the tokens are made here. Its own tokenizer and word parser
//! take exponential time on nested words, and read some text differently from the shells in ways
//! that hide a command: `( (cmd) )` as arithmetic, for one. Each word reaches the grammar as its
//! index in a [`Words`] table, so the only keywords it sees are those whose nesting was counted.

mod ansi;
mod dollar;
mod heredoc;
mod tokens;
mod words;

use std::rc::Rc;

use brush_parser::ast::Program;

pub use tokens::Lexer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Error {
    /// Why the text is not understood, as a phrase.
    Unreadable(&'static str),
    Nesting,
}

pub const INVALID: Error = Error::Unreadable("is not valid shell syntax");
const UNCLOSED: Error = Error::Unreadable("has a quote or bracket that is never closed");
const AMBIGUOUS: Error = Error::Unreadable("is read differently by different shells");

/// The words of every text that one plan has parsed.
pub struct Words {
    table: Vec<Entry>,
    /// How often `((` turned out not to start arithmetic, so that its text was read twice.
    rereads: usize,
}

struct Entry {
    word: Rc<RawWord>,
    /// The argument right after it. They share one token, as the grammar is slow over each.
    next: Option<usize>,
}

impl Default for Words {
    fn default() -> Words {
        Words { table: Vec::with_capacity(32), rereads: 0 }
    }
}

impl Words {
    /// The words that a token of a syntax tree stands for.
    pub fn get(&self, token: &str) -> impl Iterator<Item = Rc<RawWord>> + use<'_> {
        let first = token.parse().ok().and_then(|index: usize| self.table.get(index));
        std::iter::successors(first, |entry| self.table.get(entry.next?))
            .map(|entry| entry.word.clone())
    }

    fn add(&mut self, word: RawWord) -> usize {
        self.table.push(Entry { word: Rc::new(word), next: None });
        self.table.len() - 1
    }
}

/// A word before expansion.
#[derive(Default)]
pub struct RawWord {
    /// Empty for a plain word, which is its own source.
    source: String,
    pub pieces: Vec<Piece>,
}

#[derive(Clone)]
pub enum Piece {
    Text(String),
    Quoted(String),
    Expansion {
        kind: Rc<Expansion>,
        quoted: bool,
    },
    /// The `(a b)` of an array assignment.
    Array(Rc<[RawWord]>),
    /// A whole command, which stands where the grammar expects a program's name.
    Command(Rc<Construct>),
}

pub enum Expansion {
    Parameter(Parameter),
    Command(Program),
    /// `<(list)`, or `>(list)` if it is written to.
    Process {
        program: Program,
        written: bool,
    },
    Arithmetic(Vec<Piece>),
}

pub enum Construct {
    /// `((expression))`, or the head of a counting `for`.
    Arithmetic(Vec<Piece>),
    Test(Vec<TestItem>),
    /// A `case` within another, parsed apart: the grammar tries each level twice.
    Case(Program),
}

pub enum TestItem {
    Word(Rc<RawWord>),
    Operator(&'static str),
}

pub struct Parameter {
    pub name: String,
    pub braced: bool,
    pub subscript: Option<Subscript>,
    pub operation: Operation,
}

pub enum Subscript {
    /// `[@]`, or `[*]` if joined.
    All {
        joined: bool,
    },
    One(Vec<Piece>),
}

pub enum Operation {
    Value,
    Length,
    /// `${!name}`
    Indirect,
    /// `${!prefix*}` and `${!array[@]}`
    Names,
    /// `-`, `=`, `?` or `+`. With a colon before it, empty counts as unset.
    Fallback {
        sign: u8,
        colon: bool,
        word: Vec<Piece>,
    },
    /// `#`, `##`, `%` or `%%`
    Trim {
        end: bool,
        longest: bool,
        pattern: String,
    },
    Slice(Vec<Piece>),
    /// Any other change to the value, with the words that it expands.
    Rewrite(Vec<Piece>),
}

/// `name=value`, `name+=value` or `name[subscript]=value`.
pub struct RawAssignment {
    pub name: String,
    pub subscript: Option<Vec<Piece>>,
    pub append: bool,
    pub value: Vec<Piece>,
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.bytes().take_while(in_name).count()
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// Splits `subscript]=value` into the subscript, whether it appends, and the value.
pub fn split_subscript(pieces: &[Piece]) -> Option<(Vec<Piece>, bool, Vec<Piece>)> {
    pieces.iter().enumerate().find_map(|(index, piece)| {
        let Piece::Text(text) = piece else {
            return None;
        };
        let (inside, after) = text.split_once(']')?;
        let (append, value) = after_equals(after)?;
        let mut subscript = pieces[..index].to_vec();
        subscript.push(Piece::Text(inside.to_owned()));
        Some((subscript, append, starting_with(value, &pieces[index + 1..])))
    })
}

/// For `=value` or `+=value`: whether it appends, and the value.
pub fn after_equals(text: &str) -> Option<(bool, &str)> {
    let appended = text.strip_prefix("+=").map(|value| (true, value));
    appended.or_else(|| Some((false, text.strip_prefix('=')?)))
}

pub fn starting_with(text: &str, rest: &[Piece]) -> Vec<Piece> {
    let first = (!text.is_empty()).then(|| Piece::Text(text.to_owned()));
    first.into_iter().chain(rest.iter().cloned()).collect()
}

impl RawWord {
    /// The text of a word with no quotes or expansions.
    pub fn plain(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The unquoted text that the word starts with.
    pub fn head(&self) -> &str {
        match self.pieces.first() {
            Some(Piece::Text(text)) => text,
            _ => "",
        }
    }

    pub fn source(&self) -> &str {
        self.plain().unwrap_or(&self.source)
    }

    pub fn assignment(&self) -> Option<RawAssignment> {
        let (name, after) = self.head().split_at(name_length(self.head()));
        if name.is_empty() {
            return None;
        }
        let rest = &self.pieces[1..];
        let (subscript, append, value) = match after.strip_prefix('[') {
            Some(inside) => {
                let (subscript, append, value) = split_subscript(&starting_with(inside, rest))?;
                (Some(subscript), append, value)
            }
            None => {
                let (append, value) = after_equals(after)?;
                (None, append, starting_with(value, rest))
            }
        };
        let name = name.to_owned();
        Some(RawAssignment { name, subscript, append, value })
    }
}
