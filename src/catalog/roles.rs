//! What a call does with the value of each flag and operand.

use super::arguments::{Arguments, Given, known, known_start, tail};
use super::call::Call;
use super::conditions::Ruling;
use super::effects::Use;
use super::emptying::is_blank_source;
use super::entry::Role;
use super::lang::sql;
use super::line::{Inner, Scope};
use super::output::{Input, Printed};
use super::paths::Content;
use super::walk::Filter;
use super::{Class, pattern};
use crate::shell::{Assignment, Cwd, Word};

/// How many lines of a client's input are judged. It is never less than `escape` anyway.
const MAX_INPUT_LINES: usize = 64;

impl Call<'_, '_> {
    pub fn roles(&mut self, arguments: &Arguments, ruling: &Ruling) {
        let count = arguments.operands.len();
        let role_at =
            |position| ruling.operands.and_then(|operands| operands.role(position, count));
        let flags =
            || arguments.flags.iter().filter_map(|flag| Some((flag, flag.value.as_deref()?)));
        let role_of = |flag: &Given| {
            ruling
                .takes
                .iter()
                .find(|(name, _)| name == flag.name)
                .map_or(flag.role, |&(_, role)| role)
        };
        for (_, folder) in flags().filter(|(flag, _)| role_of(flag) == Role::Chdir) {
            self.change_folder(folder);
        }
        if flags().any(|(flag, _)| flag.role == Role::Url)
            || (0..count).any(|position| role_at(position) == Some(Role::Url))
        {
            self.content = Content::Downloaded;
        }

        // As in `sort -o FILE /dev/null`.
        let mut sources = (arguments.operand_words().enumerate())
            .filter(|&(position, _)| role_at(position) == Some(Role::Read))
            .peekable();
        let has_only_blanks = ruling.class <= Class::Work
            && sources.peek().is_some()
            && sources.all(|(_, word)| is_blank_source(word.as_written()));
        let emptying =
            |role| if role == Role::Write && has_only_blanks { Role::Empty } else { role };

        let mut has_code = false;
        for (flag, value) in flags() {
            self.word = Some(flag.value_index);
            has_code |= flag.role.is_code();
            match role_of(flag) {
                Role::Chdir => {}
                Role::Module => {
                    self.runs_code("runs a module");
                    // A module may share its name with a tool such as `env`.
                    if self.line.catalog.tool(value.as_written()).is_some_and(|tool| {
                        tool.handler.is_some()
                            || tool.class < Class::Code
                                && tool.subcommands.is_empty()
                                && tool.conditions.is_empty()
                    }) {
                        return;
                    }
                    let rest = arguments.words[flag.value_index + 1..].iter();
                    return self
                        .wrap(Inner::Command([value].into_iter().chain(rest).cloned().collect()));
                }
                role => self.role(emptying(role), value),
            }
        }

        for (position, &index) in arguments.operands.iter().enumerate() {
            let (word, rest) = (&arguments.words[index], arguments.rest(position));
            self.word = Some(index);
            let repeats =
                ruling.operands.is_some_and(|operands| operands.repeats == Some(position));
            match role_at(position) {
                Some(Role::Command) => {
                    return self.wrap(Inner::Command(without_dashes(rest).to_vec()));
                }
                Some(Role::RemoteCommand) => {
                    return self.wrap_in(
                        Inner::Command(without_dashes(rest).to_vec()),
                        self.remote_scope(),
                    );
                }
                Some(role @ (Role::Shell | Role::RemoteShell)) if repeats => {
                    return self.role(role, &joined(without_dashes(rest)));
                }
                // With code in a flag, the operands are that code's own.
                Some(Role::Script) if has_code => return,
                Some(Role::Script) => {
                    self.interpreted(word, arguments);
                    return self.script_arguments(arguments.words, index);
                }
                Some(role) => self.role(emptying(role), word),
                None if ruling.class == Class::Code || arguments.entry.handler.is_some() => {}
                None => self.touch(word, Use::Mention),
            }
        }

        self.word = None;
        if count == 0
            && let (Some(operand), Some(operands)) = (ruling.default_operand, ruling.operands)
        {
            self.role(operands.role(0, 1).unwrap_or(Role::Text), &Word::Known(operand.to_owned()));
        }
        if count == 0
            && !has_code
            && ruling.class >= Class::Code
            && arguments.roles().any(Role::is_inline)
        {
            self.interpreted(&Word::Known("-".to_owned()), arguments);
        }
        self.commands_from_input(&arguments.entry.title);
        if !matches!(self.scope.input, Input::Inherited)
            && arguments.roles().any(|role| role == Role::Sql)
        {
            match self.input().printed {
                Printed::Text(text) => self.sql(&text),
                _ => self.doubt(Class::Escape, "runs SQL from its input"),
            }
        }
    }

