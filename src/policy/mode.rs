//! The five modes, and how layers combine them: the stricter always wins.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Role, Section, Sourced, switch};

/// Ordered from strictest to loosest.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Run nothing
    Deny,
    /// Run reads and allowed commands; refuse the rest
    Allowlist,
    /// Run reads and allowed commands; ask about the rest
    Ask,
    /// Also run workspace changes, and code in confinement; a model may clear a low-risk miss
    Auto,
    /// Run everything that no ask rule, deny rule or hook stops
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    Deny,
    Allowlist,
    Full,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ask {
    Off,
    OnMiss,
    Always,
}

/// What runs when nobody answers. Ordered from strictest to loosest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Deny,
    /// What would have run but for `ask = "always"`.
    Allowlist,
    /// Everything but `danger` and what the reviewer passed up.
    Full,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

pub(super) struct Resolved {
    pub mode: Sourced<Mode>,
    pub wanted_mode: Sourced<Mode>,
    pub always_ask: Option<Arc<str>>,
    pub fallback: Sourced<Fallback>,
    pub refusers: Vec<Role>,
}

pub(super) fn resolve(sections: &[Arc<Section>], chosen: Option<Mode>) -> Resolved {
    let mut mode = Sourced { value: Mode::Ask, source: "default".into() };
    let mut fallback = Sourced { value: Fallback::Deny, source: "default".into() };
    for section in sections.iter().filter(|section| section.role == Role::Fleet) {
        mode = wanted(section, mode);
    }
    for section in sections.iter().filter(|section| !section.role.is_cap()) {
        mode = wanted(section, mode);
        fallback = section.sourced(&section.tools.exec.ask_fallback).unwrap_or(fallback);
    }
    if let Some(value) = chosen {
        mode = Sourced { value, source: "--mode".into() };
    }
    let always = |section: &Section| {
        let ask = section.sourced(&section.tools.exec.ask)?;
        Some(Sourced { value: ask.value == Ask::Always, source: ask.source })
    };
    let wanted_mode = mode.clone();
    let mut refusers = Vec::from_iter((mode.value == Mode::Allowlist).then_some(Role::User));
    for section in sections.iter().filter(|section| section.role.is_cap()) {
        let cap = cap(section, mode.value).filter(|cap| cap.value < Mode::Full);
        refusers
            .extend(cap.iter().filter(|cap| cap.value == Mode::Allowlist).map(|_| section.role));
        // A cap that makes commands wait would be empty if the user's fallback then ran them.
        let restriction = (cap.as_ref().map(|cap| cap.source.clone()))
            .or(always(section).filter(|always| always.value).map(|always| always.source));
        // A node keeps its own fallback, though, unless the fleet's policy names one.
        let restriction = restriction.filter(|_| section.role != Role::Fleet);
        let implied = restriction.map(|source| Sourced { value: Fallback::Deny, source });
        fallback =
            stricter(fallback, section.sourced(&section.tools.exec.ask_fallback).or(implied));
        mode = stricter(mode, cap);
    }
    Resolved { mode, wanted_mode, always_ask: switch(sections, always), fallback, refusers }
}

/// The mode that a section of the user's file asks for, given the one it inherits.
fn wanted(section: &Section, inherited: Sourced<Mode>) -> Sourced<Mode> {
    let exec = &section.tools.exec;
    let (mode, security, ask) =
        (section.sourced(&exec.mode), section.sourced(&exec.security), section.sourced(&exec.ask));
    let asks_nobody = ask.filter(|ask| ask.value == Ask::Off);
    let by_security = security.map(|Sourced { value, source }| {
        let value = match (value, &mode) {
            (Security::Deny, _) => Mode::Deny,
            (Security::Allowlist, Some(Sourced { value: Mode::Auto, .. })) => Mode::Auto,
            (Security::Allowlist, _) => Mode::Ask,
            (Security::Full, _) => Mode::Full,
        };
        Sourced { value, source }
    });
    let wanted = match (mode, by_security) {
        (Some(mode), by_security) => stricter(mode, by_security),
        (None, by_security) => by_security.unwrap_or(inherited),
    };
    match (wanted.value, asks_nobody) {
        (Mode::Ask | Mode::Auto, Some(off)) => {
            Sourced { value: Mode::Allowlist, source: off.source }
        }
        _ => wanted,
    }
}

/// The loosest mode that a host or project section leaves to a user who wants `current`.
fn cap(section: &Section, current: Mode) -> Option<Sourced<Mode>> {
    let exec = &section.tools.exec;
    if exec.mode.is_none() && exec.security.is_none() {
        return None;
    }
    let mut cap = wanted(section, Sourced { value: Mode::Full, source: "".into() });
    // `security = "allowlist"` says nothing against the reviewer.
    if exec.mode.is_none() && cap.value == Mode::Ask && current == Mode::Auto {
        cap.value = Mode::Auto;
    }
    Some(cap)
}

fn stricter<T: Ord>(current: Sourced<T>, other: Option<Sourced<T>>) -> Sourced<T> {
    other.filter(|other| other.value < current.value).unwrap_or(current)
}
