//! What an agent's hook sends, and the reply that it understands.
//!
//! Codex and Gemini CLI took the shape of Claude Code's events, and execgate's plugins use it too.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use super::codex::{Sandbox, sandbox};
use super::{Agent, claude, codex};
use crate::os::environment::Environment;
use crate::shell::Access;

const FOLDER_KEYS: [&str; 2] = ["workdir", "dir_path"];
const PATH_KEYS: &[&str] = &[
    "file_path",
    "filePath",
    "notebook_path",
    "absolute_path",
    "path",
    "paths",
    "dir_path",
    "glob",
    "include",
    "include_pattern",
    "image",
    "pdf",
];
const PATCH_KEYS: [&str; 4] = ["command", "input", "patch", "patchText"];
const PATCH_HEADERS: [&str; 4] = ["Add File:", "Update File:", "Delete File:", "Move to:"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    #[serde(rename = "hook_event_name")]
    pub moment: Moment,
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    pub transcript_path: Option<PathBuf>,
    pub permission_mode: Option<String>,
    tool_name: String,
    tool_input: Value,
    /// From a plugin: the folder that the agent works in.
    project: Option<PathBuf>,
    /// From a plugin: which of a gateway's agents this is.
    pub member: Option<String>,
    /// From a plugin: the command will run on another host or in a container, not in the shim.
    pub is_remote: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize)]
pub enum Moment {
    #[default]
    #[serde(alias = "BeforeTool")]
    PreToolUse,
    /// The agent is about to ask its user, as Codex does to leave its sandbox.
    PermissionRequest,
    /// From a plugin, which wants the path of the shell shim.
    ShellRequest,
}

pub struct ToolCall {
    /// The canonical name, which the tool policy knows.
    pub tool: String,
    pub action: Action,
}

pub enum Action {
    Command {
        /// What the agent will give to its shell.
        text: String,
        /// Shell text for whatever else the model has chosen about it, such as variables.
        preamble: String,
    },
    Files(Vec<(Access, String)>),
}

pub enum Answer {
    /// The agent's own permissions decide.
    NoObjection,
    Allow(String),
    /// Allow, with this text in place of the command.
    Replace(String, String),
    Ask(String),
    Deny(String),
}

