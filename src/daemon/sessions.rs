//! Who belongs to what. The answers come from the kernel: peer credentials, ancestry, start times.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::guard::Promises;
use super::session::{Kind, Session};
use super::shim_folders::{Pin, Pinned};
use super::system;
use crate::os::account;
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::os::process::{Peer, Process, ProcessId, boot_id};
use crate::policy::{Scope, is_shell_name};
use crate::store::Store;
use crate::store::log::Approved;
use crate::wire::place;

/// How far back in the log a restarted daemon looks for commands that still run.
const RESTORED_RECORDS: u32 = 10_000;
const BACKGROUND_WINDOW: Duration = Duration::from_secs(60 * 60);

pub struct Sessions {
    pub own_uid: u32,
    pub promises: Promises,
    home: PathBuf,
    system_state: Option<PathBuf>,
    boot: String,
    store: Arc<Store>,
    known: Mutex<Known>,
    /// Two first commands at once must find one session.
    founding: Mutex<()>,
}

#[derive(Default)]
struct Known {
    roots: FxHashMap<ProcessId, Arc<Session>>,
    callers: HashMap<(ProcessId, PathBuf), Arc<Session>>,
    /// With the start time from which a child is the command's.
    approved: FxHashMap<ProcessId, (u64, Arc<Session>)>,
    /// The last script or link that each process became.
    last_exec: FxHashMap<ProcessId, u64>,
    background: Vec<BackgroundJob>,
}

/// A program that an approved line starts with `&`. It can lose its parent before it asks.
struct BackgroundJob {
    group: i32,
    argv: Vec<String>,
    session: Arc<Session>,
    approved: Instant,
}

#[derive(Clone)]
pub struct Standing {
    pub session: Arc<Session>,
    /// Whether the process is an approved command or the child of one.
    pub is_approved: bool,
}

impl Sessions {
    pub fn restore(store: Arc<Store>, paths: &Paths) -> Result<Sessions> {
        let boot = boot_id();
        let mut known = Known::default();
        let sessions: HashMap<_, _> = (store.sessions::<Session>(&boot)?.into_iter())
            .map(|session| (session.id.clone(), known.add(session)))
            .collect();
        for (approved, session) in store.approved_processes(RESTORED_RECORDS)? {
            // A guard remembers its own, and knows which of them made their exec.
            if let Some(session) = sessions
                .get(&session)
                .filter(|session| !session.is_guarded() && approved.process.is_alive())
            {
                known.approved.insert(approved.process, (approved.since, session.clone()));
            }
        }
        let (own_uid, home) = (nix::unistd::geteuid().as_raw(), paths.home.clone());
        Ok(Sessions {
            own_uid,
            promises: Promises::default(),
            home,
            system_state: paths.system.then(|| paths.state.clone()),
            boot,
            store,
            known: Mutex::new(known),
            founding: Mutex::default(),
        })
    }

    pub fn add(&self, session: Session) -> Result<Arc<Session>> {
        self.store.save_session(&session.id, &self.boot, &session)?;
        Ok(self.known.lock().add(session))
    }

    /// The nearest approved command or agent at or above `process`.
    pub fn find(&self, process: &Process) -> Option<Standing> {
        self.find_through(process.lineage(), None)
    }

    /// Like [`Sessions::find`], but a process that belongs to no session founds one.
    pub fn identify(&self, peer: &Peer, folder: &Path) -> Result<Standing> {
        self.promises.take_grant(peer.process.id);
        if let Some(standing) = self.find_through(peer.process.lineage(), Some(folder)) {
            return Ok(standing);
        }
        let _turn = self.founding.lock();
        // A lineage that was cut short must not shed its session, with that session's mode.
        let above = peer.process.ancestors()?;
        let lineage = [&peer.process].into_iter().chain(&above).cloned();
        match self.find_through(lineage, Some(folder)) {
            Some(standing) => Ok(standing),
            None => Ok(Standing {
                session: self.add(self.found(peer, above, folder)?)?,
                is_approved: false,
            }),
        }
    }

    fn find_through(
        &self,
        lineage: impl Iterator<Item = Process>,
        folder: Option<&Path>,
    ) -> Option<Standing> {
        let mut child_start = None;
        // A caller is not under the gate, so only what it starts directly is its own.
        let mut folder = folder;
        for process in lineage {
            let known = self.known.lock();
            let approved = known
                .approved
                .get(&process.id)
                .filter(|(since, _)| child_start.is_none_or(|start| start >= *since));
            if let Some((_, session)) = approved {
                return Some(Standing { session: session.clone(), is_approved: true });
            }
            let caller = || known.callers.get(&(process.id, folder?.to_owned()));
            if let Some(session) = known.roots.get(&process.id).or_else(caller) {
                return Some(Standing { session: session.clone(), is_approved: false });
            }
            drop(known);
            if child_start.is_some() && folder.is_some() && !is_go_between(&process) {
                folder = None;
            }
            child_start = Some(process.id.start);
        }
        None
    }

