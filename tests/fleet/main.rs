//! A real nats-server, a gateway and its nodes, through the real binaries.

#[path = "../common/mod.rs"]
mod common;
#[path = "../reviewer/fake.rs"]
mod fake;
mod messages;
mod rig;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use common::*;
use rig::*;
use serde_json::Value;

const APPEND: &str = "echo ran >> ~/runs";

fn id_of(request: &Value) -> &str {
    request["id"].as_str().unwrap()
}

#[test]
fn commands_blocked_on_three_nodes_end_as_the_gateway_answers() {
    let fleet = Fleet::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| fleet.node(name));
    let gateway = &fleet.gateway;
    let _approver = fleet.attach_approver(&[&a, &b, &c]);
    let agents = [&a, &b, &c].map(Gate::gateway);
    let [on_a, on_b, on_c] = agents.each_ref().map(|agent| agent.sh("touch made").spawn().unwrap());
    wait_for("three requests", || (gateway.pending().len() == 3).then_some(()));
    let [of_a, of_b, of_c] = ["a", "b", "c"].map(|node| {
        let mut requests = gateway.listing(["pending", "--json", "--host", node]);
        assert_eq!(requests.len(), 1);
        requests.remove(0)
    });
    assert!([&a, &b, &c].iter().all(|node| !node.has("project/made")));

    gateway.operate(["approve", id_of(&of_a)]);
    on_a.finish().succeeded();
    gateway.operate(["deny", id_of(&of_b)]);
    on_b.finish().exited(REFUSED).said("a person denied it");
    gateway.operate(["approve", id_of(&of_c), "--always", "--for", "1h"]);
    on_c.finish().succeeded();
    assert_eq!([&a, &b, &c].map(|node| node.has("project/made")), [true, false, true]);

    let verdicts = [&a, &b, &c, gateway].map(|host| host.check("touch made")["verdict"].clone());
    assert_eq!(verdicts, ["ask", "ask", "allow", "ask"]);
    assert!(c.read(".local/state/execgate/saved-rules.toml").contains("expires"));
    for (node, verdict) in [("a", "allow"), ("b", "deny"), ("c", "allow")] {
        wait_for("the node's own record", || {
            let log = fleet.log_of(node);
            log.last()?["source"].as_str()?.ends_with("through the gateway").then_some(())
        });
        let [record] = &fleet.log_of(node)[..] else { panic!("expected one record of {node}") };
        assert_eq!(record["verdict"], verdict);
        assert_eq!(fleet.standing(node)["state"], "online");
    }
}

#[test]
fn a_published_policy_holds_on_every_node_and_a_stricter_node_stays_stricter() {
    let fleet = Fleet::new();
    let [plain, capped, loose] = ["plain", "capped", "loose"].map(|name| fleet.node(name));
    capped.write(
        ".config/execgate/host.toml",
        "[tools.exec]\nmode = \"allowlist\"\nrules.deny = [\"touch *\"]\n",
    );
    loose.operate(["config", "set", "tools.exec.mode", "full"]);
    fleet.publish("[tools.exec]\nmode = \"auto\"\nrules.allow = [\"touch *\", \"date\"]\nrules.deny = [\"cat *\"]\n");
    for node in [&plain, &capped, &loose] {
        wait_for_verdict(node, "cat notes.txt", "deny");
    }
    for text in ["touch made", "mkdir folder"] {
        plain.run_shell(text).finish().succeeded();
        capped.run_shell(text).finish().exited(REFUSED).said("host.toml:");
    }
    loose.run_shell(APPEND).finish().exited(HELD);
    plain.run_shell("cat notes.txt").finish().exited(REFUSED).said("fleet-policy.toml:4");
    assert_eq!(fleet.gateway.check("cat notes.txt")["verdict"], "allow");

    fleet.publish("[tools.exec]\nhooks = [\"/bin/true\"]\n");
    wait_for_status(&fleet.gateway, "fleet-policy.toml:2: `tools.exec.hooks` is not allowed");
    assert_eq!(fleet.node("late").check("cat notes.txt")["verdict"], "deny");
    fleet.publish("\u{feff}[tools.exec.rules]\r\nask = [\"cat *\"]\r\n");
    wait_for_verdict(&plain, "cat notes.txt", "ask");
}

