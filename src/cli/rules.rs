use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use console::style;
use serde_json::json;

use super::output::{self, say};
use super::scope::ScopeArgs;
use crate::daemon::client;
use crate::os::paths::Paths;
use crate::policy::file::RuleSpec;
use crate::policy::{List, Loader, Role, edit};
use crate::text::visible_line;

/// List, add or remove rules
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The rules of this agent's section
    #[arg(long, value_name = "NAME", global = true)]
    agent: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the rules in force here, each with its file and line (the default)
    List,
    /// Add a rule to config.toml
    Add {
        list: List,
        /// Such as "npm test *"
        pattern: String,
        /// Let the rule expire after this long, such as 8h or 7d
        #[arg(long = "for", value_name = "TIME", value_parser = output::parse_span)]
        lifetime: Option<jiff::Span>,
    },
    /// Remove a rule from config.toml or from those that `allow-always` saved
    Remove {
        /// The pattern, as `execgate rules` shows it
        pattern: String,
    },
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let agent = self.agent.as_deref();
        match &self.action {
            None | Some(Action::List) => self.list(paths)?,
            Some(Action::Add { list, pattern, lifetime }) => {
                client::ensure_operator(paths)?;
                let rule = RuleSpec {
                    expires: lifetime.map(output::from_now).transpose()?,
                    ..pattern.clone().into()
                };
                edit::update(&paths.config_file(), Role::User, |file| {
                    edit::add_rule(file, agent, *list, &rule)
                })?;
                eprintln!("execgate: added to {list}: {}", visible_line(&rule.to_string()));
            }
            Some(Action::Remove { pattern }) => {
                client::ensure_operator(paths)?;
                let mut removed = 0;
                for (path, role) in
                    [(paths.config_file(), Role::User), (paths.saved_rules(), Role::Saved)]
                {
                    let remove = |file: &mut _| {
                        List::value_variants()
                            .iter()
                            .map(|list| edit::remove_rule(file, agent, *list, pattern))
                            .sum::<Result<usize>>()
                    };
                    removed += if path.exists() { edit::update(&path, role, remove)? } else { 0 };
                }
                if removed == 0 {
                    bail!("none of your rules has the pattern {pattern:?}; see `execgate rules`");
                }
                eprintln!("execgate: removed {}", visible_line(pattern));
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn list(&self, paths: &Paths) -> Result<()> {
        let scope =
            ScopeArgs { agent: self.agent.clone(), ..ScopeArgs::default() }.resolve(paths)?;
        let policy = Loader::new(paths).current(&scope)?;
        let written = policy
            .rules()
            .filter(|rule| !rule.has_expired())
            .map(|rule| (rule.list, rule.spec.clone(), rule.source.to_string()));
        let shipped = policy.shipped.iter().map(|rule| {
            (List::Deny, rule.to_string().into(), format!("shipped: what {}", rule.description()))
        });
        for (list, rule, source) in written.chain(shipped) {
            if self.json {
                let line = json!({ "list": list, "pattern": rule.pattern, "up_to": rule.up_to, "expires": rule.expires, "source": source });
                output::json_line(std::io::stdout(), &line)?;
            } else {
                say!(
                    "{:10} {:40} {}",
                    list.to_string(),
                    visible_line(&rule.to_string()),
                    style(visible_line(&source)).dim()
                )?;
            }
        }
        Ok(())
    }
}
