//! Which of an agent's tools it may use at all: deny, then allow, then the profile.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Section, Sourced};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    Minimal,
    Messaging,
    Coding,
    Full,
}

/// Why `tool` is refused, if it is.
pub(super) fn denial(sections: &[Arc<Section>], tool: &str) -> Option<Sourced<String>> {
    let names = |entry: &&toml::Spanned<String>| {
        [tool, "*", "group:runtime"].contains(&entry.get_ref().as_str())
    };
    sections.iter().find_map(|section| {
        let tools = &section.tools;
        if let Some(entry) = tools.deny.iter().find(names) {
            return Some(Sourced {
                value: format!("`tools.deny` has `{tool}`"),
                source: section.locate(entry).source,
            });
        }
        let profile = section
            .sourced(&tools.profile)
            .filter(|_| !tools.allow.iter().any(|entry| names(&entry)))?;
        let value = format!("the tool profile does not have `{tool}`");
        matches!(profile.value, Profile::Minimal | Profile::Messaging).then_some(Sourced {
            value,
            source: profile.source,
        })
    })
}
