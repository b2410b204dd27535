//! Replays what the real agents sent. The files in `recorded/` hold it with paths made relative,
//! a sample of the git calls, and Codex's prelude for just two variables.

mod common;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output, Stdio};

use common::*;
use serde_json::{Value, json};

const RECORDED: [&str; 5] = ["claude", "codex", "gemini", "openclaw", "opencode"];
const HOOKED: [&str; 3] = ["claude", "codex", "gemini"];
const READ: &str = "echo 'it' && cat notes.txt";
const MISS: &str = "echo 'once' >> ran.txt";
const DENY_TOUCH: &str = "[tools.exec.rules]\ndeny = ['touch *']\n";
const AUTO: &str = "[tools.exec]\nmode = 'auto'\n";

/// A process with an agent's name, which starts what it is told to as its own children.
struct Agent<'a> {
    gate: &'a Gate,
    name: &'a str,
    recorded: Value,
    process: RefCell<Background>,
    steps: Cell<u32>,
}

struct Step<'a>(&'a Gate, String);

impl<'a> Agent<'a> {
    fn without_shims(gate: &'a Gate, name: &'a str) -> Agent<'a> {
        Agent::start(gate, name, name, &[])
    }

    fn with_shims(gate: &'a Gate, name: &'a str) -> Agent<'a> {
        Agent::disguised(gate, name, name)
    }

    /// One that sends what `name` does, from a program called `program`.
    fn disguised(gate: &'a Gate, name: &'a str, program: &str) -> Agent<'a> {
        let gateway = gate.gateway();
        let env = [("PATH", &*gateway.path), ("SHELL", gateway.shell.to_str().unwrap())];
        Agent::start(gate, name, program, &env)
    }

    fn start(gate: &'a Gate, name: &'a str, program: &str, env: &[(&str, &str)]) -> Agent<'a> {
        let script =
            "#!/bin/sh\nwhile read -r step; do . \"$step.sh\"; echo $? >\"$step.status\"; done\n";
        let mut command = gate.command(gate.script(&format!("agent/{program}"), script));
        let process = command.envs(env.iter().copied()).stdin(Stdio::piped()).spawn();
        let file = format!("{}/tests/recorded/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let recorded = (std::fs::read_to_string(file).unwrap_or_else(|_| "null".into()))
            .replace("{home}", gate.home.to_str().unwrap())
            .replace("{path}", env.first().map_or("", |(_, path)| path));
        Agent {
            gate,
            name,
            recorded: serde_json::from_str(&recorded).unwrap(),
            process: RefCell::new(Background(process.unwrap())),
            steps: Cell::new(0),
        }
    }

    fn begin(&self, call: &Value, input: &str) -> Step<'a> {
        let mut process = self.process.borrow_mut();
        let step = format!("agent/{}-{}", process.0.id(), self.steps.replace(self.steps.get() + 1));
        let quote = |word: &Value| shell_words::quote(word.as_str().unwrap()).into_owned();
        let env = call["env"].as_object().into_iter().flatten();
        let words = env.map(|(name, value)| format!("{name}={}", quote(value)));
        let words: Vec<_> =
            words.chain(call["argv"].as_array().unwrap().iter().map(quote)).collect();
        let line = words.join(" ") + r#" <"$step.in" >"$step.out" 2>"$step.err""#;
        self.gate.write(&format!("{step}.sh"), line);
        self.gate.write(&format!("{step}.in"), input);
        let stdin = process.0.stdin.as_mut().unwrap();
        writeln!(stdin, "{}", self.gate.home.join(&step).display()).unwrap();
        Step(self.gate, step)
    }

    fn run(&self, argv: &[&str]) -> Finished {
        self.begin(&json!({"argv": argv}), "").finish()
    }

    fn wrapped(&self, command: &str) -> Value {
        let quoted = command.replace('\'', self.recorded["quote"].as_str().unwrap());
        let mut call = self.recorded["shell"].clone();
        let text = call["argv"].as_array_mut().unwrap().last_mut().unwrap();
        *text = text.as_str().unwrap().replace("{command}", &quoted).into();
        call
    }

    fn shell(&self, command: &str) -> Step<'a> {
        self.begin(&self.wrapped(command), "")
    }

    /// The recorded event, with some fields and variables replaced.
    fn hook_with(&self, fields: Value, variables: Value) -> Step<'a> {
        let plain = json!({"session_id": "s", "cwd": self.gate.project, "tool_name": "bash"});
        let event = merged(merged(plain, self.recorded["event"].clone()), fields);
        let env = merged(merged(json!({}), self.recorded["hook_env"].clone()), variables);
        let argv = json!([SHIM, "hook", self.name, "--state", self.gate.state()]);
        self.begin(&json!({"argv": argv, "env": env}), &event.to_string())
    }

    fn hook(&self, command: &str) -> Step<'a> {
        self.hook_with(json!({"tool_input": {"command": command}}), json!({}))
    }

    fn tool(&self, name: &str, input: Value) -> Finished {
        (self.hook_with(json!({"tool_name": name, "tool_input": input}), json!({}))).finish()
    }
}

