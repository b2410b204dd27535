//! The class that a catalogue entry gives to a call, before any path is looked at.

use super::Class;
use super::arguments::{Arguments, known, known_start};
use super::entry::{Condition, Entry, FlagTest, Marks, Operands, Prints, Role, Style};
use super::pattern;
use crate::shell::Word;

const DESTRUCTIVE_VERBS: &str = "delete destroy drop reset purge wipe erase terminate truncate prune nuke flush flushall flushdb rm rmi \
    revert obliterate expunge unpublish";
/// Flags whose value is a name or a message, whatever word it is.
const SELECTS_BY_NAME: &str = "-k -m -run --grep --filter --name --test --tests --testNamePattern";
/// How many operands are searched for such a verb.
const VERB_REACH: usize = 4;

pub struct Ruling<'w> {
    pub class: Class,
    pub reason: Option<&'w str>,
    /// The word, beyond the subcommands, that decided.
    pub word: Option<usize>,
    /// A class that holds if a value that is not known yet turns out badly.
    pub at_worst: Class,
    pub marks: Marks,
    pub operands: Option<&'w Operands>,
    pub default_operand: Option<&'w str>,
    pub prints: Option<Prints>,
    /// Roles that replace those of these flags.
    pub takes: &'w [(String, Role)],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    No,
    /// It depends on a value that is not known yet.
    Maybe,
    /// Enough to raise the class, but not to lower it.
    Likely,
    Yes,
}

impl Holds {
    fn not(self) -> Holds {
        match self {
            Holds::No => Holds::Yes,
            Holds::Yes => Holds::No,
            Holds::Maybe | Holds::Likely => Holds::Likely,
        }
    }
}

impl<'w> Arguments<'w> {
    pub fn ruling(&self) -> Ruling<'w> {
        let entry = self.entry;
        let (base, word) = self.base_class();
        let mut ruling = Ruling {
            class: base,
            reason: None,
            word,
            at_worst: Class::Read,
            marks: entry.marks,
            operands: entry.operands.as_ref(),
            default_operand: entry.default_operand.as_deref(),
            prints: entry.prints,
            takes: &[],
        };
        let mut decided = None;
        let own = entry.conditions.iter().map(|condition| (condition, true));
        let inherited =
            self.parents.iter().flat_map(|parent| &parent.conditions).filter(|condition| {
                condition.class.is_none_or(|class| class > base)
                    && !(condition.flag.is_empty() && condition.operand.is_empty())
            });
        for (condition, own) in own.chain(inherited.map(|condition| (condition, false))) {
            let (holds, word) = self.test(condition, own);
            let lowers = condition.class.is_some_and(|class| class < base);
            let sure = holds == Holds::Yes && self.unlisted.is_none() && self.may_be_flag.is_none();
            if holds == Holds::Maybe {
                ruling.at_worst = ruling.at_worst.max(condition.class.unwrap_or(Class::Read));
            }
            if holds <= Holds::Maybe || (lowers && !sure) {
                continue;
            }
            let worst = condition.class > decided;
            if worst {
                decided = condition.class;
                (ruling.reason, ruling.word) = (condition.reason.as_deref(), word);
            }
            if worst || condition.class.is_none() || condition.class == decided {
                ruling.marks = condition.marks.or(ruling.marks);
            }
            if own && (worst || condition.class.is_none()) {
                ruling.operands = condition.operands.as_ref().or(ruling.operands);
                ruling.default_operand =
                    condition.default_operand.as_deref().or(ruling.default_operand);
                ruling.prints = condition.prints.or(ruling.prints);
                if !condition.takes.is_empty() {
                    ruling.takes = &condition.takes;
                }
            }
        }
        let by_verb = word.is_some() && base > entry.class;
        if by_verb && decided < Some(base) {
            (decided, ruling.reason, ruling.word) = (None, None, word);
        }
        ruling.class = decided.unwrap_or(base);
        if ruling.reason.is_none() {
            let mut reasons = self.entries().flat_map(|entry| &entry.reasons);
            ruling.reason = reasons
                .find(|(class, _)| *class == ruling.class)
                .map(|(_, reason)| reason.as_str());
        }
        ruling
    }

    /// Whether the call only asks for help or a version.
    pub fn asks_for_help(&self) -> bool {
        let Some(Word::Known(last)) = self.words.last() else {
            return false;
        };
        let is_help = match &self.entry.help {
            // To a subcommand, `-v` or `-h` often means something else.
            Some(flags) => {
                flags.contains(last)
                    && (self.parents.is_empty()
                        || last.ends_with("-help")
                        || (last == "-h" && !self.has("-h")))
            }
            None => last == "--help" || (last == "--version" && self.parents.is_empty()),
        };
        let verbs = if self.entry.verbs.is_empty()
            || self.entry.class <= Class::Code
            || self.entry.help.is_none()
        {
            0
        } else {
            self.operands.len()
        };
        // A script runner hands the flag on to the project's script.
        let handed_on = self.entry.class == Class::Code && !self.parents.is_empty();
        is_help
            && !handed_on
            && self.words.len() == self.head.len() + verbs + 1
            && self.before_dashes.is_none()
            && self.may_be_flag.is_none()
    }

    /// The worst that a flag could do, for a word that may turn out to be one.
    pub fn worst_flag(&self) -> Class {
        let conditions = self.entries().flat_map(|entry| &entry.conditions);
        let by_condition =
            conditions.filter(|when| !when.flag.is_empty()).filter_map(|when| when.class);
        let mut flags = self.entries().flat_map(|entry| &entry.flags);
        let matters =
            !self.entry.any_flag || flags.any(|flag| !matches!(flag.role, Role::Text | Role::List));
        by_condition.chain(matters.then_some(Class::Code)).max().unwrap_or(Class::Read)
    }

    fn base_class(&self) -> (Class, Option<usize>) {
        let entry = self.entry;
        if self.operands.is_empty() {
            return (entry.bare.unwrap_or(entry.class), None);
        }
        let verb = |&index: &usize| {
            let verbs = entry.verbs.iter().map(|(class, verb)| (verb.as_str(), *class));
            let class = pattern::best(verbs, known(&self.words[index])?)?;
            // After a flag that is not listed, the word may be that flag's value.
            let before = known_start(&self.words[index - 1]);
            let may_be_value = before.starts_with('-')
                && !before.contains('=')
                && self.flags.binary_search_by_key(&(index - 1), |flag| flag.index).is_err();
            (class >= entry.class || !may_be_value).then_some((class, Some(index)))
        };
        self.operands.iter().filter_map(verb).max().unwrap_or((entry.class, None))
    }

    /// Also returns the word that made it hold.
    fn test(&self, condition: &Condition, own: bool) -> (Holds, Option<usize>) {
        let count = self.operands.len();
        let open_count = || {
            self.operand_words().any(|word| match word {
                Word::Known(_) => false,
                Word::Glob(_) => true,
                Word::Unknown(unknown) => unknown.splits,
            })
        };
        let (mut holds, mut word) = (Holds::Yes, None);
        if condition.max_operands.is_some_and(|most| count > most) {
            return (Holds::No, None);
        } else if condition.min_operands.is_some_and(|least| count < least) {
            holds = if open_count() {
                Holds::Maybe
            } else {
                return (Holds::No, None);
            };
        } else if condition.max_operands.is_some() && open_count() {
            holds = Holds::Likely;
        }
        let first = &self.operands[..count.min(1)];
        let found = [
            (!condition.operand.is_empty())
                .then(|| self.test_operands(&self.operands, &condition.operand)),
            (!condition.first.is_empty()).then(|| self.test_operands(first, &condition.first)),
            (!condition.flag.is_empty()).then(|| self.test_flags(&condition.flag, own)),
        ];
        for (result, index) in found.into_iter().flatten() {
            (holds, word) = (holds.min(result), index);
        }
        if holds > Holds::No {
            holds = holds.min(self.test_flags(&condition.unless, own).0.not());
            holds = holds.min(self.test_operands(first, &condition.not_first).0.not());
        }
        (holds, word)
    }

    fn test_operands(&self, operands: &[usize], patterns: &[String]) -> (Holds, Option<usize>) {
        let results = operands.iter().flat_map(|&index| {
            patterns
                .iter()
                .map(move |pattern| (test_value(pattern, &self.words[index]), Some(index)))
        });
        results.max().unwrap_or((Holds::No, None))
    }

    fn test_flags(&self, tests: &[FlagTest], own: bool) -> (Holds, Option<usize>) {
        let mut best = (Holds::No, None);
        for given in
            self.flags.iter().filter(|given| !(given.leading && own && !self.parents.is_empty()))
        {
            for test in tests {
                let named = match self.entry.style {
                    Style::Words => pattern::matches(
                        test.name.trim_start_matches('-'),
                        given.name.trim_start_matches('-'),
                    ),
                    _ => pattern::matches(&test.name, given.name),
                };
                let holds = match (&test.value, &given.value) {
                    _ if !named => Holds::No,
                    (None, _) => Holds::Yes,
                    (Some(pattern), Some(value)) => test_value(pattern, value),
                    (Some(_), None) => Holds::No,
                };
                let ceiling = if given.certain { Holds::Yes } else { Holds::Likely };
                best = best.max((holds.min(ceiling), Some(given.index)));
            }
        }
        best
    }
}

