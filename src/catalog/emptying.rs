//! Writes that throw a file's content away and put nothing new in its place.

use std::path::Path;

use super::Class;
use super::arguments::{Arguments, known};
use super::call::Call;
use super::effects::Use;
use super::output::Printed;
use super::pattern;
use super::removal::is_left_over;
use crate::shell::{Access, Invocation, Redirection, Stdin, Step, Word};
use crate::text::from_os;

/// How many steps around a redirection are searched for its commands.
const REACH: usize = 16;

/// They print no more than they are given.
const FILTERS: &str = "cat head tail sort uniq tr cut od xxd base64";

impl Call<'_, '_> {
    /// For the tools that put their input into files.
    pub fn overwrite_from_input(&mut self, tool: &str, arguments: &Arguments) {
        let is_worthless = |input| match input {
            Printed::Text(text) => text.trim().is_empty(),
            Printed::File(path) => is_blank_source(&from_os(&path)),
            other => matches!(other, Printed::Committed),
        };
        match tool {
            "tee" | "sponge"
                if !arguments.has("-a --append") && is_worthless(self.input().printed) =>
            {
                arguments.operand_words().for_each(|file| self.empty(file));
            }
            "tar" | "gtar" | "bsdtar"
                if arguments.has("-x --extract --get")
                    && !arguments.has("-k -O --to-stdout")
                    && matches!(self.input().printed, Printed::Committed)
                    && self.is_workspace(arguments.values("-C --directory").last()) =>
            {
                self.doubt(Class::Danger, "overwrites the workspace's unsaved work");
            }
            _ => {}
        }
    }

    /// Whether `folder`, or without one the working folder, may be the workspace itself.
    fn is_workspace(&self, folder: Option<&Word>) -> bool {
        let paths = self.paths(folder.unwrap_or(&Word::Known(".".to_owned())), true);
        paths.into_iter().flatten().any(|it| Some(&*it.path) == self.line.context.workspace)
    }

    pub fn empty(&mut self, word: &Word) {
        match self.paths(word, true) {
            Some(paths) => paths.iter().for_each(|real| self.empty_path(&real.path)),
            None => self.touch(word, Use::Delete),
        }
    }

    pub fn empty_path(&mut self, path: &Path) {
        let has_content = || path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if !self.scope.remote && !is_left_over(path) && !self.is_disposable(path) && has_content() {
            self.doubt(Class::Danger, format!("throws away the content of {}", from_os(path)));
        }
    }
}

/// The output of a call with this title, if it has nothing new in it.
pub fn stale_output(title: &str, arguments: &Arguments) -> Option<Printed> {
    let names_a_version = || arguments.operand_words().any(|word| word.as_written().contains(':'));
    match title {
        "git archive" => Some(Printed::Committed),
        "git show" | "git cat-file" => names_a_version().then_some(Printed::Committed),
        "true" | "false" | ":" => Some(Printed::Text("".into())),
        _ => None,
    }
}

/// Whether reading it gives nothing worth keeping.
pub fn is_blank_source(path: &str) -> bool {
    matches!(path, "/dev/null" | "/dev/zero" | "/dev/random" | "/dev/urandom")
}

/// The redirections among the steps that only lose what their file holds.
pub fn losing_steps(steps: &[Step]) -> Vec<usize> {
    let loses = |&index: &usize| matches!(&steps[index], Step::Redirect(redirection) if loses_content(redirection, steps, index));
    (0..steps.len()).filter(loses).collect()
}

fn loses_content(redirection: &Redirection, steps: &[Step], index: usize) -> bool {
    let target = known(&redirection.target);
    if redirection.access != Access::Truncate || target == Some("/dev/null") {
        return false;
    }
    if let Some(content) = &redirection.content {
        return content.trim().is_empty();
    }
    let Some(command) = steps[index..].iter().take(REACH).find_map(as_run) else {
        return true;
    };
    let pipeline = std::iter::successors(Some(command), |command| match command.stdin {
        Stdin::Pipe(Some(step)) => as_run(steps.get(step)?),
        _ => None,
    });
    prints_nothing(command)
        || target.is_some_and(|file| pipeline.take(REACH).any(|command| reads(command, file)))
}

fn as_run(step: &Step) -> Option<&Invocation> {
    match step {
        Step::Run(invocation) => Some(invocation),
        _ => None,
    }
}

fn prints_nothing(command: &Invocation) -> bool {
    let words: Vec<_> = command.words.iter().map(Word::as_written).collect();
    let is_option = |word: &&str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    match words.as_slice() {
        [":" | "true" | "false", ..] | ["exec"] => true,
        ["head", "-c0" | "-n0" | "-0", ..] | ["head", "-c" | "-n", "0", ..] => true,
        [filter, rest @ ..] if pattern::listed(FILTERS, filter) => {
            let mut files = rest.iter().copied().filter(|word| !is_option(word)).peekable();
            match (files.peek(), &command.stdin) {
                (None, Stdin::File(input)) => is_blank_source(input.as_written()),
                (first, _) => first.is_some() && files.all(is_blank_source),
            }
        }
        _ => false,
    }
}

/// `sort f > f` reads a file that is already empty, and `git show HEAD:f > f` is a checkout.
fn reads(command: &Invocation, file: &str) -> bool {
    let is_file = |word: &Word| {
        known(word)
            .and_then(|text| text.rsplit(':').next())
            .is_some_and(|name| name.trim_start_matches("./") == file.trim_start_matches("./"))
    };
    !matches!(command.words.first().and_then(known), Some("echo" | "printf"))
        && (command.words.iter().skip(1).any(is_file)
            || matches!(&command.stdin, Stdin::File(word) if is_file(word)))
}
