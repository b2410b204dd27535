//! Changes to a policy file that keep its comments and never leave it broken.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use super::file::RuleSpec;
use super::{Layer, List, PolicyError, Role};
use crate::os::paths::{create_private_folder, replace_file};

/// A file's document. A file that does not exist is empty.
pub fn read(path: &Path) -> Result<DocumentMut> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    toml::de::DeTable::parse(&text).map_err(|error| PolicyError::from_toml(path, &text, &error))?;
    Ok(text.parse()?)
}

/// Applies `change` and saves the result if it is a valid policy. Edits take turns.
pub fn update<T>(
    path: &Path,
    role: Role,
    change: impl FnOnce(&mut DocumentMut) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    let folder = path.parent().with_context(cannot_write)?;
    let turn = create_private_folder(folder)
        .and_then(|()| fs::File::open(folder))
        .with_context(cannot_write)?;
    turn.lock()?;
    let mut document = read(path)?;
    let result = change(&mut document)?;
    let text = document.to_string();
    Layer::parse(role, path, &text).context("nothing was changed")?;
    replace_file(path, text.as_bytes()).with_context(cannot_write)?;
    Ok(result)
}

fn split_key(key: &str) -> Result<(Vec<Key>, Key)> {
    let mut keys = Key::parse(key)
        .ok()
        .with_context(|| format!("{key:?} is not a key such as tools.exec.mode"))?;
    let last = keys.pop().context("the key is empty")?;
    Ok((keys, last))
}

pub fn get<'a>(document: &'a DocumentMut, key: &str) -> Result<Option<&'a Item>> {
    let (tables, last) = split_key(key)?;
    Ok(tables.iter().chain([&last]).try_fold(document.as_item(), |item, key| item.get(key.get())))
}

/// The table that holds `key`, made if need be, and the key's last part.
fn holder<'a>(document: &'a mut DocumentMut, key: &str) -> Result<(&'a mut dyn TableLike, Key)> {
    let (tables, last) = split_key(key)?;
    let mut item = document.as_item_mut();
    for name in &tables {
        let mut new = Table::new();
        new.set_implicit(true);
        let new = if item.is_inline_table() {
            Item::Value(InlineTable::new().into())
        } else {
            Item::Table(new)
        };
        let table =
            item.as_table_like_mut().with_context(|| format!("{key} is not inside a table"))?;
        item = table.entry(name.get()).or_insert(new);
    }
    Ok((item.as_table_like_mut().with_context(|| format!("{key} is not inside a table"))?, last))
}

pub fn set(document: &mut DocumentMut, key: &str, value: impl Into<Value>) -> Result<()> {
    let (table, last) = holder(document, key)?;
    let mut value = value.into();
    match table.get_mut(last.get()) {
        Some(Item::Value(old)) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        _ => drop(table.insert(last.get(), Item::Value(value))),
    }
    Ok(())
}

/// Whether the key was there.
pub fn unset(document: &mut DocumentMut, key: &str) -> Result<bool> {
    if get(document, key)?.is_none() {
        return Ok(false);
    }
    let (table, last) = holder(document, key)?;
    Ok(table.remove(last.get()).is_some())
}

fn rule_list<'a>(
    document: &'a mut DocumentMut,
    agent: Option<&str>,
    list: List,
) -> Result<&'a mut Array> {
    let section = agent.map(|agent| format!("agents.{}.", Key::new(agent))).unwrap_or_default();
    let key = format!("{section}tools.exec.rules.{list}");
    let (table, last) = holder(document, &key)?;
    match table.entry(last.get()).or_insert(Item::Value(Array::new().into())).as_array_mut() {
        Some(rules) => Ok(rules),
        None => bail!("{key} is not a list"),
    }
}

fn pattern_of(rule: &Value) -> Option<&str> {
    rule.as_str().or_else(|| rule.as_inline_table()?.get("pattern")?.as_str())
}

/// Adds a rule on a line of its own, in place of one with the same pattern.
pub fn add_rule(
    document: &mut DocumentMut,
    agent: Option<&str>,
    list: List,
    rule: &RuleSpec,
) -> Result<()> {
    let mut table = InlineTable::from_iter([("pattern", rule.pattern.as_str())]);
    table.extend(rule.up_to.map(|class| ("up_to", class.name())));
    table.extend(rule.expires.map(|time| ("expires", format!("{time:.0}"))));
    let value: Value = if table.len() == 1 { rule.pattern.as_str().into() } else { table.into() };
    let rules = rule_list(document, agent, list)?;
    let same = rules.iter().position(|old| pattern_of(old) == Some(&rule.pattern));
    if let Some(index) = same {
        rules.replace(index, value);
        return Ok(());
    }
    // A comment after the last rule stays on that rule's line.
    let mut before = rules.trailing().as_str().unwrap_or_default().to_owned();
    if let Some(last) = rules.iter_mut().last() {
        before.insert_str(
            0,
            last.decor().suffix().and_then(|text| text.as_str()).unwrap_or_default(),
        );
        last.decor_mut().set_suffix("");
    }
    rules.push_formatted(value.decorated(format!("{}\n    ", before.trim_end()), ""));
    rules.set_trailing_comma(true);
    rules.set_trailing("\n");
    Ok(())
}

/// Removes the rules with this pattern from a list, and says how many there were.
pub fn remove_rule(
    document: &mut DocumentMut,
    agent: Option<&str>,
    list: List,
    pattern: &str,
) -> Result<usize> {
    let mut draft = document.clone();
    let rules = rule_list(&mut draft, agent, list)?;
    let before = rules.len();
    rules.retain(|rule| pattern_of(rule) != Some(pattern));
    let removed = before - rules.len();
    if removed > 0 {
        *document = draft;
    }
    Ok(removed)
}
