pub mod filter;
pub mod progress;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use console::style;
use jiff::tz::TimeZone;

use super::output;
use crate::os::paths::Paths;
use crate::policy::Verdict;
use crate::store::Store;
use crate::store::log::{Decider, Filter, Record};
use crate::text::visible_line;
use filter::FilterArgs;

const READ_AT_ONCE: usize = 1024;
const POLL: Duration = Duration::from_millis(100);

/// Show past decisions, oldest first
#[derive(clap::Args)]
pub struct Args {
    /// Only commands that hold this text, in any letter case
    text: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Only these verdicts; `ask` is a command that was held and did not run
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    verdict: Vec<Verdict>,
    /// Show the last N records [default: 50, or all with --since]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Go on showing decisions as they are made
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let filter = Filter { verdicts: self.verdict, text: self.text, ..self.filter.into() };
        let limit = self.limit.unwrap_or(filter.since.map_or(50, |_| usize::MAX));
        let (mut out, zone) = (BufWriter::new(io::stdout().lock()), TimeZone::system());
        let show = |out: &mut BufWriter<_>, record: &Record| match self.json {
            true => output::json_line(out, record),
            false => write_record(out, record, &zone),
        };
        let (mut store, mut seen) = (Store::open_to_read(&paths.database())?, 0);
        if let Some(store) = &store {
            seen = store.last_id()?;
            for ids in store.latest(&filter, seen, limit)?.chunks(READ_AT_ONCE) {
                for record in store.records_with(ids)? {
                    show(&mut out, &record)?;
                }
            }
        }
        out.flush()?;
        if !self.follow {
            return Ok(ExitCode::SUCCESS);
        }
        loop {
            std::thread::sleep(POLL);
            let Some(store) = &store else {
                store = Store::open_to_read(&paths.database())?;
                continue;
            };
            let last = store.last_id()?;
            for record in store.records_in(&filter, seen + 1..=last)? {
                show(&mut out, &record)?;
            }
            out.flush()?;
            seen = last;
        }
    }
}

/// One line, and a second that says who decided and why, unless the policy simply let it run.
fn write_record(out: &mut impl Write, record: &Record, zone: &TimeZone) -> io::Result<()> {
    writeln!(
        out,
        "{} {:7} {} {}",
        style(zone.to_datetime(record.time).strftime("%F %T")).dim(),
        output::verdict(record.verdict),
        style(visible_line(&format!("{}@{}", record.agent, record.host))).dim(),
        visible_line(&record.command)
    )?;
    if record.verdict.runs() && record.decider == Decider::Policy {
        return Ok(());
    }
    let reason = match &record.review {
        Some(review) if record.decider == Decider::Reviewer => &review.reason,
        _ => &record.reason,
    };
    let why = format!("{} ({}): {reason}", record.decider, record.source);
    writeln!(out, "{:28}{}", "", style(visible_line(&why)).dim())
}

/// A command as one short line, for lists in which it is only an example.
pub fn shorten(command: &str) -> String {
    console::truncate_str(&visible_line(command), 100, "…").into_owned()
}
