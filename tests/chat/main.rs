//! Approvals in chat: the real daemon and really blocked commands, against fake services.

#[path = "../common/mod.rs"]
mod common;
mod emulator;
mod every_service;
mod fake;
mod one_service;

use std::process::Child;

use common::*;
use fake::{Fake, Kind};
use serde_json::Value;

/// A command that is held, and that leaves a trace each time it runs.
const APPEND: &str = "echo ran >> ~/runs";

fn gate_with(kind: Kind) -> (Fake, Gate) {
    let (fake, gate) = (Fake::start(kind), Gate::new());
    gate.configure(&fake.table(&gate));
    (fake, gate)
}

/// Starts a command, and gives it and its request's id.
fn hold(gate: &Gate, text: &str) -> (Child, String) {
    let known = gate.pending();
    let command = gate.run_shell(text).spawn().unwrap();
    let request = wait_for("a request", || {
        gate.pending().into_iter().find(|request| !known.contains(request))
    });
    (command, request["id"].as_str().unwrap().to_owned())
}

/// Waits until `status` says `detail` of the channel.
#[track_caller]
fn health(gate: &Gate, kind: Kind, detail: &str) -> Value {
    wait_for(detail, || {
        let lines = gate.status()["daemon"]["health"].as_array()?.clone();
        lines.into_iter().find(|line| {
            line["name"] == kind.to_string() && line["detail"].as_str().unwrap().contains(detail)
        })
    })
}

fn assert_no_token(text: &str) {
    for token in [fake::TELEGRAM_TOKEN, fake::BOT_TOKEN, fake::APP_TOKEN] {
        assert!(!text.contains(token), "{text}");
    }
}

/// Waits until the daemon has noted, or no longer notes, a message that shows this request as open.
#[track_caller]
fn wait_for_ledger(gate: &Gate, kind: Kind, id: &str, is_noted: bool) {
    let ledger = format!(".local/state/execgate/{kind}-messages.json");
    wait_for("the ledger", || (gate.read(&ledger).contains(id) == is_noted).then_some(()));
}
