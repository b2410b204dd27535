//! What tools do: from a command to its parts, their effects and their classes.

mod analysis;
mod arguments;
mod call;
mod class;
mod compile;
mod conditions;
mod credentials;
mod effects;
mod emptying;
mod entry;
mod format;
mod jq;
mod lang;
mod line;
mod output;
mod paths;
mod pattern;
mod program;
mod protected;
mod removal;
mod roles;
mod scripts;
mod shipped;
mod special;
mod unknown;
mod variables;
mod walk;

use std::path::{Path, PathBuf};

pub use analysis::*;
pub use class::Class;
pub use protected::{AGENT_SETTINGS, SECRET_STORES, SYSTEM_SECRETS, is_secret_file};

use crate::shell::{Access, Dialect, LimitExceeded, Redirection, Word};
use entry::Entry;
use line::{Inner, Line, Scope};

/// The shipped programs that can be a [`Hazard`] by themselves.
const HAZARDOUS: &[&str] = &[
    "execgate",
    "rm",
    "rmdir",
    "unlink",
    "shred",
    "find",
    "mv",
    "cp",
    "ln",
    "install",
    "dd",
    "tee",
    "truncate",
    "chmod",
    "chown",
    "sed",
    "rsync",
    "wipefs",
    "blkdiscard",
    "mke2fs",
    "mkswap",
    "kill",
    "pkill",
    "killall",
    "systemctl",
    "launchctl",
    "service",
    "busybox",
    "toybox",
    "sudo",
    "doas",
    "sh",
    "bash",
    "dash",
    "zsh",
];

/// What is asked. Strings carry raw bytes as [`crate::text::from_bytes`] writes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// Text for a shell, with `$0`, `$1` and so on.
    Text { text: String, arguments: Vec<String> },
    /// A program call that is already expanded. `program` is the file that would run.
    Argv { argv: Vec<String>, program: Option<PathBuf> },
}

/// Where it is asked. All paths are absolute, and but for `path` they hold no symbolic links.
#[derive(Debug, Clone)]
pub struct Context<'a> {
    pub cwd: &'a Path,
    pub workspace: Option<&'a Path>,
    pub home: &'a Path,
    /// The temporary folders. The first is the value of `TMPDIR`.
    pub temporary: &'a [PathBuf],
    /// `PATH` without the shim folder.
    pub path: &'a [PathBuf],
    /// execgate's own folders and executables.
    pub gate_files: &'a [PathBuf],
    /// Variables that differ from the agent's own. They count like `NAME=value` before the command.
    pub changed_variables: &'a [(String, String)],
}

/// The shipped tools, and the operator's.
#[derive(Debug, Default)]
pub struct Catalog {
    added: Vec<Entry>,
}

impl Catalog {
    /// Adds the tools of one operator file. The error names the line.
    pub fn add_tools(&mut self, toml: &str) -> Result<(), toml::de::Error> {
        let sources = [compile::parse(toml)?];
        self.added.extend(sources[0].compile(&sources)?);
        Ok(())
    }

    pub fn analyze(&self, command: &Command, context: &Context) -> Result<Analysis, LimitExceeded> {
        let mut line = Line::new(self, context);
        let scope = Scope::at(context.cwd);
        let known = |words: &[String]| words.iter().cloned().map(Word::Known).collect();
        line.changed_variables(&scope)?;
        match command {
            Command::Text { text, arguments } => {
                let text = Inner::Text {
                    text: text.clone(),
                    arguments: known(arguments),
                    dialect: Dialect::Any,
                };
                line.judge(text, &scope)?;
            }
            Command::Argv { argv, program } => {
                line.invocation(known(argv), program.as_deref(), &[], &scope)?;
            }
        }
        Ok(Analysis { parts: line.parts })
    }

    /// The effect of a file tool on one path, judged like a redirection.
    pub fn analyze_file(&self, path: &str, access: Access, context: &Context) -> Part {
        let path = match path.strip_prefix("~/") {
            Some(rest) => format!("{}/{rest}", crate::text::from_os(context.home)),
            None => path.to_owned(),
        };
        let scope = Scope::at(context.cwd);
        let redirection = Redirection {
            access,
            target: Word::Known(path),
            cwd: scope.cwd.clone(),
            content: None,
        };
        Line::new(self, context).redirection(redirection, false, &scope)
    }

    /// False if no call of this program is worth a second look for a [`Hazard`].
    pub fn may_be_hazard(&self, program_name: &str) -> bool {
        let name = program_name.rsplit('/').next().unwrap_or(program_name);
        HAZARDOUS.contains(&name) || name.starts_with("mkfs") || self.added_tool(name).is_some()
    }

    fn tool(&self, name: &str) -> Option<&Entry> {
        self.added_tool(name).or_else(|| shipped::tool(name))
    }

    fn added_tool(&self, name: &str) -> Option<&Entry> {
        let names = self
            .added
            .iter()
            .flat_map(|tool| tool.names.iter().map(move |name| (name.as_str(), tool)));
        pattern::best(names, name)
    }
}