#[test]
fn cut_off_a_node_keeps_its_policy_and_fallback_and_its_requests_arrive_later() {
    let mut fleet = Fleet::new();
    fleet.publish("[tools.exec]\nmode = \"ask\"\nrules.allow = [\"mkdir *\"]\n");
    let node = fleet.node("a");
    wait_for_verdict(&node, "mkdir folder", "allow");
    let _approver = fleet.attach_approver(&[&node]);
    fleet.kill_server();
    node.kill_daemon();
    let agent = node.gateway();
    agent.sh("mkdir folder").finish().succeeded();
    agent.sh(APPEND).finish().exited(HELD);
    wait_for_status(&node, "cut off");
    node.operate(["config", "set", "tools.exec.ask_fallback", "full"]);
    agent.sh("touch made").finish().succeeded();
    node.operate(["config", "unset", "tools.exec.ask_fallback"]);

    // The answer, in turn, is given while the node cannot hear it.
    fleet.start_server();
    let request = fleet.gateway.wait_for_request();
    fleet.kill_server();
    fleet.gateway.operate(["approve", &request]);
    fleet.gateway.kill_daemon();
    fleet.gateway.operate(["daemon", "start"]);
    fleet.start_server();
    wait_until_nothing_is_pending(&node);
    agent.sh(APPEND).finish().succeeded();
    assert_eq!(node.read("runs"), "ran\n");
}

#[test]
fn a_request_that_is_answered_on_its_node_is_withdrawn_at_the_gateway() {
    let fleet = Fleet::new();
    let node = fleet.node("a");
    node.gateway().sh(APPEND).finish().exited(HELD);
    let request = fleet.gateway.wait_for_request();
    node.operate(["deny", &request]);
    wait_until_nothing_is_pending(&fleet.gateway);
    fleet.gateway.execgate(["approve", &request]).finish().exited(1).said("closed on its node");
}

#[test]
fn every_record_arrives_once_after_the_server_the_gateway_and_a_node_are_killed() {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let mut fleet = Fleet::new();
    let names = ["a", "b", "c"];
    let nodes = names.map(|name| fleet.node(name));
    let agents = nodes.each_ref().map(Gate::gateway);
    let stop = AtomicBool::new(false);
    let more_than_now = |gate: &Gate| {
        let before = gate.log().len();
        wait_for("more records", || (gate.log().len() > before + 5).then_some(()));
    };
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            for number in (0..).take_while(|_| !stop.load(SeqCst)) {
                agents[number % 3].sh(format!("echo {number}")).finish();
            }
        });
        more_than_now(&fleet.gateway);
        fleet.kill_server();
        more_than_now(&nodes[0]);
        fleet.start_server();
        more_than_now(&fleet.gateway);

        fleet.gateway.kill_daemon();
        more_than_now(&nodes[0]);
        fleet.gateway.operate(["daemon", "start"]);
        more_than_now(&fleet.gateway);

        nodes[0].kill_daemon();
        nodes[0].operate(["daemon", "start"]);
        more_than_now(&nodes[0]);

        // The server can also lose what it has accepted.
        fleet.gateway.kill_daemon();
        more_than_now(&nodes[1]);
        fleet.kill_server();
        std::fs::remove_dir_all(fleet.gateway.state().join("fleet/jetstream")).unwrap();
        fleet.start_server();
        fleet.gateway.operate(["daemon", "start"]);
    });
    let essence = |log: Vec<Value>| -> Vec<_> {
        log.iter().map(|record| format!("{} {}", record["time"], record["command"])).collect()
    };
    for (name, node) in names.iter().zip(&nodes) {
        wait_for_status(node, "records to ship: 0");
        assert_eq!(essence(fleet.log_of(name)), essence(node.log()));
    }
}

#[test]
fn the_gateway_keeps_what_a_node_sent_before_it_went_for_good() {
    let fleet = Fleet::new();
    let node = fleet.node("a");
    fleet.gateway.kill_daemon();
    node.gateway().sh("echo last words").finish().succeeded();
    messages::wait_until_the_stream_holds_a_batch(&fleet);
    node.kill_daemon();
    fleet.gateway.operate(["daemon", "start"]);
    let record = wait_for("the record", || fleet.log_of("a").pop());
    assert_eq!(record["command"], "echo last words");
}

#[test]
fn a_backlog_that_is_larger_than_a_message_arrives_whole() {
    let mut fleet = Fleet::new();
    let node = fleet.node("a");
    fleet.kill_server();
    // JSON spells each of these characters with six.
    let (agent, text) = (node.gateway(), format!(": '{}'", "\u{1}".repeat(120_000)));
    for _ in 0..13 {
        agent.sh(&text).finish();
    }
    fleet.start_server();
    wait_for_status(&node, "records to ship: 0");
    let log = fleet.log_of("a");
    assert_eq!(log.len(), 13);
    assert!(log.iter().all(|record| record["command"] == text));
}

#[test]
fn retention_on_a_node_spares_what_is_not_shipped() {
    let mut fleet = Fleet::new();
    let node = Gate::with_config("[log]\nkeep_records = 1\n");
    fleet.enrol("a", &node);
    let agent = node.gateway();
    agent.sh("echo shipped").finish().succeeded();
    wait_for_status(&node, "records to ship: 0");
    fleet.kill_server();
    for _ in 0..3 {
        agent.sh("echo waiting").finish().succeeded();
    }
    // The log is tidied soon after a start.
    node.operate(["daemon", "restart"]);
    wait_for("the tidying", || (node.log().len() < 4).then_some(()));
    fleet.start_server();
    wait_for_status(&node, "records to ship: 0");
    assert_eq!(fleet.log_of("a").len(), 4);
}

