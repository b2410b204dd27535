//! What the catalogue finds out about a command.

use std::fmt;
use std::path::PathBuf;

use super::Class;
use crate::shell::Word;

#[derive(Debug, Clone, Default)]
pub struct Analysis {
    pub parts: Vec<Part>,
}

impl Analysis {
    pub fn class(&self) -> Class {
        self.parts.iter().map(|part| part.class).max().unwrap_or(Class::Read)
    }
}

/// One thing that the command does. Rules are matched part by part.
#[derive(Debug, Clone)]
pub struct Part {
    pub kind: Kind,
    /// An invocation's program and arguments, with globs as written. For the other kinds, what
    /// to show: `>` and its target, `NAME=`, or the text that was not understood.
    pub words: Vec<Word>,
    /// The part whose script file holds this one.
    pub script_of: Option<usize>,
    pub class: Class,
    /// Why it has that class, as a phrase that follows the part: "writes outside the workspace".
    pub reason: String,
    /// The catalogue entry that decided, such as `git push`.
    pub entry: Option<String>,
    /// For `danger`: the indices of the words that an allow rule must spell out to cover it.
    /// Empty means every word.
    pub dangerous_words: Vec<usize>,
    pub effects: Vec<Effect>,
    pub program: Program,
    /// Files whose content decides what runs. An approval is bound to them.
    pub scripts: Vec<PathBuf>,
    pub traits: Traits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invocation,
    /// A program that runs the parts after it, such as `timeout`, `sudo` or `sh -c`. Its words
    /// are the whole call; its class is only for what it adds.
    Wrapper,
    Redirection,
    /// A variable that changes what programs run.
    Assignment,
    Opaque,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Program {
    /// A builtin, a program on another machine, or not a program at all.
    #[default]
    NotApplicable,
    /// A file outside the workspace and the temporary folders.
    Installed(PathBuf),
    /// A file that the agent could have written.
    Local(PathBuf),
    /// A bare name that is not on `PATH`.
    Missing,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Traits {
    /// Runs code given on the command line or on standard input, as `python -c` does.
    pub inline_code: bool,
    /// Starts commands that somebody types or a model writes later: an interactive shell, a
    /// terminal multiplexer, an agent. Approving it approves none of those.
    pub opens_session: bool,
    /// `code` or `work` that would fail in confinement, or that must not be trusted to it: it
    /// needs the network, a service, a port or the host's processes, or visibly deletes.
    pub needs_host: bool,
    /// Writes the workspace's repository, as `git add` and `git commit` do.
    pub writes_git: bool,
    /// If not empty, the part is `danger` only because it would read these workspace files.
    pub reaches_secrets: Vec<PathBuf>,
    /// It is within a script, a shell or a wrapper that does more than `timeout` or `nice`, or has a
    /// variable set before it. Claude Code's rules do not match such a call.
    pub is_indirect: bool,
    /// What the shipped deny rules look for.
    pub hazard: Option<Hazard>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hazard {
    /// Removes or overwrites all of `/`, or of a top-level system folder.
    WipeRoot,
    WipeHome,
    /// Formats or overwrites a block device.
    WipeDisk,
    /// Answers a request, changes execgate's files or policy, or stops or replaces its daemon.
    ChangeGate,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    Read(Target),
    Write(Target),
    Delete(Target),
    Network,
    RunsCode,
    Privilege,
    Signal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub path: PathBuf,
    pub place: Place,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Workspace,
    Temporary,
    Elsewhere,
    Protected,
    Unknown,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, target) = match self {
            Effect::Read(target) => ("reads", target),
            Effect::Write(target) => ("writes", target),
            Effect::Delete(target) => ("deletes", target),
            Effect::Network => return f.write_str("uses the network"),
            Effect::RunsCode => return f.write_str("runs code"),
            Effect::Privilege => return f.write_str("gains privilege"),
            Effect::Signal => return f.write_str("signals processes"),
        };
        let place = match target.place {
            Place::Workspace => "workspace",
            Place::Temporary => "temporary",
            Place::Elsewhere => "outside the workspace",
            Place::Protected => "protected",
            Place::Unknown => "unknown place",
        };
        write!(f, "{verb} {} ({place})", crate::text::from_os(&target.path))
    }
}

impl Part {
    /// A part with no effects yet.
    pub fn new(kind: Kind, words: Vec<Word>, class: Class, reason: impl Into<String>) -> Part {
        Part {
            kind,
            words,
            script_of: None,
            class,
            reason: reason.into(),
            entry: None,
            dangerous_words: Vec::new(),
            effects: Vec::new(),
            program: Program::NotApplicable,
            scripts: Vec::new(),
            traits: Traits::default(),
        }
    }
}
