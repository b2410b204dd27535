//! Which file a program's name stands for.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Program;
use super::call::Call;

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
        // A link called `x` is whatever it points to.
        let (Program::Local(real) | Program::Installed(real)) = &self.part.program else {
            return Some(name.to_owned());
        };
        let catalog = self.line.catalog;
        let real_name = real
            .file_name()
            .map(from_os)
            .filter(|real| real != name && catalog.tool(name).is_none());
        Some(
            real_name
                .filter(|real| catalog.tool(real).is_some())
                .map_or(name.to_owned(), String::from),
        )
    }

    /// After a `cd` that can fail, the folder where the program exists, or else a local one.
    fn program_path(&self, text: &str) -> Option<PathBuf> {
        if text.starts_with('/') {
            return Some(to_path(text).into_owned());
        }
        let paths = self
            .folders()?
            .iter()
            .map(|folder| folder.join(to_path(text)));
        paths.max_by_key(|path| {
            (
                matches!(self.classify(path), Program::Local(_)),
                path.exists(),
            )
        })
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
