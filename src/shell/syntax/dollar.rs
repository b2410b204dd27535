//! Everything that starts with `$`.

use brush_parser::ast::Program;

use super::tokens::{End, Lexer};
use super::words::{Within, push_expansion, push_text};
use super::{AMBIGUOUS, Error, Expansion, Operation, Parameter, Piece, Subscript, UNCLOSED};
use super::{ansi, name_length};
use crate::shell::{Dialect, MAX_NESTING};

const BAD_PARAMETER: Error = Error::Unreadable("has a ${...} form that is not analysed");
const SPECIAL_PARAMETERS: &[u8] = b"@*#?-$!";
/// After `$name:`, zsh takes these for modifiers: `$dir:h` is the parent of `$dir`.
const ZSH_MODIFIERS: &[u8] = b"aAcefFghlpPqQrstuwWx&";

impl Lexer<'_, '_> {
    pub(super) fn dollar(&mut self, pieces: &mut Vec<Piece>, within: Within) -> Result<(), Error> {
        let quoted = within.is_quoted();
        self.at += 1;
        let any_shell = self.dialect == Dialect::Any;
        let kind = match self.rest().as_bytes() {
            [b'(', ..] => match self.double_parentheses()? {
                Some(expression) => Expansion::Arithmetic(expression),
                None => {
                    self.at += 1;
                    Expansion::Command(self.substitution()?)
                }
            },
            // To dash this is a dollar sign and a bracket, and the text goes on.
            [b'[', ..] if any_shell && !quoted => return Err(AMBIGUOUS),
            [b'[', ..] => Expansion::Arithmetic(self.square_brackets()?),
            [b'{', ..] => Expansion::Parameter(self.braced_parameter(quoted)?),
            [b'\'', ..] if !quoted => return self.ansi_quotes(pieces),
            [b'\'', ..] if matches!(within, Within::Braces { .. }) => {
                // Bash decodes these even within double quotes, and then expands the result.
                let mut decoded = Vec::new();
                self.ansi_quotes(&mut decoded)?;
                let is_inert = |text: &str| !text.contains(['$', '`', '\\', '"', '}', '(']);
                return match decoded.as_slice() {
                    [Piece::Quoted(text)] if is_inert(text) => {
                        push_text(pieces, text, true);
                        Ok(())
                    }
                    _ => Err(AMBIGUOUS),
                };
            }
            [b'"', ..] if !quoted => return self.double_quotes(pieces),
            [b'\\', b'\n', ..] => return Err(AMBIGUOUS),
            // zsh's `$=name` splits a value, and `$~name` takes it for a pattern that can run code.
            [b'=' | b'~' | b'^' | b'+' | b'#', next, ..]
                if any_shell && (next.is_ascii_alphanumeric() || b"_=~^@*".contains(next)) =>
            {
                return Err(AMBIGUOUS);
            }
            _ => match self.parameter_name(false) {
                Some(name) => Expansion::Parameter(self.bare_parameter(name)?),
                None => {
                    push_text(pieces, "$", quoted);
                    return Ok(());
                }
            },
        };
        push_expansion(pieces, kind, quoted);
        Ok(())
    }

    fn ansi_quotes(&mut self, pieces: &mut Vec<Piece>) -> Result<(), Error> {
        let body = &self.rest()[1..];
        let length = ansi::length(body).ok_or(UNCLOSED)?;
        // Dash ends the quotes at `\'`, and what follows can then be a command.
        if self.dialect == Dialect::Any && body[..length].contains('\'') {
            return Err(AMBIGUOUS);
        }
        push_text(pieces, &ansi::decode(&body[..length]).ok_or(AMBIGUOUS)?, true);
        self.at += length + 2;
        Ok(())
    }

    /// The commands after an opening parenthesis, up to and with the closing one.
    pub(super) fn substitution(&mut self) -> Result<Program, Error> {
        if self.rest().starts_with("\\\n")
            && self.rest().trim_start_matches("\\\n").starts_with('(')
        {
            return Err(AMBIGUOUS);
        }
        self.descend()?;
        let outer = std::mem::take(&mut self.heredocs);
        let program = self.program(End::Parenthesis)?;
        if !std::mem::replace(&mut self.heredocs, outer).is_empty() {
            return Err(AMBIGUOUS);
        }
        self.depth -= 1;
        Ok(program)
    }

    /// The expression of `((expression))`. Text such as `((a); b)` is left unread.
    pub(super) fn double_parentheses(&mut self) -> Result<Option<Vec<Piece>>, Error> {
        let start = self.at;
        if !self.eat("((") {
            return Ok(None);
        }
        let expression = self.enclosed(Within::Arithmetic { open: b'(', close: b')' })?;
        if self.eat(")") {
            return Ok(Some(expression));
        }
        self.words.rereads += 1;
        if self.words.rereads > MAX_NESTING {
            return Err(Error::Nesting);
        }
        self.at = start;
        Ok(None)
    }

    fn square_brackets(&mut self) -> Result<Vec<Piece>, Error> {
        self.at += 1;
        self.enclosed(Within::Arithmetic { open: b'[', close: b']' })
    }

