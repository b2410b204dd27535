//! The daemon's answers to a supervisor.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Answer, Question};
use crate::daemon::Gate;
use crate::daemon::pipeline::Waiter;
use crate::daemon::session::Session;
use crate::daemon::sessions::Standing;
use crate::os::process::{Peer, Process};
use crate::store::log::Approved;
use crate::wire::frame;

struct Supervisor<'a>(BufReader<&'a UnixStream>);

impl Waiter for Supervisor<'_> {
    fn tell(&mut self, notice: &str) -> bool {
        frame::write(*self.0.get_ref(), &Answer::Waiting(notice.to_owned()))
            .and_then(|()| frame::read(&mut self.0))
            .unwrap_or(false)
    }
}

impl Gate {
    /// The session that `peer` guards.
    pub fn guarded_by(&self, peer: &Peer) -> Result<Arc<Session>> {
        let standing = self.sessions.find(&peer.process);
        (standing.map(|standing| standing.session))
            .filter(|session| session.root == peer.process.id && session.is_guarded())
            .context("the daemon does not know this agent session; start the agent again")
    }

    /// Answers questions until the supervisor hangs up.
    pub fn serve_guard(&self, session: &Arc<Session>, socket: &UnixStream) -> Result<()> {
        socket.set_read_timeout(None)?;
        let mut supervisor = Supervisor(BufReader::new(socket));
        loop {
            let question = frame::read(&mut supervisor.0)?;
            let answer = (self.answer_guard(session, &question, &mut supervisor))
                .unwrap_or_else(|error| Answer::Refused(format!("nothing was run: {error:#}")));
            frame::write(socket, &answer)?;
        }
    }

    fn answer_guard(
        &self,
        session: &Arc<Session>,
        question: &Question,
        waiter: &mut dyn Waiter,
    ) -> Result<Answer> {
        let (process, exec) = (Process::get(question.pid)?, &question.exec);
        let promises = &self.sessions.promises;
        ensure!(
            (process.ancestors()?.iter()).any(|above| above.id == session.root),
            "the process is not below this guard"
        );
        if let Some(since) = question.approved_since {
            let process = process.id;
            self.sessions.confirm(Approved { process, since }, session);
        }
        if let Some(covers_children) = promises.redeem(process.id, exec) {
            return Ok(Answer::Run { covers_children });
        }
        if question.is_shim {
            let covers_children = false;
            return Ok(Answer::Run { covers_children });
        }
        // The guard cannot send a repeated exec on to the next program of that name.
        self.sessions.forget_exec(process.id);
        promises.take_grant(process.id);
        let standing =
            Standing { session: session.clone(), is_approved: question.approved_since.is_some() };
        let decided = self.decide_exec(&process, standing, exec, false, waiter);
        let covers_children = promises.take_grant(process.id);
        Ok(match decided? {
            Ok(_) => Answer::Run { covers_children },
            Err(refusal) => Answer::Refused(refusal.message),
        })
    }
}
