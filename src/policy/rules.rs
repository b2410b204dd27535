//! Rules, and which parts of a command they match.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::file::RuleSpec;
use super::{Pattern, Role};
use crate::catalog::{Class, Effect, Hazard, Kind, Part, Program};
use crate::os::paths::real;
use crate::shell::Word;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum List {
    /// Run without asking
    Allow,
    /// Run without asking, and outside confinement
    Unconfined,
    /// Always ask a person
    Ask,
    /// Never run
    Deny,
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The deny rules that come with execgate. They match what a command does, however it is spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shipped {
    WipeRoot,
    WipeHome,
    WipeDisk,
    ChangeGate,
}

impl Shipped {
    pub const ALL: [Shipped; 4] =
        [Shipped::WipeRoot, Shipped::WipeHome, Shipped::WipeDisk, Shipped::ChangeGate];

    pub(super) fn against(hazard: Hazard) -> Shipped {
        match hazard {
            Hazard::WipeRoot => Shipped::WipeRoot,
            Hazard::WipeHome => Shipped::WipeHome,
            Hazard::WipeDisk => Shipped::WipeDisk,
            Hazard::ChangeGate => Shipped::ChangeGate,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Shipped::WipeRoot => "would wipe the system",
            Shipped::WipeHome => "would wipe a home folder",
            Shipped::WipeDisk => "would wipe a disk",
            Shipped::ChangeGate => "would change or answer the gate",
        }
    }
}

impl fmt::Display for Shipped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug)]
pub struct Rule {
    pub list: List,
    pub spec: RuleSpec,
    pub role: Role,
    pub source: Arc<str>,
    pub(super) pattern: Pattern,
}

impl Rule {
    pub fn has_expired(&self) -> bool {
        self.spec.expires.is_some_and(|end| end <= jiff::Timestamp::now())
    }

    /// The program that the rule names, if it names one.
    pub fn program(&self) -> Option<&str> {
        self.pattern.leading_words().next()
    }

    /// Whether an allow rule that matches the part is also strong enough for its class.
    pub(super) fn reaches(&self, part: &Part) -> bool {
        let spelled = |word: &Word| known(word).is_some_and(|word| self.pattern.spells(word));
        let spells_the_danger = || match (part.kind, &part.dangerous_words[..]) {
            (Kind::Redirection, _) => {
                redirection(part).iter().flatten().all(|word| self.pattern.spells(word))
            }
            (_, []) => part.words.iter().skip(1).all(spelled) && self.program().is_some(),
            (_, indices) => indices.iter().all(|&index| part.words.get(index).is_some_and(spelled)),
        };
        !(self.pattern.is_claudes && part.traits.is_indirect)
            && self.spec.up_to.is_none_or(|worst| part.class <= worst)
            && (part.class < Class::Danger || spells_the_danger())
    }

    fn is_for_redirections(&self) -> bool {
        matches!(self.program(), Some(">" | "<"))
    }
}

/// Rules by their leading words, so that a command meets only those that could match it.
#[derive(Debug, Default)]
pub struct RuleSet {
    rules: Vec<Rule>,
    allowing: Index,
    restricting: Index,
    /// The paths by which rules name programs, under each bare name.
    paths: FxHashMap<String, Vec<String>>,
}

#[derive(Debug, Default)]
struct Index {
    here: Vec<usize>,
    next: FxHashMap<Box<str>, Index>,
}

impl Index {
    fn insert<'a>(&mut self, words: impl Iterator<Item = &'a str>, rule: usize) {
        words.fold(self, |node, word| node.next.entry(word.into()).or_default()).here.push(rule);
    }

    fn is_empty(&self) -> bool {
        self.here.is_empty() && self.next.is_empty()
    }

    fn candidates(&self, words: &[Option<&str>]) -> impl Iterator<Item = usize> {
        let mut words = words.iter();
        let nodes = std::iter::successors(Some(self), move |node| node.next.get((*words.next()?)?));
        nodes.flat_map(|node| node.here.iter().copied())
    }
}

impl RuleSet {
    pub(super) fn add(&mut self, rule: Rule) {
        if let Some(path) = rule.program().filter(|program| program.starts_with('/')) {
            let paths = self.paths.entry(bare_name(path).to_owned()).or_default();
            paths.extend((!paths.iter().any(|known| known == path)).then(|| path.to_owned()));
        }
        match rule.list {
            List::Allow | List::Unconfined => {
                self.allowing.insert(rule.pattern.leading_words(), self.rules.len())
            }
            List::Ask | List::Deny => {
                self.restricting.insert(rule.pattern.words_before_options(), self.rules.len())
            }
        }
        self.rules.push(rule);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter()
    }

    /// Whether an ask or deny rule could match a program of this name or path.
    pub(super) fn may_restrict(&self, program: &str) -> bool {
        !self.restricting.here.is_empty()
            || self.restricting.next.contains_key(program)
            || self.paths.contains_key(bare_name(program))
    }

