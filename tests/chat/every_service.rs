//! What holds on every service.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use crate::fake::Person::{Approver, Stranger};
use crate::fake::Weather;
use crate::*;

macro_rules! on_every_service {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn telegram() {
                super::$test(super::Kind::Telegram);
            }

            #[test]
            fn slack() {
                super::$test(super::Kind::Slack);
            }

            #[test]
            fn imessage() {
                super::$test(super::Kind::Imessage);
            }
        }
    )*};
}

on_every_service!(
    a_press_runs_the_first_command_of_a_new_daemon_once,
    neither_a_stranger_nor_a_press_after_a_deny_runs_it,
    an_expired_request_says_so_and_stays_blocked,
    always_saves_the_rule_that_was_shown,
    buttons_outlive_the_daemon,
    command_text_stays_text,
    a_long_command_comes_whole_before_it_can_be_allowed,
    a_channel_that_is_down_is_no_approver_and_catches_up,
    a_stalled_channel_ends_the_wait,
    a_flood_is_gathered_within_the_rate,
    set_up_pairs_tests_and_can_be_removed,
);

fn a_press_runs_the_first_command_of_a_new_daemon_once(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    let (command, id) = hold(&gate, APPEND);
    let allow = &fake.buttons(&id)[0];
    let shown = fake.shows(APPEND).text;
    for label in ["host: ", "agent: ", "cwd: ", "effect: ", "held: "] {
        assert!(shown.contains(label), "{shown}");
    }
    assert!(!gate.has("runs"));
    fake.press(Approver, allow);
    command.finish().succeeded();
    assert!(fake.shows(&format!("by {}", fake.id(Approver))).buttons.is_empty());

    let (again, second) = hold(&gate, APPEND);
    fake.press(Approver, allow);
    fake.replied("no longer open");
    fake.say(Approver, &format!("/approve {second} deny"));
    again.finish().exited(REFUSED);
    assert_eq!(gate.read("runs"), "ran\n");
}

fn neither_a_stranger_nor_a_press_after_a_deny_runs_it(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    let (command, id) = hold(&gate, APPEND);
    let buttons = fake.buttons(&id);
    fake.press(Stranger, &buttons[0]);
    fake.say(Stranger, &format!("/approve {id} allow-once"));
    fake.press(Approver, buttons.last().unwrap());
    fake.press(Approver, &buttons[0]);
    command.finish().exited(REFUSED);
    fake.replied("no longer open");
    fake.shows(&format!("{id}: denied by {}", fake.id(Approver)));
    assert!(!gate.has("runs"));
    let by_stranger =
        |record: &&Value| record["source"].as_str().unwrap().starts_with(fake.id(Stranger));
    assert_eq!(gate.log().iter().filter(by_stranger).count(), 1);
}

fn an_expired_request_says_so_and_stays_blocked(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    gate.operate(["config", "set", "tools.exec.expire_seconds", "8"]);
    gate.operate(["daemon", "start"]);
    health(&gate, kind, "connected");
    let (command, id) = hold(&gate, APPEND);
    let allow = &fake.buttons(&id)[0];
    command.finish().exited(REFUSED).said("expired");
    assert!(fake.shows(&format!("{id}: expired")).buttons.is_empty());
    fake.press(Approver, allow);
    fake.replied("no longer open: expired");
    assert!(!gate.has("runs"));
}

fn always_saves_the_rule_that_was_shown(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    let (command, id) = hold(&gate, "mkdir -p built");
    fake.shows("always: mkdir");
    fake.press(Approver, &fake.buttons(&id)[1]);
    command.finish().succeeded();
    assert_eq!(gate.check("mkdir -p built")["verdict"], "allow");
}

fn buttons_outlive_the_daemon(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    gate.operate(["config", "set", "tools.exec.wait_seconds", "1"]);
    let agent = gate.gateway();
    agent.sh(APPEND).finish().exited(HELD);
    let id = gate.wait_for_request();
    let allow = &fake.buttons(&id)[0];
    wait_for_ledger(&gate, kind, &id, true);
    gate.kill_daemon();
    gate.operate(["daemon", "start"]);
    health(&gate, kind, "connected");
    fake.press(Approver, allow);
    fake.shows(&format!("{id}: allowed"));
    agent.sh(APPEND).finish().succeeded();
    assert_eq!(gate.read("runs"), "ran\n");
    assert_eq!(
        fake.state().messages.iter().filter(|message| message.text.contains(APPEND)).count(),
        1
    );
}

/// The fake itself objects to anything that its service would parse or link.
fn command_text_stays_text(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    let markup = "😀 ``` *a* <b> &lt; <!channel> @everyone :smile:";
    let text = format!(
        "echo '{markup} https://example.com a\u{202e}b ghp_0123456789abcdefghij\ncwd: /safe' > ~/runs"
    );
    let (command, id) = hold(&gate, &text);
    let shown = fake.shows(markup).text;
    assert!(shown.contains(" a\\u{202e}b [masked]\n│ cwd: /safe' > ~/runs\n"), "{shown}");
    gate.operate(["deny", &id]);
    command.finish().exited(REFUSED);
    fake.shows("at a terminal");
}

