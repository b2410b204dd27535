//! Held commands and the answers to them.

mod common;

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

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
    assert_eq!((&record["verdict"], &record["decider"]), (&"allow".into(), &"person".into()));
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

#[test]
fn a_denied_command_does_not_run_and_the_first_answer_stands() {
    let gate = Gate::new();
    let _approver = gate.attach_approver();
    let command = gate.gateway().sh("touch ~/x").spawn().unwrap();
    let id = gate.wait_for_request();
    gate.operate(["deny", &id]);
    let refusal = command.finish().exited(REFUSED).said("a person denied it");
    assert_eq!(refusal.stdout(), "");
    gate.execgate(["approve", &id]).finish().exited(1).said("denied by");
    gate.execgate(["approve", "zz"]).finish().exited(1).said("no request");
    assert!(!gate.has("x"));
}

#[test]
fn identical_commands_share_a_prompt_and_one_approval_runs_one_of_them() {
    let gate = Gate::new();
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    let commands = [(); 2].map(|()| waiting(agent.sh("echo ran >> ~/runs")));
    let [request] = &gate.pending()[..] else { panic!("expected one request") };
    gate.operate(["approve", request["id"].as_str().unwrap()]);
    gate.operate(["deny", &gate.wait_for_request()]);
    let mut statuses = commands.map(|command| command.finish().0.status.code().unwrap());
    statuses.sort();
    assert_eq!((statuses, gate.read("runs").as_str()), ([0, REFUSED], "ran\n"));
}

#[test]
fn an_approval_covers_no_other_command_folder_or_session() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent.sh("touch ~/x").finish().exited(HELD);
    gate.operate(["approve", &gate.wait_for_request()]);
    agent.sh("touch ~/x ~/y").finish().exited(HELD);
    agent.sh("touch ~/x").current_dir(&gate.bin).finish().exited(HELD);
    gate.run_shell("touch ~/x").finish().exited(HELD);
    assert!(!gate.has("x"));
    agent.sh("touch ~/x").finish().succeeded();
}

#[test]
fn a_script_binary_or_folder_that_changed_during_the_wait_is_rejected() {
    let gate = Gate::with_config("[tools.exec]\npath = [\"~/first\", \"~/bin\"]");
    let (before, after) = ("#!/bin/sh\necho before\n", "#!/bin/sh\necho after!\n");
    gate.script("project/sub/job.sh", before);
    gate.script("bin/tool", before);
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    let sub = gate.project.join("sub");
    let changes: [(&str, &dyn Fn()); 4] = [
        ("sh job.sh", &|| drop(gate.script("project/sub/job.sh", after))),
        ("tool", &|| drop(gate.script("bin/tool", after))),
        ("tool", &|| drop(gate.script("first/tool", after))),
        ("tool", &|| {
            std::fs::rename(&sub, gate.project.join("old"))
                .and_then(|()| std::fs::create_dir(&sub))
                .unwrap()
        }),
    ];
    for (text, change) in changes {
        let mut command = agent.sh(text);
        command.current_dir(&sub);
        let command = waiting(command);
        change();
        gate.operate(["approve", &gate.wait_for_request()]);
        assert_eq!(command.finish().exited(REFUSED).said("changed").stdout(), "");
    }
}

#[test]
fn a_deny_rule_added_during_the_wait_still_holds() {
    let gate = Gate::new();
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    let command = waiting(agent.sh("touch ~/x"));
    gate.operate(["rules", "add", "deny", "touch *"]);
    gate.operate(["approve", &gate.wait_for_request()]);
    command.finish().exited(REFUSED);
    assert!(!gate.has("x"));
}

#[test]
fn a_fallback_that_was_tightened_during_the_wait_runs_nothing() {
    let gate = Gate::with_config("tools.exec.ask_fallback = 'full'");
    let (agent, approver) = (gate.gateway(), gate.attach_approver());
    let command = waiting(agent.sh("touch ~/x"));
    gate.configure("tools.exec.ask_fallback = 'deny'");
    drop(approver);
    command.finish().exited(REFUSED);
    assert!(!gate.has("x"));
}

#[test]
fn always_saves_a_narrow_rule_for_the_program_inside_a_wrapper() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent.sh("cd . && timeout 5 mkdir one").finish().exited(HELD);
    assert_eq!(
        gate.pending()[0]["always"],
        serde_json::json!([{ "pattern": "mkdir *", "up_to": "work" }])
    );
    gate.operate(["approve", "--always", &gate.wait_for_request()]);
    agent.sh("mkdir two").finish().succeeded();
    agent.sh("mkdir ~/outside").finish().exited(HELD);
    agent.sh("timeout 5 touch three").finish().exited(HELD);
    gate.operate(["rules", "remove", "mkdir *"]);
    agent.sh("mkdir four").finish().exited(HELD);
}

#[test]
fn every_rule_that_is_offered_lets_its_command_run() {
    let gate = Gate::new();
    gate.script("project/s.py", "#!/usr/bin/env python3\n");
    let agent = gate.gateway();
    for text in [
        "python3 s.py --file a.md",
        "./s.py",
        "ls > listing",
        "touch ~/'a *'",
        "git add . && git push origin main",
        "make test",
    ] {
        agent.sh(text).finish().exited(HELD);
        gate.operate(["approve", "--always", &gate.wait_for_request()]);
        assert_eq!(gate.check(text)["verdict"], "allow", "{text}");
    }
    assert_eq!(gate.check("python3 s.py --file b.md")["verdict"], "allow");
    for text in
        ["python3 other.py", "ls > other", "touch ~/'a b'", "git push other main", "make install"]
    {
        assert_eq!(gate.check(text)["verdict"], "ask", "{text}");
    }
}

