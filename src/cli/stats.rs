use std::io;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use indicatif::HumanCount;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::json;

use super::log::filter::FilterArgs;
use super::log::{progress, shorten};
use super::output::{self, fact, say};
use crate::os::paths::Paths;
use crate::store::Store;
use crate::store::log::Filter;
use crate::store::log::summary::{Cause, Outcome, Summary, Totals};

const DAYS: i64 = 7;
const TOP_PROMPTS: usize = 10;
const BAR_WIDTH: u64 = 30;
const OUTCOMES: [(Outcome, &str); 8] = [
    (Outcome::Rule, "ran by rule"),
    (Outcome::Confined, "ran confined"),
    (Outcome::Reviewer, "ran by reviewer"),
    (Outcome::Person, "ran by a person"),
    (Outcome::Fallback, "ran by fallback"),
    (Outcome::Unanswered, "held, no answer"),
    (Outcome::Denied, "denied by a person"),
    (Outcome::Refused, "refused"),
];

/// Show how commands were decided, by default in the last 7 days
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: FilterArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (filter, since, until) = self.filter.period(DAYS)?;
        let store = Store::open_to_read(&paths.database())?;
        let summarize = |filter| {
            store
                .as_ref()
                .map_or(Ok(Summary::default()), |store| progress::summarize(store, filter))
        };
        let summary = summarize(&filter)?;
        let prompts = summary.most_frequent(|_| true, TOP_PROMPTS).into_iter();
        let prompts: Vec<_> =
            prompts.map(|(cause, prompts)| (label(cause), prompts.count)).collect();
        let totals = &summary.totals;
        if self.json {
            let mut all = json!(totals);
            for (outcome, _) in OUTCOMES {
                let name = json!(outcome);
                all["outcomes"][name.as_str().unwrap_or_default()] = count(totals, outcome).into();
            }
            (all["since"], all["until"]) = (json!(since), json!(until));
            all["commands"] = totals.commands().into();
            let prompt = |(prompt, count)| json!({ "prompt": prompt, "count": count });
            all["most_frequent"] = prompts.into_iter().map(prompt).collect();
            output::json_line(io::stdout(), &all)?;
            return Ok(ExitCode::SUCCESS);
        }
        let earlier = Filter {
            since: since.checked_sub(until.duration_since(since)).ok(),
            until: Some(since),
            ..filter.clone()
        };
        let time = |time: Timestamp| TimeZone::system().to_datetime(time).strftime("%F %R");
        say!(
            "{} commands from {} to {}",
            style(HumanCount(totals.commands())).bold(),
            time(since),
            time(until)
        )?;
        if totals.commands() > 0 {
            show_totals(totals, &summarize(&earlier)?.totals)?;
            show_prompts(&prompts)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn count(totals: &Totals, outcome: Outcome) -> u64 {
    totals.outcomes.get(&outcome).copied().unwrap_or(0)
}

fn label(cause: &Cause) -> String {
    match cause {
        Cause::Command(command) => command.clone(),
        Cause::Rules(_) => {
            let patterns: Vec<_> = cause.rules().into_iter().map(|rule| rule.pattern).collect();
            patterns.join(", ")
        }
    }
}

fn show_totals(totals: &Totals, earlier: &Totals) -> io::Result<()> {
    let share = |part: u64, of: &Totals| 100.0 * part as f64 / of.commands() as f64;
    say!("")?;
    for (outcome, name) in OUTCOMES {
        let count = count(totals, outcome);
        if count > 0 || outcome <= Outcome::Person {
            let (bar, share) = (bar(count, totals.commands()), share(count, totals));
            say!("{name:19}{:>9} {share:5.1}% {bar}", HumanCount(count).to_string())?;
        }
    }
    say!("")?;
    let mut prompts = format!(
        "{}, or {:.1}% of commands",
        HumanCount(totals.prompts),
        share(totals.prompts, totals)
    );
    if earlier.commands() > 0 {
        prompts += &format!(" ({:.1}% in the period before)", share(earlier.prompts, earlier));
    }
    fact("prompts", prompts)?;
    fact("waiting", format_args!("{:#} for a person", seconds(totals.waited_ms)))?;
    fact(
        "reviewer",
        format_args!(
            "{} reviews in {:#}; {} tokens in, {} out",
            HumanCount(totals.reviews),
            seconds(totals.review_ms),
            HumanCount(totals.input_tokens),
            HumanCount(totals.output_tokens)
        ),
    )
}

fn show_prompts(prompts: &[(String, u64)]) -> io::Result<()> {
    let Some((_, most)) = prompts.first() else {
        return Ok(());
    };
    say!("\n{}", style("Most frequent prompts").bold())?;
    for (label, count) in prompts {
        let (bar, width) = (bar(*count, most * 2), BAR_WIDTH as usize / 2);
        say!("{:>9} {bar:width$} {}", HumanCount(*count).to_string(), shorten(label))?;
    }
    say!("\n`execgate suggest` offers rules that would spare them.")
}

fn seconds(ms: u64) -> SignedDuration {
    SignedDuration::from_secs(((ms + 500) / 1000) as i64)
}

/// Drawn in eighths of a cell, so that a small count still shows.
fn bar(count: u64, full: u64) -> console::StyledObject<String> {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (count * BAR_WIDTH * 8).div_ceil(full) as usize;
    style("█".repeat(eighths / 8) + PARTS[eighths % 8]).cyan()
}
