//! Held commands and the answers to them.

mod common;

use common::*;

#[test]
fn a_waiting_command_runs_once_it_is_approved() {
    let gate = Gate::new();
    let _approver = gate.attach_approver();
    let command = gate.run_shell("touch ~/x").spawn().unwrap();
    let id = gate.wait_for_request();
    assert!(!gate.has("x"));
    gate.operate(["approve", &id[..4]]);
    command.finish().succeeded();
    assert!(gate.has("x"));
    let record = gate.log().pop().unwrap();
    assert_eq!(
        (&record["verdict"], &record["decider"]),
        (&"allow".into(), &"person".into())
    );
}

#[test]
fn a_late_approval_runs_nothing_by_itself_and_covers_one_retry() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let append = || agent.sh("echo ran >> ~/runs").finish();
    append().exited(HELD).said("execgate approve");
    gate.operate(["approve", &gate.wait_for_request()]);
    assert!(!gate.has("runs"));
    append().succeeded();
    append().exited(HELD);
    assert_eq!(gate.read("runs"), "ran\n");
}
