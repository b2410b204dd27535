mod gateway;
mod policy;
mod probes;

use std::process::ExitCode;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::output::{self, say};
use super::scope::ScopeArgs;
use crate::daemon::control::{Control, Status};
use crate::daemon::{Health, client, confine};
use crate::os::paths::Paths;
use crate::policy::{Loader, Mode, Policy, Scope};
use crate::text::visible_line;

/// Find out why commands do not run, or whether the gate is in their path at all
///
/// Checks the policy, the daemon and each agent that is set up, and sends a harmless probe down
/// each way in. Every finding comes with its fix. The exit status is 1 if there is a problem.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// It may be meant, or may not matter here.
    Note,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    check: String,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &str, detail: impl ToString) -> Finding {
        Finding { level: Level::Ok, check: check.to_owned(), detail: detail.to_string(), fix: None }
    }

    fn note(check: &str, detail: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Note, fix: Some(fix.to_string()), ..Finding::ok(check, detail) }
    }

    fn problem(check: &str, detail: impl ToString, fix: impl ToString) -> Finding {
        Finding { level: Level::Problem, ..Finding::note(check, detail, fix) }
    }

    /// The reviewer and confinement matter only in auto mode.
    fn of(health: Health, policy: &Policy) -> Finding {
        let is_idle = policy.mode.value != Mode::Auto
            && matches!(health.name.as_str(), "reviewer" | "confinement");
        let level = match (health.ok, is_idle) {
            (true, _) => Level::Ok,
            (false, true) => Level::Note,
            (false, false) => Level::Problem,
        };
        Finding { level, check: health.name, detail: health.detail, fix: health.fix }
    }

    fn show(&self) -> std::io::Result<()> {
        let level = match self.level {
            Level::Ok => style("ok").green(),
            Level::Note => style("note").yellow(),
            Level::Problem => style("problem").red(),
        };
        say!("{level:8} {:13} {}", visible_line(&self.check), visible_line(&self.detail))?;
        self.fix.iter().try_for_each(|fix| say!("{:22} fix: {}", "", visible_line(fix)))
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let findings = examine(paths, &self.scope.resolve(paths)?)?;
        for finding in &findings {
            if self.json { output::json_line(std::io::stdout(), finding) } else { finding.show() }?;
        }
        let has_problem = findings.iter().any(|finding| finding.level == Level::Problem);
        Ok(if has_problem { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn examine(paths: &Paths, scope: &Scope) -> Result<Vec<Finding>> {
    let loader = Loader::new(paths);
    let policy = match loader.current(scope) {
        Ok(policy) => policy,
        Err(error) => return Ok(vec![Finding::problem("policy", error, "correct that line")]),
    };
    let mut findings = policy::examine(&loader, &policy, scope)?;
    findings.push(Finding::of(confine::health(&policy), &policy));
    if crate::os::process::Process::own()?.is_gated() {
        findings.push(Finding::note(
            "probes",
            "this terminal is under the gate, so nothing was probed",
            "run doctor in another terminal",
        ));
        return Ok(findings);
    }
    let status = client::start(paths).and_then(|_| client::ask::<Status>(paths, &Control::Status));
    let status = match status {
        Ok(status) => status,
        Err(error) => {
            findings.push(Finding::problem(
                "daemon",
                format_args!("{error:#}"),
                format_args!("see {}", paths.daemon_log().display()),
            ));
            return Ok(findings);
        }
    };
    findings.extend(daemon_findings(&status, &policy));
    findings.extend(status.health.into_iter().map(|health| Finding::of(health, &policy)));
    findings.extend(gateway::examine(paths, &policy, scope)?);
    findings.extend(probes::send(paths, scope)?);
    Ok(findings)
}

fn daemon_findings(status: &Status, policy: &Policy) -> [Finding; 2] {
    const ATTACH: &str = "run `execgate watch`, or add a chat with `execgate channels add`";
    let daemon = match status.version.as_str() {
        env!("CARGO_PKG_VERSION") => {
            Finding::ok("daemon", format_args!("running (pid {})", status.pid))
        }
        other => Finding::problem(
            "daemon",
            format_args!("it is still version {other}"),
            "run `execgate daemon restart`",
        ),
    };
    let approvers = match (&status.approvers[..], status.pending) {
        ([], 0)
            if matches!(policy.mode.value, Mode::Ask | Mode::Auto)
                || policy.always_ask.is_some() =>
        {
            Finding::note(
                "approvers",
                "nobody is attached, so a held command fails at once",
                ATTACH,
            )
        }
        ([], 0) => Finding::ok("approvers", "none is attached, and this mode needs none"),
        ([], waiting) => Finding::problem(
            "approvers",
            format_args!("{waiting} waiting request(s), and nobody is attached to see them"),
            format_args!(
                "answer them with `execgate pending` and `execgate approve ID`; for the next ones, {ATTACH}"
            ),
        ),
        (approvers, _) => Finding::ok("approvers", approvers.join(", ")),
    };
    [daemon, approvers]
}
