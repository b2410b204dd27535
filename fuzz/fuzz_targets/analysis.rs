//! No text makes the analysis panic or hang, and a command before it never lowers its class.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the main package uses the rest")]

extern crate self as execgate;

#[path = "../../src"]
mod sources {
    pub mod catalog;
    pub mod shell;
    pub mod text;
}
#[path = "../../tests/sample/mod.rs"]
mod sample;

use sources::{catalog, shell, text};

thread_local! {
    static SAMPLE: sample::Sample = sample::Sample::new();
}

fn class(text: &str) -> catalog::Class {
    let analysis = SAMPLE.with(|sample| sample.analyze(text));
    analysis.map_or(catalog::Class::Danger, |analysis| analysis.class())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = text::from_bytes(bytes);
    let alone = class(&text);
    assert!(class(&format!("true\n{text}")) >= alone);
});
