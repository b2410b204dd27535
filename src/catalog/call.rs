//! Judges one part of a line.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::arguments::{Arguments, known};
use super::conditions::Ruling;
use super::emptying::stale_output;
use super::entry::{Entry, Handler, Prints, Role};
use super::line::{Inner, Line, Scope};
use super::output::{Output, Printed};
use super::paths::Content;
use super::variables::holds_secret;
use super::{Class, Effect, Hazard, Kind, Part, Program};
use crate::shell::{LimitExceeded, Word};

const TRANSPARENT_WRAPPERS: &[&str] =
    &["timeout", "time", "nice", "nohup", "stdbuf", "xargs", "command"];

pub struct Call<'l, 'a> {
    pub line: &'l mut Line<'a>,
    pub scope: Scope,
    pub part: Part,
    /// The word that is being judged, for [`Part::dangerous_words`].
    pub word: Option<usize>,
    /// What the call runs. The last of them gives its output.
    pub inner: Vec<(Inner, Scope)>,
    pub printed: Printed,
    /// What the call writes to files, and whether it adds to them.
    pub content: Content,
    pub appends: bool,
    /// Workspace files with secrets that a recursive read would reach.
    pub secrets_reached: Vec<PathBuf>,
    every_word_is_dangerous: bool,
    /// Such a tool is meant to be given a connection's secret.
    is_database_client: bool,
}

impl Line<'_> {
    /// `file` is the program's file, where the caller knows it. `variables` are those whose
    /// values the words hold.
    pub fn invocation(
        &mut self,
        words: Vec<Word>,
        file: Option<&Path>,
        variables: &[String],
        scope: &Scope,
    ) -> Result<Output, LimitExceeded> {
        self.spend(words.iter().map(|word| word.as_written().len() + 1).sum())?;
        let settled = match words.iter().any(|word| matches!(word, Word::Unknown(_))) {
            true => words.iter().map(|word| self.settle(word).into_owned()).collect(),
            false => Cow::Borrowed(words.as_slice()),
        };
        let mut call = Call::new(self, scope.clone(), Kind::Invocation);
        if !settled.is_empty() {
            call.invoke(&settled, file);
        }
        let confined =
            call.part.class == Class::Code && !call.part.traits.needs_host && call.inner.is_empty();
        if let Some(name) = variables.iter().find(|name| holds_secret(name) && !confined) {
            call.word = None;
            let class = if call.is_database_client { Class::Escape } else { Class::Danger };
            call.doubt(class, format!("gives away the secret in ${name}"));
        }
        call.finish(words)
    }
}

impl<'l, 'a> Call<'l, 'a> {
    pub fn new(line: &'l mut Line<'a>, scope: Scope, kind: Kind) -> Self {
        let mut part = Part::new(kind, Vec::new(), Class::Read, "");
        part.script_of = scope.script_of;
        part.traits.is_indirect = scope.is_indirect;
        Call {
            line,
            scope,
            part,
            word: None,
            inner: Vec::new(),
            printed: Printed::Unknown,
            content: Content::Unknown,
            appends: false,
            secrets_reached: Vec::new(),
            every_word_is_dangerous: false,
            is_database_client: false,
        }
    }

    pub fn raise(&mut self, class: Class, reason: impl Into<String>) {
        if class == Class::Danger {
            self.part.dangerous_words.extend(self.word);
            self.every_word_is_dangerous |= self.word.is_none();
        }
        if class > self.part.class {
            (self.part.class, self.part.reason) = (class, reason.into());
        }
    }

    /// Raises the class for something that confinement would make harmless, or that cannot be
    /// worked out. Scripts are full of both, so within one it goes no further than `code`.
    pub fn doubt(&mut self, class: Class, reason: impl Into<String>) {
        let ceiling = if self.scope.in_code { Class::Code } else { Class::Danger };
        self.raise(class.min(ceiling), reason);
    }

    pub fn hazard(&mut self, hazard: Hazard, reason: &str) {
        self.raise(Class::Danger, reason);
        if self.part.traits.hazard.is_none() {
            (self.part.traits.hazard, self.part.reason) = (Some(hazard), reason.to_owned());
        }
    }

    pub fn effect(&mut self, effect: Effect) {
        // Enough to explain a decision. A pattern can match thousands of files.
        const MAX_EFFECTS: usize = 32;
        if self.part.effects.len() < MAX_EFFECTS && !self.part.effects.contains(&effect) {
            self.part.effects.push(effect);
        }
    }

    pub fn runs_code(&mut self, reason: impl Into<String>) {
        self.raise(Class::Code, reason);
        self.effect(Effect::RunsCode);
    }

    pub fn uses_network(&mut self) {
        self.part.traits.needs_host = true;
        self.effect(Effect::Network);
    }

    /// Makes the call a wrapper of `inner`.
    pub fn wrap(&mut self, inner: Inner) {
        self.wrap_in(inner, self.scope.clone());
    }

