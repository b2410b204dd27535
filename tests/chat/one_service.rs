//! What is particular to one service, or needs only one to show.

use std::io::{BufRead, BufReader};

use nix::sys::termios::{LocalFlags, tcgetattr};
use serde_json::json;

use crate::fake::Person::Approver;
use crate::fake::Weather;
use crate::*;

#[test]
fn the_first_answer_wins_and_every_copy_shows_it() {
    let (fakes, gate) = (Kind::ALL.map(Fake::start), Gate::new());
    gate.configure(&fakes.iter().map(|fake| fake.table(&gate)).collect::<String>());
    let (command, id) = hold(&gate, APPEND);
    let buttons = fakes.each_ref().map(|fake| fake.buttons(&id));
    fakes[1].press(Approver, buttons[1].last().unwrap());
    command.finish().exited(REFUSED);
    for (fake, buttons) in fakes.iter().zip(&buttons) {
        fake.press(Approver, &buttons[0]);
        fake.replied("no longer open");
        fake.shows(&format!("{id}: denied by U1001 (here) on slack"));
    }
    assert!(!gate.has("runs"));
}

#[test]
fn the_command_right_after_an_edit_finds_the_new_channel() {
    let (fake, gate) = (Fake::start(Kind::Telegram), Gate::new());
    let agent = gate.gateway();
    gate.configure(&fake.table(&gate));
    let command = agent.sh(APPEND).spawn().unwrap();
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    command.finish().succeeded();
}

#[test]
fn an_empty_list_of_approvers_means_nobody() {
    let (fake, gate) = gate_with(Kind::Telegram);
    gate.configure(&fake.table(&gate).replace("approvers = [1001]", "chat = 1001"));
    gate.run_shell(APPEND).finish().exited(HELD);
    health(&gate, Kind::Telegram, "no approvers");
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    fake.replied("not an approver");
    assert_eq!(gate.pending().len(), 1);
}

#[test]
fn a_rate_limit_is_shown_and_waited_out() {
    for kind in [Kind::Telegram, Kind::Slack] {
        let (fake, gate) = gate_with(kind);
        fake.state().weather = Weather::RateLimit;
        let (command, id) = hold(&gate, APPEND);
        health(&gate, kind, "429");
        fake.state().weather = Weather::Fine;
        fake.press(Approver, &fake.buttons(&id)[0]);
        command.finish().succeeded();
        assert_eq!(fake.state().too_soon, 0);
    }
}

#[test]
fn a_deleted_message_holds_up_nothing() {
    for kind in [Kind::Telegram, Kind::Slack] {
        let (fake, gate) = gate_with(kind);
        let (command, id) = hold(&gate, APPEND);
        let allow = &fake.buttons(&id)[0];
        wait_for_ledger(&gate, kind, &id, true);
        fake.state().messages.clear();
        fake.press(Approver, allow);
        command.finish().succeeded();
        wait_for_ledger(&gate, kind, &id, false);
        assert_eq!(health(&gate, kind, "connected")["ok"], true);
    }
}

#[test]
fn a_command_too_long_for_chat_cannot_be_allowed_there() {
    let (fake, gate) = gate_with(Kind::Telegram);
    let (command, id) = hold(&gate, &format!("echo {} > ~/runs", "\u{200b}".repeat(30_000)));
    assert_eq!(fake.shows("too long for chat").buttons, [format!("/approve {id} deny")]);
    fake.press(Approver, &format!("/approve {id} allow-once"));
    fake.replied("cannot be allowed here");
    gate.operate(["approve", &id]);
    command.finish().succeeded();
}

#[test]
fn telegram_reports_a_second_poller_and_recovers() {
    let (fake, gate) = gate_with(Kind::Telegram);
    fake.state().weather = Weather::Rival;
    gate.operate(["daemon", "start"]);
    assert!(
        health(&gate, Kind::Telegram, "409")["fix"].as_str().unwrap().contains("a bot of its own")
    );
    gate.run_shell(APPEND).finish().exited(HELD);
    fake.state().weather = Weather::Fine;
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    fake.shows(": allowed");
    wait_for("the update's confirmation", || fake.state().queue.is_empty().then_some(()));
}

