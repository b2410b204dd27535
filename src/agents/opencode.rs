//! opencode: a plugin that calls the hook and makes the shim its shell.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::setup::{Change, Wiring, utf8};
use super::{Facts, Start, Ways, settings};
use crate::os::environment::Environment;

const PLUGIN: &str =
    concat!(include_str!("plugins/hook.mjs"), "\n", include_str!("plugins/opencode.mjs"));
const EXTRA_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const FACTS: Facts = Facts {
    name: "opencode",
    title: "opencode",
    programs: &["opencode", "opencode.exe", ".opencode"],
    tools: &[
        ("exec", "bash shell"),
        ("read", "grep lsp"),
        ("ls", "glob list"),
        ("edit", "multiedit"),
        ("apply_patch", "patch"),
        ("web_fetch", "webfetch"),
        ("web_search", "websearch codesearch"),
        ("sessions_spawn", "task"),
        ("ask_user", "question"),
        ("session_status", "todowrite todoread skill plan_enter plan_exit invalid"),
    ],
    shell_limit: 120,
    hook_limit: 3600,
};

pub struct Opencode;

impl Ways for Opencode {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// A shell that becomes its last program leaves that program's path in `_`.
    fn is_own_program(&self, name: &str, env: Environment) -> bool {
        !env.get("_").is_some_and(|last| Path::new(last).ends_with(name))
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        Ok(vec![Change::whole(file(wiring), Some(wiring.plugin(PLUGIN)))?])
    }

    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        Ok(vec![Change::whole(file(wiring), None)?])
    }

    /// The shell is set here too, for `--pure`, which loads no plugins.
    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()> {
        let own = std::env::var(EXTRA_CONFIG).unwrap_or_default();
        let config = settings::edit_text(&own, |root| {
            settings::set(root, "shell", &utf8(start.shell)?.into());
            if !wiring.to_set_up()?.is_empty() {
                let plugin = wiring.own_file("execgate.js", &wiring.plugin(PLUGIN))?;
                settings::array(root, "plugin")?.append(utf8(&plugin)?.into());
            }
            Ok(())
        });
        let config = config.with_context(|| format!("cannot add to {EXTRA_CONFIG}"))?;
        command.env(EXTRA_CONFIG, config.unwrap_or(own)).args(start.arguments);
        Ok(())
    }
}

fn file(wiring: &Wiring) -> PathBuf {
    (wiring.folder_from("XDG_CONFIG_HOME", ".config")).join("opencode/plugins/execgate.js")
}
