//! Words: quotes, escapes and where a word ends.

use std::rc::Rc;

use super::tokens::{End, Lexer};
use super::{AMBIGUOUS, Error, Expansion, INVALID, Piece, RawWord, UNCLOSED};
use super::{after_equals, name_length};
use crate::shell::MAX_NESTING;

/// What surrounds the text that is being read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Within {
    Word,
    DoubleQuotes,
    Heredoc,
    /// The word of `${name:-word}` and the like.
    Braces {
        quoted: bool,
    },
    /// An expression that `close` ends, unless it pairs with an `open`.
    Arithmetic {
        open: u8,
        close: u8,
    },
}

impl Within {
    pub(super) fn is_quoted(self) -> bool {
        !matches!(self, Within::Word | Within::Braces { quoted: false })
    }

    fn is_special(self, byte: u8) -> bool {
        matches!(byte, b'\\' | b'$' | b'`')
            || match self {
                Within::Word => matches!(
                    byte,
                    b' ' | b'\t'
                        | b'\n'
                        | b';'
                        | b'&'
                        | b'|'
                        | b'('
                        | b')'
                        | b'<'
                        | b'>'
                        | b'\''
                        | b'"'
                ),
                Within::DoubleQuotes => byte == b'"',
                Within::Heredoc => false,
                Within::Braces { .. } => b"}<>'\"".contains(&byte),
                Within::Arithmetic { open, close } => [open, close, b'\'', b'"'].contains(&byte),
            }
    }

    fn escapes(self, c: char) -> bool {
        match self {
            Within::Word | Within::Braces { quoted: false } => true,
            Within::Heredoc => "$`\\".contains(c),
            Within::DoubleQuotes | Within::Arithmetic { .. } => "$`\\\"".contains(c),
            Within::Braces { quoted: true } => "$`\\\"}".contains(c),
        }
    }
}

pub(super) fn push_text(pieces: &mut Vec<Piece>, text: &str, quoted: bool) {
    match (pieces.last_mut(), quoted) {
        (Some(Piece::Text(last)), false) | (Some(Piece::Quoted(last)), true) => last.push_str(text),
        (_, false) => pieces.push(Piece::Text(text.to_owned())),
        (_, true) => pieces.push(Piece::Quoted(text.to_owned())),
    }
}

pub(super) fn push_expansion(pieces: &mut Vec<Piece>, kind: Expansion, quoted: bool) {
    pieces.push(Piece::Expansion { kind: Rc::new(kind), quoted });
}

impl Lexer<'_, '_> {
    pub(super) fn word(&mut self) -> Result<RawWord, Error> {
        let start = self.at;
        let pieces = self.pieces(Within::Word)?;
        let mut word = RawWord { source: String::new(), pieces };
        if word.pieces.is_empty() {
            return Err(INVALID);
        }
        if self.peek() == Some(b'(') && word.plain().is_some_and(opens_array) {
            word.pieces.push(self.array()?);
        }
        if word.plain().is_none() {
            word.source = self.text[start..self.at].to_owned();
        }
        Ok(word)
    }

    fn array(&mut self) -> Result<Piece, Error> {
        self.at += 1;
        self.descend()?;
        let mut elements = Vec::new();
        loop {
            self.skip_blanks_and_comment();
            if self.eat(")") {
                break;
            }
            if !(self.heredocs.is_empty() && self.eat("\n")) {
                elements.push(self.word()?);
            }
        }
        self.depth -= 1;
        // Bash takes `a=(b)c` for a string.
        match self.peek() {
            None | Some(b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b')') => {
                Ok(Piece::Array(elements.into()))
            }
            Some(_) => Err(AMBIGUOUS),
        }
    }

    pub(super) fn at_process(&self) -> bool {
        matches!(self.rest().as_bytes(), [b'<' | b'>', b'(', ..])
    }

    /// Reads up to the character that ends `within`, and leaves that.
    pub(super) fn pieces(&mut self, within: Within) -> Result<Vec<Piece>, Error> {
        let mut pieces = Vec::with_capacity(1);
        self.read_into(&mut pieces, within)?;
        Ok(pieces)
    }