    /// The session of the topmost process that started under the shims, or else of the caller.
    fn found(&self, peer: &Peer, mut above: Vec<Process>, folder: &Path) -> Result<Session> {
        above.retain(|process| !is_go_between(process));
        let agent = above.iter().rev().find_map(|process| {
            let folder = process.try_shim_folder().transpose()?;
            Some(folder.map(|folder| (process, folder)))
        });
        let (root, kind, folder, env) = match agent.transpose()? {
            Some((agent, folder)) => (agent, Kind::Agent, folder, agent.environment()?),
            None => {
                let caller = above.first().unwrap_or(&peer.process);
                let env = match self.system_state {
                    Some(_) => caller.environment().unwrap_or_default(),
                    None => environment::own(),
                };
                (caller, Kind::Caller(folder.to_owned()), folder.to_owned(), env)
            }
        };
        let pin = self.pin_of(&folder, peer)?.unwrap_or_default();
        let scope =
            Scope { agent: pin.scope.agent.or_else(|| Some(root.name.clone())), ..pin.scope };
        let own_home = || self.system_state.as_ref().and_then(|_| system::home_of(peer.uid));
        let home = pin.home.or_else(own_home).unwrap_or_else(|| self.home.clone());
        Session::new(root.id, kind, peer.uid, scope, home, Environment(&env))
    }

    /// On a system install, only a folder that the daemon made for this account counts.
    fn pin_of(&self, folder: &Path, peer: &Peer) -> Result<Option<Pin>> {
        let Some(state) = &self.system_state else {
            return Ok(Pinned::read(folder)?.map(|pinned| pinned.pin));
        };
        if place::state_of_shim_folder(folder) != Some(state) {
            return Ok(None);
        }
        let pinned = account::as_daemon(|| Pinned::read(folder))?;
        anyhow::ensure!(
            (pinned.iter().flat_map(|it| &it.account)).all(|account| account.uid == peer.uid),
            "these shims are another account's; run `execgate env` as the agent's user"
        );
        Ok(pinned.map(|pinned| pinned.pin))
    }

    /// The process and its children get only the second look: from now on, or under the guard
    /// from the exec that was approved.
    pub fn approve(&self, approved: Approved, session: &Arc<Session>) {
        match session.is_guarded() {
            true => self.promises.grant(approved.process),
            false => self.confirm(approved, session),
        }
    }

    pub fn confirm(&self, approved: Approved, session: &Arc<Session>) {
        self.known.lock().approved.insert(approved.process, (approved.since, session.clone()));
    }

    pub fn expect_background(&self, group: i32, calls: Vec<Vec<String>>, session: &Arc<Session>) {
        let job = |argv| BackgroundJob {
            group,
            argv,
            session: session.clone(),
            approved: Instant::now(),
        };
        self.known.lock().background.extend(calls.into_iter().map(job));
    }

    /// The session whose approved line was to start exactly this, in this process group, once.
    pub fn claim_background(&self, process: &Process, argv: &[String]) -> Option<Arc<Session>> {
        let jobs = &mut self.known.lock().background;
        let index = jobs.iter().position(|job| job.group == process.group && job.argv == argv)?;
        Some(jobs.swap_remove(index).session)
    }

    /// Notes what a process becomes, and says whether it has just been that very thing.
    pub fn repeats_exec(&self, process: ProcessId, exec: u64) -> bool {
        self.known.lock().last_exec.insert(process, exec) == Some(exec)
    }

    pub fn forget_exec(&self, process: ProcessId) {
        self.known.lock().last_exec.remove(&process);
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        let known = self.known.lock();
        known.roots.values().chain(known.callers.values()).cloned().collect()
    }

    pub fn forget_ended(&self) -> rusqlite::Result<()> {
        self.promises.forget_ended();
        let processes: Vec<ProcessId> = {
            let known = self.known.lock();
            known.approved.keys().chain(known.last_exec.keys()).copied().collect()
        };
        let ended: Vec<_> = processes.into_iter().filter(|process| !process.is_alive()).collect();
        let ended_sessions: Vec<_> =
            self.all().into_iter().filter(|session| !session.root.is_alive()).collect();
        let mut known = self.known.lock();
        for process in &ended {
            known.approved.remove(process);
            known.last_exec.remove(process);
        }
        known.background.retain(|job| job.approved.elapsed() < BACKGROUND_WINDOW);
        for session in &ended_sessions {
            match &session.kind {
                Kind::Caller(folder) => known.callers.remove(&(session.root, folder.clone())),
                Kind::Run(_) | Kind::Agent => known.roots.remove(&session.root),
            };
        }
        drop(known);
        ended_sessions.iter().try_for_each(|session| self.store.forget_session(&session.id))
    }
}

impl Known {
    fn add(&mut self, session: Session) -> Arc<Session> {
        let session = Arc::new(session);
        match &session.kind {
            Kind::Caller(folder) => {
                self.callers.insert((session.root, folder.clone()), session.clone())
            }
            Kind::Run(_) | Kind::Agent => self.roots.insert(session.root, session.clone()),
        };
        session
    }
}

/// A process that an agent starts anew for each command, and so is not the agent.
pub fn is_go_between(process: &Process) -> bool {
    let has_command_text = || {
        let arguments = process.arguments().unwrap_or_default();
        let argv: Vec<String> =
            arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        matches!(super::shell_call::read(&argv), super::shell_call::ShellCall::Text { .. })
    };
    matches!(process.name.as_str(), "timeout" | "xargs" | "setsid")
        || (is_shell_name(&process.name) && has_command_text())
}
