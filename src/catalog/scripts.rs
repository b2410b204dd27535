//! Code that a call runs: script files, inline code and code on standard input.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::arguments::{Arguments, known, known_start};
use super::call::Call;
use super::effects::Use;
use super::entry::Role;
use super::lang::inline::{self, Language};
use super::line::{Inner, Scope};
use super::output::{Input, Printed};
use super::paths::Content;
use super::{Class, pattern};
use crate::shell::{Dialect, Word};
use crate::text::from_bytes;

/// A longer script, such as a generated `configure`, is left to confinement.
const MAX_SCRIPT: u64 = 256 << 10;
const MAX_SCRIPTS: usize = 32;
/// How many of the strings in inline code are tried as shell commands.
const MAX_STRINGS: usize = 64;

/// The start of a regular file. Never waits on a pipe.
pub fn read_text(path: &Path, limit: u64) -> Option<String> {
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    let length = file.metadata().ok().filter(|metadata| metadata.is_file())?.len().min(limit);
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(length).read_to_end(&mut bytes).ok()?;
    Some(from_bytes(&bytes).into_owned())
}

impl Call<'_, '_> {
    /// Notes that the file is run, and returns its path.
    pub fn script_file(&mut self, word: &Word) -> Option<PathBuf> {
        self.runs_code("runs a script");
        let start = known_start(word);
        if start.starts_with("http://")
            || start.starts_with("https://")
            || (start.starts_with("/dev/fd/") && self.line.has_downloaded)
        {
            self.raise(Class::Danger, "runs downloaded code");
        }
        // An interpreter prints the lines that it cannot parse.
        self.touch(word, Use::Mention);
        let path = self.only_path(word)?;
        self.runs_file(&path);
        Some(path)
    }

    fn runs_file(&mut self, path: &Path) {
        if let Some(Content::Downloaded) = self.line.files.written.get(path) {
            self.raise(Class::Danger, "runs downloaded code");
        }
        self.part.scripts.push(path.to_owned());
    }

    /// A file that is run as a program. `look_inside` reads it if it is a shell script.
    pub fn program_file(&mut self, path: &Path, words: &[Word], look_inside: bool) {
        self.runs_file(path);
        if !look_inside {
            return;
        }
        let start =
            self.line.files.written_text(path).or_else(|| Some(read_text(path, 256)?.into()));
        let Some(first_line) = start.as_deref().and_then(|start| start.lines().next()) else {
            return;
        };
        let interpreter = match first_line.strip_prefix("#!") {
            Some(line) => line
                .split([' ', '/', '\t'])
                .find(|name| pattern::listed("sh bash dash zsh ksh ash", name)),
            // A shell runs a text file with no such line itself.
            None => (!first_line.contains(|c: char| c.is_control() && c != '\t')).then_some("sh"),
        };
        if let Some(name) = interpreter {
            self.shell_script(path, words, dialect(name));
        }
    }

    /// Judges the commands in a shell script. `arguments` start with `$0`.
    pub fn shell_script(&mut self, path: &Path, arguments: &[Word], dialect: Dialect) {
        let seen = (path.to_owned(), self.scope.cwd.clone(), arguments.to_vec());
        // Its words would be shown, and it is refused already.
        let secret = self.line.context.is_secret(path);
        if secret
            || self.line.scripts_seen.len() == MAX_SCRIPTS
            || self.line.scripts_seen.contains(&seen)
        {
            return;
        }
        self.line.scripts_seen.push(seen);
        let written = self.line.files.written_text(path).map(|text| text.to_string());
        let on_disk = read_text(path, MAX_SCRIPT).filter(|text| (text.len() as u64) < MAX_SCRIPT);
        // The write may fail or only append, so what is there now counts too.
        for text in written.into_iter().chain(on_disk) {
            let scope = Scope {
                script_of: Some(self.line.parts.len()),
                in_code: true,
                input: Input::Inherited,
                ..self.scope.clone()
            };
            let text = text.strip_prefix('\u{feff}').unwrap_or(&text).replace("\r\n", "\n");
            self.inner.push((Inner::Text { text, arguments: arguments.to_vec(), dialect }, scope));
        }
    }

