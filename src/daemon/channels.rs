//! The daemon's side of the channels.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Gate, Health};
use crate::policy::Policy;

#[derive(Default)]
pub struct Channels {}

/// What an operator's command can ask.
#[derive(Debug, Serialize, Deserialize)]
pub enum ChannelsControl {}

impl Channels {
    /// Called at start and every second, to start, stop or restart what the policy names.
    pub fn follow(&self, _gate: &Arc<Gate>, _policy: &Policy) {}

    pub fn health(&self) -> Vec<Health> {
        Vec::new()
    }

    pub fn control(
        &self,
        _gate: &Arc<Gate>,
        control: ChannelsControl,
    ) -> Result<serde_json::Value> {
        match control {}
    }
}