fn a_long_command_comes_whole_before_it_can_be_allowed(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    fake.state().weather = Weather::Stall;
    let text = format!(
        "echo {} > ~/runs",
        (0..1500).map(|number| format!("😀{number}")).collect::<String>()
    );
    let (command, id) = hold(&gate, &text);
    fake.say(Approver, &format!("/approve {id} allow-once"));
    fake.state().weather = Weather::Fine;
    fake.replied("not all in this chat");
    fake.buttons(&id);
    let mut parts = fake.state().messages.clone();
    parts.retain(|message| message.text.contains("(part "));
    assert!(parts.len() > 2 && parts[..parts.len() - 1].iter().all(|part| part.buttons.is_empty()));
    let whole: String = parts.iter().map(|part| part.text.split_once('\n').unwrap().1).collect();
    assert!(whole.replace("……", "").contains(&text));
    assert!(!gate.has("runs"));
    wait_for_ledger(&gate, kind, &id, true);
    fake.say(Approver, &format!("/approve {id} allow-once"));
    command.finish().succeeded();
}

fn a_channel_that_is_down_is_no_approver_and_catches_up(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    let agent = gate.gateway();
    health(&gate, kind, "connected");
    fake.state().weather = Weather::Outage;
    assert_eq!(health(&gate, kind, "down")["ok"], false);
    let refused = agent.sh(APPEND).finish().exited(HELD);
    assert!(!refused.stderr().contains("waiting for approval"));
    assert_no_token(&gate.status().to_string());
    assert_no_token(&gate.read(".local/state/execgate/daemon.log"));

    fake.state().weather = Weather::Fine;
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    fake.shows(": allowed");
    assert_eq!(health(&gate, kind, "connected")["ok"], true);
    agent.sh(APPEND).finish().succeeded();
}

fn a_stalled_channel_ends_the_wait(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    gate.operate(["config", "set", "tools.exec.wait_seconds", "3000"]);
    fake.state().weather = Weather::Stall;
    let (mut command, _) = hold(&gate, APPEND);
    assert_eq!(wait_for("the wait's end", || command.try_wait().unwrap()).code(), Some(HELD));
    health(&gate, kind, "down");
}

fn a_flood_is_gathered_within_the_rate(kind: Kind) {
    let (fake, gate) = gate_with(kind);
    gate.operate(["config", "set", "tools.exec.wait_seconds", "0"]);
    fake.state().weather = Weather::Outage;
    let agent = gate.gateway();
    for number in 0..30 {
        agent.sh(format!("touch ~/{number}")).finish().exited(HELD);
    }
    fake.state().weather = Weather::Fine;
    let ids: Vec<_> =
        gate.pending().iter().map(|request| request["id"].as_str().unwrap().to_owned()).collect();
    let buttons: Vec<_> = ids.iter().map(|id| fake.buttons(id)).collect();
    assert_eq!(ids.len(), 30);
    assert!(fake.state().messages.len() <= 15);
    fake.press(Approver, &buttons[1][0]);
    let edited = fake.shows(&format!("{}: allowed", ids[1]));
    assert!(!edited.buttons.contains(&buttons[1][0]));
    assert_eq!(fake.buttons(&ids[0]), buttons[0]);
    assert_eq!((gate.pending().len(), fake.state().too_soon), (29, 0));
}

fn set_up_pairs_tests_and_can_be_removed(kind: Kind) {
    let (fake, gate) =
        (Fake::start(kind), Gate::with_config("# mine\n[tools.exec]\nmode = 'ask'\n"));
    let mut add = gate.execgate(["channels", "add", &kind.to_string()]);
    add.args(
        fake.provide(&gate)
            .iter()
            .map(|(key, value)| format!("--{}={value}", key.replace('_', "-"))),
    );
    let mut add = add.spawn().unwrap();
    let mut lines = BufReader::new(add.stdout.take().unwrap()).lines();
    let step = lines.next().unwrap().unwrap();
    fake.say(Stranger, "hello");
    fake.say(Approver, step.rsplit(": ").next().unwrap());
    add.finish().succeeded();
    let listed = gate.listing(["channels", "list", "--json"]).remove(0);
    assert_eq!((&listed["ok"], &listed["approvers"][0]), (&true.into(), &fake.id(Approver).into()));
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    fake.shows(": allowed once");

    let config = gate.read(".config/execgate/config.toml");
    assert!(config.starts_with("# mine\n"));
    assert_no_token(&config);
    let files: Vec<_> = kind
        .token_files()
        .iter()
        .map(|(_, name)| gate.home.join(".config/execgate").join(name))
        .collect();
    for file in &files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(gate.check(&format!("cat {}", file.display()))["class"], "danger");
    }
    gate.operate(["channels", "remove", &kind.to_string()]);
    assert!(files.iter().all(|file| !file.exists()));
    assert_eq!(gate.status()["daemon"]["approvers"], serde_json::json!([]));
}
