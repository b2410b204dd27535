use std::time::{Duration, Instant};

use axum::extract::{Path, State as With};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;

const CHAT: i64 = 1001;

pub fn routes(state: Shared) -> Router {
    Router::new().route("/{bot}/{method}", post(call)).with_state(state)
}

pub fn message(id: u64, user: &str, text: &str) -> Value {
    json!({"update_id": id, "message": {"message_id": id, "date": 1, "from": from(user), "chat": {"id": CHAT}, "text": text}})
}

pub fn press(id: u64, user: &str, data: &str) -> Value {
    let query = json!({"id": id.to_string(), "from": from(user), "message": {"chat": {"id": CHAT}}, "data": data});
    json!({"update_id": id, "callback_query": query})
}

fn from(user: &str) -> Value {
    json!({"id": user.parse::<i64>().unwrap(), "is_bot": false, "first_name": "@name"})
}

fn error(code: u16, description: &str) -> Response {
    let mut body = json!({"ok": false, "error_code": code, "description": description});
    if code == 429 {
        body["parameters"] = json!({"retry_after": RETRY_AFTER});
    }
    (StatusCode::from_u16(code).unwrap(), Json(body)).into_response()
}

fn ok(result: Value) -> Response {
    Json(json!({"ok": true, "result": result})).into_response()
}

async fn call(
    With(state): With<Shared>,
    Path((bot, method)): Path<(String, String)>,
    Json(params): Json<Value>,
) -> Response {
    if bot != format!("bot{TELEGRAM_TOKEN}") {
        return error(401, "Unauthorized");
    }
    if method == "getUpdates" {
        return poll(&state, &params).await;
    }
    sit_out_stall(&state).await;
    let mut state = state.lock();
    if state.weather == Weather::Outage {
        return (StatusCode::BAD_GATEWAY, format!("<html>cannot reach /{bot}</html>"))
            .into_response();
    }
    if method != "answerCallbackQuery" && !state.admit() {
        return error(429, "Too Many Requests");
    }
    match act(&mut state, &method, &params) {
        Ok(response) => response,
        Err(rule) => {
            state.violations.push(rule.clone());
            error(400, &rule)
        }
    }
}

async fn poll(state: &Shared, params: &Value) -> Response {
    let until =
        Instant::now() + Duration::from_secs(params["timeout"].as_u64().unwrap_or(0).min(50));
    state.lock().queue.retain(|update| update["update_id"].as_u64() >= params["offset"].as_u64());
    loop {
        {
            let mut state = state.lock();
            if params["allowed_updates"] != json!(["message", "callback_query"]) {
                state.violations.push("allowed_updates persists, so it must be sent".into());
            }
            let is_over = Instant::now() >= until;
            match state.weather {
                Weather::Outage => return error(502, &format!("no route to /bot{TELEGRAM_TOKEN}")),
                Weather::Rival if !is_over => {
                    return error(409, "Conflict: terminated by other getUpdates request");
                }
                _ if is_over || !state.queue.is_empty() => return ok(state.queue.clone().into()),
                _ => {}
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

fn act(state: &mut State, method: &str, params: &Value) -> Result<Response, String> {
    Ok(match method {
        "sendMessage" => {
            state.messages.push(read(params)?);
            ok(
                json!({"message_id": state.messages.len(), "date": 1, "chat": {"id": CHAT, "type": "private"}}),
            )
        }
        "editMessageText" => {
            match state.messages.get_mut(params["message_id"].as_u64().ok_or("no id")? as usize - 1)
            {
                Some(message) => {
                    *message = read(params)?;
                    ok(true.into())
                }
                None => error(400, "Bad Request: message to edit not found"),
            }
        }
        "answerCallbackQuery" => {
            require(string(&params["text"]).chars().count() <= 200, "the answer is too long")?;
            state.acknowledgements.push(string(&params["text"]).to_owned());
            ok(true.into())
        }
        _ => return Err(format!("unexpected method {method}")),
    })
}

fn read(params: &Value) -> Result<Message, String> {
    let text = string(&params["text"]);
    let mut outside: Vec<_> = text.encode_utf16().collect();
    require(params["chat_id"] == CHAT, "chat not found")?;
    require((1..=4096).contains(&outside.len()), "the message is empty or too long")?;
    require(params["parse_mode"].is_null(), "the text is parsed")?;
    require(params["link_preview_options"]["is_disabled"] == true, "link previews are on")?;
    for entity in list(&params["entities"]) {
        let [offset, length] =
            ["offset", "length"].map(|key| entity[key].as_u64().unwrap() as usize);
        require(entity["type"] == "pre", "an entity is not inert")?;
        outside
            .get_mut(offset..offset + length)
            .ok_or("an entity is out of range")?
            .fill(b' '.into());
    }
    require(
        !is_live(&String::from_utf16(&outside).map_err(|_| "an entity splits a character")?),
        "text is linked",
    )?;
    let keys = list(&params["reply_markup"]["inline_keyboard"]).iter().flat_map(list);
    let buttons: Vec<_> = keys.map(|key| string(&key["callback_data"]).to_owned()).collect();
    require(
        buttons.len() <= 100 && buttons.iter().all(|data| (1..=64).contains(&data.len())),
        "BUTTON_DATA_INVALID",
    )?;
    Ok(Message { text: text.trim().to_owned(), buttons })
}
