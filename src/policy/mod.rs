//! Rules, layers and the decision. Nothing here uses the network or the database.

mod decision;
pub mod edit;
pub mod file;
mod layer;
mod loader;
mod mode;
mod pattern;
mod rules;
mod saving;
pub mod settings;
pub mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use decision::{Decision, Ruling, Verdict};
pub use layer::{Layer, Role, Section};
pub use loader::{Loader, PROJECT_FILE, PolicyError};
pub use mode::{Fallback, Mode};
pub use pattern::Pattern;
pub use rules::{List, Rule, Shipped};
pub use saving::rules_to_save;

use crate::catalog::Catalog;

/// Under the two minutes after which most agents give up on a command.
const DEFAULT_WAIT: Duration = Duration::from_secs(110);
const DEFAULT_EXPIRY: Duration = Duration::from_secs(30 * 60);

/// A setting, with the file and line that chose it.
#[derive(Debug, Clone, PartialEq)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Arc<str>,
}

/// Which of the policy's variants is wanted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Scope {
    pub agent: Option<String>,
    pub workspace: Option<PathBuf>,
    /// From `--mode`. It replaces the user's mode; host and project files still cap it.
    pub mode: Option<Mode>,
}

/// What is in force for one agent in one workspace.
#[derive(Debug)]
pub struct Policy {
    pub mode: Sourced<Mode>,
    /// The mode before the caps.
    pub wanted_mode: Sourced<Mode>,
    /// Where `ask = "always"` is set, if it is.
    pub always_ask: Option<Arc<str>>,
    pub fallback: Sourced<Fallback>,
    /// Where `review_all` is set, if it is.
    pub review_all: Option<Arc<str>>,
    pub shipped: Vec<Shipped>,
    pub catalog: Arc<Catalog>,
    /// The user's layer first.
    pub layers: Vec<Arc<Layer>>,
    /// The sections that apply: each layer's own, then its section for the agent.
    pub sections: Vec<Arc<Section>>,
    /// Files that have a mistake, and whose last good content is in force instead.
    pub stale: Vec<PolicyError>,
    exec_denied: Option<Sourced<String>>,
    /// The layers whose own mode is `allowlist`.
    refusers: Vec<Role>,
}

impl Policy {
    pub fn new(layers: Vec<Arc<Layer>>, catalog: Arc<Catalog>, scope: &Scope) -> Policy {
        let sections: Vec<_> =
            layers.iter().flat_map(|layer| layer.sections(scope.agent.as_deref())).collect();
        let mode::Resolved { mode, wanted_mode, always_ask, fallback, refusers } =
            mode::resolve(&sections, scope.mode);
        let review_all =
            switch(&sections, |section| section.sourced(&section.tools.exec.review_all));
        let lists = |role: fn(Role) -> bool| {
            let sections = sections.iter().filter(move |section| role(section.role));
            sections.filter_map(|section| section.tools.exec.rules.shipped.as_deref())
        };
        let chosen = lists(|role| !role.is_cap()).next_back().unwrap_or(&Shipped::ALL);
        let forced = |rule: &Shipped| lists(Role::is_cap).any(|list| list.contains(rule));
        let shipped =
            Shipped::ALL.into_iter().filter(|rule| chosen.contains(rule) || forced(rule)).collect();
        let exec_denied = tools::denial(&sections, "exec");
        Policy {
            mode,
            wanted_mode,
            refusers,
            always_ask,
            fallback,
            review_all,
            shipped,
            catalog,
            layers,
            sections,
            stale: Vec::new(),
            exec_denied,
        }
    }

    /// The user's `config.toml`.
    pub fn file(&self) -> &file::File {
        &self.layers[0].file
    }

    /// The user's setting: that of the agent's section, else the general one.
    pub fn setting<'a, T>(&'a self, get: impl Fn(&'a file::Exec) -> Option<T>) -> Option<T> {
        let users = self.sections.iter().filter(|section| !section.role.is_cap());
        users.rev().find_map(|section| get(&section.tools.exec))
    }

    /// How long a command waits for a person.
    pub fn wait(&self) -> Duration {
        self.setting(|exec| exec.wait_seconds)
            .map_or(DEFAULT_WAIT, |seconds| Duration::from_secs(seconds.into()))
    }

    /// How long a request can be answered.
    pub fn request_expiry(&self) -> Duration {
        self.setting(|exec| exec.expire_seconds)
            .map_or(DEFAULT_EXPIRY, |seconds| Duration::from_secs(seconds.into()))
    }

    /// The operator's hooks of every layer, as command lines.
    pub fn hooks(&self) -> impl Iterator<Item = Sourced<file::CommandLine>> {
        self.sections
            .iter()
            .flat_map(|section| section.tools.exec.hooks.iter().map(|hook| section.locate(hook)))
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.sections.iter().flat_map(|section| section.rules.iter())
    }

    /// Why the tool policy refuses this tool, if it does.
    pub fn tool_denial(&self, tool: &str) -> Option<Sourced<String>> {
        tools::denial(&self.sections, tool)
    }
}

/// Where a stricter-when-on setting is turned on: by the user's last word, or by any cap.
fn switch(
    sections: &[Arc<Section>],
    get: impl Fn(&Section) -> Option<Sourced<bool>>,
) -> Option<Arc<str>> {
    let of = |cap| {
        sections
            .iter()
            .filter(move |section| section.role.is_cap() == cap)
            .filter_map(|section| get(section))
    };
    of(true)
        .chain(of(false).next_back())
        .find(|setting| setting.value)
        .map(|setting| setting.source)
}

/// Whether a program, by name or path, is a shell that takes POSIX syntax.
pub fn is_shell_name(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    matches!(name, "sh" | "bash" | "dash" | "zsh" | "execgate-sh")
}
