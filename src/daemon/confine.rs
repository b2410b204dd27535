//! Running a command in confinement.

use anyhow::Result;

use super::case::Case;
use super::{Gate, Health};
use crate::policy::Policy;
use crate::wire::{Exec, Launch};

pub fn is_available(policy: &Policy) -> bool {
    health(policy).ok
}

/// Whether confinement works on this host, and the remedy if not. Needs no daemon.
pub fn health(_policy: &Policy) -> Health {
    Health {
        name: "confinement".to_owned(),
        ok: false,
        detail: "unavailable".to_owned(),
        fix: None,
    }
}

impl Gate {
    /// `launch`, changed to confine the command and hide files as the decision says.
    pub fn confine(&self, case: &Case, _exec: &Exec, launch: Launch) -> Result<Launch> {
        anyhow::ensure!(
            !case.decision.confined && case.decision.hidden.is_empty(),
            "it cannot be confined"
        );
        Ok(launch)
    }
}
