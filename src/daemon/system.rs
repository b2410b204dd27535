//! A system install: the daemon has an account of its own, and serves accounts that it does not
//! trust.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Group, User, geteuid};

use super::Gate;
use crate::os::account::{self, Account};
use crate::os::paths::{self, DAEMON_USER, Paths};
use crate::os::process::Peer;
use crate::policy::Scope;

const APPROVERS: &str = "execgate-approvers";

/// Becomes the daemon's user, with no privilege but that of looking at files as a caller.
pub fn take_account(paths: &mut Paths) -> Result<()> {
    let user = User::from_name(DAEMON_USER)?
        .with_context(|| format!("there is no user {DAEMON_USER}; run `install.sh --system`"))?;
    if geteuid().is_root() {
        account::drop_root_for(&user).context("cannot become the daemon's user")?;
    }
    ensure!(
        geteuid() == user.uid,
        "this host has a system install, and only root or its service starts the daemon"
    );
    account::keep_only_file_identity()
        .context("the daemon needs CAP_SETUID and CAP_SETGID to see files as its callers do")?;
    // The state folder gives new files to the approvers' group.
    umask(Mode::from_bits_truncate(0o027));
    paths.home = user.dir;
    // Every account reads the policy, and a rewritten file keeps its permissions.
    Ok(paths::create_public_file(&paths.saved_rules())?)
}

pub fn ensure_approver(account: &Account) -> Result<()> {
    ensure!(
        is_approver(account),
        "only root and the group {APPROVERS} can see or answer requests or change the gate"
    );
    Ok(())
}

pub fn is_approver(account: &Account) -> bool {
    let is_in = |group: Group| {
        let gid = group.gid.as_raw();
        account.gid == gid || account.groups.contains(&gid)
    };
    account.uid == 0 || Group::from_name(APPROVERS).is_ok_and(|group| group.is_some_and(is_in))
}

pub fn home_of(uid: u32) -> Option<PathBuf> {
    Some(paths::real(&User::from_uid(uid.into()).ok()??.dir))
}

impl Gate {
    /// The account to judge a caller by. `None` on a per-user install, where it is the daemon's.
    pub fn account_of(&self, peer: &Peer, socket: &UnixStream) -> Result<Option<Account>> {
        if self.paths.system {
            return Ok(Some(Account::of_peer(peer, socket)?));
        }
        ensure!(peer.uid == self.sessions.own_uid, "this gate belongs to another user");
        Ok(None)
    }

    /// Fails unless the account being served may start sessions with this scope.
    pub fn ensure_permitted(&self, scope: &Scope) -> Result<()> {
        if !self.paths.system {
            return Ok(());
        }
        // Messages quote the project's rules, which the daemon may have read for their owner.
        if let Some(workspace) = &scope.workspace {
            fs::metadata(workspace.join("."))
                .with_context(|| format!("cannot use {} as the workspace", workspace.display()))?;
        }
        let Some(wanted) = scope.mode else {
            return Ok(());
        };
        let unchosen = Scope { mode: None, ..scope.clone() };
        let mode = &self.policies.current(&unchosen)?.mode;
        ensure!(
            wanted <= mode.value,
            "--mode {wanted} is looser than this host's {} ({})",
            mode.value,
            mode.source
        );
        Ok(())
    }
}
