use std::collections::VecDeque;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, ensure};
use console::{Term, style};
use dialoguer::Select;
use dialoguer::theme::{ColorfulTheme, Theme};
use jiff::ToSpan;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};

use super::output::{self, say};
use crate::approval::{Answer, Request, State, Stored};
use crate::daemon::client::{self, Conversation};
use crate::daemon::control::Control;
use crate::os::paths::Paths;
use crate::text::visible_line;

const LOOK_EVERY_MS: u8 = 50;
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
        let mut queue =
            Queue { events: attach(paths)?, host: self.host, open: VecDeque::new(), last: None };
        loop {
            let request = queue.next()?;
            let answer =
                prompt(&request, &mut queue).inspect_err(|_| drop(Term::stderr().show_cursor()))?;
            let sent = answer.map(|answer| super::answer::send(paths, request.id.clone(), answer));
            if let Some(Err(error)) = sent {
                say!("{}", style(visible_line(&format!("{error:#}"))).yellow())?;
            }
        }
    }
}

/// The open requests that are still to be shown.
struct Queue {
    events: Receiver<Stored>,
    host: Option<String>,
    open: VecDeque<Request>,
    /// The id of the one that was shown last, and how it ended if it has.
    last: Option<(String, Option<String>)>,
}

impl Queue {
    fn next(&mut self) -> Result<Request> {
        self.catch_up();
        if self.open.is_empty() {
            say!("{}", style("Waiting for requests. Press Ctrl-C to leave.").dim())?;
        }
        loop {
            if let Some(request) = self.open.pop_front() {
                self.last = Some((request.id.clone(), None));
                return Ok(request);
            }
            self.take(self.events.recv()?);
            self.catch_up();
        }
    }

    /// Takes in what has happened meanwhile, and says how the request on show ended if it has.
    fn catch_up(&mut self) -> Option<String> {
        while let Ok(stored) = self.events.try_recv() {
            self.take(stored);
        }
        self.last.as_ref()?.1.clone()
    }

    fn take(&mut self, stored: Stored) {
        self.open.retain(|request| request.id != stored.request.id);
        let is_wanted = self.host.as_ref().is_none_or(|host| *host == stored.request.host);
        match (&mut self.last, stored.state) {
            (Some((id, outcome)), state) if *id == stored.request.id => {
                *outcome = (state != State::Open).then(|| stored.outcome());
            }
            (_, State::Open) if is_wanted => self.open.push_back(stored.request),
            _ => {}
        }
    }
}

/// `None` if the request is skipped, or ends some other way.
fn prompt(request: &Request, queue: &mut Queue) -> Result<Option<Answer>> {
    say!("\x07")?;
    output::request(request)?;
    let mut choices = vec![("Allow once", Answer::AllowOnce), ("Deny", Answer::Deny)];
    if !request.always.is_empty() {
        let expires = Some(output::from_now(1.day())?);
        choices.insert(1, ("Allow always", Answer::AllowAlways { expires: None }));
        choices.push(("Allow for a day", Answer::AllowAlways { expires }));
    }
    let labels: Vec<_> = choices.iter().map(|(label, _)| *label).collect();
    let question = match queue.open.len() {
        0 => "Run it? (Esc skips)".to_owned(),
        others => format!("Run it? (Esc skips, {others} more waiting)"),
    };
    let theme = ColorfulTheme::default();
    if let Some(outcome) = until_first_key(&menu(&theme, &question, &labels)?, queue)? {
        say!("{} {}", request.id, visible_line(&outcome))?;
        return Ok(None);
    }
    let chosen =
        Select::with_theme(&theme).with_prompt(question).items(labels).default(0).interact_opt()?;
    Ok(chosen.map(|index| choices[index].1))
}

/// The menu as [`Select`] first draws it.
fn menu(theme: &dyn Theme, question: &str, labels: &[&str]) -> Result<String> {
    let mut menu = String::new();
    theme.format_select_prompt(&mut menu, question)?;
    for (index, label) in labels.iter().enumerate() {
        menu.push('\n');
        theme.format_select_prompt_item(&mut menu, label, index == 0)?;
    }
    Ok(menu)
}

/// A [`Select`] cannot be called off, so it starts only once there is a key for it to read.
/// Gives the request's outcome if that comes first.
fn until_first_key(menu: &str, queue: &mut Queue) -> Result<Option<String>> {
    let (keyboard, screen) = (std::io::stdin(), Term::stderr());
    let usual = tcgetattr(&keyboard)?;
    let mut key_by_key = usual.clone();
    key_by_key.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG;
    // A key that was pressed before the request appeared is no answer to it.
    tcsetattr(&keyboard, SetArg::TCSAFLUSH, &key_by_key)?;
    let shown = screen.write_line(menu);
    let has_no_key =
        || poll(&mut [PollFd::new(keyboard.as_fd(), PollFlags::POLLIN)], LOOK_EVERY_MS) == Ok(0);
    let mut outcome = None;
    while outcome.is_none() && has_no_key() {
        outcome = queue.catch_up();
    }
    tcsetattr(&keyboard, SetArg::TCSANOW, &usual)?;
    shown.and_then(|()| screen.clear_last_lines(menu.lines().count()))?;
    Ok(outcome)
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
