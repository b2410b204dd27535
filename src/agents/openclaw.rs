//! OpenClaw: the shim as its shell, and a plugin for its other tools and the id of each agent.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::setup::{Change, Wiring, utf8};
use super::shell::{Meaning, ShellText, unquote};
use super::{Facts, Start, Ways, settings};
use crate::os::environment::Environment;

const ID: &str = "execgate";
const PLUGIN: [(&str, &str); 3] = [
    (
        "index.mjs",
        concat!(include_str!("plugins/hook.mjs"), "\n", include_str!("plugins/openclaw.mjs")),
    ),
    (
        "package.json",
        r#"{"name": "execgate", "version": "1.0.0", "openclaw": {"extensions": ["./index.mjs"]}}
"#,
    ),
    (
        "openclaw.plugin.json",
        r#"{"id": "execgate", "configSchema": {"type": "object"}, "activation": {"onStartup": true, "onCapabilities": ["hook"]}}
"#,
    ),
];
const QUOTE: &str = r"'\''";
const PREPEND: &str =
    r#"export PATH="${OPENCLAW_PREPEND_PATH}${PATH:+:$PATH}"; unset OPENCLAW_PREPEND_PATH; "#;
const ADJUST_OOM_SCORE: &str =
    r#"echo 1000 > /proc/self/oom_score_adj 2>/dev/null; exec "$0" "$@""#;
const FACTS: Facts = Facts {
    name: "openclaw",
    title: "OpenClaw",
    programs: &["openclaw", "openclaw.mjs"],
    tools: &[
        ("exec", "exec bash"),
        ("apply_patch", "apply-patch"),
        ("automations", "cron"),
        // What these lead to is a tool call of its own.
        ("session_status", "code_mode_exec tool_call tool_describe tool_search"),
    ],
    shell_limit: 10,
    hook_limit: 600,
};

pub struct Openclaw;

impl Ways for Openclaw {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// A model's text can reach the shell bare, so nothing in a wrapper is taken on trust.
    fn meaning(&self, shell: &ShellText) -> Meaning {
        let text = shell.text;
        let tries_snapshot =
            || is_snapshot(text.strip_prefix(". ")?.strip_suffix(" >/dev/null 2>&1")?, shell);
        let is_housekeeping = match shell.options.first().map(String::as_str) {
            Some("-i") => text.contains("__OPENCLAW_SHELL_SNAPSHOT_CAPTURE__"),
            Some("-l") => text == r"printf '\0'; env -0",
            _ => tries_snapshot().is_some(),
        };
        if is_housekeeping {
            return Meaning::Housekeeping;
        }
        if text == ADJUST_OOM_SCORE {
            return Meaning::Trampoline;
        }
        let after_snapshot = after_snapshot(shell);
        let command = after_snapshot.as_deref().unwrap_or(text);
        let folders = shell.env.get("OPENCLAW_PREPEND_PATH").and_then(|folders| folders.to_str());
        match command.strip_prefix(PREPEND).zip(folders) {
            Some((command, folders)) => Meaning::WrappedWithPath(command.into(), folders.into()),
            None => after_snapshot.map_or(Meaning::Plain, Meaning::Wrapped),
        }
    }

