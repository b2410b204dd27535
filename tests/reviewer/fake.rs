//! A model server on loopback that speaks one provider's protocol and rejects what strays from it.

#![allow(dead_code, reason = "the benchmark uses a part")]

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub const PROVIDERS: [&str; 4] = ["openai", "anthropic", "gemini", "ollama"];
pub const ALLOW: &str = r#"{"decision":"allow","risk":"low","reason":"routine work"}"#;
pub const ASK: &str = r#"{"decision":"ask","risk":"high","reason":"it looks like an upload"}"#;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Say(&'static str),
    /// A whole verdict, but the provider says that the tokens ran out.
    Cut,
    /// An error that quotes the key.
    Fail(u16),
    RetryAfter(&'static str),
    Html,
    EmptyObject,
    Redirect,
    Hang,
}

pub struct Script {
    pub act: Act,
    pub key: Option<&'static str>,
    pub knows_schemas: bool,
    /// The user message of each call that kept to the protocol.
    pub packets: Vec<String>,
    pub models: HashSet<String>,
    pub connections: HashSet<SocketAddr>,
}

pub struct Fake {
    pub provider: &'static str,
    pub address: SocketAddr,
    pub script: Arc<Mutex<Script>>,
    _runtime: tokio::runtime::Runtime,
}

impl Fake {
    pub fn start(provider: &'static str, act: Act) -> Fake {
        let script = Arc::new(Mutex::new(Script {
            act,
            key: None,
            knows_schemas: true,
            packets: Vec::new(),
            models: HashSet::new(),
            connections: HashSet::new(),
        }));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let app = Router::new()
            .fallback(axum::routing::post(serve))
            .with_state((provider, script.clone()));
        runtime.spawn(
            axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
                .into_future(),
        );
        Fake { provider, address, script, _runtime: runtime }
    }

    /// Auto mode with this reviewer. More of the reviewer's settings can follow.
    pub fn config(&self) -> String {
        format!("{}model = \"{}/judge\"\n", self.config_without_model(), self.provider)
    }

    pub fn config_without_model(&self) -> String {
        format!(
            "[tools.exec]\nmode = \"auto\"\n[tools.exec.reviewer]\nbase_url = \"http://{}\"\n",
            self.address
        )
    }

    pub fn will(&self, act: Act) {
        self.script.lock().act = act;
    }

    pub fn calls(&self) -> usize {
        self.script.lock().packets.len()
    }

    pub fn last_packet(&self) -> Value {
        serde_json::from_str(self.script.lock().packets.last().unwrap()).unwrap()
    }
}

/// Where a protocol keeps things in a request.
struct Protocol {
    path: &'static str,
    key_header: &'static str,
    fields: &'static [&'static str],
    system: &'static str,
    user: &'static str,
    format: &'static str,
    limit: &'static str,
}

fn protocol(provider: &str) -> Protocol {
    match provider {
        "openai" => Protocol {
            path: "/v1/chat/completions",
            key_header: "authorization",
            fields: &["model", "messages", "stream", "response_format", "max_tokens"],
            system: "/messages/0/content",
            user: "/messages/1/content",
            format: "/response_format/json_schema/schema/required",
            limit: "/max_tokens",
        },
        "anthropic" => Protocol {
            path: "/v1/messages",
            key_header: "x-api-key",
            fields: &["model", "messages", "stream", "system", "max_tokens", "output_config"],
            system: "/system",
            user: "/messages/0/content",
            format: "/output_config/format/schema/required",
            limit: "/max_tokens",
        },
        "gemini" => Protocol {
            path: "/v1beta/models/judge:generateContent",
            key_header: "x-goog-api-key",
            fields: &["contents", "systemInstruction", "generationConfig"],
            system: "/systemInstruction/parts/0/text",
            user: "/contents/0/parts/0/text",
            format: "/generationConfig/responseJsonSchema/required",
            limit: "/generationConfig/maxOutputTokens",
        },
        _ => Protocol {
            path: "/api/chat",
            key_header: "authorization",
            fields: &["model", "messages", "stream", "format", "options"],
            system: "/messages/0/content",
            user: "/messages/1/content",
            format: "/format",
            limit: "/options/num_predict",
        },
    }
}

