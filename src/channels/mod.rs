//! Approvals in chat.
//!
//! A service only carries messages. What they say, when they are sent and whose answer counts
//! is the same for all of them.

mod card;
mod channel;
mod courier;
mod desk;
mod http;
mod imessage;
mod ledger;
mod link;
mod order;
pub mod pairing;
mod service;
mod setup;
mod slack;
mod telegram;

pub use channel::{Channel, Host};
pub use link::Report;
pub use service::Fault;
pub use setup::{Kind, Setup, Token};
pub use slack::MANIFEST as SLACK_MANIFEST;
