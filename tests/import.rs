//! `execgate import`, the templates and the tool policy.

mod common;

use common::*;
use execgate::policy::{Layer, Policy, Role, Scope};

const CONFIG: &str = ".config/execgate/config.toml";

fn import(gate: &Gate, source: &str) -> String {
    gate.operate(["import".as_ref(), gate.write("source", source).as_os_str()])
}

#[track_caller]
fn assert_all(gate: &Gate, verdict: &str, commands: &[&str]) {
    for text in commands {
        assert_eq!(gate.check(text)["verdict"], verdict, "{text}");
    }
}

/// Those of `tools` that the policy lets the agent use.
fn usable(layers: &[(Role, &str)], agent: &str, tools: &str) -> String {
    let layers = layers
        .iter()
        .map(|(role, text)| Layer::parse(*role, "file".as_ref(), text).unwrap().into());
    let scope = Scope { agent: Some(agent.to_owned()), ..Scope::default() };
    let policy = Policy::new(layers.collect(), Default::default(), &scope);
    tools.split(' ').filter(|tool| policy.tool_denial(tool).is_none()).collect::<Vec<_>>().join(" ")
}

#[test]
fn deny_beats_allow_beats_the_profile() {
    let tools = "exec write apply_patch web_fetch browser message session_status mcp__db__query";
    for (settings, expected) in [
        ("", tools),
        ("profile = 'minimal'", "session_status"),
        ("profile = 'messaging'", "message session_status mcp__db__query"),
        ("profile = 'coding'", "exec write apply_patch web_fetch session_status mcp__db__query"),
        (
            "profile = 'minimal'\nallow = [' Bash ', 'write', 'group:web']",
            "exec write apply_patch web_fetch session_status",
        ),
        (
            "allow = ['*']\ndeny = ['group:runtime', 'w*', 'group:plugins']",
            "apply_patch browser message session_status",
        ),
        ("profile = 'coding'\nonly = ['group:web', 'browser']", "web_fetch"),
    ] {
        assert_eq!(
            usable(&[(Role::User, &format!("[tools]\n{settings}"))], "a", tools),
            expected,
            "{settings}"
        );
    }
}

#[test]
fn an_agents_profile_replaces_the_general_one_and_a_host_caps_both() {
    let user = (
        Role::User,
        "tools.profile = 'messaging'\ntools.deny = ['write']\nagents.dev.tools.profile = 'full'",
    );
    let tools = "exec write browser message";
    assert_eq!(usable(&[user], "other", tools), "message");
    assert_eq!(usable(&[user], "dev", tools), "exec browser message");
    assert_eq!(usable(&[user, (Role::Host, "tools.profile = 'coding'")], "dev", tools), "exec");
}

#[test]
fn a_misspelled_group_is_a_mistake() {
    let gate = Gate::with_config("[tools]\ndeny = ['group:runtme']");
    gate.execgate(["check", "ls"])
        .finish()
        .exited(1)
        .said("config.toml:2")
        .said("did you mean `group:runtime`");
}

#[test]
fn the_templates_are_working_policies() {
    let gate = Gate::new();
    for (template, write, browser) in [
        ("development", "ask", "browser"),
        ("debugging", "allow", "browser"),
        ("production", "deny", ""),
    ] {
        gate.operate(["config", "init", template, "--force"]);
        assert_all(&gate, "allow", &["ls"]);
        assert_all(&gate, write, &["touch ~/x"]);
        assert_eq!(usable(&[(Role::User, &gate.read(CONFIG))], "a", "browser"), browser);
    }
    gate.execgate(["config", "init"]).finish().exited(1).said("--force");
}

