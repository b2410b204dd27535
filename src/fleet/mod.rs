//! A gateway and its nodes, over NATS with JetStream.
//!
//! The server's permissions keep nodes apart, but nothing rests on them alone: every message is
//! signed together with its subject, and each side repeats what the other has not confirmed.

pub mod credentials;
pub mod gateway;
pub mod link;
pub mod message;
pub mod node;
pub mod registry;
pub mod server;
pub mod subject;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::os::paths::{Paths, replace_file};

/// The private folder with this host's keys, and on a gateway with the server's files.
pub fn folder(paths: &Paths) -> PathBuf {
    paths.state.join("fleet")
}

/// The policy that a gateway publishes.
pub fn policy_source(paths: &Paths) -> PathBuf {
    paths.config.join("fleet-policy.toml")
}

/// Makes a policy file unless it is there. With a system install, other accounts have to read it.
pub fn create_policy_file(file: &Path, text: &str) -> Result<()> {
    if !file.exists() {
        write(file, text)?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o644))?;
    }
    Ok(())
}

/// `None` if the file does not exist.
fn read(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", file.display())),
    }
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<Option<T>> {
    let parse = |text: String| serde_json::from_str(&text);
    let parsed = read(file)?.map(parse).transpose();
    parsed.with_context(|| format!("{} is damaged", file.display()))
}

fn write(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace_file(file, content.as_ref()).with_context(|| format!("cannot write {}", file.display()))
}
