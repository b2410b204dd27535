//! Wiring an agent in for good, taking that back, and telling how it stands.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Agent;
use crate::os::paths::{self, Paths};
use crate::wire::place;

/// What an agent's files have to say about one gate.
pub struct Wiring {
    pub agent: Agent,
    pub home: PathBuf,
    /// The hook's program and arguments.
    pub hook: Vec<String>,
    /// Where execgate keeps its own files for this agent.
    folder: PathBuf,
}

/// A file's content now and afterwards. `None` stands for no file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub file: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Status {
    NotSetUp,
    SetUp,
    /// It is wired in, but the hook will not fire as it should. The text says why, and the fix.
    Broken(String),
}

impl Wiring {
    pub fn new(paths: &Paths, agent: Agent) -> Result<Wiring> {
        let shim = paths::executable("execgate-shim")?;
        let missing = || format!("{} is missing; install execgate again", shim.display());
        anyhow::ensure!(shim.is_file(), missing());
        let hook = [utf8(&shim)?, "hook", agent.name(), "--state", utf8(&paths.state)?];
        // The state of a system's gate is not the user's to write.
        let state = place::user_state().filter(|_| paths.system);
        Ok(Wiring {
            agent,
            home: paths.home.clone(),
            hook: hook.map(str::to_owned).into(),
            folder: (state.as_ref().unwrap_or(&paths.state)).join("agents").join(agent.name()),
        })
    }

    pub fn status(&self) -> Result<Status> {
        let (name, ways) = (self.agent.name(), self.agent.ways());
        if real(ways.unwired(self)?).is_empty() {
            return Ok(Status::NotSetUp);
        }
        if let Some(change) = self.to_set_up()?.first() {
            let file = change.file.display();
            return Ok(Status::Broken(format!(
                "{file} is not as this gate needs it; run `execgate setup {name}`"
            )));
        }
        Ok(ways.obstacle(self)?.map_or(Status::SetUp, Status::Broken))
    }

    /// Input for [`Wiring::hook`] as the agent would send it before it runs `command` in `cwd`.
    /// The hook runs nothing, and the gate records its decision.
    pub fn probe(&self, command: &str, cwd: &Path) -> Vec<u8> {
        let mut tools = self.agent.ways().facts().tools.iter();
        let own = tools.find(|(canonical, _)| *canonical == "exec");
        let event = json!({
            "session_id": "probe",
            "cwd": cwd.to_string_lossy(),
            "tool_name": own.and_then(|(_, own)| own.split(' ').next()),
            "tool_input": {"command": command},
            "is_remote": true,
        });
        event.to_string().into_bytes()
    }

    pub fn to_set_up(&self) -> Result<Vec<Change>> {
        Ok(real(self.agent.ways().wired(self)?))
    }

    /// A file that nobody has touched since gets back the very bytes that it had.
    pub fn to_undo(&self) -> Result<Vec<Change>> {
        let mut changes = real(self.agent.ways().unwired(self)?);
        let first = self.first_changes();
        for change in &mut changes {
            let is_untouched =
                |first: &&Change| first.file == change.file && first.after == change.before;
            if let Some(first) = first.iter().find(is_untouched) {
                change.after = first.before.clone();
            }
        }
        Ok(changes)
    }

    pub fn set_up(&self, changes: &[Change]) -> Result<()> {
        if self.status()? == Status::NotSetUp {
            self.own_file("undo.json", &serde_json::to_string(changes)?)?;
        }
        changes.iter().try_for_each(Change::apply)
    }

    pub fn undo(&self, changes: &[Change]) -> Result<()> {
        changes.iter().rev().try_for_each(Change::apply)?;
        Change::whole(self.folder.join("undo.json"), None)?.apply()
    }

    fn first_changes(&self) -> Vec<Change> {
        let json = fs::read(self.folder.join("undo.json")).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub(super) fn hook_line(&self) -> String {
        shell_words::join(&self.hook)
    }

    /// The source of a plugin, with this gate's hook in it.
    pub(super) fn plugin(&self, source: &str) -> String {
        source.replace(r#"["execgate-shim"]"#, &json!(self.hook).to_string())
    }

    /// The folder that `variable` names, or else `default` in the home.
    pub(super) fn folder_from(&self, variable: &str, default: impl AsRef<Path>) -> PathBuf {
        let chosen = std::env::var_os(variable).filter(|folder| !folder.is_empty());
        let chosen = chosen.and_then(|folder| std::path::absolute(folder).ok());
        chosen.unwrap_or_else(|| self.home.join(default))
    }

    /// Writes one of execgate's own files for this agent, and gives its path.
    pub(super) fn own_file(&self, name: &str, content: &str) -> Result<PathBuf> {
        let change = Change::whole(self.folder.join(name), Some(content.to_owned()))?;
        change.apply()?;
        Ok(change.file)
    }

    /// The same, under a name that runs with other content do not share.
    pub(super) fn own_json(&self, content: &str) -> Result<PathBuf> {
        let name = &blake3::hash(content.as_bytes()).to_hex()[..10];
        self.own_file(&format!("{name}.json"), content)
    }
}

impl Change {
    pub(super) fn whole(file: PathBuf, after: Option<String>) -> Result<Change> {
        let before = read(&file)?;
        Ok(Change { file, before, after })
    }

    fn apply(&self) -> Result<()> {
        let file = self.file.display();
        anyhow::ensure!(read(&self.file)? == self.before, "{file} changed meanwhile; try again");
        match &self.after {
            after if *after == self.before => Ok(()),
            Some(text) => paths::replace_file(&self.file, text.as_bytes()),
            // What a link leads to is somebody's file, so it is only emptied.
            None if self.file.is_symlink() => paths::replace_file(&self.file, self.empty()),
            None => fs::remove_file(&self.file).inspect(|()| self.remove_own_folder()),
        }
        .with_context(|| format!("cannot write {file}"))
    }

    fn empty(&self) -> &'static [u8] {
        let is_json = self.file.extension().is_some_and(|ending| ending == "json");
        if is_json { b"{}\n" } else { b"" }
    }

    fn remove_own_folder(&self) {
        if let Some(folder) = self.file.parent().filter(|folder| folder.ends_with("execgate")) {
            // It stays until its last file has gone.
            let _ = fs::remove_dir(folder);
        }
    }
}

fn real(mut changes: Vec<Change>) -> Vec<Change> {
    changes.retain(|change| change.before != change.after);
    changes
}

pub(super) fn read(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => Ok(Some(text.with_context(|| format!("cannot read {}", file.display()))?)),
    }
}

pub(super) fn utf8(path: &Path) -> Result<&str> {
    (path.to_str()).with_context(|| format!("{} is not UTF-8, as settings must be", path.display()))
}
