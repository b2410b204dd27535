//! Codex skips a hook without a word unless `config.toml` holds its hash.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::agents::settings::is_gate_hook;
use crate::agents::setup::{Change, read};

const PATIENCE: Duration = Duration::from_secs(20);

pub fn key(file: &str, event: &str, group: usize) -> String {
    format!("{file}:{event}:{group}:0")
}

/// The hash of a group that holds just `handler`.
pub fn hash(event: &str, handler: &Value) -> String {
    let mut identity = json!({"event_name": event, "hooks": [handler]});
    identity["hooks"][0]["async"] = false.into();
    identity.sort_all_objects();
    let digest = Sha256::digest(identity.to_string());
    let digits: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{digits}")
}

/// `config.toml` after `change` to its table `hooks.state`.
pub fn edit(file: &Path, change: impl FnOnce(&mut dyn TableLike)) -> Result<Change> {
    let text = read(file)?;
    let edit = || {
        let mut config: DocumentMut = text.as_deref().unwrap_or_default().parse()?;
        let before = config.to_string();
        change(table(table(config.as_table_mut(), "hooks")?, "state")?);
        anyhow::Ok(Some(config.to_string()).filter(|after| *after != before))
    };
    let after = match edit().with_context(|| format!("cannot change {}", file.display()))? {
        None => text,
        Some(after) if text.is_some_and(|text| text.contains("\r\n")) => {
            Some(after.replace("\r\n", "\n").replace('\n', "\r\n"))
        }
        Some(after) => Some(after).filter(|after| !after.trim().is_empty()),
    };
    Change::whole(file.to_owned(), after)
}

fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut unwritten = Table::new();
        unwritten.set_implicit(true);
        parent.insert(key, Item::Table(unwritten));
    }
    let item = parent.get_mut(key).and_then(Item::as_table_like_mut);
    item.with_context(|| format!("`{key}` is not a table"))
}

pub fn grant(state: &mut dyn TableLike, key: &str, hash: &str) {
    let entry = state.get(key);
    let is_granted = entry.and_then(|entry| entry.get("trusted_hash")?.as_str()) == Some(hash)
        && entry.and_then(|entry| entry.get("enabled")?.as_bool()) != Some(false);
    if !is_granted {
        state.insert(key, Item::Table(Table::from_iter([("trusted_hash", hash)])));
    }
}

/// Drops the trust in the gate's groups. Later groups move up, and their trust has to follow.
pub fn revoke(state: &mut dyn TableLike, file: &str, event: &str, groups: &[Value]) {
    let mut gone = 0;
    for (index, group) in groups.iter().enumerate() {
        let handlers = group["hooks"].as_array().map_or(&[][..], Vec::as_slice);
        let is_ours = !handlers.is_empty() && handlers.iter().all(is_gate_hook);
        gone += usize::from(is_ours);
        for place in (0..handlers.len()).filter(|_| gone > 0) {
            let entry = state.remove(&format!("{file}:{event}:{index}:{place}"));
            if let Some(entry) = entry.filter(|_| !is_ours) {
                state.insert(&format!("{file}:{event}:{}:{place}", index - gone), entry);
            }
        }
    }
}

/// Why this Codex says it would not run `hook` before a tool. A hash can change between releases.
pub fn obstacle(codex: &OsStr, options: &[OsString], hook: &str) -> Option<String> {
    let Some(hooks) = listed_hooks(codex, options) else {
        eprintln!("execgate: Codex did not say whether it trusts the hook; see `/hooks` in Codex");
        return None;
    };
    let fires = |listed: &Value| {
        listed["command"] == hook
            && listed["eventName"] == "preToolUse"
            && listed["enabled"] == true
            && (listed["trustStatus"] == "trusted" || listed["isManaged"] == true)
    };
    (!hooks.iter().any(fires)).then(|| {
        "Codex would skip the gate's hook; leave `features.hooks` on, run `execgate setup codex`, \
         and trust the hook with `/hooks` in Codex"
            .to_owned()
    })
}

fn listed_hooks(codex: &OsStr, options: &[OsString]) -> Option<Vec<Value>> {
    let mut server = Command::new(codex);
    server.args(options).args(["-c", "features.plugins=false", "app-server"]);
    server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = server.spawn().ok()?;
    let (mut requests, replies) = (server.stdin.take()?, server.stdout.take()?);
    let client = json!({"name": "execgate", "version": env!("CARGO_PKG_VERSION")});
    let _ = writeln!(
        requests,
        "{}\n{}\n{}",
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}}),
        json!({"method": "initialized"}),
        json!({"id": 2, "method": "hooks/list", "params": {}}),
    );
    let (send, receive) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let lines = BufReader::new(replies).lines().map_while(Result::ok);
        let mut replies = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        send.send(replies.find(|reply| reply["id"] == 2))
    });
    let reply = receive.recv_timeout(PATIENCE).ok().flatten();
    // The end of its input also ends the process behind npm's launcher.
    drop(requests);
    let _ = (server.kill(), server.wait());
    reply?["result"]["data"][0]["hooks"].as_array().cloned()
}
