//! `set`, `shift` and `shopt`.

use super::{UNKNOWN_OPERAND, Understood, options};
use crate::shell::state::{ARGUMENTS, State, Variable};
use crate::shell::value::Value;
use crate::shell::walk::{Walked, Walker};

/// Options that change neither what a word expands to nor where `cd` leads, or only narrow it.
const HARMLESS_LETTERS: &str = "abefhmnuvxCET";
const HARMLESS_NAMES: [&str; 14] = [
    "allexport",
    "errexit",
    "errtrace",
    "functrace",
    "hashall",
    "history",
    "monitor",
    "noclobber",
    "noexec",
    "noglob",
    "nounset",
    "pipefail",
    "verbose",
    "xtrace",
];
const HARMLESS_SHOPTS: [&str; 8] = [
    "checkwinsize",
    "expand_aliases",
    "extglob",
    "failglob",
    "globstar",
    "inherit_errexit",
    "lastpipe",
    "nullglob",
];

pub(super) fn shopt(operands: &[Value]) -> Understood<()> {
    let (letters, names) = options(operands);
    let is_harmless = |name: &Value| {
        name.text()
            .is_some_and(|name| !letters.contains(['s', 'u']) || HARMLESS_SHOPTS.contains(&name))
    };
    if names.iter().all(is_harmless) { Ok(()) } else { Err(UNKNOWN_OPERAND) }
}

impl Walker<'_> {
    pub(super) fn set(
        &mut self,
        mut operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        while let Some((first, rest)) = operands.split_first() {
            if !first.prefix().is_empty() && !first.prefix().starts_with(['-', '+']) {
                self.store(ARGUMENTS, Variable::List(operands.to_vec()), state);
                break;
            }
            let Some(option) = first.text().filter(|option| option.len() > 1) else {
                return Ok(Err(UNKNOWN_OPERAND));
            };
            operands = rest;
            if option == "--" {
                self.store(ARGUMENTS, Variable::List(operands.to_vec()), state);
                break;
            }
            let on = option.starts_with('-');
            for letter in option[1..].chars() {
                let name =
                    if letter == 'o' { operands.split_off_first().map(Value::text) } else { None };
                match (letter, name) {
                    ('e', _) | (_, Some(Some("errexit"))) => state.exits_on_error = on,
                    // With `+H` and the like, a feature that is off stays off.
                    ('o', None) | ('H' | 'k' | 'P', _) if !on || letter == 'o' => {}
                    (_, Some(Some(name))) if HARMLESS_NAMES.contains(&name) => {}
                    _ if HARMLESS_LETTERS.contains(letter) => {}
                    _ => return Ok(Err(UNKNOWN_OPERAND)),
                }
            }
        }
        Ok(Ok(()))
    }

    pub(super) fn shift(
        &mut self,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        let count = match operands {
            [] => Some(1),
            [count] => {
                self.evaluate_number(count, "shift", state)?;
                count.text().and_then(|count| count.parse().ok())
            }
            _ => return Ok(Err(UNKNOWN_OPERAND)),
        };
        let arguments = state.get(ARGUMENTS);
        let shifted = match (&*arguments, count) {
            // Shifting by more than there are changes nothing.
            (Variable::List(list), Some(count)) if !list.iter().take(count).any(Value::splits) => {
                self.spend(list.iter().map(|value| 1 + value.size()).sum())?;
                list.get(count..).unwrap_or(list).to_vec()
            }
            _ => vec![arguments.any().several()],
        };
        state.set(ARGUMENTS, Variable::List(shifted));
        Ok(Ok(()))
    }
}
