//! One question to the daemon.

use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::wire::{Reply, Request, frame, place};

/// Long enough to ride out a restart of the daemon.
const RETRY_FOR: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_millis(20);
/// A daemon that is at work on a request says so every second.
const SILENCE: Duration = Duration::from_secs(5);
/// A long command takes longer to analyse.
const SILENCE_PER_BYTE: Duration = Duration::from_micros(30);

/// A question in the making. The daemon wakes and looks at who calls while the shim gathers it.
pub struct Call<'a> {
    state: &'a Path,
    socket: Option<UnixStream>,
    failing_since: Option<Instant>,
}

impl Call<'_> {
    pub fn to(state: &Path) -> Call<'_> {
        Call { state, socket: place::connect(state).ok(), failing_since: None }
    }

    /// `when_unreachable` is called once, before the first retry.
    pub fn ask(mut self, request: &Request, when_unreachable: impl FnOnce()) -> io::Result<Reply> {
        let request = frame::encode(request)?;
        let mut when_unreachable = Some(when_unreachable);
        loop {
            let error = match self.once(&request) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let is_final = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::WouldBlock);
            if let Some(remedy) = when_unreachable.take_if(|_| !is_final) {
                remedy();
            }
            if is_final
                || self.failing_since.get_or_insert_with(Instant::now).elapsed() >= RETRY_FOR
            {
                return Err(error);
            }
            sleep(RETRY_EVERY);
        }
    }

    fn once(&mut self, request: &[u8]) -> io::Result<Reply> {
        let mut socket = self.socket.take().map_or_else(|| place::connect(self.state), Ok)?;
        let silence = SILENCE + SILENCE_PER_BYTE * request.len() as u32;
        socket.set_write_timeout(Some(silence))?;
        socket.write_all(request)?;
        socket.set_read_timeout(Some(silence))?;
        let mut replies = BufReader::with_capacity(1024, socket);
        loop {
            match frame::read(&mut replies)? {
                Reply::Waiting(notice) => {
                    self.failing_since = None;
                    let _ = io::stderr().write_all(notice.as_bytes());
                }
                reply => return Ok(reply),
            }
        }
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
