//! Telegram's Bot API: long polling and inline buttons.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use frankenstein::client_reqwest::Bot;
use frankenstein::methods::{
    AnswerCallbackQueryParams, EditMessageTextParams, GetUpdatesParams, SendMessageParams,
};
use frankenstein::response::{ErrorResponse, MethodResponse};
use frankenstein::types::{
    AllowedUpdate, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, MessageEntity,
    MessageEntityType, ReplyMarkup,
};
use frankenstein::{AsyncTelegramApi, Error};
use serde::Serialize;
use serde_json::Value;

use super::http;
use super::link::Inbox;
use super::service::{
    Button, Call, Fault, Incoming, Limits, PATIENCE, Section, Service, units, within,
};
use super::setup::Token;

const MAX_MESSAGE: usize = 4096;
const MAX_ACKNOWLEDGEMENT: usize = 200;
const POLL_SECONDS: u32 = 20;
/// A quick poll succeeds even beside another poller. One this long meets it.
const POLL_SECONDS_AFTER_CONFLICT: u32 = 5;
/// For a server that answers an empty poll at once.
const SHORTEST_POLL: Duration = Duration::from_millis(250);

pub struct Telegram {
    bot: Bot,
    chat: i64,
    next_update: AtomicI64,
    had_conflict: AtomicBool,
}

impl Telegram {
    pub fn new(base_url: &str, token: &Token, chat: &str) -> Result<Telegram, Fault> {
        Ok(Telegram {
            bot: Bot {
                api_url: format!("{base_url}/bot{}", token.reveal()),
                client: http::client(base_url)?,
            },
            // There is none yet while pairing.
            chat: chat.parse().unwrap_or_default(),
            next_update: 0.into(),
            had_conflict: false.into(),
        })
    }

    /// Results stay untyped, so that one update of an unexpected shape cannot block the rest.
    async fn call(
        &self,
        method: &str,
        params: impl Serialize + std::fmt::Debug + Send,
    ) -> Result<Value, Fault> {
        match self.bot.request::<_, MethodResponse<Value>>(method, Some(params)).await {
            Ok(response) => Ok(response.result),
            Err(Error::Api(error)) => {
                self.had_conflict.fetch_or(error.error_code == 409, Relaxed);
                Err(fault(error))
            }
            Err(Error::HttpReqwest(error)) => Err(http::unreachable(error)),
            Err(_) => Err(Fault::outage("the answer is not one of Telegram's Bot API")),
        }
    }

    async fn poll(&self, seconds: u32, inbox: &Inbox) -> Result<(), Fault> {
        let started = Instant::now();
        // After a quiet week the ids start afresh, so an offset is sent only until it is confirmed.
        let offset = Some(self.next_update.load(Relaxed)).filter(|&offset| offset > 0);
        let params = GetUpdatesParams::builder()
            .maybe_offset(offset)
            .timeout(seconds)
            .allowed_updates(vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery])
            .build();
        let updates =
            within(PATIENCE + Duration::from_secs(seconds.into()), self.call("getUpdates", params))
                .await?;
        self.had_conflict.store(false, Relaxed);
        self.next_update.store(0, Relaxed);
        inbox.connected(None);
        let updates = updates.as_array().map_or(&[][..], Vec::as_slice);
        for update in updates {
            inbox.hear(incoming(update)).await;
            let id = update["update_id"].as_i64().unwrap_or_default();
            self.next_update.fetch_max(id.saturating_add(1), Relaxed);
        }
        if updates.is_empty() && seconds > 0 {
            tokio::time::sleep(SHORTEST_POLL.saturating_sub(started.elapsed())).await;
        }
        Ok(())
    }
}

impl Service for Telegram {
    fn limits(&self) -> Limits {
        // A group, whose id is negative, takes twenty messages a minute.
        Limits {
            length: MAX_MESSAGE,
            pause: Duration::from_secs(if self.chat < 0 { 3 } else { 1 }),
        }
    }

    fn listen<'a>(&'a self, inbox: &'a Inbox) -> Call<'a, Infallible> {
        Box::pin(async move {
            let first =
                if self.had_conflict.load(Relaxed) { POLL_SECONDS_AFTER_CONFLICT } else { 0 };
            self.poll(first, inbox).await?;
            loop {
                self.poll(POLL_SECONDS, inbox).await?;
            }
        })
    }

