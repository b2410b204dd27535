//! Decides afresh on commands from the log, each with its own agent, workspace and folder.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Checker;
use crate::catalog::Analysis;
use crate::os::paths::Paths;
use crate::policy::{Decision, Loader, Mode, Policy, Scope, Verdict};
use crate::store::log::Record;
use crate::text;

pub struct PastChecker<'a> {
    paths: &'a Paths,
    loader: Loader,
    mode: Option<Mode>,
    checkers: Mutex<FxHashMap<Scope, Arc<Checker>>>,
}

pub struct Checked {
    pub policy: Arc<Policy>,
    pub analysis: Analysis,
    pub decision: Decision,
}

impl PastChecker<'_> {
    /// Fails if the policy has a mistake.
    pub fn new(paths: &Paths, loader: Loader, mode: Option<Mode>) -> Result<PastChecker<'_>> {
        loader.current(&Scope::default())?;
        Ok(PastChecker { paths, loader, mode, checkers: Mutex::default() })
    }

    pub fn check(&self, record: &Record) -> Result<Checked> {
        let checker = self.checker(Scope {
            agent: Some(record.agent.clone()),
            workspace: record
                .workspace
                .as_deref()
                .map(|folder| text::to_path(folder).to_path_buf()),
            mode: self.mode,
        })?;
        let examine = |can_confine| {
            checker.examine(record.command.clone(), &text::to_path(&record.cwd), can_confine)
        };
        let (analysis, mut decision) = examine(true)?;
        // A hook cannot confine. Only the recorded reason tells that this was what held a command.
        if decision.verdict == Verdict::Confine && record.verdict != Verdict::Confine {
            let (_, unconfined) = examine(false)?;
            if record.reason.starts_with(&unconfined.reason) {
                decision = unconfined;
            }
        }
        Ok(Checked { policy: checker.policy.clone(), analysis, decision })
    }

    fn checker(&self, scope: Scope) -> Result<Arc<Checker>> {
        let mut checkers = self.checkers.lock();
        if let Some(checker) = checkers.get(&scope) {
            return Ok(checker.clone());
        }
        let checker = Arc::new(Checker::new(self.paths, &self.loader, scope.clone())?);
        checkers.insert(scope, checker.clone());
        Ok(checker)
    }
}
