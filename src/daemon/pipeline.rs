//! The one path that every command takes: policy, hooks, reviewer, person, record.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Gate;
use super::case::{Call, Case, Subject};
use super::refusal::Refusal;
use crate::catalog::{Class, Command, Kind, Program};
use crate::os::account;
use crate::os::process::next_start_time;
use crate::policy::{Policy, Verdict, rules_to_save};
use crate::shell::Word;
use crate::store::log::{Approved, Decider, Record, ReviewRecord};
use crate::text;

/// How often a waiter hears that its answer is still to come.
pub const HEARTBEAT: Duration = Duration::from_secs(1);

/// Follows the name of a missing program in the reason of its record.
pub const NOT_ON_PATH: &str = " is not on the gated PATH";

/// Whoever waits for a decision.
pub trait Waiter {
    /// Passes on text for standard error, which may be empty. False once nobody is there.
    fn tell(&mut self, notice: &str) -> bool;

    /// Whether the agent will ask its own user if no approver is attached.
    fn has_own_prompt(&self) -> bool {
        false
    }
}

/// How a case ended, and who ended it.
#[derive(Debug, Clone)]
pub struct Ending {
    /// `ask` if the request is still open.
    pub verdict: Verdict,
    pub decider: Decider,
    pub source: String,
    pub reason: String,
    pub request: Option<String>,
    pub waited: Duration,
    pub review: Option<ReviewRecord>,
}

impl Ending {
    pub fn new(
        verdict: Verdict,
        decider: Decider,
        source: &str,
        reason: impl Into<String>,
    ) -> Ending {
        let (source, reason) = (source.to_owned(), reason.into());
        Ending {
            verdict,
            decider,
            source,
            reason,
            request: None,
            waited: Duration::ZERO,
            review: None,
        }
    }

    /// An ending that runs the command, in confinement where the policy would have.
    pub fn runs(case: &Case, decider: Decider, source: &str) -> Ending {
        let is_confined = case.decision.confined || !case.decision.hidden.is_empty();
        let verdict = if is_confined { Verdict::Confine } else { Verdict::Allow };
        Ending::new(verdict, decider, source, &case.decision.reason)
    }
}