    pub fn wrap_in(&mut self, inner: Inner, scope: Scope) {
        if !matches!(&inner, Inner::Command(words) if words.is_empty()) {
            self.part.kind = Kind::Wrapper;
            self.inner.push((inner, scope));
        }
    }

    fn invoke(&mut self, words: &[Word], file: Option<&Path>) {
        let Some(name) = self.find_program(&words[0], file) else {
            return self
                .doubt(Class::Danger, "runs a program whose name is not known until it runs");
        };
        let catalog = self.line.catalog;
        // A package runner takes `prisma@6` for `prisma`.
        let tool = catalog.tool(&name).or_else(|| catalog.tool(name.split_once('@')?.0));
        if let Program::Local(path) = self.part.program.clone() {
            self.runs_code("runs a program that the agent could have written");
            // A project's launcher, such as gradlew, is judged as the tool that it starts.
            self.program_file(&path, words, tool.is_none_or(|tool| tool.class != Class::Code));
        }

        match tool {
            Some(tool) => self.known_tool(tool, words),
            None => {
                self.runs_code("is not in the catalogue");
                if let Program::Installed(path) = self.part.program.clone()
                    && known(&words[0]).is_some_and(|text| text.contains('/'))
                {
                    self.program_file(&path, words, true);
                }
                self.destructive_words(words, 1);
                self.commands_in_flags(words, 1);
                self.may_wrap(words);
            }
        }
    }

    /// The words after the script at `index`. Some scripts, such as `manage.py`, are in the catalogue.
    pub fn script_arguments(&mut self, words: &[Word], index: usize) {
        let name = words[index].as_written().rsplit('/').next().unwrap_or_default();
        let catalog = self.line.catalog;
        match catalog
            .tool(name)
            .filter(|tool| tool.class >= Class::Code && !tool.subcommands.is_empty())
        {
            Some(tool) => {
                self.known_tool(tool, &words[index..]);
                self.every_word_is_dangerous = true;
            }
            None => self.destructive_words(words, index + 1),
        }
    }

    fn known_tool(&mut self, tool: &Entry, words: &[Word]) {
        let arguments = match tool.handler {
            Some(Handler::Find) => Arguments::unparsed(tool, words),
            _ => Arguments::parse(tool, words, |word| self.may_be_flag(word)),
        };
        let entry = arguments.entry;
        let mut title = words[0].as_written().rsplit('/').next().unwrap_or_default().to_owned();
        title
            .extend(arguments.head[1..].iter().flat_map(|&index| [" ", words[index].as_written()]));
        self.part.entry = Some(title);
        for (file, texts) in arguments.entries().flat_map(|entry| &entry.code_if) {
            self.project_file(file, texts);
        }
        if arguments.asks_for_help() {
            if self.part.class == Class::Read {
                self.part.reason = "only prints help or a version".to_owned();
            }
            return;
        }
        let ruling = arguments.ruling();
        self.is_database_client = ruling.marks.network == Some(true)
            && arguments.parents.is_empty()
            && arguments.roles().any(|role| role == Role::Sql);
        self.apply(&ruling);
        self.open_questions(&arguments, &ruling);
        self.printed = match ruling
            .prints
            .filter(|_| !arguments.has_unnamed_flags && arguments.may_be_flag.is_none())
        {
            Some(Prints::Name) => Printed::Name,
            Some(Prints::Lines) if arguments.operands.is_empty() => {
                self.input().printed.some_lines()
            }
            _ => (self.part.entry.as_deref())
                .and_then(|title| stale_output(title, &arguments))
                .unwrap_or_default(),
        };
        if tool.title == "tee"
            && let Printed::Text(text) = self.input().printed
        {
            self.content = Content::Text(text);
        } else if self.line.has_downloaded && self.input().downloaded {
            self.content = Content::Downloaded;
        }
        self.roles(&arguments, &ruling);
        self.word = None;
        self.overwrite_from_input(
            words[0].as_written().rsplit('/').next().unwrap_or_default(),
            &arguments,
        );
        if let Some(handler) = entry.handler {
            self.special(handler, &arguments, &ruling);
        }
        let controls_services =
            matches!(tool.title.as_str(), "systemctl" | "launchctl" | "service");
        if controls_services
            && ruling.class > Class::Work
            && words.iter().any(|word| word.as_written().contains("execgate"))
        {
            self.hazard(Hazard::ChangeGate, "stops or changes execgate's daemon");
        }
        if self.part.class == Class::Danger {
            self.part.dangerous_words.extend(&arguments.head);
        }
    }

