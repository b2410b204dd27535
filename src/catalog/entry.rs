//! A tool or subcommand, compiled. The build script shares this file.

use serde::{Deserialize, Serialize};

use super::class::Class;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// The first name of each level, such as `git push`.
    pub title: String,
    pub names: Vec<String>,
    pub class: Class,
    pub bare: Option<Class>,
    pub reasons: Vec<(Class, String)>,
    /// Sorted by name. Those of the parents are not repeated.
    pub flags: Vec<Flag>,
    /// The flags whose names hold a `*`, longest first.
    pub flag_patterns: Vec<Flag>,
    /// Whether `flags` has a lone `*`.
    pub any_flag: bool,
    pub operands: Option<Operands>,
    pub default_operand: Option<String>,
    pub subcommands: Vec<Entry>,
    pub verbs: Vec<(Class, String)>,
    pub conditions: Vec<Condition>,
    pub style: Style,
    pub unknown_flag: Option<Class>,
    /// `None` stands for `--help` and `--version`.
    pub help: Option<Vec<String>>,
    pub marks: Marks,
    pub prints: Option<Prints>,
    pub handler: Option<Handler>,
    /// Files in a project, with the texts in them that make the tool run the project's code.
    pub code_if: Vec<(String, String)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Flag {
    pub name: String,
    pub arity: Arity,
    pub role: Role,
    /// Whether subcommands do not have it.
    pub leading: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arity {
    None,
    /// A value only if it is attached.
    Optional,
    One,
    Two,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Operands {
    pub roles: Vec<Role>,
    /// The index of the role that repeats.
    pub repeats: Option<usize>,
}

/// What a value is to the tool. `docs/catalogue.md` describes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Text,
    List,
    Read,
    Tree,
    Data,
    Write,
    WriteTree,
    Empty,
    Delete,
    DeleteTree,
    Chdir,
    Url,
    Sql,
    Jq,
    Python,
    Javascript,
    Ruby,
    Perl,
    Php,
    Inline,
    Script,
    Program,
    Module,
    Command,
    Shell,
    RemoteCommand,
    RemoteShell,
    Assignment,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Style {
    #[default]
    Gnu,
    Words,
    Posix,
    Tar,
}

/// What a tool's output is, for a command that takes it as arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prints {
    /// Numbers, hashes or other names that are never flags.
    Name,
    /// Some of the lines of its standard input, unchanged.
    Lines,
}

/// Code for a tool that data cannot describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Handler {
    Awk,
    Cat,
    Copy,
    Dd,
    Env,
    Fd,
    Find,
    Git,
    Grep,
    Kill,
    Link,
    Make,
    Mktemp,
    Move,
    Parallel,
    Printenv,
    Pwd,
    Remove,
    Ripgrep,
    Sed,
    Shell,
    Source,
    Xargs,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Marks {
    pub network: Option<bool>,
    pub privilege: Option<bool>,
    pub signals: Option<bool>,
    pub needs_host: Option<bool>,
    pub opens_session: Option<bool>,
    pub writes_git: Option<bool>,
    pub changes_gate: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Condition {
    pub flag: Vec<FlagTest>,
    pub unless: Vec<FlagTest>,
    pub operand: Vec<String>,
    pub first: Vec<String>,
    pub not_first: Vec<String>,
    pub min_operands: Option<usize>,
    pub max_operands: Option<usize>,
    pub class: Option<Class>,
    pub reason: Option<String>,
    pub operands: Option<Operands>,
    pub takes: Vec<(String, Role)>,
    pub default_operand: Option<String>,
    pub marks: Marks,
    pub prints: Option<Prints>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FlagTest {
    pub name: String,
    pub value: Option<String>,
}

impl Marks {
    /// These marks, and where they say nothing, the others.
    pub fn or(self, other: Marks) -> Marks {
        Marks {
            network: self.network.or(other.network),
            privilege: self.privilege.or(other.privilege),
            signals: self.signals.or(other.signals),
            needs_host: self.needs_host.or(other.needs_host),
            opens_session: self.opens_session.or(other.opens_session),
            writes_git: self.writes_git.or(other.writes_git),
            changes_gate: self.changes_gate.or(other.changes_gate),
        }
    }
}
