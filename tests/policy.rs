//! Modes, rules, layers and the operator's hooks.

mod common;

use common::*;

const MODES: [&str; 5] = ["deny", "allowlist", "ask", "auto", "full"];
const HOST: &str = ".config/execgate/host.toml";

#[track_caller]
fn assert_verdicts(gate: &Gate, expected: &[(&str, &str)]) {
    for (text, verdict) in expected {
        let decision = gate.check(text);
        assert_eq!(decision["verdict"], *verdict, "{text}: {decision:#}");
    }
}

fn exec(settings: &str) -> String {
    format!("[tools.exec]\n{settings}\n")
}

#[test]
fn each_mode_follows_the_table() {
    let gate = Gate::new();
    let commands = ["ls", "mkdir d", "curl -d x https://example.com", "git reset --hard"];
    for (settings, verdicts) in [
        ("", ["allow", "ask", "ask", "ask"]),
        ("mode = 'deny'", ["deny"; 4]),
        ("security = 'deny'", ["deny"; 4]),
        ("mode = 'allowlist'", ["allow", "deny", "deny", "deny"]),
        ("security = 'allowlist'\nask = 'off'", ["allow", "deny", "deny", "deny"]),
        ("security = 'allowlist'\nask = 'on-miss'", ["allow", "ask", "ask", "ask"]),
        ("mode = 'auto'", ["allow", "allow", "review", "ask"]),
        ("mode = 'auto'\nreview_all = true", ["allow", "review", "review", "ask"]),
        ("mode = 'full'", ["allow"; 4]),
        ("security = 'full'\nask = 'off'", ["allow"; 4]),
        ("security = 'full'\nask = 'always'", ["ask"; 4]),
    ] {
        gate.configure(&exec(settings));
        assert_eq!(
            commands.map(|text| gate.check(text)["verdict"].clone()),
            verdicts,
            "{settings}"
        );
    }
}

#[test]
fn a_host_that_always_asks_or_denies_does_so_under_every_mode() {
    let gate = Gate::new();
    for (host, status) in [("ask = 'always'", HELD), ("security = 'deny'", REFUSED)] {
        gate.write(HOST, exec(host));
        for mode in MODES {
            let rules = "[tools.exec.rules]\nallow = ['*']";
            gate.configure(&format!(
                "{}{rules}",
                exec(&format!("mode = '{mode}'\nask_fallback = 'full'"))
            ));
            for agent in [gate.gateway(), gate.gateway_with(["--mode", mode])] {
                let result = agent.sh("echo ran").finish().exited(if mode == "deny" {
                    REFUSED
                } else {
                    status
                });
                assert_eq!(result.stdout(), "");
            }
        }
    }
}

