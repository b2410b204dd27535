//! A policy file as it is written. Every layer has this one format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::mode::{Ask, Fallback, Mode, Security};
use super::rules::Shipped;
use super::settings::{channels::Channels, confine::Confine, fleet::Fleet, reviewer::Reviewer};
use super::tools::{Profile, ToolPattern};
use crate::catalog::Class;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub tools: Tools,
    pub agents: BTreeMap<String, Agent>,
    pub channels: Channels,
    pub fleet: Option<Fleet>,
    pub log: Log,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub tools: Tools,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tools {
    pub profile: Option<Spanned<Profile>>,
    /// Tools besides the profile's.
    pub allow: Vec<ToolPattern>,
    /// If set, no tool outside it is allowed, whatever the profile and `allow` say.
    pub only: Option<Spanned<Vec<ToolPattern>>>,
    pub deny: Vec<Spanned<ToolPattern>>,
    pub exec: Exec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exec {
    pub mode: Option<Spanned<Mode>>,
    pub security: Option<Spanned<Security>>,
    pub ask: Option<Spanned<Ask>>,
    pub ask_fallback: Option<Spanned<Fallback>>,
    pub review_all: Option<Spanned<bool>>,
    pub host: Option<Host>,
    pub wait_seconds: Option<u32>,
    pub expire_seconds: Option<u32>,
    /// Folders that `execgate env` puts ahead of its minimal path.
    pub path: Option<Vec<PathBuf>>,
    pub hooks: Vec<Spanned<CommandLine>>,
    pub rules: Rules,
    pub reviewer: Option<Reviewer>,
    pub confine: Option<Confine>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    Gateway,
    Node,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<Spanned<WrittenRule>>,
    pub unconfined: Vec<Spanned<WrittenRule>>,
    pub ask: Vec<Spanned<WrittenRule>>,
    pub deny: Vec<Spanned<WrittenRule>>,
    /// The shipped deny rules to keep. Unset keeps all.
    pub shipped: Option<Vec<Shipped>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub keep_days: u32,
    pub keep_records: u64,
}

impl Default for Log {
    fn default() -> Log {
        Log { keep_days: 365, keep_records: 2_000_000 }
    }
}

/// A rule is a pattern, or a table of this form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub pattern: String,
    /// The worst class that an allow rule covers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub up_to: Option<Class>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<jiff::Timestamp>,
}

impl From<String> for RuleSpec {
    fn from(pattern: String) -> RuleSpec {
        RuleSpec { pattern, up_to: None, expires: None }
    }
}

impl std::fmt::Display for RuleSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.pattern)?;
        if let Some(class) = self.up_to {
            write!(f, "  (up to class {class})")?;
        }
        self.expires.map_or(Ok(()), |time| write!(f, "  (until {time:.0})"))
    }
}

#[derive(Debug, Clone)]
pub struct WrittenRule(pub RuleSpec);

// An untagged enum would lose the message that names an unknown key.
impl<'de> Deserialize<'de> for WrittenRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<WrittenRule, D::Error> {
        struct EitherForm;
        impl<'de> Visitor<'de> for EitherForm {
            type Value = RuleSpec;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a rule such as \"npm test *\"")
            }

            fn visit_str<E: de::Error>(self, pattern: &str) -> Result<RuleSpec, E> {
                Ok(pattern.to_owned().into())
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<RuleSpec, A::Error> {
                RuleSpec::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(EitherForm).map(WrittenRule)
    }
}

/// A program and its arguments, written as one string and split as a shell would.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct CommandLine {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl TryFrom<String> for CommandLine {
    type Error = String;

    fn try_from(line: String) -> Result<CommandLine, String> {
        let mut words = shell_words::split(&line).map_err(|error| error.to_string())?.into_iter();
        let program = words.next().ok_or("a hook needs a program")?.into();
        Ok(CommandLine { program, arguments: words.collect() })
    }
}
