//! iMessage, through `imsg rpc`: JSON-RPC on a child's standard streams. There are no buttons
//! and no edits, so an answer is a reply with a code.

use std::convert::Infallible;
use std::process::Stdio;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::link::Inbox;
use super::service::{Call, Fault, Incoming, Limits, PATIENCE, Section, Service, within};

/// Apple documents neither.
const LIMITS: Limits = Limits { length: 4000, pause: Duration::from_secs(1) };
const SUBSCRIPTION: u64 = 0;
const PERMISSIONS: &str =
    "check that `imsg chats` works, with Full Disk Access and Automation of Messages";

struct Outgoing {
    params: Value,
    done: oneshot::Sender<Result<(), Fault>>,
}

pub struct IMessage {
    program: String,
    chat: String,
    outbox: mpsc::Sender<Outgoing>,
    outgoing: Mutex<mpsc::Receiver<Outgoing>>,
    last_row: AtomicI64,
}

impl IMessage {
    pub fn new(program: &str, chat: String) -> IMessage {
        let (outbox, outgoing) = mpsc::channel(1);
        IMessage {
            program: program.to_owned(),
            chat,
            outbox,
            outgoing: outgoing.into(),
            last_row: 0.into(),
        }
    }

    async fn converse(
        &self,
        mut stdin: ChildStdin,
        stdout: ChildStdout,
        inbox: &Inbox,
    ) -> Result<Infallible, Fault> {
        let (mut lines, mut outgoing) =
            (BufReader::new(stdout).lines(), self.outgoing.lock().await);
        let (mut waiting, mut last_id, mut is_subscribed) = (None, SUBSCRIPTION, false);
        let since = match self.last_row.load(Relaxed) {
            0 => json!({}),
            row => json!({"since_rowid": row}),
        };
        write_call(&mut stdin, SUBSCRIPTION, "watch.subscribe", since).await?;
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let line = tokio::select! {
                line = lines.next_line() => line.map_err(ended)?.ok_or_else(|| ended("it closed its output"))?,
                () = tokio::time::sleep_until(deadline), if !is_subscribed => return Err(Fault::silence()),
                Some(Outgoing { params, done }) = outgoing.recv(), if is_subscribed => {
                    if !done.is_closed() {
                        // One call is made at a time, so an earlier one that still waits is stuck.
                        if waiting.is_some() {
                            return Err(Fault::silence());
                        }
                        last_id += 1;
                        waiting = Some(done);
                        write_call(&mut stdin, last_id, "send", params).await?;
                    }
                    continue;
                }
            };
            let frame: Value = serde_json::from_str(&line).unwrap_or_default();
            if frame["method"] == "message" {
                let message = &frame["params"]["message"];
                self.last_row.fetch_max(message["id"].as_i64().unwrap_or_default(), Relaxed);
                inbox.hear(incoming(message)).await;
            } else if frame["method"] == "error" {
                return Err(ended("it stopped watching for messages"));
            } else if frame["id"] == SUBSCRIPTION {
                result(&frame)?;
                is_subscribed = true;
                inbox.connected(None);
            } else if let Some(done) = waiting.take_if(|_| frame["id"] == last_id) {
                let _ = done.send(result(&frame));
            }
        }
    }
}

impl Service for IMessage {
    fn limits(&self) -> Limits {
        LIMITS
    }

    fn listen<'a>(&'a self, inbox: &'a Inbox) -> Call<'a, Infallible> {
        Box::pin(async move {
            let mut command = Command::new(&self.program);
            command
                .arg("rpc")
                .kill_on_drop(true)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            let mut child = command.spawn().map_err(|error| {
                Fault::outage(format!("cannot start {}: {error}", self.program))
                    .with_fix("install imsg, or set channels.imessage.program")
            })?;
            let (Some(stdin), Some(stdout), Some(stderr)) =
                (child.stdin.take(), child.stdout.take(), child.stderr.take())
            else {
                return Err(ended("it has no pipes"));
            };
            let complaint = tokio::spawn(last_line(stderr));
            let Err(mut fault) = self.converse(stdin, stdout, inbox).await;
            drop(child);
            if let Ok(Ok(Some(complaint))) =
                tokio::time::timeout(Duration::from_millis(200), complaint).await
            {
                fault.detail = format!("{}: {complaint}", fault.detail);
            }
            Err(fault)
        })
    }

