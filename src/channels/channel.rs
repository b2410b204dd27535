//! One running channel.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::courier::Courier;
use super::desk::Desk;
use super::ledger::Ledger;
use super::link::{BackOff, Condition, Inbox, Link, Report};
use super::service::{Fault, Service};
use super::setup::Setup;
use crate::approval::{Approvals, Approver};
use crate::store::Store;

const MAX_NOTES: usize = 8;
/// A connection that lasted this long has ended its run of failures.
const STEADY: Duration = Duration::from_secs(20);

/// What a channel needs from the daemon.
pub struct Host {
    pub approvals: Arc<Approvals>,
    pub store: Arc<Store>,
    pub state: PathBuf,
    pub runtime: Handle,
}

/// What the tasks of a channel share.
pub(super) struct Shared {
    pub host: Host,
    pub setup: Setup,
    pub service: Arc<dyn Service>,
    pub link: Link,
    pub ledger: Mutex<Ledger>,
}

/// It stops when it is dropped.
pub struct Channel {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

impl Channel {
    /// Counts as an approver from this moment, without waiting for the network.
    pub fn start(setup: Setup, host: Host) -> Result<Arc<Channel>, Fault> {
        if setup.destination().is_none() {
            return Err(no_approvers(&setup));
        }
        let shared = Arc::new(Shared {
            service: setup.service()?,
            ledger: Mutex::new(Ledger::open(
                host.state.join(format!("{}-messages.json", setup.kind)),
                &setup,
            )),
            link: Link::default(),
            host,
            setup,
        });
        let (inbox, heard) = Inbox::new(shared.link.listening.clone());
        let (notes, notes_to_send) = mpsc::channel(MAX_NOTES);
        let (mut tasks, runtime) = (JoinSet::new(), &shared.host.runtime);
        tasks.spawn_on(keep_listening(shared.clone(), inbox), runtime);
        tasks.spawn_on(Desk::new(shared.clone(), notes).run(heard), runtime);
        tasks.spawn_on(Courier::new(shared.clone(), notes_to_send).run(), runtime);
        let channel = Arc::new(Channel { shared, _tasks: tasks });
        channel.shared.host.approvals.attach(&channel);
        Ok(channel)
    }

    pub fn report(&self) -> Report {
        let (setup, mut report) = (&self.shared.setup, self.shared.link.report());
        if setup.approvers.is_empty() {
            report.is_reachable = false;
            report.fault = Some(no_approvers(setup));
        }
        report.fault = report.fault.or_else(|| {
            let file = setup.exposed.as_ref()?.display();
            Some(
                Fault::rejected(format!("other users can read {file}"))
                    .with_fix(format!("chmod 600 {file}")),
            )
        });
        report
    }

    /// Whether the chat has all of this open request.
    pub fn shows(&self, id: &str) -> bool {
        self.shared.ledger.lock().shows(id)
    }
}

impl Approver for Channel {
    fn name(&self) -> String {
        self.shared.setup.kind.to_string()
    }

    fn is_reachable(&self) -> bool {
        self.report().is_reachable
    }
}

fn no_approvers(setup: &Setup) -> Fault {
    Fault::rejected("no approvers are listed, so nobody can answer")
        .with_fix(format!("add a user id to channels.{}.approvers", setup.kind))
}

async fn keep_listening(shared: Arc<Shared>, inbox: Inbox) {
    let (mut back_off, side) = (BackOff::default(), &shared.link.listening);
    loop {
        let started = Instant::now();
        let Err(fault) = shared.service.listen(&inbox).await;
        if started.elapsed() > STEADY && !matches!(*side.borrow(), Condition::Down(_)) {
            back_off = BackOff::default();
        }
        back_off.sit_out(fault, side, &shared.setup).await;
    }
}
