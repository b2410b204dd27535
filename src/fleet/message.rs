//! What a gateway and its nodes say to each other, and how it is signed.

use anyhow::{Context, Result, anyhow};
use nkeys::KeyPair;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::approval::{Answer, Request};
use crate::review::{Packet, Reviewed};

/// The server takes no larger message.
pub const MAX_MESSAGE: usize = 8 << 20;
const SIGNATURE_LENGTH: usize = 64;
/// The same key signs the server's challenge, which is text and so cannot start with this byte.
const DOMAIN: &[u8] = b"\xffexecgate fleet 1";

/// The gateway's sign of life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Beacon {
    /// New with each connection of the gateway, which may have missed something before it.
    pub epoch: String,
    pub approvers: Vec<String>,
    pub policy: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// When it was published, in milliseconds since 1970. It only rises.
    pub version: i64,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToGateway {
    /// `open` has the id of every request that waits on the node.
    Hello {
        report: Report,
        open: Vec<String>,
    },
    Ask(Box<Request>),
    Review {
        id: String,
        binding: String,
        packet: Box<Packet>,
    },
}

/// What a node says of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub version: String,
    pub policy: i64,
    pub unshipped: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToNode {
    Answered(Answered),
    /// The request is closed, and there is no answer that still counts.
    Lapsed {
        request: String,
    },
    /// The gateway has not heard of these requests.
    Unknown {
        requests: Vec<String>,
    },
    Reviewed {
        id: String,
        binding: String,
        reviewed: Reviewed,
    },
    /// The gateway has this part of the log on its disk, up to this id.
    Stored {
        part: String,
        through: i64,
    },
}

/// A person's answer. The subject that it is signed with names the node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answered {
    pub request: String,
    /// The node's hash of the plan, argv, cwd, agent session, programs and scripts.
    pub binding: String,
    pub answer: Answer,
    pub by: String,
    /// When an approval lapses, in milliseconds since 1970.
    pub until: i64,
}

/// A signature, then `value` as JSON. It opens only under the same subject.
pub fn seal(key: &KeyPair, subject: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    let body = serde_json::to_vec(value)?;
    Ok([key.sign(&signed(subject, &body))?, body].concat())
}

pub fn open<T: DeserializeOwned>(key: &KeyPair, subject: &str, sealed: &[u8]) -> Result<T> {
    let (signature, body) =
        sealed.split_at_checked(SIGNATURE_LENGTH).context("it has no signature")?;
    key.verify(&signed(subject, body), signature)
        .map_err(|_| anyhow!("its signature does not fit its content, sender and subject"))?;
    serde_json::from_slice(body).context("it is from another version of execgate")
}

fn signed(subject: &str, body: &[u8]) -> Vec<u8> {
    let hashes = [subject.as_bytes(), body].map(|piece| *blake3::hash(piece).as_bytes());
    [DOMAIN, hashes.as_flattened()].concat()
}
