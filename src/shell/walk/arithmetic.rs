//! Arithmetic. No result is worked out: what matters is which variables it sets, and whether it
//! can run a command. Bash evaluates a variable's value as an expression, and expands the
//! subscript in a value such as `a[$(cmd)]`.

use super::{Walked, Walker};
use crate::shell::fields::Chunk;
use crate::shell::state::{State, Variable};
use crate::shell::syntax::{INVALID, Lexer, Piece, is_name};
use crate::shell::value::{Value, is_digits};

/// Stands in an expression for a number that is not known.
const SOME_NUMBER: char = '\0';
/// How far variables that name other variables are followed.
const MAX_INDIRECTION: usize = 4;

impl Walker<'_> {
    pub(super) fn arithmetic(
        &mut self,
        pieces: &[Piece],
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        self.pitfalls += 1;
        let mut expression = String::new();
        let mut is_safe = true;
        for chunk in self.chunks(pieces, false, state)? {
            match chunk {
                Chunk::Gap => expression.push(' '),
                Chunk::Bare(text)
                | Chunk::Quoted(Value::Known(text))
                | Chunk::Unquoted(Value::Known(text)) => {
                    expression.push_str(&text);
                }
                Chunk::Quoted(value) | Chunk::Unquoted(value) => {
                    is_safe &= value.is_inert();
                    expression.push(SOME_NUMBER);
                }
            }
        }
        let expression = if is_safe { Value::Known(expression) } else { Value::unknown() };
        self.evaluate_number(&expression, source, state)
    }

    pub(super) fn arithmetic_command(
        &mut self,
        expression: &[Piece],
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        // To dash, `((a > b))` is a command in two subshells. If that does not parse, it runs nothing.
        let inside = &source[2..source.len() - 2];
        let runs_in_dash = self.any_shell() && !is_step(inside.trim()) && {
            self.spend(inside.len() / 4)?;
            let parsed =
                Lexer::new(inside, &mut self.words, self.depth, self.start.dialect).first_line();
            !matches!(parsed, Err(INVALID))
        };
        if runs_in_dash {
            self.subshell(|walker| walker.evaluate(inside, state.clone()))?;
        }
        self.arithmetic(expression, source, state)
    }

    pub(super) fn subscript(
        &mut self,
        array: &Variable,
        pieces: &[Piece],
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        match array {
            Variable::Table => self.string(pieces, state).map(drop),
            _ => self.arithmetic(pieces, source, state),
        }
    }

    /// Follows a value that the shell takes for an expression.
    pub fn evaluate_number(
        &mut self,
        value: &Value,
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        if !self.is_harmless(value, MAX_INDIRECTION, state)? {
            self.opaque(
                source,
                "does arithmetic on text that is not known, which can run a command",
            );
        }
        Ok(())
    }

    fn is_harmless(
        &mut self,
        value: &Value,
        indirection: usize,
        state: &mut State,
    ) -> Walked<bool> {
        if value.is_inert() {
            return Ok(true);
        }
        let Some(expression) =
            value.text().filter(|text| indirection > 0 && !text.contains(['$', '`', '\\']))
        else {
            return Ok(false);
        };
        self.spend(expression.len())?;
        let in_token = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '#' | SOME_NUMBER);
        let changes_any =
            expression.contains('=') || expression.contains("++") || expression.contains("--");
        let mut rest = expression;
        while let Some(start) = rest.find(in_token) {
            let is_first = rest.len() == expression.len();
            let (before, from) = rest.split_at(start);
            let (token, after) = from.split_at(from.find(|c| !in_token(c)).unwrap_or(from.len()));
            rest = after;
            if token.starts_with(|c: char| c.is_ascii_digit())
                || !token.contains(|c: char| c.is_ascii_alphabetic() || c == '_')
            {
                continue;
            }
            if token.contains([SOME_NUMBER, '#']) {
                return Ok(false);
            }
            let (before, after) = (before.trim_end(), after.trim_start());
            let overwrites = after.starts_with('=') && !after.starts_with("==");
            let variable = self.variable(token, state);
            let old = variable.first();
            if !overwrites && !self.is_harmless(&old, indirection - 1, state)? {
                return Ok(false);
            }
            if overwrites || updates(before, after) || changes_any && after.starts_with('[') {
                // An error or a condition in the expression can leave the old value.
                let is_fresh = !state.variables.contains_key(token)
                    && (old.is_inert() || is_first && is_initialiser(expression));
                let new = if is_fresh { Value::number() } else { old.join(&Value::number()) };
                let new = if after.starts_with('[') {
                    Variable::List(vec![new.several()])
                } else {
                    Variable::Scalar(new)
                };
                self.assign(token, new, state)?;
            }
        }
        Ok(true)
    }
}

/// Whether the expression starts as `i = 0;` does, with an assignment that cannot fail.
fn is_initialiser(expression: &str) -> bool {
    let first = expression.split(';').next().and_then(|first| first.split_once('='));
    first.is_some_and(|(name, value)| {
        is_name(name.trim()) && is_digits(value.trim().trim_matches(SOME_NUMBER))
    })
}

/// Whether the operators around a name change it, as in `++a` and `a += 1`.
fn updates(before: &str, after: &str) -> bool {
    let operators = ["++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];
    before.ends_with("++")
        || before.ends_with("--")
        || operators.iter().any(|operator| after.starts_with(operator))
}

/// `i++` and the like, which name no program. `c++` and `g++` do, but do nothing without arguments.
fn is_step(expression: &str) -> bool {
    let name = expression.trim_matches(['+', '-']);
    name.len() + 2 == expression.len() && is_name(name)
}