    /// The script operand of an interpreter.
    pub fn interpreted(&mut self, word: &Word, arguments: &Arguments) {
        let language = arguments.roles().find(|role| role.is_inline()).unwrap_or(Role::Inline);
        if !matches!(known(word), Some("-" | "/dev/stdin")) {
            let written =
                self.script_file(word).and_then(|path| self.line.files.written_text(&path));
            if let Some(code) = written {
                self.scan_code(language, &code);
            }
            return;
        }
        let input = self.input();
        match input.printed {
            _ if input.downloaded => self.raise(Class::Danger, "runs downloaded code"),
            Printed::Text(code) => self.inline(language, &code),
            Printed::File(path) => self.runs_file(&path),
            _ if self.scope.input == Input::Inherited => {
                self.part.traits.opens_session |= arguments.words.len() == 1
            }
            _ => self.part.traits.inline_code = true,
        }
        self.runs_code("runs code from its input");
    }

    pub fn inline_word(&mut self, language: Role, word: &Word) {
        match word {
            Word::Unknown(_)
                if self.line.output_of(word).is_some_and(|output| output.downloaded) =>
            {
                self.raise(Class::Danger, "runs downloaded code");
            }
            _ => self.inline(language, word.as_written()),
        }
    }

    fn inline(&mut self, language: Role, code: &str) {
        self.runs_code("runs inline code");
        self.part.traits.inline_code = true;
        self.scan_code(language, code);
    }

    /// Looks for what code that the line itself spells out visibly does.
    fn scan_code(&mut self, language: Role, code: &str) {
        let language = match language {
            Role::Python => Language::Python,
            Role::Javascript => Language::JavaScript,
            Role::Ruby => Language::Ruby,
            Role::Perl => Language::Perl,
            Role::Php => Language::Php,
            _ => Language::Other,
        };
        let findings = inline::scan(language, code);
        let reason = match findings {
            inline::Findings { deletes: true, .. } => Some("runs inline code that deletes files"),
            inline::Findings { starts_programs: true, .. } => {
                Some("runs inline code that starts programs")
            }
            inline::Findings { uses_network: true, .. } => {
                Some("runs inline code that uses the network")
            }
            _ => None,
        };
        if let Some(reason) = reason.filter(|_| !self.scope.in_code) {
            self.part.traits.needs_host = true;
            if self.part.class == Class::Code {
                self.part.reason = reason.to_owned();
            }
        }
        self.visible_losses(&findings);
        if findings.dumps_environment {
            self.doubt(Class::Danger, "prints the whole environment");
        }
        let home = crate::text::from_os(self.line.context.home);
        for path in findings.paths.iter().take(MAX_STRINGS) {
            let path = path.strip_prefix('~').map_or(path.clone(), |rest| format!("{home}{rest}"));
            self.touch_name(&path, Use::Mention);
            let outside = self
                .only_path(&Word::Known(path))
                .is_some_and(|path| !self.line.context.is_local(&path));
            if findings.deletes && outside {
                self.raise(Class::Danger, "runs inline code that may delete outside the workspace");
            }
        }
        if findings.starts_programs {
            self.embedded_commands(code);
        }
    }

    fn visible_losses(&mut self, findings: &inline::Findings) {
        let usage = if findings.sweeps { Use::DeleteTree } else { Use::Delete };
        for path in findings.deleted.iter().take(MAX_STRINGS) {
            self.touch_name(path, usage);
        }
        for path in findings.emptied.iter().take(MAX_STRINGS) {
            self.empty(&Word::Known(path.clone()));
        }
        if findings.has_scratch {
            return;
        }
        if findings.deletes && findings.sweeps && findings.deleted.is_empty() {
            self.doubt(Class::Danger, "runs inline code that deletes folders or whatever it finds");
        }
        if findings.drops_data {
            self.doubt(Class::Danger, "runs inline code that deletes stored data");
        }
    }

    /// Tries the quoted strings of some code as shell commands.
    pub fn embedded_commands(&mut self, code: &str) {
        let strings =
            ['"', '\'', '`'].into_iter().flat_map(|quote| code.split(quote).skip(1).step_by(2));
        for text in strings.filter(|text| text.contains(' ')).take(MAX_STRINGS) {
            self.embedded_command(text);
        }
        // The same as a list: `["rm", "-rf", "src"]`.
        for list in code
            .split('[')
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(']')?.0))
            .take(MAX_STRINGS)
        {
            if list.starts_with(['"', '\'']) {
                self.embedded_command(&list.replace(',', " "));
            }
        }
    }
}

pub fn dialect(shell: &str) -> Dialect {
    if shell.ends_with("bash") { Dialect::Bash } else { Dialect::Any }
}
