//! Bad messages, sent through the test's own server with the keys that the test has made.

use async_nats::{Event, jetstream};
use execgate::approval::{Answer, Request};
use execgate::fleet::credentials::Credentials;
use execgate::fleet::link::{Link, Login};
use execgate::fleet::message::{self, Answered, Beacon, Published, ToGateway, ToNode};
use execgate::fleet::registry::Registry;
use execgate::fleet::subject;
use execgate::store::now;
use nkeys::KeyPair;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::APPEND;
use crate::common::*;
use crate::rig::*;

/// A further connection with the key of the gateway or of a node.
struct Twin {
    link: Link,
    events: UnboundedReceiver<Event>,
    runtime: Runtime,
}

impl Twin {
    fn of(host: &Gate) -> Twin {
        let folder = host.state().join("fleet");
        let login: Login = match Registry::load(&folder).unwrap() {
            Some(registry) => registry.login(&folder),
            None => Credentials::load(&folder).unwrap().unwrap().login(&folder),
        };
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = Runtime::new().unwrap();
        let (link, events) = runtime.block_on(login.connect()).unwrap();
        Twin { link, events, runtime }
    }

    fn publish(&self, subject: &str, payload: Vec<u8>) {
        let published = self.link.client.publish(subject.to_owned(), payload.into());
        self.runtime.block_on(published).unwrap();
    }

    fn send(&self, subject: &str, value: &impl serde::Serialize) {
        self.publish(subject, self.link.seal(subject, value).unwrap());
    }

    #[track_caller]
    fn is_refused(&mut self, subject: &str) {
        let error = wait_for("the server's refusal", || match self.events.try_recv().ok()? {
            Event::ServerError(error) => Some(error.to_string().to_lowercase()),
            _ => None,
        });
        assert!(
            error.contains("permissions violation") && error.contains(&subject.to_lowercase()),
            "{error}"
        );
    }
}

pub fn wait_until_the_stream_holds_a_batch(fleet: &Fleet) {
    let twin = Twin::of(&fleet.gateway);
    let held = async || {
        let stream =
            jetstream::new(twin.link.client.clone()).get_stream(subject::AUDIT_STREAM).await;
        stream.unwrap().cached_info().state.messages
    };
    wait_for("a batch", || (twin.runtime.block_on(held()) > 0).then_some(()));
}

fn hold(agent: &Gateway, text: &str) -> Request {
    agent.sh(text).finish().exited(HELD);
    serde_json::from_value(agent.gate.pending().pop().unwrap()).unwrap()
}

#[test]
fn a_node_rejects_an_approval_that_is_changed_expired_replayed_or_not_its_own() {
    let fleet = Fleet::new();
    let [a, _b] = ["a", "b"].map(|name| fleet.node(name));
    fleet.gateway.kill_daemon();
    let (gateway, agent, to_a) = (Twin::of(&fleet.gateway), a.gateway(), subject::to_node("a"));
    let (request, other) = (hold(&agent, APPEND), hold(&agent, "touch made"));
    let good = Answered {
        request: request.id.clone(),
        binding: request.binding,
        answer: Answer::AllowOnce,
        by: "ann".to_owned(),
        until: now() + 600_000,
    };
    let seal =
        |subject: &str, answered| gateway.link.seal(subject, &ToNode::Answered(answered)).unwrap();
    let mut changed = seal(&to_a, good.clone());
    let name = changed.windows(5).rposition(|text| text == b"\"ann\"").unwrap();
    changed[name + 1] = b'e';
    let by_a_stranger =
        message::seal(&KeyPair::new_user(), &to_a, &ToNode::Answered(good.clone())).unwrap();
    // No two neighbours have the same reason, so each wait sees its own rejection.
    let bad = [
        (changed, "signature does not fit"),
        (
            seal(&to_a, Answered { binding: other.binding, ..good.clone() }),
            "bound to another command",
        ),
        (seal(&subject::to_node("b"), good.clone()), "signature does not fit"),
        (seal(&to_a, Answered { until: now() - 1, ..good.clone() }), "has expired"),
        (by_a_stranger, "signature does not fit"),
        (Vec::new(), "no signature"),
    ];
    for (approval, reason) in bad {
        gateway.publish(&to_a, approval);
        wait_for_status(&a, reason);
        agent.sh(APPEND).finish().exited(HELD).said(&request.id);
    }
    assert!(!a.has("runs"));

    gateway.publish(&to_a, seal(&to_a, good.clone()));
    wait_for("the good approval", || (a.pending().len() == 1).then_some(()));
    agent.sh(APPEND).finish().succeeded();
    a.kill_daemon();
    a.operate(["daemon", "start"]);
    assert_ne!(hold(&agent, APPEND).id, request.id);
    wait_for("the replay's rejection", || {
        gateway.publish(&to_a, seal(&to_a, good.clone()));
        a.status().to_string().contains("no longer open").then_some(())
    });
    agent.sh(APPEND).finish().exited(HELD);
    assert_eq!(a.read("runs"), "ran\n");
}