    /// Reads one level deeper, up to and with the closing character.
    fn enclosed(&mut self, within: Within) -> Result<Vec<Piece>, Error> {
        self.descend()?;
        let pieces = self.pieces(within)?;
        self.at += 1;
        self.depth -= 1;
        Ok(pieces)
    }

    fn parameter_name(&mut self, braced: bool) -> Option<String> {
        let rest = self.rest();
        let length = match self.peek()? {
            b'0'..=b'9' if braced => rest.bytes().take_while(u8::is_ascii_digit).count(),
            byte if byte.is_ascii_digit() || SPECIAL_PARAMETERS.contains(&byte) => 1,
            _ => name_length(rest),
        };
        self.at += length;
        (length > 0).then(|| rest[..length].to_owned())
    }

    fn bare_parameter(&mut self, name: String) -> Result<Parameter, Error> {
        let joined = self.rest().trim_start_matches("\\\n");
        let goes_on = joined.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if goes_on && joined.len() < self.rest().len() {
            return Err(AMBIGUOUS);
        }
        // To zsh, `$name[i]` has a subscript, which is arithmetic.
        if let Some(inside) = joined.strip_prefix('[').filter(|_| self.dialect == Dialect::Any) {
            let length = inside.bytes().take(64).position(|byte| byte == b']').ok_or(AMBIGUOUS)?;
            let operation = Operation::Slice(vec![Piece::Quoted(inside[..length].to_owned())]);
            return match inside[..length].contains(['[', '(']) {
                true => Err(AMBIGUOUS),
                false => Ok(Parameter { name, braced: false, subscript: None, operation }),
            };
        }
        let differs_in_zsh = match joined.as_bytes() {
            [b':', modifier, ..] => ZSH_MODIFIERS.contains(modifier),

            [digit, ..] => digit.is_ascii_digit() && name.as_bytes()[0].is_ascii_digit(),
            [] => false,
        };
        let operation = match differs_in_zsh && self.dialect == Dialect::Any {
            true => Operation::Rewrite(Vec::new()),
            false => Operation::Value,
        };
        Ok(Parameter { name, braced: false, subscript: None, operation })
    }

    fn braced_parameter(&mut self, quoted: bool) -> Result<Parameter, Error> {
        self.at += 1;
        let sign = match self.rest().as_bytes() {
            [sign @ (b'#' | b'!'), next, ..] if *next != b'}' => Some(*sign),
            _ => None,
        };
        self.at += usize::from(sign.is_some());
        let name = self.parameter_name(true).ok_or(BAD_PARAMETER)?;
        let subscript = if self.eat("[@]") {
            Some(Subscript::All { joined: false })
        } else if self.eat("[*]") {
            Some(Subscript::All { joined: true })
        } else if self.peek() == Some(b'[') {
            Some(Subscript::One(self.square_brackets()?))
        } else {
            None
        };
        let lists = matches!(subscript, Some(Subscript::All { .. }));
        let operation = match sign {
            None => self.operation(quoted)?,
            Some(b'#') if self.eat("}") => Operation::Length,
            Some(b'!') if self.eat("*}") || self.eat("@}") || lists && self.eat("}") => {
                Operation::Names
            }
            Some(b'!') if subscript.is_none() && self.eat("}") => Operation::Indirect,
            Some(_) => return Err(BAD_PARAMETER),
        };
        Ok(Parameter { name, braced: true, subscript, operation })
    }

    fn operation(&mut self, quoted: bool) -> Result<Operation, Error> {
        let (length, rest) = match self.rest().as_bytes() {
            rest
            @ ([b':', b'-' | b'=' | b'?' | b'+', ..] | [b'#', b'#', ..] | [b'%', b'%', ..]) => {
                (2, rest)
            }
            // `@P` is missing, because it runs the substitutions in the value.
            rest @ [
                b'@',
                b'U' | b'u' | b'L' | b'Q' | b'E' | b'A' | b'a' | b'K' | b'k',
                b'}',
                ..,
            ] => (2, rest),
            rest @ [b'-' | b'=' | b'?' | b'+' | b'#' | b'%' | b'/' | b'^' | b',' | b':', ..] => {
                (1, rest)
            }
            _ => {
                return self.eat("}").then_some(Operation::Value).ok_or(BAD_PARAMETER);
            }
        };
        self.at += length;
        let operator = &rest[..length];
        let word = self.enclosed(Within::Braces { quoted: quoted || operator == b":" })?;
        Ok(match *operator {
            [b':'] => Operation::Slice(word),
            [.., sign @ (b'-' | b'=' | b'?' | b'+')] => {
                Operation::Fallback { sign, colon: length == 2, word }
            }
            [sign @ (b'#' | b'%'), ..] => {
                // Double quotes around the whole leave the pattern's `*` active.
                let source = &rest[length..rest.len() - self.rest().len() - 1];
                let is_bare = !source.iter().any(|byte| b"\\'\"$`".contains(byte));
                match word.as_slice() {
                    [Piece::Text(text) | Piece::Quoted(text)] if is_bare => Operation::Trim {
                        end: sign == b'%',
                        longest: length == 2,
                        pattern: text.clone(),
                    },
                    _ => Operation::Rewrite(word),
                }
            }
            _ => Operation::Rewrite(word),
        })
    }
}