#[test]
fn always_is_not_offered_for_shells_inline_code_or_danger() {
    let gate = Gate::new();
    gate.write("project/job.sh", "true\n");
    gate.write("project/.env", "A=1\n");
    let agent = gate.gateway();
    for text in ["bash job.sh", "python3 -c 'print(1)'", "cat .env"] {
        agent.sh(text).finish().exited(HELD);
        gate.execgate(["approve", "--always", &gate.wait_for_request()])
            .finish()
            .exited(1)
            .said("only be allowed once");
    }
}

#[test]
fn a_saved_rule_can_expire() {
    let gate = Gate::new();
    gate.gateway().sh("mkdir one").finish().exited(HELD);
    assert!(
        gate.operate(["approve", "--always", "--for", "2s", &gate.wait_for_request()])
            .contains("until")
    );
    wait_for("the rule's end", || (gate.check("mkdir two")["verdict"] == "ask").then_some(()));
}

#[test]
fn a_wait_runs_out_but_its_request_stays_open_until_it_expires() {
    let gate = Gate::with_config("[tools.exec]\nwait_seconds = 1");
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    agent.sh("touch ~/x").finish().exited(HELD).said("waiting for approval");
    assert_eq!(gate.pending().len(), 1);
    gate.configure("[tools.exec]\nexpire_seconds = 1");
    agent.sh("touch ~/y").finish().exited(REFUSED).said("expired");
}

#[test]
fn a_request_outlives_its_waiter_and_the_daemon() {
    let gate = Gate::new();
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    drop(Background(waiting(agent.sh("touch ~/abandoned"))));
    let patient = waiting(agent.sh("touch ~/patient"));
    gate.kill_daemon();
    gate.operate(["daemon", "start"]);
    for request in gate.pending() {
        gate.operate(["approve", request["id"].as_str().unwrap()]);
    }
    patient.finish().succeeded();
    assert!(!gate.has("abandoned"));
    agent.sh("touch ~/abandoned").finish().succeeded();
}

#[test]
fn children_of_an_approved_command_get_only_the_deny_rules() {
    let gate =
        Gate::with_config("[tools.exec.rules]\nallow = [\"make *\"]\ndeny = [\"mkdir forbidden\"]");
    gate.write("project/Makefile", "all:\n\ttouch ../made\n\tname=forbid; mkdir $${name}den\n");
    gate.gateway().sh("make").finish().exited(2).said("matches the deny rule `mkdir forbidden`");
    assert!(gate.has("made") && !gate.has("project/forbidden") && gate.pending().is_empty());
}

#[test]
fn a_background_job_of_an_approved_line_is_not_asked_about_again() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let text = "(sleep 0.2; touch ~/late) &";
    agent.sh(text).finish().exited(HELD);
    gate.operate(["approve", &gate.wait_for_request()]);
    assert_eq!(agent.sh(text).finish().succeeded().stderr(), "");
    assert!(gate.has("late"));
}

#[test]
fn a_process_that_was_there_before_the_approved_command_is_not_its_child() {
    let gate = Gate::new();
    let text = "(sleep 0.3; touch ~/x; echo done > ~/project/done) & exec sleep 1";
    gate.execgate(["run", "--", "/bin/sh", "-c", text]).finish().said("held for approval");
    assert!(gate.has("project/done") && !gate.has("x"));
}

#[test]
fn an_interactive_shell_earns_no_blanket_approval() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let typed =
        std::fs::File::open(gate.write("typed", "wc -l notes.txt\ntouch ~/x\nexit\n")).unwrap();
    let mut terminal = gate.command("/usr/bin/script");
    terminal
        .args(["-qc", "exec bash --norc", "/dev/null"])
        .env("PATH", &agent.path)
        .env("SHELL", "/bin/sh");
    let screen = terminal.stdin(typed).finish().stdout();
    assert!(
        screen.contains("2 notes.txt") && screen.contains("held for approval") && !gate.has("x"),
        "{screen}"
    );
}

#[test]
fn watch_shows_the_whole_request_safely_and_answers_it() {
    let gate = Gate::new();
    let screen = gate.home.join("screen");
    let mut terminal = gate.command("script");
    terminal
        .args(["-qfc", &format!("exec {EXECGATE} watch")])
        .arg(&screen)
        .env("TERM", "xterm")
        .stdin(Stdio::piped());
    let mut watch = Background(terminal.stdout(Stdio::null()).spawn().unwrap());
    let shows = |text: &str| wait_for(text, || gate.read("screen").contains(text).then_some(()));
    shows("Waiting for requests");
    let answered_elsewhere = gate.gateway().sh("touch ~/x").spawn().unwrap();
    shows("touch ~/x");
    gate.operate(["deny", &gate.wait_for_request()]);
    answered_elsewhere.finish().exited(REFUSED);
    shows("denied by");
    let command =
        gate.gateway_with(["--agent", "helper"]).sh("mkdir 'a\u{200b}\r\x1b[2Jb'").spawn().unwrap();
    for text in [
        r"a\u{200b}\r\u{1b}[2Jb",
        gate.project.to_str().unwrap(),
        "helper",
        "mkdir *",
        "Allow always",
    ] {
        shows(text);
    }
    wait_for("the menu", || (gate.read("screen").matches("Run it?").count() == 2).then_some(()));
    assert!(!gate.read("screen").contains("\x1b[2Jb"));
    watch.0.stdin.as_mut().unwrap().write_all(b"\r").unwrap();
    command.finish().succeeded();
}

/// Starts a command and returns once it waits for an answer.
fn waiting(mut command: Command) -> Child {
    let mut child = command.spawn().unwrap();
    let mut notice = [0; 17];
    child.stderr.as_mut().unwrap().read_exact(&mut notice).unwrap();
    assert_eq!(&notice, b"execgate: waiting");
    child
}
