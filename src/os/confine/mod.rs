//! Confinement with bubblewrap.
//!
//! The daemon writes a [`Plan`], and the shim carries it out as the agent's user:
//!
//! ```text
//! execgate-shim confine PLAN -- COMMAND    `launcher`: stands in for the command
//! └─ bwrap                                 namespaces, and the mounts that give access
//!    └─ execgate-shim confine-init FD      `init`: covers, Landlock, seccomp, process 1
//!       └─ COMMAND
//! ```
//!
//! The shim compiles this module by itself, so it uses only `wire` and `text::is_secret_name`.

mod plan;
pub use plan::{Access, Plan, Reach, Sockets};

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod capabilities;
#[cfg(target_os = "linux")]
mod cover;
#[cfg(target_os = "linux")]
pub mod init;
#[cfg(target_os = "linux")]
pub mod launcher;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod redact;
#[cfg(target_os = "linux")]
mod restrict;
#[cfg(target_os = "linux")]
mod variables;
#[cfg(target_os = "linux")]
mod watch;

/// The shim's first argument when it is the launcher.
pub const LAUNCHER: &str = "confine";
/// The shim's first argument when it is the first process inside.
pub const INIT: &str = "confine-init";
/// Set inside. It improves messages and decides nothing.
pub const MARK: &str = "EXECGATE_CONFINED";

/// Whether the kernel can tell a confined command's own Unix sockets from the host's.
pub fn tells_sockets_apart() -> bool {
    #[cfg(target_os = "linux")]
    return restrict::Landlock::of_this_kernel().scopes_sockets();
    #[cfg(not(target_os = "linux"))]
    false
}
