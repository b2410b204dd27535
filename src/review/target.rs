//! From settings and environment to the model, address and key that a review uses.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::Url;

use crate::os::environment::Environment;
use crate::os::paths::Paths;
use crate::policy::settings::reviewer::{Model, Provider, Reviewer as Settings};
use crate::text::mask_tokens;

const TIMEOUT_SECONDS: u32 = 20;
const REVIEWS_PER_MINUTE: u32 = 60;
const PACKET_BYTES: u32 = 32 << 10;
/// Ollama silently drops what does not fit its context, which is 4,096 tokens unless raised.
const OLLAMA_PACKET_BYTES: u32 = 3500;
const LONGEST_REASON: usize = 400;
/// Anything shorter is a stand-in for a server that checks no key.
const SHORTEST_KEY: usize = 8;

/// Has no `Debug`, because it holds the key.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub model: Model,
    /// Ends with a slash. `None` is the provider's own service.
    pub(super) base_url: Option<Url>,
    pub(super) key: Option<Key>,
    pub(super) timeout: Duration,
    pub reviews_per_minute: u32,
    pub(super) max_packet_bytes: usize,
}

#[derive(Clone, PartialEq)]
pub(super) struct Key {
    pub secret: String,
    source: String,
}

/// Why there can be no review, and what the operator can do about it.
#[derive(Debug)]
pub struct Unusable {
    pub problem: String,
    pub fix: String,
}

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.fix)
    }
}

impl std::error::Error for Unusable {}

struct Service {
    url: &'static str,
    key_variables: &'static [&'static str],
    /// What points the provider's own libraries, and so its key, at another server.
    url_variable: &'static str,
}

fn service(provider: Provider) -> Service {
    let (url, key_variables, url_variable): (_, &[_], _) = match provider {
        Provider::OpenAi => ("https://api.openai.com/v1/", &["OPENAI_API_KEY"], "OPENAI_BASE_URL"),
        Provider::Anthropic => {
            ("https://api.anthropic.com/v1/", &["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL")
        }
        Provider::Gemini => (
            "https://generativelanguage.googleapis.com/v1beta/",
            &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            "GOOGLE_GEMINI_BASE_URL",
        ),
        Provider::Ollama => ("http://localhost:11434/", &[], "OLLAMA_HOST"),
    };
    Service { url, key_variables, url_variable }
}

impl Target {
    /// The key comes from the key file, else from the first of `environments` that has one.
    /// An address never comes from an environment: whoever chooses the server chooses the verdict.
    pub fn resolve(
        settings: &Settings,
        agent_model: Option<&Model>,
        environments: &[Environment],
        paths: &Paths,
    ) -> Result<Target, Unusable> {
        let model = settings.model.as_ref().or(agent_model).ok_or_else(|| Unusable {
            problem: "no model is set, and the agent's own is not known".to_owned(),
            fix: "execgate config set tools.exec.reviewer.model PROVIDER/NAME".to_owned(),
        })?;
        let key = match &settings.key_file {
            Some(file) => Some(read_key(&paths.expand(file))?),
            None => key_in(environments, model, settings.base_url.is_some())?,
        };
        if let Some(key) = key.as_ref().filter(|key| !is_token(&key.secret)) {
            return Err(Unusable {
                problem: format!("{} does not hold a key", key.source),
                fix: "put the key there by itself, on one line".to_owned(),
            });
        }
        let packet_bytes = match model.provider {
            Provider::Ollama => OLLAMA_PACKET_BYTES,
            _ => PACKET_BYTES,
        };
        let or = |setting: Option<NonZeroU32>, default| setting.map_or(default, u32::from);
        Ok(Target {
            model: model.clone(),
            base_url: settings.base_url.as_ref().map(|url| api_root(&url.0, model.provider)),
            key,
            timeout: Duration::from_secs(or(settings.timeout_seconds, TIMEOUT_SECONDS).into()),
            reviews_per_minute: or(settings.reviews_per_minute, REVIEWS_PER_MINUTE),
            max_packet_bytes: or(settings.max_packet_bytes, packet_bytes) as usize,
        })
    }

    pub(super) fn url(&self) -> Url {
        self.base_url.clone().unwrap_or_else(|| own_url(self.model.provider))
    }

    pub(super) fn is_local(&self) -> bool {
        let url = self.url();
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    pub(super) fn without_key(&self, text: &str) -> String {
        match self.key.as_ref().filter(|key| key.secret.len() >= SHORTEST_KEY) {
            Some(key) => text.replace(&key.secret, "[masked]"),
            None => text.to_owned(),
        }
    }

    /// A server's words as one short line. Servers quote the key that they reject.
    pub(super) fn fit_to_show(&self, text: &str) -> String {
        let text = self.without_key(text);
        let mut line = mask_tokens(&text).split_whitespace().collect::<Vec<_>>().join(" ");
        if line.len() > LONGEST_REASON {
            line.replace_range(line.floor_char_boundary(LONGEST_REASON).., "…");
        }
        line
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}", self.model, self.url().origin().ascii_serialization())?;
        match &self.key {
            Some(key) => write!(f, ", key from {}", key.source),
            None => write!(f, ", no key"),
        }
    }
}

fn own_url(provider: Provider) -> Url {
    Url::parse(service(provider).url).expect("the providers' addresses are valid")
}

/// Takes an address as servers print it: the host alone, its API's root, or the full endpoint.
fn api_root(written: &Url, provider: Provider) -> Url {
    let path = written.path().trim_end_matches('/');
    let path = match provider {
        Provider::OpenAi => path.trim_end_matches("/chat/completions"),
        Provider::Ollama => path.trim_end_matches("/v1").trim_end_matches("/api"),
        Provider::Anthropic | Provider::Gemini => path,
    };
    let mut url = written.clone();
    url.set_path(&match provider {
        Provider::Anthropic => format!("{}/v1/", path.trim_end_matches("/v1")),
        _ if written.path() == "/" => own_url(provider).path().to_owned(),
        _ => format!("{path}/"),
    });
    url
}

fn is_token(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic())
}

