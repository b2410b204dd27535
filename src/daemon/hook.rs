//! An agent's pre-tool hook.

use super::Gate;
use super::pipeline::Waiter;
use crate::os::process::Peer;
use crate::wire::{HOOK_BLOCKS, Hook, Reply};

#[derive(Default)]
pub struct Hooks {}

impl Gate {
    pub fn serve_hook(&self, _peer: &Peer, hook: &Hook, _waiter: &mut dyn Waiter) -> Reply {
        let _ = &self.hooks;
        Reply::failure(HOOK_BLOCKS, format_args!("unknown agent {:?}", hook.agent))
    }
}
