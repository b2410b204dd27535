//! Which processes below a guard are approved. One that has been seen so stays so when it loses
//! its parent, and when the daemon restarts.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::os::guard::Handle;
use crate::os::process::{Process, ProcessId};

/// Past 64 descriptors the kernel enlarges the process's table, which takes milliseconds.
const FEWEST_TO_SWEEP: usize = 32;

pub struct Family {
    supervisor: i32,
    approved: Mutex<Approved>,
}

#[derive(Default)]
struct Approved {
    /// By pid, with the start time from which a child is approved too.
    members: FxHashMap<i32, (Handle, u64)>,
    left_by_last_sweep: usize,
}

impl Family {
    pub fn below(supervisor: ProcessId) -> Family {
        Family { supervisor: supervisor.pid, approved: Mutex::default() }
    }

    /// True for a member, and for the child of one whose children all count. That covers most of
    /// a build, at far less cost than [`Family::approved_since`].
    pub fn plainly_includes(&self, pid: i32) -> bool {
        if self.known(pid).is_some() {
            return true;
        }
        let child = Handle::with_parent(pid).ok();
        let child = child.filter(|&(_, parent)| self.known(parent) == Some(0));
        child.map(|(handle, _)| self.add(pid, handle, 0)).is_some()
    }

    /// If the process is approved: the start time from which its children are.
    pub fn approved_since(&self, pid: i32) -> Option<u64> {
        self.known(pid).or_else(|| self.search_above(&Process::get(pid).ok()?))
    }

    fn search_above(&self, process: &Process) -> Option<u64> {
        let mut between: Vec<ProcessId> = Vec::new();
        for above in process.lineage() {
            match (self.known(above.id.pid), between.last()) {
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
        // The pid is the process's own if it outlives the making of the handle.
        let by_id = Handle::Id(process);
        let handle = Handle::with_parent(process.pid).ok().filter(|_| by_id.is_alive());
        self.add(process.pid, handle.map_or(by_id, |(handle, _)| handle), since);
    }

    fn known(&self, pid: i32) -> Option<u64> {
        let approved = self.approved.lock();
        let (handle, since) = approved.members.get(&pid)?;
        handle.is_alive().then_some(*since)
    }

    fn add(&self, pid: i32, handle: Handle, since: u64) {
        let mut approved = self.approved.lock();
        if approved.members.len() >= FEWEST_TO_SWEEP.max(2 * approved.left_by_last_sweep) {
            approved.members.retain(|_, (handle, _)| handle.is_alive());
            approved.left_by_last_sweep = approved.members.len();
        }
        approved.members.insert(pid, (handle, since));
    }
}
