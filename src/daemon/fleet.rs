//! The daemon's side of the fleet: it runs a node or a gateway, as this host is set up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::task::JoinHandle;

use super::case::Case;
use super::{Gate, Health};
use crate::fleet;
use crate::fleet::credentials::Credentials;
use crate::fleet::gateway::{Gateway, Publisher, Reviewer};
use crate::fleet::link::{Fault, Login};
use crate::fleet::node::Node;
use crate::fleet::registry::{NO_FLEET, Registry};
use crate::policy::Policy;
use crate::policy::settings::fleet::FLEET_COPY;
use crate::review::Reviewed;

const NOT_JOINED: &str = "tools.exec.host is \"node\", but this host has not joined a fleet; see `execgate fleet join --help`";

#[derive(Default)]
pub struct Fleet {
    running: Mutex<Option<Running>>,
    /// Why what is set up cannot run.
    fault: Fault,
}

struct Running {
    login: Login,
    role: Role,
    task: JoinHandle<Infallible>,
}

#[derive(Clone)]
enum Role {
    Node(Arc<Node>),
    Gateway(Arc<Gateway>),
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// What an operator's command can ask. Each first obeys the files as they now stand.
#[derive(Debug, Serialize, Deserialize)]
pub enum FleetControl {
    Reload,
    /// Gives each node's standing.
    Nodes,
    /// Fails unless this node hears its gateway and has a policy.
    Contact,
    /// Stops keeping records for a gateway.
    Left,
}

impl Fleet {
    /// Called at start and every second, to start, stop or restart what the policy names.
    pub fn follow(&self, gate: &Arc<Gate>, policy: &Policy) {
        let running = &mut self.running.lock();
        self.fault.note(if policy.file().is_node() {
            follow_as_node(running, gate, policy)
        } else {
            follow_as_gateway(running, gate, policy)
        });
    }

    fn role(&self) -> Option<Role> {
        Some(self.running.lock().as_ref()?.role.clone())
    }

    pub fn health(&self) -> Vec<Health> {
        let mut lines = Vec::from_iter(self.fault.get().map(|fault| failing(fault, None)));
        match self.role() {
            Some(Role::Node(node)) => lines.extend(node_health(&node)),
            Some(Role::Gateway(gateway)) => lines.extend(gateway_health(&gateway)),
            None => {}
        }
        lines
    }

