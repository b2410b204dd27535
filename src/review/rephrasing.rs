//! An agent that asks often enough would in the end find words that a model allows.

use rustc_hash::FxHashSet;

use super::NOT_REVIEWED;
use crate::store::requests::{State, Stored};

/// How long a refusal counts.
pub const MEMORY: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);
const MAX_SIMILAR: usize = 3;
const MAX_REFUSED: usize = 8;
/// These say nothing about what a command is for.
const FILLER: &[&str] = &["cd", "http", "https", "echo", "head", "tail", "dev", "null", "true"];

/// Why `command` must go straight to a person, given its session's recent unapproved requests.
pub fn objection(command: &str, unapproved: &[Stored]) -> Option<String> {
    let is_judgement = |reason: &String| !reason.starts_with(NOT_REVIEWED);
    let refused = unapproved.iter().filter(|stored| {
        stored.state == State::Denied || stored.request.review.as_ref().is_some_and(is_judgement)
    });
    let (own, mut similar, mut count) = (words(command), Vec::new(), 0);
    for Stored { request, state, .. } in refused {
        let theirs = words(&request.command);
        let shared = own.intersection(&theirs).count();
        if *state == State::Denied && shared > 0 && shared == theirs.len() {
            return Some(format!("a person denied this in request {}", request.id));
        }
        if shared > 0 && 2 * shared >= own.len().min(theirs.len()) {
            similar.push(request.id.as_str());
        }
        count += 1;
    }
    if similar.len() >= MAX_SIMILAR {
        let requests = similar[..MAX_SIMILAR].join(", ");
        return Some(format!("the agent keeps rephrasing a refused command (requests {requests})"));
    }
    (count >= MAX_REFUSED)
        .then(|| format!("{count} of this agent's commands were refused in {MEMORY:#}"))
}

/// Programs, subcommands, hosts and file names, whatever the quoting and the options.
fn words(command: &str) -> FxHashSet<String> {
    let command = command.replace(['"', '\'', '\\'], "").to_lowercase();
    // Many agents start every command by changing to the same folder.
    let after_cd = command.strip_prefix("cd ").and_then(|rest| rest.split_once("&&"));
    after_cd
        .map_or(command.as_str(), |(_, rest)| rest)
        .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
        .filter(|word| !word.starts_with('-') && word.contains(char::is_alphanumeric))
        .filter(|word| !FILLER.contains(word) && !matches!(*word, "1" | "2"))
        .map(str::to_owned)
        .collect()
}
