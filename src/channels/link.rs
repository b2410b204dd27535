//! Whether a channel works, and how long to wait when it does not.

use std::time::Duration;

use tokio::sync::{mpsc, watch};

use super::service::{Cause, Fault, Incoming};
use super::setup::Setup;

const INBOX_SIZE: usize = 128;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(16);
/// A rate limit that lasts longer than this is as good as an outage.
const BEARABLE_DELAY: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Condition {
    /// Counts as working, or the first command after a start would miss its approver.
    #[default]
    Untried,
    Fine,
    /// Worth showing, but a request would probably get through.
    Doubtful(Fault),
    Down(Fault),
}

#[derive(Default)]
pub struct Link {
    pub listening: watch::Sender<Condition>,
    pub sending: watch::Sender<Condition>,
}

pub struct Report {
    pub is_reachable: bool,
    pub is_connected: bool,
    pub fault: Option<Fault>,
}

impl Link {
    pub fn report(&self) -> Report {
        let conditions = [&self.listening, &self.sending].map(|side| side.borrow().clone());
        let down = conditions.iter().find(|condition| matches!(condition, Condition::Down(_)));
        Report {
            is_reachable: down.is_none(),
            is_connected: conditions[0].is_up(),
            fault: down.into_iter().chain(&conditions).find_map(Condition::fault).cloned(),
        }
    }

    pub async fn connected(&self) {
        let _ = self.listening.subscribe().wait_for(Condition::is_up).await;
    }
}

impl Condition {
    fn is_up(&self) -> bool {
        matches!(self, Condition::Fine | Condition::Doubtful(_))
    }

    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Condition::Doubtful(fault) | Condition::Down(fault) => Some(fault),
            Condition::Untried | Condition::Fine => None,
        }
    }
}

/// Where a service reports while it listens.
#[derive(Clone)]
pub struct Inbox {
    listening: watch::Sender<Condition>,
    heard: mpsc::Sender<Incoming>,
}

impl Inbox {
    pub fn new(listening: watch::Sender<Condition>) -> (Inbox, mpsc::Receiver<Incoming>) {
        let (heard, receiver) = mpsc::channel(INBOX_SIZE);
        (Inbox { listening, heard }, receiver)
    }

    pub fn connected(&self, warning: Option<Fault>) {
        self.listening.send_replace(warning.map_or(Condition::Fine, Condition::Doubtful));
    }

    pub async fn hear(&self, incoming: Option<Incoming>) {
        if let Some(incoming) = incoming {
            let _ = self.heard.send(incoming).await;
        }
    }
}

/// The failures in a row on one side of a link.
#[derive(Default)]
pub struct BackOff {
    failures: u32,
    waited: Duration,
}

impl BackOff {
    /// Shows `fault` on `side`, and waits until it is time to try again.
    pub async fn sit_out(&mut self, fault: Fault, side: &watch::Sender<Condition>, setup: &Setup) {
        let fault = setup.scrub(fault);
        if side.borrow().fault() != Some(&fault) {
            tracing::warn!("{}: {}", setup.kind, crate::text::visible_line(&fault.detail));
        }
        let mut delay = LONGEST_RETRY.min(FIRST_RETRY * (1 << self.failures.min(8)));
        if let Cause::RateLimit(asked) = fault.cause {
            delay = delay.max(asked);
        }
        self.failures = self.failures.saturating_add(1);
        self.waited += delay;
        side.send_replace(match fault.cause {
            Cause::RateLimit(_) if self.waited <= BEARABLE_DELAY => Condition::Doubtful(fault),
            _ => Condition::Down(fault),
        });
        tokio::time::sleep(delay).await;
    }
}