    /// Clients that take the same commands on standard input as among their words.
    fn commands_from_input(&mut self, title: &str) {
        let start = match title {
            "redis-cli" => "redis-cli",
            "mongosh" => "mongosh --eval",
            _ => return,
        };
        if let Printed::Text(text) = self.input().printed {
            for line in text.lines().take(MAX_INPUT_LINES) {
                let command = match start {
                    "redis-cli" => shell_words::join(line.split_whitespace()),
                    _ => shell_words::quote(line).into_owned(),
                };
                self.embedded_command(&format!("{start} {command}"));
            }
        }
    }

    pub fn role(&mut self, role: Role, word: &Word) {
        let usage = match role {
            Role::Text | Role::List => return,
            Role::Read => Use::Read,
            Role::Tree => Use::ReadTree(&Filter {
                takes_links: true,
                enters_linked_folders: true,
                ..Filter::default()
            }),
            Role::Write => Use::Write,
            Role::WriteTree => Use::WriteTree,
            Role::Empty => {
                self.touch(word, Use::Write);
                return self.empty(word);
            }
            Role::Delete => Use::Delete,
            Role::DeleteTree => Use::DeleteTree,
            Role::Data => return self.data(word),
            Role::Chdir => return self.change_folder(word),
            Role::Url => return self.url(word),
            Role::Jq => return self.jq(word),
            Role::Sql => {
                return match known(word) {
                    Some(text) => self.sql(text),
                    None if sql::scan(known_start(word)) == sql::Effect::Destructive => {
                        self.sql(known_start(word))
                    }
                    None => self.doubt(Class::Escape, "runs SQL that is not known until it runs"),
                };
            }
            Role::Python
            | Role::Javascript
            | Role::Ruby
            | Role::Perl
            | Role::Php
            | Role::Inline => {
                return self.inline_word(role, word);
            }
            Role::Script => return self.script_file(word).map_or((), drop),
            Role::Program | Role::Module => return self.program_value(word),
            Role::Command | Role::Shell => return self.shell_text(word, self.scope.clone()),
            Role::RemoteCommand | Role::RemoteShell => {
                return self.shell_text(word, self.remote_scope());
            }
            Role::Assignment => return self.assignment(word),
        };
        if known(word) != Some("-") || matches!(usage, Use::Delete | Use::DeleteTree) {
            self.touch(word, usage);
        }
    }

    pub fn remote_scope(&self) -> Scope {
        Scope { cwd: Cwd::Unknown, remote: true, ..self.scope.clone() }
    }

    pub fn shell_text(&mut self, word: &Word, scope: Scope) {
        match known(word) {
            Some(text) => self.wrap_in(Inner::text(text), scope),
            None => self.unknown_shell_text(word),
        }
    }

    pub fn unknown_shell_text(&mut self, word: &Word) {
        match self.line.output_of(word).is_some_and(|output| output.downloaded) {
            true => self.raise(Class::Danger, "runs downloaded code"),
            false => self.doubt(Class::Danger, "runs shell text that is not known until it runs"),
        }
    }

    /// Many tools hand such a value to a shell.
    fn program_value(&mut self, word: &Word) {
        self.runs_code("runs another program");
        if let Some(text) = known(word).filter(|text| text.contains(' ')) {
            self.embedded_command(text);
        }
    }

    /// Looks for visible danger in text that code may hand to a shell.
    pub fn embedded_command(&mut self, text: &str) {
        let scope = Scope { in_code: true, ..self.scope.clone() };
        if let Some(part) = self.line.probe(text, &scope).filter(|part| part.class == Class::Danger)
        {
            self.raise(Class::Danger, format!("runs a command that {}", part.reason));
        }
    }

