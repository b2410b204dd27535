//! Expands words, and plans the commands within them.

use brush_parser::ast::{Program, SeparatorOperator};

use super::assign::folder_value;
use super::parameter::may_list;
use super::{Walked, Walker};
use crate::shell::fields::{self, Chunk, Splitting};
use crate::shell::state::State;
use crate::shell::syntax::{Expansion, Piece, RawWord, name_length};
use crate::shell::value::{Hole, Value};
use crate::shell::{Invocation, Stdin, Step, Unknown, braces};

impl Walker<'_> {
    /// Appends the arguments that a word becomes. Returns what zsh makes of it, if that is a path
    /// which the other shells would split.
    pub(super) fn arguments(
        &mut self,
        word: &RawWord,
        state: &mut State,
        values: &mut Vec<Value>,
    ) -> Walked<Option<Vec<Value>>> {
        let literal = match word.pieces.as_slice() {
            [Piece::Text(text)] if !text.starts_with('=') => Some(text).filter(|text| {
                !text.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'{' | b'~'))
            }),
            [Piece::Quoted(text)] => Some(text),
            _ => None,
        };
        if let Some(text) = literal {
            self.spend(4 + text.len())?;
            values.push(Value::known(text));
            return Ok(None);
        }
        let first = values.len();
        let mut unsplit = None;
        if !braces::may_expand(&word.pieces) {
            unsplit = self.fields(&word.pieces, state, values)?;
        } else if let Some(words) = braces::expand(&word.pieces).filter(|_| !may_list(&word.pieces))
        {
            for (pieces, stands_for_several) in words {
                self.fields(&pieces, state, values)?;
                if stands_for_several && let Some(last) = values.pop() {
                    values.push(last.several());
                }
            }
        } else {
            self.spend(braces::MAX_ATOMS / 16)?;
            self.opaque(
                word.source(),
                "has braces that expand to too much, or differently in different shells",
            );
            values.push(self.string(&word.pieces, state)?);
        }
        for value in &mut values[first..] {
            *value = self.labelled(std::mem::replace(value, Value::EMPTY), word.source())?;
        }
        Ok(unsplit)
    }

    fn fields(
        &mut self,
        pieces: &[Piece],
        state: &mut State,
        values: &mut Vec<Value>,
    ) -> Walked<Option<Vec<Value>>> {
        // Bash takes a tilde after `name=` for a home even in an argument.
        let assigns = matches!(pieces.first(), Some(Piece::Text(text)) if name_length(text) > 0 && text[name_length(text)..].starts_with('='));
        let mut chunks = self.chunks(pieces, assigns, state)?;
        // zsh puts the path of a program in the place of `=program`.
        if let Some(Chunk::Bare(text)) = chunks.first()
            && let Some(name) = text.strip_prefix('=')
            && (name.starts_with(|c: char| c.is_alphanumeric() || "/._".contains(c))
                || name.is_empty() && chunks.len() > 1)
            && self.any_shell()
        {
            chunks.insert(0, Chunk::Quoted(Value::unknown()));
        }
        let is_split = chunks.iter().any(|chunk| matches!(chunk, Chunk::Unquoted(_)));
        let splitting = if !is_split || self.splits_at_blanks(state) {
            Splitting::AtBlanks
        } else {
            Splitting::Unknown
        };
        let first = values.len();
        fields::split(&chunks, splitting, values);
        self.spend(2 * (values.len() - first))?;
        if !(is_split && self.any_shell() && values.len() > first + 1) {
            return Ok(None);
        }
        let mut unsplit = Vec::new();
        fields::split(&chunks, Splitting::Never, &mut unsplit);
        let is_path =
            matches!(unsplit.as_slice(), [Value::Known(text)] if text.starts_with(['/', '.']));
        Ok(is_path.then_some(unsplit))
    }

    pub(super) fn splits_at_blanks(&self, state: &State) -> bool {
        let is_default = |_| state.get("IFS").first().text() == Some(" \t\n");
        self.is_tracked("IFS") && state.variables.get("IFS").is_none_or(is_default)
    }

    /// The one string that a word becomes where it is neither split nor a pattern.
    pub(super) fn string(&mut self, pieces: &[Piece], state: &mut State) -> Walked<Value> {
        Ok(fields::concatenate(&self.chunks(pieces, false, state)?))
    }

    /// Notes how an unknown value was written.
    pub(super) fn labelled(&mut self, mut value: Value, source: &str) -> Walked<Value> {
        if let Value::Hole(hole) = &mut value {
            // Words within words repeat their text at each level, so copying counts for less.
            self.spend(source.len() / 16)?;
            source.clone_into(&mut hole.word.source);
        }
        Ok(value)
    }

    /// In an assignment, a tilde also counts after `=` and `:`.
    pub(super) fn chunks(
        &mut self,
        pieces: &[Piece],
        assigns: bool,
        state: &mut State,
    ) -> Walked<Vec<Chunk>> {
        let mut chunks = Vec::with_capacity(pieces.len());
        for (index, piece) in pieces.iter().enumerate() {
            let first = chunks.len();
            match piece {
                Piece::Text(text) => {
                    let place =
                        TextPlace { first: index == 0, last: index + 1 == pieces.len(), assigns };
                    self.tildes(text, place, state, &mut chunks);
                }
                Piece::Quoted(text) => chunks.push(Chunk::Quoted(Value::known(text))),
                Piece::Expansion { kind, quoted } => {
                    self.nested(|walker| walker.expansion(kind, *quoted, state, &mut chunks))?;
                }
                Piece::Array(_) | Piece::Command(_) => {
                    self.opaque("(", "is a parenthesis out of place")
                }
            }
            let size = |chunk: &Chunk| match chunk {
                Chunk::Bare(text) => text.len(),
                Chunk::Quoted(value) | Chunk::Unquoted(value) => value.size(),
                Chunk::Gap => 1,
            };
            self.spend(2 + chunks[first..].iter().map(size).sum::<usize>())?;
        }
        Ok(chunks)
    }

    fn tildes(&self, text: &str, place: TextPlace, state: &State, chunks: &mut Vec<Chunk>) {
        let (mut done, name_end) = (0, name_length(text));
        for (at, _) in text.match_indices('~') {
            let follows_separator = place.assigns
                && (text[..at].ends_with(':')
                    || place.first && text[..at].ends_with('=') && name_end + 1 == at);
            if at < done || !(at == 0 && place.first || follows_separator) {
                continue;
            }
            let after = &text[at + 1..];
            let length = after.find(|c| c == '/' || c == ':' && place.assigns);
            let home = match &after[..length.unwrap_or(after.len())] {
                // Quotes or expansions in the name keep the tilde in bash, but not in zsh.
                _ if length.is_none() && !place.last => Value::unknown(),
                "" => self.variable("HOME", state).first(),
                "+" => self.variable("PWD", state).first(),
                "-" => self.variable("OLDPWD", state).first(),
                _ => Value::unknown(),
            };
            if at > done {
                chunks.push(Chunk::Bare(text[done..at].to_owned()));
            }
            // Without `HOME`, the shell looks the home up.
            chunks.push(Chunk::Quoted(if home == Value::EMPTY { Value::unknown() } else { home }));
            done = at + 1 + length.unwrap_or(after.len());
        }
        if done < text.len() {
            chunks.push(Chunk::Bare(text[done..].to_owned()));
        }
    }

    fn expansion(
        &mut self,
        kind: &Expansion,
        quoted: bool,
        state: &mut State,
        chunks: &mut Vec<Chunk>,
    ) -> Walked<()> {
        let value = match kind {
            Expansion::Parameter(parameter) => {
                return self.parameter(parameter, quoted, state, chunks);
            }
            Expansion::Arithmetic(expression) => {
                self.arithmetic(expression, "$((...))", state)?;
                Value::number()
            }
            Expansion::Command(program) => {
                let pitfalls = self.pitfalls;
                let producer = self.substitute(program, false, state)?;
                let value =
                    producer.map_or_else(Value::unknown, |step| self.printed(step, quoted, state));
                match value {
                    _ if pitfalls == self.pitfalls => value,
                    _ if value.splits() => value,
                    _ if value.is_number() => Value::optional_number(),
                    _ => value.join(&Value::EMPTY),
                }
            }
            Expansion::Process { program, written } => {
                self.unordered = true;
                self.substitute(program, *written, state)?;
                let word =
                    Unknown { prefix: "/dev/fd/".to_owned(), numeric: true, ..Unknown::default() };
                Hole { word, ..Hole::default() }.into()
            }
        };
        chunks.push(if quoted { Chunk::Quoted(value) } else { Chunk::Unquoted(value) });
        Ok(())
    }

    /// Plans a substitution. Returns the step that prints all of its output, if there is one.
    pub(super) fn substitute(
        &mut self,
        program: &Program,
        written: bool,
        state: &State,
    ) -> Walked<Option<usize>> {
        let mut inner = state.clone();
        inner.exits_on_error = false;
        self.printer = None;
        self.subshell(|walker| {
            walker.context.stdin =
                if written { Stdin::Pipe(None) } else { walker.context.stdin.shared() };
            walker.context.is_piped = false;
            walker.program(program, inner.into())
        })?;
        let is_one_pipeline = match program.complete_commands.as_slice() {
            [list] => {
                matches!(list.0.as_slice(), [item] if item.0.additional.is_empty() && matches!(item.1, SeparatorOperator::Sequence))
            }
            _ => false,
        };
        Ok(self.printer.take().filter(|_| is_one_pipeline))
    }

    pub fn invocation(&self, step: usize) -> Option<&Invocation> {
        match self.steps.get(step)? {
            Step::Run(invocation) => Some(invocation),
            _ => None,
        }
    }

    /// The value of a command substitution whose output is that of one step.
    fn printed(&self, producer: usize, quoted: bool, state: &State) -> Value {
        let Some(invocation) = self.invocation(producer) else {
            return Value::unknown();
        };
        if let Some(mut text) = invocation.output() {
            text.truncate(text.trim_end_matches('\n').len());
            return Value::Known(text);
        }
        let reads_number = match invocation.stdin {
            Stdin::Pipe(Some(source)) => {
                self.invocation(source).is_some_and(|source| source.prints_number(false))
            }
            _ => false,
        };
        if invocation.known_words().is_some_and(|words| words == ["pwd"]) {
            folder_value(Some(&state.cwd))
        } else if invocation.prints_number(reads_number) {
            Value::optional_number()
        } else if invocation.prints_numbers() && !quoted {
            Value::number().several()
        } else {
            let word = Unknown { producer: Some(producer), ..Unknown::default() };
            Hole { word, variables: invocation.variables.clone(), ..Hole::default() }.into()
        }
    }
}

/// Where unquoted text stands in its word.
#[derive(Clone, Copy)]
struct TextPlace {
    first: bool,
    last: bool,
    assigns: bool,
}
