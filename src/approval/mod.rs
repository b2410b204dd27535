//! Requests that wait for a person, and the answers to them.

mod binding;
mod facts;
mod relayed;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, watch};

pub use binding::bind;
pub use relayed::relayed_prefix;

use crate::policy::{List, Role, edit};
use crate::store::log::Decider;
pub use crate::store::requests::{Request, State, Stored};
use crate::store::{self, Store};
use crate::text::visible_line;

/// How long an approval that came too late waits for the command to be tried again.
pub const RETRY_WINDOW: Duration = Duration::from_secs(10 * 60);
pub const DENIED: &str = "a person denied it";
pub const MAX_OPEN: u32 = 5000;
const KEEP_CLOSED: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const EVENT_BACKLOG: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    AllowOnce,
    AllowAlways { expires: Option<Timestamp> },
    Deny,
}

/// A place where a person can answer: a terminal, a chat, a gateway.
pub trait Approver: Send + Sync {
    fn name(&self) -> String;
    /// Whether a request would reach somebody now. It must not block.
    fn is_reachable(&self) -> bool;
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("no request has an id that starts with `{}`; see `execgate pending`", visible_line(.0))]
    Unknown(String),
    #[error("`{0}` fits several requests; give more of the id")]
    Ambiguous(String),
    #[error("request {} is no longer open: {}", .0.request.id, .0.outcome())]
    Closed(Box<Stored>),
    #[error("request {0} can only be allowed once: no rule is offered for it")]
    AlwaysNotOffered(String),
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

impl From<rusqlite::Error> for AnswerError {
    fn from(error: rusqlite::Error) -> AnswerError {
        AnswerError::Failed(anyhow::Error::new(error).context("cannot use the database"))
    }
}

pub struct Approvals {
    store: Arc<Store>,
    saved_rules: PathBuf,
    /// The waiters on each request. The lock also makes changes take turns.
    waiters: Mutex<HashMap<String, watch::Sender<Option<Arc<Stored>>>>>,
    events: broadcast::Sender<Arc<Stored>>,
    approvers: Mutex<Vec<Weak<dyn Approver>>>,
}

/// An open request, and the way to hear of its end.
pub struct Ticket {
    pub request: Request,
    /// Whether an identical request was open already.
    pub joined: bool,
    closed: watch::Receiver<Option<Arc<Stored>>>,
}

impl Ticket {
    /// The request once it is answered or has expired.
    pub async fn closed(&mut self) -> Arc<Stored> {
        let closed =
            self.closed.wait_for(Option::is_some).await.ok().and_then(|closed| closed.clone());
        match closed {
            Some(closed) => closed,
            None => std::future::pending().await,
        }
    }
}

/// An approval that has just been used up.
pub struct Grant {
    pub request: String,
    pub by: String,
}

pub enum Raised {
    Granted(Grant),
    Open(Box<Ticket>),
}

impl Approvals {
    pub fn new(store: Arc<Store>, saved_rules: PathBuf) -> Approvals {
        let events = broadcast::channel(EVENT_BACKLOG).0;
        Approvals {
            store,
            saved_rules,
            waiters: Mutex::default(),
            events,
            approvers: Mutex::default(),
        }
    }

    /// Counts `approver` as somebody to wait for, until it is dropped.
    pub fn attach(&self, approver: &Arc<impl Approver + 'static>) {
        let mut approvers = self.approvers.lock();
        approvers.retain(|approver| approver.strong_count() > 0);
        approvers.push(Arc::downgrade(approver) as Weak<dyn Approver>);
    }

    /// The names of the approvers that a request would reach now.
    pub fn reachable(&self) -> Vec<String> {
        let approvers: Vec<_> = self.approvers.lock().iter().filter_map(Weak::upgrade).collect();
        approvers
            .iter()
            .filter(|approver| approver.is_reachable())
            .map(|approver| approver.name())
            .collect()
    }

