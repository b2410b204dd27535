//! A real gateway and nats-server with 500 nodes on loopback, and what being a node adds to a command.
//!
//! The 500 run the node's own code, each with its key, TLS connection and database, but share
//! this process and have no shims. `cargo bench --bench fleet -- 20` takes another number.

mod common;
#[path = "../tests/fleet/rig.rs"]
mod rig;

use std::sync::Arc;
use std::time::{Duration, Instant};

use common::*;
use execgate::approval::{self, Answer, Approvals, Raised, Request, State, Stored};
use execgate::catalog::Class;
use execgate::daemon::client::{self, Conversation};
use execgate::daemon::control::Control;
use execgate::daemon::fleet::FleetControl;
use execgate::fleet::node::Node;
use execgate::fleet::registry::Registry;
use execgate::os::paths::Paths;
use execgate::store::Store;
use execgate::store::log::Decider;
use rig::Fleet;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

const NODES: usize = 500;
const RECORDS_EACH: usize = 400;
const POLICY_ROUNDS: usize = 5;
const COMMAND_ROUNDS: usize = 3000;

struct Simulated {
    node: Arc<Node>,
    store: Arc<Store>,
    approvals: Arc<Approvals>,
}

fn main() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    execgate::os::spawn::raise_descriptor_limit();
    let fleet = Fleet::new();
    allowed_command(&fleet);
    let gateway = Paths::pinned(&fleet.gateway.state()).unwrap();
    let runtime = Runtime::new().unwrap();
    let count = std::env::args().find_map(|argument| argument.parse().ok());
    let nodes = simulate(count.unwrap_or(NODES), &gateway, &runtime);
    approval_round_trip(&gateway, &nodes, &runtime);
    policy_spread(&fleet, &nodes);
    audit_rate(&gateway, &nodes);
}

fn allowed_command(fleet: &Fleet) {
    let (lone, node) = (installed_gate(""), installed_gate(""));
    fleet.enrol("real", &node);
    let mut jobs = [&lone, &node].map(|gate| job(gate.gateway().program("true")));
    let [on_lone, on_node] = &mut jobs;
    let times = medians(COMMAND_ROUNDS, &mut [on_lone, on_node]);
    report("allowed command: lone host", times[0], times[0]);
    report("allowed command: node, shipping its log", times[1], times[0]);
    rig::wait_for_status(&node, "records to ship: 0");
}

fn simulate(count: usize, gateway: &Paths, runtime: &Runtime) -> Vec<Simulated> {
    let folder = execgate::fleet::folder(gateway);
    let add_all = |registry: &mut Registry| -> anyhow::Result<Vec<_>> {
        (0..count).map(|number| registry.add(&folder, &format!("node-{number}"))).collect()
    };
    let all = Registry::update(&folder, add_all).unwrap();
    execgate::fleet::server::reload(&folder).unwrap();
    client::ask::<()>(gateway, &Control::Fleet(FleetControl::Reload)).unwrap();
    let nodes: Vec<_> = all
        .iter()
        .map(|credentials| {
            let own = gateway.home.join(&credentials.node);
            credentials.save(&own).unwrap();
            let store = Arc::new(Store::open(&own.join("db")).unwrap());
            let approvals = Arc::new(Approvals::new(store.clone(), own.join("rules.toml")));
            let (login, copy) = (credentials.login(&own), own.join("policy.toml"));
            let node =
                Node::new(credentials, login, copy, store.clone(), approvals.clone()).unwrap();
            Simulated { node, store, approvals }
        })
        .collect();
    let started = Instant::now();
    for simulated in &nodes {
        runtime.spawn(simulated.node.clone().run());
    }
    until_all(&nodes, |node| node.outage().is_none() && node.policy_version() > 0);
    println!("{count} nodes connected at once, with the policy: {:.2?}", started.elapsed());
    nodes
}

fn until_all(nodes: &[Simulated], holds: impl Fn(&Node) -> bool) {
    for simulated in nodes {
        wait_for("every node", || holds(&simulated.node).then_some(()));
    }
}

