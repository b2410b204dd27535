//! Changes to an agent's JSON settings that keep the rest of the file, comments included.

use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::setup::{Change, read};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The content of a JSON or JSON5 file, or `null` if there is none.
pub fn load(file: &Path) -> Result<Value> {
    let root = parse(&read(file)?.unwrap_or_default());
    let root = root.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(value_of(&root.value()))
}

/// `file` after `change`. It is gone if that leaves nothing in it.
pub fn edit(file: &Path, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<Change> {
    let before = read(file)?;
    let after = edit_text(before.as_deref().unwrap_or_default(), change)
        .with_context(|| format!("cannot change {}", file.display()))?;
    let after = match after {
        None => before.clone(),
        Some(text) => {
            Some(text).filter(|text| !text.split_whitespace().eq(["{", "}"]) && text.trim() != "{}")
        }
    };
    let file = file.to_owned();
    Ok(Change { file, before, after })
}

/// `None` if `change` leaves the settings meaning what they did.
pub fn edit_text(
    text: &str,
    change: impl FnOnce(&CstObject) -> Result<()>,
) -> Result<Option<String>> {
    let root = parse(text)?;
    let object = root.object_value_or_create().context("it is not a JSON object")?;
    let before = value_of(&root.value());
    change(&object)?;
    let mark = &text[..text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len()];
    Ok((value_of(&root.value()) != before).then(|| format!("{mark}{root}")))
}

fn parse(text: &str) -> Result<CstRootNode> {
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    Ok(CstRootNode::parse(text.trim_start_matches(BYTE_ORDER_MARK), &options)?)
}

pub fn value_of(node: &Option<CstNode>) -> Value {
    let parse = |node: &CstNode| {
        jsonc_parser::parse_to_serde_value(&node.to_string(), &Default::default()).ok()
    };
    let value = node.as_ref().and_then(parse);
    value.unwrap_or_default()
}

pub fn object(parent: &CstObject, key: &str) -> Result<CstObject> {
    (parent.object_value_or_create(key)).with_context(|| format!("`{key}` is not an object"))
}

pub fn array(parent: &CstObject, key: &str) -> Result<CstArray> {
    (parent.array_value_or_create(key)).with_context(|| format!("`{key}` is not a list"))
}

pub fn set(object: &CstObject, key: &str, value: &Value) {
    match object.get(key) {
        Some(property) => property.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    }
}

/// Removes `key` if its value is an empty list or object.
pub fn prune(object: &CstObject, key: &str) {
    if let Some(property) = object.get(key)
        && [json!({}), json!([])].contains(&value_of(&property.value()))
    {
        property.remove();
    }
}

/// Makes `handler` the gate's one hook for `event`, and gives the position of its group.
/// An earlier one keeps its place, since Codex trusts hooks by position.
pub fn add_hook(root: &CstObject, event: &str, handler: &Value) -> Result<usize> {
    let groups = array(&object(root, "hooks")?, event)?;
    let group = json!({"hooks": [handler]});
    let is_all_ours = |node: &CstNode| {
        let handlers = value_of(&Some(node.clone()))["hooks"].take();
        (handlers.as_array()).is_some_and(|all| !all.is_empty() && all.iter().all(is_gate_hook))
    };
    if let Some(index) = groups.elements().iter().position(is_all_ours) {
        groups.elements().swap_remove(index).remove();
        groups.insert(index, input(&group));
        return Ok(index);
    }
    remove_from(&groups);
    groups.append(input(&group));
    Ok(groups.elements().len() - 1)
}

pub fn remove_hook(root: &CstObject, event: &str) {
    if let Some(hooks) = root.object_value("hooks")
        && hooks.array_value(event).is_some_and(|groups| remove_from(&groups))
    {
        prune(&hooks, event);
        prune(root, "hooks");
    }
}

/// Says whether there was a hook of the gate's.
fn remove_from(groups: &CstArray) -> bool {
    let mut found = false;
    for group in groups.elements() {
        let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else {
            continue;
        };
        let is_ours = |node: &CstNode| is_gate_hook(&value_of(&Some(node.clone())));
        let ours: Vec<_> = handlers.elements().into_iter().filter(is_ours).collect();
        found |= !ours.is_empty();
        match ours.len() {
            0 => {}
            all if all == handlers.elements().len() => group.remove(),
            _ => ours.into_iter().for_each(CstNode::remove),
        }
    }
    found
}

pub fn is_gate_hook(handler: &Value) -> bool {
    let words = shell_words::split(handler["command"].as_str().unwrap_or_default());
    matches!(words.as_deref(), Ok([program, first, ..])
        if Path::new(program).ends_with("execgate-shim") && first == "hook")
}

pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => {
            let pair = |(key, value): (&String, _)| (key.clone(), input(value));
            CstInputValue::Object(map.iter().map(pair).collect())
        }
    }
}
