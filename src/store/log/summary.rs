//! Sums over records, for `stats` and `suggest`, and their digests.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::{Row, params, params_from_iter};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::blocks::Block;
use super::query::bit;
use super::{Decider, Filter, ReviewRecord, json, named, to_json};
use crate::policy::Verdict;
use crate::policy::file::RuleSpec;
use crate::store::Store;

const COLUMNS: &str = "id, time, host, agent, verdict, decider, request NOT NULL, waited_ms, review, rules, \
    iif(request NOT NULL AND rules IS NULL, substr(command, 1, 100), NULL)";
const MAX_EXAMPLES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Rule,
    Confined,
    Reviewer,
    Person,
    Fallback,
    Unanswered,
    Denied,
    Refused,
}

impl Outcome {
    fn of(verdict: Verdict, decider: Decider) -> Outcome {
        match (verdict.runs(), decider) {
            (true, Decider::Reviewer) => Outcome::Reviewer,
            (true, Decider::Person) => Outcome::Person,
            (true, Decider::Fallback) => Outcome::Fallback,
            (true, _) if verdict == Verdict::Confine => Outcome::Confined,
            (true, _) => Outcome::Rule,
            (false, Decider::Person) => Outcome::Denied,
            (false, Decider::Fallback) => Outcome::Unanswered,
            (false, _) => Outcome::Refused,
        }
    }
}

/// Whether a record only tells of the answer to a command that was held earlier.
pub fn is_late_answer(decider: Decider, waited_ms: u32) -> bool {
    decider == Decider::Person && waited_ms == 0
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub outcomes: BTreeMap<Outcome, u64>,
    /// How often a command stopped for a person.
    pub prompts: u64,
    pub waited_ms: u64,
    pub reviews: u64,
    pub review_ms: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Totals {
    pub fn commands(&self) -> u64 {
        self.outcomes.values().sum()
    }

    fn add(&mut self, other: Totals) {
        for (outcome, count) in other.outcomes {
            *self.outcomes.entry(outcome).or_default() += count;
        }
        self.prompts += other.prompts;
        self.waited_ms += other.waited_ms;
        self.reviews += other.reviews;
        self.review_ms += other.review_ms;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
    }
}

/// What makes prompts alike.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Cause {
    /// The rules that would have spared them, as JSON.
    Rules(String),
    /// The start of a command for which no rule is offered.
    Command(String),
}