#[test]
fn claude_codes_rules_match_what_they_matched_there() {
    let gate = Gate::with_config("# mine\n");
    let said = import(
        &gate,
        r#"{"model": "claude-opus-4-5", "permissions": {
        "defaultMode": "dontAsk",
        "allow": ["Bash(foo test)", "Bash(bar:*)", "Bash(baz *)", "Bash(qux * main)", "Bash(a && b)", "Read(./src/**)"],
        "ask": ["Bash(git push:*)"],
        "deny": ["Bash(baz no)", "WebFetch", "mcp__db"]}}"#,
    );
    assert!(
        said.contains("+     \"Bash(bar:*)\"")
            && said.contains("allow Bash(a && b):")
            && said.contains("Read(./src/**)"),
        "{said}"
    );
    assert_all(
        &gate,
        "allow",
        &[
            "foo test",
            "bar",
            "bar x y",
            "timeout 5 bar",
            "LANG=C bar",
            "bar 2>&1 | head",
            "baz x",
            "qux a b main",
        ],
    );
    assert_all(
        &gate,
        "deny",
        &[
            "foo test x",
            "X=1 bar",
            "bar > out.txt",
            "/opt/bar",
            "sh -c bar",
            "bar && foo other",
            "bar $(foo other)",
            "baz no",
            "qux main",
        ],
    );
    assert_all(&gate, "ask", &["git push"]);
    let config = gate.read(CONFIG);
    assert!(config.contains("# mine") && config.contains("anthropic/claude-opus-4-5"), "{config}");
    assert_eq!(
        usable(&[(Role::User, &config)], "claude", "web_fetch mcp__db__query mcp__other__x"),
        "mcp__other__x"
    );
}

#[test]
fn a_lost_restriction_takes_the_grants_with_it() {
    for source in [
        r#"{"permissions": {"defaultMode": "bypassPermissions", "allow": ["Bash(foo *)"], "deny": ["Bash(foo * | sh)"]}}"#,
        "prefix_rule(pattern=['foo'])\nfor word in BAD:\n    prefix_rule(pattern=['foo', word], decision='forbidden')",
        "{tools: {exec: {mode: 'full'}, byProvider: {x: {deny: ['exec']}}}}",
    ] {
        let gate = Gate::new();
        assert!(import(&gate, source).contains("could run what the restriction above stopped"));
        assert_all(&gate, "ask", &["foo x"]);
    }
}

#[test]
fn a_stricter_mode_of_ones_own_stays_and_a_dry_run_saves_nothing() {
    let source = r#"{"permissions": {"defaultMode": "bypassPermissions", "allow": ["Bash(foo)"]}}"#;
    let gate = Gate::with_config("tools.exec.mode = 'ask'\n");
    gate.write("source", source);
    assert!(gate.operate(["import", "--dry-run", "../source"]).contains("Bash(foo)"));
    assert_eq!(gate.read(CONFIG), "tools.exec.mode = 'ask'\n");
    assert!(import(&gate, source).contains("stays ask"));
    assert!(import(&gate, source).contains("nothing to change"));
    assert_all(&gate, "ask", &["bar"]);
}

#[test]
fn openclaws_allow_narrows_unless_it_is_said_to_add() {
    let source = r#"{"tools":{"profile":"coding","allow":["group:web","browser"],"exec":{"host":"gateway","security":"allowlist","ask":"on-miss"}}}"#;
    let tools = |gate: &Gate| {
        usable(&[(Role::User, &gate.read(CONFIG))], "openclaw", "exec web_fetch browser")
    };
    let gate = Gate::new();
    assert!(import(&gate, source).contains("narrows"));
    assert_eq!(tools(&gate), "web_fetch");
    assert_all(&gate, "deny", &["ls"]);
    gate.configure("");
    gate.operate(["import", "--allow-adds", "../source"]);
    assert_eq!(tools(&gate), "exec web_fetch browser");
}

#[test]
fn openclaws_json5_config_with_agents_and_a_model() {
    let gate = Gate::new();
    let said = import(
        &gate,
        "\u{feff}// mine\r\n{ tools: { exec: { mode: 'auto', safeBins: ['jq'], }, },\r\n\
        models: { providers: { local: { baseUrl: 'http://127.0.0.1:1/v1', api: 'openai-completions', apiKey: 'private-key' } } },\r\n\
        agents: { defaults: { model: { primary: 'local/m' } }, entries: { chat: { tools: { profile: 'messaging' } } } } }",
    );
    assert!(said.contains("safeBins") && !said.contains("private-key"), "{said}");
    assert_all(&gate, "review", &["mkdir d"]);
    assert_eq!(gate.operate(["config", "get", "tools.exec.reviewer.model"]), "openai/m\n");
    assert!(gate.operate(["check", "--agent", "openclaw/chat", "ls"]).starts_with("deny"));
}

