//! What an agent is told: what was refused, why, and what it can do instead.

use super::case::Call;
use crate::approval::RETRY_WINDOW;
use crate::policy::Verdict;
use crate::store::log::{Decider, Record};
use crate::text::visible_line;
use crate::wire::{self, Reply};

const LONGEST_COMMAND: usize = 120;

#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: u8,
    pub message: String,
    /// The request that is still open, if one is.
    pub request: Option<String>,
    /// Why a person has to decide, if that is all that stands in the way.
    pub question: Option<String>,
}

impl Refusal {
    pub fn of(record: &Record) -> Refusal {
        let (command, reason, source) = (
            shortened(&record.command),
            visible_line(&record.reason),
            visible_line(&record.source),
        );
        let question = (record.verdict == Verdict::Ask).then(|| format!("{reason} ({source})"));
        if let (Verdict::Ask, Some(id)) = (record.verdict, &record.request) {
            let message = format!(
                "held for approval, not run: {command}\n\
                 Why: {reason} ({source}).\n\
                 Ask the operator to run `execgate approve {id}`, then repeat the same command within {} minutes.",
                RETRY_WINDOW.as_secs() / 60
            );
            return Refusal {
                status: wire::STILL_WAITING,
                message,
                request: Some(id.clone()),
                question,
            };
        }
        let advice = match record.decider {
            Decider::Policy | Decider::Hook => {
                "Do not work around this. Do the task without it, or ask the operator to change the policy."
            }
            Decider::Person | Decider::Reviewer => {
                "Do not retry or rephrase it. Take another approach, or ask the operator what they want."
            }
            Decider::Fallback => {
                "Tell the operator that it needs their approval, then run it again."
            }
            Decider::Gate => "Run it again once the cause is gone, or tell the operator.",
        };
        Refusal {
            question,
            ..Refusal::refused(format!("refused: {command}\nWhy: {reason} ({source}).\n{advice}"))
        }
    }

    pub fn unrecorded(record: &Record, error: &rusqlite::Error) -> Refusal {
        Refusal::refused(format!(
            "refused: {}\nWhy: the audit log cannot be written: {error}.\nTell the operator; nothing runs without a record.",
            shortened(&record.command)
        ))
    }

    pub fn not_found(program: &str, call: &Call) -> Refusal {
        let path = std::env::join_paths(call.env.real_path()).unwrap_or_default();
        let message = format!(
            "{}: command not found on the gated PATH ({})\n\
             This is not a refusal. If it is installed elsewhere, the operator can add its folder to `tools.exec.path`.",
            shortened(program),
            visible_line(&path.to_string_lossy())
        );
        Refusal { status: wire::NOT_FOUND, message, request: None, question: None }
    }

    pub fn refused(message: String) -> Refusal {
        Refusal { status: wire::REFUSED, message, request: None, question: None }
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Reply {
        Reply::failure(refusal.status, refusal.message)
    }
}

fn shortened(command: &str) -> String {
    let start = &command[..command.floor_char_boundary(LONGEST_COMMAND)];
    format!("{}{}", visible_line(start), if start.len() < command.len() { "…" } else { "" })
}
