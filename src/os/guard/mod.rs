//! The kernel's side of the guard: a seccomp notification on every exec, and the process that
//! waits in one.

#![cfg(target_os = "linux")]

mod caller;
mod filter;
mod handle;
mod listener;
mod memory;

pub use caller::{Caller, Target};
pub use handle::Handle;
pub use listener::{Listener, Notification, check_support};
