//! What a chat service has to do.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::link::Inbox;

/// How long a service may take over one call before it counts as down.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub type Call<'a, T> = BoxFuture<'a, Result<T, Fault>>;

pub trait Service: Send + Sync {
    fn limits(&self) -> Limits;

    /// Connects, says so, and passes on what people send until something goes wrong.
    fn listen<'a>(&'a self, inbox: &'a Inbox) -> Call<'a, Infallible>;

    /// Sends one message. Gives its place, if it can be edited.
    fn post<'a>(&'a self, message: &'a [Section]) -> Call<'a, Option<String>>;

    fn edit<'a>(&'a self, _place: &'a str, _message: &'a [Section]) -> Call<'a, ()> {
        Box::pin(async { Err(Fault::rejected("this service cannot edit a message")) })
    }

    /// Tells the one who pressed a button, and nobody else, what came of it.
    fn acknowledge<'a>(&'a self, _press: &'a Incoming, _text: &'a str) -> Call<'a, ()> {
        Box::pin(async { Ok(()) })
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// The length of a message, in UTF-16 units.
    pub length: usize,
    /// The pause between two messages.
    pub pause: Duration,
}

/// One request, part of a request or note. A message has one or more.
#[derive(Debug, Default)]
pub struct Section {
    /// Our own words.
    pub heading: String,
    /// Text from an agent, which the service must show inert.
    pub body: String,
    pub buttons: Vec<Button>,
}

#[derive(Debug)]
pub struct Button {
    pub label: String,
    /// What a press sends back.
    pub value: String,
    /// What to type where there are no buttons.
    pub reply: String,
}

/// A message from a person, or a press.
pub struct Incoming {
    /// The service's id of the sender.
    pub user: String,
    /// The sender's own choice, so it proves nothing.
    pub name: Option<String>,
    pub chat: String,
    pub text: String,
    /// The service's id of the press, if it is one.
    pub press: Option<String>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub cause: Cause,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Outage,
    /// The service wants this long a pause.
    RateLimit(Duration),
    /// The service understood the call and will not carry it out.
    Rejected,
}

impl Fault {
    pub fn outage(detail: impl ToString) -> Fault {
        Fault { cause: Cause::Outage, detail: detail.to_string(), fix: None }
    }

    pub fn rejected(detail: impl ToString) -> Fault {
        Fault { cause: Cause::Rejected, ..Fault::outage(detail) }
    }

    pub fn rate_limit(seconds: Option<u64>) -> Fault {
        let seconds = seconds.unwrap_or(1).min(60 * 60);
        Fault {
            cause: Cause::RateLimit(Duration::from_secs(seconds)),
            ..Fault::outage(format!("rate limited (429) for {seconds} s"))
        }
    }

    pub fn silence() -> Fault {
        Fault::outage("the service does not answer")
    }

    pub fn with_fix(self, fix: impl ToString) -> Fault {
        Fault { fix: Some(fix.to_string()), ..self }
    }
}

pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(Fault::silence()))
}

/// The length of `text` as the services count it.
pub fn units(text: &str) -> usize {
    text.encode_utf16().count()
}
