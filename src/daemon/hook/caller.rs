//! Who calls the hook, and the session and workspace that its calls belong to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::memory::Conversation;
use crate::agents::Agent;
use crate::agents::event::Event;
use crate::daemon::Gate;
use crate::daemon::session::{Kind, Session};
use crate::daemon::sessions::is_go_between;
use crate::os::environment::Environment;
use crate::os::paths::{real, workspace_of};
use crate::os::process::{Peer, Process};
use crate::policy::Scope;

pub fn caller_of(peer: &Peer) -> Process {
    let mut above = peer.process.lineage().skip(1);
    let caller = above.find(|process| !is_go_between(process));
    caller.unwrap_or_else(|| peer.process.clone())
}

impl Gate {
    pub(super) fn conversation(
        &self,
        peer: &Peer,
        caller: &Process,
        agent: Agent,
        event: &Event,
        env: Environment,
    ) -> Result<Conversation> {
        let key = (agent, event.session_id.clone().unwrap_or_default());
        if let Some(known) = self.hooks.conversation(caller.id, &key) {
            return Ok(known);
        }
        let _turn = self.hooks.founding.lock();
        let is_agent = Agent::of_process(caller) == Some(agent);
        let project = event.project(agent, env).filter(|folder| folder.is_absolute());
        let scope_in = |home: &Path| Scope {
            agent: Some(agent.name().to_owned()),
            workspace: project.as_ref().and_then(|folder| workspace_of(&real(folder), home)),
            mode: None,
        };
        let (base, is_pinned) = match (self.sessions.find(caller), caller.shim_folder()) {
            (Some(standing), folder) => {
                let is_pinned = folder.is_some() || matches!(standing.session.kind, Kind::Run(_));
                (standing.session, is_pinned)
            }
            (None, Some(folder)) => (self.sessions.identify(peer, &folder)?.session, true),
            (None, None) => {
                let home = self.home_of(peer.uid);
                // A script that tries the hook is not under the gate, and may answer requests.
                let kind = if is_agent { Kind::Agent } else { Kind::Caller("hook".into()) };
                let scope = scope_in(&home);
                let session = Session::new(caller.id, kind, peer.uid, scope, home.clone(), env)?;
                (self.restored_or_added(session)?, false)
            }
        };
        let own = scope_in(&base.home);
        let mut scope = if is_pinned { base.scope.clone() } else { own.clone() };
        scope.workspace = match event.member.is_some() && has_default_workspace(&base) {
            true => own.workspace,
            false => scope.workspace.or(own.workspace),
        };
        let chosen = scope.agent.filter(|name| *name != caller.name);
        let family = chosen.unwrap_or_else(|| agent.name().to_owned());
        scope.agent = Some(event.member.iter().fold(family, |family, id| format!("{family}/{id}")));
        let session = Arc::new(base.variant(scope, env));
        let conversation = Conversation { session, is_agent };
        self.hooks.remember(caller.id, key, conversation.clone());
        Ok(conversation)
    }

    /// An approval is bound to a session, and outlives the daemon.
    fn restored_or_added(&self, session: Session) -> Result<Arc<Session>> {
        let mut known = self.sessions.all().into_iter();
        match known.find(|known| known.root == session.root && known.kind == session.kind) {
            Some(known) => Ok(known),
            None => self.sessions.add(session),
        }
    }

    fn home_of(&self, uid: u32) -> PathBuf {
        let other = (uid != self.sessions.own_uid).then(|| crate::daemon::system::home_of(uid));
        other.flatten().unwrap_or_else(|| self.paths.home.clone())
    }
}

/// A gateway's agents each have a workspace, which the folder it was started in does not replace.
fn has_default_workspace(session: &Session) -> bool {
    let started_in = || Process::get(session.root.pid)?.last_cwd();
    matches!(session.kind, Kind::Run(_))
        && started_in()
            .is_ok_and(|folder| workspace_of(&folder, &session.home) == session.scope.workspace)
}
