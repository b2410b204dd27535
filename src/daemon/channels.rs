//! The daemon's side of the channels: it runs those that the policy names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::to_value;

use super::{Gate, Health};
use crate::approval::{self, Request, State};
use crate::catalog::Class;
use crate::channels::{Channel, Fault, Host, Kind, Report, Setup};
use crate::policy::Policy;

const TEST_EXPIRY: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Channels {
    running: Mutex<BTreeMap<Kind, Running>>,
}

struct Running {
    setup: Result<Setup, Fault>,
    channel: Result<Arc<Channel>, Fault>,
}

/// What an operator's command can ask.
#[derive(Debug, Serialize, Deserialize)]
pub enum ChannelsControl {
    /// Obeys the settings now, not within the second.
    Reload,
    /// Opens a request that runs nothing, and gives its id.
    Test,
    /// Gives a request's [`Progress`] in one channel.
    Progress { kind: Kind, id: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Progress {
    Unsent,
    Failed(Health),
    Shown,
    Expired,
    Answered(String),
}

impl Channels {
    /// Starts, stops or restarts what the policy names. A changed token counts too.
    pub fn follow(&self, gate: &Gate, policy: &Policy) {
        let mut running = self.running.lock();
        for kind in Kind::ALL {
            let wanted = Setup::load(kind, &policy.file().channels, &gate.paths);
            if running.get(&kind).map(|running| &running.setup) == wanted.as_ref() {
                continue;
            }
            // The old one goes last, so that there is no moment without an approver.
            match wanted {
                Some(setup) => running.insert(kind, Running::start(setup, gate)),
                None => running.remove(&kind),
            };
        }
    }

    pub fn health(&self) -> Vec<Health> {
        self.running.lock().iter().map(|(kind, running)| health(*kind, running.report())).collect()
    }

    pub fn control(&self, gate: &Gate, control: ChannelsControl) -> Result<serde_json::Value> {
        gate.refresh_channels();
        Ok(match control {
            ChannelsControl::Reload => serde_json::Value::Null,
            ChannelsControl::Test => {
                let request = test_request(gate)?;
                gate.approvals.raise(request.clone())?;
                request.id.into()
            }
            ChannelsControl::Progress { kind, id } => to_value(self.progress(gate, kind, &id)?)?,
        })
    }

    fn progress(&self, gate: &Gate, kind: Kind, id: &str) -> Result<Progress> {
        let stored = gate.approvals.find(id)?;
        let running = self.running.lock();
        let Some(running) = running.get(&kind) else {
            anyhow::bail!("{kind} is not set up; see `execgate channels add {kind}`");
        };
        let report = running.report();
        Ok(match stored.state {
            State::Open if running.channel.as_ref().is_ok_and(|channel| channel.shows(id)) => {
                Progress::Shown
            }
            State::Open if report.is_reachable => Progress::Unsent,
            State::Open => Progress::Failed(health(kind, report)),
            State::Expired => Progress::Expired,
            _ => Progress::Answered(stored.outcome()),
        })
    }
}

impl Gate {
    /// For a command that is about to ask who can answer: an edit holds from the next command.
    pub fn refresh_channels(&self) {
        if let Ok(policy) = self.policies.current(&Default::default()) {
            self.channels.follow(self, &policy);
        }
    }
}

impl Running {
    fn start(setup: Result<Setup, Fault>, gate: &Gate) -> Running {
        let host = Host {
            approvals: gate.approvals.clone(),
            store: gate.store.clone(),
            state: gate.paths.state.clone(),
            runtime: gate.runtime.handle().clone(),
        };
        Running { channel: setup.clone().and_then(|setup| Channel::start(setup, host)), setup }
    }

    fn report(&self) -> Report {
        match &self.channel {
            Ok(channel) => channel.report(),
            Err(fault) => {
                Report { is_reachable: false, is_connected: false, fault: Some(fault.clone()) }
            }
        }
    }
}

fn health(kind: Kind, report: Report) -> Health {
    let state = match (report.is_reachable, report.is_connected) {
        (false, _) => "down",
        (true, false) => "connecting",
        (true, true) => "connected",
    };
    Health {
        name: kind.to_string(),
        ok: report.fault.is_none(),
        detail: report.fault.as_ref().map_or(state.to_owned(), |fault| format!("{state}: {fault}")),
        fix: report.fault.and_then(|fault| fault.fix),
    }
}

/// No command has its binding, so an approval of it can run nothing.
fn test_request(gate: &Gate) -> Result<Request> {
    let (id, created) = (approval::new_id()?, jiff::Timestamp::now());
    Ok(Request {
        binding: format!("test {id}"),
        id,
        created,
        expires: created.saturating_add(TEST_EXPIRY)?,
        host: gate.host.clone(),
        uid: nix::unistd::getuid().as_raw(),
        agent: "execgate".to_owned(),
        session: String::new(),
        cwd: "/".to_owned(),
        command: "echo 'a test of execgate'".to_owned(),
        class: Class::Read,
        effects: Vec::new(),
        reason: "this is a test; nothing runs, whatever you answer".to_owned(),
        source: "execgate channels test".to_owned(),
        review: None,
        always: Vec::new(),
    })
}
