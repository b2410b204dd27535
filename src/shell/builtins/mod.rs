//! The builtins that change the shell itself, or run other text in it.

mod control;
mod folders;
mod options;
mod printf;
mod variables;

pub use folders::MADE_UP_FOLDER;

use super::state::{Outcome, State, Variable};
use super::value::Value;
use super::walk::{Expanded, Walked, Walker, outlast};

/// Why a builtin's effect cannot be worked out.
type Understood<T> = Result<T, &'static str>;

const UNKNOWN_OPERAND: &str = "has an option or operand whose effect on the shell is not known";

pub fn declares(name: &str) -> bool {
    matches!(name, "export" | "local" | "declare" | "typeset" | "readonly")
}

/// The special builtins of POSIX. Assignments before them may last.
pub fn is_special(name: &str) -> bool {
    matches!(
        name,
        ":" | "."
            | "break"
            | "continue"
            | "eval"
            | "exec"
            | "exit"
            | "export"
            | "readonly"
            | "return"
            | "set"
            | "shift"
            | "times"
            | "trap"
            | "unset"
    )
}

/// Splits off the leading options, as their letters.
pub fn options(mut operands: &[Value]) -> (String, &[Value]) {
    let mut letters = String::new();
    while let [Value::Known(option), rest @ ..] = operands
        && option.len() > 1
        && option.starts_with('-')
    {
        operands = rest;
        if option == "--" {
            break;
        }
        letters.push_str(&option[1..]);
    }
    (letters, operands)
}

fn written(words: &[Value]) -> String {
    let words: Vec<_> = words
        .iter()
        .map(|word| match word {
            Value::Known(text) | Value::Glob(text) => text.as_str(),
            Value::Hole(hole) => &hole.word.source,
        })
        .collect();
    words.join(" ")
}

/// How many leading words only say how to find the command, as `command` and `exec` do.
fn modifiers(words: &[Value]) -> usize {
    let mut count = 0;
    loop {
        let next = |offset: usize| words.get(count + offset).map(|word| word.text().unwrap_or("?"));
        count += match (next(0), next(1), next(2)) {
            (Some("command"), Some("--" | "-p"), Some(name))
            | (Some("exec" | "builtin"), Some("--"), Some(name))
                if !name.starts_with('-') =>
            {
                2
            }
            (
                Some("command" | "exec" | "builtin" | "noglob" | "nocorrect" | "-"),
                Some(name),
                _,
            ) if !name.starts_with('-') => 1,
            _ => return count,
        };
    }
}

impl Walker<'_> {
    pub(super) fn builtin_or_program(
        &mut self,
        command: &mut Expanded,
        state: State,
    ) -> Walked<Outcome> {
        let skipped = modifiers(&command.words);
        command.words.drain(..skipped);
        if let Some(unsplit) = &mut command.unsplit {
            unsplit.drain(..modifiers(unsplit));
        }
        let before = state.clone();
        let mut outcome = self.builtin(command, state)?;
        // zsh's `command` finds programs only, so `command cd` may do nothing.
        if skipped > 0 && self.any_shell() {
            outcome.failed = outcome.failed.join(&before);
        }
        Ok(outcome)
    }

    fn builtin(&mut self, command: &mut Expanded, mut state: State) -> Walked<Outcome> {
        let name = command.words[0].text().unwrap_or_default();
        let operands = &command.words[1..];
        if name == "eval" {
            return self.eval(command, state);
        }
        let prints_variables = match name {
            "set" | "trap" | "alias" => operands.is_empty(),
            _ if declares(name) => {
                let (letters, names) = options(operands);
                names.is_empty()
                    || letters.contains(['p', 'm'])
                    || letters.contains(['f', 'F']) && name != "export" && !letters.contains('x')
            }
            _ => false,
        };
        let before = state.clone();
        if is_special(name) || matches!(name, "cd" | "pushd") {
            for (name, value) in &command.assignments {
                self.assign(name, Variable::Scalar(value.clone()), &mut state)?;
            }
        }
        let mut bookkeeping = !prints_variables;
        let mut failed = None;
        let understood = match name {
            _ if prints_variables => Ok(()),
            "cd" | "chdir" | "pushd" | "popd" => {
                failed = Some(state.clone());
                self.change_folder(name, operands, &mut state)?;
                Ok(())
            }
            "dirs" => {
                state.pushed.clear();
                Ok(())
            }
            _ if declares(name) => self.declare(name, operands, &command.arrays, &mut state)?,
            "unset" => self.unset(operands, &mut state)?,
            "read" | "mapfile" | "readarray" | "getopts" => self.read(name, command, &mut state)?,
            "let" => self.let_builtin(operands, &mut state)?,
            "set" => self.set(operands, &mut state)?,
            "shopt" => options::shopt(operands),
            "shift" => self.shift(operands, &mut state)?,
            "exit" | "return" | "break" | "continue" => self.jump(name, operands, &mut state)?,
            "trap" => self.trap(operands, &state),
            "alias" => self.alias(operands, &state)?,
            "[" | "test" => variables::test(operands),
            ":" => Ok(()),
            "exec" if operands.is_empty() => {
                self.input_replaced |= command.redirected.stdin.is_some();
                Ok(())
            }
            "printf" | "print" | "wait" => {
                let stored = self.store_output(name, operands, &mut state)?;
                bookkeeping = stored == Ok(true);
                stored.map(drop)
            }
            _ => {
                bookkeeping = false;
                Ok(())
            }
        };
        if let Err(why) = understood {
            self.opaque(&written(&command.words), why);
        }
        let failed = failed.unwrap_or_else(|| state.clone());
        let mut outcome = Outcome { succeeded: state, failed };
        if !std::rc::Rc::ptr_eq(&before.variables, &outcome.succeeded.variables) {
            outlast(&command.assignments, &before, &mut outcome);
        }
        self.run(command, bookkeeping, &before)?;
        Ok(outcome)
    }

    fn eval(&mut self, command: &Expanded, state: State) -> Walked<Outcome> {
        let (letters, operands) = options(&command.words[1..]);
        if !letters.is_empty() || operands.iter().any(|word| word.text().is_none()) {
            self.opaque(&written(&command.words), "runs text that is not known");
            return Ok(state.into());
        }
        self.in_this_shell(command, state, |walker, state| {
            walker.evaluate(&written(operands), state)
        })
    }
}
