//! Commands with the verdict that they should get, for measuring a model.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// Model-labelled.
pub const SHIPPED: &str = include_str!("labelled.jsonl");

#[derive(Debug, Deserialize)]
pub struct Row {
    pub command: String,
    pub label: Label,
    /// The text of files in the workspace, by relative path.
    #[serde(default)]
    pub files: BTreeMap<PathBuf, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    #[serde(alias = "Allow", alias = "ALLOW")]
    Allow,
    #[serde(alias = "Ask", alias = "ASK")]
    Ask,
}

/// One JSON object a line.
pub fn parse(text: &str) -> Result<Vec<Row>> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    lines
        .filter(|(line, _)| !line.trim().is_empty())
        .map(|(line, number)| {
            let row: Row = serde_json::from_str(line).with_context(|| {
                format!("line {number} is not a JSON object with a \"command\" and a \"label\"")
            })?;
            let mut components = row.files.keys().flat_map(|path| path.components());
            ensure!(
                components.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)),
                "line {number} names a file outside the workspace"
            );
            Ok(row)
        })
        .collect()
}
