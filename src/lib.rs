//! execgate stands between an AI agent and the host's shell.
//!
//! The library exists for the `execgate` executable, its tests and its benchmarks.
//! `docs/architecture.md` shows how the modules fit together.

pub mod agents;
pub mod approval;
pub mod catalog;
pub mod channels;
pub mod cli;
pub mod daemon;
pub mod fleet;
pub mod os;
pub mod policy;
pub mod review;
pub mod shell;
pub mod store;
pub mod text;
pub mod wire;
