//! The reviewer's place in the pipeline.

use super::case::Case;
use super::{Gate, Health};
use crate::policy::Policy;
use crate::store::log::ReviewRecord;

#[derive(Default)]
pub struct Reviews {}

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
