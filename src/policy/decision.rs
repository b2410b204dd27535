//! The order of decision. One function decides for every way in.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::mode::Ask;
use super::rules::{List, Rule, Shipped};
use super::{Fallback, Mode, Policy, Role, Section};
use crate::catalog::{Analysis, Class, Kind, Part};

const LONGEST_QUOTE: usize = 120;

/// Ordered from loosest to strictest.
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
pub enum Verdict {
    Allow,
    Confine,
    Review,
    Ask,
    Deny,
}

impl Verdict {
    pub fn runs(self) -> bool {
        self <= Verdict::Confine
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone)]
pub struct Decision {
    pub verdict: Verdict,
    /// The worst class, where a read whose secrets are hidden counts as `read`.
    pub class: Class,
    pub reason: String,
    /// The file and line, or the catalogue entry, that decided.
    pub source: Arc<str>,
    /// One for each part of the analysis.
    pub rulings: Vec<Ruling>,
    /// Whether the command is confined if it runs, at once or after an approval.
    pub confined: bool,
    /// Files that are hidden from the command if it runs, confined or not.
    pub hidden: Vec<PathBuf>,
    /// Whether it runs when nobody answers.
    pub fallback_runs: bool,
}

/// What one part would get by itself.
#[derive(Debug, Clone)]
pub struct Ruling {
    pub verdict: Verdict,
    /// The rule that matched, with its file and line.
    pub rule: Option<(List, String, Arc<str>)>,
}

impl Ruling {
    fn by(verdict: Verdict, rule: Option<&Rule>) -> Ruling {
        Ruling {
            verdict,
            rule: rule.map(|rule| (rule.list, rule.spec.pattern.clone(), rule.source.clone())),
        }
    }
}

impl Part {
    /// The part as one short line. It is cut only at a space, since half a token escapes the mask.
    pub fn summary(&self) -> String {
        let mut line = String::new();
        let pieces = self.words.iter().flat_map(|word| word.as_written().split([' ', '\n']));
        for piece in pieces {
            if line.len() + piece.len() > LONGEST_QUOTE {
                return line + "…";
            }
            line.extend([piece, " "]);
        }
        line.pop();
        line
    }
}

impl Policy {
    /// `can_confine` says whether this command could be run in confinement here.
    pub fn decide(&self, analysis: &Analysis, can_confine: bool) -> Decision {
        let mut decision = self.by_allowlist_and_class(analysis, can_confine);
        let unforced = decision.verdict;
        let mut capped = false;
        // Asking about what another layer refuses would loosen it. Only the host has that right.
        let may_ask = |role| {
            unforced != Verdict::Deny
                || role == Role::Host
                || self.refusers.iter().all(|&other| other == role)
        };
        let always_asks = |section: &Arc<Section>| {
            section.tools.exec.ask.as_ref().is_some_and(|ask| *ask.get_ref() == Ask::Always)
                && may_ask(section.role)
        };
        if let Some((reason, source)) = self.outright_denial() {
            decision.rulings.fill(Ruling::by(Verdict::Deny, None));
            (decision.verdict, decision.reason, decision.source) = (Verdict::Deny, reason, source);
        } else if let Some((index, ruling, reason, source)) = self.denied_part(analysis) {
            decision.rulings[index] = ruling;
            (decision.verdict, decision.reason, decision.source) = (Verdict::Deny, reason, source);
        } else if let Some((index, rule)) = self.restricted_part(List::Ask, analysis)
            && may_ask(rule.role)
        {
            decision.rulings[index] = Ruling::by(Verdict::Ask, Some(rule));
            let reason = matches_rule(&analysis.parts[index], rule);
            (decision.verdict, decision.reason, decision.source) =
                (Verdict::Ask, reason, rule.source.clone());
            capped = rule.role.is_cap() || self.fallback.value < Fallback::Full;
        } else if let Some(source) = &self.always_ask
            && self.sections.iter().any(always_asks)
        {
            let reason = "the policy is to always ask".to_owned();
            (decision.verdict, decision.reason, decision.source) =
                (Verdict::Ask, reason, source.clone());
        }
        decision.fallback_runs = decision.verdict == Verdict::Ask
            && decision.class < Class::Danger
            && !capped
            && match self.fallback.value {
                Fallback::Deny => false,
                Fallback::Allowlist => unforced.runs() && self.mode.value != Mode::Full,
                Fallback::Full => unforced != Verdict::Review && unforced != Verdict::Deny,
            };
        decision
    }

    /// The look that children of an approved command get: the reason and source of a deny rule.
    pub fn second_look(&self, analysis: &Analysis) -> Option<(String, Arc<str>)> {
        self.denied_part(analysis).map(|(_, _, reason, source)| (reason, source))
    }

