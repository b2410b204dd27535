//! The options that choose records, for every command that reads the log.

use jiff::{Timestamp, Zoned, civil, tz::TimeZone};

use crate::cli::output::parse_span;
use crate::store::log::Filter;

#[derive(clap::Args)]
pub struct FilterArgs {
    /// From this time: 30m, 8h or 7d ago, 2026-03-01, "2026-03-01 14:30" or 14:30
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only this agent's commands
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only commands on this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

impl FilterArgs {
    /// The filter, its start and its end. Without `--since` it starts `days` before its end.
    pub fn period(self, days: i64) -> anyhow::Result<(Filter, Timestamp, Timestamp)> {
        let until = self.until.unwrap_or_else(Timestamp::now);
        let since = match self.since {
            Some(since) => since,
            None => until.checked_sub(jiff::SignedDuration::from_hours(24 * days))?,
        };
        anyhow::ensure!(since < until, "the period is empty: --since is not before its end");
        Ok((Filter { since: Some(since), ..self.into() }, since, until))
    }
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Filter {
        Filter {
            since: args.since,
            until: args.until,
            agent: args.agent,
            host: args.host,
            ..Filter::default()
        }
    }
}

/// A time without an offset is local.
pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let (text, now) = (text.trim(), Zoned::now());
    let local = |time: civil::DateTime| time.to_zoned(TimeZone::system()).ok();
    let time = if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(time);
    } else if let Ok(time) = text.parse::<civil::DateTime>() {
        local(time)
    } else if text.contains(':') {
        text.parse().ok().and_then(|time| local(now.date().to_datetime(time)))
    } else {
        let span = parse_span(text.trim_end_matches(" ago")).ok();
        span.and_then(|span| now.checked_sub(span).ok())
    };
    time.map(|time| time.timestamp())
        .ok_or_else(|| "expected a time such as 8h, 7d, 2026-03-01 or 14:30".to_owned())
}
