//! The guard: every exec below `execgate run` is judged, whether or not it goes through a shim.
//!
//! The supervisor that `run` starts hears each exec ([`Guard`]). It knows which processes are
//! approved and gives their children the second look by itself. For everything else it asks the
//! daemon, which decides as it does for a shim.

#[cfg(target_os = "linux")]
mod family;
#[cfg(target_os = "linux")]
mod link;
mod promises;
#[cfg(target_os = "linux")]
mod second_look;
mod serve;
#[cfg(target_os = "linux")]
mod supervisor;

use borsh::{BorshDeserialize, BorshSerialize};

pub use promises::Promises;
#[cfg(target_os = "linux")]
pub use supervisor::Guard;

use crate::wire::Exec;

#[derive(BorshSerialize, BorshDeserialize)]
struct Question {
    pid: i32,
    exec: Exec,
    /// For a process that is approved: the start time from which its children are too.
    approved_since: Option<u64>,
    /// A shim asks for itself. The daemon only has to know how its process stands.
    is_shim: bool,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Answer {
    /// Text for standard error. The supervisor replies whether the exec still waits.
    Waiting(String),
    Run {
        covers_children: bool,
    },
    Refused(String),
}

#[cfg(not(target_os = "linux"))]
pub struct Guard;

#[cfg(not(target_os = "linux"))]
impl Guard {
    pub fn check_support() -> anyhow::Result<()> {
        anyhow::bail!("it needs Linux")
    }

    pub fn start(_: &crate::os::paths::Paths, _: super::session::Session) -> anyhow::Result<()> {
        Guard::check_support()
    }
}
