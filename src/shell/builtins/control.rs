//! `exit`, `return`, `break`, `continue`, `trap` and `alias`.

use super::{UNKNOWN_OPERAND, Understood, options};
use crate::shell::state::{MAX_NAMES, State};
use crate::shell::value::{Value, is_digits};
use crate::shell::walk::{Trap, Walked, Walker};

const KEYWORDS: [&str; 19] = [
    "!", "{", "}", "[[", "]]", "case", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "then", "time", "until", "while",
];

fn record(target: &mut Option<State>, state: &State) {
    *target = Some(target.iter().fold(state.clone(), State::join));
}

impl Walker<'_> {
    pub(super) fn jump(
        &mut self,
        name: &str,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<Understood<()>> {
        // zsh takes the operand for arithmetic.
        for operand in operands.iter().filter(|_| self.any_shell()).collect::<Vec<_>>() {
            self.evaluate_number(operand, name, state)?;
        }
        let is_well_formed = matches!(operands, [] | [_])
            && !operands.iter().any(|operand| operand.splits() && !operand.is_inert());
        let leaves = match name {
            "exit" => true,
            "return" => {
                self.calls.last_mut().map(|call| record(&mut call.returned, state)).is_some()
            }
            _ => {
                let reach = if operands.is_empty() { 1 } else { self.loops.len() };
                self.loops.iter_mut().rev().take(reach).for_each(|target| record(target, state));
                self.loops.len() > self.context.outer_loops
            }
        };
        let is_help = operands.iter().any(|operand| operand.prefix().starts_with("--"));
        state.reachable &= !(leaves && is_well_formed && !is_help);
        Ok(Ok(()))
    }

    pub(super) fn trap(&mut self, operands: &[Value], state: &State) -> Understood<()> {
        let (letters, [action, signals @ ..]) = options(operands) else {
            return Ok(());
        };
        let text = action.text().ok_or("sets a trap whose text is not known")?;
        if !letters.is_empty() || signals.is_empty() || text == "-" || is_digits(text) {
            return Ok(());
        }
        let interrupts = signals.iter().any(|signal| !matches!(signal.text(), Some("EXIT" | "0")));
        let trap = Trap { text: text.to_owned(), interrupts };
        if self.traps.len() >= MAX_NAMES {
            return Err("sets too many traps");
        }
        if !self.traps.contains(&trap) {
            self.traps.push(trap);
        }
        let mut now = state.clone();
        now.reachable = true;
        record(&mut self.trapped, &now);
        Ok(())
    }

    /// Whether an alias is used depends on the shell, so each later use of its name is opaque.
    pub(super) fn alias(&mut self, operands: &[Value], state: &State) -> Walked<Understood<()>> {
        for operand in operands {
            let Some(text) =
                operand.text().filter(|text| *text == "-p" || !text.starts_with(['-', '+']))
            else {
                return Ok(Err(UNKNOWN_OPERAND));
            };
            let Some((name, value)) = text.split_once('=') else {
                continue;
            };
            if KEYWORDS.contains(&name) {
                return Ok(Err("gives a keyword another meaning"));
            }
            // A shell that lives on may use it, with any arguments.
            self.evaluate(value, state.clone())?;
            self.aliases.insert(name.to_owned());
        }
        Ok(Ok(()))
    }
}
