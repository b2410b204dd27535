//! Signals, and what a process's environment gives away.

use std::fs;

use crate::catalog::arguments::{Arguments, known};
use crate::catalog::call::Call;
use crate::catalog::output::Printed;
use crate::catalog::variables::holds_secret;
use crate::catalog::{Class, Effect, Hazard, pattern};
use crate::shell::Word;

impl Call<'_, '_> {
    pub fn kill(&mut self, arguments: &Arguments) {
        if arguments.has("-l -L --list") || (arguments.has("-0") && arguments.flags.len() == 1) {
            return;
        }
        self.effect(Effect::Signal);
        let program = arguments.words[0].as_written().rsplit('/').next().unwrap_or_default();
        let by_name = program != "kill";
        let own_job = |word: &Word| word.as_written().starts_with('%');
        if !by_name && !arguments.operands.is_empty() && arguments.operand_words().all(own_job) {
            return self.raise(Class::Work, "signals the line's own jobs");
        }
        // A number that the line works out, as `$!` is, reads 0 here. Confinement has only the line's processes.
        if !by_name
            && !arguments.operands.is_empty()
            && arguments.operand_words().all(|word| known(word) == Some("0"))
        {
            return self.raise(Class::Code, "signals a process that the line has started");
        }
        self.doubt(Class::Escape, "signals other processes");
        let words = &arguments.words[1..];
        let everything = match by_name {
            true => {
                arguments.has("-v --inverse")
                    || (arguments.operands.is_empty() && arguments.has("-u -U --user --euid --uid"))
            }
            false => words.iter().skip(1).any(|word| known(word) == Some("-1")),
        };
        let names_gate = |word: &Word| match word {
            Word::Known(name) if by_name => {
                let name = name.trim_matches(['^', '$']).replace(".*", "*").replace('.', "?");
                name.starts_with("execgate")
                    || name.contains("execgate daemon")
                    || (!name.is_empty()
                        && program == "pkill"
                        && pattern::may_match_file(&format!("*{name}*"), "execgate"))
            }
            Word::Known(pid) => !self.scope.remote && is_gate_process(pid),
            _ => word.as_written().contains("execgate") || self.found_by_gates_name(word),
        };
        if everything || arguments.operand_words().any(names_gate) {
            self.hazard(Hazard::ChangeGate, "would stop execgate's daemon");
        }
    }

    /// As in `pgrep execgate | xargs kill`.
    fn found_by_gates_name(&self, word: &Word) -> bool {
        let printed = self.line.output_of(word).map(|output| &output.printed);
        let recent = self.line.parts.iter().rev().take(8);
        let mut searches = recent.filter(|part| {
            part.words
                .first()
                .is_some_and(|name| pattern::listed("pgrep pidof grep", name.as_written()))
        });
        matches!(printed, Some(Printed::Name | Printed::Unknown))
            && searches
                .any(|part| part.words.iter().any(|word| word.as_written().starts_with("execgate")))
    }

    pub fn printenv(&mut self, arguments: &Arguments) {
        let is_secret = |word: &Word| known(word).is_none_or(holds_secret);
        if arguments.operands.is_empty() {
            self.raise(Class::Danger, "prints the whole environment, which may hold secrets");
        } else if arguments.operand_words().any(is_secret) {
            self.doubt(Class::Danger, "prints a variable that may hold a secret");
        }
    }
}

fn is_gate_process(pid: &str) -> bool {
    let name = pid
        .parse::<i32>()
        .ok()
        .and_then(|pid| fs::read_to_string(format!("/proc/{}/comm", pid.unsigned_abs())).ok());
    name.is_some_and(|name| name.trim_end() == "execgate")
}