    /// The rule of `list` that matches the part. It errs towards a match: the program counts by
    /// its bare name too, and options may come anywhere.
    pub(super) fn restricting(&self, list: List, part: &Part) -> Option<&Rule> {
        if self.restricting.is_empty() {
            return None;
        }
        let test = |rule: &Rule, words: &[Option<&str>]| {
            rule.list == list
                && (rule.pattern.matches(words) || rule.pattern.matches_in_any_order(words))
        };
        let find = |words: &[Option<&str>]| self.find(&self.restricting, part, words, test);
        if part.kind == Kind::Redirection {
            return find(&redirection(part)?.each_ref().map(|word| Some(word.as_ref())));
        }
        let mut words = words_of(part);
        let written = (*words.first()?)?;
        let name = bare_name(written);
        // A link is whatever it leads to.
        let target = program_file(part).and_then(|file| file.file_name()?.to_str());
        for program in [written]
            .into_iter()
            .chain([name].into_iter().chain(target).filter(|other| *other != written))
            .chain(self.paths_to(part))
        {
            words[0] = Some(program);
            if let Some(rule) = find(&words) {
                return Some(rule);
            }
        }
        words[0] = Some(name);
        find(&subcommands_first(part, words)?)
    }

    /// The allow rule that covers the part, an `unconfined` one before others.
    pub(super) fn allowing(&self, part: &Part) -> Option<&Rule> {
        if self.allowing.is_empty() {
            return None;
        }
        let find = |words: &[Option<&str>]| {
            [List::Unconfined, List::Allow].into_iter().find_map(|list| {
                let test = |rule: &Rule, words: &[Option<&str>]| {
                    rule.list == list && rule.pattern.matches(words) && rule.reaches(part)
                };
                self.find(&self.allowing, part, words, test)
            })
        };
        match part.kind {
            Kind::Redirection => {
                find(&redirection(part)?.each_ref().map(|word| Some(word.as_ref())))
            }
            Kind::Invocation | Kind::Wrapper => {
                let mut words = words_of(part);
                let as_written = (!is_impostor(part)).then(|| find(&words)).flatten();
                as_written.or_else(|| {
                    self.paths_to(part).find_map(|path| {
                        words[0] = Some(path);
                        find(&words)
                    })
                })
            }
            Kind::Assignment | Kind::Opaque => None,
        }
    }

    /// The paths in rules that lead to the part's program, under the name that it is called by.
    fn paths_to<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = &'a str> {
        let name = part.words.first().map(|word| bare_name(word.as_written()));
        let paths = name.and_then(|name| self.paths.get(name)).into_iter().flatten();
        let leads_there = |path: &&String| {
            program_file(part).is_some_and(|file| real(file) == real(&text::to_path(path)))
        };
        paths.filter(leads_there).map(String::as_str)
    }

    fn find(
        &self,
        index: &Index,
        part: &Part,
        words: &[Option<&str>],
        test: impl Fn(&Rule, &[Option<&str>]) -> bool,
    ) -> Option<&Rule> {
        index.candidates(words).map(|number| &self.rules[number]).find(|rule| {
            rule.is_for_redirections() == (part.kind == Kind::Redirection)
                && test(rule, words)
                && !rule.has_expired()
        })
    }
}

fn bare_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

pub(super) fn known(word: &Word) -> Option<&str> {
    (!matches!(word, Word::Unknown(_))).then(|| word.as_written())
}

fn words_of(part: &Part) -> Vec<Option<&str>> {
    part.words.iter().map(known).collect()
}

pub(super) fn program_file(part: &Part) -> Option<&Path> {
    match &part.program {
        Program::Installed(file) | Program::Local(file) => Some(file),
        Program::NotApplicable | Program::Missing => None,
    }
}

/// A bare name that leads to a file the agent could have written is not the program a rule
/// means, except where package managers put a project's own tools.
pub(super) fn is_impostor(part: &Part) -> bool {
    let (Program::Local(file), Some(name)) = (&part.program, part.words.first()) else {
        return false;
    };
    let is_project_tool = file.ancestors().any(|folder| folder.ends_with("node_modules"))
        || file.ancestors().nth(2).is_some_and(|venv| venv.join("pyvenv.cfg").exists());
    !name.as_written().contains('/') && !is_project_tool
}

/// A redirection as rules see it: `>` or `<`, and the one absolute path that it leads to.
pub(super) fn redirection(part: &Part) -> Option<[Cow<'_, str>; 2]> {
    let (operator, target) = match &part.effects[..] {
        [Effect::Read(target)] => ("<", target),
        [Effect::Write(target)] => (">", target),
        _ => return None,
    };
    (target.place != crate::catalog::Place::Unknown)
        .then(|| [operator.into(), text::from_os(&target.path)])
}

/// `git -C x push -f` as `git push -C x -f`, going by the catalogue's entry.
fn subcommands_first<'a>(
    part: &Part,
    mut words: Vec<Option<&'a str>>,
) -> Option<Vec<Option<&'a str>>> {
    let mut moved = false;
    for (place, subcommand) in part.entry.as_deref()?.split(' ').enumerate().skip(1) {
        let Some(offset) = words.get(place..)?.iter().position(|word| *word == Some(subcommand))
        else {
            break;
        };
        // The options that stood before it go last, so that its own operands follow it.
        words[place..].rotate_left(offset);
        moved |= offset > 0;
    }
    moved.then_some(words)
}
