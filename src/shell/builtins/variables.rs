//! The builtins that take the name of a variable. Bash evaluates a subscript in such a name, so
//! one that is not known can run a command.

use std::rc::Rc;

use super::{UNKNOWN_OPERAND, Understood, options, printf};
use crate::shell::state::{State, Variable};
use crate::shell::syntax::{after_equals, is_name, name_length};
use crate::shell::value::{Value, is_digits};
use crate::shell::walk::{Expanded, Walked, Walker, append};

const UNKNOWN_NAME: &str = "names a variable that is not known, which can run a command";

fn name_of(value: &Value) -> Option<&str> {
    value.text().filter(|name| is_name(name))
}

/// `test -v NAME`, where the option may be hidden in a value too. In zsh, `-t` evaluates as well.
pub(super) fn test(operands: &[Value]) -> Understood<()> {
    let may_have_subscript = |value: &Value| match value {
        Value::Known(text) => name_length(text) > 0 && text[name_length(text)..].starts_with('['),
        _ => !value.is_inert(),
    };
    let may_be_option = |value: &Value| match value {
        Value::Known(text) => text == "-v",
        _ => !value.is_inert() && matches!(value.prefix(), "" | "-" | "-v" | "-t"),
    };
    let holds_both = |value: &Value| match value {
        Value::Known(_) => false,
        Value::Glob(pattern) => {
            pattern.contains('[') || pattern.chars().all(|c| "*?-vt".contains(c))
        }
        Value::Hole(hole) => hole.word.splits && !hole.word.numeric && !hole.inert,
    };
    let mut pairs = operands.windows(2);
    match operands.iter().any(holds_both)
        || pairs.any(|pair| {
            may_be_option(&pair[0]) && may_have_subscript(&pair[1])
                || pair[0].text() == Some("-t") && !pair[1].is_inert()
        }) {
        true => Err("has an unquoted or unknown operand that can make it run a command"),
        false => Ok(()),
    }
}