    /// Whether a rule in a policy file could stop a program of this name or path.
    pub fn may_restrict(&self, program: &str) -> bool {
        self.sections.iter().any(|section| section.rules.may_restrict(program))
    }

    /// Why nothing at all may run, with the source.
    pub fn outright_denial(&self) -> Option<(String, Arc<str>)> {
        match &self.exec_denied {
            Some(denial) => Some((denial.value.clone(), denial.source.clone())),
            None => (self.mode.value == Mode::Deny)
                .then(|| ("the mode is deny".to_owned(), self.mode.source.clone())),
        }
    }

    fn denied_part(&self, analysis: &Analysis) -> Option<(usize, Ruling, String, Arc<str>)> {
        if let Some((index, rule)) = self.restricted_part(List::Deny, analysis) {
            let reason = matches_rule(&analysis.parts[index], rule);
            return Some((
                index,
                Ruling::by(Verdict::Deny, Some(rule)),
                reason,
                rule.source.clone(),
            ));
        }
        analysis.parts.iter().enumerate().find_map(|(index, part)| {
            let rule = part
                .traits
                .hazard
                .map(Shipped::against)
                .filter(|rule| self.shipped.contains(rule))?;
            let source: Arc<str> = format!("shipped deny rule {rule}").into();
            let ruling = Ruling {
                verdict: Verdict::Deny,
                rule: Some((List::Deny, rule.to_string(), "shipped".into())),
            };
            Some((index, ruling, format!("`{}` {}", part.summary(), rule.description()), source))
        })
    }

    /// Caps come first, so that their rule is the one that counts.
    fn restricted_part(&self, list: List, analysis: &Analysis) -> Option<(usize, &Rule)> {
        self.sections.iter().rev().find_map(|section| {
            let mut parts = analysis.parts.iter().enumerate();
            parts.find_map(|(index, part)| Some((index, section.rules.restricting(list, part)?)))
        })
    }

    fn by_allowlist_and_class(&self, analysis: &Analysis, can_confine: bool) -> Decision {
        let parts = &analysis.parts;
        let mut decision = Decision {
            verdict: Verdict::Allow,
            class: analysis.class(),
            reason: String::new(),
            source: self.mode.source.clone(),
            rulings: vec![Ruling::by(Verdict::Allow, None); parts.len()],
            confined: false,
            hidden: Vec::new(),
            fallback_runs: false,
        };
        if self.mode.value == Mode::Full {
            decision.reason = "the mode is full".to_owned();
            return decision;
        }
        let rules = self.allowing_rules(parts);
        let hides = |part: &Part| can_confine && !part.traits.reaches_secrets.is_empty();
        let class = |part: &Part| if hides(part) { Class::Read } else { part.class };
        let obstacle = match can_confine {
            true => confinement_obstacle(parts, &rules, class),
            false => Some("it would run unconfined".to_owned()),
        };
        decision.class = parts.iter().map(class).max().unwrap_or(Class::Read);
        for ((part, rule), ruling) in parts.iter().zip(&rules).zip(&mut decision.rulings) {
            let verdict = if hides(part) && rule.is_none() {
                decision.hidden.extend(part.traits.reaches_secrets.iter().cloned());
                Verdict::Confine
            } else {
                // A stricter mode from a cap must not let allowed code out of confinement.
                let confines = [self.mode.value, self.wanted_mode.value].contains(&Mode::Auto);
                let is_confined = confines && wants_confinement(part, *rule);
                decision.confined |= is_confined && obstacle.is_none();
                match self.table(class(part), rule.is_some()) {
                    Verdict::Allow if is_confined && obstacle.is_none() => Verdict::Confine,
                    Verdict::Allow if is_confined => self.table(Class::Escape, false),
                    verdict => verdict,
                }
            };
            *ruling = Ruling::by(verdict, *rule);
        }
        let worst = |&index: &usize| {
            (
                decision.rulings[index].verdict,
                class(&parts[index]),
                parts[index].kind != Kind::Wrapper,
            )
        };
        let Some(index) = (0..parts.len()).rev().max_by_key(worst) else {
            decision.reason = "it runs nothing".to_owned();
            return decision;
        };
        let (part, verdict) = (&parts[index], decision.rulings[index].verdict);
        // The reviewer never sees `danger`, not even a part that a rule allows.
        let shields_reviewer = verdict == Verdict::Review && decision.class == Class::Danger;
        decision.verdict = if shields_reviewer { Verdict::Ask } else { verdict };
        (decision.reason, decision.source) = match rules[index] {
            Some(rule) => (matches_rule(part, rule), rule.source.clone()),
            None => (format!("`{}` {}", part.summary(), part.reason), catalogue_source(part)),
        };
        match (verdict, obstacle, &self.review_all) {
            (Verdict::Deny, ..) => {
                decision.reason += ", and the allowlist mode runs only reads and allowed commands";
                decision.source = self.mode.source.clone();
            }
            (Verdict::Review, Some(obstacle), _) if part.class == Class::Code => {
                decision.reason += &format!(", and {obstacle}")
            }
            (Verdict::Review, _, Some(source)) if part.class <= Class::Code => {
                decision.reason += ", and review_all is on";
                decision.source = source.clone();
            }
            (Verdict::Confine, ..) if hides(part) => {
                decision.reason += ", so it runs with that hidden"
            }
            _ => {}
        }
        decision
    }

