//! Which rules are worth offering.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::catalog::Class;
use crate::cli::check::past::{Checked, PastChecker};
use crate::policy::file::RuleSpec;
use crate::policy::{Pattern, rules_to_save};
use crate::store::Store;
use crate::store::log::Record;
use crate::store::log::summary::{Cause, Prompts, Summary};

const MAX_CANDIDATES: usize = 300;
const FEWEST_PROMPTS: u64 = 2;
const EXAMPLES: usize = 3;

/// Rules that together would have spared `count` prompts.
#[derive(Serialize)]
pub struct Suggestion {
    pub rules: Vec<RuleSpec>,
    pub count: u64,
    pub examples: Vec<String>,
}

/// The best first. Each count assumes that the suggestions before it are accepted.
pub fn choose(
    store: &Store,
    summary: &Summary,
    checker: &PastChecker,
    limit: usize,
) -> Result<Vec<Suggestion>> {
    let mut candidates = Vec::new();
    for (cause, prompts) in
        summary.most_frequent(|cause| matches!(cause, Cause::Rules(_)), MAX_CANDIDATES)
    {
        candidates.extend(candidate(store, cause, prompts, checker)?);
    }
    drop_denied(&mut candidates, store, checker)?;
    let mut chosen = Vec::new();
    while chosen.len() < limit {
        candidates = merged(candidates);
        let worth = |index: &usize| {
            let Suggestion { rules, count, .. } = &candidates[*index];
            (*count >= FEWEST_PROMPTS, count * 1000 / rules.len() as u64)
        };
        let best = (0..candidates.len()).rev().max_by_key(worth);
        let Some(best) = best.filter(|best| worth(best).0).map(|best| candidates.remove(best))
        else {
            break;
        };
        for other in &mut candidates {
            other.rules.retain(|rule| !best.rules.contains(rule));
        }
        chosen.push(best);
    }
    Ok(chosen)
}

/// What today's policy still lacks for these prompts. The log's own rules are only a hint, since
/// the policy has changed since, and another host may have written them.
fn candidate(
    store: &Store,
    cause: &Cause,
    prompts: &Prompts,
    checker: &PastChecker,
) -> Result<Option<Suggestion>> {
    let (recorded, records) = (cause.rules(), store.records_with(&prompts.examples)?);
    let lacking = |record: &Record| {
        let Checked { policy, analysis, decision } = checker.check(record).ok()?;
        let mut rules = rules_to_save(&policy, &analysis, &decision);
        rules.retain(|rule| recorded.iter().any(|old| old.pattern == rule.pattern));
        let is_miss = !decision.verdict.runs() && policy.second_look(&analysis).is_none();
        (is_miss && !rules.is_empty() && policy.outright_denial().is_none()).then_some(rules)
    };
    Ok(records.iter().rev().find_map(lacking).map(|rules| Suggestion {
        rules,
        count: prompts.count,
        examples: records.into_iter().rev().map(|record| record.command).collect(),
    }))
}

/// Leaves out every rule that matches any part of a line that a person denied. A `danger` line
/// was denied for what no suggestion covers, so it does not count against its other parts.
fn drop_denied(
    candidates: &mut Vec<Suggestion>,
    store: &Store,
    checker: &PastChecker,
) -> Result<()> {
    let (mut seen, mut patterns, mut calls) =
        (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
    for ids in store.denied()?.chunks(1024) {
        for record in store.records_with(ids)? {
            patterns.extend(record.rules.iter().map(|rule| rule.pattern.clone()));
            if record.class == Class::Danger
                || !seen.insert(blake3::hash(record.command.as_bytes()))
            {
                continue;
            }
            let parts =
                checker.check(&record).map(|checked| checked.analysis.parts).unwrap_or_default();
            let words = |part: &crate::catalog::Part| -> Vec<String> {
                part.words.iter().map(|word| word.as_written().to_owned()).collect()
            };
            calls.extend(parts.iter().map(words));
        }
    }
    let calls: Vec<Vec<_>> =
        calls.iter().map(|words| words.iter().map(|word| Some(word.as_str())).collect()).collect();
    let is_denied = |rule: &RuleSpec| {
        patterns.contains(&rule.pattern)
            || Pattern::parse(&rule.pattern)
                .map_or(true, |pattern| calls.iter().any(|words| pattern.matches(words)))
    };
    candidates.retain(|candidate| !candidate.rules.iter().any(is_denied));
    Ok(())
}

/// One suggestion for each set of rules.
fn merged(candidates: Vec<Suggestion>) -> Vec<Suggestion> {
    let mut sets: BTreeMap<Vec<_>, Suggestion> = BTreeMap::new();
    for Suggestion { rules, count, examples } in
        candidates.into_iter().filter(|candidate| !candidate.rules.is_empty())
    {
        let mut key: Vec<_> = rules.iter().map(|rule| (rule.pattern.clone(), rule.up_to)).collect();
        key.sort();
        let set = sets.entry(key).or_insert(Suggestion { rules, count: 0, examples: Vec::new() });
        set.count += count;
        for example in examples {
            if set.examples.len() < EXAMPLES && !set.examples.contains(&example) {
                set.examples.push(example);
            }
        }
    }
    sets.into_values().collect()
}
