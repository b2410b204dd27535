//! The shim as an agent's pre-tool hook. Every failure blocks the tool call.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::wire::{Bytes, HOOK_BLOCKS, Hook, Reply, Request, frame, place};
use crate::{ask, entry, real};

pub fn relay(arguments: &[Bytes]) -> Reply {
    let (agent, pinned) = match arguments {
        [agent] => (agent, None),
        [agent, flag, state] if flag == b"--state" => (agent, Some(Path::new(real::os(state)))),
        _ => return Reply::failure(HOOK_BLOCKS, "usage: execgate-shim hook AGENT [--state DIR]"),
    };
    let state = entry::state_folder(pinned);
    let call = ask::Call::to(&state);
    let mut event = Vec::with_capacity(4096);
    if let Err(error) = io::stdin().take(frame::MAX_BODY as u64).read_to_end(&mut event) {
        return Reply::failure(HOOK_BLOCKS, format_args!("cannot read the hook's input: {error}"));
    }
    let agent = String::from_utf8_lossy(agent).into_owned();
    let request = Request::Hook(Hook { agent, event, env: entry::environment() });
    match call.ask(&request, || start_daemon(&state)) {
        Ok(Reply::Exit { status, stdout, stderr }) => {
            let status = if status == 0 { 0 } else { HOOK_BLOCKS };
            Reply::Exit { status, stdout, stderr }
        }
        Ok(_) => Reply::failure(HOOK_BLOCKS, "the daemon's reply is not one for a hook"),
        Err(error) => Reply::failure(HOOK_BLOCKS, ask::no_answer(&state, &error)),
    }
}

/// If this fails, so does the next connection, which is reported.
fn start_daemon(state: &Path) {
    let (None, Ok(shim)) = (place::system_state(), std::env::current_exe()) else {
        return;
    };
    let _ = Command::new(shim.with_file_name("execgate"))
        .args(["daemon", "start", "--state"])
        .arg(state)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status();
}
