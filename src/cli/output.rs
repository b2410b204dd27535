//! What several commands print alike.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use console::{StyledObject, style};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;

use crate::approval::Request;
use crate::catalog::Class;
use crate::daemon::Health;
use crate::policy::Verdict;
use crate::text::{mask_tokens, visible, visible_line};

/// `println!` that gives an error, and does not panic, when the reader has gone.
macro_rules! say {
    ($($argument:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($argument)*)))
    };
}
pub(super) use say;

/// Whether the error is that of a closed standard output. A socket fails in the same way.
pub fn has_lost_its_reader(error: &anyhow::Error) -> bool {
    let is_closed = || {
        let stdout = io::stdout();
        let mut asked = [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)];
        let ended = PollFlags::POLLERR | PollFlags::POLLHUP;
        poll(&mut asked, PollTimeout::ZERO).is_ok()
            && asked[0].revents().is_some_and(|found| found.intersects(ended))
    };
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        && error.chain().len() == 1
        && is_closed()
}

pub fn json_line(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}

pub fn verdict(verdict: Verdict) -> StyledObject<Verdict> {
    match verdict {
        Verdict::Allow => style(verdict).green(),
        Verdict::Confine => style(verdict).cyan(),
        Verdict::Review | Verdict::Ask => style(verdict).yellow(),
        Verdict::Deny => style(verdict).red(),
    }
}

pub fn class(class: Class) -> StyledObject<Class> {
    match class {
        Class::Read | Class::Work => style(class).green(),
        Class::Code => style(class).cyan(),
        Class::Escape => style(class).yellow(),
        Class::Danger => style(class).red(),
    }
}

/// A label and its value, in two columns.
pub fn fact(label: &str, value: impl std::fmt::Display) -> io::Result<()> {
    say!("{:12} {}", style(label).dim(), visible_line(&value.to_string()))
}

pub fn health(health: &Health) -> io::Result<()> {
    let name = if health.ok { style(&health.name).dim() } else { style(&health.name).red() };
    say!("{name:12} {}", visible_line(&health.detail))?;
    health.fix.iter().try_for_each(|fix| say!("{:12} fix: {}", "", visible_line(fix)))
}

/// The whole request. A bar before each line of the command keeps it from passing for a fact.
pub fn request(request: &Request) -> io::Result<()> {
    say!("{} {}", style("request").dim(), style(&request.id).bold())?;
    for line in visible(&request.command).split('\n') {
        say!("  {} {}", style("│").dim(), style(line).bold())?;
    }
    request
        .facts()
        .into_iter()
        .try_for_each(|(label, value)| say!("  {:9} {}", style(label).dim(), visible_line(&value)))
}

/// A span such as `30m`, `8h` or `7d`.
pub fn parse_span(text: &str) -> Result<jiff::Span, String> {
    let span = text.parse::<jiff::Span>().ok().filter(|span| span.is_positive());
    span.ok_or_else(|| "expected a length of time such as 30m, 8h or 7d".to_owned())
}

pub fn from_now(span: jiff::Span) -> anyhow::Result<jiff::Timestamp> {
    Ok(jiff::Zoned::now().checked_add(span)?.timestamp())
}

/// The lines that a change to a file removes and adds. Those that stay are left out, since
/// settings can hold keys.
pub fn difference(before: &str, after: &str) -> io::Result<()> {
    for line in similar::TextDiff::from_lines(before, after).iter_all_changes() {
        let text = visible_line(&mask_tokens(line.value().trim_end())).into_owned();
        match line.tag() {
            similar::ChangeTag::Insert => say!("{}", style(format!("+ {text}")).green())?,
            similar::ChangeTag::Delete => say!("{}", style(format!("- {text}")).red())?,
            similar::ChangeTag::Equal => {}
        }
    }
    Ok(())
}

/// Asks at a terminal. A script that gives the command has agreed by doing so.
pub fn is_agreed(question: &str) -> dialoguer::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(true);
    }
    dialoguer::Confirm::new().with_prompt(question).default(true).interact()
}
