use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;

/// An `imsg` that joins its standard streams to the fake.
pub fn program(port: u16) -> String {
    format!(
        "#!/bin/bash\n[ \"$*\" = rpc ] || exit 2\nexec 3<>/dev/tcp/127.0.0.1/{port}\ncat <&0 >&3 2>&- &\nexec cat <&3\n"
    )
}

pub fn message(id: u64, sender: &str, text: &str) -> Value {
    json!({"id": id, "sender": sender, "is_from_me": false, "is_group": false, "text": text,
        "chat_guid": format!("iMessage;-;{sender}")})
}

pub async fn serve(listener: TcpListener, state: Shared) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(converse(stream, state.clone()));
    }
}

async fn converse(stream: TcpStream, state: Shared) -> Option<()> {
    let (reader, mut writer) = stream.into_split();
    let (mut lines, mut subscription) = (BufReader::new(reader).lines(), None);
    while state.lock().weather != Weather::Outage {
        let mut frames = Vec::new();
        if let Ok(line) = tokio::time::timeout(TICK, lines.next_line()).await {
            let call: Value = serde_json::from_str(&line.ok()??).unwrap();
            if call["method"] == "watch.subscribe" {
                let mut state = state.lock();
                state.connections += 1;
                subscription = Some(state.connections);
            } else {
                sit_out_stall(&state).await;
                let mut state = state.lock();
                state.admit();
                match read(&call) {
                    Ok(message) => state.messages.push(message),
                    Err(rule) => state.violations.push(rule),
                }
            }
            frames.push(json!({"jsonrpc": "2.0", "id": call["id"], "result": {"ok": true, "subscription": subscription}}));
        }
        if subscription == Some(state.lock().connections) {
            let notify = |message| json!({"jsonrpc": "2.0", "method": "message", "params": {"message": message}});
            frames.extend(state.lock().queue.drain(..).map(notify));
        }
        for frame in frames {
            writer.write_all(format!("{frame}\n").as_bytes()).await.ok()?;
        }
    }
    None
}

fn read(call: &Value) -> Result<Message, String> {
    let (params, text) = (&call["params"], string(&call["params"]["text"]));
    require(call["jsonrpc"] == "2.0" && call["method"] == "send", "unexpected call")?;
    require(params["to"] == "+15550101001", "unknown recipient")?;
    require(params["service"] == "imessage", "it could go out as an SMS")?;
    require(!text.contains("://") && !text.contains("example.com"), "text is linked")?;
    let replies = text.lines().filter_map(|line| Some(line.split_once(": reply ")?.1.to_owned()));
    Ok(Message { text: text.to_owned(), buttons: replies.collect() })
}
