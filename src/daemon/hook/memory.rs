//! What the gate remembers of the agents that call its hook.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::agents::Agent;
use crate::catalog::Class;
use crate::daemon::case::Case;
use crate::daemon::session::Session;
use crate::os::process::ProcessId;
use crate::policy::Verdict;

/// An agent's own prompt can stand between its hook and its shell.
const PASS_LIFE: Duration = Duration::from_secs(60 * 60);
const PASSES_PER_CALLER: usize = 256;
const CONVERSATIONS_PER_CALLER: usize = 4096;

#[derive(Default)]
pub struct Hooks {
    callers: Mutex<FxHashMap<ProcessId, Caller>>,
    /// With the agent that each is, if it is one.
    open_sessions: Mutex<FxHashMap<ProcessId, Option<Agent>>>,
    /// Two first calls at once must find one session.
    pub(super) founding: Mutex<()>,
}

#[derive(Default)]
struct Caller {
    conversations: FxHashMap<(Agent, String), Conversation>,
    /// With the hash of the text that each is for, and its time.
    passes: VecDeque<(blake3::Hash, Instant, Pass)>,
}

#[derive(Clone)]
pub struct Conversation {
    pub session: Arc<Session>,
    /// Whether the caller is the agent that it says, and not a script.
    pub is_agent: bool,
}

/// The hook's word to the shell that the agent starts next, so that nobody is asked twice.
#[derive(Clone)]
pub struct Pass {
    pub session: Arc<Session>,
    /// The agent's own environment.
    pub env: Arc<[u8]>,
    pub terms: Terms,
}

#[derive(Clone)]
pub enum Terms {
    /// The shell decides. The hook only says whose command it is.
    Undecided,
    /// A person or the reviewer has said yes. The shell still checks and confines it.
    Approved(Approval),
    /// The hook has done everything.
    Final {
        opens_session: bool,
        /// Whether a person or the reviewer has let it run unconfined.
        is_released: bool,
    },
}

#[derive(Clone)]
pub struct Approval {
    cwd: PathBuf,
    verdict: Verdict,
    class: Class,
}

impl Approval {
    pub fn of(case: &Case) -> Approval {
        Approval {
            cwd: case.call.cwd.clone(),
            verdict: case.decision.verdict,
            class: case.decision.class,
        }
    }

    pub fn covers(&self, case: &Case) -> bool {
        case.call.cwd == self.cwd
            && case.decision.verdict <= self.verdict
            && case.decision.class <= self.class
    }
}

impl Hooks {
    pub(super) fn conversation(
        &self,
        caller: ProcessId,
        key: &(Agent, String),
    ) -> Option<Conversation> {
        self.callers.lock().get(&caller)?.conversations.get(key).cloned()
    }

    pub(super) fn remember(
        &self,
        caller: ProcessId,
        key: (Agent, String),
        conversation: Conversation,
    ) {
        let mut callers = self.callers.lock();
        if !callers.contains_key(&caller) {
            callers.retain(|known, _| known.is_alive());
        }
        let conversations = &mut callers.entry(caller).or_default().conversations;
        if conversations.len() >= CONVERSATIONS_PER_CALLER {
            conversations.clear();
        }
        conversations.insert(key, conversation);
    }

    pub(super) fn grant(&self, caller: ProcessId, text: &str, pass: Pass) {
        let entry = (digest(text), Instant::now(), pass);
        let mut callers = self.callers.lock();
        let passes = &mut callers.entry(caller).or_default().passes;
        passes.truncate(PASSES_PER_CALLER - 1);
        passes.push_front(entry);
    }

    /// Uses up the newest pass for `text`, or for any text.
    pub fn claim(&self, caller: ProcessId, text: Option<&str>) -> Option<Pass> {
        let wanted = text.map(digest);
        let mut callers = self.callers.lock();
        let passes = &mut callers.get_mut(&caller)?.passes;
        passes.retain(|(_, granted, _)| granted.elapsed() < PASS_LIFE);
        let index =
            (passes.iter()).position(|(text, ..)| wanted.is_none_or(|wanted| wanted == *text))?;
        passes.remove(index).map(|(_, _, pass)| pass)
    }

    pub fn is_called_by(&self, process: ProcessId) -> bool {
        self.callers.lock().contains_key(&process)
    }

    /// Whether a caller whose pid passes `test` has passes left.
    pub fn has_passes(&self, test: impl Fn(i32) -> bool) -> bool {
        let callers = self.callers.lock();
        callers.iter().any(|(id, caller)| test(id.pid) && !caller.passes.is_empty())
    }

    /// Notes an agent, or else a shell or the like that runs what is typed into it later.
    pub fn note_open_session(&self, process: ProcessId, agent: Option<Agent>) {
        let mut known = self.open_sessions.lock();
        known.retain(|known, _| known.is_alive());
        known.insert(process, agent);
    }

    pub fn takes_typing(&self, process: ProcessId) -> bool {
        self.open_sessions.lock().get(&process) == Some(&None)
    }

    pub fn started_agent(&self, process: ProcessId) -> Option<Agent> {
        *self.open_sessions.lock().get(&process)?
    }
}

/// Some agents trim the text between the hook and the shell.
fn digest(text: &str) -> blake3::Hash {
    blake3::hash(text.trim_matches([' ', '\t', '\n']).as_bytes())
}