    fn is_own_program(&self, _: &str, env: Environment) -> bool {
        env.get("OPENCLAW_SHELL").is_none()
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let mut changes = plugin_files(wiring, |source| Some(wiring.plugin(source)))?;
        let is_listed = is_allowed(&settings::load(&config_file(wiring))?);
        changes.push(settings::edit(&config_file(wiring), |root| {
            let plugins = settings::object(root, "plugins")?;
            let entry = settings::object(&settings::object(&plugins, "entries")?, ID)?;
            settings::set(&entry, "enabled", &true.into());
            if !is_listed {
                settings::array(&plugins, "allow")?.append(ID.into());
            }
            Ok(())
        })?);
        Ok(changes)
    }

    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let mut changes = plugin_files(wiring, |_| None)?;
        changes.push(settings::edit(&config_file(wiring), |root| {
            let Some(plugins) = root.object_value("plugins") else {
                return Ok(());
            };
            // An empty list would allow every plugin.
            let allowed = plugins.array_value("allow").map(|list| list.elements());
            (allowed.filter(|ids| ids.len() > 1).into_iter().flatten())
                .filter(|id| settings::value_of(&Some(id.clone())) == ID)
                .for_each(|id| id.remove());
            if let Some(entry) = plugins.object_value("entries").and_then(|entries| entries.get(ID))
            {
                entry.remove();
                settings::prune(&plugins, "entries");
                settings::prune(root, "plugins");
            }
            Ok(())
        })?);
        Ok(changes)
    }

    fn obstacle(&self, wiring: &Wiring) -> Result<Option<String>> {
        let file = config_file(wiring);
        let plugins = settings::load(&file)?["plugins"].take();
        let is_off = plugins["enabled"] == false || has_id(&plugins["deny"]);
        let file = file.display();
        Ok(is_off.then(|| {
            format!("{file} turns the plugin off; see `plugins.enabled` and `plugins.deny`")
        }))
    }

    /// Only its config can name a plugin, so for one run it gets a config that includes the user's.
    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()> {
        // Under another name than `bash`, the shell is not given snapshots that replace `PATH`.
        command.env("SHELL", start.shell.with_file_name("execgate-sh")).args(start.arguments);
        if let Some(obstacle) = self.obstacle(wiring)? {
            eprintln!("execgate: only commands are gated, because {obstacle}");
        }
        if wiring.to_set_up()?.is_empty() {
            return Ok(());
        }
        let mut folder = PathBuf::new();
        for (name, source) in PLUGIN {
            folder = wiring.own_file(&format!("{ID}/{name}"), &wiring.plugin(source))?;
            folder.pop();
        }
        let own = config_file(wiring);
        let plugins =
            json!({"load": {"paths": [utf8(&folder)?]}, "entries": {ID: {"enabled": true}}});
        let mut config = json!({"plugins": plugins});
        if !is_allowed(&settings::load(&own)?) {
            config["plugins"]["allow"] = json!([ID]);
        }
        if own.exists() {
            config["$include"] = utf8(&own)?.into();
        }
        let known = std::env::var_os("OPENCLAW_INCLUDE_ROOTS");
        let roots = [own.clone(), crate::os::paths::real(&own)].map(|file| file.with_file_name(""));
        let roots = roots.into_iter().chain(known.iter().flat_map(std::env::split_paths));
        command
            .env("OPENCLAW_CONFIG_PATH", wiring.own_json(&config.to_string())?)
            .env("OPENCLAW_INCLUDE_ROOTS", std::env::join_paths(roots)?)
            .env("OPENCLAW_STATE_DIR", state_folder(wiring));
        Ok(())
    }
}

fn state_folder(wiring: &Wiring) -> PathBuf {
    let usual = wiring.folder_from("OPENCLAW_HOME", "").join(".openclaw");
    wiring.folder_from("OPENCLAW_STATE_DIR", usual)
}

fn config_file(wiring: &Wiring) -> PathBuf {
    wiring.folder_from("OPENCLAW_CONFIG_PATH", state_folder(wiring).join("openclaw.json"))
}

fn plugin_files(wiring: &Wiring, content: impl Fn(&str) -> Option<String>) -> Result<Vec<Change>> {
    let folder = state_folder(wiring).join("extensions").join(ID);
    let change = |(name, source)| Change::whole(folder.join(name), content(source));
    PLUGIN.into_iter().map(change).collect()
}

fn is_allowed(config: &Value) -> bool {
    let allowed = &config["plugins"]["allow"];
    allowed.as_array().is_none_or(Vec::is_empty) || has_id(allowed)
}

fn has_id(list: &Value) -> bool {
    list.as_array().is_some_and(|ids| ids.iter().any(|id| id == ID))
}

/// Whether the word names a file among OpenClaw's snapshots, where an agent may not write.
fn is_snapshot(word: &str, shell: &ShellText) -> Option<()> {
    let file = unquote(word, QUOTE)?;
    let folder = shell.home.join(".openclaw/cache/shell-snapshots");
    (Path::new(&file).parent()? == folder).then_some(())
}

/// The command after a snapshot is read and variables get back the values that they had.
fn after_snapshot(shell: &ShellText) -> Option<String> {
    let (first, mut rest) = shell.text.strip_prefix("if [ -r ")?.split_once('\n')?;
    let (tested, read) = first.strip_suffix("; fi")?.split_once(" ]; then . ")?;
    is_snapshot(read, shell).filter(|()| tested == read)?;
    while !rest.starts_with("eval ") {
        let (line, later) = rest.split_once('\n')?;
        let (name, value) = match line.strip_prefix("unset ") {
            Some(name) => (name, None),
            None => {
                let (name, value) = line.strip_prefix("export ")?.split_once('=')?;
                (name, Some(unquote(value, QUOTE)?))
            }
        };
        let is_name = name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        let is_restored = shell.env.get(name) == value.as_deref().map(AsRef::as_ref);
        rest = Some(later).filter(|_| is_name && is_restored)?;
    }
    unquote(rest.strip_prefix("eval ")?, QUOTE)
}
