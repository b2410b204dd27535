//! The reviewer's place in the pipeline.

mod packet;

use std::time::Duration;

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::case::Case;
use super::session::Session;
use super::{Gate, Health};
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::os::process::Process;
use crate::policy::file::Host;
use crate::policy::settings::reviewer::Model;
use crate::policy::{Mode, Policy};
use crate::review::{Packet, Reviewed, Reviewer, Target, Unusable, rephrasing};

#[derive(Default)]
pub struct Reviews {
    reviewer: Reviewer,
    /// By session id. `None` is a model of no known provider.
    agent_models: RwLock<FxHashMap<String, Option<Model>>>,
}

impl Reviews {
    /// A line for each different reviewer of the sessions in auto mode, or else the daemon's own.
    pub fn health(&self, gate: &Gate, policy: &Policy) -> Vec<Health> {
        let mut lines = Vec::new();
        for session in gate.sessions.all() {
            let policy = gate.policies.current(&session.scope).ok();
            let policy = policy.filter(|policy| policy.mode.value == Mode::Auto);
            if let Some(mut line) = policy
                .and_then(|policy| self.line(&policy, gate.review_target(&policy, Some(&session))))
            {
                line.detail += &format!(" (for {})", session.agent());
                lines.extend(Some(line).filter(|line| !lines.contains(line)));
            }
        }
        if lines.is_empty() {
            lines.extend(self.line(policy, gate.review_target(policy, None)));
        }
        lines
    }

    /// `None` on a node, whose gateway holds the reviewer.
    fn line(&self, policy: &Policy, target: Result<Target, Unusable>) -> Option<Health> {
        let (is_auto, is_set) =
            (policy.mode.value == Mode::Auto, policy.reviewer().model.is_some());
        let (ok, detail, fix) = match target {
            _ if policy.file().tools.exec.host == Some(Host::Node) => return None,
            Err(_) if !is_auto && !is_set => {
                (true, "none; only the auto mode uses one".to_owned(), None)
            }
            Err(Unusable { problem, fix }) => {
                (!is_auto, format!("none, so misses go to a person: {problem}"), Some(fix))
            }
            Ok(target) => {
                let whose = if is_set { "" } else { "the agent's own model, " };
                let failure = self.reviewer.last_failure(&target);
                let note = match &failure {
                    Some(failure) => format!("; the last review failed: {failure}"),
                    None if is_auto => String::new(),
                    None => "; only the auto mode uses it".to_owned(),
                };
                (failure.is_none(), format!("{whose}{target}{note}"), None)
            }
        };
        Some(Health { name: "reviewer".to_owned(), ok, detail, fix })
    }
}

impl Health {
    /// The reviewer that a daemon would have if this process started it.
    pub fn of_reviewer(paths: &Paths, policy: &Policy) -> Option<Health> {
        let target =
            Target::resolve(&policy.reviewer(), None, &[Environment(&environment::own())], paths);
        Reviews::default().line(policy, target)
    }
}

impl Gate {
    /// Notes the model that an agent says it uses. The first name of a session holds.
    pub fn note_agent_model(&self, session: &Session, model: &str) {
        if self.reviews.agent_models.read().contains_key(&session.id) {
            return;
        }
        // Claude Code appends the size of the context, as in `[1m]`.
        let model = model.split('[').next().and_then(|name| name.parse().ok());
        let sessions = self.sessions.all();
        let mut models = self.reviews.agent_models.write();
        models.retain(|id, _| sessions.iter().any(|session| session.id == *id));
        models.entry(session.id.clone()).or_insert(model);
    }

    pub async fn review(&self, case: &Case<'_>) -> Reviewed {
        let packet = crate::os::account::as_caller(|| case.packet(&self.host));
        let session = &case.call.session;
        if let Some(withheld) = self.unless_rephrased(&packet, &session.id) {
            return withheld;
        }
        let review = self.review_packet(&packet, &case.policy, Some(session));
        let patience = case.call.patience.unwrap_or(Duration::MAX);
        tokio::time::timeout(patience, review)
            .await
            .unwrap_or_else(|_| Reviewed::failed("the model took longer than the agent waits"))
    }

    /// Reviews a packet from any host. A session of this host can lend its model and its key.
    pub async fn review_packet(
        &self,
        packet: &Packet,
        policy: &Policy,
        session: Option<&Session>,
    ) -> Reviewed {
        match self.review_target(policy, session) {
            Ok(target) => self.reviews.reviewer.review(packet, &target).await,
            Err(unusable) => Reviewed::failed(unusable.problem),
        }
    }

    /// The outcome, if the session's recent refusals keep this command from the model.
    pub fn unless_rephrased(&self, packet: &Packet, session: &str) -> Option<Reviewed> {
        let since = jiff::Timestamp::now() - rephrasing::MEMORY;
        match self.store.unapproved_requests(session, since) {
            Ok(requests) => {
                rephrasing::objection(&packet.command, &requests).map(Reviewed::withheld)
            }
            Err(error) => {
                Some(Reviewed::failed(format_args!("cannot read earlier requests: {error}")))
            }
        }
    }

    /// A session's key is read from the environment that its first process was started with, so
    /// it is stored nowhere, and no command can exchange it.
    fn review_target(
        &self,
        policy: &Policy,
        session: Option<&Session>,
    ) -> Result<Target, Unusable> {
        // On a shared host, the users choose neither the model nor the account.
        let session = session.filter(|_| !self.paths.system);
        let model =
            session.and_then(|session| self.reviews.agent_models.read().get(&session.id)?.clone());
        let of_session = session.and_then(|session| {
            let root =
                Process::get(session.root.pid).ok().filter(|root| root.id == session.root)?;
            root.environment().ok()
        });
        let (of_session, own) = (of_session.unwrap_or_default(), environment::own());
        let environments = [Environment(&of_session), Environment(&own)];
        Target::resolve(&policy.reviewer(), model.as_ref(), &environments, &self.paths)
    }
}
