//! `execgate-sh`: the shim under the name that `SHELL` can point to. It stands in for bash.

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
