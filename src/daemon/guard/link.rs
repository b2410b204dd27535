//! The supervisor's connections to the daemon.

use std::io::{self, BufReader, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;

use super::{Answer, Question};
use crate::daemon::client::Conversation;
use crate::daemon::control::Control;
use crate::os::paths::Paths;
use crate::wire::frame;

/// Long enough to ride out a restart of the daemon.
const RETRY_FOR: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(20);
const MAX_IDLE: usize = 4;

pub struct Link {
    paths: Paths,
    idle: Mutex<Vec<BufReader<UnixStream>>>,
}

impl Link {
    pub fn to(paths: &Paths) -> Link {
        Link { paths: paths.clone(), idle: Mutex::default() }
    }

    /// Whether the daemon is there. It costs no round trip: an idle connection has nothing to
    /// read until its other end closes.
    pub fn is_up(&self) -> bool {
        let is_open = |connection: &BufReader<UnixStream>| {
            let socket = PollFd::new(connection.get_ref().as_fd(), PollFlags::POLLIN);
            poll(&mut [socket], PollTimeout::ZERO) == Ok(0)
        };
        let mut idle = self.idle.lock();
        while idle.pop_if(|last| !is_open(last)).is_some() {}
        let has_one = !idle.is_empty();
        drop(idle);
        has_one || self.connect().map(|new| self.keep(new)).is_ok()
    }

    /// The final answer. `waiting` gets each notice, and says whether the exec still waits.
    pub fn ask(
        &self,
        question: &Question,
        mut waiting: impl FnMut(&str) -> bool,
    ) -> Result<Answer> {
        let mut failing_since = None;
        loop {
            let answer = self.ask_once(question, |notice| {
                failing_since = None;
                waiting(notice)
            });
            let Err(error) = answer else {
                return answer;
            };
            let cause = match error.downcast_ref::<io::Error>() {
                None => return Err(error),
                Some(cause) if cause.kind() == ErrorKind::InvalidData => return Err(error),
                Some(cause) => cause,
            };
            let is_silent = cause.kind() == ErrorKind::WouldBlock;
            if is_silent || failing_since.get_or_insert_with(Instant::now).elapsed() >= RETRY_FOR {
                return Err(anyhow!(
                    "the daemon in {} is unreachable ({cause})\n\
                     Ask the operator to run `execgate daemon start`, then try again.",
                    self.paths.state.display()
                ));
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }

    fn ask_once(
        &self,
        question: &Question,
        mut waiting: impl FnMut(&str) -> bool,
    ) -> Result<Answer> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        frame::write(connection.get_ref(), question)?;
        loop {
            match frame::read(&mut connection)? {
                Answer::Waiting(notice) => frame::write(connection.get_ref(), &waiting(&notice))?,
                answer => {
                    self.keep(connection);
                    return Ok(answer);
                }
            }
        }
    }

    fn connect(&self) -> Result<BufReader<UnixStream>> {
        let mut conversation = Conversation::open(&self.paths, &Control::Guard)?;
        conversation.answer::<()>()?;
        Ok(conversation.into_stream())
    }

    fn keep(&self, connection: BufReader<UnixStream>) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
    }
}
