//! Parameter expansion: `$name` and `${name...}`.

use super::{Walked, Walker};
use crate::shell::fields::{Chunk, concatenate};
use crate::shell::state::{ARGUMENTS, State, Variable};
use crate::shell::syntax::{Expansion, Operation, Parameter, Piece, Subscript, is_name};
use crate::shell::value::{Value, any_of, is_digits};

impl Walker<'_> {
    pub(super) fn parameter(
        &mut self,
        parameter: &Parameter,
        quoted: bool,
        state: &mut State,
        chunks: &mut Vec<Chunk>,
    ) -> Walked<()> {
        let name = parameter.name.as_str();
        let wrap = if quoted { Chunk::Quoted } else { Chunk::Unquoted };
        let joined = match (&parameter.subscript, name) {
            (Some(Subscript::All { joined }), _) => Some(*joined),
            (None, "@" | "*") => Some(name == "*"),
            _ => None,
        };
        let values = self.values(parameter, joined.is_some(), state)?;
        self.spend(
            name.len() / 4 + values.iter().map(|value| 1 + value.size() / 16).sum::<usize>(),
        )?;
        let is_set = |value: &Value| !value.prefix().is_empty() || matches!(value, Value::Glob(_));
        let has_default =
            matches!(parameter.operation, Operation::Fallback { sign: b'-' | b'+', .. });
        // With `set -u` or `${name?}`, a variable that is not set ends the subshell.
        self.pitfalls += usize::from(!has_default && !values.iter().all(is_set));
        if let (Some(joined), Operation::Value) = (joined, &parameter.operation) {
            let mut list = Vec::new();
            for value in values {
                list.extend((!list.is_empty()).then_some(Chunk::Gap));
                list.push(wrap(value));
            }
            match (joined && quoted, concatenate(&list)) {
                (false, _) => chunks.extend(list),
                (true, all @ Value::Known(_)) if self.splits_at_blanks(state) => {
                    chunks.push(wrap(all))
                }
                (true, all) => chunks.push(wrap(Value::derived([&all]))),
            }
            return Ok(());
        }
        let value = match (joined, values.as_slice()) {
            (None, [value]) => value.clone(),
            _ => Value::derived(&values),
        };
        let value = match &parameter.operation {
            Operation::Value => value,
            Operation::Length => {
                chunks.push(wrap(Value::number()));
                return Ok(());
            }
            Operation::Names
                if matches!(*state.get(name), Variable::List(_)) && joined.is_some() =>
            {
                Value::inherited(None)
            }
            Operation::Names => Value::unknown().several(),
            Operation::Indirect => match value.text().filter(|target| is_name(target)) {
                Some(target) => self.variable(target, state).first(),
                None => {
                    self.opaque(
                        &format!("${{!{name}}}"),
                        "expands a variable whose name is not known",
                    );
                    Value::unknown()
                }
            },
            Operation::Fallback { sign, colon, word } => {
                let (sign, colon) = (*sign, *colon);
                let other =
                    self.perhaps(state, |walker, state| walker.chunks(word, false, state))?;
                let is_set = match &value {
                    // Here an empty value also stands for a variable that is not set.
                    Value::Known(text) if text.is_empty() => colon.then_some(false),
                    Value::Glob(_) => Some(true),
                    _ => (!value.prefix().is_empty()).then_some(true),
                };
                self.fallback(name, (sign, is_set), value, &other, state)?
            }
            Operation::Trim { end, longest, pattern } => {
                self.spend(pattern.len())?;
                let trimmed = value.text().and_then(|text| trim(text, pattern, *end, *longest));
                trimmed.map_or_else(|| Value::derived([&value]), Value::known)
            }
            Operation::Slice(bounds) => {
                self.arithmetic(bounds, name, state)?;
                Value::derived([&value])
            }
            Operation::Rewrite(word) => {
                let word = self.perhaps(state, |walker, state| walker.string(word, state))?;
                Value::derived([&value, &word])
            }
        };
        // Even within quotes, an operation on a list gives a list, and so can `${name:+"$@"}`.
        let lists = joined == Some(false)
            || matches!(&parameter.operation, Operation::Fallback { word, .. } if may_list(word));
        chunks.push(wrap(if lists { Value::derived([&value]).several() } else { value }));
        Ok(())
    }

    /// All the elements if `lists`, and otherwise the one value.
    fn values(
        &mut self,
        parameter: &Parameter,
        lists: bool,
        state: &mut State,
    ) -> Walked<Vec<Value>> {
        let name = parameter.name.as_str();
        let position = name.parse::<usize>().ok().filter(|&position| position > 0);
        let is_argument =
            position.is_some() || matches!(name, "*" | "#") || name != "0" && is_digits(name);
        let variable = self.variable(if is_argument { ARGUMENTS } else { name }, state);
        self.spend(variable.size() / 64)?;
        if let Some(Subscript::One(subscript)) = &parameter.subscript {
            self.subscript(&variable, subscript, name, state)?;
            // zsh counts from one, and takes a character of a string.
            return Ok(vec![match &*variable {
                Variable::List(list) if any_of(list).is_some_and(|any| any.is_number()) => {
                    Value::optional_number()
                }
                Variable::List(_) => variable.any(),
                _ => Value::derived([&variable.any()]),
            }]);
        }
        Ok(match (&*variable, position) {
            (Variable::List(list), _) if lists => list.clone(),
            (Variable::Scalar(value @ Value::Known(text)), _) if lists && !text.is_empty() => {
                vec![value.clone()]
            }
            _ if lists => vec![variable.any().several()],
            _ if name == "#" => vec![Value::number()],
            (Variable::List(list), Some(position))
                if !list.iter().take(position).any(Value::splits) =>
            {
                vec![list.get(position - 1).cloned().unwrap_or(Value::EMPTY)]
            }
            // A pattern that matches nothing stays as it is, so it gives at least one word.
            (Variable::List(list), Some(1)) if matches!(list.first(), Some(Value::Glob(_))) => {
                vec![list[0].clone()]
            }
            _ => vec![variable.first()],
        })
    }

    fn fallback(
        &mut self,
        name: &str,
        (sign, is_set): (u8, Option<bool>),
        value: Value,
        word: &[Chunk],
        state: &mut State,
    ) -> Walked<Value> {
        let mut other = concatenate(word);
        // The result is split as a whole, so quotes within the word would be lost.
        let is_active =
            |text: &str| text.is_empty() || text.contains([' ', '\t', '\n', '*', '?', '[']);
        if word
            .iter()
            .any(|chunk| matches!(chunk, Chunk::Quoted(Value::Known(text)) if is_active(text)))
        {
            other = Value::derived([&other]);
        }
        let (if_set, if_unset) = match sign {
            b'?' => return Ok(value),
            b'+' => (other, Value::EMPTY),
            _ => (value, other),
        };
        let result = match is_set {
            Some(true) => if_set,
            Some(false) => if_unset,
            None => if_set.join(&if_unset),
        };
        if sign == b'=' && is_set != Some(true) && is_name(name) {
            self.assign(name, Variable::Scalar(result.clone()), state)?;
        }
        Ok(result)
    }
}

