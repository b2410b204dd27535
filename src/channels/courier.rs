//! What goes out to a chat: requests, their outcomes and notes, one message at a time and within
//! the service's rate. Requests that pile up meanwhile share a message.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::card::Card;
use super::channel::Shared;
use super::ledger::{self, Post};
use super::link::{BackOff, Condition};
use super::service::{Cause, Fault, PATIENCE, Section, within};
use crate::approval::{AnswerError, Request, State, Stored};

const MAX_GATHERED: usize = 10;

struct Unsent {
    card: Card,
    parts_sent: usize,
}

pub struct Courier {
    shared: Arc<Shared>,
    events: broadcast::Receiver<Arc<Stored>>,
    /// Whether events were missed, so that the open requests have to be read again.
    is_behind: bool,
    open: HashSet<String>,
    unsent: VecDeque<Unsent>,
    notes: mpsc::Receiver<String>,
    note: Option<String>,
}

impl Courier {
    pub fn new(shared: Arc<Shared>, notes: mpsc::Receiver<String>) -> Courier {
        Courier {
            events: shared.host.approvals.subscribe(),
            is_behind: true,
            open: HashSet::new(),
            unsent: VecDeque::new(),
            note: None,
            notes,
            shared,
        }
    }

    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let (mut back_off, side) = (BackOff::default(), &shared.link.sending);
        loop {
            // Buttons that nobody listens to would only mislead.
            shared.link.connected().await;
            match self.send_next().await {
                Ok(true) => {
                    back_off = BackOff::default();
                    side.send_replace(Condition::Fine);
                    tokio::time::sleep(shared.service.limits().pause).await;
                }
                Ok(false) => {
                    // Only a new request can show that sending works again, so one must be let in.
                    side.send_modify(|condition| {
                        if let Condition::Down(fault) = condition {
                            *condition = Condition::Doubtful(fault.clone());
                        }
                    });
                    self.wait_for_work().await;
                }
                Err(fault) => back_off.sit_out(fault, side, &shared.setup).await,
            }
        }
    }

    async fn wait_for_work(&mut self) {
        tokio::select! {
            event = self.events.recv() => self.take_in(event),
            Some(note) = self.notes.recv() => self.note = Some(note),
        }
    }

    fn take_in(&mut self, event: Result<Arc<Stored>, RecvError>) {
        match event {
            Ok(stored) if stored.state == State::Open => self.add(&stored.request),
            Ok(stored) => drop(self.open.remove(&stored.request.id)),
            Err(_) => self.is_behind = true,
        }
    }

    fn add(&mut self, request: &Request) {
        if self.open.insert(request.id.clone()) && !self.shared.ledger.lock().shows(&request.id) {
            self.unsent.push_back(Unsent { card: self.card(request), parts_sent: 0 });
        }
    }

    fn card(&self, request: &Request) -> Card {
        Card::new(request, self.shared.service.limits().length)
    }

    async fn catch_up(&mut self) -> Result<(), Fault> {
        while !self.events.is_empty() {
            let event = self.events.recv().await;
            self.take_in(event);
        }
        if self.is_behind {
            let pending =
                block_in_place(|| self.shared.host.approvals.pending()).map_err(Fault::outage)?;
            pending.iter().for_each(|request| self.add(request));
            self.open = pending.into_iter().map(|request| request.id).collect();
            self.is_behind = false;
        }
        self.unsent.retain(|unsent| self.open.contains(&unsent.card.id));
        Ok(())
    }

    /// Sends the most urgent message, and says whether there was one.
    async fn send_next(&mut self) -> Result<bool, Fault> {
        self.catch_up().await?;
        self.note = self.note.take().or_else(|| self.notes.try_recv().ok());
        let gathered = self.gather();
        if !gathered.is_empty() {
            self.post_requests(&gathered).await?;
        } else if let Some(note) = self.note.take() {
            self.post(&[Section { heading: note, ..Section::default() }]).await?;
        } else if let Some((index, post)) = self.outdated_post() {
            self.show_outcomes(index, post).await?;
        } else if !self.unsent.is_empty() {
            self.post_requests(&[0]).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The oldest short requests that fit in one message. Long ones wait, so as not to hold them up.
    fn gather(&self) -> Vec<usize> {
        let mut room = self.shared.service.limits().length;
        let short =
            self.unsent.iter().enumerate().filter(|(_, unsent)| unsent.card.messages() == 1);
        let fitting = short.map_while(|(index, unsent)| {
            room = room.checked_sub(unsent.card.length())?;
            Some(index)
        });
        fitting.take(MAX_GATHERED).collect()
    }

    /// Posts the next part of each of these unsent requests, in one message.
    async fn post_requests(&mut self, indices: &[usize]) -> Result<(), Fault> {
        let chosen = indices.iter().map(|&index| &self.unsent[index]);
        let message: Vec<_> = chosen.map(|unsent| unsent.card.section(unsent.parts_sent)).collect();
        let place = self.post(&message).await?;
        let mut requests = Vec::new();
        for &index in indices {
            let unsent = &mut self.unsent[index];
            unsent.parts_sent += 1;
            requests.extend(
                (unsent.parts_sent == unsent.card.messages()).then(|| unsent.card.id.clone()),
            );
        }
        self.unsent.retain(|unsent| unsent.parts_sent < unsent.card.messages());
        ledger::update(&self.shared.ledger, |posts| {
            posts.push(Post { place, open: requests.clone(), requests })
        });
        Ok(())
    }

    async fn post(&self, message: &[Section]) -> Result<Option<String>, Fault> {
        within(PATIENCE, self.shared.service.post(message)).await
    }

    fn outdated_post(&self) -> Option<(usize, Post)> {
        let ledger = self.shared.ledger.lock();
        let is_outdated = |post: &Post| post.open.iter().any(|id| !self.open.contains(id));
        let index = ledger.posts.iter().position(is_outdated)?;
        Some((index, ledger.posts[index].clone()))
    }

    /// Edits a message, or follows it up where the service cannot edit.
    async fn show_outcomes(&self, index: usize, post: Post) -> Result<(), Fault> {
        let (open, closed): (Vec<_>, Vec<_>) =
            post.open.into_iter().partition(|id| self.open.contains(id));
        let sent = match &post.place {
            Some(place) => {
                within(PATIENCE, self.shared.service.edit(place, &self.sections(&post.requests)?))
                    .await
            }
            None => {
                let headings = self.sections(&closed)?.into_iter();
                let headings: Vec<_> =
                    headings.map(|section| Section { body: String::new(), ..section }).collect();
                self.post(&headings).await.map(drop)
            }
        };
        match sent {
            Err(fault) if fault.cause != Cause::Rejected => return Err(fault),
            // The message was deleted, or says this already.
            Err(_) | Ok(()) => {
                ledger::update(&self.shared.ledger, |posts| posts[index].open = open)
            }
        }
        Ok(())
    }

    fn sections(&self, ids: &[String]) -> Result<Vec<Section>, Fault> {
        let section = |id: &String| match self.shared.host.approvals.find(id) {
            Ok(stored) => Ok(self.card(&stored.request).last_section(&stored)),
            Err(AnswerError::Unknown(_)) => {
                Ok(Section { heading: format!("Request {id}: closed"), ..Section::default() })
            }
            Err(error) => Err(Fault::outage(error)),
        };
        block_in_place(|| ids.iter().map(section).collect())
    }
}
