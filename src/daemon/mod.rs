//! The daemon: its socket, the agent sessions, and the path from a command to a decision.

pub mod case;
pub mod channels;
pub mod client;
pub mod confine;
pub mod control;
mod exec;
pub mod fleet;
pub mod guard;
mod hook;
mod operator_hooks;
mod pipeline;
mod refusal;
mod review;
mod server;
pub mod session;
mod sessions;
mod settle;
mod shell_call;
mod shim_folders;
mod system;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use pipeline::NOT_ON_PATH;
pub use server::{is_running, run};

use crate::approval::Approvals;
use crate::os::paths::Paths;
use crate::policy::Loader;
use crate::store::Store;

/// The stack that a thread needs to analyse the most deeply nested command.
pub const ANALYSIS_STACK: usize = 16 << 20;
const TIDY_EVERY: Duration = Duration::from_secs(1);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(60 * 60);

/// Everything that the daemon's threads share.
pub struct Gate {
    paths: Paths,
    host: String,
    started: Instant,
    site: case::Site,
    policies: Loader,
    store: Arc<Store>,
    approvals: Arc<Approvals>,
    sessions: sessions::Sessions,
    shim_folders: shim_folders::ShimFolders,
    reviews: review::Reviews,
    channels: channels::Channels,
    fleet: fleet::Fleet,
    hooks: hook::Hooks,
    /// For everything that waits on a network or a person. An allowed command never enters it.
    runtime: tokio::runtime::Runtime,
}

/// One line of `status` about a part that can fail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    pub fix: Option<String>,
}

impl Gate {
    fn open(paths: Paths) -> Result<Arc<Gate>> {
        let store = Arc::new(Store::open(&paths.database())?);
        let gate = Arc::new(Gate {
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            started: Instant::now(),
            site: case::Site::new(&paths),
            policies: Loader::new(&paths),
            approvals: Arc::new(Approvals::new(store.clone(), paths.saved_rules())),
            sessions: sessions::Sessions::restore(store.clone(), &paths)?,
            shim_folders: shim_folders::ShimFolders::restore(&paths)?,
            reviews: Default::default(),
            channels: Default::default(),
            fleet: Default::default(),
            hooks: Default::default(),
            runtime: tokio::runtime::Builder::new_multi_thread()
                .worker_threads(2)
                .thread_stack_size(ANALYSIS_STACK)
                .enable_all()
                .build()?,
            store,
            paths,
        });
        gate.tick();
        Ok(gate)
    }

    /// Does the work that no request sets off. Never returns.
    fn keep_house(self: &Arc<Gate>) {
        let gate = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(TIDY_EVERY);
            loop {
                if let Err(error) = gate.clean_up() {
                    tracing::warn!("cannot clean up the database: {error:#}");
                }
                std::thread::sleep(CLEAN_UP_EVERY);
            }
        });
        loop {
            std::thread::sleep(TIDY_EVERY);
            self.tick();
            if let Err(error) = self.approvals.expire().and(self.sessions.forget_ended()) {
                tracing::warn!("cannot tidy the database: {error}");
            }
            self.shim_folders.refresh();
        }
    }

    fn clean_up(&self) -> Result<()> {
        self.approvals.forget_old_requests()?;
        let policy = self.policies.current(&Default::default())?;
        self.store.tidy_log(&policy.file().log, crate::store::now(), self.store.shipped_through()?)
    }

    /// Brings the chat channels and the fleet into line with the policy. This also keeps the
    /// policy's last good content up to date while no command comes.
    fn tick(self: &Arc<Gate>) {
        if let Ok(policy) = self.policies.current(&Default::default()) {
            self.channels.follow(self, &policy);
            self.fleet.follow(self, &policy);
        }
    }
}
