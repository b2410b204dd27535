//! make, where the line itself spells out a recipe.

use crate::catalog::Class;
use crate::catalog::arguments::{Arguments, known};
use crate::catalog::call::Call;
use crate::catalog::output::Printed;

/// How many lines of such a makefile are judged. It goes to the reviewer anyway.
const MAX_LINES: usize = 256;

impl Call<'_, '_> {
    pub fn make(&mut self, arguments: &Arguments) {
        for rules in arguments.values("-E --eval") {
            if self.line.is_downloaded(rules) {
                self.raise(Class::Danger, "runs downloaded code");
            }
            self.inline_makefile(rules.as_written());
        }
        for file in arguments.values("-f --file --makefile") {
            if known(file) != Some("-") {
                self.script_file(file);
            }
            if !matches!(known(file), Some("-" | "/dev/stdin" | "/dev/fd/0")) {
                continue;
            }
            let input = self.input();
            match input.printed {
                _ if input.downloaded => self.raise(Class::Danger, "runs downloaded code"),
                Printed::Text(text) => self.inline_makefile(&text),
                _ => {}
            }
        }
        // A recipe that names the variable runs its value.
        for (name, value) in arguments.operand_words().filter_map(|it| known(it)?.split_once('=')) {
            let names_tool =
                value.split_once(' ').is_some_and(|it| self.line.catalog.tool(it.0).is_some());
            if names_tool || value.contains([';', '&', '|', '`', '(']) || name.ends_with('!') {
                self.make_command(value);
            }
        }
    }

    fn inline_makefile(&mut self, text: &str) {
        self.part.traits.inline_code = true;
        let text = text.replace("\\\n", " ");
        let commands: Vec<_> = text.lines().filter_map(command_in).take(MAX_LINES).collect();
        if !commands.is_empty() && !self.scope.in_code {
            self.part.traits.needs_host = true;
            if self.part.class == Class::Code {
                self.part.reason = "runs inline code that starts programs".to_owned();
            }
        }
        commands.into_iter().for_each(|command| self.make_command(command));
    }

    fn make_command(&mut self, text: &str) {
        let text = text.trim_start_matches([' ', '\t', '@', '-', '+']);
        // To the shell, `$(shell a)` is then a substitution like any other.
        let text = text.replace("$(shell ", "$(").replace("$(RM)", "rm -f").replace("$$", "$");
        self.embedded_command(&text);
    }
}

/// The shell text in one line of a makefile.
fn command_in(line: &str) -> Option<&str> {
    let after = |mark| Some(line.split_once(mark)?.1);
    (line.strip_prefix('\t'))
        .or_else(|| after(":")?.split_once(';').map(|(_, recipe)| recipe))
        .or_else(|| after("!="))
        .or_else(|| Some(&line[line.find("$(shell ")?..]))
}
