use std::collections::HashSet;

use axum::extract::ws::{Message as Frame, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State as With};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;

/// The channel of the direct messages with the approver.
const CHANNEL: &str = "D1001";

pub fn routes(state: Shared) -> Router {
    let socket = async |With(state): With<Shared>, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(|socket| feed(socket, state))
    };
    Router::new().route("/link", any(socket)).route("/{method}", post(call)).with_state(state)
}

pub fn message(id: u64, user: &str, text: &str) -> Value {
    let (kind, payload) = match text.strip_prefix("/approve") {
        Some(rest) => (
            "slash_commands",
            json!({"command": "/approve", "text": rest.trim(), "user_id": user, "channel_id": CHANNEL}),
        ),
        None => (
            "events_api",
            json!({"event": {"type": "message", "user": user, "channel": CHANNEL, "text": text}}),
        ),
    };
    json!({"envelope_id": id.to_string(), "type": kind, "payload": payload})
}

pub fn press(id: u64, user: &str, value: &str) -> Value {
    let payload = json!({"type": "block_actions", "user": {"id": user, "username": "<!here>"},
        "channel": {"id": CHANNEL}, "actions": [{"value": value}]});
    json!({"envelope_id": id.to_string(), "type": "interactive", "payload": payload})
}

/// An envelope stays in the queue until it is acknowledged. The newest socket gets it.
async fn feed(mut socket: WebSocket, state: Shared) {
    let (number, all) = {
        let mut state = state.lock();
        state.connections += 1;
        (state.connections, if state.weather == Weather::Rival { 3 } else { 1 })
    };
    let (mut frames, mut sent) =
        (vec![json!({"type": "hello", "num_connections": all})], HashSet::new());
    while state.lock().weather != Weather::Outage {
        for frame in frames.drain(..) {
            let _ = socket.send(Frame::text(frame.to_string())).await;
        }
        match tokio::time::timeout(TICK, socket.recv()).await {
            Ok(Some(Ok(Frame::Text(text)))) => {
                let acknowledgement: Value = serde_json::from_str(&text).unwrap();
                state
                    .lock()
                    .queue
                    .retain(|frame| frame["envelope_id"] != acknowledgement["envelope_id"]);
            }
            Ok(None | Some(Err(_))) => return,
            _ => {}
        }
        let mut state = state.lock();
        if state.connections == number {
            frames
                .extend(state.queue.iter().filter(|frame| sent.insert(frame.to_string())).cloned());
            state.queue.retain(|frame| frame["envelope_id"].is_string());
        }
    }
}

async fn call(
    With(state): With<Shared>,
    Path(method): Path<String>,
    headers: HeaderMap,
    Json(params): Json<Value>,
) -> Response {
    let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
    if headers["authorization"] != format!("Bearer {token}") {
        return Json(json!({"ok": false, "error": "invalid_auth"})).into_response();
    }
    let is_message = matches!(&method[..], "chat.postMessage" | "chat.update");
    if is_message {
        sit_out_stall(&state).await;
    }
    let mut state = state.lock();
    if state.weather == Weather::Outage {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if is_message && !state.admit() {
        return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", RETRY_AFTER.to_string())])
            .into_response();
    }
    let answer = act(&mut state, &method, &params, headers["host"].to_str().unwrap());
    Json(answer.unwrap_or_else(|rule| {
        state.violations.push(rule);
        json!({"ok": false, "error": "invalid_blocks"})
    }))
    .into_response()
}

fn act(state: &mut State, method: &str, params: &Value, host: &str) -> Result<Value, String> {
    match method {
        "auth.test" => {}
        "apps.connections.open" => {
            return Ok(json!({"ok": true, "url": format!("ws://{host}/link?ticket=1")}));
        }
        "chat.postMessage" => {
            require(
                params["channel"] == "U1001" || params["channel"] == CHANNEL,
                "channel_not_found",
            )?;
            require(
                params["unfurl_links"] == false && params["unfurl_media"] == false,
                "link previews are on",
            )?;
            state.messages.push(read(params)?);
            return Ok(
                json!({"ok": true, "channel": CHANNEL, "ts": format!("1.{}", state.messages.len())}),
            );
        }
        "chat.update" => {
            require(params["channel"] == CHANNEL, "an update needs the channel's id")?;
            let number: usize = string(&params["ts"])[2..].parse().unwrap();
            match state.messages.get_mut(number - 1) {
                Some(message) => *message = read(params)?,
                None => return Ok(json!({"ok": false, "error": "message_not_found"})),
            }
        }
        "chat.postEphemeral" => {
            require(!is_live(string(&params["text"])), "a reply is linked")?;
            state.acknowledgements.push(string(&params["text"]).to_owned());
        }
        _ => return Err(format!("unexpected method {method}")),
    }
    Ok(json!({"ok": true}))
}

fn read(params: &Value) -> Result<Message, String> {
    let (mut texts, mut buttons) = (Vec::new(), Vec::new());
    let plain = |object: &Value, longest| {
        require(object["type"] == "plain_text" && object["emoji"] == false, "text is parsed")?;
        require(
            (1..=longest).contains(&string(&object["text"]).chars().count()),
            "text is empty or too long",
        )
    };
    require(!is_live(string(&params["text"])), "the notification is linked")?;
    require((1..=50).contains(&list(&params["blocks"]).len()), "no blocks, or too many")?;
    for block in list(&params["blocks"]) {
        let elements = list(&block["elements"]);
        match string(&block["type"]) {
            "section" => {
                plain(&block["text"], 3000)?;
                texts.push(string(&block["text"]["text"]));
            }
            "rich_text" => {
                for element in elements.iter().flat_map(|code| list(&code["elements"])) {
                    let text = string(&element["text"]);
                    require(
                        element["type"] == "text" && (1..=3000).contains(&text.chars().count()),
                        "bad rich text",
                    )?;
                    texts.push(text);
                }
            }
            "actions" => {
                let ids: HashSet<_> =
                    elements.iter().map(|button| string(&button["action_id"])).collect();
                require(
                    ids.len() == elements.len() && (1..=25).contains(&ids.len()),
                    "bad action ids",
                )?;
                elements.iter().try_for_each(|button| plain(&button["text"], 75))?;
                buttons.extend(elements.iter().map(|button| string(&button["value"]).to_owned()));
            }
            other => return Err(format!("unexpected block {other}")),
        }
    }
    Ok(Message { text: texts.join("\n"), buttons })
}
