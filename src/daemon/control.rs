//! What the `execgate` command asks of the daemon.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::sync::broadcast::error::RecvError;

use super::case::{Call, Subject};
use super::pipeline::{Ending, HEARTBEAT};
use super::session::{Kind, Run, Session};
pub use super::shim_folders::Pin;
use super::{Gate, Health, system};
use crate::approval::{Answer, Approver, State, Stored};
use crate::catalog::{Class, Command};
use crate::os::account;
use crate::os::environment::Environment;
use crate::os::process::Peer;
use crate::policy::{Scope, Verdict};
use crate::store::log::Decider;
use crate::wire::{Reply, frame};

pub const UNDER_THE_GATE: &str =
    "nothing under the gate can answer a request or change the gate; use another terminal";

#[derive(Debug, Serialize, Deserialize)]
pub enum Control {
    /// Gives a [`Status`].
    Status,
    /// Gives each open request, then `null`.
    Pending,
    /// Fails unless the caller may change the gate.
    MayOperate,
    /// Gives the request as it now stands.
    Answer {
        id: String,
        answer: Answer,
    },
    /// Attaches an approver. Gives each open request, then each one that opens or closes.
    Watch,
    /// Gives the shim folder for a pin.
    Shims(Pin),
    /// Makes the caller the root of an agent session, and gives the session.
    Run {
        run: Run,
        scope: Scope,
        home: PathBuf,
        env: Vec<u8>,
    },
    /// Gives `null`, then answers a guard's questions.
    Guard,
    Channels(super::channels::ChannelsControl),
    Fleet(super::fleet::FleetControl),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub uptime_seconds: u64,
    pub pending: u32,
    pub approvers: Vec<String>,
    pub sessions: Vec<Scope>,
    pub health: Vec<Health>,
}

struct Terminal;

impl Approver for Terminal {
    fn name(&self) -> String {
        "terminal".to_owned()
    }

    fn is_reachable(&self) -> bool {
        true
    }
}

impl Gate {
    pub fn serve_control(
        self: &Arc<Gate>,
        peer: &Peer,
        json: &[u8],
        socket: &UnixStream,
    ) -> Option<Reply> {
        let answer = serde_json::from_slice(json).map_err(Into::into).and_then(|control| {
            self.authorize(peer, &control)?;
            account::as_daemon(|| self.control(peer, control, socket))
        });
        encode(answer).ok()
    }

    fn control(
        self: &Arc<Gate>,
        peer: &Peer,
        control: Control,
        socket: &UnixStream,
    ) -> Result<Value> {
        Ok(match control {
            Control::Status => to_value(self.status()?)?,
            Control::Pending => to_value(
                self.approvals.pending()?.iter().try_for_each(|request| send(socket, request))?,
            )?,
            Control::MayOperate => Value::Null,
            Control::Answer { id, answer } => to_value(self.approvals.answer(
                &id,
                answer,
                &format!("{} at a terminal", user_name(peer.uid)),
            )?)?,
            Control::Watch => to_value(self.watch(socket)?)?,
            Control::Shims(pin) => to_value(self.shim_folders.provide(pin)?)?,
            Control::Run { run, scope, home, env } => {
                let (root, kind, env) = (peer.process.id, Kind::Run(run), Environment(&env));
                let session =
                    account::as_caller(|| Session::new(root, kind, peer.uid, scope, home, env))?;
                to_value(self.sessions.add(session)?)?
            }
            Control::Guard => {
                let session = self.guarded_by(peer)?;
                send(socket, &())?;
                to_value(account::as_caller(|| self.serve_guard(&session, socket))?)?
            }
            Control::Channels(control) => self.channels.control(self, control)?,
            Control::Fleet(control) => self.fleet.control(self, control)?,
        })
    }

