//! The commands for a fleet's node.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use super::{as_daemon, ask_daemon};
use crate::cli::output::say;
use crate::daemon::client;
use crate::daemon::fleet::FleetControl;
use crate::fleet;
use crate::fleet::credentials::Credentials;
use crate::fleet::registry::Registry;
use crate::os::paths::Paths;
use crate::policy::settings::fleet::FLEET_COPY;
use crate::policy::{Role, edit};
use crate::store::Store;

const HOST_KEY: &str = "tools.exec.host";
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);

/// Make this host a node, with the file from `fleet add`
#[derive(clap::Args)]
pub struct Join {
    /// The file, or `-` for standard input
    file: PathBuf,
}

/// On a node: become a lone host again
#[derive(clap::Args)]
pub struct Leave {
    /// Leave although some records have not reached the gateway
    #[arg(long)]
    force: bool,
}

impl Join {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let text = if self.file == Path::new("-") {
            io::read_to_string(io::stdin())
        } else {
            fs::read_to_string(&self.file)
        };
        let credentials = text
            .map_err(Into::into)
            .and_then(|text| Credentials::parse(&text))
            .with_context(|| format!("cannot use {}", self.file.display()))?;
        let folder = fleet::folder(paths);
        ensure!(
            Registry::load(&folder)?.is_none(),
            "this host is a gateway; run `fleet join` on the node"
        );
        ensure!(
            Credentials::load(&folder)?.is_none_or(|old| old.gateway == credentials.gateway),
            "this host is a node of another fleet; first run `execgate fleet leave`"
        );
        edit::update(&paths.config_file(), Role::User, |config| {
            as_daemon(paths, || credentials.save(&folder))?;
            edit::set(config, HOST_KEY, "node")
        })?;
        let node = &credentials.node;
        wait_until(|| ask_daemon(paths, FleetControl::Contact)).with_context(|| {
            format!("this host is now node {node} and keeps trying, but has no contact yet")
        })?;
        Ok(say!(
            "This host is node {node}. The fleet's policy is in force, and misses go to the gateway."
        )?)
    }
}

impl Leave {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let folder = fleet::folder(paths);
        ensure!(Registry::load(&folder)?.is_none(), "this host is a gateway, not a node");
        if !self.force {
            client::start(paths)?;
            wait_until(|| ensure_shipped(paths))?;
        }
        edit::update(&paths.config_file(), Role::User, |config| edit::unset(config, HOST_KEY))?;
        ask_daemon::<()>(paths, FleetControl::Left)?;
        as_daemon(paths, || {
            for removed in
                [fs::remove_dir_all(&folder), fs::remove_file(paths.state.join(FLEET_COPY))]
            {
                removed.or_else(|error| {
                    if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
                })?;
            }
            Ok(())
        })?;
        Ok(say!(
            "This host is on its own. On the gateway, `execgate fleet revoke` retires its key."
        )?)
    }
}

fn ensure_shipped(paths: &Paths) -> Result<()> {
    let store = as_daemon(paths, || Store::open_to_read(&paths.database()))?;
    let unshipped = store.map_or(Ok(0), |store| store.unshipped())?;
    ensure!(
        unshipped == 0,
        "the gateway lacks {unshipped} of this host's records; wait for contact, or add --force"
    );
    Ok(())
}

fn wait_until(done: impl Fn() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE && done().is_err() {
        std::thread::sleep(POLL);
    }
    done()
}
