//! What the words of a program that is not in the catalogue give away.

use super::arguments::known;
use super::call::Call;
use super::conditions::destructive_word;
use super::{Class, pattern};
use crate::shell::Word;

/// Flags by which tools usually take shell text.
const TAKES_COMMAND: &str = "-s -x -ex --shell --exec --execute --command --cmd --run";

impl Call<'_, '_> {
    /// For flags that the catalogue does not know, from the word at `from` on.
    pub fn commands_in_flags(&mut self, words: &[Word], from: usize) {
        for (index, word) in words.iter().enumerate().skip(from) {
            let next = || Some((known(word)?, known(words.get(index + 1)?)?));
            let pair = known(word).and_then(|word| word.split_once('=')).or_else(next);
            if let Some((_, text)) = pair
                .filter(|(flag, text)| text.contains(' ') && pattern::listed(TAKES_COMMAND, flag))
            {
                self.word = None;
                // Debuggers take it after a word of their own.
                self.embedded_command(text.strip_prefix("shell ").unwrap_or(text));
            }
        }
    }

    /// A program that is not known may be a wrapper, or a tool in other letters on a file system that ignores case.
    pub fn may_wrap(&mut self, words: &[Word]) {
        let starts_command =
            |word: &Word| matches!(known(word), Some("git" | "sh" | "bash" | "zsh" | "find"));
        // What the known words show does not depend on the others.
        let mut command: Vec<_> = words.iter().map(|word| known(word).unwrap_or("_")).collect();
        let lower = command[0].to_ascii_lowercase();
        // git keeps each subcommand as a program too.
        let of_git = command[0].rsplit('/').next().and_then(|name| name.strip_prefix("git-"));
        match words.iter().position(starts_command) {
            _ if of_git.is_some() => drop(command.splice(..1, ["git", of_git.unwrap_or_default()])),
            _ if lower != command[0] && self.line.catalog.tool(&lower).is_some() => {
                command[0] = &lower
            }
            Some(start) if start > 0 => drop(command.drain(..start)),
            _ => return,
        }
        self.word = None;
        self.embedded_command(&shell_words::join(command));
    }

    /// For a tool, subcommand or script that the catalogue does not know.
    pub fn destructive_words(&mut self, words: &[Word], from: usize) {
        let asks_for_help = words.last().and_then(known) == Some("--help");
        if let Some(index) = destructive_word(&words[from..]).filter(|_| !asks_for_help) {
            self.part.dangerous_words.push(0);
            self.word = Some(from + index);
            self.raise(
                Class::Danger,
                format!("is told to {}", words[from + index].as_written().trim_start_matches('-')),
            );
        }
    }
}
