//! The whole hook process beside its peers, on one event from Claude Code.
//!
//! `cargo bench --bench hook [-- PATH/cc-toolgate PATH/rippy]`; without paths they come from `PATH`.

mod common;

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use common::{Finish, installed_gate, medians, report};
use serde_json::{Value, json};

const ROUNDS: usize = 2000;
const COMMAND: &str = "git log --oneline | head -20 && ls -la src | grep -c rs";
/// Each peer's program, its arguments, and how many times as fast execgate means to be.
const PEERS: [(&str, &[&str], f64); 2] =
    [("cc-toolgate", &[], 1.7), ("rippy", &["--mode", "claude"], 3.5)];

fn main() {
    let gate = installed_gate("");
    let event = json!({
        "session_id": "bench",
        "transcript_path": "/dev/null",
        "cwd": gate.project,
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": COMMAND},
        "tool_use_id": "call",
    });
    let event = gate.write("event.json", event.to_string());
    let mut own = gate.command(gate.home.join(".local/bin/execgate-shim"));
    own.args(["hook", "claude", "--state"]).arg(gate.state());
    let peers = PEERS.map(|(name, arguments, _)| {
        let mut peer = gate.command(find(name));
        peer.args(arguments);
        peer
    });
    let job = |mut hook: Command| {
        let event = &event;
        let reply = hook.stdin(File::open(event).unwrap()).finish().succeeded().stdout();
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "allow", "{hook:?}");
        hook.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
        move || assert!(hook.stdin(File::open(event).unwrap()).status().unwrap().success())
    };
    let [mut toolgate, mut rippy] = peers.map(job);
    let times = medians(ROUNDS, &mut [&mut job(own), &mut toolgate, &mut rippy]);
    report("execgate-shim hook claude", times[0], times[0]);
    for ((name, _, target), time) in PEERS.iter().zip(&times[1..]) {
        report(&format!("{name} (target {target}x)"), *time, times[0]);
    }
}

fn find(name: &str) -> PathBuf {
    let given = std::env::args_os().map(PathBuf::from).find(|path| path.ends_with(name));
    let found = given.map_or_else(|| which::which(name).ok(), |path| path.canonicalize().ok());
    found.unwrap_or_else(|| {
        panic!("no {name}; run `cargo install cc-toolgate@0.6.3 rippy-cli@0.2.6`")
    })
}
