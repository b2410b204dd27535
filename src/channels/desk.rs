//! What comes in from a chat: whose answer counts, and what they are told.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::{JoinSet, block_in_place};

use super::card::Card;
use super::channel::Shared;
use super::order::{self, Order};
use super::service::{Incoming, PATIENCE, within};
use crate::approval::{Answer, AnswerError, Request, State, Stored};
use crate::store::log::Decider;

const STRANGER: &str = "You are not an approver, so nothing was changed.";
const MAX_NAME: usize = 24;
const MAX_ACKNOWLEDGEMENTS: usize = 64;
const MAX_STRANGERS: usize = 4096;

pub struct Desk {
    shared: Arc<Shared>,
    notes: mpsc::Sender<String>,
    /// Who has been logged for what, so that pressing again and again cannot fill the log.
    strangers: HashSet<(String, Option<String>)>,
}

impl Desk {
    pub fn new(shared: Arc<Shared>, notes: mpsc::Sender<String>) -> Desk {
        Desk { shared, notes, strangers: HashSet::new() }
    }

    pub async fn run(mut self, mut heard: mpsc::Receiver<Incoming>) {
        let mut acknowledgements = JoinSet::new();
        while let Some(incoming) = heard.recv().await {
            let Some(reply) = block_in_place(|| self.consider(&incoming)) else {
                continue;
            };
            while acknowledgements.try_join_next().is_some() {}
            // A reply is a courtesy: it is dropped sooner than hold up the next answer.
            if incoming.press.is_none() {
                let _ = self.notes.try_send(reply);
            } else if acknowledgements.len() < MAX_ACKNOWLEDGEMENTS {
                let service = self.shared.service.clone();
                acknowledgements.spawn(async move {
                    within(PATIENCE, service.acknowledge(&incoming, &reply)).await
                });
            }
        }
    }

    /// Acts on a message or a press, and gives the reply to it.
    fn consider(&mut self, incoming: &Incoming) -> Option<String> {
        let order = order::parse(&incoming.text)?;
        let is_press = incoming.press.is_some();
        if !self.shared.setup.approvers.contains(&incoming.user) {
            self.log_stranger(incoming, &order);
            // A reply to a stranger's text would use up the chat's rate.
            return is_press.then(|| STRANGER.to_owned());
        }
        let Order::Answer { id, answer } = order else {
            return Some(order::USAGE.to_owned());
        };
        let approvals = &self.shared.host.approvals;
        let answered = approvals.find(&id).and_then(|Stored { request, state, .. }| {
            if state == State::Open && answer != Answer::Deny && self.is_cut(&request, is_press) {
                return Err(anyhow::anyhow!(
                    "request {} is not all in this chat, so it cannot be allowed here",
                    request.id
                )
                .into());
            }
            approvals.answer(&request.id, answer, &self.name_of(incoming))
        });
        match answered {
            // The outcome is about to appear in the chat anyway.
            Ok(_) if !is_press => None,
            Ok(stored) => Some(format!("Request {}: {}", stored.request.id, stored.outcome())),
            Err(AnswerError::Unknown(_)) => Some(format!("There is no request {id}.")),
            Err(error) => Some(format!("Nothing was changed: {error}")),
        }
    }

    /// Buttons come with the last part, but an id can be typed as soon as the first is there.
    fn is_cut(&self, request: &Request, is_press: bool) -> bool {
        let card = Card::new(request, self.shared.service.limits().length);
        card.is_too_long()
            || card.messages() > 1 && !is_press && !self.shared.ledger.lock().shows(&request.id)
    }

    fn log_stranger(&mut self, incoming: &Incoming, order: &Order) {
        let host = &self.shared.host;
        let request = match order {
            Order::Answer { id, .. } => host.approvals.find(id).ok().map(|stored| stored.request),
            Order::Malformed => None,
        };
        if self.strangers.len() == MAX_STRANGERS {
            self.strangers.clear();
        }
        let id = request.as_ref().map(|request| request.id.clone());
        if !self.strangers.insert((incoming.user.clone(), id)) {
            return;
        }
        let who = self.name_of(incoming);
        let reason = format!("an answer from {who} was refused: not an approver");
        tracing::warn!("{}", crate::text::visible_line(&reason));
        let record = request.map(|request| request.refusal_record(Decider::Gate, &who, &reason));
        if let Some(Err(error)) = record.map(|record| host.store.record(&record)) {
            tracing::warn!("cannot write to the log: {error}");
        }
    }

    /// The id comes first, and the name is reduced to what cannot become a link or a mention.
    fn name_of(&self, incoming: &Incoming) -> String {
        let name = incoming.name.iter().flat_map(|name| name.chars());
        let name: String =
            name.filter(|&c| c.is_alphanumeric() || " _-".contains(c)).take(MAX_NAME).collect();
        let (user, kind) = (&incoming.user, self.shared.setup.kind);
        match name.trim() {
            "" => format!("{user} on {kind}"),
            name => format!("{user} ({name}) on {kind}"),
        }
    }
}
