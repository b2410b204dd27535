//! `execgate doctor` names each cause, with its fix.

mod common;

use common::*;

#[track_caller]
fn assert_problem(gate: &Gate, check: &str, cause: &str) {
    let said = gate.execgate(["doctor", "--json"]).finish().exited(1).stdout();
    let mut findings =
        said.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let found = findings.find(|finding| finding["level"] == "problem" && finding["check"] == check);
    assert!(
        found
            .is_some_and(|found| found["detail"].as_str().unwrap().contains(cause)
                && found["fix"].is_string()),
        "{said}"
    );
}

#[test]
fn a_sound_gate_has_no_problem_and_every_probe_arrives() {
    let gate = Gate::new();
    gate.operate(["setup", "claude"]);
    let findings = gate.listing(["doctor", "--json"]);
    let arrived = findings
        .iter()
        .filter(|finding| finding["detail"].as_str().unwrap().contains("probe reached"));
    let ways: Vec<_> = arrived.map(|finding| finding["check"].as_str().unwrap()).collect();
    assert_eq!(ways, ["program shim", "shell shim", "guard", "claude"]);
}

#[test]
fn probes_leave_no_request_behind() {
    let gate = Gate::with_config("tools.exec.ask = 'always'");
    let _approver = gate.attach_approver();
    assert!(gate.operate(["doctor"]).contains("even reads wait"));
    assert!(gate.pending().is_empty());
}

#[test]
fn it_names_what_in_the_policy_stops_exec() {
    let gate = Gate::new();
    for (config, check, cause) in [
        ("tools.profile = 'messaging'", "tools", "`messaging` profile"),
        ("tools.deny = ['group:runtime']", "tools", "group:runtime"),
        ("agents.bot.tools.profile = 'minimal'", "tools", "for bot"),
        ("tools.exec.security = 'deny'", "mode", "security is \"deny\""),
        ("tools.exec.mode = 'auto'", "reviewer", ""),
        ("tools.exec.mdoe = 'auto'", "policy", "config.toml:1"),
    ] {
        gate.configure(config);
        assert_problem(&gate, check, cause);
    }
}

#[test]
fn it_names_the_stricter_layer() {
    let gate = Gate::with_config("tools.exec.mode = 'full'");
    gate.write(".config/execgate/host.toml", "tools.exec.mode = 'ask'");
    assert!(gate.operate(["doctor"]).contains("host.toml:1 is stricter than"));
}

#[test]
fn it_names_a_request_that_nobody_can_see() {
    let gate = Gate::new();
    gate.gateway().sh("touch ~/x").finish().exited(HELD);
    assert_problem(&gate, "approvers", "nobody is attached");
}

#[test]
fn it_names_a_program_missing_from_the_gateway_path() {
    let gate = Gate::new();
    gate.script("bin/mytool", "#!/bin/sh\n");
    gate.gateway().sh("mytool").finish().exited(127);
    assert_problem(&gate, "gateway PATH", "mytool is missing");
    gate.configure("tools.exec.path = ['~/bin']");
    gate.operate(["doctor"]);
}

#[test]
fn it_names_a_hook_that_is_not_firing() {
    let gate = Gate::new();
    gate.operate(["setup", "claude"]);
    let settings = gate.read(".claude/settings.json");
    for broken in [
        settings.replacen('{', r#"{"disableAllHooks": true,"#, 1),
        settings.replace(SHIM, "/moved/execgate-shim"),
    ] {
        gate.write(".claude/settings.json", broken);
        assert_problem(&gate, "claude", "not firing");
    }
}
