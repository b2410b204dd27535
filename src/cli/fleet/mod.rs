mod gateway;
mod node;

use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use anyhow::Result;
use nix::unistd::{Gid, Uid, getegid, geteuid, setegid, seteuid};
use serde::de::DeserializeOwned;

use crate::daemon::client;
use crate::daemon::control::Control;
use crate::daemon::fleet::FleetControl;
use crate::os::paths::Paths;

const STEPS: &str = "\
To set up a fleet, on the gateway:
  execgate fleet init gateway.example.com    the name or address that nodes reach it by
  execgate fleet serve                       keep this running
  execgate fleet add build-1                 writes build-1.key; copy it to the node
and on the node:
  execgate fleet join build-1.key

On the gateway, `watch`, `pending`, `approve` and `log` then cover every node.";

/// Set up and manage a gateway and its nodes
///
/// A node decides what its policy covers by itself. The gateway answers the rest, publishes policy
/// and keeps everybody's log. One host needs none of this.
#[derive(clap::Args)]
#[command(after_help = STEPS)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Init(gateway::Init),
    /// On the gateway: run the fleet's NATS server in the foreground
    Serve,
    Add(gateway::Add),
    Join(node::Join),
    Nodes(gateway::Nodes),
    Revoke(gateway::Revoke),
    Leave(node::Leave),
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        client::ensure_operator(paths)?;
        match self.action {
            Action::Init(args) => args.run(paths),
            Action::Serve => gateway::serve(paths),
            Action::Add(args) => args.run(paths),
            Action::Join(args) => args.run(paths),
            Action::Nodes(args) => args.run(paths),
            Action::Revoke(args) => args.run(paths),
            Action::Leave(args) => args.run(paths),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

fn ask_daemon<T: DeserializeOwned>(paths: &Paths, control: FleetControl) -> Result<T> {
    client::start(paths)?;
    client::ask(paths, &Control::Fleet(control))
}

/// The daemon's user, where root acts for a system install.
fn daemon_user(paths: &Paths) -> Option<(Uid, Gid)> {
    let state = paths.state.metadata().ok().filter(|_| paths.system && geteuid().is_root())?;
    Some((state.uid().into(), state.gid().into()))
}

/// What `work` writes in the state folder belongs to the daemon, and follows no link as root.
fn as_daemon<T>(paths: &Paths, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some((user, group)) = daemon_user(paths) else {
        return work();
    };
    let (own_user, own_group) = (geteuid(), getegid());
    setegid(group).and_then(|()| seteuid(user))?;
    let result = work();
    seteuid(own_user).and_then(|()| setegid(own_group))?;
    result
}
