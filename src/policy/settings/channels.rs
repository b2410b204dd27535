//! The `channels` table.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Channels {
    pub telegram: Option<Telegram>,
    pub slack: Option<Slack>,
    pub imessage: Option<IMessage>,
}

// Every key is optional, so that a table can be filled in one `config set` at a time.

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telegram {
    pub token_file: Option<PathBuf>,
    pub approvers: Vec<i64>,
    pub chat: Option<i64>,
    pub base_url: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slack {
    pub bot_token_file: Option<PathBuf>,
    pub app_token_file: Option<PathBuf>,
    pub approvers: Vec<String>,
    pub chat: Option<String>,
    pub base_url: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IMessage {
    pub approvers: Vec<String>,
    pub chat: Option<String>,
    pub program: Option<String>,
}
