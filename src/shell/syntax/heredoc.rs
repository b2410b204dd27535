//! Heredocs, whose bodies come after the line that names them.

use std::rc::Rc;

use super::tokens::Lexer;
use super::words::Within;
use super::{AMBIGUOUS, Error, Piece, RawWord};

pub(super) struct Pending {
    /// The place in the table of words that waits for the body.
    slot: usize,
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

impl Lexer<'_, '_> {
    /// Returns the token that will stand for the body.
    pub(super) fn expect_heredoc(
        &mut self,
        word: &RawWord,
        strips_tabs: bool,
    ) -> Result<String, Error> {
        let mut delimiter = String::new();
        for piece in &word.pieces {
            match piece {
                Piece::Text(text) | Piece::Quoted(text) => delimiter.push_str(text),
                _ => return Err(AMBIGUOUS),
            }
        }
        if word.source().contains(['$', '\n']) {
            return Err(AMBIGUOUS);
        }
        let (slot, expands) = (self.words.table.len(), word.plain().is_some());
        self.heredocs.push(Pending { slot, delimiter, expands, strips_tabs });
        Ok(self.intern(RawWord::default()))
    }

    pub(super) fn heredoc_bodies(&mut self, in_substitution: bool) -> Result<(), Error> {
        for heredoc in std::mem::take(&mut self.heredocs) {
            let mut source = self.body(&heredoc, in_substitution)?;
            let pieces = match heredoc.expands {
                true => Lexer::new(&source, self.words, self.depth, self.dialect)
                    .pieces(Within::Heredoc)?,
                false => vec![Piece::Quoted(std::mem::take(&mut source))],
            };
            self.words.table[heredoc.slot].word = Rc::new(RawWord { source, pieces });
        }
        Ok(())
    }

    fn body(&mut self, heredoc: &Pending, in_substitution: bool) -> Result<String, Error> {
        let mut body = String::new();
        // Where the line began that backslashes are continuing.
        let mut continued: Option<usize> = None;
        for whole in self.rest().split_inclusive('\n') {
            self.at += whole.len();
            let strips = heredoc.strips_tabs && continued.is_none();
            let whole = if strips { whole.trim_start_matches('\t') } else { whole };
            let line = whole.strip_suffix('\n').unwrap_or(whole);
            let backslashes = line.bytes().rev().take_while(|&byte| byte == b'\\').count();
            if heredoc.expands && backslashes % 2 == 1 {
                continued.get_or_insert(body.len());
                body.push_str(&line[..line.len() - 1]);
                continue;
            }
            let start = continued.unwrap_or(body.len());
            body.push_str(line);
            let joined = &body[start..];
            let joined = if heredoc.strips_tabs { joined.trim_start_matches('\t') } else { joined };
            match joined.strip_prefix(&heredoc.delimiter) {
                Some("") if continued.is_none() => {
                    body.truncate(start);
                    break;
                }
                Some("") => return Err(AMBIGUOUS),
                // Within a substitution, bash ends the body at a line such as `EOF)`.
                Some(after) if in_substitution && after.contains(')') => return Err(AMBIGUOUS),
                _ => body.push('\n'),
            }
            continued = None;
        }
        Ok(body)
    }
}
