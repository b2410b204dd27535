//! Whether the gate is really in the path: a harmless command down each way in must be decided.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Finding;
use crate::agents::Agent;
use crate::agents::setup::{Status, Wiring};
use crate::approval::{Answer, Stored, new_id};
use crate::cli::env::{gateway, shell_in};
use crate::cli::pending::open_requests;
use crate::cli::scope::current_folder;
use crate::daemon::client;
use crate::daemon::control::Control;
use crate::os::paths::{self, Paths};
use crate::policy::Scope;
use crate::store::Store;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);

pub fn send(paths: &Paths, scope: &Scope) -> Result<Vec<Finding>> {
    let (shims, path) = gateway(
        paths,
        Scope { agent: scope.agent.clone().or(Some("doctor".to_owned())), ..scope.clone() },
    )?;
    let path = std::env::join_paths([&shims].into_iter().chain(&path))?;
    let reinstall = "run install.sh again, then `execgate daemon restart`";
    let shimmed = |program: PathBuf, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).env("PATH", &path);
        (command, Vec::new())
    };
    let mut findings = vec![
        probe(paths, "program shim", reinstall, |word| shimmed(shims.join("true"), &[word]))?,
        probe(paths, "shell shim", reinstall, |word| {
            shimmed(shell_in(&shims), &["-c", &format!("true {word}")])
        })?,
    ];
    if cfg!(target_os = "linux") {
        let mut run = Command::new(paths::executable("execgate")?);
        run.args(["run", "--agent", "doctor", "--", "/bin/sh", "-c", r#"exec /bin/true "$0""#]);
        let fix =
            "it needs a kernel with seccomp notification; until then absolute paths go unseen";
        findings.push(probe(paths, "guard", fix, |word| {
            run.arg(word);
            (run, Vec::new())
        })?);
    }
    for agent in Agent::ALL {
        findings.extend(hook(paths, agent).unwrap_or_else(|error| {
            Some(Finding::problem(
                agent.name(),
                format_args!("{error:#}"),
                format_args!("mend that file, then run `execgate setup {}`", agent.name()),
            ))
        }));
    }
    Ok(findings)
}

fn hook(paths: &Paths, agent: Agent) -> Result<Option<Finding>> {
    let (wiring, name) = (Wiring::new(paths, agent)?, agent.name());
    let set_up = format!("run `execgate setup {name}`");
    Ok(match wiring.status()? {
        Status::NotSetUp => which::which(name).is_ok().then(|| {
            Finding::note(name, "it is installed, and gated only under `execgate run`", set_up)
        }),
        Status::Broken(why) => {
            let (cause, fix) = why.rsplit_once("; ").unwrap_or((&why, &set_up));
            Some(Finding::problem(name, format_args!("its hook is not firing: {cause}"), fix))
        }
        Status::SetUp => {
            let (mut hook, cwd) = (Command::new(&wiring.hook[0]), current_folder()?);
            hook.args(&wiring.hook[1..]);
            Some(probe(paths, name, &set_up, |word| {
                (hook, wiring.probe(&format!("true {word}"), &cwd))
            })?)
        }
    })
}

/// Starts what `way` makes of a unique word, with its input, and looks for the gate's decision.
fn probe(
    paths: &Paths,
    check: &str,
    fix: &str,
    way: impl FnOnce(&str) -> (Command, Vec<u8>),
) -> Result<Finding> {
    let word = format!("doctor-probe-{}", new_id()?);
    let (mut command, input) = way(&word);
    // On a system install only approvers can read the log.
    let log = Store::open_to_read(&paths.database()).ok().flatten();
    let last = log.as_ref().map(Store::last_id).transpose()?.unwrap_or_default();
    let mut child =
        match command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Ok(child) => child,
            Err(error) => {
                return Ok(Finding::problem(
                    check,
                    format_args!("the probe cannot start: {error}"),
                    fix,
                ));
            }
        };
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&input));
    let started = Instant::now();
    loop {
        let has_ended = child.try_wait()?.is_some() || started.elapsed() > TIME_LIMIT;
        // Where the policy holds even this, nobody should have to answer it.
        for request in open_requests(paths)
            .unwrap_or_default()
            .into_iter()
            .filter(|request| request.command.contains(&word))
        {
            let _ = client::ask::<Stored>(
                paths,
                &Control::Answer { id: request.id, answer: Answer::Deny },
            );
        }
        if has_ended {
            break;
        }
        std::thread::sleep(POLL);
    }
    let _ = child.kill().and_then(|()| child.wait());
    let Some(log) = log else {
        return Ok(Finding::note(
            check,
            "this account cannot see whether the probe was decided",
            "run doctor as an approver",
        ));
    };
    Ok(
        match log
            .records_after(last, u32::MAX)?
            .iter()
            .find(|record| record.command.contains(&word))
        {
            Some(record) => {
                Finding::ok(check, format_args!("a probe reached the gate ({})", record.verdict))
            }
            None => Finding::problem(check, "a probe never reached the gate", fix),
        },
    )
}
