//! Telegram against an emulator that others wrote, in case our fake shares a mistake of ours.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::fake::TELEGRAM_TOKEN;
use crate::*;

const PACKAGE: &str = "telegram-test-api@4.2.1";
const SERVE: &str = "const Server = require('telegram-test-api');
    const server = new Server().webServer.listen(0, '127.0.0.1', () => console.log(server.address().port));";

fn install() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGE);
    if !folder.exists() {
        let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", PACKAGE, "--prefix"])
            .arg(draft.path());
        Finished(npm.output().expect("this test needs node and npm")).succeeded();
        // If this fails, another run has installed it meanwhile.
        let _ = std::fs::rename(draft.path(), &folder);
    }
    folder
}

#[test]
fn telegram_test_api_approves_and_denies() {
    let mut node = Command::new("node");
    node.args(["-e", SERVE]).current_dir(install()).stdout(std::process::Stdio::piped());
    let mut node = Background(node.spawn().unwrap());
    let port = BufReader::new(node.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = format!("http://127.0.0.1:{port}");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let call = |path: &str, body: Value| -> Value {
        let request = client.post(format!("{url}/{path}")).json(&body);
        runtime.block_on(async { request.send().await?.json().await }).unwrap()
    };
    let shown = |text: &str| {
        wait_for(text, || {
            let history = call("getUpdatesHistory", json!({"token": TELEGRAM_TOKEN}));
            let mut messages =
                history["result"].as_array()?.iter().map(|update| &update["message"]);
            messages
                .find(|message| message["text"].as_str().is_some_and(|shown| shown.contains(text)))
                .cloned()
        })
    };
    let press = |user: u32, key: &Value| {
        let press = json!({"botToken": TELEGRAM_TOKEN, "from": {"id": user}, "message": {"chat": {"id": 1}}, "data": key["callback_data"]});
        call("sendCallback", press);
    };

    let gate =
        Gate::with_config(&format!("[channels.telegram]\napprovers = [1]\nbase_url = '{url}'"));
    gate.write(".config/execgate/telegram.token", TELEGRAM_TOKEN);
    for (allows, status, outcome) in [(false, REFUSED, "denied"), (true, 0, "allowed")] {
        let (command, id) = hold(&gate, APPEND);
        let keys = shown(&id)["reply_markup"]["inline_keyboard"][0].as_array().unwrap().clone();
        press(2, &keys[0]);
        press(1, if allows { &keys[0] } else { keys.last().unwrap() });
        command.finish().exited(status);
        assert_eq!(gate.has("runs"), allows);
        assert_eq!(
            shown(&format!("{id}: {outcome}"))["reply_markup"]["inline_keyboard"],
            json!([])
        );
    }
}