#[test]
fn a_node_refuses_a_policy_that_is_older_unsigned_or_reaches_into_the_host() {
    let fleet = Fleet::new();
    let node = fleet.node("a");
    let before = now();
    fleet.publish("tools.exec.rules.deny = [\"cat *\"]\n");
    wait_for_verdict(&node, "cat notes.txt", "deny");
    fleet.gateway.kill_daemon();
    node.operate(["daemon", "restart"]);
    let gateway = Twin::of(&fleet.gateway);
    let policy = |version, text: &str| Published { version, text: text.to_owned() };
    let seal = |version, text| gateway.link.seal(subject::POLICY, &policy(version, text)).unwrap();
    let later = now() + 1000;
    let bad = [
        (seal(before - 1, ""), "older than the one in force"),
        (
            message::seal(&KeyPair::new_user(), subject::POLICY, &policy(later, "")).unwrap(),
            "signature",
        ),
        (seal(later, "tools.exec.hooks = [\"/bin/true\"]"), "`tools.exec.hooks` is not allowed"),
        (seal(later, "tools.exec.path = [\"/tmp\"]"), "`tools.exec.path` is not allowed"),
        (seal(later, "tools.exec.reviewer.key_file = \"key\""), "key_file` is not allowed"),
    ];
    let beacon = Beacon { epoch: String::new(), approvers: Vec::new(), policy: later };
    for (sealed, reason) in bad {
        gateway.publish(subject::POLICY, sealed);
        wait_for(reason, || {
            gateway.send(subject::BEACON, &beacon);
            node.status().to_string().contains(reason).then_some(())
        });
        assert_eq!(node.check("cat notes.txt")["verdict"], "deny");
    }
    gateway.publish(subject::POLICY, seal(later, ""));
    wait_for("the good policy", || {
        gateway.send(subject::BEACON, &beacon);
        (node.check("cat notes.txt")["verdict"] == "allow").then_some(())
    });
}

#[test]
fn a_node_can_neither_read_nor_write_anothers_traffic() {
    let fleet = Fleet::new();
    let [a, b] = ["a", "b"].map(|name| fleet.node(name));
    let mut twin = Twin::of(&a);
    let (to_gateway, to_b, audit) =
        (subject::to_gateway("b"), subject::to_node("b"), subject::audit("b"));
    let inbox = format!("{}.>", subject::inbox("b"));
    for subject in [&to_gateway, &to_b, &audit, &inbox, "_INBOX.>", "execgate.down.*", ">"] {
        let subscribed = twin.link.client.subscribe(subject.to_owned());
        let subscription = twin.runtime.block_on(subscribed).unwrap();
        twin.is_refused(subject);
        twin.runtime.block_on(async { drop(subscription) });
    }
    for subject in [
        &to_gateway,
        &to_b,
        &audit,
        subject::BEACON,
        subject::POLICY,
        "$JS.API.STREAM.INFO.execgate-audit",
    ] {
        twin.publish(subject, Vec::new());
        twin.is_refused(subject);
    }

    // Nor does the gateway rely on the server, or on the name in a request.
    let of_b = hold(&b.gateway(), APPEND);
    fleet.gateway.wait_for_request();
    let copy = Request { id: "0123456789".to_owned(), host: "b".to_owned(), ..of_b.clone() };
    let ask = ToGateway::Ask(Box::new(copy));
    let server = Twin::of(&fleet.gateway);
    server.publish(&to_gateway, twin.link.seal(&to_gateway, &ask).unwrap());
    wait_for_status(&fleet.gateway, "rejected a message on execgate.up.b");
    a.kill_daemon();
    twin.send(&subject::to_gateway("a"), &ask);
    let request = wait_for("the copy", || fleet.gateway.pending().get(1).cloned());
    assert_eq!(request["host"], "a");
    fleet.gateway.operate(["approve", "0123456789"]);
    assert_eq!(fleet.gateway.pending()[0]["id"], of_b.id);
    assert_eq!(b.pending()[0]["id"], of_b.id);
}