    pub fn control(&self, gate: &Arc<Gate>, control: FleetControl) -> Result<Value> {
        self.follow(gate, &*gate.policies.current(&Default::default())?);
        if let Some(fault) = self.fault.get() {
            bail!(fault);
        }
        match (control, self.role()) {
            (FleetControl::Reload, _) => Ok(Value::Null),
            (FleetControl::Nodes, Some(Role::Gateway(gateway))) => Ok(to_value(gateway.nodes())?),
            (FleetControl::Nodes, _) => bail!(NO_FLEET),
            (FleetControl::Contact, Some(Role::Node(node))) => {
                if let Some(fault) = node.outage().or(node.faults().pop()) {
                    bail!(fault);
                }
                ensure!(
                    node.policy_version() > 0,
                    "the gateway has published no policy; see `execgate status` there"
                );
                Ok(Value::Null)
            }
            (FleetControl::Contact, _) => bail!("this host is not a node"),
            (FleetControl::Left, Some(Role::Node(_))) => bail!("this host is still a node"),
            (FleetControl::Left, _) => Ok(to_value(gate.store.forget_log_parts()?)?),
        }
    }
}

fn follow_as_node(running: &mut Option<Running>, gate: &Arc<Gate>, policy: &Policy) -> Result<()> {
    let folder = fleet::folder(&gate.paths);
    let Some(credentials) = Credentials::load(&folder)? else {
        *running = None;
        bail!(NOT_JOINED);
    };
    let login = with_server_of(policy, credentials.login(&folder));
    if running.as_ref().is_none_or(|running| running.login != login) {
        let copy = gate.paths.state.join(FLEET_COPY);
        let node = Node::new(
            &credentials,
            login.clone(),
            copy,
            gate.store.clone(),
            gate.approvals.clone(),
        )?;
        let task = gate.runtime.spawn(node.clone().run());
        *running = Some(Running { login, role: Role::Node(node), task });
    }
    Ok(())
}

fn follow_as_gateway(
    running: &mut Option<Running>,
    gate: &Arc<Gate>,
    policy: &Policy,
) -> Result<()> {
    let folder = fleet::folder(&gate.paths);
    let Some(registry) = Registry::load(&folder)? else {
        *running = None;
        return Ok(());
    };
    let login = with_server_of(policy, registry.login(&folder));
    let refresh = |gateway: &Gateway| {
        gateway.policy.refresh();
        gateway.admit(&registry)
    };
    if let Some(Running { login: same, role: Role::Gateway(gateway), .. }) = running
        && *same == login
    {
        return refresh(gateway);
    }
    let publisher = Publisher::open(fleet::policy_source(&gate.paths), &folder)?;
    let gateway = Gateway::new(
        login.clone(),
        publisher,
        gate.store.clone(),
        gate.approvals.clone(),
        reviewer(gate.clone()),
    );
    refresh(&gateway)?;
    let task = gate.runtime.spawn(gateway.clone().run());
    *running = Some(Running { login, role: Role::Gateway(gateway), task });
    Ok(())
}

fn with_server_of(policy: &Policy, login: Login) -> Login {
    let server = policy.file().fleet.as_ref().and_then(|fleet| fleet.server.clone());
    Login { server: server.unwrap_or(login.server), ..login }
}

fn reviewer(gate: Arc<Gate>) -> Reviewer {
    Box::new(move |packet| {
        let gate = gate.clone();
        Box::pin(async move {
            match gate.policies.current(&Default::default()) {
                Ok(policy) => gate.review_packet(&packet, &policy, None).await,
                Err(_) => Reviewed::failed("the gateway's configuration has a mistake"),
            }
        })
    })
}

impl Gate {
    pub fn review_here_or_at_gateway(
        &self,
        case: &Case<'_>,
        binding: &str,
    ) -> impl Future<Output = Reviewed> {
        // Scripts are read now, while this thread has only the caller's rights.
        let packet = case.policy.file().is_node().then(|| case.packet(&self.host));
        async move {
            let Some(packet) = packet else {
                return self.review(case).await;
            };
            let Some(Role::Node(node)) = self.fleet.role() else {
                return Reviewed::failed(NOT_JOINED);
            };
            let patience = case.call.patience.unwrap_or(Duration::MAX);
            match self.unless_rephrased(&packet, &case.call.session.id) {
                Some(withheld) => withheld,
                None => node.review(packet, binding, patience).await,
            }
        }
    }
}

fn node_health(node: &Node) -> Vec<Health> {
    let unshipped =
        node.unshipped().map_or_else(|error| error.to_string(), |count| count.to_string());
    let policy = match node.policy_version() {
        0 => "no policy has arrived".to_owned(),
        version => format!(
            "policy of {:.0}",
            jiff::Timestamp::from_millisecond(version).unwrap_or_default()
        ),
    };
    let summary = format!("node {}; {policy}; records to ship: {unshipped}", node.name);
    let mut lines = vec![match node.outage() {
        Some(outage) => failing(
            format!("{summary}; cut off: {outage}"),
            Some("run `execgate status` on the gateway"),
        ),
        None => working(summary),
    }];
    lines.extend(node.faults().into_iter().map(|fault| failing(fault, None)));
    lines.extend(node.last_rejection().map(earlier));
    lines
}

fn gateway_health(gateway: &Gateway) -> Vec<Health> {
    let nodes = gateway.nodes();
    let count = |state: &str| nodes.iter().filter(|node| node.state == state).count();
    let mut lines = vec![match gateway.connection_fault.get() {
        Some(fault) => {
            failing(format!("gateway; {fault}"), Some("keep `execgate fleet serve` running"))
        }
        None => working(format!(
            "gateway; nodes: {} online, {} offline",
            count("online"),
            count("offline")
        )),
    }];
    let fix = Some("correct the file; until then nodes keep the last good policy");
    lines.extend(gateway.policy.fault.get().map(|fault| failing(fault, fix)));
    lines.extend(gateway.rejection.get().map(earlier));
    lines
}

fn working(detail: String) -> Health {
    Health { name: "fleet".to_owned(), ok: true, detail, fix: None }
}

fn failing(detail: String, fix: Option<&str>) -> Health {
    Health { ok: false, fix: fix.map(str::to_owned), ..working(detail) }
}

fn earlier(rejection: String) -> Health {
    working(format!("earlier: {rejection}"))
}
