//! A command on its way through the gate, and what the policy makes of it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::confine;
use super::session::Session;
use crate::agents::Agent;
use crate::catalog::{Analysis, Class, Command, Context, Kind, Part};
use crate::os::environment::Environment;
use crate::os::paths::Paths;
use crate::os::process::Process;
use crate::policy::{Decision, Policy};
use crate::shell::{Access, LimitExceeded};
use crate::text;

/// What any way in asks about.
pub struct Call<'a> {
    pub session: Arc<Session>,
    pub subject: Subject,
    pub cwd: PathBuf,
    pub env: Environment<'a>,
    /// The process that becomes the command, where there is one.
    pub process: Option<Becoming<'a>>,
    /// Whether this way in can start the command in confinement.
    pub can_confine: bool,
    /// How long the agent would wait, if it gives up sooner than the policy's default.
    pub patience: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Command(Command),
    /// A shell at a terminal. It runs nothing by itself, and what it starts is judged.
    InteractiveShell(Vec<String>),
    /// An agent's own file tool, and the paths that it touches.
    Files {
        tool: String,
        paths: Vec<(Access, String)>,
    },
}

#[derive(Clone, Copy)]
pub struct Becoming<'a> {
    pub process: &'a Process,
    pub has_children: bool,
    /// Variables that the agent itself has set since its session began.
    pub agents_env: Environment<'a>,
}

/// A call with the policy's decision on it.
pub struct Case<'a> {
    pub call: &'a Call<'a>,
    pub policy: Arc<Policy>,
    pub analysis: Analysis,
    pub decision: Decision,
}

impl Case<'_> {
    /// Whether it starts commands that are typed later, which its approval does not cover.
    pub fn opens_session(&self) -> bool {
        (self.analysis.parts.iter()).any(|part| part.traits.opens_session)
    }
}

/// What is the same for every command of one gate.
pub struct Site {
    pub gate_files: Vec<PathBuf>,
}

impl Site {
    pub fn new(paths: &Paths) -> Site {
        Site { gate_files: paths.gate_files() }
    }

    pub fn analyze(&self, call: &Call, policy: &Policy) -> Result<Analysis, LimitExceeded> {
        let session = &call.session;
        let path: Vec<PathBuf> =
            call.env.real_path().into_iter().map(|folder| absolute(&call.cwd, folder)).collect();
        // A hook's variables are the agent's own.
        let changed = call.process.map(|becoming| {
            let mut changed = session.changed_variables(call.env);
            changed.retain(|(name, value)| {
                becoming.agents_env.get(name).is_none_or(|own| text::from_os(own) != *value)
            });
            changed
        });
        let context = Context {
            cwd: &call.cwd,
            workspace: session.scope.workspace.as_deref(),
            home: &session.home,
            temporary: &session.temporary,
            path: &path,
            gate_files: &self.gate_files,
            changed_variables: &changed.unwrap_or_default(),
        };
        match &call.subject {
            Subject::Command(command) => {
                let mut analysis = policy.catalog.analyze(command, &context)?;
                // Also as `node codex.js`, an agent's start approves none of its commands.
                for part in &mut analysis.parts {
                    part.traits.opens_session |= agent_started_by(part).is_some();
                }
                Ok(analysis)
            }
            Subject::InteractiveShell(argv) => {
                Ok(Analysis { parts: vec![interactive_shell(argv)] })
            }
            Subject::Files { paths, .. } => {
                let parts = paths
                    .iter()
                    .map(|(access, path)| policy.catalog.analyze_file(path, *access, &context));
                Ok(Analysis { parts: parts.collect() })
            }
        }
    }

    pub fn examine<'a>(
        &self,
        call: &'a Call<'a>,
        policy: Arc<Policy>,
    ) -> Result<Case<'a>, LimitExceeded> {
        let analysis = self.analyze(call, &policy)?;
        let mut decision = policy.decide(&analysis, call.can_confine);
        // Asking the system is left until it matters.
        if (decision.confined || !decision.hidden.is_empty()) && !confine::is_available(&policy) {
            decision = policy.decide(&analysis, false);
        }
        Ok(Case { call, policy, analysis, decision })
    }
}

pub fn agent_started_by(part: &Part) -> Option<Agent> {
    let words = part.words.iter().map(|word| Path::new(word.as_written()));
    Agent::of_arguments(words).filter(|_| part.class > Class::Read)
}

fn interactive_shell(argv: &[String]) -> Part {
    let words = argv.iter().cloned().map(crate::shell::Word::Known).collect();
    let mut part = Part::new(
        Kind::Invocation,
        words,
        Class::Read,
        "is an interactive shell, whose programs are judged one by one",
    );
    part.traits.opens_session = true;
    part
}

pub fn absolute(cwd: &Path, path: PathBuf) -> PathBuf {
    if path.is_absolute() { path } else { cwd.join(path).components().collect() }
}

impl Call<'_> {
    /// The command as one would type it. It is not masked.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.subject {
            Subject::Command(Command::Text { text, arguments }) if arguments.len() < 2 => {
                Cow::Borrowed(text)
            }
            Subject::Command(Command::Text { text, arguments }) => shell_words::join(
                ["sh", "-c", text].into_iter().chain(arguments.iter().map(String::as_str)),
            )
            .into(),
            Subject::Command(Command::Argv { argv, .. }) | Subject::InteractiveShell(argv) => {
                shell_words::join(argv).into()
            }
            Subject::Files { tool, paths } => {
                shell_words::join([tool].into_iter().chain(paths.iter().map(|(_, path)| path)))
                    .into()
            }
        }
    }

    /// `text` as it may reach a log, a chat or a model.
    pub fn masked(&self, text: &str) -> String {
        text::mask_tokens(&text::mask_values(text, self.env.text_pairs())).into_owned()
    }
}
