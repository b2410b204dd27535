//! The `reviewer` table.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use reqwest::Url;
use serde::Deserialize;

use crate::policy::Policy;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reviewer {
    pub model: Option<Model>,
    pub base_url: Option<BaseUrl>,
    pub key_file: Option<PathBuf>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub reviews_per_minute: Option<NonZeroU32>,
    pub max_packet_bytes: Option<NonZeroU32>,
}

impl Policy {
    /// An agent's table replaces the general one whole, so that no key goes to another's server.
    pub fn reviewer(&self) -> Reviewer {
        self.setting(|exec| exec.reviewer.clone()).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Gemini,
    Ollama,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Model {
    pub provider: Provider,
    pub name: String,
}

impl Provider {
    fn name(self) -> &'static str {
        match self {
            Provider::OpenAi => "openai",
            Provider::Anthropic => "anthropic",
            Provider::Gemini => "gemini",
            Provider::Ollama => "ollama",
        }
    }

    fn named(name: &str) -> Option<Provider> {
        use Provider::*;
        // Agents call this provider by the company's name.
        let name = if name == "google" { "gemini" } else { name };
        [OpenAi, Anthropic, Gemini, Ollama]
            .into_iter()
            .find(|provider| provider.name().eq_ignore_ascii_case(name))
    }

    /// Who serves a model of this name, where only one does.
    fn serving(model: &str) -> Option<Provider> {
        match model.split('-').next()? {
            "claude" => Some(Provider::Anthropic),
            "gemini" => Some(Provider::Gemini),
            "gpt" | "o1" | "o3" | "o4" if !model.starts_with("gpt-oss") => Some(Provider::OpenAi),
            _ => None,
        }
    }
}

impl FromStr for Model {
    type Err = String;

    fn from_str(text: &str) -> Result<Model, String> {
        let text = text.trim();
        let (provider, name) = match text.split_once('/') {
            Some((provider, name)) => (Provider::named(provider), name),
            None => (Provider::serving(text), text),
        };
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic());
        let provider = provider.filter(|_| is_name).ok_or(
            "a model is written openai/NAME, anthropic/NAME, gemini/NAME or ollama/NAME; \
             for an OpenAI-compatible server, openai/NAME with a base_url",
        )?;
        Ok(Model { provider, name: name.to_owned() })
    }
}

impl TryFrom<String> for Model {
    type Error = String;

    fn try_from(text: String) -> Result<Model, String> {
        text.parse()
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.provider.name(), self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(pub Url);

impl FromStr for BaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<BaseUrl, &'static str> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(BaseUrl).ok_or("expected an address such as http://127.0.0.1:8080/v1")
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<BaseUrl, &'static str> {
        text.parse()
    }
}
