//! `execgate-sh`: the shim under the name that `SHELL` can point to. It stands in for bash.

#![no_main]

mod ask;
mod entry;
mod hook;
mod real;
#[path = "../src/wire/mod.rs"]
#[allow(dead_code, reason = "the daemon uses the rest")]
mod wire;
