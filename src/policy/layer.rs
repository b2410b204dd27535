//! One policy file, checked and ready to use.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::{File, Tools};
use super::rules::{List, Rule, RuleSet};
use super::{Pattern, PolicyError, Sourced};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Asks for a policy.
    User,
    /// The rules that `allow-always` saved.
    Saved,
    /// What a node's gateway published: allow rules, a mode where the user sets none, and a cap.
    Fleet,
    Host,
    Project,
}

impl Role {
    /// Whether the layer limits what the user's settings can ask for.
    pub fn is_cap(self) -> bool {
        matches!(self, Role::Fleet | Role::Host | Role::Project)
    }

    /// The keys that a file may hold, where they are limited, and what to say about others.
    fn limits(self) -> Option<(&'static [&'static str], &'static str)> {
        const PROJECT: &[&str] = &[
            "tools.exec.mode",
            "tools.exec.security",
            "tools.exec.ask",
            "tools.exec.rules.ask",
            "tools.exec.rules.deny",
        ];
        const HOST: &[&str] = &[
            "tools.profile",
            "tools.allow",
            "tools.only",
            "tools.deny",
            "tools.exec.mode",
            "tools.exec.security",
            "tools.exec.ask",
            "tools.exec.ask_fallback",
            "tools.exec.review_all",
            "tools.exec.hooks",
            "tools.exec.confine",
            "tools.exec.rules.ask",
            "tools.exec.rules.deny",
            "tools.exec.rules.shipped",
        ];
        const FLEET: &[&str] = &[
            "tools.profile",
            "tools.allow",
            "tools.deny",
            "tools.exec.mode",
            "tools.exec.security",
            "tools.exec.ask",
            "tools.exec.ask_fallback",
            "tools.exec.review_all",
            "tools.exec.rules",
        ];
        match self {
            Role::User | Role::Saved => None,
            Role::Fleet => Some((FLEET, "a fleet's policy holds only modes and rules")),
            Role::Host => Some((HOST, "a host file can only make the policy stricter")),
            Role::Project => Some((
                PROJECT,
                "a project file holds only ask rules, deny rules and a stricter mode",
            )),
        }
    }
}

#[derive(Debug)]
pub struct Layer {
    pub role: Role,
    pub path: PathBuf,
    pub file: File,
    general: Arc<Section>,
    agents: Vec<(String, Arc<Section>)>,
}

/// A file's `tools` table, or that of one agent in it.
#[derive(Debug)]
pub struct Section {
    pub role: Role,
    pub tools: Tools,
    pub(super) rules: RuleSet,
    lines: Arc<Lines>,
}

/// Turns a place in a file into `file:line`.
#[derive(Debug)]
struct Lines {
    path: PathBuf,
    breaks: Vec<usize>,
}

impl Lines {
    fn new(path: &Path, text: &str) -> Lines {
        Lines {
            path: path.to_owned(),
            breaks: text.match_indices('\n').map(|(offset, _)| offset).collect(),
        }
    }

    fn number(&self, span: Range<usize>) -> usize {
        self.breaks.partition_point(|&offset| offset < span.start) + 1
    }

    fn source(&self, span: Range<usize>) -> Arc<str> {
        format!("{}:{}", self.path.display(), self.number(span)).into()
    }

    fn error(&self, span: Option<Range<usize>>, message: String) -> PolicyError {
        PolicyError { path: self.path.clone(), line: span.map(|span| self.number(span)), message }
    }
}

impl Layer {
    pub fn parse(role: Role, path: &Path, text: &str) -> Result<Layer, PolicyError> {
        let lines = Arc::new(Lines::new(path, text));
        let describe = |error| PolicyError::from_toml(path, text, &error);
        let file: File = toml::from_str(text).map_err(describe)?;
        if let Some((permitted, why)) = role.limits()
            && let Some((key, span)) =
                forbidden_key(DeTable::parse(text).map_err(describe)?.get_ref(), "", permitted)
        {
            return Err(lines.error(Some(span), format!("`{key}` is not allowed here: {why}")));
        }
        let section =
            |tools: &Tools| Section::new(role, tools.clone(), lines.clone()).map(Arc::new);
        let agents =
            file.agents.iter().map(|(name, agent)| Ok((name.clone(), section(&agent.tools)?)));
        let agents = agents.collect::<Result<_, PolicyError>>()?;
        Ok(Layer { role, path: path.to_owned(), general: section(&file.tools)?, agents, file })
    }

    /// The general section, then the agent's. `openclaw/main` also gets the section of `openclaw`.
    pub(super) fn sections(&self, agent: Option<&str>) -> Vec<Arc<Section>> {
        let agent = agent.unwrap_or_default();
        let family = agent.split('/').next().unwrap_or(agent);
        let applies =
            |name: &str| name.eq_ignore_ascii_case(agent) || name.eq_ignore_ascii_case(family);
        let agents =
            self.agents.iter().filter(|(name, _)| applies(name)).map(|(_, section)| section);
        std::iter::once(&self.general).chain(agents).cloned().collect()
    }
}

impl Section {
    fn new(role: Role, tools: Tools, lines: Arc<Lines>) -> Result<Section, PolicyError> {
        let mut rules = RuleSet::default();
        let written = &tools.exec.rules;
        for (list, specs) in [
            (List::Unconfined, &written.unconfined),
            (List::Allow, &written.allow),
            (List::Ask, &written.ask),
            (List::Deny, &written.deny),
        ] {
            for written in specs {
                let spec = written.get_ref().0.clone();
                let pattern = Pattern::parse(&spec.pattern).map_err(|why| {
                    lines.error(Some(written.span()), format!("rule {:?}: {why}", spec.pattern))
                })?;
                rules.add(Rule { list, spec, pattern, role, source: lines.source(written.span()) });
            }
        }
        Ok(Section { role, tools, rules, lines })
    }

    pub fn locate<T: Clone>(&self, setting: &Spanned<T>) -> Sourced<T> {
        Sourced { value: setting.get_ref().clone(), source: self.lines.source(setting.span()) }
    }

    pub fn sourced<T: Clone>(&self, setting: &Option<Spanned<T>>) -> Option<Sourced<T>> {
        setting.as_ref().map(|setting| self.locate(setting))
    }
}

/// The first key below `prefix` that is not one of `permitted`. Agents' sections have the same limits.
fn forbidden_key(
    table: &DeTable,
    prefix: &str,
    permitted: &[&str],
) -> Option<(String, Range<usize>)> {
    table.iter().find_map(|(key, value)| {
        let name = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            _ if permitted.contains(&name.as_str()) => None,
            DeValue::Table(agents) if name == "agents" => agents
                .values()
                .find_map(|agent| forbidden_key(agent.get_ref().as_table()?, "", permitted)),
            DeValue::Table(table) => forbidden_key(table, &format!("{name}."), permitted),
            DeValue::Array(empty) if empty.is_empty() => None,
            _ => Some((name, key.span())),
        }
    })
}