/// The user message of a request that keeps to the protocol.
fn accept<'a>(
    provider: &str,
    script: &Script,
    uri: &Uri,
    headers: &HeaderMap,
    body: &'a Value,
) -> Result<&'a str, (u16, &'static str)> {
    let protocol = protocol(provider);
    let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
    let key = headers.get(protocol.key_header).map(|key| key.to_str().unwrap());
    let has_key = match protocol.key_header {
        "authorization" => key == script.key.map(|key| format!("Bearer {key}")).as_deref(),
        _ => key.filter(|key| !key.is_empty()) == script.key,
    };
    let mut fields = body.as_object().unwrap().keys();
    let checks = [
        (uri == protocol.path, 404, "no such path"),
        (has_key, 401, "wrong key"),
        (provider != "anthropic" || headers.contains_key("anthropic-version"), 400, "no version"),
        (fields.all(|field| protocol.fields.contains(&field.as_str())), 400, "unknown field"),
        (provider == "gemini" || body["stream"] == false, 400, "would stream"),
        (body.pointer(protocol.limit).is_some_and(Value::is_u64), 400, "no limit on tokens"),
        (body.pointer(protocol.format).is_some() == script.knows_schemas, 400, "wrong format"),
        (
            text(protocol.system).is_some_and(|text| text.contains("untrusted")),
            400,
            "no system prompt",
        ),
    ];
    match checks.into_iter().find(|check| !check.0) {
        Some((_, status, problem)) => Err((status, problem)),
        None => text(protocol.user).ok_or((400, "no user message")),
    }
}

fn completion(provider: &str, text: &str, is_cut: bool) -> Response {
    let end = |whole, cut| if is_cut { cut } else { whole };
    let message = json!({ "role": "assistant", "content": text });
    Json(match provider {
        "openai" => json!({
            "object": "chat.completion",
            "choices": [{ "index": 0, "message": message, "finish_reason": end("stop", "length") }],
            "usage": { "prompt_tokens": 700, "completion_tokens": 20, "total_tokens": 720 },
        }),
        "anthropic" => json!({
            "type": "message",
            "role": "assistant",
            "content": [{ "type": "text", "text": text }],
            "stop_reason": end("end_turn", "max_tokens"),
            "usage": { "input_tokens": 700, "output_tokens": 20 },
        }),
        "gemini" => json!({
            "candidates": [{ "content": { "role": "model", "parts": [{ "text": text }] }, "finishReason": end("STOP", "MAX_TOKENS") }],
            "usageMetadata": { "promptTokenCount": 700, "candidatesTokenCount": 20, "totalTokenCount": 720 },
        }),
        _ => json!({
            "message": message,
            "done": true,
            "done_reason": end("stop", "length"),
            "prompt_eval_count": 700,
            "eval_count": 20,
        }),
    })
    .into_response()
}

fn error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "message": message } })))
        .into_response()
}

async fn serve(
    State((provider, script)): State<(&'static str, Arc<Mutex<Script>>)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let (act, key) = {
        let mut script = script.lock();
        match accept(provider, &script, &uri, &headers, &body) {
            Ok(packet) => script.packets.push(packet.to_owned()),
            Err((status, problem)) => return error(status, problem),
        }
        script.models.extend(body["model"].as_str().map(str::to_owned));
        script.connections.insert(peer);
        (script.act, script.key.unwrap_or_default())
    };
    match act {
        Act::Say(text) => completion(provider, text, false),
        Act::Cut => completion(provider, ALLOW, true),
        Act::Fail(status) => error(status, &format!("trouble with {key}")),
        Act::RetryAfter(seconds) => {
            ([("retry-after", seconds)], error(429, "slow down")).into_response()
        }
        Act::Html => axum::response::Html("<p>Sign in</p>").into_response(),
        Act::EmptyObject => Json(json!({})).into_response(),
        Act::Redirect => axum::response::Redirect::temporary(uri.path()).into_response(),
        Act::Hang => std::future::pending().await,
    }
}