#[test]
fn openclaws_approvals_only_cap_the_mode() {
    let gate = Gate::new();
    let said = import(
        &gate,
        r#"{"file": {"version": 1, "defaults": {"security": "full", "ask": "off"}, "agents": {
        "*": {"allowlist": [{"pattern": "foo"}, {"pattern": "bar", "argPattern": "^status$"}, {"pattern": "baz", "argPattern": "a|b"},
            {"pattern": "/opt/*/run"}, {"pattern": "/opt/qux", "argPattern": "sha256:cwd-argv:v1:00"}]},
        "main": {"ask": "always"}}}}"#,
    );
    assert!(
        ["baz a|b", "/opt/*/run", "/opt/qux"]
            .iter()
            .all(|entry| said.contains(&format!("allow {entry}"))),
        "{said}"
    );
    assert_all(&gate, "allow", &["foo x", "bar status"]);
    assert_all(&gate, "ask", &["bar status x", "baz a", "/opt/a/run", "/opt/qux"]);
    assert!(gate.operate(["check", "--agent", "openclaw/main", "ls"]).starts_with("ask"));
}

#[test]
fn codexs_prefix_rules() {
    let gate = Gate::new();
    import(
        &gate,
        "# a comment with prefix_rule( in it\r\n\
        prefix_rule(pattern=[\"foo\", [\"a\", \"b\"]], decision=\"allow\")\r\n\
        prefix_rule(\n  pattern = ['foo', 'a', 'x#y'],  # why\n  decision = 'forbidden',\n  justification = \"a = (b\",\n)\n\
        prefix_rule(pattern=['ls'], decision='prompt', match=[['ls', '-l']])\n\
        prefix_rule(pattern=['bar', '*'])",
    );
    assert_all(&gate, "allow", &["foo a", "foo b 1 2", "bar '*'"]);
    assert_all(&gate, "ask", &["foo c", "ls", "bar x"]);
    assert_all(&gate, "deny", &["foo a 'x#y' z"]);
}

#[test]
fn a_bad_file_is_named_and_changes_nothing() {
    let gate = Gate::with_config("# mine\n");
    for (source, cause) in [
        ("{\"permissions\": {\n\"allow\": [}", "line 2"),
        (r#"{"permissions": {"deny": "Bash(rm *)"}}"#, "not a list"),
        (r#"{"permissions": {"defaultMode": "yolo"}}"#, "yolo"),
        ("{tools: {profile: 'codng'}}", "did you mean `coding`"),
        ("{}", "nothing of"),
        (&"[".repeat(100_000), "cannot import"),
    ] {
        gate.execgate(["import".as_ref(), gate.write("source", source).as_os_str()])
            .finish()
            .exited(1)
            .said(cause);
        assert_eq!(gate.read(CONFIG), "# mine\n");
    }
}

#[test]
fn damaged_sources_never_panic_the_importers() {
    use execgate::agents::import::{Import, Options};
    let sources = [
        r#"{"model":"a/b","permissions":{"defaultMode":"auto","allow":["Bash(a:*)","Read(x)"],"deny":["mcp__a","Bash"]}}"#,
        "{tools:{profile:'coding',allow:['a*'],exec:{security:'full',ask:'off'}},agents:{list:[{id:'a',model:'x/y',tools:{alsoAllow:[]}}]}}",
        r#"{"version":1,"defaults":{"askFallback":"full"},"agents":{"*":{"allowlist":[{"pattern":"~/a","argPattern":"^b c( |$)"}]}}}"#,
        "prefix_rule(pattern=['a', ['b', 'c'], []], decision='prompt')\nhost_executable(name='a')",
    ];
    let mut rng = fastrand::Rng::with_seed(6);
    let read = (0..20_000).filter(|round| {
        let mut text: Vec<char> = sources[round % sources.len()].chars().collect();
        for _ in 0..rng.usize(1..4) {
            let (place, other) = (rng.usize(..text.len()), text[rng.usize(..text.len())]);
            match rng.u8(..4) {
                0 => drop(text.remove(place)),
                1 => text[place] = other,
                2 => text.insert(place, other),
                _ => text.insert(place, rng.char(..)),
            }
        }
        let import = Import::read(
            &String::from_iter(text),
            Options { home: "/h".as_ref(), allow_adds: rng.bool() },
        );
        import.and_then(|mut import| import.apply(&mut Default::default(), None)).is_ok()
    });
    assert!((1..20_000).contains(&read.count()));
}