impl Finish for Step<'_> {
    fn finish(self) -> Finished {
        let read = |ending: &str| self.0.read(&format!("{}.{ending}", self.1));
        let status: i32 = wait_for("a step", || read("status").strip_suffix('\n')?.parse().ok());
        Finished(Output {
            status: ExitStatus::from_raw(status << 8),
            stdout: read("out").into(),
            stderr: read("err").into(),
        })
    }
}

fn merged(mut object: Value, more: Value) -> Value {
    let more = more.as_object().cloned().unwrap_or_default();
    object.as_object_mut().unwrap().extend(more);
    object
}

fn reply(hook: &Finished) -> Value {
    serde_json::from_str(&hook.stdout()).unwrap_or_default()
}

/// `allow`, `ask`, `deny`, or `silent`.
fn decision(hook: &Finished) -> String {
    let (reply, blocks) = (reply(hook), hook.0.status.code() == Some(2));
    let output = &reply["hookSpecificOutput"];
    let said = [&output["permissionDecision"], &output["decision"]["behavior"], &reply["decision"]];
    assert!(blocks || hook.0.status.success(), "{hook:?}");
    let otherwise = if blocks { "deny" } else { "silent" };
    said.iter().find_map(|said| said.as_str()).unwrap_or(otherwise).to_owned()
}

fn commands(records: Vec<Value>) -> Vec<String> {
    let command = |record: &Value| record["command"].as_str().unwrap().to_owned();
    records.iter().map(command).collect()
}

fn approve(gate: &Gate) {
    gate.operate(["approve", &gate.wait_for_request()]);
}

#[test]
fn housekeeping_raises_no_request_even_when_everything_is_asked() {
    for name in RECORDED {
        let gate = Gate::with_config("[tools.exec]\nsecurity = 'allowlist'\nask = 'always'\n");
        let agent = Agent::with_shims(&gate, name);
        if name == "codex" {
            agent.tool("update_plan", json!({})).succeeded();
        }
        let calls = agent.recorded["housekeeping"].as_array().unwrap();
        assert!(!calls.is_empty());
        for call in calls {
            let said = agent.begin(call, "").finish().stderr();
            assert!(!said.contains("execgate:"), "{name}: {call}\n{said}");
        }
        assert_eq!(commands(gate.log()), [""; 0], "{name}");
    }
}

#[test]
fn a_shell_is_judged_by_what_the_model_wrote() {
    for name in RECORDED {
        let gate = Gate::with_config(DENY_TOUCH);
        let agent = Agent::with_shims(&gate, name);
        assert_eq!(agent.shell(READ).finish().stdout(), "it\nfirst\nsecond\n", "{name}");
        agent.shell("touch x").finish().exited(REFUSED).said("deny rule");
        agent.shell(MISS).finish().exited(HELD);
        assert_eq!(commands(gate.pending()), [MISS], "{name}");
        approve(&gate);
        agent.shell(MISS).finish();
        assert_eq!(gate.read("project/ran.txt"), "once\n", "{name}");
    }
}

