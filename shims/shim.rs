//! `execgate-shim`: the thin executable that stands in for shells, programs and hooks.
//!
//! It holds no policy. It asks the daemon, then becomes the real binary or says why not.

// Rust's own start-up code ignores SIGPIPE and opens closed descriptors, and the real binary
// would inherit both.
#![no_main]

mod ask;
mod entry;
mod hook;
mod real;
#[path = "../src/wire/mod.rs"]
#[allow(dead_code, reason = "the daemon uses the rest")]
mod wire;
