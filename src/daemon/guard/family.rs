//! Which processes below a guard are approved. One that has been seen so stays so when it loses
//! its parent, and when the daemon restarts.

use nix::sys::signal::kill;
use nix::unistd::Pid;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::os::process::{Process, ProcessId};

const FEWEST_TO_SWEEP: usize = 1024;

pub struct Family {
    supervisor: i32,
    approved: Mutex<Approved>,
}

#[derive(Default)]
struct Approved {
    /// With the start time from which a child is approved too.
    since: FxHashMap<ProcessId, u64>,
    left_by_last_sweep: usize,
}

impl Family {
    pub fn below(supervisor: ProcessId) -> Family {
        Family { supervisor: supervisor.pid, approved: Mutex::default() }
    }

    /// If the process is approved: the start time from which its children are.
    pub fn approved_since(&self, process: &Process) -> Option<u64> {
        let mut between: Vec<ProcessId> = Vec::new();
        for above in process.lineage() {
            let known = self.approved.lock().since.get(&above.id).copied();
            match (known, between.last()) {
                (Some(since), None) => return Some(since),
                (Some(since), Some(child)) if child.start >= since => {
                    between.into_iter().for_each(|id| self.approve(id, 0));
                    return Some(0);
                }
                _ if above.parent == self.supervisor => break,
                _ => between.push(above.id),
            }
        }
        None
    }

    pub fn approve(&self, process: ProcessId, since: u64) {
        let mut approved = self.approved.lock();
        if approved.since.len() >= FEWEST_TO_SWEEP.max(2 * approved.left_by_last_sweep) {
            let has_ended = |pid| kill(Pid::from_raw(pid), None) == Err(nix::Error::ESRCH);
            approved.since.retain(|process, _| !has_ended(process.pid));
            approved.left_by_last_sweep = approved.since.len();
        }
        approved.since.insert(process, since);
    }
}
