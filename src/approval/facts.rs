//! What every channel and the log show of a request. The caller makes the text visible and inert.

use super::{Request, State, Stored};
use crate::policy::Verdict;
use crate::store::log::{Decider, Record};

impl Request {
    /// Labelled lines for everything but the id and the command.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = vec![
            ("host", self.host.clone()),
            ("agent", self.agent.clone()),
            ("cwd", self.cwd.clone()),
        ];
        facts.push(("class", self.class.to_string()));
        facts.extend(self.effects.iter().map(|effect| ("effect", effect.clone())));
        facts.push(("held", format!("{} ({})", self.reason, self.source)));
        facts.extend(self.review.iter().map(|reason| ("reviewer", reason.clone())));
        facts.extend(self.always.iter().map(|rule| ("always", rule.to_string())));
        facts
    }

    /// The log's record of a refusal that no waiting command will write.
    pub fn refusal_record(&self, decider: Decider, source: &str, reason: &str) -> Record {
        Record {
            id: 0,
            time: jiff::Timestamp::now(),
            host: self.host.clone(),
            uid: self.uid,
            agent: self.agent.clone(),
            session: self.session.clone(),
            workspace: None,
            cwd: self.cwd.clone(),
            command: self.command.clone(),
            class: self.class,
            verdict: Verdict::Deny,
            decider,
            source: source.to_owned(),
            reason: reason.to_owned(),
            request: Some(self.id.clone()),
            waited_ms: 0,
            review: None,
            rules: self.always.clone(),
            approved: None,
        }
    }
}

impl Stored {
    /// Who decided what.
    pub fn outcome(&self) -> String {
        let by = self.answered_by.as_deref().unwrap_or("nobody");
        match self.state {
            State::Open => "waiting".to_owned(),
            State::AllowedOnce => format!("allowed once by {by}"),
            State::AllowedAlways => format!("always allowed by {by}"),
            State::Used => format!("allowed by {by}"),
            State::Denied => format!("denied by {by}"),
            State::Expired if self.answered_by.is_some() => format!("withdrawn: {by}"),
            State::Expired => "expired".to_owned(),
        }
    }
}
