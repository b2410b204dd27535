//! Shells, and `source`.

use crate::catalog::Class;
use crate::catalog::arguments::{Arguments, known, known_start};
use crate::catalog::call::Call;
use crate::catalog::effects::Use;
use crate::catalog::line::{Inner, Scope};
use crate::catalog::output::{Input, Output, Printed};
use crate::catalog::scripts::dialect;
use crate::shell::{Dialect, Word};
use crate::text::from_os;

impl Call<'_, '_> {
    pub fn shell(&mut self, arguments: &Arguments) {
        let dialect = dialect(arguments.words[0].as_written());
        let mut operands = arguments.rest(0);
        if operands.first().and_then(known) == Some("-") {
            operands = &operands[1..];
        }
        if operands.first().is_some_and(|word| known_start(word).starts_with('+')) {
            return self.doubt(Class::Danger, "has options that are not understood");
        }
        if arguments.values("-o -O").any(|option| {
            !matches!(
                known(option),
                Some(
                    "pipefail"
                        | "errexit"
                        | "nounset"
                        | "xtrace"
                        | "posix"
                        | "extglob"
                        | "nullglob"
                )
            )
        }) {
            self.runs_code("sets an option that changes how its text is read");
            self.line.files.patterns_match_dots = true;
        }
        match operands {
            // It only checks the syntax, unless it is interactive.
            [script, ..] if arguments.has("-n") && !arguments.has("-i -c -o") => {
                self.touch(script, Use::Read)
            }
            [Word::Known(text), rest @ ..] if arguments.has("-c") => {
                self.wrap(Inner::Text { text: text.clone(), arguments: rest.to_vec(), dialect });
            }
            // As in `find -exec sh -c 'wc {}'`. A file's name can hold shell syntax, so it is confined.
            [text @ Word::Unknown(template), rest @ ..]
                if arguments.has("-c") && self.is_template_for_files(text) =>
            {
                self.runs_code("puts file names into shell text");
                self.wrap(Inner::Text {
                    text: template.source.replace("{}", "${FILE}"),
                    arguments: rest.to_vec(),
                    dialect,
                });
            }
            [text, ..] if arguments.has("-c") => self.unknown_shell_text(text),
            [] if arguments.has("-c") => self.doubt(Class::Danger, "waits for its text"),
            [_, ..] if !arguments.has("-s") => self.run_script(operands, dialect),
            _ => self.run_input(&[&arguments.words[..1], operands].concat(), dialect),
        }
    }

    fn is_template_for_files(&self, word: &Word) -> bool {
        let lists_files = self
            .line
            .output_of(word)
            .is_some_and(|output| matches!(output.printed, Printed::Listing(_)));
        lists_files
            && word
                .as_written()
                .strip_prefix(known_start(word))
                .is_some_and(|rest| rest.starts_with("{}"))
    }

    pub fn source(&mut self, arguments: &Arguments) {
        if !arguments.operands.is_empty() {
            self.run_script(arguments.rest(0), Dialect::Any);
        }
    }

    /// `words` are the script and its arguments.
    fn run_script(&mut self, words: &[Word], dialect: Dialect) {
        let script = &words[0];
        if known(script) == Some("/dev/stdin") {
            return self.run_input(words, dialect);
        }
        let path = self.script_file(script);
        if known_start(script).starts_with("/dev/fd/") {
            self.doubt(Class::Danger, "runs shell text that is not known until it runs");
        } else if let Some(path) = path {
            self.shell_script(&path, words, dialect);
        }
    }

    fn run_input(&mut self, arguments: &[Word], dialect: Dialect) {
        self.runs_code("runs the commands in its input");
        let input = self.input();
        match input.printed {
            _ if input.downloaded => self.raise(Class::Danger, "runs downloaded code"),
            Printed::Text(text) => {
                // What the shell leaves of its input could be anything.
                let rest = Output { downloaded: self.line.has_downloaded, ..Output::default() };
                let input = Input::File(self.line.add_output(rest));
                let scope = Scope { input, ..self.scope.clone() };
                self.wrap_in(
                    Inner::Text { text: text.to_string(), arguments: arguments.to_vec(), dialect },
                    scope,
                );
            }
            Printed::File(path) => {
                self.script_file(&Word::Known(from_os(&path).into_owned()));
                self.shell_script(&path, arguments, dialect);
            }
            _ if self.scope.input == Input::Inherited => self.part.traits.opens_session = true,
            _ => self.doubt(Class::Danger, "runs shell text that is not known until it runs"),
        }
    }
}
