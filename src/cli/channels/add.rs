use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use toml_edit::{Array, Value};

use super::{failure, has_terminal, is_set_up};
use crate::approval::new_id;
use crate::channels::{Kind, SLACK_MANIFEST, Setup, Token, pairing};
use crate::cli::output::say;
use crate::os::paths::{Paths, replace_file};
use crate::policy::{Role, edit};

/// Set up a service, asking for what the options leave out, and send a test request
#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    service: Kind,
    /// A file with the bot's token (Telegram, Slack), which is copied to a private file
    #[arg(long, value_name = "FILE", alias = "bot-token-file")]
    token_file: Option<PathBuf>,
    /// A file with the app-level token (Slack)
    #[arg(long, value_name = "FILE")]
    app_token_file: Option<PathBuf>,
    /// The user id, or iMessage handle, of a person who may answer [default: learnt from a pairing code]
    #[arg(long = "approver", value_name = "ID", value_delimiter = ',')]
    approvers: Vec<String>,
    /// Where requests go [default: to the first approver]
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    chat: Option<String>,
    /// The address of the service's API (Telegram, Slack)
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The imsg executable (iMessage)
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Print the Slack app's manifest and do nothing else
    #[arg(long)]
    manifest: bool,
    /// Save the settings without trying them
    #[arg(long)]
    no_test: bool,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let kind = self.service;
        self.check_options()?;
        if self.manifest {
            return Ok(say!("{}", SLACK_MANIFEST.trim_end())?);
        }
        // The daemon may be listening with these tokens, and a second listener would compete with it.
        let is_in_use = is_set_up(paths, kind)?;
        ensure!(
            !(is_in_use && self.approvers.is_empty()),
            "{kind} is set up already; name the approvers with --approver, or first run `execgate channels remove {kind}`"
        );
        let mut setup = Setup {
            kind,
            approvers: self.approvers.iter().map(|id| kind.user_id(id)).collect(),
            chat: self.chat.clone(),
            address: self.address()?,
            tokens: self.tokens()?,
            exposed: None,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let tried = if setup.approvers.is_empty() {
            let code = new_id()?;
            let paired =
                pairing::pair(&setup, &code, || drop(say!("{}", pairing_step(kind, &code))));
            runtime.block_on(paired).map(|(user, chat)| {
                let _ = say!("Paired with {user}.");
                setup.approvers.push(user);
                setup.chat.get_or_insert(chat);
            })
        } else if is_in_use || self.no_test {
            Ok(())
        } else {
            runtime.block_on(pairing::check(&setup))
        };
        // This closes the connection before the daemon opens its own.
        drop(runtime);
        tried.map_err(|fault| failure(&format!("nothing was saved: {fault}"), fault.fix))?;
        save(&setup, paths)?;
        say!("Saved [channels.{kind}] in {}.", paths.config_file().display())?;
        if self.no_test { super::reload(paths) } else { super::test(paths, kind) }
    }

    fn check_options(&self) -> Result<()> {
        let kind = self.service;
        for (option, is_given, applies) in [
            ("--token-file", self.token_file.is_some(), kind != Kind::Imessage),
            ("--base-url", self.base_url.is_some(), kind != Kind::Imessage),
            ("--app-token-file", self.app_token_file.is_some(), kind == Kind::Slack),
            ("--manifest", self.manifest, kind == Kind::Slack),
            ("--program", self.program.is_some(), kind == Kind::Imessage),
        ] {
            ensure!(applies || !is_given, "{option} does not apply to {kind}");
        }
        self.approvers.iter().chain(&self.chat).try_for_each(|id| id_value(kind, id).map(drop))
    }

    fn address(&self) -> Result<String> {
        let default = self.service.default_address();
        if self.service != Kind::Imessage {
            return Ok(self.base_url.clone().unwrap_or_else(|| default.to_owned()));
        }
        // A daemon that a service manager starts has a shorter PATH.
        let program = self.program.clone().unwrap_or_else(|| default.into());
        let found = which::which(&program).ok().with_context(|| {
            format!(
                "cannot find {}; on a Mac, `brew install steipete/tap/imsg` installs it",
                program.display()
            )
        })?;
        Ok(found.to_string_lossy().into_owned())
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        let bot = (&self.token_file, "--token-file", "Bot token");
        let (wanted, steps) = match self.service {
            Kind::Telegram => (
                vec![bot],
                "Send /newbot to @BotFather in Telegram. Use this bot for nothing else.".to_owned(),
            ),
            Kind::Slack => (
                vec![bot, (&self.app_token_file, "--app-token-file", "App-level token")],
                format!(
                    "1. At https://api.slack.com/apps, create an app from this manifest:\n\n{SLACK_MANIFEST}\n\
                     2. Install it to your workspace, which gives the bot token (xoxb-).\n\
                     3. Under Basic Information, make an app-level token (xapp-) with the scope connections:write."
                ),
            ),
            Kind::Imessage => return Ok(Vec::new()),
        };
        if wanted.iter().any(|(file, ..)| file.is_none()) {
            say!("{steps}")?;
        }
        let token = |(file, option, prompt): (&Option<PathBuf>, &str, &str)| match file {
            Some(file) => Ok(Token::read(file, File::open(file))?),
            None if has_terminal() => {
                let typed = dialoguer::Password::new().with_prompt(prompt).interact()?;
                Token::parse(&typed).context("that is not a token")
            }
            None => bail!("there is no terminal to ask for the token; give {option}"),
        };
        wanted.into_iter().map(token).collect()
    }
}

fn pairing_step(kind: Kind, code: &str) -> String {
    match kind {
        Kind::Telegram => {
            format!("Send this to the bot, in the chat where requests should go: /start {code}")
        }
        Kind::Slack => format!("Send this to the execgate app as a direct message: {code}"),
        Kind::Imessage => {
            format!("From another Apple Account, send this to the Mac by iMessage: {code}")
        }
    }
}

fn id_value(kind: Kind, id: &str) -> Result<Value> {
    match kind {
        Kind::Telegram => id.trim().parse::<i64>().map(Value::from).ok().with_context(|| {
            format!("{id:?} is not a Telegram id, which is a number; leave it out to learn it from a pairing code")
        }),
        Kind::Slack | Kind::Imessage => Ok(id.into()),
    }
}

fn save(setup: &Setup, paths: &Paths) -> Result<()> {
    let kind = setup.kind;
    edit::update(&paths.config_file(), Role::User, |config| {
        edit::unset(config, &format!("channels.{kind}"))?;
        let mut set =
            |key: &str, value: Value| edit::set(config, &format!("channels.{kind}.{key}"), value);
        for ((key, name), token) in kind.token_files().iter().zip(&setup.tokens) {
            let file = paths.config.join(name);
            replace_file(&file, format!("{}\n", token.reveal()).as_bytes())
                .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o600)))
                .with_context(|| format!("cannot write {}", file.display()))?;
            set(key, (*name).into())?;
        }
        let approvers: Result<Array> =
            setup.approvers.iter().map(|id| id_value(kind, id)).collect();
        set("approvers", approvers?.into())?;
        if let Some(chat) = &setup.chat {
            set("chat", id_value(kind, chat)?)?;
        }
        if setup.address != kind.default_address() {
            set(
                if kind == Kind::Imessage { "program" } else { "base_url" },
                setup.address.as_str().into(),
            )?;
        }
        Ok(())
    })
}