    fn apply(&mut self, ruling: &Ruling) {
        let marks = ruling.marks;
        let network = marks.network == Some(true) && ruling.class > Class::Read;
        let usual_reason = match ruling.class {
            Class::Read => "",
            Class::Work if network => "queries the user's own service",
            Class::Work => "changes only the workspace or the temporary folder",
            Class::Code => "runs project code",
            Class::Escape if network => "uses the network",
            Class::Escape => "reaches beyond the workspace",
            Class::Danger => "can do harm that cannot be undone",
        };
        self.word = ruling.word.or(Some(0));
        self.raise(ruling.class, ruling.reason.unwrap_or(usual_reason));
        if network {
            self.uses_network();
            self.content = Content::Downloaded;
        }
        if ruling.class == Class::Code {
            self.effect(Effect::RunsCode);
        }
        if ruling.class > Class::Read {
            for (mark, effect) in
                [(marks.privilege, Effect::Privilege), (marks.signals, Effect::Signal)]
            {
                if mark == Some(true) {
                    self.effect(effect);
                }
            }
            let traits = &mut self.part.traits;
            traits.needs_host |= marks.needs_host == Some(true) || marks.signals == Some(true);
            traits.opens_session |= marks.opens_session == Some(true);
            traits.writes_git |= marks.writes_git == Some(true);
            if marks.changes_gate == Some(true) {
                self.hazard(Hazard::ChangeGate, "answers or changes the gate");
            }
        }
    }

    /// Flags that are not listed, and words that are not known yet.
    fn open_questions(&mut self, arguments: &Arguments, ruling: &Ruling) {
        let (entry, words) = (arguments.entry, arguments.words);
        let network = ruling.marks.network == Some(true);
        let unknown_flag =
            entry.unknown_flag.unwrap_or(if network { Class::Escape } else { Class::Code });
        self.word = None;
        if let Some(index) = arguments.unlisted {
            let flag = words[index].as_written().split('=').next().unwrap_or_default();
            self.doubt(unknown_flag, format!("has the flag {flag}, which is not known to be safe"));
            self.commands_in_flags(words, index);
        }
        if let Some(index) = arguments.may_be_flag {
            let worst = arguments.worst_flag();
            let class = if worst > Class::Read {
                worst.max(unknown_flag).min(Class::Escape)
            } else {
                worst
            };
            self.doubt(
                class,
                format!("takes {}, which may turn out to be a flag", words[index].as_written()),
            );
        }
        self.doubt(
            ruling.at_worst.min(Class::Escape),
            "takes a value that is not known until it runs",
        );

        let has_subcommands = !entry.subcommands.is_empty() || !entry.verbs.is_empty();
        let Some(&first) =
            arguments.operands.first().filter(|_| has_subcommands && ruling.word.is_none())
        else {
            return;
        };
        if known(&words[first]).is_none() && ruling.operands.is_none() && entry.class >= Class::Code
        {
            self.doubt(entry.worst_class(), "has a subcommand that is not known until it runs");
        } else if known(&words[first]).is_none() {
            self.doubt(
                entry.worst_class().min(Class::Escape),
                "may have a subcommand that is not known until it runs",
            );
        } else if entry.class >= Class::Code || arguments.unlisted.is_some() {
            self.destructive_words(words, first);
        }
    }

    pub fn into_part(mut self, words: Vec<Word>) -> Part {
        self.conclude();
        Part { words, ..self.part }
    }

    /// Adds the part to the line, and then the parts of what it runs.
    pub fn finish(mut self, words: Vec<Word>) -> Result<Output, LimitExceeded> {
        self.conclude();
        let network = self.part.effects.contains(&Effect::Network);
        let downloaded = network
            || (self.line.has_downloaded
                && (self.input().downloaded
                    || words.iter().any(|word| self.line.is_downloaded(word))));
        let Call { line, part, inner, printed, .. } = self;
        line.has_downloaded |= network;
        let is_transparent =
            part.entry.as_deref().is_some_and(|name| TRANSPARENT_WRAPPERS.contains(&name));
        line.parts.push(Part { words, ..part });
        let mut output = Output { printed, downloaded };
        let passes_output_on = matches!(output.printed, Printed::Unknown) && inner.len() == 1;
        for (inner, mut scope) in inner {
            (scope.depth, scope.in_shell) = (scope.depth + 1, false);
            scope.is_indirect |= !is_transparent;
            let before = line.has_downloaded;
            let result = line.judge(inner, &scope)?;
            output.downloaded |= result.downloaded || (line.has_downloaded && !before);
            if passes_output_on && !scope.remote {
                output.printed = result.printed;
            }
        }
        Ok(output)
    }

    fn conclude(&mut self) {
        self.word = None;
        if let Some(first) = self.secrets_reached.first() {
            let reason = format!("would read the secrets in {}", crate::text::from_os(first));
            if self.part.class == Class::Read && !self.scope.in_code {
                self.part.traits.reaches_secrets = std::mem::take(&mut self.secrets_reached);
            }
            self.doubt(Class::Danger, reason);
        }
        if self.scope.remote && self.part.class > Class::Read {
            self.raise(Class::Escape, "runs on another machine or in a container");
        }
        let part = &mut self.part;
        if part.reason.is_empty() {
            part.reason =
                if part.kind == Kind::Wrapper { "only runs what follows" } else { "only reads" }
                    .to_owned();
        }
        if self.every_word_is_dangerous {
            part.dangerous_words.clear();
        }
        part.dangerous_words.sort_unstable();
        part.dangerous_words.dedup();
    }
}