    fn read_into(&mut self, pieces: &mut Vec<Piece>, within: Within) -> Result<(), Error> {
        let quoted = within.is_quoted();
        let mut brackets = 0_usize;
        let mut in_apostrophes = false;
        loop {
            let rest = self.rest();
            let length = rest.bytes().take_while(|&byte| !within.is_special(byte)).count();
            if length > 0 {
                push_text(pieces, &rest[..length], quoted);
                self.at += length;
            }
            let Some(byte) = self.peek() else {
                let may_end = matches!(within, Within::Word | Within::Heredoc);
                return if may_end { Ok(()) } else { Err(UNCLOSED) };
            };
            // Here apostrophes quote nothing, but bash skips what they hold to find the end.
            if in_apostrophes && !matches!(byte, b'\'' | b'<' | b'>') {
                return Err(AMBIGUOUS);
            }
            match (byte, within) {
                // Bash keeps or drops a backslash at the very end, by what came before.
                (b'\\', Within::Word) if self.rest().len() == 1 => return Err(AMBIGUOUS),
                (b'\\', _) => self.escape(pieces, within),
                (b'$', _) => self.dollar(pieces, within)?,
                (b'`', _) => push_expansion(pieces, self.backquotes(within)?, quoted),
                (b'"', Within::DoubleQuotes) | (b'}', Within::Braces { .. }) => return Ok(()),
                (b'"', _) => self.double_quotes(pieces)?,
                (b'\'', _) if !quoted => {
                    let (text, _) = self.rest()[1..].split_once('\'').ok_or(UNCLOSED)?;
                    push_text(pieces, text, true);
                    self.at += text.len() + 2;
                }
                _ if self.at_process() => {
                    self.at += 2;
                    let (program, written) = (self.substitution()?, byte == b'>');
                    // Bash puts no path in the place of an empty one.
                    if program.complete_commands.is_empty() {
                        return Err(AMBIGUOUS);
                    }
                    push_expansion(pieces, Expansion::Process { program, written }, true);
                }
                (_, Within::Word) => return Ok(()),
                _ => {
                    in_apostrophes ^= byte == b'\'';
                    if let Within::Arithmetic { open, close } = within {
                        if byte == close && brackets == 0 {
                            return Ok(());
                        }
                        brackets =
                            brackets + usize::from(byte == open) - usize::from(byte == close);
                        if self.depth + brackets > MAX_NESTING {
                            return Err(Error::Nesting);
                        }
                    }
                    push_text(pieces, &self.rest()[..1], quoted);
                    self.at += 1;
                }
            }
        }
    }

    fn escape(&mut self, pieces: &mut Vec<Piece>, within: Within) {
        self.at += 1;
        match self.rest().chars().next() {
            Some('\n') => self.at += 1,
            Some(c) if within.escapes(c) => {
                push_text(pieces, &self.rest()[..c.len_utf8()], true);
                self.at += c.len_utf8();
            }
            Some('\'') => {
                push_text(pieces, "\\'", true);
                self.at += 1;
            }
            _ => push_text(pieces, "\\", true),
        }
    }

    pub(super) fn double_quotes(&mut self, pieces: &mut Vec<Piece>) -> Result<(), Error> {
        self.at += 1;
        if self.peek() == Some(b'"') {
            push_text(pieces, "", true);
        }
        self.read_into(pieces, Within::DoubleQuotes)?;
        self.at += 1;
        Ok(())
    }

    fn backquotes(&mut self, within: Within) -> Result<Expansion, Error> {
        let mut text = String::new();
        let mut chars = self.rest()[1..].chars();
        loop {
            match chars.next().ok_or(UNCLOSED)? {
                '`' => break,
                '\\' => match chars.next().ok_or(UNCLOSED)? {
                    '\n' => {}
                    c @ ('$' | '`' | '\\') => text.push(c),
                    '"' if within == Within::DoubleQuotes => text.push('"'),
                    '"' if within.is_quoted() => return Err(AMBIGUOUS),
                    c => text.extend(['\\', c]),
                },
                c => text.push(c),
            }
        }
        self.at = self.text.len() - chars.as_str().len();
        let mut inner = Lexer::new(&text, self.words, self.depth, self.dialect);
        inner.descend()?;
        Ok(Expansion::Command(inner.program(End::Text)?))
    }
}

fn opens_array(word: &str) -> bool {
    let (name, after) = word.split_at(name_length(word));
    !name.is_empty() && after_equals(after).is_some_and(|(_, value)| value.is_empty())
}
