//! Which file a program's name stands for.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::call::Call;
use super::scripts::read_text;
use super::{Class, Program};

use crate::shell::Word;
use crate::text::{from_os, to_path};

/// Every shell has these built in, so no file on `PATH` is run.
const BUILTINS: &[&str] = &[
    "echo", "printf", "true", "false", "pwd", "test", "[", "kill", "type", "command", "set",
    "export", "declare", "typeset", "source", ".", "eval", "exec", "hash", "umask", "ulimit",
    "wait", "jobs",
];

/// Only root writes these, so their own links need not be followed.
const SYSTEM_FOLDERS: &[&str] = &["/usr/bin", "/bin", "/usr/local/bin", "/usr/sbin", "/sbin"];

/// With these, a version manager's stand-in runs a program of the project's choosing.
const VERSION_FILES: &[(&str, &str)] = &[
    (".tool-versions", "path: .. {"),
    (".python-version", "/"),
    (".ruby-version", "/"),
    (".node-version", "/"),
    ("mise.toml", "path: exec source hooks \\"),
    (".mise.toml", "path: exec source hooks \\"),
];
const MAX_PROJECT_FILE: u64 = 1 << 20;

impl Call<'_, '_> {
    /// Sets the part's program, and returns the name to look up in the catalogue.
    pub fn find_program(&mut self, word: &Word, file: Option<&Path>) -> Option<String> {
        let text = match word {
            Word::Known(text) => text,
            Word::Unknown(unknown) => {
                let (_, name) = unknown.suffix.rsplit_once('/')?;
                self.runs_code("runs a program from a folder that is not known until it runs");
                return Some(name.to_owned());
            }
            Word::Glob(_) => return None,
        };
        let name = text.rsplit('/').next().unwrap_or_default();
        let path = match file {
            _ if self.scope.remote => return Some(name.to_owned()),
            Some(file) => Some(file.to_owned()),
            None if text.contains('/') => self.program_path(text),
            None if self.scope.in_shell && BUILTINS.contains(&name) => {
                return Some(name.to_owned());
            }
            None => match self.search_path(name) {
                Some(path) => Some(path),
                None => {
                    self.part.program = Program::Missing;
                    return Some(name.to_owned());
                }
            },
        };
        let Some(path) = path else {
            self.runs_code("runs a program from a folder that is not known until it runs");
            return Some(name.to_owned());
        };
        self.part.program = self.classify(&path);
        if path.parent().is_some_and(|folder| folder.ends_with("shims")) {
            VERSION_FILES.iter().for_each(|(file, texts)| self.project_file(file, texts));
        }
        // A link that the agent made is whatever it points to.
        let catalog = self.line.catalog;
        let real_name = match &self.part.program {
            Program::Local(real) if catalog.tool(name).is_none() => real.file_name().map(from_os),
            _ => None,
        };
        Some(
            real_name
                .filter(|real| catalog.tool(real).is_some())
                .map_or(name.to_owned(), String::from),
        )
    }

    /// Raises the class to `code` if the project has this file, with one of these texts in it.
    /// With no texts, it is enough that the file exists.
    pub fn project_file(&mut self, name: &str, texts: &str) {
        if self.part.class >= Class::Code || self.scope.remote {
            return;
        }
        let files = &self.line.files;
        let decides = |folder: &Path| {
            let file = folder.join(name);
            let holds = |content: String| {
                files.spend_bytes(content.len()).is_none()
                    || texts.split_whitespace().any(|text| content.contains(text))
            };
            files.filled.contains(folder)
                || files.written.contains_key(&file)
                || if texts.is_empty() {
                    file.exists()
                } else {
                    read_text(&file, MAX_PROJECT_FILE).is_some_and(|content| {
                        content.len() as u64 >= MAX_PROJECT_FILE || holds(content)
                    })
                }
        };
        let local = |folder: &&Path| files.context.is_local(folder);
        let folders = self.paths(&Word::Known(".".to_owned()), true);
        if folders.is_none_or(|folders| {
            folders.iter().flat_map(|real| real.path.ancestors().take_while(local)).any(decides)
        }) {
            self.runs_code(format!("runs what the project's {name} names"));
        }
    }

    /// After a `cd` that can fail, the folder where the program exists, or else a local one.
    fn program_path(&self, text: &str) -> Option<PathBuf> {
        if text.starts_with('/') {
            return Some(to_path(text).into_owned());
        }
        let paths = self.folders()?.iter().map(|folder| folder.join(to_path(text)));
        paths.max_by_key(|path| (matches!(self.classify(path), Program::Local(_)), path.exists()))
    }

    fn search_path(&self, name: &str) -> Option<PathBuf> {
        let files = &self.line.files;
        let mut path = PathBuf::with_capacity(64);
        for folder in self.line.context.path {
            path.clear();
            path.push(folder);
            let made_by_line = !files.filled.is_empty()
                && folder.ancestors().any(|above| files.filled.contains(above));
            path.push(to_path(name));
            if made_by_line
                || files.written.contains_key(&path)
                || files.links.contains_key(&path)
                || fs::metadata(&path)
                    .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
            {
                return Some(path);
            }
        }
        None
    }

    fn classify(&self, path: &Path) -> Program {
        let context = self.line.context;
        let in_system_folder = path
            .parent()
            .and_then(Path::to_str)
            .is_some_and(|folder| SYSTEM_FOLDERS.contains(&folder));
        if in_system_folder && !context.is_local(path) && fs::read_link(path).is_err() {
            return Program::Installed(path.to_owned());
        }
        match self.line.files.resolve(path, true) {
            Some(real) if context.is_gate_file(&real.path) => Program::Installed(real.path),
            Some(real) if real.names().any(|name| context.is_local(name)) => {
                Program::Local(real.path)
            }
            Some(real) if self.line.files.written.contains_key(&real.path) => {
                Program::Local(real.path)
            }
            Some(real) => Program::Installed(real.path),
            None => Program::Local(path.to_owned()),
        }
    }
}
