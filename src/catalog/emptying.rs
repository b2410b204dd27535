//! Writes that throw a file's content away and put nothing in its place.

use std::path::Path;

use super::Class;
use super::arguments::known;
use super::call::Call;
use super::effects::Use;
use super::removal::is_left_over;
use crate::shell::{Access, Redirection, Step, Word};
use crate::text::from_os;

impl Call<'_, '_> {
    pub fn empty(&mut self, word: &Word) {
        match self.paths(word, true) {
            Some(paths) => paths.iter().for_each(|real| self.empty_path(&real.path)),
            None => self.touch(word, Use::Delete),
        }
    }

    pub fn empty_path(&mut self, path: &Path) {
        let has_content = || {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0)
        };
        if !self.scope.remote && !is_left_over(path) && !self.is_disposable(path) && has_content() {
            self.doubt(
                Class::Danger,
                format!("throws away the content of {}", from_os(path)),
            );
        }
    }
}

/// Whether reading it gives nothing worth keeping.
pub fn is_blank_source(path: &str) -> bool {
    matches!(
        path,
        "/dev/null" | "/dev/zero" | "/dev/random" | "/dev/urandom"
    )
}

/// Whether the redirection only loses what its file holds, given the steps that follow it.
pub fn loses_content(redirection: &Redirection, following: &[Step]) -> bool {
    if redirection.access != Access::Truncate {
        return false;
    }
    if let Some(content) = &redirection.content {
        return content.trim().is_empty();
    }
    let Some(command) = following.iter().find_map(|step| match step {
        Step::Run(invocation) => Some(&invocation.words),
        _ => None,
    }) else {
        return true;
    };
    let mut words = command.iter().map(|word| known(word).unwrap_or_default());
    match words.next() {
        Some(":" | "true" | "false") => true,
        Some("echo" | "printf") => false,
        // `sort f > f` reads a file that is already empty, and `git show HEAD:f > f` is a checkout.
        program => words.any(|word| {
            (program == Some("cat") && command.len() == 2 && is_blank_source(word))
                || word.rsplit(':').next() == known(&redirection.target)
        }),
    }
}