impl Walker<'_> {
    pub(super) fn declare(
        &mut self,
        builtin: &str,
        operands: &[Value],
        arrays: &[(String, Variable)],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        let (letters, operands) = options(operands);
        let allowed = if builtin == "export" { "n" } else { "aAgilrux" };
        if !letters.chars().all(|letter| allowed.contains(letter)) {
            return Ok(Err("exports a function or makes one variable stand for another"));
        }
        let is_local = !matches!(builtin, "export" | "readonly") && !letters.contains('g');
        // Outside a function `local` fails, and `-g` sets a variable that may be hidden.
        let is_certain = !(builtin == "local" && self.calls.is_empty()
            || letters.contains('g') && !self.calls.is_empty());
        let missing_in_dash = self.any_shell() && matches!(builtin, "declare" | "typeset");
        let is_certain =
            is_certain && !(missing_in_dash && arrays.is_empty() && !letters.contains('A'));
        let mut arrays = arrays.iter().peekable();
        for operand in operands {
            let prefix = operand.prefix();
            let (name, after) = prefix.split_at(name_length(prefix));
            let assigned = after_equals(after)
                .map(|(appends, value)| (appends, operand.after(prefix.len() - value.len())));
            let splits = matches!(operand, Value::Hole(hole) if hole.word.splits);
            if name.is_empty() || splits || assigned.is_none() && name_of(operand).is_none() {
                return Ok(Err(UNKNOWN_NAME));
            }
            let old = state.get(name);
            if is_local && let Some(call) = self.calls.last_mut() {
                call.hidden.push((name.to_owned(), old.clone()));
            }
            if letters.contains('i') {
                self.attributes.integer.insert(name.to_owned());
            }
            if letters.contains(['l', 'u']) {
                self.attributes.stubborn.insert(name.to_owned());
            }
            let is_array = letters.contains(['a', 'A']) || !matches!(*old, Variable::Scalar(_));
            let new = match (assigned, arrays.next_if(|(array, _)| array == name)) {
                // For an array, bash expands a quoted `(...)` once more.
                (Some((_, value)), _)
                    if is_array
                        && "(".starts_with(value.prefix().get(..1).unwrap_or(""))
                        && !value.is_inert() =>
                {
                    return Ok(Err(UNKNOWN_OPERAND));
                }
                _ if letters.contains('A') => Some(Variable::Table),
                (_, Some((_, array))) => Some(array.clone()),
                (Some((true, value)), _) => Some(append(&old, Variable::Scalar(value))),
                (Some((false, value)), _) => Some(Variable::Scalar(value)),
                (None, _) if letters.contains('a') => Some(old.join(&Variable::List(Vec::new()))),
                // Dash keeps the outer value of a new local variable.
                (None, _) if is_local => Some(old.join(&Variable::Scalar(Value::EMPTY))),
                (None, _) => None,
            };
            if let Some(new) = new {
                if is_local && *old == Variable::Table && new != Variable::Table {
                    self.store(name, Variable::List(vec![Value::unknown().several()]), state);
                }
                self.assign(name, if is_certain { new } else { new.join(&old) }, state)?;
            }
            if builtin == "readonly" || letters.contains('r') {
                self.attributes.stubborn.insert(name.to_owned());
            }
        }
        Ok(Ok(()))
    }

    pub(super) fn unset(
        &mut self,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        let (letters, operands) = options(operands);
        if !letters.chars().all(|letter| "fv".contains(letter)) {
            return Ok(Err(UNKNOWN_OPERAND));
        }
        for operand in operands {
            let Some(name) = operand.text() else {
                return Ok(Err(UNKNOWN_NAME));
            };
            if state.functions.get(name).is_some_and(|binding| binding.certain)
                && let Some(binding) = Rc::make_mut(&mut state.functions).get_mut(name)
            {
                binding.certain = false;
            }
            if letters.contains('f') {
                continue;
            }
            let (name, subscript) = name.split_at(name_length(name));
            let index = subscript.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let old = state.get(name);
            let new = match index {
                Some(index) if is_digits(index) => Variable::List(vec![old.any().several()]),
                _ if !subscript.is_empty() => return Ok(Err(UNKNOWN_NAME)),
                // In a function this can bring back a value that a local variable hid.
                _ if !self.calls.is_empty() => Variable::Scalar(Value::derived([&old.any()])),
                _ if name == "IFS" => Variable::Scalar(Value::unknown()),
                _ => Variable::Scalar(Value::EMPTY),
            };
            if *old == Variable::Table {
                self.store(name, new.clone(), state);
            }
            self.assign(name, new, state)?;
        }
        Ok(Ok(()))
    }

    /// `read`, `mapfile` and `getopts`.
    pub(super) fn read(
        &mut self,
        builtin: &str,
        command: &Expanded,
        state: &mut State,
    ) -> Walked<Understood<()>> {
        let (flags, with_value, default) = match builtin {
            "read" => ("ers", "adinNptu", "REPLY"),
            "getopts" => ("", "", "OPTARG"),
            _ => ("t", "dnOsu", "MAPFILE"),
        };
        let mut operands = &command.words[1..];
        let mut names = Vec::new();
        let mut lists = default == "MAPFILE";
        while let [Value::Known(option), rest @ ..] = operands
            && let Some(letters) = option.strip_prefix('-').filter(|_| builtin != "getopts")
        {
            operands = rest;
            let mut letters = letters.trim_start_matches(|letter| flags.contains(letter)).chars();
            let Some(letter) = letters.next() else {
                continue;
            };
            let value = match letters.as_str() {
                "" if letter != '-' => operands.split_off_first().cloned(),
                attached => Some(Value::known(attached)),
            };
            if !(with_value.contains(letter) || letter == '-')
                || value.as_ref().is_some_and(Value::splits)
            {
                return Ok(Err(UNKNOWN_OPERAND));
            }
            // zsh takes the time limit for arithmetic.
            if let Some(seconds) = value.as_ref().filter(|_| letter == 't' && self.any_shell()) {
                self.evaluate_number(seconds, builtin, state)?;
            }
            if letter == 'a' {
                lists = true;
                names.extend(value);
            }
        }
        match builtin {
            "getopts" => {
                names.extend(operands.get(1).cloned().into_iter().chain([Value::known(default)]))
            }
            _ if operands.is_empty() && names.is_empty() => names.push(Value::known(default)),
            _ => names.extend_from_slice(operands),
        }
        let held: Vec<_> =
            command.redirected.variables.iter().map(|name| Value::inherited(Some(name))).collect();
        let line = Value::derived(&held);
        for name in &names {
            let Some(name) = name_of(name) else {
                return Ok(Err(UNKNOWN_NAME));
            };
            let new = if lists {
                Variable::List(vec![line.clone().several()])
            } else {
                Variable::Scalar(line.clone())
            };
            self.assign(name, new, state)?;
        }
        Ok(Ok(()))
    }

    pub(super) fn let_builtin(
        &mut self,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        for expression in operands {
            self.evaluate_number(expression, "let", state)?;
        }
        Ok(Ok(()))
    }

    /// `printf -v NAME` and its kin. True if the builtin stores its output and prints nothing.
    pub(super) fn store_output(
        &mut self,
        builtin: &str,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<bool>> {
        let letter = if builtin == "wait" { 'p' } else { 'v' };
        let may_store = |word: &Value| match word {
            Value::Known(text) => {
                text.starts_with('-') && !text.starts_with("--") && text.contains(letter)
            }
            _ => !word.is_inert() && (word.prefix().is_empty() || word.prefix().starts_with('-')),
        };
        let options = if builtin == "printf" { operands.get(..1).unwrap_or(&[]) } else { operands };
        if !options.iter().any(may_store) {
            let is_safe = builtin != "printf" || printf::only_prints(operands, self.any_shell());
            return Ok(if is_safe { Ok(false) } else { Err(printf::EVALUATES) });
        }
        match operands {
            [Value::Known(option), Value::Known(name), rest @ ..]
                if builtin == "printf"
                    && option == "-v"
                    && is_name(name)
                    && !rest.first().is_some_and(may_store)
                    && printf::only_prints(rest, self.any_shell()) =>
            {
                self.assign(name, Variable::Scalar(Value::derived(rest)), state)?;
                Ok(Ok(true))
            }
            _ => Ok(Err(UNKNOWN_NAME)),
        }
    }
}