impl Cause {
    pub fn rules(&self) -> Vec<RuleSpec> {
        match self {
            Cause::Rules(json) => serde_json::from_str(json).unwrap_or_default(),
            Cause::Command(_) => Vec::new(),
        }
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompts {
    pub count: u64,
    /// The ids of the last few records, in order of arrival.
    pub examples: Vec<i64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    pub totals: Totals,
    prompts: FxHashMap<Cause, Prompts>,
}

impl Summary {
    /// The most frequent first.
    pub fn most_frequent(
        &self,
        keep: impl Fn(&Cause) -> bool,
        limit: usize,
    ) -> Vec<(&Cause, &Prompts)> {
        let mut all: Vec<_> = self.prompts.iter().filter(|(cause, _)| keep(cause)).collect();
        all.sort_unstable_by_key(|(_, prompts)| {
            std::cmp::Reverse((prompts.count, prompts.examples.last().copied()))
        });
        all.truncate(limit);
        all
    }

    fn add(&mut self, totals: Totals, prompts: impl IntoIterator<Item = (Cause, Prompts)>) {
        self.totals.add(totals);
        for (cause, more) in prompts {
            self.add_prompts(cause, more.count, &more.examples);
        }
    }

    fn add_prompts(&mut self, cause: Cause, count: u64, examples: &[i64]) {
        let known = self.prompts.entry(cause).or_default();
        known.count += count;
        known.examples.extend(examples);
        known.examples.sort_unstable();
        known.examples.drain(..known.examples.len().saturating_sub(MAX_EXAMPLES));
    }
}

/// One block's records of one agent on one host.
pub(super) struct Digest {
    host: String,
    agent: String,
    earliest: i64,
    latest: i64,
    verdicts: i64,
    /// The ids of what a person denied.
    denied: Vec<i64>,
    summary: Summary,
}

impl Digest {
    /// Takes in a row of [`COLUMNS`].
    fn add(&mut self, row: &Row) -> rusqlite::Result<()> {
        let (id, time, waited_ms): (i64, i64, u32) = (row.get(0)?, row.get(1)?, row.get(7)?);
        let (verdict, decider) = (named(row, 4)?, named(row, 5)?);
        (self.earliest, self.latest) = (self.earliest.min(time), self.latest.max(time));
        self.verdicts |= bit(verdict);
        let (outcome, totals) = (Outcome::of(verdict, decider), &mut self.summary.totals);
        self.denied.extend((outcome == Outcome::Denied).then_some(id));
        *totals.outcomes.entry(outcome).or_default() += 1;
        totals.waited_ms += u64::from(waited_ms);
        if let Some(review) =
            json::<Option<ReviewRecord>>(row, 8)?.filter(|review| !review.model.is_empty())
        {
            totals.reviews += 1;
            totals.review_ms += u64::from(review.ms);
            totals.input_tokens += u64::from(review.input_tokens);
            totals.output_tokens += u64::from(review.output_tokens);
        }
        if row.get(6)? && !is_late_answer(decider, waited_ms) {
            totals.prompts += 1;
            let cause = match row.get(9)? {
                Some(rules) => Cause::Rules(rules),
                None => Cause::Command(row.get(10)?),
            };
            self.summary.add_prompts(cause, 1, &[id]);
        }
        Ok(())
    }
}

impl Store {
    /// `progress` is called once for each of `blocks`.
    pub fn summarize(
        &self,
        filter: &Filter,
        blocks: &[Block],
        progress: impl Fn() + Sync,
    ) -> Result<Summary> {
        let parts = self.scan(blocks, |reader, block| {
            let read = |row: &Row| Ok((json(row, 0)?, json::<Vec<_>>(row, 1)?));
            let stored = reader.stored_digests("totals, prompts", filter, block, read)?;
            let of =
                |Digest { summary, .. }| (summary.totals, summary.prompts.into_iter().collect());
            let parts = match stored {
                Some(parts) => parts,
                None => reader.digest(filter, block)?.into_iter().map(of).collect(),
            };
            progress();
            Ok(parts)
        })?;
        let mut summary = Summary::default();
        for (totals, prompts) in parts.into_iter().flatten() {
            summary.add(totals, prompts);
        }
        Ok(summary)
    }

    /// The ids of all that a person ever denied.
    pub fn denied(&self) -> Result<Vec<i64>> {
        let (all, refusals) =
            (Filter::default(), Filter { verdicts: vec![Verdict::Deny], ..Filter::default() });
        let ids = self.scan(&self.blocks(&refusals)?, |reader, block| {
            Ok(
                match reader
                    .stored_digests("denied", &all, block, |row| json::<Vec<i64>>(row, 0))?
                {
                    Some(ids) => ids,
                    None => reader
                        .digest(&refusals, block)?
                        .into_iter()
                        .map(|digest| digest.denied)
                        .collect(),
                },
            )
        })?;
        Ok(ids.into_iter().flatten().flatten().collect())
    }

    /// `None` unless the stored digests hold exactly what the filter takes from the block.
    fn stored_digests<T>(
        &self,
        columns: &str,
        filter: &Filter,
        block: Block,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<Vec<T>>> {
        if !block.digest.is_some_and(|extent| filter.takes_all(extent)) {
            return Ok(None);
        }
        let (condition, mut values) = filter.on_digests();
        values.push(block.number.into());
        let connection = self.connection.lock();
        let mut select = connection.prepare_cached(&format!(
            "SELECT {columns} FROM digests WHERE {condition} AND block = ?"
        ))?;
        let rows: Vec<T> =
            select.query_map(params_from_iter(values), read)?.collect::<Result<_, _>>()?;
        // The clean-up may have just dropped them.
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }

    pub(super) fn digest(&self, filter: &Filter, block: Block) -> rusqlite::Result<Vec<Digest>> {
        let mut digests: Vec<Digest> = Vec::new();
        self.select(COLUMNS, filter, block.ids(), |row| {
            let (host, agent) = (row.get_ref(2)?.as_str()?, row.get_ref(3)?.as_str()?);
            let known =
                digests.iter().position(|digest| digest.host == host && digest.agent == agent);
            let index = known.unwrap_or_else(|| {
                digests.push(Digest {
                    host: host.to_owned(),
                    agent: agent.to_owned(),
                    earliest: i64::MAX,
                    latest: i64::MIN,
                    verdicts: 0,
                    denied: Vec::new(),
                    summary: Summary::default(),
                });
                digests.len() - 1
            });
            digests[index].add(row)
        })?;
        Ok(digests)
    }

    pub(super) fn store_digests(&self, block: Block, digests: &[Digest]) -> rusqlite::Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        transaction.execute("DELETE FROM digests WHERE block = ?", [block.number])?;
        for digest in digests {
            let Summary { totals, prompts } = &digest.summary;
            transaction.execute(
                "INSERT INTO digests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![
                    block.number,
                    digest.host,
                    digest.agent,
                    digest.earliest,
                    digest.latest,
                    totals.commands() as i64,
                    digest.verdicts,
                    to_json(totals)?,
                    to_json(&digest.denied)?,
                    to_json(&Vec::from_iter(prompts))?,
                ],
            )?;
        }
        transaction.commit()
    }
}
