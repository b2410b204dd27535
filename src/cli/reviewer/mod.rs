mod rehearsal;
mod score;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};

use super::log::progress;
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::policy::settings::reviewer::{BaseUrl, Model, Reviewer as Settings};
use crate::policy::{Loader, Scope};
use crate::review::labelled::{self, Row};
use crate::review::{Packet, Reviewed, Reviewer, Target};
use rehearsal::Rehearsal;
use score::Score;

/// With this many failures and no verdict, the set-up is at fault.
const HOPELESS: usize = 5;
const RETRIES: usize = 3;

/// Measure the reviewer's model
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the model's false allows and needless escalations on labelled commands
    ///
    /// Makes one call to the model for each command, and runs none of them.
    Eval(Eval),
}

#[derive(clap::Args)]
struct Eval {
    /// Lines of {"command", "label": "allow" or "ask"} [default: the shipped, model-labelled set]
    file: Option<PathBuf>,
    /// Measure this model in place of the configured one
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<Model>,
    /// Use this server in place of the configured one
    #[arg(long, value_name = "URL")]
    base_url: Option<BaseUrl>,
    /// Use the reviewer of this agent's section
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// How many calls are made at a time
    #[arg(long, short, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Action::Eval(eval) = self.action;
        let (rows, target) = (eval.rows()?, eval.target(paths)?);
        let (rehearsal, mut score) = (Rehearsal::new(), Score::new(&target.model));
        let mut packets = Vec::new();
        for row in &rows {
            match rehearsal.packet(row)? {
                Ok(packet) => packets.push((row, packet)),
                Err(reason) => score.skip(row, reason),
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(eval.review_all(&packets, &target, &mut score))?;
        match eval.json {
            true => super::output::json_line(std::io::stdout(), &score)?,
            false => score.show()?,
        }
        ensure!(!packets.is_empty(), "none of the commands would reach the reviewer");
        Ok(ExitCode::SUCCESS)
    }
}

impl Eval {
    fn rows(&self) -> Result<Vec<Row>> {
        let Some(file) = &self.file else {
            return labelled::parse(labelled::SHIPPED);
        };
        let rows = || labelled::parse(&std::fs::read_to_string(file)?);
        rows().with_context(|| format!("cannot read {}", file.display()))
    }

    fn target(&self, paths: &Paths) -> Result<Target> {
        let scope = Scope { agent: self.agent.clone(), ..Scope::default() };
        let mut settings = Loader::new(paths).current(&scope)?.reviewer();
        let providers = self.model.as_ref().zip(settings.model.as_ref());
        // The configured server and key belong to each other and to their provider.
        if self.base_url.is_some()
            || providers.is_some_and(|(new, old)| new.provider != old.provider)
        {
            settings = Settings { base_url: self.base_url.clone(), key_file: None, ..settings };
        }
        settings.model = self.model.clone().or(settings.model);
        let mut target =
            Target::resolve(&settings, None, &[Environment(&environment::own())], paths)?;
        target.reviews_per_minute = u32::MAX;
        Ok(target)
    }

    async fn review_all(
        &self,
        packets: &[(&Row, Packet)],
        target: &Target,
        score: &mut Score,
    ) -> Result<()> {
        let (reviewer, bar) =
            (&Reviewer::default(), progress::bar(packets.len() as u64, "reviewing"));
        bar.tick();
        let has_answered = &std::cell::Cell::new(false);
        let review = async |packet| -> Reviewed {
            let mut reviewed = reviewer.review(packet, target).await;
            for _ in 0..RETRIES {
                let is_worth_waiting = reviewed.has_failed() && has_answered.get();
                let Some(pause) = reviewer.pause(target).filter(|_| is_worth_waiting) else {
                    break;
                };
                tokio::time::sleep(pause).await;
                reviewed = reviewer.review(packet, target).await;
            }
            reviewed
        };
        let mut reviews = stream::iter(packets)
            .map(|(row, packet)| async { (*row, review(packet).await) })
            .buffered(self.jobs.get());
        let mut failures = 0;
        while let Some((row, reviewed)) = reviews.next().await {
            has_answered.set(has_answered.get() || reviewed.record.risk.is_some());
            failures += usize::from(reviewed.has_failed());
            ensure!(
                has_answered.get() || failures < HOPELESS.min(packets.len()),
                "{}",
                reviewed.record.reason
            );
            score.add(row, reviewed);
            bar.inc(1);
        }
        Ok(())
    }
}
