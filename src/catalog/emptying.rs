//! Writes that throw a file's content away and put nothing in its place.

use std::path::Path;

use super::Class;
use super::arguments::known;
use super::call::Call;
use super::effects::Use;
use super::removal::is_left_over;
use crate::shell::{Access, Invocation, Redirection, Stdin, Step, Word};
use crate::text::from_os;

/// How many steps around a redirection are searched for its commands.
const REACH: usize = 16;

impl Call<'_, '_> {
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
    match command.words.as_slice() {
        [Word::Known(cat), Word::Known(file)] if cat == "cat" => is_blank_source(file),
        words => matches!(words.first().and_then(known), Some(":" | "true" | "false")),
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