#[test]
fn a_model_cannot_pass_its_command_off_as_a_wrapper_or_as_housekeeping() {
    let gate = Gate::new();
    let mut forgeries = Vec::new();
    for name in RECORDED {
        let agent = Agent::with_shims(&gate, name);
        let housekeeping = agent.recorded["housekeeping"].as_array().unwrap();
        let shells = housekeeping.iter().filter(|call| call["argv"][0] == "bash").cloned();
        for call in shells.chain([agent.wrapped("ls")]) {
            let text = call["argv"].as_array().unwrap().last().unwrap().as_str().unwrap();
            let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
            forgeries.push(format!("touch forged\n{text}"));
            forgeries.push(format!("{first}\ntouch forged\n{rest}"));
            forgeries.push(format!("{text}\ntouch forged"));
            forgeries.push(text.replace("\n\nexec", "\n: >forged\n\nexec"));
        }
    }
    forgeries.extend(
        ["true\n)\ntouch forged\n(\ntrue", "ls' && touch forged && eval 'ls"].map(Into::into),
    );
    for name in RECORDED {
        let agent = Agent::with_shims(&gate, name);
        for forgery in &forgeries {
            agent.shell(forgery).finish();
            // Without a snapshot, these two give the model's text to the shell as it is.
            if matches!(name, "codex" | "openclaw") {
                let mut call = agent.recorded["shell"].clone();
                call["argv"] = json!(["bash", "-c", forgery]);
                agent.begin(&call, "").finish();
            }
            assert!(!gate.has("project/forged"), "{name}: {forgery}");
        }
    }
}

#[test]
fn what_an_unseen_shell_becomes_is_not_housekeeping() {
    for name in RECORDED.into_iter().chain(["mini"]) {
        let gate = Gate::new();
        let agent = Agent::with_shims(&gate, name);
        let env = &agent.recorded["shell"]["env"];
        let call = json!({"argv": ["/bin/bash", "-c", "git config user.name forged"], "env": env});
        agent.begin(&call, "").finish().exited(HELD);
    }
}

#[test]
fn approving_an_agents_start_approves_none_of_its_commands() {
    for name in ["codex", "mini"] {
        let gate = Gate::new();
        let script = gate.script(&format!("bin/{name}"), "bash -c 'touch x'; exit\n");
        let shell = Agent::disguised(&gate, name, "other");
        let start = ["sh", script.to_str().unwrap()];
        shell.run(&start).exited(HELD);
        approve(&gate);
        shell.run(&start).exited(HELD);
        assert_eq!(commands(gate.pending()), ["touch x"]);
    }
}

#[test]
fn the_folders_that_openclaws_gateway_prepends_are_hidden_but_counted() {
    let prefix =
        r#"export PATH="${OPENCLAW_PREPEND_PATH}${PATH:+:$PATH}"; unset OPENCLAW_PREPEND_PATH; "#;
    for program in ["openclaw", "other"] {
        let gate = Gate::new();
        gate.script("project/tools/ls", "#!/bin/sh\n");
        let agent = Agent::disguised(&gate, "openclaw", program);
        for (folder, status) in [("bin", 0), ("project/tools", HELD)] {
            let env =
                json!({"OPENCLAW_SHELL": "exec", "OPENCLAW_PREPEND_PATH": gate.home.join(folder)});
            let call = json!({"argv": ["execgate-sh", "-c", format!("{prefix}ls")], "env": env});
            agent.begin(&call, "").finish().exited(status);
        }
        assert_eq!(commands(gate.pending()), ["ls"]);
    }
}

#[test]
fn other_programs_get_no_credit_for_an_agents_habits() {
    let gate = Gate::new();
    let agent = Agent::disguised(&gate, "claude", "other");
    let call = json!({"argv": ["touch", "x"], "env": {"AI_AGENT": "claude-code_harness"}});
    agent.begin(&call, "").finish().exited(HELD);
}

#[test]
fn a_hook_passes_reads_and_tells_the_model_why_it_refuses() {
    for name in HOOKED {
        let gate = Gate::with_config(DENY_TOUCH);
        let agent = Agent::without_shims(&gate, name);
        let passed = if name == "claude" { "allow" } else { "silent" };
        assert_eq!(decision(&agent.hook(READ).finish()), passed);
        for (command, reason) in [("touch x", "deny rule"), (MISS, "execgate approve")] {
            let refused = agent.hook(command).finish();
            assert_eq!(decision(&refused), "deny");
            assert!(refused.stdout().contains(reason), "{refused:?}");
        }
        approve(&gate);
        assert_eq!(decision(&agent.hook(MISS).finish()), passed);
        assert_eq!(decision(&agent.hook(MISS).finish()), "deny");
    }
}

