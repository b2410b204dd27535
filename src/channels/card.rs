//! A request as it appears in chat.

use super::order::{CHOICES, CODE_LENGTH};
use super::service::{Button, Section, units};
use crate::approval::{Answer, Request, State, Stored};
use crate::text::{mask_tokens, visible, visible_line};

/// What a section needs beside its body. It covers the outcome, so that an edit always fits.
const HEADING_ROOM: usize = 250;
const MAX_OUTCOME: usize = 80;
/// Enough for the longest argument that Linux passes to a program.
const MAX_PARTS: usize = 48;
/// Marks both sides of a cut, and keeps a service from trimming spaces there.
const CUT: char = '…';

pub struct Card {
    pub id: String,
    /// One for each message. Empty if the request is too long for chat.
    parts: Vec<String>,
    offers_always: bool,
}

impl Card {
    /// `length` is that of the service's longest message.
    pub fn new(request: &Request, length: usize) -> Card {
        let mut parts = split(&describe(request), length - HEADING_ROOM);
        if parts.len() > MAX_PARTS {
            parts.clear();
        }
        Card { id: request.id.clone(), parts, offers_always: !request.always.is_empty() }
    }

    pub fn messages(&self) -> usize {
        self.parts.len().max(1)
    }

    pub fn is_too_long(&self) -> bool {
        self.parts.is_empty()
    }

    /// How much of a message its last section takes.
    pub fn length(&self) -> usize {
        HEADING_ROOM + self.parts.last().map_or(0, |part| units(part))
    }

    /// Only the last part has buttons, so nobody approves a command that is not all there.
    pub fn section(&self, index: usize) -> Section {
        let is_last = index + 1 == self.messages();
        let state = match (self.is_too_long(), is_last) {
            (true, _) => "is too long for chat; read and answer it with execgate watch",
            (false, true) => "needs an answer",
            (false, false) => "goes on in a later message",
        };
        Section {
            heading: format!("{} {state}", self.title(index)),
            body: self.parts.get(index).cloned().unwrap_or_default(),
            buttons: if is_last { self.buttons() } else { Vec::new() },
        }
    }

    /// The last section, as the request now stands.
    pub fn last_section(&self, stored: &Stored) -> Section {
        let index = self.messages() - 1;
        let section = self.section(index);
        if stored.state == State::Open {
            return section;
        }
        let outcome: String = visible_line(&stored.outcome()).chars().take(MAX_OUTCOME).collect();
        Section {
            heading: format!("{}: {outcome}", self.title(index)),
            buttons: Vec::new(),
            ..section
        }
    }

    fn title(&self, index: usize) -> String {
        match self.messages() {
            1 => format!("Request {}", self.id),
            all => format!("Request {} (part {} of {all})", self.id, index + 1),
        }
    }

    fn buttons(&self) -> Vec<Button> {
        let code = self.id.get(..CODE_LENGTH).unwrap_or(&self.id);
        let offered = CHOICES.iter().filter(|choice| match choice.answer {
            Answer::Deny => true,
            Answer::AllowOnce => !self.is_too_long(),
            Answer::AllowAlways { .. } => !self.is_too_long() && self.offers_always,
        });
        offered
            .map(|choice| Button {
                label: choice.label.to_owned(),
                value: format!("/approve {} {}", self.id, choice.word),
                reply: format!("{} {code}", choice.short_word),
            })
            .collect()
    }
}

/// A bar before each line of the command keeps it from passing for a fact.
fn describe(request: &Request) -> String {
    let command = visible(&request.command);
    let command = command.split('\n').map(|line| format!("│ {line}"));
    let facts = request.facts().into_iter();
    let facts =
        facts.map(|(label, value)| format!("{label}: {}", visible_line(&mask_tokens(&value))));
    command.chain(facts).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

fn split(text: &str, room: usize) -> Vec<String> {
    let (mut parts, mut part, mut used) = (Vec::new(), String::new(), 0);
    for c in text.chars() {
        if used + c.len_utf16() >= room {
            part.push(CUT);
            parts.push(std::mem::replace(&mut part, CUT.into()));
            used = 1;
        }
        part.push(c);
        used += c.len_utf16();
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_fit_and_add_up_to_the_whole() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let text: String = (0..rng.usize(..200))
                .filter_map(|_| rng.choice(['a', ' ', '\n', 'é', '😀']))
                .collect();
            let room = rng.usize(5..50);
            let parts = split(&text, room);
            assert!(parts.iter().all(|part| units(part) <= room), "{parts:?}");
            assert_eq!(parts.concat().replace("……", ""), text);
        }
    }
}
