//! A fleet on loopback, set up with the commands that a user would run.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::fs::File;
use std::net::TcpListener;

use serde_json::Value;

use crate::common::*;

pub struct Fleet {
    pub gateway: Gate,
    server: Option<Background>,
}

impl Fleet {
    pub fn new() -> Fleet {
        Fleet::around(Gate::new())
    }

    pub fn around(gateway: Gate) -> Fleet {
        // Below the ports that the system hands out, so that it stays free across a restart.
        let port = std::iter::repeat_with(|| fastrand::u16(20000..32000))
            .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
            .unwrap();
        gateway.operate(["fleet", "init", &format!("127.0.0.1:{port}")]);
        let mut fleet = Fleet { gateway, server: None };
        fleet.start_server();
        fleet
    }

    pub fn start_server(&mut self) {
        let log = File::create(self.gateway.home.join("server.log")).unwrap();
        let server = self.gateway.execgate(["fleet", "serve"]).stderr(log).spawn().unwrap();
        let server = self.server.insert(Background(server));
        wait_for("nats-server", || {
            let log = self.gateway.read("server.log");
            assert!(server.0.try_wait().unwrap().is_none(), "nats-server ended:\n{log}");
            log.contains("Server is ready").then_some(())
        });
    }

    /// With SIGKILL.
    pub fn kill_server(&mut self) {
        self.server = None;
    }

    pub fn node(&self, name: &str) -> Gate {
        let node = Gate::new();
        self.enrol(name, &node);
        node
    }

    pub fn enrol(&self, name: &str, node: &Gate) {
        let file = node.home.join("joining.key");
        let path = file.to_str().unwrap();
        self.gateway.operate(["fleet", "add", name, "--output", path]);
        // On a loaded machine `join` can stop waiting for contact.
        wait_for("a node to join", || {
            node.execgate(["fleet", "join", path]).finish().0.status.success().then_some(())
        });
        std::fs::remove_file(file).unwrap();
    }

    pub fn publish(&self, policy: &str) {
        self.gateway.write(".config/execgate/fleet-policy.toml", policy);
    }

    /// Attaches an approver to the gateway, and waits until these nodes know.
    pub fn attach_approver(&self, nodes: &[&Gate]) -> Background {
        let approver = self.gateway.attach_approver();
        for node in nodes {
            wait_for("the gateway's approver", || {
                (node.status()["daemon"]["approvers"][0] == "gateway: terminal").then_some(())
            });
        }
        approver
    }

    pub fn log_of(&self, node: &str) -> Vec<Value> {
        self.gateway.listing(["log", "--json", "--limit", "1000000", "--host", node])
    }

    pub fn standing(&self, node: &str) -> Value {
        let nodes = self.gateway.listing(["fleet", "nodes", "--json"]);
        nodes.into_iter().find(|line| line["name"] == node).unwrap()
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("server.log:\n{}", self.gateway.read("server.log"));
        }
    }
}

#[track_caller]
pub fn wait_for_status(gate: &Gate, text: &str) {
    wait_for(text, || gate.status()["daemon"]["health"].to_string().contains(text).then_some(()));
}

#[track_caller]
pub fn wait_for_verdict(gate: &Gate, command: &str, verdict: &str) {
    wait_for(verdict, || (gate.check(command)["verdict"] == verdict).then_some(()));
}

#[track_caller]
pub fn wait_until_nothing_is_pending(gate: &Gate) {
    wait_for("the requests to close", || gate.pending().is_empty().then_some(()));
}
