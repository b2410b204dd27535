//! What Codex tells only in its transcript: where a conversation began, and its sandbox.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::Value;

const LONGEST_FIRST_LINE: u64 = 1 << 20;
/// The current turn's settings are looked for this far from the end, in growing steps.
const TAILS: [u64; 3] = [256 << 10, 4 << 20, 64 << 20];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sandbox {
    /// Commands have no network and write at most the workspace.
    Closed,
    Off,
    /// Another kind, or it is not known.
    Other,
}

pub fn first_cwd(transcript: &Path) -> Option<PathBuf> {
    let mut line = Vec::new();
    let mut start = BufReader::new(open(transcript)?.take(LONGEST_FIRST_LINE));
    start.read_until(b'\n', &mut line).ok()?;
    Some(payload(&line, "session_meta")?["cwd"].as_str()?.into())
}

/// The sandbox that a command gets in the current turn unless it asks for more.
pub fn sandbox(transcript: Option<&Path>) -> Sandbox {
    let turn = |length| last_turn(transcript?, length);
    let turn = TAILS.into_iter().find_map(turn).unwrap_or_default();
    let policy = &turn["sandbox_policy"];
    match policy["type"].as_str() {
        Some("workspace-write" | "read-only") if policy["network_access"] != true => {
            Sandbox::Closed
        }
        Some("danger-full-access") => Sandbox::Off,
        _ => Sandbox::Other,
    }
}

fn last_turn(transcript: &Path, length: u64) -> Option<Value> {
    let (mut file, mut tail) = (open(transcript)?, Vec::new());
    let start = file.metadata().ok()?.len().saturating_sub(length);
    file.seek(SeekFrom::Start(start)).ok()?;
    file.take(length).read_to_end(&mut tail).ok()?;
    let mut lines = tail.rsplit(|&byte| byte == b'\n');
    lines.find_map(|line| payload(line, "turn_context"))
}

fn payload(line: &[u8], kind: &str) -> Option<Value> {
    let line = str::from_utf8(line).ok().filter(|line| line.contains(kind))?;
    let mut entry: Value = serde_json::from_str(line).ok()?;
    (entry["type"] == kind).then(|| entry["payload"].take())
}

fn open(transcript: &Path) -> Option<File> {
    transcript.is_file().then(|| File::open(transcript).ok())?
}
