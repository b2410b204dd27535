//! The tools that the build script compiled.

use std::sync::OnceLock;

use super::entry::Entry;
use super::pattern;

include!(concat!(env!("OUT_DIR"), "/tools.rs"));

static ENCODED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tools.bin"));
static DECODED: [OnceLock<Box<Entry>>; COUNT] = [const { OnceLock::new() }; COUNT];

pub fn tool(name: &str) -> Option<&'static Entry> {
    let index = match NAMES.binary_search_by_key(&name, |&(name, _)| name) {
        Ok(at) => NAMES[at].1,
        Err(_) => pattern::best(PATTERNS.iter().copied(), name)?,
    };
    Some(DECODED[index].get_or_init(|| {
        postcard::from_bytes(&ENCODED[STARTS[index]..]).expect("the build script encoded this type")
    }))
}