fn read_key(file: &std::path::Path) -> Result<Key, Unusable> {
    let text = std::fs::read_to_string(file).map_err(|error| Unusable {
        problem: format!("cannot read the key file {}: {error}", file.display()),
        fix: "correct tools.exec.reviewer.key_file".to_owned(),
    })?;
    Ok(Key {
        secret: text.trim_start_matches('\u{feff}').trim().to_owned(),
        source: file.display().to_string(),
    })
}

fn key_in(
    environments: &[Environment],
    model: &Model,
    has_base_url: bool,
) -> Result<Option<Key>, Unusable> {
    let service = service(model.provider);
    for env in environments {
        let value =
            |name: &str| Some(env.get(name)?.to_str()?.trim()).filter(|value| !value.is_empty());
        let Some((name, secret)) =
            service.key_variables.iter().find_map(|name| Some((name, value(name)?)))
        else {
            continue;
        };
        let is_elsewhere = |url: &str| {
            Url::parse(url).map(|url| url.origin()) != Ok(own_url(model.provider).origin())
        };
        if !has_base_url && value(service.url_variable).is_some_and(is_elsewhere) {
            return Err(Unusable {
                problem: format!(
                    "{} is set, so {name} is a key for another server",
                    service.url_variable
                ),
                fix: "set tools.exec.reviewer.base_url to that server".to_owned(),
            });
        }
        return Ok(Some(Key { secret: secret.to_owned(), source: (*name).to_owned() }));
    }
    match service.key_variables.first().filter(|_| !has_base_url) {
        None => Ok(None),
        Some(name) => Err(Unusable {
            problem: format!(
                "{model} has no key: {name} is set for neither the agent nor the daemon"
            ),
            fix: format!(
                "export {name} before starting the agent, or set tools.exec.reviewer.key_file"
            ),
        }),
    }
}
