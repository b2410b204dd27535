//! A node: it decides by itself, and takes what it cannot decide to its gateway.

mod policy;
mod requests;
mod shipping;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use nkeys::KeyPair;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::credentials::Credentials;
use super::link::{Fault, Link, Login};
use super::message::{self, Beacon, ToNode};
use super::subject;
use crate::approval::{self, Approvals, Approver};
use crate::review::Reviewed;
use crate::store::Store;

/// After this long without a beacon the node is cut off.
const SILENCE: Duration = Duration::from_secs(6);

pub struct Node {
    pub name: String,
    login: Login,
    gateway: KeyPair,
    store: Arc<Store>,
    approvals: Arc<Approvals>,
    policy: policy::Copy,
    link: Mutex<Option<Link>>,
    beacon: Mutex<Option<(Beacon, Instant)>>,
    /// The reviews under way, by id and binding.
    reviews: Mutex<HashMap<(String, String), oneshot::Sender<Reviewed>>>,
    greet_now: Notify,
    fetch_now: Notify,
    connection_fault: Fault,
    policy_fault: Fault,
    shipping_fault: Fault,
    /// The last message that was turned away.
    rejection: Fault,
}

impl Node {
    /// From here on the log is shipped. Nothing is sent before [`Node::run`].
    pub fn new(
        credentials: &Credentials,
        login: Login,
        policy_copy: PathBuf,
        store: Arc<Store>,
        approvals: Arc<Approvals>,
    ) -> Result<Arc<Node>> {
        store.begin_log_part(&approval::new_id()?)?;
        let node = Arc::new(Node {
            name: credentials.node.clone(),
            login,
            gateway: KeyPair::from_public_key(&credentials.gateway)?,
            store,
            approvals,
            policy: policy::Copy::open(policy_copy, &credentials.gateway)?,
            link: Mutex::default(),
            beacon: Mutex::default(),
            reviews: Mutex::default(),
            greet_now: Notify::new(),
            fetch_now: Notify::new(),
            connection_fault: Fault::default(),
            policy_fault: Fault::default(),
            shipping_fault: Fault::default(),
            rejection: Fault::default(),
        });
        node.approvals.attach(&node);
        Ok(node)
    }

    pub async fn run(self: Arc<Node>) -> Infallible {
        let session = |link| self.session(link);
        self.login.keep_connected(&self.connection_fault, session).await
    }

    async fn session(&self, link: Link) -> Result<Infallible> {
        let direct = link.client.subscribe(subject::to_node(&self.name)).await?;
        let beacons = link.client.subscribe(subject::BEACON).await?;
        *self.beacon.lock() = None;
        *self.link.lock() = Some(link.clone());
        self.connection_fault.clear();
        let listen = async {
            let mut messages = futures_util::stream::select(direct, beacons);
            while let Some(message) = messages.next().await {
                if let Err(error) = self.hear(&link, &message).await {
                    self.rejection.set(&error.context("rejected a message"));
                }
            }
            bail!("the server ended a subscription")
        };
        tokio::select! {
            ended = listen => ended,
            ended = self.relay_requests(&link) => ended,
            ended = self.follow_policy(&link) => ended,
            ended = self.ship_log(&link) => ended,
        }
    }

    async fn hear(&self, link: &Link, message: &async_nats::Message) -> Result<()> {
        if message.subject.as_str() == subject::BEACON {
            self.note_beacon(message::open(&self.gateway, subject::BEACON, &message.payload)?);
            return Ok(());
        }
        match message::open(&self.gateway, &subject::to_node(&self.name), &message.payload)? {
            ToNode::Answered(answered) => self.accept(&answered),
            ToNode::Lapsed { request } => self.lapse(&request),
            ToNode::Unknown { requests } => self.ask_again(link, &requests).await,
            ToNode::Reviewed { id, binding, reviewed } => {
                let waiter = self.reviews.lock().remove(&(id, binding));
                let _ = waiter.context("no command waits for this review")?.send(reviewed);
                Ok(())
            }
            ToNode::Stored { part, through } => Ok(self.store.confirm_shipped(&part, through)?),
        }
    }

    fn note_beacon(&self, beacon: Beacon) {
        if beacon.policy > self.policy.version() {
            self.fetch_now.notify_one();
        }
        let mut last = self.beacon.lock();
        if last.as_ref().is_none_or(|(last, _)| last.epoch != beacon.epoch) {
            self.greet_now.notify_one();
        }
        *last = Some((beacon, Instant::now()));
    }

    /// The link and the gateway's approvers, unless the node is cut off.
    fn contact(&self) -> Option<(Link, Vec<String>)> {
        let (beacon, heard) = self.beacon.lock().clone()?;
        let is_live = heard.elapsed() < SILENCE && self.connection_fault.get().is_none();
        Some((self.link.lock().clone().filter(|_| is_live)?, beacon.approvers))
    }

    /// Why the node is cut off, if it is.
    pub fn outage(&self) -> Option<String> {
        let silence = || format!("no word from the gateway through {}", self.login.server);
        self.contact().is_none().then(|| self.connection_fault.get().unwrap_or_else(silence))
    }

    /// What keeps the policy from coming or the log from going.
    pub fn faults(&self) -> Vec<String> {
        self.policy_fault.get().into_iter().chain(self.shipping_fault.get()).collect()
    }

    pub fn last_rejection(&self) -> Option<String> {
        self.rejection.get()
    }

    /// 0 until a policy has arrived.
    pub fn policy_version(&self) -> i64 {
        self.policy.version()
    }

    /// How many records the gateway has not confirmed.
    pub fn unshipped(&self) -> rusqlite::Result<i64> {
        self.store.unshipped()
    }
}

impl Approver for Node {
    fn name(&self) -> String {
        let approvers = self.contact().map(|(_, approvers)| approvers).unwrap_or_default();
        format!("gateway: {}", approvers.join(", "))
    }

    fn is_reachable(&self) -> bool {
        self.contact().is_some_and(|(_, approvers)| !approvers.is_empty())
    }
}
