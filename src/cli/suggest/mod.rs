mod choice;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::style;
use indicatif::HumanCount;

use super::check::past::PastChecker;
use super::log::filter::FilterArgs;
use super::log::{progress, shorten};
use super::output::{self, say};
use crate::daemon::client;
use crate::os::paths::Paths;
use crate::policy::file::RuleSpec;
use crate::policy::{List, Loader, Role, edit};
use crate::store::Store;
use crate::text::visible_line;
use choice::Suggestion;

const DAYS: i64 = 30;

/// Offer the rules that would have saved the most prompts, by default in the last 30 days
///
/// At a terminal it asks about each, and adds those that you accept to config.toml. It never
/// offers a rule for a command of class danger, or for one that a person denied.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: FilterArgs,
    /// Offer at most N
    #[arg(long, short = 'n', value_name = "N", default_value_t = 5)]
    limit: usize,
    /// Add this one of the offered rules without asking
    #[arg(long, value_name = "PATTERN", conflicts_with = "json")]
    accept: Vec<String>,
    /// Print one JSON object a line, and ask nothing
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (filter, ..) = self.filter.period(DAYS)?;
        let checker = PastChecker::new(paths, Loader::new(paths), None)?;
        let limit = if self.accept.is_empty() { self.limit } else { usize::MAX };
        let suggestions = match Store::open_to_read(&paths.database())? {
            Some(store) => {
                choice::choose(&store, &progress::summarize(&store, &filter)?, &checker, limit)?
            }
            None => Vec::new(),
        };
        let agent = filter.agent.as_deref();
        if self.json {
            suggestions
                .iter()
                .try_for_each(|suggestion| output::json_line(io::stdout(), suggestion))?;
        } else if !self.accept.is_empty() {
            let offered = |pattern: &String| {
                let mut rules = suggestions.iter().flat_map(|suggestion| &suggestion.rules);
                let rule = rules.find(|rule| rule.pattern == *pattern).cloned();
                rule.with_context(|| format!("{pattern:?} is not on offer; see `execgate suggest`"))
            };
            add(paths, agent, &self.accept.iter().map(offered).collect::<Result<Vec<_>>>()?)?;
        } else {
            offer(paths, agent, &suggestions)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn offer(paths: &Paths, agent: Option<&str>, suggestions: &[Suggestion]) -> Result<()> {
    if suggestions.is_empty() {
        say!("No rule on offer would have saved more than one prompt.")?;
    }
    let can_ask =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    for Suggestion { rules, count, examples } in suggestions {
        for rule in rules {
            say!("allow {}", style(visible_line(&rule.to_string())).bold())?;
        }
        say!("  would have saved {} prompts, such as", HumanCount(*count))?;
        for example in examples {
            say!("    {}", style(shorten(example)).dim())?;
        }
        if can_ask {
            match dialoguer::Confirm::new().with_prompt("  Add?").default(false).interact_opt()? {
                Some(true) => add(paths, agent, rules)?,
                Some(false) => {}
                None => break,
            }
        } else {
            let accept =
                rules.iter().flat_map(|rule| ["--accept".to_owned(), rule.pattern.clone()]);
            let line = shell_words::join(std::env::args().skip(1).chain(accept));
            say!("  to add: execgate {}", visible_line(&line))?;
        }
        say!("")?;
    }
    Ok(())
}

fn add(paths: &Paths, agent: Option<&str>, rules: &[RuleSpec]) -> Result<()> {
    client::ensure_operator(paths)?;
    edit::update(&paths.config_file(), Role::User, |file| {
        rules.iter().try_for_each(|rule| edit::add_rule(file, agent, List::Allow, rule))
    })?;
    Ok(say!("  added to {}", paths.config_file().display())?)
}
