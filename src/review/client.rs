//! One call to a model, in its provider's protocol.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use genai::adapter::AdapterKind;
use genai::chat::{
    ChatOptions, ChatRequest, ChatResponse, ChatResponseFormat, JsonSpec, StopReason,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{Headers, ModelIden, ServiceTarget, webc};
use reqwest::StatusCode;
use serde_json::Value;

use super::{Target, answer};
use crate::policy::settings::reviewer::Provider;

const PROMPT: &str = include_str!("prompt.txt");
/// A model's reasoning counts against it.
const MAX_OUTPUT_TOKENS: u32 = 2048;
const KEEP_CONNECTIONS: Duration = Duration::from_secs(15 * 60);

pub struct Client {
    pub target: Target,
    genai: genai::Client,
    /// Set once the server has rejected structured output and answered without it.
    is_free_form: AtomicBool,
}

pub struct Reply {
    /// The complete text, or why there is none.
    pub text: Result<String, String>,
    pub is_free_form: bool,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

pub struct Failure {
    pub message: String,
    pub was_slow: bool,
    pub retry_after: Option<Duration>,
}

impl Client {
    pub fn new(target: &Target) -> Result<Client, String> {
        // A redirection would carry the key and the command to a server that nobody chose.
        let mut http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(KEEP_CONNECTIONS);
        if target.is_local() {
            http = http.no_proxy();
        }
        if target.url().scheme() == "http" {
            // The system's certificates are slow to load, and may not be there.
            http = http.tls_certs_only([]);
        }
        let http = http.build().map_err(|error| root_cause(&error))?;
        let genai = genai::Client::builder().with_reqwest(http).build();
        Ok(Client {
            target: target.clone(),
            genai: genai.map_err(|error| error.to_string())?,
            is_free_form: AtomicBool::new(false),
        })
    }

    pub async fn ask(&self, message: &str) -> Result<Reply, Failure> {
        let (started, timeout) = (Instant::now(), self.target.timeout);
        let error = match tokio::time::timeout(timeout, self.ask_in_any_form(message)).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        let cause = error
            .as_deref()
            .map_or_else(|| format!("gave no reply in {} s", timeout.as_secs()), describe);
        let retry_after = || error?.headers()?.get("retry-after")?.to_str().ok()?.parse().ok();
        Err(Failure {
            message: self.target.fit_to_show(&format!("{} {cause}", self.target.model)),
            was_slow: started.elapsed() > timeout / 2,
            retry_after: retry_after().map(Duration::from_secs),
        })
    }

    async fn ask_in_any_form(&self, message: &str) -> Result<Reply, Box<genai::Error>> {
        let is_free_form = self.is_free_form.load(Ordering::Relaxed);
        let is_rejection =
            |status| matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY);
        match self.call(message, is_free_form).await {
            Err(error) if !is_free_form && error.status().is_some_and(is_rejection) => {
                let reply = self.call(message, true).await?;
                self.is_free_form.store(true, Ordering::Relaxed);
                Ok(reply)
            }
            result => result,
        }
    }

    async fn call(&self, message: &str, is_free_form: bool) -> Result<Reply, Box<genai::Error>> {
        let provider = self.target.model.provider;
        let request = ChatRequest::from_user(self.target.without_key(message)).with_system(PROMPT);
        let options = ChatOptions {
            max_tokens: Some(MAX_OUTPUT_TOKENS),
            normalize_reasoning_content: Some(true),
            response_format: match provider {
                _ if is_free_form => None,
                // The library passes no schema on to Ollama.
                Provider::Ollama => Some(ChatResponseFormat::JsonMode),
                _ => Some(JsonSpec::new("verdict", answer::schema()).into()),
            },
            ..ChatOptions::default()
        };
        let response = self.genai.exec_chat(self.service(), request, Some(&options)).await?;
        let count = |tokens: Option<i32>| tokens.unwrap_or(0).try_into().unwrap_or(0);
        Ok(Reply {
            text: complete_text(&response, provider),
            is_free_form,
            input_tokens: count(response.usage.prompt_tokens),
            output_tokens: count(response.usage.completion_tokens),
        })
    }

    fn service(&self) -> ServiceTarget {
        let (model, url) = (&self.target.model, self.target.url());
        let key = self.target.key.as_ref().map(|key| key.secret.clone());
        // Left to itself, the library insists on a key for OpenAI and sends none to Ollama.
        let bearer = |endpoint: &str| {
            let mut url = url.clone();
            url.set_path(&format!("{}{endpoint}", url.path()));
            let header = |key| Headers::from(("Authorization", format!("Bearer {key}")));
            AuthData::RequestOverride {
                url: url.into(),
                headers: key.as_ref().map(header).unwrap_or_default(),
            }
        };
        let own_header = || AuthData::Key(key.clone().unwrap_or_default());
        // OpenAI serves these models through its Responses API alone.
        let needs_responses = self.target.base_url.is_none()
            && (model.name.contains("codex") || model.name.contains("-pro"));
        let (adapter, auth) = match model.provider {
            Provider::OpenAi if needs_responses => (AdapterKind::OpenAIResp, own_header()),
            Provider::OpenAi => (AdapterKind::OpenAI, bearer("chat/completions")),
            Provider::Ollama => (AdapterKind::Ollama, bearer("api/chat")),
            Provider::Anthropic => (AdapterKind::Anthropic, own_header()),
            Provider::Gemini => (AdapterKind::Gemini, own_header()),
        };
        ServiceTarget {
            endpoint: Endpoint::from_owned(url.as_str()),
            auth,
            model: ModelIden::new(adapter, model.name.clone()),
        }
    }
}

fn complete_text(response: &ChatResponse, provider: Provider) -> Result<String, String> {
    match &response.stop_reason {
        Some(StopReason::Completed(_)) => Ok(response.texts().concat()),
        // Not every compatible server says why it stopped.
        None if provider == Provider::OpenAi => Ok(response.texts().concat()),
        Some(reason) => Err(format!("the model's reply was cut off ({reason})")),
        None => Err("the model's reply was cut off".to_owned()),
    }
}

/// The library's own messages quote the request and the address, which can hold a password.
fn describe(error: &genai::Error) -> String {
    let genai::Error::WebModelCall { webc_error, .. } = error else {
        return "sent a reply that is not in its protocol".to_owned();
    };
    match webc_error {
        webc::Error::ResponseFailedStatus { status, body, .. } => {
            let json: Value = serde_json::from_str(body).unwrap_or_default();
            let said = json["error"]["message"].as_str().or(json["error"].as_str());
            format!("answered {status}: {}", said.unwrap_or(body))
        }
        webc::Error::Reqwest(error) => format!("cannot be reached: {}", root_cause(error)),
        _ => "sent a reply that is not JSON".to_owned(),
    }
}

fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    causes.last().map_or_else(|| "the request failed".to_owned(), ToString::to_string)
}
