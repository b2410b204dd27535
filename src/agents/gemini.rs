//! Gemini CLI: the shim as its `bash` for one run, and a `BeforeTool` hook for good.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::setup::{Change, Wiring};
use super::shell::{Meaning, ShellText, is_literal_path};
use super::{Facts, Start, Ways, settings};
use crate::os::environment::Environment;

const EVENT: &str = "BeforeTool";
const BEFORE_FILE: &str = "shopt -u promptvars nullglob extglob nocaseglob dotglob; _bgpids_file=";
const BEFORE_COMMAND: &str = "\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n";
const AFTER_COMMAND: &str = "\n)\n__code=$?\nexit $__code";
/// Gemini CLI runs the tool if its hook dies silently.
pub const OR_BLOCK: &str = " || { echo 'execgate: nothing was run' >&2; exit 2; }";
const FACTS: Facts = Facts {
    name: "gemini",
    title: "Gemini CLI",
    programs: &["gemini", "gemini.js"],
    tools: &[
        ("exec", "run_shell_command"),
        ("process", "list_background_processes read_background_output"),
        ("read", "read_file read_many_files grep_search search_file_content"),
        ("ls", "list_directory glob"),
        ("write", "write_file"),
        ("edit", "replace"),
        ("web_search", "google_web_search"),
        ("sessions_spawn", "invoke_agent"),
        ("memory_get", "save_memory"),
        (
            "session_status",
            "update_topic write_todos enter_plan_mode exit_plan_mode activate_skill \
             get_internal_docs complete_task",
        ),
    ],
    shell_limit: 300,
    hook_limit: 3600,
};

pub struct Gemini;

impl Ways for Gemini {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// Text that closes the subshell early does not parse by itself, and so is `danger`.
    fn meaning(&self, shell: &ShellText) -> Meaning {
        let Some(wrapped) = shell.text.strip_prefix(BEFORE_FILE) else {
            let is_hook =
                shell.env.get("GEMINI_SESSION_ID").is_some() && self.is_own_program("", shell.env);
            return if is_hook { Meaning::Housekeeping } else { Meaning::Plain };
        };
        let command = || {
            let (file, rest) = wrapped.split_once(BEFORE_COMMAND)?;
            let command = rest.strip_suffix(AFTER_COMMAND)?;
            (is_literal_path(file) && file.ends_with("/bgpids.tmp")).then(|| command.to_owned())
        };
        command().map_or(Meaning::Plain, Meaning::Wrapped)
    }

    fn is_own_program(&self, _: &str, env: Environment) -> bool {
        env.get("GEMINI_CLI_IN_SHELL").is_none()
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let handler = json!({
            "name": "execgate",
            "type": "command",
            "command": wiring.hook_line() + OR_BLOCK,
            "timeout": FACTS.hook_limit * 1000,
        });
        let add = |root: &_| settings::add_hook(root, EVENT, &handler).map(drop);
        Ok(vec![settings::edit(&file(wiring), add)?])
    }

    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let remove = |root: &_| {
            settings::remove_hook(root, EVENT);
            Ok(())
        };
        Ok(vec![settings::edit(&file(wiring), remove)?])
    }

    fn obstacle(&self, wiring: &Wiring) -> Result<Option<String>> {
        for file in [".gemini/settings.json".into(), file(wiring)] {
            let config = settings::load(&file)?["hooksConfig"].take();
            let disabled = config["disabled"].as_array();
            if config["enabled"] == false
                || disabled.is_some_and(|names| names.contains(&"execgate".into()))
            {
                let file = file.display();
                return Ok(Some(format!("{file} turns the hook off; correct its `hooksConfig`")));
            }
        }
        Ok(None)
    }

    /// It takes `bash` from `PATH`, and settings from no file but the user's and root's.
    fn prepare(&self, start: &Start, _: &Wiring, command: &mut Command) -> Result<()> {
        command.args(start.arguments);
        Ok(())
    }
}

fn file(wiring: &Wiring) -> PathBuf {
    (wiring.folder_from("GEMINI_CLI_HOME", "")).join(".gemini/settings.json")
}
