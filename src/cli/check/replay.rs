//! Which of the log's decisions a policy would change.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use console::style;
use indicatif::HumanCount;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::past::PastChecker;
use crate::catalog::{Class, Program};
use crate::cli::log::{progress, shorten};
use crate::cli::output::{self, say};
use crate::os::paths::Paths;
use crate::policy::Verdict;
use crate::store::Store;
use crate::store::log::summary::is_late_answer;
use crate::store::log::{Decider, Filter, Record};
use crate::text::visible_line;

const MAX_LISTED: usize = 10;
const MAX_REMEMBERED: usize = 100_000;

#[derive(Serialize)]
struct Change {
    command: String,
    was: Verdict,
    verdict: Verdict,
    count: u64,
    class: Class,
    reason: String,
    source: String,
}

#[derive(Default)]
struct Findings {
    replayed: u64,
    skipped: u64,
    changes: FxHashMap<(Verdict, Verdict, String), Change>,
}

struct Replay<'a> {
    checker: &'a PastChecker<'a>,
    /// The verdict for each recent call, since most come again and again.
    verdicts: Mutex<FxHashMap<blake3::Hash, Option<Verdict>>>,
    findings: Mutex<Findings>,
}

pub fn run(paths: &Paths, checker: &PastChecker, filter: &Filter, json: bool) -> Result<()> {
    let replay = Replay { checker, verdicts: Mutex::default(), findings: Mutex::default() };
    if let Some(store) = Store::open_to_read(&paths.database())? {
        let blocks = store.blocks(filter)?;
        let bar = progress::bar(blocks.len() as u64, "replaying");
        store.scan(&blocks, |reader, block| {
            replay.records(reader.records_in(filter, block.ids())?);
            bar.inc(1);
            Ok(())
        })?;
    }
    let Findings { replayed, skipped, changes } = replay.findings.into_inner();
    let mut changes: Vec<_> = changes.into_values().collect();
    changes.sort_by(|a, b| {
        (b.count, &a.command, a.was, a.verdict).cmp(&(a.count, &b.command, b.was, b.verdict))
    });
    if json {
        let mut out = io::BufWriter::new(io::stdout().lock());
        changes.iter().try_for_each(|change| output::json_line(&mut out, change))?;
        return Ok(io::Write::flush(&mut out)?);
    }
    show(&changes)?;
    let changed = changes.iter().map(|change| change.count).sum();
    say!("{} of {} decisions would change.", HumanCount(changed), HumanCount(replayed))?;
    if skipped > 0 {
        say!("{} other records cannot be replayed.", HumanCount(skipped))?;
    }
    Ok(())
}

impl Replay<'_> {
    fn records(&self, records: Vec<Record>) {
        // Only a request's first record says whether it went to the reviewer.
        let mut requests = FxHashMap::default();
        for record in
            records.iter().filter(|record| !is_late_answer(record.decider, record.waited_ms))
        {
            let mut was = verdict_of_policy(record);
            if let Some(request) = &record.request {
                was = *requests.entry(request).or_insert(was);
            }
            match was.and_then(|was| Some((was, self.verdict(record)?))) {
                Some((was, now)) => self.note(record, was, now),
                None => self.findings.lock().skipped += 1,
            }
        }
    }

    fn verdict(&self, record: &Record) -> Option<Verdict> {
        let workspace = record.workspace.as_deref().unwrap_or_default();
        let call = [
            &record.agent,
            workspace,
            &record.cwd,
            record.class.name(),
            &record.reason,
            &record.command,
        ];
        let key = blake3::hash(call.join("\0").as_bytes());
        if let Some(verdict) = self.verdicts.lock().get(&key) {
            return *verdict;
        }
        let verdict = self.checker.check(record).ok().and_then(|checked| {
            // An agent's file tool is recorded like a command, but names no program.
            let first = checked.analysis.parts.first();
            let is_unknown =
                first.is_some_and(|part| part.program == Program::Missing && part.entry.is_none());
            (!is_unknown || checked.decision.class == record.class)
                .then_some(checked.decision.verdict)
        });
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() == MAX_REMEMBERED {
            verdicts.clear();
        }
        verdicts.insert(key, verdict);
        verdict
    }

    fn note(&self, record: &Record, was: Verdict, verdict: Verdict) {
        let mut findings = self.findings.lock();
        findings.replayed += 1;
        if was == verdict {
            return;
        }
        let key = (was, verdict, record.command.clone());
        if let Some(change) = findings.changes.get_mut(&key) {
            change.count += 1;
        } else if let Ok(checked) = self.checker.check(record) {
            let change = Change {
                command: record.command.clone(),
                was,
                verdict,
                count: 1,
                class: checked.decision.class,
                reason: checked.decision.reason,
                source: checked.decision.source.to_string(),
            };
            findings.changes.insert(key, change);
        }
    }
}

/// What the policy said, whoever decided in the end. `None` where it had no say.
fn verdict_of_policy(record: &Record) -> Option<Verdict> {
    match record.decider {
        Decider::Hook | Decider::Gate => None,
        Decider::Policy => Some(record.verdict),
        _ if record.review.is_some() => Some(Verdict::Review),
        _ => Some(Verdict::Ask),
    }
}

/// What would become looser comes first.
fn show(changes: &[Change]) -> io::Result<()> {
    let mut groups: BTreeMap<_, Vec<&Change>> = BTreeMap::new();
    for change in changes {
        groups
            .entry((change.was < change.verdict, change.verdict, change.was))
            .or_default()
            .push(change);
    }
    for ((is_stricter, verdict, was), changes) in groups {
        say!(
            "{} → {}  ({}, {})",
            output::verdict(was).bold(),
            output::verdict(verdict).bold(),
            if is_stricter { "stricter" } else { "looser" },
            HumanCount(changes.iter().map(|change| change.count).sum())
        )?;
        for change in changes.iter().take(MAX_LISTED) {
            say!("{:>9}  {}", HumanCount(change.count).to_string(), shorten(&change.command))?;
            let why = format!("{} ({})", change.reason, change.source);
            say!("{:11}{}", "", style(visible_line(&why)).dim())?;
        }
        if changes.len() > MAX_LISTED {
            say!("{:11}and {} more commands, which --json lists", "", changes.len() - MAX_LISTED)?;
        }
        say!("")?;
    }
    Ok(())
}
