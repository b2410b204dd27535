//! Another tool's rules, as changes to `config.toml` that grant no more than the source did.

mod claude;
mod codex;
mod openclaw;
mod openclaw_approvals;

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use toml_edit::{Array, DocumentMut, Item, Key, Value};

use crate::policy::settings::reviewer::Model;
use crate::policy::tools::ToolPattern;
use crate::policy::{Layer, List, Mode, Pattern, Policy, Role, Scope, edit};

/// What a source file says, in execgate's terms.
#[derive(Debug, Default)]
pub struct Import {
    /// What kind of file it was.
    pub source: &'static str,
    sections: Vec<Section>,
    /// What was not carried over, and why.
    pub left_out: Vec<String>,
    /// Where the meaning needs a word of explanation.
    pub notes: Vec<String>,
    /// Whether something that was left out could have stopped a command.
    has_lost_restriction: bool,
}

#[derive(Debug, Default)]
struct Section {
    agent: Option<String>,
    mode: Option<Mode>,
    /// Whether the source only caps a mode that is set elsewhere.
    mode_is_cap: bool,
    /// Keys below `tools` that take one value.
    settings: Vec<(&'static str, Value)>,
    /// Keys below `tools` whose list gains an entry.
    entries: Vec<(&'static str, String)>,
    rules: Vec<(List, String)>,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub home: &'a Path,
    /// Reads OpenClaw's `tools.allow` as its earlier releases did.
    pub allow_adds: bool,
}

impl Import {
    /// Tells the kind of file from its content.
    pub fn read(text: &str, options: Options) -> Result<Import> {
        let text = text.trim_start_matches('\u{feff}');
        let mut import = Import::default();
        if codex::is_rules_file(text) {
            codex::read(text, &mut import);
        } else {
            let json: Json = jsonc_parser::parse_to_serde_value(text, &Default::default())
                .context("it is neither a Codex rules file nor JSON")?;
            let store = json.get("file").unwrap_or(&json);
            let has = |keys: &[&str]| keys.iter().any(|key| json.get(key).is_some());
            if store.get("version").is_some()
                && (store.get("defaults").is_some() || store.get("agents").is_some())
            {
                openclaw_approvals::read(store, options, &mut import)?;
            } else if has(&["tools", "agents", "$include"]) {
                openclaw::read(&json, options, &mut import)?;
            } else if has(&["permissions", "model", "defaultMode"]) {
                claude::read(&json, &mut import)?;
            } else {
                bail!(
                    "it has nothing of Claude Code's settings, OpenClaw's config or OpenClaw's approvals"
                );
            }
        }
        if import.has_lost_restriction {
            import.withhold_grants();
        }
        Ok(import)
    }

    /// Makes the changes. With `agent`, the general ones go into that agent's section.
    pub fn apply(&mut self, document: &mut DocumentMut, agent: Option<&str>) -> Result<()> {
        let before = document.clone();
        for section in &self.sections {
            let agent = section.agent.as_deref().or(agent);
            let tools = agent.map_or_else(
                || "tools".to_owned(),
                |agent| format!("agents.{}.tools", Key::new(agent)),
            );
            if let Some(mode) = section.mode {
                let (own, is_chosen) = mode_in(&before, agent)?;
                if own < mode && (is_chosen || section.mode_is_cap) {
                    self.notes.push(format!(
                        "The mode stays {own}, which is stricter than the source's {mode}."
                    ));
                } else {
                    edit::unset(document, &format!("{tools}.exec.security"))?;
                    edit::set(document, &format!("{tools}.exec.mode"), mode.to_string())?;
                }
            }
            for (key, value) in &section.settings {
                let key = format!("{tools}.{key}");
                // The operator's choice of reviewer comes before the agent's own model.
                if !key.contains(".reviewer.")
                    || edit::get(&before, &format!("{tools}.exec.reviewer"))?.is_none()
                {
                    edit::set(document, &key, value.clone())?;
                }
            }
            for (key, entry) in &section.entries {
                let key = format!("{tools}.{key}");
                let mut list = edit::get(document, &key)?
                    .and_then(Item::as_array)
                    .cloned()
                    .unwrap_or_default();
                if !list.iter().any(|old| old.as_str() == Some(entry)) {
                    list.push(entry);
                }
                edit::set(document, &key, list)?;
            }
            for (list, pattern) in &section.rules {
                edit::add_rule(document, agent, *list, &pattern.clone().into())?;
            }
        }
        Ok(())
    }

    fn section(&mut self, agent: Option<&str>) -> &mut Section {
        let known = self.sections.iter().position(|section| section.agent.as_deref() == agent);
        let index = known.unwrap_or(self.sections.len());
        self.sections.extend(
            known
                .is_none()
                .then(|| Section { agent: agent.map(str::to_owned), ..Section::default() }),
        );
        &mut self.sections[index]
    }

    fn leave_out(&mut self, what: impl std::fmt::Display, why: &str) {
        self.left_out.push(format!("{what}: {why}"));
    }

    /// Leaves out something that may have stopped a command.
    fn lose_restriction(&mut self, what: impl std::fmt::Display, why: &str) {
        self.has_lost_restriction = true;
        self.leave_out(what, why);
    }

    fn add_rule(&mut self, agent: Option<&str>, list: List, pattern: String) {
        match Pattern::parse(&pattern) {
            Ok(_) => self.section(agent).rules.push((list, pattern)),
            Err(why) => self.leave_out_rule(list, &pattern, &why),
        }
    }

    fn leave_out_rule(&mut self, list: List, rule: &str, why: &str) {
        self.has_lost_restriction |= matches!(list, List::Ask | List::Deny);
        self.leave_out(format_args!("{list} {rule}"), why);
    }

    /// Adds to `tools.allow` or `tools.deny`.
    fn add_tool(&mut self, agent: Option<&str>, list: &'static str, name: String) {
        match ToolPattern::try_from(name.clone()) {
            Ok(_) => self.section(agent).entries.push((list, name)),
            Err(_) if list == "deny" => self.lose_restriction(
                format_args!("deny {name}"),
                "execgate knows no such tool or group",
            ),
            Err(_) => {
                self.leave_out(format_args!("allow {name}"), "execgate knows no such tool or group")
            }
        }
    }

    /// Both sources' `auto` has a model look at everything that is not allowed outright.
    fn set_mode(&mut self, agent: Option<&str>, mode: Mode) {
        let section = self.section(agent);
        section.mode = Some(mode);
        if mode == Mode::Auto {
            section.settings.push(("exec.review_all", true.into()));
            self.notes.push("The source's auto mode reviews every miss, so review_all is on. Without it, workspace changes and confined code run with no review.".to_owned());
        }
    }

    fn set_reviewer(&mut self, agent: Option<&str>, model: &str, base_url: Option<&str>) {
        match model.parse::<Model>() {
            Ok(model) => {
                let settings = &mut self.section(agent).settings;
                settings.push(("exec.reviewer.model", model.to_string().into()));
                settings.extend(base_url.map(|url| ("exec.reviewer.base_url", url.into())));
            }
            Err(why) => self.leave_out(format_args!("the model {model}, as the reviewer"), &why),
        }
    }

    /// A grant is only as safe as the restrictions that came with it.
    fn withhold_grants(&mut self) {
        const WHY: &str = "it could run what the restriction above stopped";
        for section in &mut self.sections {
            let allowed = section.rules.extract_if(.., |(list, _)| *list == List::Allow);
            self.left_out.extend(allowed.map(|(_, pattern)| format!("allow {pattern}: {WHY}")));
            if let Some(mode) = section.mode.filter(|mode| *mode > Mode::Ask) {
                section.mode = Some(Mode::Ask);
                self.left_out.push(format!("mode {mode}: {WHY}"));
            }
        }
    }
}

/// The mode that the document gives an agent, and whether it says so itself.
fn mode_in(document: &DocumentMut, agent: Option<&str>) -> Result<(Mode, bool)> {
    const NAME: &str = "config.toml";
    let layer = Layer::parse(Role::User, NAME.as_ref(), &document.to_string())?;
    let scope = Scope { agent: agent.map(str::to_owned), ..Scope::default() };
    let mode = Policy::new(vec![layer.into()], Default::default(), &scope).mode;
    Ok((mode.value, mode.source.starts_with(NAME)))
}

/// The strings of a list that may be absent.
fn strings<'a>(holder: &'a Json, key: &str) -> Result<Vec<&'a str>> {
    let Some(list) = holder.get(key).filter(|list| !list.is_null()) else {
        return Ok(Vec::new());
    };
    let strings = list.as_array().and_then(|list| list.iter().map(Json::as_str).collect());
    strings.with_context(|| format!("`{key}` is not a list of strings"))
}

/// A string that may be absent.
fn string<'a>(holder: &'a Json, key: &str) -> Result<Option<&'a str>> {
    let value = holder.get(key).filter(|value| !value.is_null());
    value
        .map(|value| value.as_str().with_context(|| format!("`{key}` is not a string")))
        .transpose()
}

fn list_of<'a>(names: impl IntoIterator<Item = &'a str>) -> Value {
    Array::from_iter(names).into()
}