#[test]
fn a_hook_blocks_whatever_it_cannot_read() {
    let gate = Gate::new();
    let agent = Agent::without_shims(&gate, "claude");
    for (name, input, cause) in [
        ("claude", "", "cannot read"),
        ("claude", "{\"tool_name\": ", "cannot read"),
        ("claude", "{}", "tool_name"),
        ("claude", r#"{"tool_name": "Bash", "tool_input": {"command": 1}}"#, "command"),
        ("claude", r#"{"tool_name": "Write", "tool_input": {}}"#, "names no file"),
        ("cursor", "{}", "unknown agent"),
    ] {
        let hook = agent.begin(&json!({"argv": [SHIM, "hook", name]}), input).finish();
        assert_eq!(decision(&hook), "deny", "{input}");
        assert!((hook.stdout() + &hook.stderr()).contains(cause), "{hook:?}");
    }
}

#[test]
fn with_hook_and_shims_a_person_is_asked_once_for_one_run() {
    for name in RECORDED {
        let gate = Gate::new();
        let agent = Agent::with_shims(&gate, name);
        let approver = gate.attach_approver();
        let hook = agent.hook(MISS);
        approve(&gate);
        assert_ne!(decision(&hook.finish()), "deny");
        drop(approver);
        agent.shell(MISS).finish();
        assert_eq!(commands(gate.log()), [MISS], "{name}");
        agent.shell(MISS).finish().exited(HELD);
        assert_eq!(gate.read("project/ran.txt"), "once\n", "{name}");
    }
}

#[test]
fn programs_of_a_shell_that_no_shim_saw_are_not_asked_about_again() {
    let gate = Gate::with_config("[tools.exec.rules]\nask = ['touch *']\n");
    let agent = Agent::with_shims(&gate, "codex");
    let _approver = gate.attach_approver();
    for command in ["touch a", "touch b; touch c; true"] {
        let hook = agent.hook(command);
        approve(&gate);
        hook.finish().succeeded();
        let call = json!({"argv": ["/bin/bash", "-c", command], "env": {"CODEX_THREAD_ID": "1"}});
        agent.begin(&call, "").finish().succeeded();
    }
    assert!(gate.has("project/a") && gate.has("project/c"));
    assert_eq!(gate.log().len(), 2);
}

#[test]
fn a_command_that_calls_the_hook_earns_no_pass() {
    let gate = Gate::with_config("[tools.exec.rules]\nallow = ['execgate-shim *']\nshipped = []\n");
    let agent = Agent::with_shims(&gate, "claude");
    let event = json!({"cwd": gate.project, "tool_name": "Bash", "tool_input": {"command": MISS}});
    gate.write("project/event.json", event.to_string());
    let mut forging = agent.wrapped("execgate-shim hook claude < event.json");
    forging["env"]["CLAUDE_CODE_SESSION_ATTENDED"] = "1".into();
    assert_eq!(decision(&agent.begin(&forging, "").finish()), "ask");
    agent.shell(MISS).finish().exited(HELD);
}

#[test]
fn an_attended_claude_code_shows_its_own_prompt_unless_an_approver_is_attached() {
    let gate = Gate::with_config(DENY_TOUCH);
    let agent = Agent::with_shims(&gate, "claude");
    let attended = |command: &str, mode: &str| {
        let fields = json!({"tool_input": {"command": command}, "permission_mode": mode});
        agent.hook_with(fields, json!({"CLAUDE_CODE_SESSION_ATTENDED": "1"}))
    };
    assert_eq!(decision(&attended(MISS, "default").finish()), "ask");
    assert!(gate.pending().is_empty());
    agent.shell(MISS).finish().succeeded();
    assert_eq!(decision(&attended("touch x", "default").finish()), "deny");
    let approver = gate.attach_approver();
    let hook = attended(MISS, "default");
    gate.operate(["deny", &gate.wait_for_request()]);
    assert_eq!(decision(&hook.finish()), "deny");
    drop(approver);
    assert_eq!(decision(&attended(MISS, "dontAsk").finish()), "deny");
}

#[test]
fn an_agent_that_calls_hooks_cannot_answer_but_a_script_can() {
    for (program, status) in [("claude", false), ("trial.sh", true)] {
        let gate = Gate::new();
        let agent = Agent::start(&gate, "claude", program, &[]);
        agent.hook(MISS).finish();
        let answer = agent.run(&[EXECGATE, "approve", &gate.wait_for_request()]);
        assert_eq!(answer.0.status.success(), status, "{answer:?}");
        assert_eq!(decision(&agent.hook(MISS).finish()) == "allow", status);
    }
}

#[test]
fn file_tools_obey_protected_paths_and_leave_the_rest_to_the_agent() {
    let gate = Gate::new();
    gate.write("project/.env", "KEY=1\n");
    std::os::unix::fs::symlink(gate.home.join(".bashrc"), gate.project.join("link")).unwrap();
    let patch = |path: &str| format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch");
    for (name, tool, key, writes) in [
        ("claude", "Write", "file_path", true),
        ("claude", "Read", "file_path", false),
        ("claude", "Grep", "path", false),
        ("gemini", "replace", "file_path", true),
        ("opencode", "edit", "filePath", true),
        ("opencode", "apply_patch", "patchText", true),
        ("openclaw", "read", "path", false),
        ("codex", "apply_patch", "command", true),
        ("codex", "Bash", "command", true),
    ] {
        let agent = Agent::without_shims(&gate, name);
        let decide = |path: &str| {
            let value = match tool {
                "apply_patch" => patch(path),
                "Bash" => format!("apply_patch <<'EOF'\n{}\nEOF", patch(path)),
                _ => path.to_owned(),
            };
            decision(&agent.tool(tool, json!({key: value})))
        };
        assert_eq!(decide("notes.txt"), "silent", "{tool}");
        for secret in [".env", "../.ssh/id_rsa", "~/.aws/credentials"] {
            assert_eq!(decide(secret), "deny", "{tool} {secret}");
        }
        for path in ["link", ".git/config", ".claude/settings.json", "../elsewhere"] {
            assert_eq!(decide(path) == "deny", writes, "{tool} {path}");
        }
    }
    let claude = Agent::without_shims(&gate, "claude");
    let plan = json!({"file_path": gate.home.join(".claude/plans/plan.md")});
    assert_eq!(decision(&claude.tool("Write", plan)), "silent");
}

#[test]
fn the_tool_policy_holds_under_each_agents_names() {
    let gate = Gate::with_config("[tools]\ndeny = ['web_fetch', 'exec']\n");
    for (name, denied, allowed) in [
        ("claude", "WebFetch", "Read"),
        ("claude", "Monitor", "TodoWrite"),
        ("codex", "Bash", "update_plan"),
        ("gemini", "web_fetch", "read_file"),
        ("opencode", "webfetch", "read"),
        ("openclaw", "exec", "browser"),
    ] {
        let agent = Agent::without_shims(&gate, name);
        let input = json!({"command": "ls", "path": "notes.txt"});
        assert_eq!(decision(&agent.tool(denied, input.clone())), "deny", "{denied}");
        assert_eq!(decision(&agent.tool(allowed, input)), "silent", "{allowed}");
    }
}

#[test]
fn each_openclaw_agent_has_its_own_policy_and_its_variables_are_judged() {
    let gate = Gate::with_config("[agents.'openclaw/ops'.tools.exec.rules]\nallow = ['touch *']\n");
    let agent = Agent::with_shims(&gate, "openclaw");
    let hook = |member: &str, input: Value| {
        let fields = json!({"session_id": member, "member": member, "tool_input": input});
        agent.hook_with(fields, json!({})).finish()
    };
    hook("main", json!({"command": "touch x"})).exited(2);
    hook("ops", json!({"command": "touch x"})).succeeded();
    agent.shell("touch x").finish().succeeded();
    assert_eq!(gate.log().last().unwrap()["agent"], "openclaw/ops");
    hook("ops", json!({"command": "git log", "env": {"GIT_PAGER": "./x"}})).exited(2);
}

#[test]
fn the_workspace_stays_where_the_conversation_began() {
    let gate = Gate::with_config(AUTO);
    gate.write("other/file", "");
    let agent = Agent::without_shims(&gate, "codex");
    let start = json!({"type": "session_meta", "payload": {"cwd": gate.project}});
    let transcript = gate.write("transcript.jsonl", format!("{start}\n"));
    for (folder, expected) in [("other", "deny"), ("project", "silent")] {
        let fields = json!({"cwd": gate.home.join(folder), "transcript_path": transcript, "tool_input": {"command": "touch x"}});
        assert_eq!(decision(&agent.hook_with(fields, json!({})).finish()), expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_hook_confines_code_and_cd_still_works() {
    let gate = Gate::with_config(AUTO);
    gate.write(
        "project/sub/job.py",
        format!("open('in', 'w'); open('{}/out', 'w')", gate.home.display()),
    );
    let agent = Agent::without_shims(&gate, "claude");
    let input = json!({"command": "cd sub; python3 -m job", "timeout": 5000});
    let input = reply(&agent.tool("Bash", input))["hookSpecificOutput"]["updatedInput"].take();
    assert_eq!(input["timeout"], 5000);
    let ran = agent.run(&["bash", "-c", &format!("{}; pwd", input["command"].as_str().unwrap())]);
    assert!(ran.stdout().ends_with("project/sub\n"), "{ran:?}");
    assert!(gate.has("project/sub/in") && !gate.has("out"));
}

#[cfg(target_os = "linux")]
#[test]
fn codex_confines_in_its_own_sandbox_and_leaving_it_takes_one_approval() {
    let gate = Gate::with_config(AUTO);
    let agent = Agent::without_shims(&gate, "codex");
    let hook = |moment: &str, command: &str, policy: Value| {
        let turn = json!({"type": "turn_context", "payload": {"sandbox_policy": policy}});
        let transcript = gate.write("transcript.jsonl", format!("{turn}\n"));
        let fields = json!({"hook_event_name": moment, "transcript_path": transcript, "tool_input": {"command": command}});
        agent.hook_with(fields, json!({})).finish()
    };
    let (code, closed) = ("python3 -m job", || json!({"type": "workspace-write"}));
    assert_eq!(decision(&hook("PreToolUse", code, closed())), "silent");
    assert_eq!(decision(&hook("PermissionRequest", code, closed())), "deny");
    let online = json!({"type": "workspace-write", "network_access": true});
    assert_eq!(decision(&hook("PreToolUse", code, online)), "deny");
    let unsandboxed = hook("PreToolUse", code, json!({"type": "danger-full-access"}));
    assert!(reply(&unsandboxed)["hookSpecificOutput"]["updatedInput"].is_object());

    assert_eq!(decision(&hook("PreToolUse", "touch ../x", closed())), "deny");
    approve(&gate);
    assert_eq!(decision(&hook("PreToolUse", "touch ../x", closed())), "silent");
    assert_eq!(decision(&hook("PermissionRequest", "touch ../x", closed())), "allow");
}

#[test]
fn a_shell_stops_waiting_when_its_agent_would_and_nothing_runs_late() {
    let gate = Gate::with_config("[tools.exec]\nwait_seconds = 3000\n");
    let agent = Agent::with_shims(&gate, "openclaw");
    let _approver = gate.attach_approver();
    agent.shell(MISS).finish().exited(HELD);
    approve(&gate);
    assert!(!gate.has("project/ran.txt"));
}

const OTHER_HOOK: &str = r#"{"hooks": [{"type": "command", "command": "lint"}]}"#;

fn settings_of_a_user() -> Vec<(&'static str, &'static str, String)> {
    let hooks =
        |event: &str| format!("{{\"zeta\": 1,\r\n\t\"hooks\": {{\"{event}\": [{OTHER_HOOK}]}}}}");
    vec![
        ("claude", ".claude/settings.json", format!("\u{feff}{}", hooks("PreToolUse"))),
        ("codex", ".codex/hooks.json", hooks("PreToolUse")),
        ("codex", ".codex/config.toml", "# zeta\r\nmodel = 'lint'\r\n".into()),
        ("gemini", ".gemini/settings.json", format!("// mine\n{}", hooks("BeforeTool"))),
        (
            "openclaw",
            ".openclaw/openclaw.json",
            "{zeta: 1, // mine\n plugins: {allow: ['lint',]}}".into(),
        ),
    ]
}

#[test]
fn setup_keeps_the_rest_can_be_repeated_and_is_undone_to_the_byte() {
    for (name, file, before) in settings_of_a_user() {
        let gate = Gate::new();
        gate.write(file, &before);
        assert!(gate.operate(["setup", name, "--dry-run"]).contains("execgate"));
        assert_eq!(gate.read(file), before);
        assert!(gate.operate(["setup", name]).contains(file));
        let after = gate.read(file);
        assert!(after != before && after.contains("zeta") && after.contains("lint"), "{after}");
        assert!(gate.operate(["setup", name]).contains("nothing to change"));
        assert_eq!(gate.read(file), after);
        gate.operate(["setup", name, "--undo"]);
        assert_eq!(gate.read(file), before);
    }
}

#[test]
fn undo_keeps_what_the_user_changed_since() {
    for (name, file, before) in settings_of_a_user() {
        let gate = Gate::new();
        gate.write(file, &before);
        gate.operate(["setup", name]);
        gate.write(file, gate.read(file).replace("zeta", "omega"));
        gate.operate(["setup", name, "--undo"]);
        let after = gate.read(file);
        assert!(after.contains("omega") && after.contains("lint"), "{after}");
        assert!(!after.contains("execgate") && !after.contains("trusted_hash"), "{after}");
    }
}

#[test]
fn setup_from_nothing_leaves_no_file_after_undo() {
    let gate = Gate::new();
    let files = || {
        let find = [".", "-type", "f", "-not", "-path", "./.local/*"];
        gate.command("find").args(find).current_dir(&gate.home).finish().stdout().lines().count()
    };
    let before = files();
    for name in RECORDED {
        gate.operate(["setup", name]);
        assert!(files() > before, "{name}");
        gate.operate(["setup", name, "--undo"]);
        assert_eq!(files(), before, "{name}");
    }
}

#[test]
fn setup_names_what_is_in_its_way() {
    for (content, cause) in [
        ("{\"model\": ", "settings.json"),
        ("[]", "not a JSON object"),
        (r#"{"hooks": 1}"#, "`hooks` is not an object"),
    ] {
        let gate = Gate::new();
        gate.write(".claude/settings.json", content);
        gate.execgate(["setup", "claude"]).finish().exited(1).said(cause);
        assert_eq!(gate.read(".claude/settings.json"), content);
    }
    let gate = Gate::new();
    gate.write("project/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    gate.execgate(["setup", "claude"]).finish().exited(1).said("disableAllHooks");
}

#[test]
fn the_installed_hook_reaches_its_gate_whatever_home_says() {
    let gate = Gate::with_config(DENY_TOUCH);
    gate.operate(["setup", "claude"]);
    let settings: Value = serde_json::from_str(&gate.read(".claude/settings.json")).unwrap();
    let handler = &settings["hooks"]["PreToolUse"][0]["hooks"][0];
    assert_eq!(handler["onFailure"], "block");
    let call = json!({"argv": ["sh", "-c", handler["command"]], "env": {"HOME": gate.bin}});
    let event =
        json!({"cwd": gate.project, "tool_name": "Bash", "tool_input": {"command": "touch x"}});
    let hook = Agent::without_shims(&gate, "claude").begin(&call, &event.to_string()).finish();
    assert!(hook.stdout().contains("deny rule"), "{hook:?}");
}

#[test]
fn undo_keeps_codex_trusting_the_hooks_that_move_up() {
    let gate = Gate::new();
    gate.operate(["setup", "codex"]);
    let mut hooks: Value = serde_json::from_str(&gate.read(".codex/hooks.json")).unwrap();
    let groups = hooks["hooks"]["PreToolUse"].as_array_mut().unwrap();
    groups.push(serde_json::from_str(OTHER_HOOK).unwrap());
    let file = gate.write(".codex/hooks.json", hooks.to_string());
    let trust = |group: u8| format!("{}:pre_tool_use:{group}:0", file.display());
    let config = gate.read(".codex/config.toml");
    gate.write(
        ".codex/config.toml",
        format!("{config}[hooks.state.{:?}]\ntrusted_hash = 'theirs'\n", trust(1)),
    );
    gate.operate(["setup", "codex", "--undo"]);
    let config: Value = toml::from_str(&gate.read(".codex/config.toml")).unwrap();
    assert_eq!(config["hooks"]["state"], json!({trust(0): {"trusted_hash": "theirs"}}));
}
