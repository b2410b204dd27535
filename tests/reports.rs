//! Faults and wishes that users of OpenClaw's exec approvals have reported, as they apply here.
//! Those about the reviewer and about chat are among the tests of each.

mod common;

use common::*;

fn verdict(gate: &Gate, text: &str) -> String {
    gate.check(text)["verdict"].as_str().unwrap().to_owned()
}

#[test]
fn a_harmless_redirection_or_a_path_like_argument_needs_no_prompt() {
    let gate = Gate::with_config("tools.exec.rules.allow = ['mytool *']");
    gate.write("project/src/a.ts", "");
    for text in [
        "ls 2>/dev/null",
        "mytool 2>&1 >/dev/null",
        "cut -d/ -f1",
        "head -20",
        "rg -n y src/*.ts | tail -40",
    ] {
        assert_eq!(verdict(&gate, text), "allow", "{text}");
    }
}

#[test]
fn what_cannot_be_analysed_is_asked_about_with_a_remedy() {
    let gate = Gate::new();
    gate.gateway().sh("$(cat notes.txt) --help").finish().exited(HELD).said("execgate approve");
}

#[test]
fn a_rule_matches_by_bare_name_and_by_a_path_that_is_a_link() {
    let gate = Gate::new();
    let link = gate.bin.join("mytool");
    std::os::unix::fs::symlink(gate.script("lib/multicall", "#!/bin/sh\n"), &link).unwrap();
    for program in ["mytool", link.to_str().unwrap()] {
        gate.configure(&format!("tools.exec.rules.allow = ['{program} *']"));
        assert_eq!(verdict(&gate, "mytool -u"), "allow", "{program}");
    }
}

#[test]
fn always_covers_other_arguments_also_after_a_builtin_and_can_expire() {
    let gate = Gate::new();
    gate.write("project/sub/s.py", "");
    gate.gateway().sh("cd sub && python3 s.py --content-file a.md").finish().exited(HELD);
    gate.operate(["approve", "--always", "--for", "1h", &gate.wait_for_request()]);
    assert_eq!(verdict(&gate, "cd sub && python3 s.py --content-file b.md"), "allow");
    assert!(gate.listing(["rules", "--json"])[0]["expires"].is_string());
}

#[test]
fn trust_is_never_saved_for_a_wrapper() {
    let gate = Gate::new();
    gate.gateway().sh("nice mkdir d").finish().exited(HELD);
    gate.operate(["approve", "--always", &gate.wait_for_request()]);
    assert_eq!([verdict(&gate, "nice mkdir e"), verdict(&gate, "nice touch e")], ["allow", "ask"]);
}

#[test]
fn a_variable_is_no_literal_value() {
    assert_eq!(verdict(&Gate::new(), "head -n $N"), "ask");
}

#[test]
fn everything_of_a_tool_except_one_subcommand_can_be_allowed() {
    let gate =
        Gate::with_config("[tools.exec.rules]\nallow = ['gog *']\nask = ['gog gmail send *']");
    assert_eq!(
        [verdict(&gate, "gog gmail list"), verdict(&gate, "gog gmail send x")],
        ["allow", "ask"]
    );
}

#[test]
fn an_agent_that_tries_to_widen_its_policy_is_refused_and_logged() {
    let gate = Gate::new();
    gate.gateway().sh("execgate config set tools.exec.mode full").finish().exited(REFUSED);
    assert_eq!(gate.log()[0]["source"], "shipped deny rule change-gate");
}

#[test]
fn a_stricter_layer_names_itself() {
    let gate = Gate::with_config("tools.exec.mode = 'full'");
    gate.write(".config/execgate/host.toml", "tools.exec.mode = 'allowlist'");
    gate.gateway().sh("touch x").finish().exited(REFUSED).said("host.toml:1");
}

#[test]
fn a_start_up_that_reorders_path_does_not_open_the_gate() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent
        .sh("touch ~/x")
        .env("PATH", format!("{SYSTEM_PATH}:{}", agent.path))
        .finish()
        .exited(HELD);
}

#[test]
fn a_fresh_request_can_be_answered_by_a_short_id_after_a_restart() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent.sh("touch ~/x").finish().exited(HELD);
    let id = gate.wait_for_request();
    gate.kill_daemon();
    gate.operate(["approve", &id[..3].to_uppercase()]);
    agent.sh("touch ~/x").finish().succeeded();
}

#[test]
fn hidden_characters_are_shown_in_every_listing() {
    let gate = Gate::new();
    let refusal = gate.gateway().sh("touch ~/a\u{200b}\rb").finish().exited(HELD).stderr();
    for shown in [
        refusal,
        gate.operate(["pending"]),
        gate.operate(["log"]),
        gate.operate(["check", "touch ~/a\u{200b}\rb"]),
    ] {
        assert!(shown.contains(r"a\u{200b}\rb") && !shown.contains(['\u{200b}', '\r']), "{shown}");
    }
}