#[test]
fn the_gateways_reviewer_clears_a_nodes_miss_but_never_sees_danger() {
    let model = fake::Fake::start("openai", fake::Act::Say(fake::ALLOW));
    let mut fleet = Fleet::around(Gate::with_config(&model.config()));
    let node = Gate::with_config("[tools.exec]\nmode = \"auto\"\n");
    fleet.enrol("a", &node);
    let agent = node.gateway();
    agent.sh("touch ../made").finish().succeeded();
    assert!(node.has("made"));
    assert_eq!(node.log().pop().unwrap()["decider"], "reviewer");
    agent.sh("git reset --hard").finish().exited(HELD);
    assert_eq!(model.calls(), 1);

    model.will(fake::Act::Say(fake::ASK));
    agent.sh("mkdir ../folder").finish().exited(HELD);
    wait_for("the reviewer's reason at the gateway", || {
        fleet.gateway.pending().get(1)?["review"].as_str()?.contains("upload").then_some(())
    });
    fleet.kill_server();
    wait_for_status(&node, "cut off");
    agent.sh("ln -s a ../link").finish().exited(HELD).said("cut off");
}

#[test]
fn a_revoked_node_is_cut_off_until_it_gets_a_new_key_and_a_node_can_leave() {
    let fleet = Fleet::new();
    let [a, b] = ["a", "b"].map(|name| fleet.node(name));
    a.gateway().sh(APPEND).finish().exited(HELD);
    fleet.gateway.wait_for_request();
    fleet.gateway.operate(["fleet", "revoke", "a"]);
    assert_eq!(fleet.gateway.pending(), [] as [Value; 0]);
    assert_eq!(fleet.standing("a")["state"], "revoked");
    wait_for_status(&a, "refuses this host's key");
    a.gateway().sh("echo while revoked").finish().succeeded();
    fleet.enrol("a", &a);
    wait_for("the missed record", || (fleet.log_of("a").len() == 2).then_some(()));

    fleet.publish("tools.exec.rules.deny = [\"cat *\"]\n");
    wait_for_verdict(&b, "cat notes.txt", "deny");
    b.gateway().sh("echo goodbye").finish().succeeded();
    b.operate(["fleet", "leave"]);
    assert_eq!(fleet.log_of("b").len(), 1);
    assert_eq!(b.check("cat notes.txt")["verdict"], "allow");
    assert!(!b.state().join("fleet").exists());
}

#[test]
fn a_mistake_in_the_set_up_is_named_and_changes_nothing() {
    let fails = |gate: &Gate, arguments: &[&str], status, cause| {
        gate.execgate(["fleet"].iter().chain(arguments)).finish().exited(status).said(cause);
    };
    let lone = Gate::new();
    for arguments in [&["add", "a"][..], &["nodes"], &["serve"], &["revoke", "a"]] {
        fails(&lone, arguments, 1, "execgate fleet init");
    }
    assert!(!lone.has("project/a.key"));
    fails(&lone, &["init", "nats://localhost"], 2, "expected a host");
    fails(&lone, &["join", "notes.txt"], 1, "not a whole file");
    assert!(!lone.has(".config/execgate/config.toml"));

    // The server's configuration has to spell this name.
    let mut gateway = Gate::new();
    gateway.home = gateway.home.join("zoë's \"home\" $HOME");
    std::fs::create_dir(&gateway.home).unwrap();
    let fleet = Fleet::around(gateway);
    let gateway = &fleet.gateway;
    gateway.operate(["fleet", "add", "Build-1"]);
    fails(gateway, &["add", "build-1", "-o", "again.key"], 1, "a node already");
    fails(gateway, &["add", "b", "-o", "build-1.key"], 1, "cannot write");
    fails(gateway, &["add", "b.>"], 1, "cannot name a node");
    fails(gateway, &["revoke", "b"], 1, "no node is named");
    fails(gateway, &["join", "build-1.key"], 1, "is a gateway");
    fails(gateway, &["serve"], 1, "running already");
    assert_eq!(gateway.listing(["fleet", "nodes", "--json"]).len(), 1);
    assert_eq!(gateway.check("cat build-1.key")["class"], "danger");

    let text = std::fs::read_to_string(gateway.project.join("build-1.key")).unwrap();
    lone.write("project/saved.key", format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
    lone.operate(["fleet", "join", "saved.key"]);
    fails(&lone, &["init", "localhost"], 1, "is a node");
}
