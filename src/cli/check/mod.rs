pub mod past;
mod replay;

use std::io::{self, BufRead, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use console::style;
use serde::Deserialize;
use serde_json::json;

use super::log::filter::parse_time;
use super::output::{self, say};
use super::scope::{ScopeArgs, current_folder};
use crate::catalog::{Analysis, Class, Command, Part};
use crate::daemon::case::{Call, Site, Subject};
use crate::daemon::confine;
use crate::daemon::session::{Kind, Session};
use crate::os::environment::{self, Environment};
use crate::os::paths::{self, Paths};
use crate::os::process::Process;
use crate::policy::{Decision, List, Loader, Mode, Policy, Ruling, Scope, Verdict, rules_to_save};
use crate::shell::LimitExceeded;
use crate::store::log::Filter;
use crate::text::{self, visible_line};

/// Explain what the gate would do with a command
///
/// Runs nothing, needs no daemon and calls no model. The verdict is allow, confine, review, ask
/// or deny. The exit status is 0 whatever the verdict.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Read {"command", "cwd"} lines and write {"verdict", "class", "reason"} lines
    #[arg(long, conflicts_with = "text")]
    batch: bool,
    /// Show which of the log's decisions the policy would change
    #[arg(long, conflicts_with_all = ["text", "batch", "workspace"])]
    replay: bool,
    /// Replay from this time, such as 7d or 2026-03-01
    #[arg(long, value_name = "TIME", conflicts_with_all = ["text", "batch"], value_parser = parse_time)]
    since: Option<jiff::Timestamp>,
    /// Replay only this host's commands
    #[arg(long, value_name = "NAME", conflicts_with_all = ["text", "batch"])]
    host: Option<String>,
    /// Use this file in place of config.toml
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The command, as shell text in one argument
    #[arg(required_unless_present_any = ["batch", "replay"], trailing_var_arg = true)]
    text: Vec<std::ffi::OsString>,
}

/// Decides as the daemon would for an agent with this process's environment.
pub struct Checker {
    site: Site,
    session: Arc<Session>,
    env: Vec<u8>,
    pub policy: Arc<Policy>,
}

impl Checker {
    pub fn new(paths: &Paths, loader: &Loader, scope: Scope) -> Result<Checker> {
        let (policy, env) = (loader.current(&scope)?, environment::own());
        let uid = nix::unistd::getuid().as_raw();
        let session = Session::new(
            Process::own()?.id,
            Kind::Agent,
            uid,
            scope,
            paths.home.clone(),
            Environment(&env),
        )?;
        Ok(Checker { site: Site::new(paths), session: Arc::new(session), env, policy })
    }

    pub fn check(&self, text: String, cwd: &Path) -> Result<(Analysis, Decision), LimitExceeded> {
        self.examine(text, cwd, true)
    }

