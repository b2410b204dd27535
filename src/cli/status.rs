use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::output::{self, fact};
use super::scope::ScopeArgs;
use crate::daemon::control::{Control, Status};
use crate::daemon::{Health, client, confine};
use crate::os::paths::Paths;
use crate::policy::{Loader, Policy, Scope};

/// Show what is in force here, and how the daemon is doing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let scope = self.scope.resolve(paths)?;
        let policy = Loader::new(paths).current(&scope);
        let daemon: Option<Status> = client::is_listening(paths)
            .then(|| client::ask(paths, &Control::Status))
            .transpose()?;
        if self.json {
            let policy = policy.as_ref();
            let status = json!({
                "daemon": daemon,
                "workspace": scope.workspace,
                "mode": policy.ok().map(|policy| policy.mode.value),
                "mode_source": policy.ok().map(|policy| &policy.mode.source),
                "always_ask": policy.ok().map(|policy| policy.always_ask.is_some()),
                "ask_fallback": policy.ok().map(|policy| policy.fallback.value),
                "confinement": policy.ok().map(|policy| confine::health(policy)),
                "policy_error": policy.err().map(ToString::to_string),
            });
            output::json_line(std::io::stdout(), &status)?;
        } else {
            show_daemon(daemon.as_ref())?;
            if let (None, Ok(policy)) = (&daemon, &policy) {
                Health::of_reviewer(paths, policy).iter().try_for_each(output::health)?;
            }
            policy.iter().try_for_each(|policy| show_policy(policy, &scope))?;
        }
        policy?;
        Ok(ExitCode::SUCCESS)
    }
}

fn show_daemon(daemon: Option<&Status>) -> Result<()> {
    let Some(daemon) = daemon else {
        return Ok(fact("daemon", "not running")?);
    };
    let uptime = jiff::SignedDuration::from_secs(daemon.uptime_seconds as i64);
    fact(
        "daemon",
        format_args!("running (pid {}, version {}, up {uptime:#})", daemon.pid, daemon.version),
    )?;
    fact("sessions", daemon.sessions.len())?;
    fact("pending", daemon.pending)?;
    match &daemon.approvers[..] {
        [] => fact(
            "approvers",
            "none, so held commands fail at once; attach one with `execgate watch`",
        )?,
        approvers => fact("approvers", approvers.join(", "))?,
    }
    Ok(daemon.health.iter().try_for_each(output::health)?)
}

fn show_policy(policy: &Policy, scope: &Scope) -> Result<()> {
    fact("mode", format_args!("{} ({})", policy.mode.value, policy.mode.source))?;
    if let Some((reason, source)) = policy.outright_denial() {
        fact("exec", format_args!("refused: {reason} ({source})"))?;
    }
    for (name, source) in [("always ask", &policy.always_ask), ("review all", &policy.review_all)] {
        source.iter().try_for_each(|source| fact(name, format_args!("on ({source})")))?;
    }
    fact("fallback", format_args!("{} ({})", policy.fallback.value, policy.fallback.source))?;
    match &scope.workspace {
        Some(workspace) => fact("workspace", workspace.display())?,
        None => fact(
            "workspace",
            "none here, so every write outside the temporary folder is an escape",
        )?,
    }
    output::health(&confine::health(policy))?;
    fact(
        "rules",
        format_args!("{} written, {} shipped", policy.rules().count(), policy.shipped.len()),
    )?;
    for layer in &policy.layers {
        fact(
            "file",
            format_args!(
                "{}{}",
                layer.path.display(),
                if layer.path.exists() { "" } else { " (not there yet)" }
            ),
        )?;
    }
    Ok(())
}
