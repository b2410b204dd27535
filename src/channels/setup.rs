//! A channel's settings, with the defaults filled in and the tokens read.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::imessage::{self, IMessage};
use super::service::{Fault, Service};
use super::slack::Slack;
use super::telegram::Telegram;
use crate::os::paths::Paths;
use crate::policy::settings::channels::Channels;
use crate::text::mask_tokens;

const MAX_TOKEN_FILE: u64 = 4096;
const MAX_DETAIL: usize = 300;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Telegram,
    Slack,
    Imessage,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Telegram, Kind::Slack, Kind::Imessage];

    /// The key that names each token's file, and the file's default name.
    pub fn token_files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Kind::Telegram => &[("token_file", "telegram.token")],
            Kind::Slack => {
                &[("bot_token_file", "slack-bot.token"), ("app_token_file", "slack-app.token")]
            }
            Kind::Imessage => &[],
        }
    }

    pub fn default_address(self) -> &'static str {
        match self {
            Kind::Telegram => "https://api.telegram.org",
            Kind::Slack => "https://slack.com/api",
            Kind::Imessage => "imsg",
        }
    }

    /// A user's id as the service writes it.
    pub fn user_id(self, typed: &str) -> String {
        match self {
            Kind::Telegram | Kind::Slack => typed.trim().to_uppercase(),
            Kind::Imessage => imessage::handle(typed),
        }
    }
}

/// It has no `Debug` or `Display`, so that it cannot slip into a log.
#[derive(Clone, PartialEq)]
pub struct Token(String);

impl Token {
    pub fn parse(text: &str) -> Option<Token> {
        let token = text.trim_start_matches('\u{feff}').trim();
        let fits = |c: char| c.is_ascii_alphanumeric() || "-_:.".contains(c);
        (!token.is_empty() && token.chars().all(fits)).then(|| Token(token.to_owned()))
    }

    pub fn read(path: &Path, file: std::io::Result<File>) -> Result<Token, Fault> {
        let mut text = String::new();
        file.and_then(|file| file.take(MAX_TOKEN_FILE).read_to_string(&mut text)).map_err(
            |error| {
                Fault::rejected(format!(
                    "cannot read {}: {error}",
                    mask_tokens(&path.to_string_lossy())
                ))
            },
        )?;
        Token::parse(&text).ok_or_else(|| {
            Fault::rejected(format!("{} must hold the token and nothing else", path.display()))
        })
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, PartialEq)]
pub struct Setup {
    pub kind: Kind,
    pub approvers: Vec<String>,
    /// Where requests go, if not to the first approver.
    pub chat: Option<String>,
    /// The base URL, or the program.
    pub address: String,
    /// In the order of [`Kind::token_files`].
    pub tokens: Vec<Token>,
    /// A token's file that other users can read.
    pub exposed: Option<PathBuf>,
}

impl Setup {
    /// `None` if the service has no table.
    pub fn load(kind: Kind, settings: &Channels, paths: &Paths) -> Option<Result<Setup, Fault>> {
        let (approvers, chat, address, files) = match kind {
            Kind::Telegram => {
                let table = settings.telegram.clone()?;
                let approvers = table.approvers.iter().map(i64::to_string).collect();
                (
                    approvers,
                    table.chat.map(|chat| chat.to_string()),
                    table.base_url,
                    vec![table.token_file],
                )
            }
            Kind::Slack => {
                let table = settings.slack.clone()?;
                (
                    table.approvers,
                    table.chat,
                    table.base_url,
                    vec![table.bot_token_file, table.app_token_file],
                )
            }
            Kind::Imessage => {
                let table = settings.imessage.clone()?;
                let program = table.program.map(|program| match program.contains('/') {
                    true => paths.expand(program.as_ref()).to_string_lossy().into_owned(),
                    false => program,
                });
                (table.approvers, table.chat, program, Vec::new())
            }
        };
        let files: Vec<_> = (files.iter().zip(kind.token_files()))
            .map(|(file, (_, default))| paths.expand(file.as_deref().unwrap_or(default.as_ref())))
            .collect();
        // The daemon must not hang on a pipe.
        let open = |file| File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file);
        let tokens: Result<_, _> = files.iter().map(|file| Token::read(file, open(file))).collect();
        let is_exposed = |file: &&PathBuf| {
            file.metadata().is_ok_and(|file| file.permissions().mode() & 0o007 != 0)
        };
        Some(tokens.map(|tokens| Setup {
            kind,
            approvers:
                approvers.iter().map(|id| kind.user_id(id)).filter(|id| !id.is_empty()).collect(),
            chat,
            address: address.unwrap_or_else(|| kind.default_address().to_owned()),
            tokens,
            exposed: files.iter().find(is_exposed).cloned(),
        }))
    }

    pub fn destination(&self) -> Option<&str> {
        self.chat.as_ref().or(self.approvers.first()).map(String::as_str)
    }

    pub(super) fn service(&self) -> Result<Arc<dyn Service>, Fault> {
        let chat = self.destination().unwrap_or_default().to_owned();
        let base_url = self.address.trim_end_matches('/');
        Ok(match (self.kind, &self.tokens[..]) {
            (Kind::Telegram, [token]) => Arc::new(Telegram::new(base_url, token, &chat)?),
            (Kind::Slack, [bot, app]) => Arc::new(Slack::new(base_url, bot, app, chat)?),
            (Kind::Imessage, []) => Arc::new(IMessage::new(&self.address, chat)),
            _ => return Err(Fault::rejected("a token is missing")),
        })
    }

    /// `fault` made fit to show: a service or a proxy can quote a token back.
    pub(super) fn scrub(&self, fault: Fault) -> Fault {
        let hide = |text: String, token: &Token| text.replace(token.reveal(), "[masked]");
        let detail = self.tokens.iter().fold(fault.detail, hide);
        Fault { detail: mask_tokens(&detail).chars().take(MAX_DETAIL).collect(), ..fault }
    }
}
