//! The model reviewer. It can allow one low-risk run; every other outcome leads to a person.

mod answer;
mod client;
pub mod labelled;
mod limits;
mod packet;
pub mod rephrasing;
mod screen;
mod target;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use packet::{Packet, Script, Step};
pub use target::{Target, Unusable};

use crate::catalog::Class;
use crate::store::log::ReviewRecord;
use client::Client;
use limits::{Breaker, RateLimit};

/// Starts the reason wherever nothing was found against the command itself.
const NOT_REVIEWED: &str = "not reviewed: ";
const MAX_LINES: usize = 16;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reviewed {
    /// Whether the command may run, once. Otherwise it goes to a person, with the record's reason.
    pub allows: bool,
    pub record: ReviewRecord,
}

impl Reviewed {
    /// There is no judgement, for this reason.
    pub fn failed(reason: impl std::fmt::Display) -> Reviewed {
        Reviewed::passed_up("error", format!("{NOT_REVIEWED}{reason}"))
    }

    /// The model is not asked, on purpose.
    pub fn withheld(reason: impl std::fmt::Display) -> Reviewed {
        Reviewed::passed_up("ask", format!("{NOT_REVIEWED}{reason}"))
    }

    fn passed_up(verdict: &str, reason: String) -> Reviewed {
        let record = ReviewRecord { verdict: verdict.to_owned(), reason, ..Default::default() };
        Reviewed { allows: false, record }
    }

    pub fn has_failed(&self) -> bool {
        self.record.verdict == "error"
    }
}

/// Reviews run side by side; no lock is held while a model thinks.
#[derive(Default)]
pub struct Reviewer {
    lines: Mutex<Vec<Arc<Line>>>,
    rate: RateLimit,
}

/// The open connections to one target, and how it has been doing.
struct Line {
    client: Client,
    breaker: Breaker,
}

impl Reviewer {
    pub async fn review(&self, packet: &Packet, target: &Target) -> Reviewed {
        let started = Instant::now();
        let mut reviewed = self.judge(packet, target).await.unwrap_or_else(Reviewed::failed);
        reviewed.record.model = target.model.to_string();
        reviewed.record.ms = started.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        reviewed
    }

    async fn judge(&self, packet: &Packet, target: &Target) -> Result<Reviewed, String> {
        if packet.class == Class::Danger {
            return Ok(Reviewed::withheld("only a person can allow a command of class danger"));
        }
        let message = packet.to_message();
        if message.len() > target.max_packet_bytes {
            return Ok(Reviewed::withheld(format_args!(
                "it is too large for the reviewer ({} bytes; max_packet_bytes is {})",
                message.len(),
                target.max_packet_bytes
            )));
        }
        if let Some(found) = packet.texts().iter().find_map(|text| screen::appeal(text)) {
            let reason = format!("it holds text that addresses the reviewer: \"{found}\"");
            return Ok(Reviewed::passed_up("ask", reason));
        }
        let line = self.line_to(target)?;
        line.breaker.admit(Instant::now(), target.timeout)?;
        self.rate.admit(Instant::now(), target.reviews_per_minute)?;
        let reply = line.client.ask(&message).await;
        line.breaker.note(Instant::now(), reply.as_ref().err());
        let reply = reply.map_err(|failure| failure.message)?;
        let mut reviewed = reply
            .text
            .and_then(|text| answer::read(&text, reply.is_free_form))
            .unwrap_or_else(Reviewed::failed);
        reviewed.record.reason = target.fit_to_show(&reviewed.record.reason);
        reviewed.record.input_tokens = reply.input_tokens;
        reviewed.record.output_tokens = reply.output_tokens;
        Ok(reviewed)
    }

    fn line_to(&self, target: &Target) -> Result<Arc<Line>, String> {
        if let Some(line) = self.known_line(target) {
            return Ok(line);
        }
        let line = Arc::new(Line { client: Client::new(target)?, breaker: Breaker::default() });
        let mut lines = self.lines.lock();
        lines.truncate(MAX_LINES - 1);
        lines.insert(0, line.clone());
        Ok(line)
    }

    fn known_line(&self, target: &Target) -> Option<Arc<Line>> {
        self.lines.lock().iter().find(|line| line.client.target == *target).cloned()
    }

    /// Why the last call to this target failed, if it did.
    pub fn last_failure(&self, target: &Target) -> Option<String> {
        self.known_line(target)?.breaker.last_failure()
    }

    /// How much longer this target is left alone.
    pub fn pause(&self, target: &Target) -> Option<Duration> {
        self.known_line(target)?.breaker.pause(Instant::now())
    }
}
