//! An agent session: what is fixed about an agent, whatever its commands say.

use std::path::PathBuf;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::os::environment::{Environment, split_entry};
use crate::os::paths::temporary_folders;
use crate::os::process::ProcessId;
use crate::policy::Scope;
use crate::text;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// `execgate run`, or the agent's own process.
    pub root: ProcessId,
    pub kind: Kind,
    pub uid: u32,
    /// The agent's name, the workspace and `--mode`.
    pub scope: Scope,
    pub home: PathBuf,
    pub temporary: Vec<PathBuf>,
    /// A keyed hash of each variable of the agent's own environment, never a value.
    baseline: FxHashSet<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Everything below `execgate run`.
    Run(Run),
    /// Everything below a process that started with shims on its `PATH`, or that calls hooks.
    Agent,
    /// What a process outside the gate starts through this shim folder.
    Caller(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The file that the operator's command names.
    pub program: PathBuf,
    /// Whether the guard sees every exec, so that children need no shims.
    pub guarded: bool,
}

impl Session {
    pub fn new(
        root: ProcessId,
        kind: Kind,
        uid: u32,
        scope: Scope,
        home: PathBuf,
        env: Environment,
    ) -> anyhow::Result<Session> {
        let (id, temporary) = (crate::approval::new_id()?, temporary_folders(env, &home));
        let mut session =
            Session { id, root, kind, uid, scope, home, temporary, baseline: FxHashSet::default() };
        session.baseline = env.entries().map(|entry| session.fingerprint(entry)).collect();
        Ok(session)
    }

    /// The same session for one of its agents, whose own environment is `env`.
    pub fn variant(&self, scope: Scope, env: Environment) -> Session {
        let baseline = env.entries().map(|entry| self.fingerprint(entry)).collect();
        Session {
            scope,
            baseline,
            id: self.id.clone(),
            kind: self.kind.clone(),
            home: self.home.clone(),
            temporary: self.temporary.clone(),
            ..*self
        }
    }

    pub fn agent(&self) -> &str {
        self.scope.agent.as_deref().unwrap_or("agent")
    }

    pub fn is_guarded(&self) -> bool {
        matches!(&self.kind, Kind::Run(run) if run.guarded)
    }

    /// The variables that differ from the agent's own. `PATH` counts through what it resolves to.
    pub fn changed_variables(&self, env: Environment) -> Vec<(String, String)> {
        let changed =
            env.entries().filter(|entry| !self.baseline.contains(&self.fingerprint(entry)));
        let is_bookkeeping =
            |name: &[u8]| matches!(name, b"PATH" | b"SHELL" | b"PWD" | b"OLDPWD" | b"SHLVL" | b"_");
        (changed.filter_map(split_entry).filter(|(name, _)| !is_bookkeeping(name)))
            .map(|(name, value)| {
                (text::from_bytes(name).into_owned(), text::from_bytes(value).into_owned())
            })
            .collect()
    }

    fn fingerprint(&self, entry: &[u8]) -> u64 {
        use std::hash::{DefaultHasher, Hasher};
        let mut hash = DefaultHasher::new();
        hash.write(self.id.as_bytes());
        hash.write(entry);
        hash.finish()
    }
}
