//! The gateway: the one place where a fleet's requests are answered and its log is kept.

mod audit;
mod policy;
mod requests;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use nkeys::KeyPair;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use policy::{POLICY_TEMPLATE, Publisher};

use super::link::{Fault, Link, Login};
use super::message::{self, Beacon, Report, ToNode};
use super::registry::Registry;
use super::subject;
use crate::approval::{self, Approvals};
use crate::review::{Packet, Reviewed};
use crate::store::Store;

const BEACON_EVERY: Duration = Duration::from_secs(1);
const LOOK_FOR_NEWS: Duration = Duration::from_millis(50);
/// Three greetings.
const OFFLINE_AFTER: Duration = Duration::from_secs(15);

pub type Reviewer = Box<dyn Fn(Packet) -> BoxFuture<'static, Reviewed> + Send + Sync>;

pub struct Gateway {
    login: Login,
    store: Arc<Store>,
    approvals: Arc<Approvals>,
    reviewer: Reviewer,
    pub policy: Publisher,
    /// As in the registry.
    keys: RwLock<BTreeMap<String, Option<String>>>,
    heard: Mutex<HashMap<String, (Timestamp, Report)>>,
    pub connection_fault: Fault,
    /// The last message that was turned away.
    pub rejection: Fault,
}

/// A line of `fleet nodes`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub name: String,
    /// `online`, `offline` or `revoked`.
    pub state: String,
    /// The rest is known of a node that has spoken since the gateway started.
    pub last_seen: Option<Timestamp>,
    pub version: Option<String>,
    pub policy_is_current: Option<bool>,
    pub unshipped: Option<i64>,
}

impl Gateway {
    pub fn new(
        login: Login,
        policy: Publisher,
        store: Arc<Store>,
        approvals: Arc<Approvals>,
        reviewer: Reviewer,
    ) -> Arc<Gateway> {
        Arc::new(Gateway {
            login,
            store,
            approvals,
            reviewer,
            policy,
            keys: RwLock::default(),
            heard: Mutex::default(),
            connection_fault: Fault::default(),
            rejection: Fault::default(),
        })
    }

    /// Listens to these nodes and no others. What a revoked key asked is withdrawn.
    pub fn admit(&self, registry: &Registry) -> Result<()> {
        if *self.keys.read() == registry.nodes {
            return Ok(());
        }
        let before = std::mem::replace(&mut *self.keys.write(), registry.nodes.clone());
        for (node, key) in &registry.nodes {
            if key.is_none() || before.get(node).is_some_and(|old| old != key) {
                for request in self.open_requests_of(node)? {
                    self.approvals.withdraw(&request, "its node was revoked")?;
                }
            }
        }
        Ok(())
    }

    pub async fn run(self: Arc<Gateway>) -> Infallible {
        let session = |link| self.session(link);
        self.login.keep_connected(&self.connection_fault, session).await
    }

    async fn session(self: &Arc<Gateway>, link: Link) -> Result<Infallible> {
        let questions = link.client.subscribe(subject::to_gateway("*")).await?;
        let bucket = policy::open_bucket(&link).await.context("cannot open the policy's bucket")?;
        let batches = audit::open_stream(&link).await.context("cannot open the audit stream")?;
        self.connection_fault.clear();
        // Tasks of their own, so that a flood of records holds up no answer. They end with the set.
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(self.clone().serve_requests(link.clone(), questions));
        tasks.spawn(self.clone().collect_log(link.clone(), batches));
        tasks.spawn(self.clone().send_beacons(link, bucket));
        tasks.join_next().await.context("nothing was started")??
    }

    async fn send_beacons(
        self: Arc<Gateway>,
        link: Link,
        mut bucket: policy::Bucket,
    ) -> Result<Infallible> {
        let epoch = approval::new_id()?;
        let mut last: Option<(Beacon, Instant)> = None;
        loop {
            let mut approvers = self.approvals.reachable();
            approvers.dedup();
            let policy = bucket.stock(&link, &self.policy).await?;
            let beacon = Beacon { epoch: epoch.clone(), approvers, policy };
            if last
                .as_ref()
                .is_none_or(|(last, sent)| *last != beacon || sent.elapsed() >= BEACON_EVERY)
            {
                link.send(subject::BEACON, &beacon).await?;
                last = Some((beacon, Instant::now()));
            }
            tokio::time::sleep(LOOK_FOR_NEWS).await;
        }
    }

    /// The node that the subject names, and its message, if that node signed it.
    fn open<'a, T: DeserializeOwned>(
        &self,
        message: &'a async_nats::Message,
    ) -> Result<(&'a str, T)> {
        let node = subject::node_of(&message.subject);
        let key = self.keys.read().get(node).cloned().flatten();
        let key = KeyPair::from_public_key(&key.context("it is from no admitted node")?)?;
        Ok((node, message::open(&key, &message.subject, &message.payload)?))
    }

    fn reject(&self, message: &async_nats::Message, error: anyhow::Error) {
        self.rejection.set(&error.context(format!("rejected a message on {}", message.subject)));
    }

    pub fn nodes(&self) -> Vec<Standing> {
        let (keys, heard, policy) = (self.keys.read(), self.heard.lock(), self.policy.version());
        let standing = |(name, key): (&String, &Option<String>)| {
            let (last_seen, report) = heard.get(name).cloned().unzip();
            let state = match last_seen {
                _ if key.is_none() => "revoked",
                Some(time) if time + OFFLINE_AFTER > Timestamp::now() => "online",
                _ => "offline",
            };
            Standing {
                name: name.clone(),
                state: state.to_owned(),
                last_seen,
                policy_is_current: report.as_ref().map(|report| report.policy == policy),
                unshipped: report.as_ref().map(|report| report.unshipped),
                version: report.map(|report| report.version),
            }
        };
        keys.iter().map(standing).collect()
    }
}

async fn tell(link: &Link, node: &str, message: &ToNode) -> Result<()> {
    link.send(&subject::to_node(node), message).await
}
