//! Slack: the Web API for messages with Block Kit buttons, and Socket Mode for what comes back.

mod socket;

use std::convert::Infallible;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::http;
use super::link::Inbox;
use super::service::{Button, Call, Fault, Incoming, Limits, PATIENCE, Section, Service, within};
use super::setup::Token;
use socket::Socket;

pub const MANIFEST: &str = include_str!("manifest.json");
/// `chat.update` allows fifty calls a minute, and a text object 3,000 characters.
const LIMITS: Limits = Limits { length: 3000, pause: Duration::from_millis(1200) };

pub struct Slack {
    client: reqwest::Client,
    base_url: String,
    bot_token: Token,
    app_token: Token,
    chat: String,
}

impl Slack {
    pub fn new(
        base_url: &str,
        bot_token: &Token,
        app_token: &Token,
        chat: String,
    ) -> Result<Slack, Fault> {
        Ok(Slack {
            client: http::client(base_url)?,
            base_url: base_url.to_owned(),
            bot_token: bot_token.clone(),
            app_token: app_token.clone(),
            chat,
        })
    }

    async fn call(&self, method: &str, token: &Token, params: Value) -> Result<Value, Fault> {
        let request = (self.client.post(format!("{}/{method}", self.base_url)))
            .timeout(PATIENCE)
            .bearer_auth(token.reveal())
            .header(CONTENT_TYPE, "application/json; charset=utf-8");
        let response = request.json(&params).send().await.map_err(http::unreachable)?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let asked = response.headers().get(RETRY_AFTER);
            return Err(Fault::rate_limit(
                asked.and_then(|seconds| seconds.to_str().ok()?.parse().ok()),
            ));
        }
        let answer: Value = response.json().await.unwrap_or_default();
        match answer["error"].as_str() {
            _ if answer["ok"] == true => Ok(answer),
            Some(error) => Err(fault(method, error)),
            None => Err(Fault::outage(format!(
                "{method}: the answer is not one of Slack's API ({status})"
            ))),
        }
    }

    /// `own` is how many sockets this daemon then holds.
    async fn connect(&self, own: u64, inbox: &Inbox) -> Result<Socket, Fault> {
        let opened = self.call("apps.connections.open", &self.app_token, json!({})).await?;
        let (socket, all) =
            within(PATIENCE, Socket::open(opened["url"].as_str().unwrap_or_default())).await?;
        inbox.connected((all > own).then(|| {
            Fault::outage(
                "another program is connected to this Slack app, and may take some presses",
            )
            .with_fix("give each daemon an app of its own")
        }));
        Ok(socket)
    }
}

impl Service for Slack {
    fn limits(&self) -> Limits {
        LIMITS
    }

    fn listen<'a>(&'a self, inbox: &'a Inbox) -> Call<'a, Infallible> {
        Box::pin(async move {
            self.call("auth.test", &self.bot_token, json!({})).await?;
            let mut retiring = JoinSet::new();
            loop {
                let mut socket = self.connect(1 + retiring.len() as u64, inbox).await?;
                socket.read_until_refresh(inbox).await?;
                while retiring.try_join_next().is_some() {}
                retiring.spawn(socket.retire(inbox.clone()));
            }
        })
    }

    fn post<'a>(&'a self, message: &'a [Section]) -> Call<'a, Option<String>> {
        Box::pin(async move {
            let mut params = content(&self.chat, message);
            for switch in ["mrkdwn", "unfurl_links", "unfurl_media"] {
                params[switch] = false.into();
            }
            // A message to a user lands in a channel with another id, which an edit has to name.
            let posted = self.call("chat.postMessage", &self.bot_token, params).await?;
            Ok(posted["channel"]
                .as_str()
                .zip(posted["ts"].as_str())
                .map(|(channel, ts)| format!("{channel} {ts}")))
        })
    }

    fn edit<'a>(&'a self, place: &'a str, message: &'a [Section]) -> Call<'a, ()> {
        let (channel, ts) = place.split_once(' ').unwrap_or_default();
        let mut params = content(channel, message);
        params["ts"] = ts.into();
        Box::pin(async move { self.call("chat.update", &self.bot_token, params).await.map(drop) })
    }

    fn acknowledge<'a>(&'a self, press: &'a Incoming, text: &'a str) -> Call<'a, ()> {
        let params = json!({"channel": press.chat, "user": press.user, "text": escape(text)});
        Box::pin(
            async move { self.call("chat.postEphemeral", &self.bot_token, params).await.map(drop) },
        )
    }
}

/// `text` is parsed and goes into notifications, so it holds no word of an agent's.
fn content(channel: &str, message: &[Section]) -> Value {
    let headings: Vec<_> = message.iter().map(|section| escape(&section.heading)).collect();
    let blocks: Vec<_> = message.iter().flat_map(blocks).collect();
    json!({"channel": channel, "text": headings.join("\n"), "blocks": blocks, "parse": "none"})
}

/// The text element of a rich text block is literal: it has no markup, entities or emoji names.
fn blocks(section: &Section) -> Vec<Value> {
    let plain = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let mut blocks = vec![json!({"type": "section", "text": plain(&section.heading)})];
    if !section.body.is_empty() {
        let code = json!({"type": "rich_text_preformatted", "elements": [{"type": "text", "text": section.body}]});
        blocks.push(json!({"type": "rich_text", "elements": [code]}));
    }
    if !section.buttons.is_empty() {
        let button = |button: &Button| json!({"type": "button", "text": plain(&button.label), "action_id": button.value, "value": button.value});
        blocks.push(json!({"type": "actions", "elements": section.buttons.iter().map(button).collect::<Vec<_>>()}));
    }
    blocks
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn fault(method: &str, error: &str) -> Fault {
    let detail = format!("{method}: {error}");
    match error {
        "ratelimited" | "rate_limited" => Fault::rate_limit(None),
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" => Fault::outage(detail),
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" | "missing_scope"
        | "not_allowed_token_type" => Fault::outage(detail)
            .with_fix("check the bot token (xoxb-), and the app token (xapp-) with the scope connections:write"),
        "channel_not_found" | "not_in_channel" | "is_archived" => {
            Fault::rejected(detail).with_fix("check channels.slack.chat, and invite the app to that channel")
        }
        _ => Fault::rejected(detail),
    }
}
