//! Which of an agent's tools it may use at all: deny, then allow, then the profile.
//!
//! Tools and groups have OpenClaw's names. Each agent's own names are mapped onto them.

use std::sync::Arc;

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};

use super::file::Tools;
use super::{Section, Sourced};

const GROUPS: &[(&str, &str)] = &[
    ("group:fs", "ls read write edit apply_patch"),
    ("group:runtime", "exec process code_execution secrets"),
    ("group:web", "web_search web_fetch x_search"),
    ("group:memory", "memory_search memory_get"),
    (
        "group:sessions",
        "sessions sessions_list sessions_history sessions_search sessions_send sessions_spawn \
         sessions_yield conversations_list conversations_send conversations_turn subagents \
         session_status github_identity_status github_publish agents_wait suggest_task dismiss_task",
    ),
    ("group:ui", "browser screen theme dashboard terminal portal canvas show_widget"),
    ("group:messaging", "message"),
    ("group:automation", "heartbeat_respond automations gateway plugins openclaw"),
    ("group:nodes", "nodes computer mobile_ui"),
    (
        "group:agents",
        "agents_list get_goal create_goal update_goal progress_card ask_user skill_workshop",
    ),
    ("group:media", "view_image image_generate music_generate video_generate tts pdf"),
];
/// Every tool that is in no other group.
const PLUGINS: &str = "group:plugins";
/// The tools of every other group, but for files, commands and the canvas.
const OPENCLAW: &str = "group:openclaw";
/// The tools of MCP servers.
const MCP: &str = "bundle-mcp";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Minimal,
    Messaging,
    Coding,
    Full,
}

impl Profile {
    fn has(self, tool: &str) -> bool {
        let (with, without) = match self {
            Profile::Full => return true,
            Profile::Minimal => ("session_status gateway", ""),
            Profile::Messaging => (
                "group:sessions message secrets theme gateway ask_user bundle-mcp",
                "github_identity_status github_publish agents_wait suggest_task dismiss_task",
            ),
            Profile::Coding => (
                "group:fs group:runtime group:web group:memory group:sessions group:agents group:media \
                 screen theme dashboard terminal portal automations gateway plugins bundle-mcp",
                "agents_list tts pdf",
            ),
        };
        let is_in = |names: &str| names.split(' ').any(|name| stands_for(name, tool));
        is_in(with) && !is_in(without)
    }
}

impl std::fmt::Display for Profile {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// An entry of `tools.allow`, `tools.only` or `tools.deny`: a tool, a group or a glob.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct ToolPattern {
    name: String,
    glob: Option<GlobMatcher>,
}

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(written: String) -> Result<ToolPattern, String> {
        let name = match written.trim().to_lowercase().as_str() {
            "bash" | "shell" => "exec",
            "apply-patch" => "apply_patch",
            "cron" => "automations",
            "webfetch" => "web_fetch",
            "websearch" => "web_search",
            name => name,
        }
        .to_owned();
        let groups = || GROUPS.iter().map(|(group, _)| *group).chain([PLUGINS, OPENCLAW]);
        if name.starts_with("group:") && !groups().any(|group| group == name) {
            return Err(format!(
                "unknown variant `{name}`, expected one of `{}`",
                groups().collect::<Vec<_>>().join("`, `")
            ));
        }
        if name.is_empty() || name.contains([' ', '(']) {
            return Err(format!(
                "{written:?} is not a tool's name; rules for commands go in `tools.exec.rules`"
            ));
        }
        let glob = name
            .contains('*')
            .then(|| Glob::new(&name))
            .transpose()
            .map_err(|error| error.to_string())?;
        Ok(ToolPattern { name, glob: glob.map(|glob| glob.compile_matcher()) })
    }
}

impl ToolPattern {
    fn denies(&self, tool: &str) -> bool {
        self.glob.as_ref().map_or_else(|| stands_for(&self.name, tool), |glob| glob.is_match(tool))
    }

    /// Whoever may write a file may also patch it.
    fn allows(&self, tool: &str) -> bool {
        self.denies(tool) || (self.name == "write" && tool == "apply_patch")
    }
}

fn stands_for(name: &str, tool: &str) -> bool {
    let group = || {
        GROUPS
            .iter()
            .find(|(_, tools)| tools.split(' ').any(|member| member == tool))
            .map(|(group, _)| *group)
    };
    match name {
        _ if name == tool => true,
        MCP => tool.starts_with("mcp_") || tool.contains("__"),
        PLUGINS => group().is_none(),
        OPENCLAW => {
            group().is_some_and(|group| group != "group:fs")
                && !matches!(tool, "exec" | "process" | "canvas")
        }
        _ => name.starts_with("group:") && group() == Some(name),
    }
}

/// Why `tool` is refused, if it is. The user's sections count together, and each cap by itself.
pub(super) fn denial(sections: &[Arc<Section>], tool: &str) -> Option<Sourced<String>> {
    let (caps, users): (Vec<&Section>, Vec<&Section>) =
        sections.iter().map(Arc::as_ref).partition(|section| section.role.is_cap());
    (sections.iter().find_map(|section| listed_against(section, tool)))
        .or_else(|| outside_profile(&users, tool))
        .or_else(|| caps.iter().find_map(|cap| outside_profile(&[cap], tool)))
}

fn listed_against(section: &Section, tool: &str) -> Option<Sourced<String>> {
    let Tools { deny, only, .. } = &section.tools;
    if let Some(entry) = deny.iter().find(|entry| entry.get_ref().denies(tool)) {
        let value = format!(
            "the tool `{tool}` is refused, since `tools.deny` has `{}`",
            entry.get_ref().name
        );
        return Some(Sourced { value, source: section.locate(entry).source });
    }
    let only =
        only.as_ref().filter(|only| !only.get_ref().iter().any(|entry| entry.allows(tool)))?;
    Some(Sourced {
        value: format!("the tool `{tool}` is not in `tools.only`"),
        source: section.locate(only).source,
    })
}

fn outside_profile(sections: &[&Section], tool: &str) -> Option<Sourced<String>> {
    let profile =
        sections.iter().rev().find_map(|section| section.sourced(&section.tools.profile))?;
    let is_allowed =
        sections.iter().flat_map(|section| &section.tools.allow).any(|entry| entry.allows(tool));
    let value = format!("the `{}` profile does not have the tool `{tool}`", profile.value);
    (!is_allowed && !profile.value.has(tool)).then_some(Sourced { value, source: profile.source })
}
