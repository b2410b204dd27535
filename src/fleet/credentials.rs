//! What a node needs to join: its key, the server's address, and whom to trust.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};

use super::link::{AUTHORITY_FILE, Login};

const FILE: &str = "node.key";
const LONGEST_NAME: usize = 63;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub node: String,
    /// `HOST:PORT`.
    pub server: String,
    /// The node's private key.
    pub seed: String,
    /// The gateway's public key.
    pub gateway: String,
    /// The certificate that vouches for the server, as PEM.
    pub authority: String,
}

impl Credentials {
    /// Reads what `to_text` wrote. It is TOML, which bears any line ending.
    pub fn parse(text: &str) -> Result<Credentials> {
        // The parser's message would quote the key.
        let credentials = toml::from_str(text).ok().filter(|read: &Credentials| {
            check_name(&read.node).is_ok()
                && KeyPair::from_seed(&read.seed).is_ok()
                && KeyPair::from_public_key(&read.gateway).is_ok()
        });
        credentials.context("it is not a whole file from `execgate fleet add`")
    }

    pub fn to_text(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// Those of this host, if it has joined a fleet.
    pub fn load(folder: &Path) -> Result<Option<Credentials>> {
        let file = folder.join(FILE);
        let parsed = super::read(&file)?.as_deref().map(Credentials::parse).transpose();
        parsed.with_context(|| format!("cannot use {}", file.display()))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        super::write(&folder.join(AUTHORITY_FILE), &self.authority)?;
        super::write(&folder.join(FILE), self.to_text()?)
    }

    /// `folder` is where they were saved.
    pub fn login(&self, folder: &Path) -> Login {
        Login {
            server: self.server.clone(),
            seed: self.seed.clone(),
            authority: folder.join(AUTHORITY_FILE),
            node: Some(self.node.clone()),
        }
    }
}

/// A name becomes one token of a subject.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    ensure!(
        (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain),
        "{name:?} cannot name a node: use up to {LONGEST_NAME} letters, digits, `-` and `_`, and no dots"
    );
    Ok(())
}
