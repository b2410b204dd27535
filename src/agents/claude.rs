//! Claude Code: a `PreToolUse` hook.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jsonc_parser::cst::CstObject;
use serde_json::json;

use super::setup::{Change, Wiring, read};
use super::shell::{Meaning, ShellText, unquote};
use super::{Facts, Start, Ways, settings};
use crate::os::environment::Environment;

const EVENT: &str = "PreToolUse";
const FACTS: Facts = Facts {
    name: "claude",
    title: "Claude Code",
    programs: &["claude", "claude.exe"],
    tools: &[
        ("exec", "bash powershell"),
        ("process", "monitor bashoutput taskoutput killshell killbash taskstop"),
        ("read", "grep notebookread lsp"),
        ("ls", "glob"),
        ("edit", "multiedit notebookedit enterworktree exitworktree"),
        ("web_fetch", "webfetch"),
        ("web_search", "websearch"),
        ("sessions_spawn", "agent task workflow teamcreate teamdelete"),
        ("sessions_list", "listagents"),
        ("sessions_send", "sendmessage"),
        ("automations", "schedulewakeup croncreate crondelete cronlist remotetrigger"),
        ("ask_user", "askuserquestion"),
        ("bundle-mcp", "listmcpresourcestool readmcpresourcetool"),
        (
            "session_status",
            "todowrite taskcreate taskget tasklist taskupdate enterplanmode exitplanmode \
             toolsearch skill reportfindings structuredoutput",
        ),
    ],
    shell_limit: 120,
    hook_limit: 3600,
};

pub struct Claude;

impl Ways for Claude {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// Whatever a model writes reaches the shell inside the wrapper, so the rest is Claude Code's.
    fn meaning(&self, shell: &ShellText) -> Meaning {
        let text = shell.text;
        if let Some((front, _)) = text.rsplit_once(" && pwd -P >| ") {
            let front = front.strip_suffix(" < /dev/null").unwrap_or(front);
            let quoted = front.strip_prefix("eval ");
            let quoted = quoted.or_else(|| Some(front.split_once(" && eval ")?.1));
            let command = quoted.and_then(|quoted| unquote(quoted, r#"'"'"'"#));
            return command.map_or(Meaning::Plain, Meaning::Wrapped);
        }
        let lists_variables = text.starts_with("{ 'eval' 'case ") && text.ends_with("; } && env");
        let takes_snapshot = (text.trim_start())
            .starts_with(r"\builtin echo '--- claude-code-snapshot-started ---'");
        match lists_variables || takes_snapshot || self.is_own_program("", shell.env) {
            true => Meaning::Housekeeping,
            false => Meaning::Plain,
        }
    }

    /// A model's commands get `_agent` here.
    fn is_own_program(&self, _: &str, env: Environment) -> bool {
        (env.get("AI_AGENT")).is_some_and(|role| role.as_encoded_bytes().ends_with(b"_harness"))
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        Ok(vec![settings::edit(&file(wiring), |root| add_hook(root, wiring))?])
    }

    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let remove = |root: &_| {
            settings::remove_hook(root, EVENT);
            Ok(())
        };
        Ok(vec![settings::edit(&file(wiring), remove)?])
    }

    fn obstacle(&self, wiring: &Wiring) -> Result<Option<String>> {
        let projects = [".claude/settings.local.json", ".claude/settings.json"].map(PathBuf::from);
        for file in projects.into_iter().chain([file(wiring)]) {
            if let Some(is_off) = settings::load(&file)?["disableAllHooks"].as_bool() {
                let file = file.display();
                return Ok(
                    is_off.then(|| format!("{file} turns hooks off; remove `disableAllHooks`"))
                );
            }
        }
        Ok(None)
    }

    /// Settings from the command line beat a project's, and an identical hook runs only once.
    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()> {
        let mut options = start.arguments.iter().take_while(|word| *word != "--");
        ensure!(
            !options.any(|word| word == "--bare" || word == "--safe-mode"),
            "`--bare` and `--safe-mode` turn hooks off, so the gate would see nothing"
        );
        let (own, arguments) = take_settings(start.arguments)?;
        let merged = settings::edit_text(&own, |root| {
            settings::set(root, "disableAllHooks", &false.into());
            add_hook(root, wiring)
        });
        let merged = merged.context("cannot read the value of `--settings`")?;
        let file = wiring.own_json(&merged.unwrap_or(own))?;
        command.arg("--settings").arg(file).args(arguments);
        command.env_remove("CLAUDE_CODE_SIMPLE").env_remove("CLAUDE_CODE_SAFE_MODE");
        Ok(())
    }
}

fn file(wiring: &Wiring) -> PathBuf {
    (wiring.folder_from("CLAUDE_CONFIG_DIR", ".claude")).join("settings.json")
}

fn add_hook(root: &CstObject, wiring: &Wiring) -> Result<()> {
    let handler = json!({
        "type": "command",
        "command": wiring.hook_line(),
        "timeout": FACTS.hook_limit,
        "onFailure": "block",
    });
    settings::add_hook(root, EVENT, &handler).map(drop)
}

/// The operator's own `--settings`, which would replace the gate's, and the other arguments.
fn take_settings(arguments: &[OsString]) -> Result<(String, Vec<&OsString>)> {
    let (mut given, mut others, mut rest) = (None, Vec::new(), arguments.iter());
    while let Some(word) = rest.next() {
        match word.to_str().unwrap_or_default() {
            "--" => others.extend([word].into_iter().chain(&mut rest)),
            "--settings" => {
                given = Some(rest.next().context("`--settings` needs a value")?.clone())
            }
            text if let Some(value) = text.strip_prefix("--settings=") => {
                given = Some(value.into())
            }
            _ => others.push(word),
        }
    }
    let text = match given {
        None => String::new(),
        Some(json) if json.to_string_lossy().trim_start().starts_with('{') => {
            json.to_string_lossy().into()
        }
        Some(file) => {
            read(file.as_ref())?.with_context(|| format!("{} does not exist", file.display()))?
        }
    };
    Ok((text, others))
}

pub fn can_ask(permission_mode: Option<&str>, env: Environment) -> bool {
    let is_attended = env.get("CLAUDE_CODE_SESSION_ATTENDED").map(|value| value != "0");
    let is_headless = env.get("CLAUDE_CODE_ENTRYPOINT").is_some_and(|way| way == "sdk-cli");
    permission_mode != Some("dontAsk")
        && is_attended.unwrap_or(!is_headless && permission_mode != Some("bypassPermissions"))
}