    fn examine(
        &self,
        text: String,
        cwd: &Path,
        can_confine: bool,
    ) -> Result<(Analysis, Decision), LimitExceeded> {
        let call = Call {
            session: self.session.clone(),
            subject: Subject::Command(Command::Text { text, arguments: Vec::new() }),
            cwd: cwd.to_owned(),
            env: Environment(&self.env),
            process: None,
            can_confine,
            patience: None,
        };
        self.site.examine(&call, self.policy.clone()).map(|case| (case.analysis, case.decision))
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let file = self.policy.as_ref().map(|file| {
            file.canonicalize().with_context(|| format!("cannot read {}", file.display()))
        });
        let loader = Loader::with_config_file(
            paths,
            file.transpose()?.unwrap_or_else(|| paths.config_file()),
        );
        if self.replay {
            let filter = Filter {
                since: self.since,
                agent: self.scope.agent,
                host: self.host,
                ..Filter::default()
            };
            let checker = past::PastChecker::new(paths, loader, self.scope.mode)?;
            replay::run(paths, &checker, &filter, self.json)?;
            return Ok(ExitCode::SUCCESS);
        }
        let (checker, cwd) =
            (Checker::new(paths, &loader, self.scope.resolve(paths)?)?, current_folder()?);
        if self.batch {
            return batch(&checker, &cwd);
        }
        let words: Vec<_> = self.text.iter().map(text::from_os).collect();
        let text =
            if let [text] = &words[..] { text.to_string() } else { shell_words::join(words) };
        match (checker.check(text, &cwd), self.json) {
            (Ok((analysis, decision)), false) => explain(&checker.policy, &analysis, &decision)?,
            (Ok((analysis, decision)), true) => {
                output::json_line(io::stdout(), &as_json(&checker.policy, &analysis, &decision))?
            }
            (Err(limit), false) => say!("{}  {limit}", output::verdict(Verdict::Deny).bold())?,
            (Err(limit), true) => output::json_line(io::stdout(), &refusal(&limit))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Every line that is not blank gets one answer, so that a bad one shifts no other.
fn batch(checker: &Checker, own_cwd: &Path) -> Result<ExitCode> {
    #[derive(Deserialize)]
    struct Line {
        command: String,
        cwd: Option<PathBuf>,
    }
    let (mut input, mut out) =
        (io::BufReader::with_capacity(1 << 16, io::stdin()), BufWriter::new(io::stdout().lock()));
    let (mut written, mut cwd) = (None, own_cwd.to_owned());
    let (mut bytes, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for number in 1.. {
        // A caller that waits for each answer gets it.
        if input.buffer().is_empty() {
            out.flush()?;
        }
        bytes.clear();
        if input.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let answer = match serde_json::from_slice::<Line>(line) {
            _ if line.is_empty() => continue,
            Ok(line) => {
                if line.cwd != written {
                    cwd = paths::real(&own_cwd.join(line.cwd.clone().unwrap_or_default()));
                    written = line.cwd;
                }
                match checker.check(line.command, &cwd) {
                    Ok((_, decision)) => {
                        json!({ "verdict": decision.verdict, "class": decision.class, "reason": decision.reason })
                    }
                    Err(limit) => refusal(&limit),
                }
            }
            Err(error) => {
                let error =
                    format!("input line {number} is not a JSON object with a \"command\": {error}");
                eprintln!("execgate: {}", visible_line(&error));
                status = ExitCode::FAILURE;
                refusal(&error)
            }
        };
        output::json_line(&mut out, &answer)?;
    }
    out.flush()?;
    Ok(status)
}

fn refusal(reason: &impl ToString) -> serde_json::Value {
    json!({ "verdict": Verdict::Deny, "class": Class::Danger, "reason": reason.to_string() })
}

fn as_json(policy: &Policy, analysis: &Analysis, decision: &Decision) -> serde_json::Value {
    let parts = analysis.parts.iter().zip(&decision.rulings).map(|(part, ruling)| {
        json!({
            "words": part.words.iter().map(|word| word.as_written()).collect::<Vec<_>>(),
            "class": part.class,
            "verdict": ruling.verdict,
            "reason": part.reason,
            "effects": part.effects.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "source": source_of(part, ruling),
        })
    });
    json!({
        "verdict": decision.verdict,
        "class": decision.class,
        "reason": decision.reason,
        "source": decision.source,
        "mode": policy.mode.value,
        "parts": parts.collect::<Vec<_>>(),
        "remedies": remedies(policy, analysis, decision),
    })
}

fn explain(policy: &Policy, analysis: &Analysis, decision: &Decision) -> io::Result<()> {
    say!("{}  {}", output::verdict(decision.verdict).bold(), visible_line(&decision.reason))?;
    let basis = format!(
        "class {}, decided by {}; mode {} ({})",
        decision.class, decision.source, policy.mode.value, policy.mode.source
    );
    say!("{}\n", style(visible_line(&basis)).dim())?;
    for (part, ruling) in analysis.parts.iter().zip(&decision.rulings) {
        let inside = if part.script_of.is_some() { "in the script: " } else { "" };
        say!(
            "  {:7} {:6}  {inside}{}",
            output::verdict(ruling.verdict),
            output::class(part.class),
            style(visible_line(&part.summary())).bold()
        )?;
        let source =
            source_of(part, ruling).map(|source| format!(" ({source})")).unwrap_or_default();
        let effects =
            part.effects.iter().map(ToString::to_string).filter(|effect| *effect != part.reason);
        for line in [format!("{}{source}", part.reason)].into_iter().chain(effects) {
            say!("{:18}{}", "", visible_line(&line))?;
        }
    }
    let remedies = remedies(policy, analysis, decision);
    if !remedies.is_empty() {
        say!("\nWhat would let it run:")?;
    }
    remedies.iter().try_for_each(|remedy| say!("  {}", visible_line(remedy)))
}

fn source_of(part: &Part, ruling: &Ruling) -> Option<String> {
    let rule = ruling
        .rule
        .as_ref()
        .map(|(list, pattern, source)| format!("{list} rule `{pattern}`, {source}"));
    rule.or_else(|| part.entry.as_ref().map(|entry| format!("catalogue: {entry}")))
}

fn remedies(policy: &Policy, analysis: &Analysis, decision: &Decision) -> Vec<String> {
    if decision.verdict.runs() {
        return Vec::new();
    }
    let is_restricted = decision
        .rulings
        .iter()
        .any(|ruling| matches!(ruling.rule, Some((List::Ask | List::Deny, ..))));
    if is_restricted || policy.always_ask.is_some() || policy.outright_denial().is_some() {
        return vec![format!("a change to {}", decision.source)];
    }
    let rules = rules_to_save(policy, analysis, decision);
    let add = rules
        .iter()
        .map(|rule| format!("execgate rules add allow {}", shell_words::quote(&rule.pattern)));
    let mut remedies: Vec<String> = Some(add.collect::<Vec<_>>().join(" && "))
        .into_iter()
        .filter(|line| !line.is_empty())
        .collect();
    let confinement = confine::health(policy);
    let would_confine = decision.class == Class::Code
        || analysis.parts.iter().any(|part| !part.traits.reaches_secrets.is_empty());
    match (policy.mode.value, decision.class) {
        (Mode::Auto, _) if would_confine && !confinement.ok => {
            remedies.push(format!(
                "confinement ({}): {}",
                confinement.detail,
                confinement.fix.unwrap_or_default()
            ));
        }
        (Mode::Ask | Mode::Allowlist, Class::Work | Class::Code) => {
            remedies.push("the auto mode: execgate config set tools.exec.mode auto".to_owned())
        }
        (_, Class::Danger)
            if analysis.parts.iter().all(|part| part.kind != crate::catalog::Kind::Opaque) =>
        {
            remedies.push("an allow rule that spells out the dangerous form".to_owned())
        }
        _ => {}
    }
    match decision.verdict {
        Verdict::Review => remedies.push("the reviewer's approval, or a person's".to_owned()),
        Verdict::Ask => remedies.push("a person's approval".to_owned()),
        _ => {}
    }
    remedies
}