fn request() -> Request {
    let (id, created) = (approval::new_id().unwrap(), jiff::Timestamp::now());
    Request {
        binding: id.clone(),
        id,
        created,
        expires: created + Duration::from_secs(600),
        host: String::new(),
        uid: 1000,
        agent: "claude".to_owned(),
        session: "0123456789".to_owned(),
        cwd: "/srv/project".to_owned(),
        command: "git push origin main".to_owned(),
        class: Class::Escape,
        effects: vec!["uses the network".to_owned()],
        reason: "`git push origin main` uses the network".to_owned(),
        source: "default".to_owned(),
        review: None,
        always: Vec::new(),
    }
}

/// From a request's opening on its node to the checked answer there, with an approver at the
/// gateway's socket who says yes at once.
fn approval_round_trip(gateway: &Paths, nodes: &[Simulated], runtime: &Runtime) {
    let (mut watch, gateway) =
        (Conversation::open(gateway, &Control::Watch).unwrap(), gateway.clone());
    std::thread::spawn(move || {
        while let Ok(event) = watch.answer::<Option<Stored>>() {
            if let Some(stored) = event.filter(|stored| stored.state == State::Open) {
                let (id, answer) = (stored.request.id, Answer::AllowOnce);
                client::ask::<Stored>(&gateway, &Control::Answer { id, answer }).unwrap();
            }
        }
    });
    let ask = |simulated: &Simulated| {
        let started = Instant::now();
        let Raised::Open(mut ticket) = simulated.approvals.raise(request()).unwrap() else {
            panic!("a new request had an approval");
        };
        runtime.spawn(async move {
            assert_eq!(ticket.closed().await.state, State::AllowedOnce);
            started.elapsed()
        })
    };
    let time = |asked: JoinHandle<Duration>| runtime.block_on(asked).unwrap();
    print_spread("approval round trip, one at a time", nodes.iter().map(ask).map(time).collect());
    let together: Vec<_> = nodes.iter().map(ask).collect();
    print_spread(
        "approval round trip, all nodes at once",
        together.into_iter().map(time).collect(),
    );
}

/// From the moment of publishing, which is a policy's version, until the last node has saved it.
fn policy_spread(fleet: &Fleet, nodes: &[Simulated]) {
    let (mut since_saved, mut since_published) = (Vec::new(), Vec::new());
    for round in 0..POLICY_ROUNDS {
        let (old, saved) = (nodes[0].node.policy_version(), Instant::now());
        let rules: Vec<_> = (0..100).map(|rule| format!("tool-{round}-{rule} *")).collect();
        fleet.publish(&format!("tools.exec.rules.allow = {rules:?}\n"));
        until_all(nodes, |node| node.policy_version() > old);
        since_saved.push(saved.elapsed());
        let milliseconds = execgate::store::now() - nodes[0].node.policy_version();
        since_published.push(Duration::from_millis(milliseconds as u64));
    }
    print_spread("100 rules on every node, after publishing", since_published);
    print_spread("100 rules on every node, after saving the file", since_saved);
}

/// From the first record's writing until the gateway has confirmed the last.
fn audit_rate(gateway: &Paths, nodes: &[Simulated]) {
    let log = Store::open_to_read(&gateway.database()).unwrap().unwrap();
    let record =
        request().refusal_record(Decider::Policy, "config.toml:7", "it matches a deny rule");
    let (before, started) = (log.last_id().unwrap(), Instant::now());
    for simulated in nodes {
        (0..RECORDS_EACH).for_each(|_| simulated.store.record(&record).unwrap());
    }
    let writing = started.elapsed();
    until_all(nodes, |node| node.unshipped().unwrap() == 0);
    let (time, count) = (started.elapsed(), nodes.len() * RECORDS_EACH);
    assert_eq!(log.last_id().unwrap() - before, count as i64);
    let rate = count as f64 / time.as_secs_f64();
    println!("audit: {count} records in {time:.2?} (written in {writing:.2?}): {rate:.0} a second");
}

fn print_spread(name: &str, times: Vec<Duration>) {
    let worst = *times.iter().max().unwrap();
    println!("{name}: median {:.2?}, worst {worst:.2?}", median(times));
}
