//! The man pages say what the commands' help says.

mod common;

use common::*;

#[test]
fn the_man_pages_are_up_to_date() {
    let gate = Gate::new();
    gate.operate(["generate", "man", "man"]);
    let kept = concat!(env!("CARGO_MANIFEST_DIR"), "/man");
    let difference =
        gate.command("diff").args(["-ru", "--exclude=*.5", kept, "man"]).finish().stdout();
    assert_eq!(difference, "", "run `cargo run -- generate man man`");
}