    /// Each request as it opens and as it closes. After a lag, read [`Approvals::pending`] again.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Stored>> {
        self.events.subscribe()
    }

    pub fn pending(&self) -> rusqlite::Result<Vec<Request>> {
        Ok(self.store.open_requests()?.into_iter().map(|stored| stored.request).collect())
    }

    pub fn is_open(&self, binding: &str) -> rusqlite::Result<bool> {
        Ok(self.store.open_request_bound_to(binding)?.is_some())
    }

    /// Uses up the approval that has this binding, if there is one.
    pub fn claim(&self, binding: &str) -> rusqlite::Result<Option<Grant>> {
        Ok(self
            .store
            .use_approval(binding, store::now())?
            .map(|(request, by)| Grant { request, by }))
    }

    /// Opens `request`, joins an identical one, or claims the approval that one has just got.
    pub fn raise(&self, request: Request) -> anyhow::Result<Raised> {
        let mut waiters = self.waiters.lock();
        if let Some(grant) = self.claim(&request.binding)? {
            return Ok(Raised::Granted(grant));
        }
        let (request, joined) = match self.store.open_request_bound_to(&request.binding)? {
            Some(open) => (open.request, true),
            None => {
                anyhow::ensure!(
                    self.store.count_open_requests()? < MAX_OPEN,
                    "{MAX_OPEN} requests are waiting already"
                );
                self.store.add_request(&request)?;
                let _ = self.events.send(Arc::new(Stored {
                    request: request.clone(),
                    state: State::Open,
                    answered_by: None,
                }));
                (request, false)
            }
        };
        let closed = waiters.entry(request.id.clone()).or_default().subscribe();
        Ok(Raised::Open(Box::new(Ticket { request, joined, closed })))
    }

    /// The one request whose id starts with `prefix`. Open ones come first.
    pub fn find(&self, prefix: &str) -> Result<Stored, AnswerError> {
        let prefix = prefix.trim().to_ascii_lowercase();
        let mut found = if prefix.is_empty() {
            Vec::new()
        } else {
            self.store.requests_starting_with(&prefix)?
        };
        if found.iter().any(|stored| stored.state == State::Open) {
            found.retain(|stored| stored.state == State::Open);
        }
        match (found.pop(), found.is_empty()) {
            (Some(stored), true) => Ok(stored),
            (Some(_), false) => Err(AnswerError::Ambiguous(prefix)),
            (None, _) => Err(AnswerError::Unknown(prefix)),
        }
    }

    /// The first answer wins. `by` names the person and the channel. It can wait for the disk.
    pub fn answer(
        &self,
        prefix: &str,
        answer: Answer,
        by: &str,
    ) -> Result<Arc<Stored>, AnswerError> {
        self.answer_until(prefix, answer, by, i64::MAX)
    }

    /// Takes an answer that was given elsewhere, and so lapses at `until` at the latest.
    pub fn answer_until(
        &self,
        prefix: &str,
        answer: Answer,
        by: &str,
        until: i64,
    ) -> Result<Arc<Stored>, AnswerError> {
        self.expire()?;
        let mut waiters = self.waiters.lock();
        let mut stored = self.find(prefix)?;
        if stored.state != State::Open {
            return Err(AnswerError::Closed(Box::new(stored)));
        }
        let state = match answer {
            Answer::AllowOnce => State::AllowedOnce,
            Answer::Deny => State::Denied,
            Answer::AllowAlways { expires } => {
                for rule in &mut stored.request.always {
                    rule.expires = expires;
                }
                self.save_rules(&stored.request)?;
                State::AllowedAlways
            }
        };
        let now = store::now();
        let until = until.min(now + RETRY_WINDOW.as_millis() as i64);
        let answered = self.store.answer_request(&stored.request, state, by, now, until)?;
        let answered = Arc::new(answered.ok_or(AnswerError::Closed(Box::new(stored)))?);
        let is_recorded_by_another = answered.request.origin().is_some()
            || waiters
                .get(&answered.request.id)
                .is_some_and(|waiters| waiters.receiver_count() > 0);
        self.announce(&mut waiters, &answered);
        if state == State::Denied && !is_recorded_by_another {
            self.store.record(&answered.request.refusal_record(Decider::Person, by, DENIED))?;
        }
        Ok(answered)
    }

    fn save_rules(&self, request: &Request) -> Result<(), AnswerError> {
        if request.always.is_empty() {
            return Err(AnswerError::AlwaysNotOffered(request.id.clone()));
        }
        // The rules of a node's request are for that node, which saves them itself.
        if request.origin().is_some() {
            return Ok(());
        }
        let mut rules = request.always.iter();
        let add =
            |file: &mut _| rules.try_for_each(|rule| edit::add_rule(file, None, List::Allow, rule));
        Ok(edit::update(&self.saved_rules, Role::Saved, add)?)
    }

    /// Closes a request without an answer, if it is still open.
    pub fn withdraw(&self, request: &Request, why: &str) -> rusqlite::Result<()> {
        let mut waiters = self.waiters.lock();
        let now = store::now();
        if let Some(closed) = self.store.answer_request(request, State::Expired, why, now, now)? {
            self.announce(&mut waiters, &Arc::new(closed));
        }
        Ok(())
    }

    /// Closes the requests whose time is up.
    pub fn expire(&self) -> rusqlite::Result<()> {
        let mut waiters = self.waiters.lock();
        for expired in self.store.expire_requests(store::now())? {
            self.announce(&mut waiters, &Arc::new(expired));
        }
        Ok(())
    }

    pub fn forget_old_requests(&self) -> rusqlite::Result<()> {
        self.store.forget_requests_closed_before(store::now() - KEEP_CLOSED.as_millis() as i64)
    }

    fn announce(
        &self,
        waiters: &mut HashMap<String, watch::Sender<Option<Arc<Stored>>>>,
        closed: &Arc<Stored>,
    ) {
        if let Some(waiters) = waiters.remove(&closed.request.id) {
            waiters.send_replace(Some(closed.clone()));
        }
        let _ = self.events.send(closed.clone());
    }
}

/// A random id of ten hexadecimal digits.
pub fn new_id() -> anyhow::Result<String> {
    Ok(format!(
        "{:010x}",
        getrandom::u64().map_err(|error| anyhow::anyhow!("no random numbers: {error}"))? >> 24
    ))
}

/// Whether [`new_id`] could have made `text`.
pub fn is_id(text: &str) -> bool {
    text.len() == 10 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