    fn authorize(&self, peer: &Peer, control: &Control) -> Result<()> {
        match control {
            Control::Status | Control::Guard => {}
            Control::Shims(Pin { scope, .. }) | Control::Run { scope, .. } => {
                self.ensure_permitted(scope)?
            }
            _ => account::caller().iter().try_for_each(system::ensure_approver)?,
        }
        if matches!(control, Control::Status | Control::Pending | Control::Guard) {
            return Ok(());
        }
        if let Some(standing) = self.sessions.find(&peer.process) {
            let argv = peer.process.arguments().unwrap_or_default();
            let argv = argv.iter().map(|word| crate::text::from_os(word).into_owned()).collect();
            let subject = Subject::Command(Command::Argv { argv, program: None });
            let (cwd, env) = (peer.process.last_cwd().unwrap_or_default(), Environment(&[]));
            let call = Call {
                session: standing.session,
                subject,
                cwd,
                env,
                process: None,
                can_confine: false,
                patience: None,
            };
            self.refuse(
                &call,
                Class::Danger,
                Ending::new(Verdict::Deny, Decider::Gate, "execgate", UNDER_THE_GATE),
            );
            bail!(UNDER_THE_GATE);
        }
        ensure!(!peer.process.is_gated(), UNDER_THE_GATE);
        Ok(())
    }

    /// An agent's account hears only about the policy and its own sessions.
    fn status(&self) -> Result<Status> {
        let outsider = account::caller().filter(|caller| !system::is_approver(caller));
        let mut health = Vec::new();
        match self.policies.current(&Scope::default()) {
            Ok(policy) => {
                health.extend(policy.stale.iter().map(|error| {
                    broken_policy(format!("{error}; its last good content is in force"))
                }));
                health.extend(self.reviews.health(self, &policy));
            }
            Err(error) => health.push(broken_policy(format!("{error}; commands are refused"))),
        }
        health.extend(self.channels.health().into_iter().chain(self.fleet.health()));
        health.retain(|part| outsider.is_none() || part.name == "policy");
        Ok(Status {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_seconds: self.started.elapsed().as_secs(),
            pending: self.store.count_open_requests()?,
            approvers: self.approvals.reachable(),
            sessions: self
                .sessions
                .all()
                .iter()
                .filter(|session| outsider.as_ref().is_none_or(|caller| caller.uid == session.uid))
                .map(|session| session.scope.clone())
                .collect(),
            health,
        })
    }

    /// Streams requests for as long as the client is there.
    fn watch(&self, socket: &UnixStream) -> Result<()> {
        let mut events = self.approvals.subscribe();
        let terminal = Arc::new(Terminal);
        self.approvals.attach(&terminal);
        let send = |stored: Option<&Stored>| send(socket, &stored);
        let send_open = || {
            let open =
                |request| send(Some(&Stored { request, state: State::Open, answered_by: None }));
            self.approvals.pending()?.into_iter().try_for_each(open)
        };
        // This tells the client that it is attached.
        send(None)?;
        send_open()?;
        self.runtime.block_on(async {
            // Only its readiness is used, so the socket can stay blocking for the writes.
            socket.set_nonblocking(true)?;
            let hang_up = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
            socket.set_nonblocking(false)?;
            loop {
                tokio::select! {
                    _ = hang_up.readable() => return Ok(()),
                    () = tokio::time::sleep(HEARTBEAT) => send(None)?,
                    event = events.recv() => match event {
                        Ok(stored) => send(Some(&stored))?,
                        Err(RecvError::Lagged(_)) => send_open()?,
                        Err(RecvError::Closed) => return Ok(()),
                    },
                }
            }
        })
    }
}

/// Sends one of several answers.
fn send(socket: &UnixStream, answer: &impl Serialize) -> Result<()> {
    Ok(frame::write(socket, &encode(Ok(to_value(answer)?))?)?)
}

fn encode(answer: Result<Value>) -> Result<Reply> {
    Ok(Reply::Control(serde_json::to_vec(&answer.map_err(|error| format!("{error:#}")))?))
}

fn broken_policy(detail: String) -> Health {
    Health {
        name: "policy".to_owned(),
        ok: false,
        detail,
        fix: Some("correct that line; the next command obeys it".to_owned()),
    }
}

fn user_name(uid: u32) -> String {
    nix::unistd::User::from_uid(uid.into())
        .ok()
        .flatten()
        .map_or_else(|| format!("uid {uid}"), |user| user.name)
}
