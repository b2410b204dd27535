//! `execgate-shim`: the thin executable that stands in for shells, programs and hooks.
//!
//! It holds no policy. It asks the daemon, then becomes the real binary or says why not.

// Rust's own start-up code ignores SIGPIPE and opens closed descriptors, and the real binary
// would inherit both.
#![no_main]

mod ask;
#[cfg(target_os = "linux")]
#[path = "../src/os/confine/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the daemon uses the rest")]
#[allow(unsafe_code, reason = "it is part of `os`")]
mod confine;
mod entry;
mod hook;
mod real;
#[path = "../src/text/secret_name.rs"]
#[allow(dead_code, reason = "confinement needs only the names of secrets")]
mod text;
#[path = "../src/wire/mod.rs"]
#[allow(dead_code, reason = "the daemon uses the rest")]
mod wire;