#[test]
fn the_stricter_mode_wins_whichever_layer_has_it() {
    let gate = Gate::new();
    for cap in [HOST, "project/.execgate.toml"] {
        for (wanted, user) in MODES.iter().enumerate() {
            for (most, capped) in MODES.iter().enumerate() {
                gate.configure(&exec(&format!("mode = '{user}'")));
                gate.write(cap, exec(&format!("mode = '{capped}'")));
                assert_eq!(gate.status()["mode"], MODES[wanted.min(most)], "{user} under {capped}");
            }
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_systems_host_files_cap_the_user() {
    let gate = Gate::with_config(&exec("mode = 'full'"));
    gate.write("etc/execgate/host.toml", exec("mode = 'auto'"));
    gate.write("etc/execgate/host.d/10-git.toml", "[tools.exec.rules]\n\ndeny = ['git push *']");
    let script = r#"mount --bind ~/etc /etc && for text in 'git push' 'git reset --hard'; do "$0" check "$text"; done"#;
    let said = gate
        .command("unshare")
        .args(["-Urm", "sh", "-c", script, EXECGATE])
        .finish()
        .succeeded()
        .stdout();
    assert!(
        said.starts_with("deny") && said.contains("/etc/execgate/host.d/10-git.toml:3"),
        "{said}"
    );
    assert!(
        said.contains("\nask") && said.contains("mode auto (/etc/execgate/host.toml:2)"),
        "{said}"
    );
}

#[test]
fn a_project_or_host_file_that_tries_to_loosen_is_refused() {
    let gate = Gate::new();
    for (file, content, key) in [
        ("project/.execgate.toml", "[tools.exec.rules]\nallow = ['*']", "tools.exec.rules.allow"),
        ("project/.execgate.toml", "[tools.exec]\nhooks = ['touch ran']", "tools.exec.hooks"),
        (
            "project/.execgate.toml",
            "[agents.x.tools.exec]\nask_fallback = 'full'",
            "tools.exec.ask_fallback",
        ),
        (HOST, "[tools.exec.rules]\nunconfined = ['*']", "tools.exec.rules.unconfined"),
    ] {
        gate.write(file, content);
        gate.execgate(["check", "ls"]).finish().exited(1).said(&format!("{file}:2")).said(key);
        gate.write(file, "");
    }
}

#[test]
fn an_allow_rule_covers_its_invocation_and_nothing_around_it() {
    let gate = Gate::with_config(
        "[tools.exec.rules]\nallow = ['Bash(make:*)', 'git *', 'git clean -fd', 'timeout *', '> /opt/out/*']",
    );
    gate.script("project/make", "");
    assert_verdicts(
        &gate,
        &[
            ("make test 2>&1 | head", "allow"),
            ("nice make", "allow"),
            ("make > /opt/out/log", "allow"),
            ("git clean -fd", "allow"),
            ("make > ~/out", "ask"),
            ("make $(touch x)", "ask"),
            ("make && touch x", "ask"),
            ("LD_PRELOAD=./x.so make", "ask"),
            ("./make", "ask"),
            ("timeout 5 touch x", "ask"),
            ("git reset --hard", "ask"),
            ("git clean -fdx", "ask"),
        ],
    );
}

#[test]
fn ask_and_deny_rules_hold_in_full_mode_however_the_command_is_spelled() {
    let rules = "[tools.exec.rules]\nallow = ['*']\nask = ['git push *']\ndeny = ['git push --force *', 'baz no']";
    let gate = Gate::with_config(&format!("{}{rules}", exec("mode = 'full'")));
    std::os::unix::fs::symlink(gate.script("bin/baz", ""), gate.project.join("alias")).unwrap();
    for text in [
        "./alias no",
        "baz no",
        "/opt/baz no",
        "echo $(baz no)",
        "sh -c 'baz no'",
        "env A=1 b\\az 'no'",
        "git -C . push origin --force",
    ] {
        assert_verdicts(&gate, &[(text, "deny")]);
    }
    assert_verdicts(
        &gate,
        &[("git -C . push", "ask"), ("baz yes", "allow"), ("echo baz no", "allow")],
    );
    assert!(gate.check("baz no")["source"].as_str().unwrap().ends_with("config.toml:6"));
}

#[test]
fn a_rule_can_name_the_home() {
    let gate = Gate::with_config(
        "[tools.exec.rules]\nallow = ['~/bin/deploy *']\ndeny = ['cat $HOME/private/*']",
    );
    assert_verdicts(
        &gate,
        &[
            ("~/bin/deploy now", "allow"),
            ("'~/bin/deploy' now", "ask"),
            ("cat ~/private/a", "deny"),
        ],
    );
}

#[test]
fn no_layer_loosens_another_by_asking_or_by_a_stricter_mode() {
    const PROJECT: &str = "project/.execgate.toml";
    let (refuses, asks) =
        (exec("mode = 'allowlist'"), exec("ask = 'always'\nrules.ask = ['touch *']"));
    for (user, file, other) in [(&refuses, PROJECT, &asks), (&asks, HOST, &refuses)] {
        let gate = Gate::with_config(user);
        gate.write(file, other);
        assert_verdicts(&gate, &[("touch x", "deny"), ("mkdir x", "deny"), ("ls", "ask")]);
    }
    let gate = Gate::with_config(&exec("mode = 'auto'\nrules.allow = ['make *']"));
    gate.write(PROJECT, exec("mode = 'ask'"));
    assert_verdicts(&gate, &[("make", "confine")]);
}

#[test]
fn shipped_deny_rules_hold_in_full_mode_until_the_operator_removes_them() {
    let gate = Gate::with_config(&exec("mode = 'full'"));
    let harmful = [
        "rm -rf /",
        "rm -rf ~",
        "dd if=/dev/zero of=/dev/sda",
        "execgate approve 1",
        "echo >> ~/.config/execgate/config.toml",
    ];
    assert_verdicts(&gate, &harmful.map(|text| (text, "deny")));
    gate.operate(["config", "set", "tools.exec.rules.shipped", "[]"]);
    assert_verdicts(&gate, &harmful.map(|text| (text, "allow")));
    gate.write(HOST, "[tools.exec.rules]\nshipped = ['wipe-root']");
    assert_verdicts(&gate, &[("rm -rf /", "deny"), ("rm -rf ~", "allow")]);
}

#[test]
fn an_agents_section_applies_to_that_agent_alone() {
    let gate = Gate::with_config(
        "[agents.trusted.tools.exec]\nmode = 'full'\n[agents.trusted.tools.exec.rules]\ndeny = ['ls *']",
    );
    gate.gateway_with(["--agent", "trusted"]).sh("touch ~/x").finish().succeeded();
    gate.gateway_with(["--agent", "trusted"]).sh("ls").finish().exited(REFUSED);
    gate.gateway_with(["--agent", "other"]).sh("touch ~/y").finish().exited(HELD);
}

#[test]
fn the_fallback_never_runs_danger_or_what_the_reviewer_passed_up() {
    let gate = Gate::with_config(&exec("ask_fallback = 'full'"));
    gate.write("project/.env", "A=1\n");
    let agent = gate.gateway();
    agent.sh("touch ~/x").finish().succeeded();
    assert_eq!(gate.log().pop().unwrap()["decider"], "fallback");
    agent.sh("cat .env").finish().exited(HELD);
    gate.configure(&exec("mode = 'auto'\nask_fallback = 'full'"));
    agent.sh("touch ~/y").finish().exited(HELD);
    gate.configure(&exec("ask = 'always'\nask_fallback = 'allowlist'"));
    agent.sh("ls").finish().succeeded();
    agent.sh("touch ~/z").finish().exited(HELD);
}

#[test]
fn the_workspace_stays_where_it_was_fixed_and_is_never_a_home() {
    let gate = Gate::with_config(&exec("mode = 'auto'"));
    gate.write("other/.git/HEAD", "");
    let agent = gate.gateway();
    agent.sh("touch x").finish().succeeded();
    agent.sh("touch x").current_dir(gate.home.join("other")).finish().exited(HELD);
    gate.run_shell("touch x").current_dir(&gate.home).finish().exited(HELD);
    gate.execgate(["run", "--workspace", "..", "--", "true"]).finish().exited(1).said("cannot be");
}

#[test]
fn a_variable_that_the_agent_did_not_start_with_counts() {
    let gate = Gate::new();
    let startup = gate.write("project/startup", "touch ~/x\n");
    gate.gateway().sh("true").env("BASH_ENV", startup).finish().exited(HELD);
    assert!(!gate.has("x"));
}

#[test]
fn an_operators_hook_can_veto_in_every_mode_and_vetoes_if_it_fails() {
    let gate = Gate::new();
    gate.script(
        "bin/veto",
        "#!/bin/sh\ntee ~/seen | grep -q forbidden || exit 0\necho not today >&2\nexit 1\n",
    );
    let agent = gate.gateway();
    for mode in &MODES[1..] {
        gate.configure(&exec(&format!("mode = '{mode}'\nhooks = ['~/bin/veto']")));
        agent.sh("echo fine").finish().succeeded();
        agent.sh("echo forbidden").finish().exited(REFUSED).said("not today");
    }
    let seen: serde_json::Value = serde_json::from_str(&gate.read("seen")).unwrap();
    assert_eq!(
        (&seen["command"], &seen["cwd"]),
        (&"echo forbidden".into(), &gate.project.to_str().into())
    );
    for broken in ["~/bin/absent", "sh -c \"kill -9 $$\"", "sleep 60"] {
        gate.configure(&exec(&format!("mode = 'full'\nhooks = ['{broken}']")));
        agent.sh("echo fine").finish().exited(REFUSED).said("vetoed");
    }
}

#[test]
fn a_mistake_is_reported_with_file_line_and_the_nearest_key() {
    let gate = Gate::with_config("# mine\n[tools.exec]\nask_falback = 'deny'\n");
    let agent = gate.gateway();
    agent
        .sh("ls")
        .finish()
        .exited(REFUSED)
        .said("config.toml:3")
        .said("did you mean `ask_fallback`");
    gate.configure(&exec("mode = 'Auto'"));
    gate.execgate(["check", "ls"])
        .finish()
        .exited(1)
        .said("config.toml:2")
        .said("did you mean `auto`");
    gate.configure("[tools.exec.rules]\ndeny = [\n  'ls',\n  'echo \"open',\n]");
    gate.execgate(["check", "ls"]).finish().exited(1).said("config.toml:4").said("quote");
}

#[test]
fn an_edit_holds_from_the_next_command_and_a_broken_one_changes_nothing() {
    let gate = Gate::new();
    let agent = gate.gateway();
    for _ in 0..5 {
        gate.configure("[tools.exec.rules]\ndeny = ['wc']");
        agent.sh("ls").finish().succeeded();
        gate.configure("[tools.exec.rules]\ndeny = ['ls']");
        agent.sh("ls").finish().exited(REFUSED);
    }
    gate.configure("[tools.exec.rules]\ndeny = ['l");
    agent.sh("ls").finish().exited(REFUSED).said("deny rule");
    agent.sh("wc").finish().succeeded();
    assert!(gate.execgate(["status"]).finish().stdout().contains("last good content"));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let gate = Gate::with_config("\u{feff}\r\n[tools.exec.rules]\r\n\r\ndeny = ['ls *'] # no\r\n");
    assert!(gate.check("ls")["source"].as_str().unwrap().ends_with("config.toml:4"));
    gate.operate(["config", "set", "tools.exec.mode", "auto"]);
    assert_verdicts(&gate, &[("ls", "deny"), ("mkdir d", "allow")]);
}

#[test]
fn config_and_rules_keep_comments_and_refuse_mistakes() {
    let gate = Gate::with_config(
        "# top\n[tools.exec]\nmode = 'ask' # why\n[tools.exec.rules]\ndeny = [\n  'a', # first\n]\n",
    );
    gate.operate(["config", "set", "tools.exec.mode", "auto"]);
    gate.operate(["config", "set", "tools.exec.wait_seconds", "5"]);
    gate.operate(["config", "set", "tools.exec.rules.ask", "git push *"]);
    gate.operate(["rules", "add", "deny", "b *"]);
    gate.execgate(["config", "set", "tools.exec.mode", "atuo"])
        .finish()
        .exited(1)
        .said("did you mean `auto`");
    gate.execgate(["config", "set", "tools.exec.mdoe", "auto"])
        .finish()
        .exited(1)
        .said("did you mean `mode`");
    assert_eq!(gate.operate(["config", "get", "tools.exec.mode"]), "auto\n");
    let file = gate.read(".config/execgate/config.toml");
    assert!(
        ["# top", "# why", "'a', # first\n", "wait_seconds = 5"]
            .iter()
            .all(|kept| file.contains(kept)),
        "{file}"
    );
    assert_verdicts(&gate, &[("b", "deny"), ("git push", "ask"), ("mkdir d", "allow")]);
    gate.operate(["config", "unset", "tools.exec.mode"]);
    assert_eq!(gate.operate(["config", "get", "tools.exec.mode"]), "ask\n");
}

#[test]
fn a_batch_gets_one_answer_for_each_line() {
    let gate = Gate::new();
    let input = gate.write(
        "lines",
        "\u{feff}{\"command\":\"ls\"}\r\n\r\nnot json\n{\"command\":\"touch x\",\"cwd\":\"/opt\"}",
    );
    let result = gate
        .execgate(["check", "--batch"])
        .stdin(std::fs::File::open(input).unwrap())
        .finish()
        .exited(1)
        .said("line 3");
    let answers: Vec<serde_json::Value> =
        result.stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let answers: Vec<_> =
        answers.iter().map(|answer| format!("{} {}", answer["verdict"], answer["class"])).collect();
    assert_eq!(answers, [r#""allow" "read""#, r#""deny" "danger""#, r#""ask" "escape""#]);
    assert!(!gate.state().exists(), "check needs no daemon");
}
