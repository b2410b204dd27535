use std::collections::VecDeque;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, ensure};
use console::style;
use dialoguer::Select;
use dialoguer::theme::ColorfulTheme;
use jiff::ToSpan;
use nix::sys::termios::{FlushArg, tcflush};

use super::output::{self, say};
use crate::approval::{Answer, Request, State, Stored};
use crate::daemon::client::{self, Conversation};
use crate::daemon::control::Control;
use crate::os::paths::Paths;
use crate::text::visible_line;

const RECONNECT_EVERY: Duration = Duration::from_millis(100);

/// Answer requests at this terminal
///
/// While it runs, a held command waits for your answer instead of failing at once.
#[derive(clap::Args)]
pub struct Args {
    /// Only requests from this host of a fleet
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        client::ensure_operator(paths)?;
        let is_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        ensure!(
            is_terminal,
            "`watch` needs a terminal; scripts can use `pending --follow`, `approve` and `deny`"
        );
        let events = attach(paths)?;
        let mut waiting = VecDeque::new();
        let mut answered = None;
        loop {
            if waiting.is_empty() {
                say!("{}", style("Waiting for requests. Press Ctrl-C to leave.").dim())?;
            }
            loop {
                let stored = match events.try_recv() {
                    Ok(stored) => stored,
                    Err(_) if waiting.is_empty() => events.recv()?,
                    Err(_) => break,
                };
                waiting.retain(|request: &Request| request.id != stored.request.id);
                let is_wanted = self.host.as_ref().is_none_or(|host| *host == stored.request.host);
                if stored.state == State::Open
                    && is_wanted
                    && answered.as_ref() != Some(&stored.request.id)
                {
                    waiting.push_back(stored.request);
                }
            }
            let Some(request) = waiting.pop_front() else {
                continue;
            };
            let answer = prompt(&request, waiting.len())
                .inspect_err(|_| drop(console::Term::stderr().show_cursor()))?;
            if let Some(Err(error)) =
                answer.map(|answer| super::answer::send(paths, request.id.clone(), answer))
            {
                say!("{}", style(visible_line(&format!("{error:#}"))).yellow())?;
            }
            answered = Some(request.id);
        }
    }
}

/// `None` leaves the request open.
fn prompt(request: &Request, others: usize) -> Result<Option<Answer>> {
    say!("\x07")?;
    output::request(request)?;
    let mut choices = vec![("Allow once", Answer::AllowOnce)];
    if !request.always.is_empty() {
        choices.push(("Allow always", Answer::AllowAlways { expires: None }));
    }
    choices.push(("Deny", Answer::Deny));
    if !request.always.is_empty() {
        choices.push((
            "Allow for a day",
            Answer::AllowAlways { expires: Some(output::from_now(1.day())?) },
        ));
    }
    // A key that was pressed before the request appeared is no answer to it.
    tcflush(std::io::stdin(), FlushArg::TCIFLUSH)?;
    let more = if others > 0 { format!(", {others} more waiting") } else { String::new() };
    let chosen = Select::with_theme(&ColorfulTheme::default())
        .with_prompt(format!("Run it? (Esc skips{more})"))
        .items(choices.iter().map(|(label, _)| label))
        .default(0)
        .interact_opt()?;
    Ok(chosen.map(|index| choices[index].1))
}

/// Attaches as an approver, and again whenever the daemon comes back. Gives each request as it
/// opens or closes; an open one can come more than once.
pub fn attach(paths: &Paths) -> Result<Receiver<Stored>> {
    client::ensure_operator(paths)?;
    client::start(paths)?;
    let paths = paths.clone();
    let open = move || {
        let mut conversation = Conversation::open(&paths, &Control::Watch)?;
        conversation.answer::<Option<Stored>>().map(|_| conversation)
    };
    let mut conversation = open()?;
    let (sender, events) = mpsc::channel();
    std::thread::spawn(move || {
        loop {
            while let Ok(stored) = conversation.answer::<Option<Stored>>() {
                if stored.is_some_and(|stored| sender.send(stored).is_err()) {
                    return;
                }
            }
            std::thread::sleep(RECONNECT_EVERY);
            conversation = open().unwrap_or(conversation);
        }
    });
    Ok(events)
}