impl Event {
    pub fn parse(json: &[u8]) -> Result<Event> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        serde_json::from_slice(json).context("cannot read the hook's input")
    }

    pub fn tool_name(&self) -> &str {
        &self.tool_name
    }

    pub fn tool_call(&self, agent: Agent) -> Result<ToolCall> {
        let name = self.tool_name.trim().to_lowercase();
        anyhow::ensure!(!name.is_empty(), "the hook's input has no `tool_name`");
        let tool = &*agent.canonical_tool(&name);
        let (tool, action) = match tool {
            "exec" => {
                let text = (self.text("command")).context("the tool call has no `command`")?;
                match codex::patch_in(text).filter(|_| agent == Agent::Codex) {
                    Some(patch) => ("apply_patch", patched_files(patch)?),
                    None => (tool, self.command(&name, text)?),
                }
            }
            "process" if let Some(text) = self.text("command") => {
                ("exec", self.command(&name, text)?)
            }
            "apply_patch" => {
                let patch = PATCH_KEYS.iter().find_map(|key| self.text(key));
                (tool, patched_files(patch.unwrap_or_default())?)
            }
            "write" | "edit" => match self.paths(Access::Truncate) {
                paths if paths.is_empty() => bail!("the tool call names no file"),
                paths => (tool, Action::Files(paths)),
            },
            "read" | "view_image" | "pdf" => (tool, Action::Files(self.paths(Access::Read))),
            _ => (tool, Action::Files(Vec::new())),
        };
        let tool = tool.to_owned();
        Ok(ToolCall { tool, action })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.tool_input.get(key)?.as_str()
    }

    fn command(&self, tool: &str, text: &str) -> Result<Action> {
        anyhow::ensure!(tool != "powershell", "PowerShell text cannot be analysed");
        let variables = self.tool_input.get("env").and_then(Value::as_object);
        let export = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
            let (name, value) = (shell_words::quote(name), shell_words::quote(&value));
            format!("export {name}={value}; ")
        };
        Ok(Action::Command {
            text: text.to_owned(),
            preamble: variables.into_iter().flatten().map(export).collect(),
        })
    }

    fn paths(&self, access: Access) -> Vec<(Access, String)> {
        let values = PATH_KEYS.iter().filter_map(|key| self.tool_input.get(key));
        let listed = values.flat_map(|value| match value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        });
        // OpenClaw drops these prefixes, so they would hide which file is meant.
        let spellings = listed.filter_map(Value::as_str).flat_map(|path| {
            let bare = path.trim().trim_start_matches('@');
            let bare = bare.strip_prefix("file://").unwrap_or(bare);
            std::iter::once(path).chain((bare != path).then_some(bare))
        });
        spellings.map(|path| (access, path.to_owned())).collect()
    }

    /// The folder that a command runs in, which some agents let the model choose.
    pub fn folder(&self, base: PathBuf) -> PathBuf {
        let chosen = FOLDER_KEYS.iter().find_map(|key| self.text(key));
        match chosen.filter(|_| self.text("command").is_some()) {
            Some(folder) => base.join(folder),
            None => base,
        }
    }

    /// The folder that the conversation began in, as far as the agent tells.
    pub fn project(&self, agent: Agent, env: Environment) -> Option<PathBuf> {
        let told = match agent {
            Agent::Claude => env.get("CLAUDE_PROJECT_DIR").map(PathBuf::from),
            Agent::Codex => self.transcript_path.as_deref().and_then(codex::first_cwd),
            _ => self.project.clone(),
        };
        told.or_else(|| self.cwd.clone())
    }

    /// Whether the agent would ask a person if the answer is [`Answer::Ask`].
    pub fn can_ask(&self, agent: Agent, env: Environment) -> bool {
        agent == Agent::Claude && claude::can_ask(self.permission_mode.as_deref(), env)
    }

    /// The hook's output, if it has any.
    pub fn reply(&self, agent: Agent, answer: Answer) -> Option<Value> {
        let replaced = |command: String| {
            let mut input = self.tool_input.as_object().cloned().unwrap_or_else(Map::new);
            input.insert("command".to_owned(), command.into());
            input
        };
        let output = match (self.moment, agent, answer) {
            (_, _, Answer::NoObjection) => return None,
            (Moment::PermissionRequest, _, answer) => {
                let decision = match answer {
                    Answer::Allow(_) => json!({"behavior": "allow"}),
                    Answer::Deny(message) => json!({"behavior": "deny", "message": message}),
                    _ => return None,
                };
                json!({"hookEventName": "PermissionRequest", "decision": decision})
            }
            (_, Agent::Gemini, Answer::Deny(reason) | Answer::Ask(reason)) => {
                return Some(json!({"decision": "deny", "reason": reason}));
            }
            (_, Agent::Gemini, Answer::Replace(_, text)) => json!({"tool_input": replaced(text)}),
            (_, Agent::Claude, Answer::Allow(reason)) => permission("allow", reason),
            // Codex takes a bare `allow` for a broken hook.
            (_, _, Answer::Allow(_)) => return None,
            (_, _, Answer::Replace(reason, text)) => {
                let mut output = permission("allow", reason);
                output["updatedInput"] = replaced(text).into();
                output
            }
            (_, Agent::Claude, Answer::Ask(reason)) => permission("ask", reason),
            (_, _, Answer::Deny(reason) | Answer::Ask(reason)) => permission("deny", reason),
        };
        Some(json!({"hookSpecificOutput": output}))
    }
}

fn permission(decision: &str, reason: String) -> Value {
    json!({
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    })
}

fn patched_files(patch: &str) -> Result<Action> {
    let header = |line: &str| {
        let line = line.trim().strip_prefix("***")?.trim_start();
        let path = (PATCH_HEADERS.iter()).find_map(|header| line.strip_prefix(header))?;
        Some((Access::Truncate, path.trim().to_owned()))
    };
    let paths: Vec<_> = patch.lines().filter_map(header).collect();
    anyhow::ensure!(!paths.is_empty(), "the patch names no file");
    Ok(Action::Files(paths))
}

/// Whether `file` is among the notes and plans that the agent keeps for itself.
pub fn is_own_note(agent: Agent, file: &Path, home: &Path) -> bool {
    let folders: &[&str] = match agent {
        Agent::Claude => &[".claude/plans", ".claude/projects"],
        Agent::Gemini => &[".gemini/tmp"],
        Agent::Opencode => &[".local/share/opencode/plans"],
        _ => &[],
    };
    file.extension().is_some_and(|ending| ending == "md")
        && (file.strip_prefix(home))
            .is_ok_and(|rest| folders.iter().any(|own| rest.starts_with(own)))
}
