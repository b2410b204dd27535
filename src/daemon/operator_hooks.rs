//! The operator's own programs, which see each command as JSON and can veto it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Gate;
use super::case::Case;
use super::pipeline::{Ending, Waiter};
use crate::policy::Verdict;
use crate::policy::file::CommandLine;
use crate::store::log::Decider;
use crate::text;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_REASON: u64 = 500;

impl Gate {
    /// The first veto. A hook that fails in any way vetoes.
    pub fn ask_operator_hooks(&self, case: &Case, waiter: &mut dyn Waiter) -> Option<Ending> {
        case.policy.hooks().find_map(|hook| {
            let run = async {
                let timed = tokio::time::timeout(
                    TIME_LIMIT,
                    self.run_hook(&hook.value, self.describe(case)),
                )
                .await;
                timed.with_context(|| {
                    format!("it took longer than {} seconds", TIME_LIMIT.as_secs())
                })?
            };
            let veto = self
                .while_waiting(waiter, run)
                .unwrap_or_else(|| bail!("the agent stopped waiting"))
                .err()?;
            let reason = format!("the hook {} vetoed it: {}", hook.value.program.display(), veto);
            Some(Ending::new(Verdict::Deny, Decider::Hook, &hook.source, reason))
        })
    }

    fn describe(&self, case: &Case) -> String {
        let call = case.call;
        let parts = case.analysis.parts.iter().map(|part| {
            let words: Vec<_> =
                part.words.iter().map(|word| call.masked(word.as_written())).collect();
            json!({ "words": words, "class": part.class })
        });
        let request = json!({
            "command": call.masked(&call.text()),
            "cwd": text::from_os(&call.cwd),
            "workspace": call.session.scope.workspace.as_deref().map(text::from_os),
            "agent": call.session.agent(),
            "session": call.session.id,
            "uid": call.session.uid,
            "host": self.host,
            "mode": case.policy.mode.value,
            "class": case.decision.class,
            "verdict": case.decision.verdict,
            "parts": parts.collect::<Vec<_>>(),
        });
        format!("{request}\n")
    }

    async fn run_hook(&self, hook: &CommandLine, request: String) -> Result<()> {
        let is_bare_name = hook.program.components().count() == 1;
        let program =
            if is_bare_name { hook.program.clone() } else { self.paths.expand(&hook.program) };
        let mut child = Command::new(program)
            .args(&hook.arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| anyhow::anyhow!("it cannot be started: {error}"))?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("it has no pipes");
        };
        // A hook need not read its input.
        let feed = async move { stdin.write_all(request.as_bytes()).await.ok() };
        let (_, stdout, stderr, status) =
            tokio::join!(feed, start_of(stdout), start_of(stderr), child.wait());
        match (status?, [stderr, stdout].into_iter().find(|said| !said.is_empty())) {
            (status, _) if status.success() => Ok(()),
            (_, Some(reason)) => bail!("{reason}"),
            (status, None) => bail!("{status}"),
        }
    }
}

async fn start_of(mut output: impl AsyncReadExt + Unpin) -> String {
    let mut start = Vec::new();
    let _ = (&mut output).take(LONGEST_REASON).read_to_end(&mut start).await;
    let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&start).trim().to_owned()
}