#[test]
fn slack_refreshes_its_socket_without_going_down() {
    let (fake, gate) = gate_with(Kind::Slack);
    let (command, id) = hold(&gate, APPEND);
    let allow = &fake.buttons(&id)[0];
    for (reason, connections) in [("warning", 2), ("refresh_requested", 3)] {
        fake.state().queue.push(json!({"type": "disconnect", "reason": reason}));
        wait_for("a new socket", || (fake.state().connections == connections).then_some(()));
    }
    fake.press(Approver, allow);
    command.finish().succeeded();
    wait_for("the acknowledgement", || fake.state().queue.is_empty().then_some(()));
    assert!(!gate.read(".local/state/execgate/daemon.log").contains("slack:"));
}

#[test]
fn slack_warns_of_a_shared_app() {
    let (fake, gate) = gate_with(Kind::Slack);
    fake.state().weather = Weather::Rival;
    gate.operate(["daemon", "start"]);
    assert_eq!(health(&gate, Kind::Slack, "another program")["ok"], false);
}

#[test]
fn imessage_ignores_the_macs_own_messages_and_sms() {
    let (fake, gate) = gate_with(Kind::Imessage);
    let (command, id) = hold(&gate, APPEND);
    let buttons = fake.buttons(&id);
    for (is_from_me, chat) in [(true, "iMessage;-;+15550101001"), (false, "SMS;-;+15550101001")] {
        let message = json!({"sender": fake.id(Approver), "text": buttons[0], "is_from_me": is_from_me, "chat_guid": chat});
        fake.state().queue.push(message);
    }
    fake.press(Approver, buttons.last().unwrap());
    command.finish().exited(REFUSED);
}

#[test]
fn a_bad_set_up_names_its_cause_and_saves_nothing() {
    let (fake, gate) = (Fake::start(Kind::Telegram), Gate::new());
    gate.write("project/wrong", "1:wrong");
    gate.write("project/empty", "\n");
    let url = fake.url();
    for (options, cause) in [
        (&["--approver=1"][..], "give --token-file"),
        (&["--approver=1", "--token-file=missing"], "cannot read missing"),
        (&["--approver=1", "--token-file=empty"], "must hold the token"),
        (&["--approver=@name", "--token-file=wrong"], "not a Telegram id"),
        (&["--approver=1", "--token-file=wrong"], "Unauthorized"),
    ] {
        let mut add = gate.execgate(["channels", "add", "telegram", "--base-url", &url]);
        assert!(!add.args(options).finish().exited(1).said(cause).stderr().contains("1:wrong"));
    }
    assert!(!gate.has(".config/execgate"));
}

#[test]
fn set_up_at_a_terminal_asks_for_the_token_and_waits_for_the_answer() {
    let (fake, gate) = (Fake::start(Kind::Telegram), Gate::new());
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut add = gate.execgate(["channels", "add", "Telegram", "--base-url", &fake.url()]);
    add.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave.try_clone().unwrap());
    let mut add = Background(add.spawn().unwrap());
    let echoes = || tcgetattr(&terminal.slave).unwrap().local_flags.contains(LocalFlags::ECHO);
    wait_for("a hidden prompt", || (!echoes()).then_some(()));
    nix::unistd::write(&terminal.master, format!("{}\n", fake::TELEGRAM_TOKEN).as_bytes()).unwrap();
    let mut lines = BufReader::new(add.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut line_with = |text| lines.find(|line| line.contains(text)).unwrap();
    fake.say(Approver, line_with("/start").rsplit(": ").next().unwrap());
    line_with("Test request");
    fake.press(Approver, &fake.buttons(&gate.wait_for_request())[0]);
    line_with("allowed once by 1001");
    assert!(add.0.wait().unwrap().success());
}

#[test]
fn a_down_channel_lets_the_fallback_decide_and_a_working_one_does_not() {
    let (fake, gate) = gate_with(Kind::Slack);
    gate.operate(["config", "set", "tools.exec.ask_fallback", "full"]);
    let (command, id) = hold(&gate, "mkdir built");
    fake.press(Approver, fake.buttons(&id).last().unwrap());
    command.finish().exited(REFUSED);
    fake.state().weather = Weather::Outage;
    health(&gate, Kind::Slack, "down");
    gate.run_shell("mkdir built").finish().succeeded();
}
