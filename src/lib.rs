//! execgate stands between an AI agent and the host's shell.
//!
//! The library exists for the `execgate` executable, its tests and its benchmarks.
//! `docs/architecture.md` shows how the modules fit together.

pub mod catalog;
pub mod shell;
pub mod text;
