//! Strict stand-ins for the chat services, on loopback. Each refuses what its service documents
//! as an error, and notes what would have become markup or a link.

#![allow(dead_code, reason = "the benchmark uses a part")]

mod imessage;
mod slack;
mod telegram;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use execgate::channels::Kind;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::common::{Gate, wait_for};

pub const TELEGRAM_TOKEN: &str = "42:telegram-secret";
pub const BOT_TOKEN: &str = "xoxb-secret1";
pub const APP_TOKEN: &str = "xapp-secret2";
const TICK: Duration = Duration::from_millis(20);
const RETRY_AFTER: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Person {
    Approver,
    Stranger,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Weather {
    #[default]
    Fine,
    Outage,
    /// Answers can come in, but a message is neither taken nor refused.
    Stall,
    RateLimit,
    /// Another program listens with the same token.
    Rival,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub text: String,
    /// What each button sends; for iMessage, the replies on offer.
    pub buttons: Vec<String>,
}

#[derive(Default)]
pub struct State {
    pub weather: Weather,
    pub messages: Vec<Message>,
    pub acknowledgements: Vec<String>,
    pub violations: Vec<String>,
    /// Messages that came sooner than the rate or a 429 allowed.
    pub too_soon: usize,
    pub connections: usize,
    /// What the client has yet to take or confirm.
    pub queue: Vec<Value>,
    next_id: u64,
    quiet_until: Option<Instant>,
}

type Shared = Arc<Mutex<State>>;

impl State {
    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    /// Whether the rate has room for a message now.
    fn admit(&mut self) -> bool {
        let now = Instant::now();
        if self.quiet_until.is_some_and(|until| now < until) {
            self.too_soon += 1;
            return false;
        }
        let is_limited = self.weather == Weather::RateLimit;
        self.quiet_until =
            Some(now + Duration::from_secs(if is_limited { RETRY_AFTER } else { 1 }));
        !is_limited
    }
}

async fn sit_out_stall(state: &Shared) {
    while state.lock().weather == Weather::Stall {
        tokio::time::sleep(TICK).await;
    }
}

fn require(holds: bool, rule: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| rule.to_owned())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a service would find a link, a mention or a command in `text`.
fn is_live(text: &str) -> bool {
    regex::Regex::new(r"://|\w\.[a-z]{2}|@\w|<[!#@]").unwrap().is_match(text)
}

pub struct Fake {
    pub kind: Kind,
    port: u16,
    state: Shared,
    _runtime: Runtime,
}

impl Fake {
    pub fn start(kind: Kind) -> Fake {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Shared::default());
        let shared = state.clone();
        runtime.spawn(async move {
            match kind {
                Kind::Telegram => axum::serve(listener, telegram::routes(shared)).await.unwrap(),
                Kind::Slack => axum::serve(listener, slack::routes(shared)).await.unwrap(),
                Kind::Imessage => imessage::serve(listener, shared).await,
            }
        });
        Fake { kind, port, state, _runtime: runtime }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn id(&self, person: Person) -> &'static str {
        let ids = match self.kind {
            Kind::Telegram => ["1001", "2002"],
            Kind::Slack => ["U1001", "U2002"],
            Kind::Imessage => ["+15550101001", "+15550102002"],
        };
        ids[person as usize]
    }

    /// Writes the tokens or the program below the home, and gives each one's key and value.
    pub fn provide(&self, gate: &Gate) -> Vec<(&'static str, String)> {
        let private = |name: &str, token: &str| {
            let file = gate.write(name, format!("\u{feff}{token}\r\n"));
            fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
            file.display().to_string()
        };
        match self.kind {
            Kind::Telegram => {
                vec![("token_file", private("token", TELEGRAM_TOKEN)), ("base_url", self.url())]
            }
            Kind::Slack => vec![
                ("bot_token_file", private("bot", BOT_TOKEN)),
                ("app_token_file", private("app", APP_TOKEN)),
                ("base_url", self.url()),
            ],
            Kind::Imessage => {
                vec![(
                    "program",
                    gate.script("bin/imsg", &imessage::program(self.port)).display().to_string(),
                )]
            }
        }
    }

    /// This service's table for `config.toml`.
    pub fn table(&self, gate: &Gate) -> String {
        let approver = match self.kind {
            Kind::Telegram => "1001",
            Kind::Slack => "'u1001'",
            Kind::Imessage => "'+15550101001'",
        };
        let keys: String =
            self.provide(gate).iter().map(|(key, value)| format!("{key} = '{value}'\n")).collect();
        format!("[channels.{}]\napprovers = [{approver}]\n{keys}", self.kind)
    }

    pub fn say(&self, person: Person, text: &str) {
        let mut state = self.state();
        let (id, user) = (state.new_id(), self.id(person));
        state.queue.push(match self.kind {
            Kind::Telegram => telegram::message(id, user, text),
            Kind::Slack => slack::message(id, user, text),
            Kind::Imessage => imessage::message(id, user, text),
        });
    }

    pub fn press(&self, person: Person, button: &str) {
        let press = match self.kind {
            Kind::Telegram => telegram::press,
            Kind::Slack => slack::press,
            Kind::Imessage => return self.say(person, button),
        };
        let mut state = self.state();
        let id = state.new_id();
        state.queue.push(press(id, self.id(person), button));
    }

    /// A request's buttons once they are there: allow once first, deny last.
    #[track_caller]
    pub fn buttons(&self, request: &str) -> Vec<String> {
        wait_for("buttons", || {
            let state = self.state();
            let all = state.messages.iter().flat_map(|message| &message.buttons);
            let own: Vec<_> =
                all.filter(|button| button.contains(&request[..6])).cloned().collect();
            (!own.is_empty()).then_some(own)
        })
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> Message {
        wait_for(text, || {
            self.state().messages.iter().find(|message| message.text.contains(text)).cloned()
        })
    }

    /// Waits for a reply to a press or to a text.
    #[track_caller]
    pub fn replied(&self, text: &str) {
        wait_for(text, || {
            let state = self.state();
            let messages = state.messages.iter().map(|message| &message.text);
            messages.chain(&state.acknowledgements).any(|reply| reply.contains(text)).then_some(())
        });
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        let violations = self.state().violations.clone();
        if std::thread::panicking() {
            eprintln!("{} violations: {violations:?}", self.kind);
        } else {
            assert_eq!(violations, [""; 0]);
        }
    }
}
