//! Codex: hooks for `PreToolUse` and `PermissionRequest`, which it runs only once they are trusted.

mod prelude;
mod transcript;
mod trust;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

pub use transcript::{Sandbox, first_cwd, sandbox};

use super::setup::{Change, Wiring, read, utf8};
use super::shell::{Meaning, ShellText};
use super::{Facts, Start, Ways, settings};
use crate::os::environment::Environment;
use crate::policy::Mode;

/// Each event, and its name in the key under which a hook is trusted.
const EVENTS: [(&str, &str); 2] =
    [("PreToolUse", "pre_tool_use"), ("PermissionRequest", "permission_request")];
/// The file that hooks from the command line are said to come from.
const COMMAND_LINE: &str = "/<session-flags>/config.toml";
const FACTS: Facts = Facts {
    name: "codex",
    title: "Codex",
    programs: &["codex", "codex.js"],
    tools: &[
        ("exec", "bash"),
        ("process", "write_stdin"),
        ("sessions_spawn", "spawn_agent resume_agent close_agent"),
        ("sessions_send", "send_input"),
        ("agents_wait", "wait_agent"),
        ("agents_list", "list_agent_models"),
        ("ask_user", "request_user_input request_permissions"),
        ("bundle-mcp", "list_mcp_resources list_mcp_resource_templates read_mcp_resource"),
        ("session_status", "update_plan message_user tool_search"),
    ],
    shell_limit: 10,
    hook_limit: 3600,
};

pub struct Codex;

impl Ways for Codex {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    fn meaning(&self, shell: &ShellText) -> Meaning {
        let text = shell.text;
        let is_snapshot = text.contains("__codex_snapshot_command")
            || (text.starts_with("set -e; . \"") && text.contains("/shell_snapshots/"));
        if is_snapshot && self.is_own_program("", shell.env) {
            return Meaning::Housekeeping;
        }
        prelude::unwrap(shell).unwrap_or(Meaning::Plain)
    }

    fn is_own_program(&self, _: &str, env: Environment) -> bool {
        env.get("CODEX_THREAD_ID").is_none()
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let (file, handler, mut trusted) = (hooks_file(wiring), handler(wiring), Vec::new());
        let hooks = settings::edit(&file, |root| {
            for (event, label) in EVENTS {
                let group = settings::add_hook(root, event, &handler)?;
                trusted
                    .push((trust::key(utf8(&file)?, label, group), trust::hash(label, &handler)));
            }
            Ok(())
        })?;
        let config = trust::edit(&config_file(wiring), |state| {
            for (key, hash) in trusted {
                trust::grant(state, &key, &hash);
            }
        })?;
        Ok(vec![hooks, config])
    }

    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let file = hooks_file(wiring);
        let (name, before) = (utf8(&file)?, settings::load(&file)?);
        let hooks = settings::edit(&file, |root| {
            EVENTS.iter().for_each(|(event, _)| settings::remove_hook(root, event));
            Ok(())
        })?;
        let config = trust::edit(&config_file(wiring), |state| {
            for (event, label) in EVENTS {
                let groups = before["hooks"][event].as_array().map_or(&[][..], Vec::as_slice);
                trust::revoke(state, name, label, groups);
            }
        })?;
        Ok(vec![hooks, config])
    }

    fn obstacle(&self, wiring: &Wiring) -> Result<Option<String>> {
        let codex = which::which("codex").ok();
        Ok(codex.and_then(|codex| trust::obstacle(codex.as_ref(), &[], &wiring.hook_line())))
    }

    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()> {
        let mut overrides = vec!["features.hooks=true".to_owned()];
        if !wiring.to_set_up()?.is_empty() {
            overrides.extend(hook_overrides(&handler(wiring))?);
        }
        if start.mode == Mode::Auto && !prefers_read_only(wiring)? {
            overrides.push(r#"sandbox_mode="workspace-write""#.to_owned());
        }
        let options = overrides.into_iter().flat_map(|pair| ["-c".into(), pair.into()]);
        let options: Vec<OsString> = options.collect();
        if let Some(obstacle) =
            trust::obstacle(command.get_program(), &options, &wiring.hook_line())
        {
            bail!(obstacle);
        }
        let (before, after) = start.arguments.split_at(place_for_overrides(start.arguments));
        command.args(before).args(options).args(after);
        Ok(())
    }
}

fn hooks_file(wiring: &Wiring) -> PathBuf {
    let chosen = std::env::var_os("CODEX_HOME").is_some();
    let folder = wiring.folder_from("CODEX_HOME", ".codex");
    // Trust is kept under the path as Codex spells it.
    let folder = if chosen {
        crate::os::paths::real(&folder)
    } else {
        std::env::home_dir().map_or(folder, |home| home.join(".codex"))
    };
    folder.join("hooks.json")
}

fn config_file(wiring: &Wiring) -> PathBuf {
    hooks_file(wiring).with_file_name("config.toml")
}

fn handler(wiring: &Wiring) -> Value {
    json!({
        "type": "command",
        "command": wiring.hook_line(),
        "timeout": FACTS.hook_limit,
        "onFailure": "block",
    })
}

fn hook_overrides(handler: &Value) -> Result<Vec<String>> {
    let groups = toml::Value::try_from(json!([{"hooks": [handler]}]))?;
    let trusted = EVENTS.map(|(_, label)| {
        let state = json!({"trusted_hash": trust::hash(label, handler)});
        (trust::key(COMMAND_LINE, label, 0), state)
    });
    let state = toml::Value::try_from(serde_json::Map::from_iter(trusted))?;
    let hooks = EVENTS.iter().map(|(event, _)| format!("hooks.{event}={groups}"));
    Ok(hooks.chain([format!("hooks.state={state}")]).collect())
}

fn prefers_read_only(wiring: &Wiring) -> Result<bool> {
    let file = config_file(wiring);
    let config: toml::Table = (read(&file)?.unwrap_or_default().parse())
        .with_context(|| format!("cannot read {}", file.display()))?;
    Ok(config.get("sandbox_mode").and_then(toml::Value::as_str) == Some("read-only"))
}

/// A `-c` after a subcommand can discard those before it, so the gate's join the last run of them.
fn place_for_overrides(arguments: &[OsString]) -> usize {
    let is_override = |word: &OsString| {
        let word = word.as_encoded_bytes();
        word.starts_with(b"-c") || word.starts_with(b"--config")
    };
    let options = arguments.split(|word| word == "--").next().unwrap_or_default();
    let mut place = options.iter().rposition(is_override).unwrap_or(0);
    while place >= 2 && is_override(&options[place - 2]) {
        place -= 2;
    }
    place
}

/// The patch, if all that `command` does is to hand one to Codex's own `apply_patch`.
pub fn patch_in(command: &str) -> Option<&str> {
    let (first, rest) = command.trim().split_once('\n')?;
    let end = first.strip_prefix("apply_patch <<")?.trim();
    let end = end.strip_prefix('\'')?.strip_suffix('\'')?;
    let patch = rest.strip_suffix(end)?.strip_suffix('\n')?;
    let is_one_word = !end.is_empty() && end.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_one_word && !patch.split('\n').any(|line| line == end)).then_some(patch)
}
