//! What tools do: from a command to its parts, their effects and their classes.

mod analysis;

use std::path::{Path, PathBuf};

pub use analysis::*;

use crate::shell::{LimitExceeded, Word};

/// What is asked. Strings carry raw bytes as [`crate::text::from_bytes`] writes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// Text for a shell, with `$0`, `$1` and so on.
    Text {
        text: String,
        arguments: Vec<String>,
    },
    /// A program call that is already expanded. `program` is the file that would run.
    Argv {
        argv: Vec<String>,
        program: Option<PathBuf>,
    },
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
pub struct Catalog {}

impl Catalog {
    /// Adds the tools of one operator file. The error names the line.
    pub fn add_tools(&mut self, _toml: &str) -> Result<(), toml::de::Error> {
        Ok(())
    }

    pub fn analyze(
        &self,
        command: &Command,
        _context: &Context,
    ) -> Result<Analysis, LimitExceeded> {
        let words = match command {
            Command::Text { text, .. } => vec![Word::Known(text.clone())],
            Command::Argv { argv, .. } => argv.iter().cloned().map(Word::Known).collect(),
        };
        let parts = vec![Part::new(
            Kind::Opaque,
            words,
            Class::Danger,
            "is not understood",
        )];
        Ok(Analysis { parts })
    }

    /// The effect of a file tool on one path, judged like a redirection.
    pub fn analyze_file(
        &self,
        path: &str,
        _access: crate::shell::Access,
        _context: &Context,
    ) -> Part {
        Part::new(
            Kind::Opaque,
            vec![Word::Known(path.to_owned())],
            Class::Danger,
            "is not understood",
        )
    }
}