/// Whether the word can become several even within quotes.
pub fn may_list(word: &[Piece]) -> bool {
    word.iter().any(|piece| {
        let Piece::Expansion { kind, .. } = piece else {
            return false;
        };
        let Expansion::Parameter(inner) = &**kind else {
            return false;
        };
        inner.name == "@"
            || matches!(inner.subscript, Some(Subscript::All { .. }))
            || matches!(inner.operation, Operation::Names)
            || matches!(&inner.operation, Operation::Fallback { word, .. } if may_list(word))
    })
}

/// Knows the patterns that are plain text, with or without a `*` on the outer side.
fn trim<'t>(text: &'t str, pattern: &str, end: bool, longest: bool) -> Option<&'t str> {
    let starred = if end { pattern.strip_suffix('*') } else { pattern.strip_prefix('*') };
    let plain = starred.unwrap_or(pattern);
    if plain.contains(['*', '?', '[', '(', '~', '<']) {
        return None;
    }
    let rest = match (starred.is_some(), end) {
        (false, true) => text.strip_suffix(plain),
        (false, false) => text.strip_prefix(plain),
        (true, _) => {
            let found = if longest == end { text.find(plain) } else { text.rfind(plain) };
            found.map(|at| if end { &text[..at] } else { &text[at + plain.len()..] })
        }
    };
    Some(rest.unwrap_or(text))
}