fn test_value(pattern: &str, word: &Word) -> Holds {
    match word {
        Word::Known(text) if pattern::matches_any_case(pattern, text) => Holds::Yes,
        Word::Known(_) => Holds::No,
        _ if pattern.ends_with('*') && pattern::matches_any_case(pattern, known_start(word)) => {
            Holds::Yes
        }
        Word::Glob(text) if pattern::matches_any_case(pattern, text) => Holds::Likely,
        _ if pattern::may_match_start(pattern, known_start(word)) => Holds::Maybe,
        _ => Holds::No,
    }
}

impl Entry {
    /// The worst class among the subcommands and verbs.
    pub fn worst_class(&self) -> Class {
        let verbs = self.verbs.iter().map(|(class, _)| *class);
        self.subcommands.iter().map(Entry::worst_class).chain(verbs).fold(self.class, Class::max)
    }
}

/// The index of an argument that tells a tool to destroy something: `delete`, `db:reset`, `--purge`.
pub fn destructive_word(words: &[Word]) -> Option<usize> {
    let (mut operands, mut selects_tests) = (0, false);
    words.iter().position(|word| {
        let Some(text) = known(word) else {
            return false;
        };
        if std::mem::replace(&mut selects_tests, pattern::any_matches(SELECTS_BY_NAME, text)) {
            return false;
        }
        if let Some(flag) = text.strip_prefix('-') {
            return pattern::any_matches(
                "-delete -delete-all -destroy -purge -wipe -erase -drop",
                flag,
            );
        }
        operands += 1;
        let is_verb = |token: &str| pattern::listed(DESTRUCTIVE_VERBS, &token.to_ascii_lowercase());
        let plain = text.len() < 40
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:".contains(&byte));
        operands <= VERB_REACH
            && plain
            && (text.ends_with("-delete")
                || text.ends_with("-destroy")
                || text.split(':').any(|part| part.split(['-', '_']).next().is_some_and(is_verb)))
    })
}
