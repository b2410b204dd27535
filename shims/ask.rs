//! One question to the daemon.

use std::io::{self, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::{sleep, yield_now};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::wire::{Reply, Request, frame, place};

/// Long enough to ride out a restart of the daemon.
const RETRY_FOR: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(20);
/// A daemon that is at work on a request says so every second.
const SILENCE: Duration = Duration::from_secs(5);
const USUAL_ANSWER: Duration = Duration::from_micros(500);
/// A long command takes longer to analyse.
const SILENCE_PER_BYTE: Duration = Duration::from_micros(30);

/// `when_unreachable` is called once, before the first retry.
pub fn daemon(
    state: &Path,
    request: &Request,
    when_unreachable: impl FnOnce(),
) -> io::Result<Reply> {
    let request = frame::encode(request)?;
    let mut when_unreachable = Some(when_unreachable);
    let mut failing_since = None;
    loop {
        let error = match once(state, &request, &mut failing_since) {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let is_final = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::WouldBlock);
        if let Some(remedy) = when_unreachable.take_if(|_| !is_final) {
            remedy();
        }
        if is_final || failing_since.get_or_insert_with(Instant::now).elapsed() >= RETRY_FOR {
            return Err(error);
        }
        sleep(RETRY_EVERY);
    }
}

fn once(state: &Path, request: &[u8], failing_since: &mut Option<Instant>) -> io::Result<Reply> {
    let mut socket = place::connect(state)?;
    let silence = SILENCE + SILENCE_PER_BYTE * request.len() as u32;
    socket.set_write_timeout(Some(silence))?;
    socket.set_read_timeout(Some(silence))?;
    socket.write_all(request)?;
    stay_awake(&socket);
    let mut replies = BufReader::with_capacity(1024, socket);
    loop {
        match frame::read(&mut replies)? {
            Reply::Waiting(notice) => {
                *failing_since = None;
                let _ = io::stderr().write_all(notice.as_bytes());
            }
            reply => return Ok(reply),
        }
    }
}

/// Most answers come sooner than an idle processor wakes up again, so the first moments are spent
/// looking. Each look first gives way to the daemon, which may be on this same processor.
fn stay_awake(socket: &UnixStream) {
    let started = Instant::now();
    let mut socket = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
    while started.elapsed() < USUAL_ANSWER && poll(&mut socket, PollTimeout::ZERO) == Ok(0) {
        yield_now();
    }
}

pub fn no_answer(state: &Path, error: &io::Error) -> String {
    let socket = state.join(place::SOCKET);
    let socket = socket.display();
    let cause = match error.kind() {
        ErrorKind::InvalidData => return format!("nothing was run: {error}"),
        ErrorKind::WouldBlock => "it does not answer".to_owned(),
        _ => error.to_string(),
    };
    format!(
        "nothing was run: the daemon at {socket} is unreachable ({cause})\n\
         Ask the operator to run `execgate daemon start`, then try again."
    )
}
