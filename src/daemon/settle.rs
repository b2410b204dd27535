//! A command that the policy holds: the reviewer, then a person, then the fallback.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Gate;
use super::case::{Case, Subject};
use super::pipeline::{Ending, HEARTBEAT, Waiter};
use crate::approval::{self, Grant, Raised, Request, State, Stored, Ticket};
use crate::catalog::{Class, Command};
use crate::policy::Verdict;
use crate::store::log::{Decider, ReviewRecord};
use crate::text;

/// How long an approver may be away, as during a restart, before a wait ends.
const ABSENCE: Duration = Duration::from_secs(3);
const MAX_EFFECTS: usize = 12;

impl Gate {
    /// On a yes, `case` has been examined afresh.
    pub fn settle(&self, case: &mut Case, waiter: &mut dyn Waiter) -> Result<Ending> {
        let started = Instant::now();
        let binding = self.binding_of(case);
        if let Some(grant) = self.approvals.claim(&binding)? {
            return Ok(granted(case, grant));
        }
        let mut review = None;
        // What has been passed up to a person is not put to the model again.
        if case.decision.verdict == Verdict::Review && !self.approvals.is_open(&binding)? {
            let Some(reviewed) =
                self.while_waiting(waiter, self.review_here_or_at_gateway(case, &binding))
            else {
                return Ok(Ending::new(
                    Verdict::Deny,
                    Decider::Gate,
                    "execgate",
                    "the agent stopped waiting for the reviewer",
                ));
            };
            if reviewed.allows {
                let ending = Ending::runs(case, Decider::Reviewer, &reviewed.record.model);
                return Ok(Ending {
                    review: Some(reviewed.record),
                    ..self.unless_changed(case, &binding, ending)?
                });
            }
            review = Some(reviewed.record);
        }
        let wait = case.policy.wait().min(case.call.patience.unwrap_or(Duration::MAX));
        let asked = Instant::now();
        let ending = self.ask_person(case, &binding, review.as_ref(), started + wait, waiter)?;
        Ok(Ending { review, waited: asked.elapsed(), ..ending })
    }

    fn ask_person(
        &self,
        case: &mut Case,
        binding: &str,
        review: Option<&ReviewRecord>,
        deadline: Instant,
        waiter: &mut dyn Waiter,
    ) -> Result<Ending> {
        self.refresh_channels();
        let fallback = case.policy.fallback.source.clone();
        if case.decision.fallback_runs && self.approvals.reachable().is_empty() {
            return Ok(Ending::runs(case, Decider::Fallback, &fallback));
        }
        let reason = case.decision.reason.clone();
        let source = case.decision.source.clone();
        let unanswered = |review: Option<&String>| {
            let review = review.map(|review| format!("; reviewer: {review}")).unwrap_or_default();
            Ending::new(Verdict::Ask, Decider::Fallback, &source, format!("{reason}{review}"))
        };
        if waiter.has_own_prompt() && self.approvals.reachable().is_empty() {
            return Ok(unanswered(review.map(|review| &review.reason)));
        }
        loop {
            let mut ticket = match self.approvals.raise(self.request_for(case, binding, review)?)? {
                Raised::Granted(grant) => {
                    return self.unless_changed(case, binding, granted(case, grant));
                }
                Raised::Open(ticket) => ticket,
            };
            let request = Some(ticket.request.id.clone());
            let Some(closed) = self.wait_for_answer(&mut ticket, deadline, waiter) else {
                if case.decision.fallback_runs && waiter.tell("") {
                    let ending = Ending {
                        request: request.clone(),
                        ..Ending::runs(case, Decider::Fallback, &fallback)
                    };
                    // The request must not lead to a second run.
                    let _ = self.approvals.answer(
                        &ticket.request.id,
                        approval::Answer::AllowOnce,
                        "the fallback",
                    );
                    if self.approvals.claim(binding)?.is_some() {
                        return self.unless_changed(case, binding, ending);
                    }
                }
                return Ok(Ending { request, ..unanswered(ticket.request.review.as_ref()) });
            };
            let by = closed.answered_by.as_deref().unwrap_or(&fallback);
            let ending = match closed.state {
                State::Denied => Ending::new(Verdict::Deny, Decider::Person, by, approval::DENIED),
                State::Expired => Ending::new(
                    Verdict::Deny,
                    Decider::Fallback,
                    by,
                    "its request expired unanswered",
                ),
                _ => match self.approvals.claim(binding)? {
                    Some(grant) => return self.unless_changed(case, binding, granted(case, grant)),
                    None => {
                        // An identical command took the one run. A rule that was saved may cover this one.
                        *case = self.examine(case.call)?;
                        match case.decision.verdict {
                            Verdict::Ask | Verdict::Review => continue,
                            verdict => Ending::new(
                                verdict,
                                Decider::Policy,
                                &case.decision.source,
                                &case.decision.reason,
                            ),
                        }
                    }
                },
            };
            return Ok(Ending { request, ..ending });
        }
    }

