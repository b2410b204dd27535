//! The reviewer's place in the pipeline.

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::case::Case;
use super::session::Session;
use super::{Gate, Health};
use crate::policy::Policy;
use crate::store::log::ReviewRecord;

#[derive(Default)]
pub struct Reviews {
    /// By session id.
    agent_models: RwLock<FxHashMap<String, String>>,
}

pub struct Reviewed {
    /// Whether the command may run, once. Otherwise it goes to a person, with the record's reason.
    pub allows: bool,
    pub record: ReviewRecord,
}

impl Reviews {
    pub fn health(&self, _gate: &Gate, _policy: &Policy) -> Vec<Health> {
        Vec::new()
    }
}

impl Gate {
    /// Notes the model that an agent says it uses. The first name of a session holds.
    pub fn note_agent_model(&self, session: &Session, model: &str) {
        let models = &self.reviews.agent_models;
        if !models.read().contains_key(&session.id) {
            models.write().insert(session.id.clone(), model.to_owned());
        }
    }

    pub async fn review(&self, _case: &Case<'_>) -> Reviewed {
        let reason = "no model is configured".to_owned();
        Reviewed {
            allows: false,
            record: ReviewRecord {
                verdict: "error".to_owned(),
                reason,
                ..Default::default()
            },
        }
    }
}
