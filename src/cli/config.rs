use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{Array, DocumentMut, Item, Value};

use super::output::say;
use crate::daemon::client;
use crate::os::paths::{Paths, replace_file};
use crate::policy::{Layer, Loader, Role, Scope, edit};

/// Read or change config.toml, keeping its comments
///
/// The next command obeys the change. execgate-policy(5) lists the keys.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a key's value, or the whole file
    Get {
        /// A dotted key, such as tools.exec.mode
        key: Option<String>,
    },
    /// Give a key a value
    Set {
        /// A dotted key, such as tools.exec.mode
        key: String,
        /// Plain text, or a TOML value such as true, 30 or '["a", "b"]'
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a key, so that its default holds
    Unset {
        /// A dotted key, such as tools.exec.mode
        key: String,
    },
    /// Print the file's path
    Path,
    /// Start the file from a template
    Init {
        #[arg(default_value = "development", ignore_case = true)]
        template: Template,
        /// Replace a file that is there; it is kept as config.toml.old
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Template {
    /// Coding and web tools; a person answers every miss
    Development,
    /// Every tool and command; only deny rules hold
    Debugging,
    /// No unattended change: reads and allowed commands run, and the rest is refused
    Production,
}

impl Template {
    fn text(self) -> &'static str {
        match self {
            Template::Development => include_str!("templates/development.toml"),
            Template::Debugging => include_str!("templates/debugging.toml"),
            Template::Production => include_str!("templates/production.toml"),
        }
    }
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let file = paths.config_file();
        match self.action {
            Action::Path => say!("{}", file.display())?,
            Action::Init { template, force } => {
                client::ensure_operator(paths)?;
                if file.exists() {
                    ensure!(force, "{} is there already; --force replaces it", file.display());
                    std::fs::copy(&file, file.with_extension("toml.old"))?;
                }
                replace_file(&file, template.text().as_bytes())
                    .with_context(|| format!("cannot write {}", file.display()))?;
                say!("Wrote {}", file.display())?;
            }
            Action::Get { key: None } => say!("{}", edit::read(&file)?.to_string().trim_end())?,
            Action::Get { key: Some(key) } => match edit::get(&edit::read(&file)?, &key)? {
                Some(item) => say!("{}", plain(item))?,
                None => say!("{}", default_of(&key, paths)?)?,
            },
            Action::Set { key, value } => {
                client::ensure_operator(paths)?;
                edit::update(&file, Role::User, |document| set(document, &key, &value, paths))?;
                note_stricter_layer(&key, paths);
            }
            Action::Unset { key } => {
                client::ensure_operator(paths)?;
                if !edit::update(&file, Role::User, |document| edit::unset(document, &key))? {
                    eprintln!("execgate: {key} was not set");
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn plain(item: &Item) -> String {
    match item.clone().into_value() {
        Ok(Value::String(text)) => text.into_value(),
        Ok(value) => value.decorated("", "").to_string(),
        Err(item) => item.to_string(),
    }
}

/// What holds for a key that the file leaves out.
fn default_of(key: &str, paths: &Paths) -> Result<String> {
    let empty = Layer::parse(Role::User, &paths.config_file(), "")?;
    let policy =
        crate::policy::Policy::new(vec![empty.into()], Default::default(), &Scope::default());
    let is_only_choice =
        edit::get(&edit::read(&paths.config_file())?, "tools.exec.security")?.is_none();
    Ok(match key {
        "tools.exec.mode" if is_only_choice => policy.mode.value.to_string(),
        "tools.exec.ask_fallback" => policy.fallback.value.to_string(),
        "tools.exec.wait_seconds" => policy.wait().as_secs().to_string(),
        "tools.exec.expire_seconds" => policy.request_expiry().as_secs().to_string(),
        _ => bail!("{key} is not set"),
    })
}

/// Takes the first reading of `text` that the key accepts: a TOML value, a string, a list of one.
fn set(document: &mut DocumentMut, key: &str, text: &str, paths: &Paths) -> Result<()> {
    let readings = text.parse::<Value>().ok().into_iter().chain([Value::from(text)]);
    let readings: Vec<Value> =
        readings.clone().chain(readings.map(|value| Array::from_iter([value]).into())).collect();
    let is_accepted = |value: &&Value| {
        let mut draft = document.clone();
        edit::set(&mut draft, key, (*value).clone()).is_ok()
            && Layer::parse(Role::User, &paths.config_file(), &draft.to_string()).is_ok()
    };
    let is_list = readings[0].is_array();
    let value = readings
        .iter()
        .take(if is_list { 1 } else { readings.len() })
        .find(is_accepted)
        .unwrap_or(&readings[0]);
    edit::set(document, key, value.clone())?;
    // `mode` and the pair `security`, `ask` say the same thing, and the stricter would win unseen.
    let (table, name) = key.rsplit_once('.').unwrap_or_default();
    let rivals: &[&str] = match name {
        "mode" if table.ends_with("tools.exec") => &["security", "ask"],
        "security" if table.ends_with("tools.exec") => &["mode"],
        _ => &[],
    };
    for rival in rivals.iter().map(|rival| format!("{table}.{rival}")) {
        if edit::get(document, &rival)?.and_then(Item::as_str) != Some("always")
            && edit::unset(document, &rival)?
        {
            eprintln!("execgate: {key} takes the place of {rival}, which was removed");
        }
    }
    Ok(())
}

fn note_stricter_layer(key: &str, paths: &Paths) {
    let Ok(policy) = Loader::new(paths).current(&Scope::default()) else {
        return;
    };
    let is_capped = policy.mode.value < policy.wanted_mode.value;
    if is_capped && matches!(key, "tools.exec.mode" | "tools.exec.security") {
        eprintln!(
            "execgate: {} is stricter, so the mode in force is {}",
            policy.mode.source, policy.mode.value
        );
    }
}