    /// `None` if nobody can answer, time runs out, or the waiter leaves.
    fn wait_for_answer(
        &self,
        ticket: &mut Ticket,
        deadline: Instant,
        waiter: &mut dyn Waiter,
    ) -> Option<std::sync::Arc<Stored>> {
        let approvers = self.approvals.reachable();
        if !approvers.is_empty() {
            waiter.tell(&format!(
                "execgate: waiting for approval of request {} ({})\n",
                ticket.request.id,
                approvers.join(", ")
            ));
        } else if !ticket.joined || self.started.elapsed() > ABSENCE {
            return None;
        }
        let wait = async {
            let mut last_seen = Instant::now();
            loop {
                let left = deadline.checked_duration_since(Instant::now())?;
                if let Ok(closed) = tokio::time::timeout(left.min(HEARTBEAT), ticket.closed()).await
                {
                    return Some(closed);
                }
                if !self.approvals.reachable().is_empty() {
                    last_seen = Instant::now();
                } else if last_seen.elapsed() >= ABSENCE {
                    return None;
                }
            }
        };
        self.while_waiting(waiter, wait).flatten()
    }

    /// Time has passed since the command was examined, so it is examined again just before exec.
    fn unless_changed(&self, case: &mut Case, binding: &str, ending: Ending) -> Result<Ending> {
        let fresh = self.examine(case.call)?;
        let request = ending.request.clone();
        let needs_person = match ending.decider {
            Decider::Reviewer => fresh.decision.verdict == Verdict::Ask,
            Decider::Fallback => !fresh.decision.fallback_runs && !fresh.decision.verdict.runs(),
            _ => false,
        };
        if fresh.decision.verdict == Verdict::Deny || needs_person {
            return Ok(Ending {
                request,
                ..Ending::new(
                    Verdict::Deny,
                    Decider::Policy,
                    &fresh.decision.source,
                    fresh.decision.reason,
                )
            });
        }
        if self.binding_of(&fresh) != binding {
            let reason =
                "its folder, a program or a script changed after it was put up for approval";
            return Ok(Ending {
                request,
                ..Ending::new(Verdict::Deny, Decider::Gate, "execgate", reason)
            });
        }
        Ok(ending)
    }

    pub fn binding_of(&self, case: &Case) -> String {
        let call = case.call;
        let command = match &call.subject {
            Subject::Command(command) => command.clone(),
            _ => Command::Text { text: call.text().into_owned(), arguments: Vec::new() },
        };
        approval::bind(
            &command,
            &case.analysis,
            &call.cwd,
            &[&self.host, &call.session.id, call.session.agent()],
        )
    }

    fn request_for(
        &self,
        case: &Case,
        binding: &str,
        review: Option<&ReviewRecord>,
    ) -> Result<Request> {
        let (call, created) = (case.call, jiff::Timestamp::now());
        Ok(Request {
            id: approval::new_id()?,
            created,
            expires: created.saturating_add(case.policy.request_expiry())?,
            host: self.host.clone(),
            uid: call.session.uid,
            agent: call.session.agent().to_owned(),
            session: call.session.id.clone(),
            cwd: text::from_os(&call.cwd).into_owned(),
            command: call.masked(&call.text()),
            class: case.decision.class,
            effects: case.effects(),
            reason: call.masked(&case.decision.reason),
            source: case.decision.source.to_string(),
            review: review.map(|review| call.masked(&review.reason)),
            always: self.rules_offered(case),
            binding: binding.to_owned(),
        })
    }
}

impl Case<'_> {
    /// What the parts that are more than reads would do, worst first and masked.
    pub fn effects(&self) -> Vec<String> {
        let mut parts: Vec<_> =
            self.analysis.parts.iter().filter(|part| part.class > Class::Read).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.class));
        let mut effects = Vec::new();
        for effect in parts
            .iter()
            .flat_map(|part| &part.effects)
            .map(|effect| self.call.masked(&effect.to_string()))
        {
            if effects.len() == MAX_EFFECTS {
                effects.push("and more".to_owned());
                break;
            }
            if !effects.contains(&effect) {
                effects.push(effect);
            }
        }
        effects
    }
}

fn granted(case: &Case, grant: Grant) -> Ending {
    Ending { request: Some(grant.request), ..Ending::runs(case, Decider::Person, &grant.by) }
}