    fn post<'a>(&'a self, message: &'a [Section]) -> Call<'a, Option<String>> {
        Box::pin(async move {
            let (text, entities) = text(message);
            let params = SendMessageParams::builder()
                .chat_id(self.chat)
                .text(text)
                .entities(entities)
                .link_preview_options(LinkPreviewOptions::DISABLED)
                .reply_markup(ReplyMarkup::InlineKeyboardMarkup(keyboard(message)))
                .build();
            Ok(number(&self.call("sendMessage", params).await?["message_id"]))
        })
    }

    fn edit<'a>(&'a self, place: &'a str, message: &'a [Section]) -> Call<'a, ()> {
        Box::pin(async move {
            let (text, entities) = text(message);
            let params = EditMessageTextParams::builder()
                .chat_id(self.chat)
                .message_id(place.parse().map_err(Fault::rejected)?)
                .text(text)
                .entities(entities)
                .link_preview_options(LinkPreviewOptions::DISABLED)
                .reply_markup(keyboard(message))
                .build();
            self.call("editMessageText", params).await.map(drop)
        })
    }

    fn acknowledge<'a>(&'a self, press: &'a Incoming, text: &'a str) -> Call<'a, ()> {
        let params = AnswerCallbackQueryParams::builder()
            .callback_query_id(press.press.clone().unwrap_or_default())
            .text(text.chars().take(MAX_ACKNOWLEDGEMENT).collect::<String>())
            .build();
        Box::pin(async move { self.call("answerCallbackQuery", params).await.map(drop) })
    }
}

/// No parse mode is set, and Telegram looks for no links or mentions inside a `pre` entity.
fn text(message: &[Section]) -> (String, Vec<MessageEntity>) {
    let (mut text, mut entities) = (String::new(), Vec::new());
    for section in message {
        text += if text.is_empty() { "" } else { "\n\n" };
        text += &section.heading;
        if !section.body.is_empty() {
            text.push('\n');
            let block = MessageEntity::builder().type_field(MessageEntityType::Pre);
            entities.push(
                block.offset(units(&text) as u16).length(units(&section.body) as u16).build(),
            );
            text += &section.body;
        }
    }
    (text, entities)
}

/// All buttons stand below the text, so with several requests each is labelled by its code.
fn keyboard(message: &[Section]) -> InlineKeyboardMarkup {
    let key = |button: &Button| {
        let label = if message.len() > 1 { &button.reply } else { &button.label };
        InlineKeyboardButton::builder().text(label).callback_data(&button.value).build()
    };
    let rows = message.iter().filter(|section| !section.buttons.is_empty());
    InlineKeyboardMarkup::builder()
        .inline_keyboard(rows.map(|section| section.buttons.iter().map(key).collect()).collect())
        .build()
}

fn incoming(update: &Value) -> Option<Incoming> {
    let (from, message, text, press) = match (&update["callback_query"], &update["message"]) {
        // Forwarded words are somebody else's.
        (Value::Null, message) if !message["forward_origin"].is_null() => return None,
        (Value::Null, message) => (&message["from"], message, &message["text"], None),
        (query, _) => {
            (&query["from"], &query["message"], &query["data"], Some(query["id"].as_str()?))
        }
    };
    Some(Incoming {
        user: number(&from["id"])?,
        name: from["first_name"].as_str().map(str::to_owned),
        chat: number(&message["chat"]["id"]).unwrap_or_default(),
        text: text.as_str()?.to_owned(),
        press: press.map(str::to_owned),
    })
}

fn number(value: &Value) -> Option<String> {
    value.as_i64().map(|number| number.to_string())
}

fn fault(error: ErrorResponse) -> Fault {
    let detail = format!("{} ({})", error.description, error.error_code);
    match error.error_code {
        429 => Fault::rate_limit(error.parameters.and_then(|more| more.retry_after).map(u64::from)),
        409 => Fault::outage(detail)
            .with_fix("another program or a webhook uses this bot; give execgate a bot of its own"),
        401 | 404 => Fault::outage(detail).with_fix("check the token with @BotFather"),
        400 | 403 => Fault::rejected(detail)
            .with_fix("check channels.telegram.chat, and press Start in the chat with the bot"),
        _ => Fault::outage(detail),
    }
}