    fn post<'a>(&'a self, message: &'a [Section]) -> Call<'a, Option<String>> {
        Box::pin(async move {
            let text = message.iter().map(text).collect::<Vec<_>>().join("\n\n");
            // A group is named by a GUID such as `iMessage;+;chat123`.
            let params = match self.chat.contains(';') {
                true => json!({"chat_guid": self.chat, "text": text}),
                false => json!({"to": self.chat, "service": "imessage", "text": text}),
            };
            let (done, sent) = oneshot::channel();
            let _ = self.outbox.send(Outgoing { params, done }).await;
            sent.await.map_err(|_| ended("it did not send the message"))?.map(|()| None)
        })
    }
}

/// A phone number or an address as Messages reports it.
pub fn handle(typed: &str) -> String {
    match typed.contains(char::is_alphabetic) {
        true => typed.trim().to_lowercase(),
        false => typed.chars().filter(|&c| c.is_ascii_digit() || c == '+').collect(),
    }
}

fn text(section: &Section) -> String {
    let replies: Vec<_> = section
        .buttons
        .iter()
        .map(|button| format!("{}: reply {}", button.label, button.reply))
        .collect();
    let mut lines = vec![section.heading.clone(), unlink(&section.body), replies.join("\n")];
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

/// Messages links whatever looks like an address, and has no way to turn that off. So the
/// punctuation that makes one is put in brackets, and brackets that were there are spelled out.
fn unlink(text: &str) -> String {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(\.)(\pL{2})|(:)(//)").expect("the pattern is valid"));
    let text = text.replace('⟨', "\\u{27e8}").replace('⟩', "\\u{27e9}");
    ADDRESS.replace_all(&text, "⟨$1$3⟩$2$4").into_owned()
}

fn incoming(message: &Value) -> Option<Incoming> {
    let chat = message["chat_guid"].as_str().unwrap_or_default();
    // An agent on this Mac can send as its owner, and the sender of an SMS can be forged.
    if message["is_from_me"] != false || chat.starts_with("SMS;") || chat.starts_with("RCS;") {
        return None;
    }
    let user = handle(message["sender"].as_str()?);
    Some(Incoming {
        chat: if message["is_group"] == true { chat.to_owned() } else { user.clone() },
        user,
        name: None,
        text: message["text"].as_str()?.to_owned(),
        press: None,
    })
}

async fn write_call(
    stdin: &mut ChildStdin,
    id: u64,
    method: &str,
    params: Value,
) -> Result<(), Fault> {
    let line =
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    within(PATIENCE, async { stdin.write_all(line.as_bytes()).await.map_err(ended) }).await
}

fn result(frame: &Value) -> Result<(), Fault> {
    let Some(error) = frame.get("error").filter(|error| !error.is_null()) else {
        return Ok(());
    };
    let said: Vec<_> = ["message", "data"].iter().filter_map(|key| error[key].as_str()).collect();
    Err(Fault::outage(format!("imsg: {}", said.join(": "))).with_fix(PERMISSIONS))
}

async fn last_line(stderr: ChildStderr) -> Option<String> {
    let (mut lines, mut last) = (BufReader::new(stderr).lines(), None);
    while let Ok(Some(line)) = lines.next_line().await {
        last = Some(line);
    }
    last
}

fn ended(why: impl std::fmt::Display) -> Fault {
    Fault::outage(format!("imsg failed: {why}")).with_fix(PERMISSIONS)
}