impl Gate {
    /// Decides on a call and records the decision. It blocks for as long as that takes.
    /// The case that comes back may run, as its decision's `confined` and `hidden` say.
    pub fn decide<'a>(
        &self,
        call: &'a Call<'a>,
        waiter: &mut dyn Waiter,
    ) -> Result<Case<'a>, Refusal> {
        let mut case = self.examine(call).map_err(|error| self.refuse_for_fault(call, &error))?;
        let ending = self
            .reach_ending(&mut case, waiter)
            .map_err(|error| self.refuse_for_fault(call, &error))?;
        let missing = missing_program(&case).filter(|_| ending.decider == Decider::Gate);
        let mut record = self.record_of(call, case.decision.class, ending);
        if case.decision.verdict > Verdict::Confine {
            record.rules = self.rules_offered(&case);
        }
        if let Some(becoming) =
            call.process.filter(|_| record.verdict.runs() && !case.opens_session())
        {
            let since =
                if becoming.has_children { next_start_time().unwrap_or(u64::MAX >> 1) } else { 0 };
            record.approved = Some(Approved { process: becoming.process.id, since });
        }
        self.store.record(&record).map_err(|error| Refusal::unrecorded(&record, &error))?;
        if !record.verdict.runs() {
            return Err(missing.map_or_else(
                || Refusal::of(&record),
                |program| Refusal::not_found(program, call),
            ));
        }
        if let Some((approved, becoming)) = record.approved.zip(call.process) {
            self.sessions.approve(approved, &call.session);
            if record.decider != Decider::Policy {
                self.sessions.expect_background(
                    becoming.process.group,
                    background_calls(&case),
                    &call.session,
                );
            }
        }
        Ok(case)
    }

    /// What a child of an approved command gets: the deny rules, on its real arguments.
    pub fn second_look(&self, call: &Call) -> Result<(), Refusal> {
        let look = || {
            let policy = self.policy_for(call)?;
            let analysis = self.site.analyze(call, &policy)?;
            anyhow::Ok(policy.second_look(&analysis).map(|denial| (analysis.class(), denial)))
        };
        match look() {
            Ok(None) => Ok(()),
            Ok(Some((class, (reason, source)))) => Err(self.refuse(
                call,
                class,
                Ending::new(Verdict::Deny, Decider::Policy, &source, reason),
            )),
            Err(error) => Err(self.refuse_for_fault(call, &error)),
        }
    }

    pub fn policy_for(&self, call: &Call) -> Result<Arc<Policy>> {
        self.policies.current(&call.session.scope).context("the policy has a mistake")
    }

    pub fn examine<'a>(&self, call: &'a Call<'a>) -> Result<Case<'a>> {
        Ok(self.site.examine(call, self.policy_for(call)?)?)
    }

    fn reach_ending(&self, case: &mut Case, waiter: &mut dyn Waiter) -> Result<Ending> {
        let decision = &case.decision;
        let is_denied_by_rule = decision.verdict == Verdict::Deny
            && (case.policy.outright_denial().is_some()
                || case.policy.second_look(&case.analysis).is_some());
        if !is_denied_by_rule {
            if let Some(veto) = self.ask_operator_hooks(case, waiter) {
                return Ok(veto);
            }
            if let Some(program) = missing_program(case) {
                return Ok(Ending::new(
                    Verdict::Deny,
                    Decider::Gate,
                    "PATH",
                    format!("{program}{NOT_ON_PATH}"),
                ));
            }
        }
        match decision.verdict {
            Verdict::Review | Verdict::Ask => self.settle(case, waiter),
            verdict => {
                Ok(Ending::new(verdict, Decider::Policy, &decision.source, &decision.reason))
            }
        }
    }

    /// Records a refusal that needs no case.
    pub fn refuse(&self, call: &Call, class: Class, ending: Ending) -> Refusal {
        let record = self.record_of(call, class, ending);
        match self.store.record(&record) {
            Ok(()) => Refusal::of(&record),
            Err(error) => Refusal::unrecorded(&record, &error),
        }
    }

    pub fn refuse_for_fault(&self, call: &Call, error: &anyhow::Error) -> Refusal {
        self.refuse(
            call,
            Class::Danger,
            Ending::new(Verdict::Deny, Decider::Gate, "execgate", format!("{error:#}")),
        )
    }

    pub fn record_of(&self, call: &Call, class: Class, ending: Ending) -> Record {
        let session = &call.session;
        Record {
            id: 0,
            time: jiff::Timestamp::now(),
            host: self.host.clone(),
            uid: session.uid,
            agent: session.agent().to_owned(),
            session: session.id.clone(),
            workspace: session
                .scope
                .workspace
                .as_ref()
                .map(|folder| text::from_os(folder).into_owned()),
            cwd: text::from_os(&call.cwd).into_owned(),
            command: call.masked(&call.text()),
            class,
            verdict: ending.verdict,
            decider: ending.decider,
            source: ending.source,
            reason: call.masked(&ending.reason),
            request: ending.request,
            waited_ms: ending.waited.as_millis().try_into().unwrap_or(u32::MAX),
            review: ending
                .review
                .map(|review| ReviewRecord { reason: call.masked(&review.reason), ..review }),
            rules: Vec::new(),
            approved: None,
        }
    }

    /// The rules that `allow-always` would save, unless one would hold a secret.
    pub fn rules_offered(&self, case: &Case) -> Vec<crate::policy::file::RuleSpec> {
        let rules = rules_to_save(&case.policy, &case.analysis, &case.decision);
        let is_clean = rules.iter().all(|rule| case.call.masked(&rule.pattern) == rule.pattern);
        if is_clean { rules } else { Vec::new() }
    }

    /// Runs `work` while the waiter hears heartbeats. `None` if the waiter left first.
    pub fn while_waiting<T>(
        &self,
        waiter: &mut dyn Waiter,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let wait = async {
            let mut work = std::pin::pin!(work);
            loop {
                let done = tokio::time::timeout(HEARTBEAT, &mut work).await.ok();
                let is_there = waiter.tell("");
                if done.is_some() || !is_there {
                    return done.filter(|_| is_there);
                }
            }
        };
        // Keys, hooks and new threads are the daemon's.
        account::as_daemon(|| self.runtime.block_on(wait))
    }
}

/// The program that is not installed, where nothing else keeps the command from running.
/// Asking a person about it would only lead to "command not found".
fn missing_program<'a>(case: &'a Case) -> Option<&'a str> {
    let is_shell_text = case.call.process.is_some()
        && matches!(case.call.subject, Subject::Command(Command::Text { .. }));
    if !is_shell_text || case.decision.verdict.runs() {
        return None;
    }
    let parts = case.analysis.parts.iter().zip(&case.decision.rulings);
    let mut misses =
        parts.filter(|(part, _)| part.class > Class::Read).map(|(part, _)| part).peekable();
    let first = *misses.peek()?;
    let is_missing = |part: &crate::catalog::Part| {
        part.program == Program::Missing && part.class < Class::Danger
    };
    misses.all(is_missing).then(|| first.words.first().map(Word::as_written))?
}

/// The programs of a line with `&`, where all their words are known.
pub(super) fn background_calls(case: &Case) -> Vec<Vec<String>> {
    let Subject::Command(Command::Text { text, .. }) = &case.call.subject else {
        return Vec::new();
    };
    if !text.replace("&&", "").replace(">&", "").replace("&>", "").contains('&') {
        return Vec::new();
    }
    let known = |word: &Word| matches!(word, Word::Known(_)).then(|| word.as_written().to_owned());
    let programs = case
        .analysis
        .parts
        .iter()
        .filter(|part| matches!(part.kind, Kind::Invocation | Kind::Wrapper));
    programs.filter_map(|part| part.words.iter().map(known).collect()).collect()
}
