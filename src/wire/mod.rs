//! The messages on the daemon's socket, and where that socket is.
//!
//! The shim compiles this module by itself, so it uses nothing else in the crate.

pub mod frame;
pub mod place;

use borsh::{BorshDeserialize, BorshSerialize};

/// The exit status of a refused command.
pub const REFUSED: u8 = 77;
/// The exit status of a command whose request is still open.
pub const STILL_WAITING: u8 = 75;
pub const NOT_FOUND: u8 = 127;
/// The exit status with which a hook blocks a tool call in every agent.
pub const HOOK_BLOCKS: u8 = 2;

pub type Bytes = Vec<u8>;

#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Request {
    Exec(Exec),
    Hook(Hook),
    /// An operator's request, as JSON.
    Control(Bytes),
}

/// A program that waits to start.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Exec {
    /// The real binary.
    pub program: Bytes,
    pub argv: Vec<Bytes>,
    /// Empty if the folder was deleted.
    pub cwd: Bytes,
    /// `NAME=value` entries, each ended by a NUL.
    pub env: Bytes,
    /// The shim folder that led to this gate, or empty.
    pub folder: Bytes,
    pub stdin_is_terminal: bool,
    /// Children from before the exec must not pass for children of the approved command.
    pub has_children: bool,
    /// Sent by `execgate escalate`: the command asks to run without confinement.
    pub escalated: bool,
}

#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Hook {
    pub agent: String,
    /// The agent's JSON, unparsed.
    pub event: Bytes,
    pub env: Bytes,
}

#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Reply {
    /// The answer is still to come. The text, if any, is for standard error.
    Waiting(String),
    Run(Launch),
    Exit {
        status: u8,
        stdout: String,
        stderr: String,
    },
    /// The answer to [`Request::Control`], as JSON.
    Control(Bytes),
    /// The arguments of confinement's launcher, which the shim can be without an exec.
    Confine(Vec<Bytes>),
}

/// How the exec differs from the one that was asked for.
#[derive(Debug, Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Launch {
    pub program: Option<Bytes>,
    pub argv: Option<Vec<Bytes>>,
    pub env: Option<Bytes>,
}

impl Reply {
    /// An exit with one message on standard error.
    pub fn failure(status: u8, message: impl std::fmt::Display) -> Reply {
        Reply::Exit { status, stdout: String::new(), stderr: format!("execgate: {message}\n") }
    }
}