    /// The table of classes, before confinement is considered.
    fn table(&self, class: Class, is_allowed: bool) -> Verdict {
        match (self.mode.value, class) {
            _ if is_allowed => Verdict::Allow,
            (_, Class::Read) => Verdict::Allow,
            (Mode::Auto, Class::Work | Class::Code) if self.review_all.is_none() => Verdict::Allow,
            (Mode::Auto, Class::Work | Class::Code | Class::Escape) => Verdict::Review,
            (Mode::Auto | Mode::Ask, _) => Verdict::Ask,
            _ => Verdict::Deny,
        }
    }

    /// For each part, the allow rule that covers it.
    fn allowing_rules(&self, parts: &[Part]) -> Vec<Option<&Rule>> {
        let mut rules: Vec<Option<&Rule>> = Vec::with_capacity(parts.len());
        let mut allowed_wrapper: Option<(&Part, &Rule)> = None;
        for part in parts {
            // A read runs anyway, but a wrapper's rule can also cover what is inside.
            let needs_rule = part.class > Class::Read || part.kind == Kind::Wrapper;
            let sections = self.sections.iter().filter(|_| needs_rule);
            let own = sections.filter_map(|section| section.rules.allowing(part));
            let own = own.min_by_key(|rule| rule.list != List::Unconfined);
            let of_script = part
                .script_of
                .and_then(|script| *rules.get(script)?)
                .filter(|_| part.class < Class::Danger);
            allowed_wrapper = allowed_wrapper.filter(|(wrapper, _)| is_inside(part, wrapper));
            let of_wrapper =
                allowed_wrapper.filter(|(wrapper, rule)| covers_inner(rule, wrapper, part));
            let rule = own.or(of_script).or(of_wrapper.map(|(_, rule)| rule));
            allowed_wrapper = rule.filter(|_| part.kind == Kind::Wrapper).map(|rule| (part, rule));
            rules.push(rule);
        }
        rules
    }
}

/// Whether `part` is the command that `wrapper` ends with.
pub(super) fn is_inside(part: &Part, wrapper: &Part) -> bool {
    matches!(part.kind, Kind::Invocation | Kind::Wrapper) && wrapper.words.ends_with(&part.words)
}

/// `sudo apt update` names the program inside, and `uv run *` allows code in any case.
/// `timeout *` does neither, and so covers only `timeout`.
fn covers_inner(rule: &Rule, wrapper: &Part, inner: &Part) -> bool {
    let is_named =
        inner.words.first().is_some_and(|program| rule.pattern.spells(program.as_written()));
    rule.reaches(inner)
        && (is_named || (wrapper.class == Class::Code && inner.class <= Class::Code))
}

fn wants_confinement(part: &Part, rule: Option<&Rule>) -> bool {
    part.class == Class::Code && rule.is_none_or(|rule| rule.list != List::Unconfined)
}

/// What a line does that confinement does not permit.
fn confinement_obstacle(
    parts: &[Part],
    rules: &[Option<&Rule>],
    class: impl Fn(&Part) -> Class,
) -> Option<String> {
    let has_other_code =
        parts.iter().any(|part| part.class == Class::Code && !part.traits.writes_git);
    parts.iter().zip(rules).find_map(|(part, rule)| {
        let needs_more = class(part) > Class::Code
            || part.traits.needs_host
            || (part.traits.writes_git && has_other_code)
            || (part.class == Class::Code && !wants_confinement(part, *rule));
        needs_more.then(|| format!("`{}` needs more than confinement permits", part.summary()))
    })
}

fn matches_rule(part: &Part, rule: &Rule) -> String {
    format!("`{}` matches the {} rule `{}`", part.summary(), rule.list, rule.spec.pattern)
}

fn catalogue_source(part: &Part) -> Arc<str> {
    match &part.entry {
        Some(entry) => format!("catalogue: {entry}").into(),
        None => format!("class {}", part.class).into(),
    }
}
