//! Claude Code's `settings.json`.

use anyhow::{Result, bail, ensure};
use serde_json::Value as Json;

use super::{Import, string, strings};
use crate::agents::Agent;
use crate::policy::{List, Mode};

pub fn read(settings: &Json, import: &mut Import) -> Result<()> {
    import.source = "Claude Code's settings";
    let permissions = settings.get("permissions").unwrap_or(&Json::Null);
    ensure!(permissions.is_object() || permissions.is_null(), "`permissions` is not an object");
    for list in [List::Deny, List::Ask, List::Allow] {
        for rule in strings(permissions, &list.to_string())? {
            read_rule(rule.trim(), list, import);
        }
    }
    if let Some(name) = string(permissions, "defaultMode")?.or(string(settings, "defaultMode")?) {
        let is_disabled = |key| {
            permissions.get(key).or(settings.get(key)).is_some_and(|value| value == "disable")
        };
        let mode = match name {
            "bypassPermissions" if !is_disabled("disableBypassPermissionsMode") => Mode::Full,
            "auto" if !is_disabled("disableAutoMode") => Mode::Auto,
            "default" | "manual" | "acceptEdits" | "bypassPermissions" | "auto" => Mode::Ask,
            "dontAsk" | "plan" => Mode::Allowlist,
            _ => bail!("`defaultMode` has the unknown value {name:?}"),
        };
        import.set_mode(None, mode);
    }
    if let Some(model) = string(settings, "model")? {
        import.set_reviewer(None, model.trim_end_matches("[1m]"), None);
    }
    for key in ["additionalDirectories", "hooks", "sandbox"] {
        if permissions.get(key).or(settings.get(key)).is_some() {
            import.leave_out(key, "it stays Claude Code's own setting");
        }
    }
    Ok(())
}

/// A rule keeps its `Bash(...)` spelling, and with it Claude Code's narrower matching.
fn read_rule(rule: &str, list: List, import: &mut Import) {
    match (rule.split_once('('), list) {
        (Some(("Bash", command)), _) if !is_one_command(command.trim_end_matches(')')) => {
            import.leave_out_rule(
                list,
                rule,
                "a rule matches one command, with no operator, redirection or variable",
            );
        }
        (None, List::Deny) => import.add_tool(None, "deny", whole_tool(rule)),
        (Some(("Bash", _)), _) => import.add_rule(None, list, rule.to_owned()),
        (None, _) if rule == "Bash" => import.add_rule(None, list, rule.to_owned()),
        _ => import.leave_out(
            format_args!("{list} {rule}"),
            "it is not about commands; Claude Code itself goes on obeying it",
        ),
    }
}

/// `mcp__server` stands for every tool of that server.
fn whole_tool(name: &str) -> String {
    match name.strip_prefix("mcp__") {
        Some(server) if !server.contains("__") && !server.ends_with('*') => format!("{name}__*"),
        _ => Agent::Claude.canonical_tool(name),
    }
}

fn is_one_command(text: &str) -> bool {
    let is_syntax = |word: &str| {
        !word.contains(['\'', '"']) && word.contains(['|', '&', ';', '<', '>', '`', '$'])
    };
    let has_assignment = text.split_whitespace().next().is_some_and(|first| first.contains('='));
    !has_assignment && !text.split_whitespace().any(is_syntax)
}
