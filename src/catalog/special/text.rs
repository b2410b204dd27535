//! sed and awk.

use crate::catalog::Class;
use crate::catalog::arguments::{Arguments, known, known_start};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::entry::Role;
use crate::catalog::lang::{awk, sed};
use crate::shell::Word;

impl Call<'_, '_> {
    pub fn sed(&mut self, arguments: &Arguments) {
        let in_place = arguments.has("-i -I --in-place");
        let mut operands = arguments.operands.as_slice();
        // BSD sed takes the backup's ending as a word of its own.
        if let [first, rest @ ..] = operands
            && arguments.given("-i -I").any(|flag| flag.index + 1 == *first && flag.value.is_none())
            && known(&arguments.words[*first])
                .is_some_and(|ending| ending.is_empty() || ending == ".bak")
        {
            operands = rest;
        }
        if arguments
            .values("-i -I --in-place")
            .any(|ending| known(ending).is_none_or(|ending| ending.contains(['/', '*'])))
        {
            self.doubt(Class::Escape, "keeps its backups in another place");
        }
        let mut keeps_nothing = false;
        if let Some(script) =
            self.program_text(arguments, "-e --expression", "-f --file", &mut operands)
        {
            keeps_nothing =
                matches!(script.trim(), "d" | "1,$d" | "/./d" | "/.*/d" | "/^/d" | "s/.*//")
                    || (arguments.has("-n --quiet --silent") && !script.contains(['p', 'P']));
            match sed::scan(&script) {
                Some(findings) => self.little_program(
                    &script,
                    &findings.reads,
                    &findings.writes,
                    findings.runs_commands,
                ),
                None => self.doubt(Class::Code, "has a script that is not understood"),
            }
        }
        let backup_ending = arguments.values("-i -I --in-place").last().and_then(known);
        for &index in operands {
            self.word = Some(index);
            self.role(Role::Read, &arguments.words[index]);
            if in_place {
                let role = if keeps_nothing { Role::Empty } else { Role::Write };
                self.role(role, &arguments.words[index]);
                if let Some((file, ending)) = known(&arguments.words[index]).zip(backup_ending) {
                    self.touch_name(&format!("{file}{ending:.255}"), Use::Write);
                }
            }
        }
    }

    pub fn awk(&mut self, arguments: &Arguments) {
        let mut operands = arguments.operands.as_slice();
        if let Some(program) =
            self.program_text(arguments, "-e --source", "-f --file -E --exec", &mut operands)
        {
            match awk::scan(&program) {
                Some(findings) => {
                    self.little_program(
                        &program,
                        &findings.reads,
                        &findings.writes,
                        findings.runs_commands,
                    );
                    if findings.reads_environment {
                        self.doubt(Class::Danger, "reads the environment, which may hold secrets");
                    }
                }
                None => self.doubt(Class::Code, "has a program that is not understood"),
            }
        }
        for &index in operands {
            let word = &arguments.words[index];
            let is_variable = |(name, _): (&str, &str)| {
                name.starts_with(|c: char| c.is_ascii_alphabetic())
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            self.word = Some(index);
            if known_start(word).starts_with("/inet") {
                self.raise(Class::Danger, "opens a raw network connection");
            } else if !known_start(word).split_once('=').is_some_and(is_variable) {
                self.role(Role::Read, word);
            }
        }
    }

    /// The program from the `inline` flags, or else from the first operand, which is then dropped.
    fn program_text(
        &mut self,
        arguments: &Arguments,
        inline: &str,
        from_file: &str,
        operands: &mut &[usize],
    ) -> Option<String> {
        let mut pieces: Vec<&Word> = arguments.values(inline).collect();
        if pieces.is_empty() && !arguments.has(from_file) {
            pieces.push(&arguments.words[*operands.split_off_first()?]);
        }
        let text: Option<Vec<_>> = pieces.into_iter().map(known).collect();
        if text.is_none() {
            self.doubt(Class::Code, "has a script that is not known until it runs");
        }
        Some(text?.join("\n"))
    }

    fn little_program(
        &mut self,
        text: &str,
        reads: &[String],
        writes: &[String],
        runs_commands: bool,
    ) {
        reads.iter().for_each(|path| self.touch_name(path, Use::Read));
        writes.iter().for_each(|path| self.touch_name(path, Use::Write));
        if runs_commands {
            self.runs_code("has a script that starts programs");
            self.part.traits.inline_code = true;
            self.part.traits.needs_host |= !self.scope.in_code;
            self.embedded_commands(text);
        }
    }
}
