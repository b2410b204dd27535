//! One Socket Mode connection.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use crate::channels::http::private_url;
use crate::channels::link::Inbox;
use crate::channels::service::{Fault, Incoming, PATIENCE, within};

/// Slack warns about ten seconds before it closes a socket.
const RETIREMENT: Duration = Duration::from_secs(15);

pub struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    /// Also gives the number of sockets that the app now has.
    pub async fn open(url: &str) -> Result<(Socket, u64), Fault> {
        let url = private_url(url, "wss", "ws")
            .ok_or_else(|| Fault::outage("Slack gave no wss address"))?;
        let mut socket =
            Socket(tokio_tungstenite::connect_async(url.as_str()).await.map_err(broken)?.0);
        let hello = socket.next_frame().await?;
        if hello["type"] != "hello" {
            return Err(Fault::outage("the socket did not say hello"));
        }
        Ok((socket, hello["num_connections"].as_u64().unwrap_or(1)))
    }

    /// Passes on what people send, until Slack asks for a new socket.
    pub async fn read_until_refresh(&mut self, inbox: &Inbox) -> Result<(), Fault> {
        loop {
            let frame = self.next_frame().await?;
            // An envelope that is not acknowledged comes again, and a second answer changes nothing.
            inbox.hear(incoming(&frame)).await;
            if let Some(id) = frame["envelope_id"].as_str() {
                self.send(Message::text(json!({"envelope_id": id}).to_string())).await?;
            }
            match (frame["type"].as_str(), frame["reason"].as_str()) {
                (Some("disconnect"), Some("warning" | "refresh_requested")) => return Ok(()),
                (Some("disconnect"), reason) => {
                    return Err(Fault::outage(format!(
                        "Slack disconnected: {}",
                        reason.unwrap_or("no reason")
                    ))
                    .with_fix("check that Socket Mode is on for the app"));
                }
                _ => {}
            }
        }
    }

    /// Goes on reading while the next socket opens, since a press can still come by this one.
    pub async fn retire(mut self, inbox: Inbox) {
        let _ =
            timeout(RETIREMENT, async { while self.read_until_refresh(&inbox).await.is_ok() {} })
                .await;
    }

    /// A socket can die without a sign, so a quiet one is pinged.
    async fn next_frame(&mut self) -> Result<Value, Fault> {
        let mut was_pinged = false;
        loop {
            match timeout(PATIENCE, self.0.next()).await {
                Ok(Some(Ok(Message::Text(text)))) => {
                    return Ok(serde_json::from_str(&text).unwrap_or_default());
                }
                Ok(None | Some(Ok(Message::Close(_)))) => return Err(broken("Slack closed it")),
                Ok(Some(Err(error))) => return Err(broken(error)),
                Ok(Some(Ok(_))) => was_pinged = false,
                Err(_) if was_pinged => return Err(Fault::silence()),
                Err(_) => {
                    was_pinged = true;
                    self.send(Message::Ping(Default::default())).await?;
                }
            }
        }
    }

    async fn send(&mut self, message: Message) -> Result<(), Fault> {
        within(PATIENCE, async { self.0.send(message).await.map_err(broken) }).await
    }
}

fn broken(why: impl std::fmt::Display) -> Fault {
    Fault::outage(format!("the socket failed: {why}"))
}

fn incoming(frame: &Value) -> Option<Incoming> {
    let payload = &frame["payload"];
    let text = |pointer| payload.pointer(pointer)?.as_str().map(str::to_owned);
    Some(match frame["type"].as_str()? {
        "interactive" if payload["type"] == "block_actions" => Incoming {
            user: text("/user/id")?,
            name: text("/user/username"),
            chat: text("/channel/id").unwrap_or_default(),
            text: text("/actions/0/value")?,
            press: Some(frame["envelope_id"].to_string()),
        },
        "slash_commands" => Incoming {
            user: text("/user_id")?,
            name: text("/user_name"),
            chat: text("/channel_id")?,
            text: format!("/approve {}", text("/text")?),
            press: None,
        },
        // An app can post in a user's name, and an edit or a share is not a fresh answer.
        "events_api" if text("/event/bot_id").or(text("/event/subtype")).is_none() => Incoming {
            user: text("/event/user")?,
            name: None,
            chat: text("/event/channel")?,
            text: text("/event/text")?,
            press: None,
        },
        _ => return None,
    })
}