    pub fn assignment(&mut self, word: &Word) {
        let Some((name, _)) = known_start(word).split_once('=') else {
            return self.doubt(Class::Code, "sets a variable that is not known until it runs");
        };
        let assignment = Assignment { name: name.to_owned(), value: tail(word, name.len() + 1) };
        self.inner.push((Inner::Assignment(assignment), self.scope.clone()));
    }

    fn data(&mut self, word: &Word) {
        let start = known_start(word);
        let file = ["file://", "fileb://", "=@", "=<", "@"].into_iter().find_map(|mark| {
            let at = start.find(mark)?;
            let name = &start[..at];
            (!name.contains([' ', '"', '{', '\n']) && (mark != "@" || !name.contains('=')))
                .then_some(at + mark.len())
        });
        match file.map(|at| tail(word, at)) {
            // curl takes `@FILE;type=…`.
            Some(Word::Known(path)) => self.role(
                Role::Read,
                &Word::Known(path.split(';').next().unwrap_or_default().to_owned()),
            ),
            Some(path) => self.role(Role::Read, &path),
            None if start.is_empty() && known(word).is_none() => {
                self.doubt(Class::Code, "takes a value that may name a file")
            }
            None => {}
        }
    }

    fn url(&mut self, word: &Word) {
        let start = known_start(word);
        if start.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:")) {
            let path = start[5..].strip_prefix("//").unwrap_or(&start[5..]);
            self.touch(
                &tail(word, start.len() - path.trim_start_matches("localhost").len()),
                Use::Read,
            );
        }
        if pattern::any_matches(
            "*169.254.169.254* *169.254.170.2* *metadata.google.internal*",
            start,
        ) {
            self.raise(
                Class::Danger,
                "asks the cloud's metadata service, which hands out credentials",
            );
        }
        // Some tools save it under its last name.
        if let Some((_, name)) = known(word)
            .and_then(|url| url.split(['?', '#']).next()?.rsplit_once('/'))
            .filter(|(_, name)| !name.is_empty())
        {
            let paths = self.paths(&Word::Known(name.to_owned()), true).into_iter().flatten();
            self.line.files.written.extend(paths.map(|real| (real.path, Content::Downloaded)));
        }
        self.raise(Class::Escape, "uses the network");
        self.uses_network();
    }

    fn sql(&mut self, text: &str) {
        match sql::scan(text) {
            sql::Effect::Read => {}
            sql::Effect::Write => self.raise(Class::Escape, "changes a database"),
            sql::Effect::Unknown => self.raise(Class::Escape, "runs SQL that is not understood"),
            sql::Effect::Host => {
                self.raise(Class::Danger, "has the database run programs or use files")
            }
            sql::Effect::Destructive => self.raise(Class::Danger, "deletes from a database"),
        }
    }

    fn jq(&mut self, word: &Word) {
        let Some(filter) = known(word) else {
            return self.doubt(Class::Code, "runs a filter that is not known until it runs");
        };
        for name in super::jq::names(filter) {
            if pattern::any_matches("$ENV env strenv envsubst load load_* eval", name) {
                self.doubt(Class::Danger, "can print the environment or any file");
            } else if pattern::listed("import include", name) {
                self.runs_code("loads a module");
            }
        }
    }
}

impl Role {
    pub fn is_inline(self) -> bool {
        matches!(
            self,
            Role::Python | Role::Javascript | Role::Ruby | Role::Perl | Role::Php | Role::Inline
        )
    }

    fn is_code(self) -> bool {
        self.is_inline() || self == Role::Script
    }
}

impl Arguments<'_> {
    /// Every role that the entry gives to a flag or an operand.
    pub fn roles(&self) -> impl Iterator<Item = Role> + '_ {
        let operands =
            self.entry.operands.iter().flat_map(|operands| operands.roles.iter().copied());
        self.entry.flags.iter().map(|flag| flag.role).chain(operands)
    }
}

fn without_dashes(words: &[Word]) -> &[Word] {
    match words {
        [Word::Known(dashes), rest @ ..] if dashes == "--" => rest,
        _ => words,
    }
}

/// The words as one, the way `ssh` and `watch` pass them to a shell.
pub fn joined(words: &[Word]) -> Word {
    match words.iter().find(|word| matches!(word, Word::Unknown(_))) {
        Some(unknown) => unknown.clone(),
        None => Word::Known(words.iter().map(Word::as_written).collect::<Vec<_>>().join(" ")),
    }
}
