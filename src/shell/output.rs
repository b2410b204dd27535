//! What a few commands print, where their words alone decide it.

use super::value::is_digits;
use super::{Invocation, Stdin, Word};

impl Invocation {
    /// The words, if all are known.
    pub(super) fn known_words(&self) -> Option<Vec<&str>> {
        self.words.iter().map(known).collect()
    }

    /// All that it prints, if that is certain: for `echo`, `printf`, `cat` of a heredoc and a few more.
    pub fn output(&self) -> Option<String> {
        let program = known(self.words.first()?)?;
        if !matches!(program, "echo" | "printf" | "cat" | "basename" | "dirname") {
            return None;
        }
        match self.known_words()?.as_slice() {
            ["echo", "-n", words @ ..] => echo(words),
            ["echo", words @ ..] => Some(echo(words)? + "\n"),
            ["printf", format, words @ ..] => printf(format, words),
            ["cat"] | ["cat", "-"] => match &self.stdin {
                Stdin::Text(Word::Known(text)) => Some(text.clone()),
                _ => None,
            },
            [_, path] if path.starts_with('-') || path.ends_with('/') || path.contains("//") => {
                None
            }
            ["basename", path] => Some(format!("{}\n", path.rsplit('/').next()?)),
            ["dirname", path] => Some(match path.rsplit_once('/') {
                Some(("", _)) => "/\n".to_owned(),
                Some((folder, _)) => format!("{folder}\n"),
                None => ".\n".to_owned(),
            }),
            _ => None,
        }
    }

    /// Whether it prints one integer, or nothing. `reads_number` says that its input is one.
    pub(super) fn prints_number(&self, reads_number: bool) -> bool {
        // A word that is not known reads as an operand.
        let words: Vec<&str> = self.words.iter().map(|word| known(word).unwrap_or("?")).collect();
        let is_one = |index: usize| match &self.words[index] {
            Word::Known(text) => !text.starts_with('-'),
            Word::Glob(_) => false,
            Word::Unknown(unknown) => !unknown.splits,
        };
        match words.as_slice() {
            ["wc", "-l" | "-c" | "-w" | "-m"] | ["nproc"] | ["id", "-u" | "-g"] => true,
            ["date", "+%s" | "+%s%N" | "+%s%3N"] | ["date", "-u", "+%s"] => true,
            ["stat", "-c%s" | "-c%Y" | "-f%z" | "-f%m", _] => is_one(2),
            ["stat", "-c", "%s" | "%Y", _] | ["stat", "-f", "%z" | "%m", _] => is_one(3),
            ["git", "rev-list", "--count", ..] => (3..words.len()).all(is_one),
            [
                "grep",
                "-c" | "-ci" | "-ic" | "-cE" | "-Ec" | "-cF" | "-cv" | "-vc",
                _,
                file @ ..,
            ] => file.len() <= 1 && (2..words.len()).all(is_one),
            ["tr", "-d", _] | ["xargs"] => reads_number,
            _ => false,
        }
    }

    /// Whether it prints integers, one to a line.
    pub(super) fn prints_numbers(&self) -> bool {
        let is_number = |word: &Word| match word {
            Word::Known(text) => is_digits(text),
            Word::Glob(_) => false,
            Word::Unknown(unknown) => {
                unknown.numeric && unknown.prefix.is_empty() && unknown.suffix.is_empty()
            }
        };
        known(&self.words[0]) == Some("seq") && self.words[1..].iter().all(is_number)
    }
}

fn known(word: &Word) -> Option<&str> {
    match word {
        Word::Known(text) => Some(text),
        _ => None,
    }
}

/// Shells disagree on options and backslashes.
fn echo(words: &[&str]) -> Option<String> {
    let is_option = |word: &&str| {
        word.strip_prefix('-').is_some_and(|letters| letters.chars().all(|c| "neE".contains(c)))
    };
    let text = words.join(" ");
    (!words.first().is_some_and(is_option) && !text.contains('\\')).then_some(text)
}

fn printf(format: &str, mut words: &[&str]) -> Option<String> {
    // The format is used again for as long as words are left.
    if format.starts_with('-') || words.len() > 1 && format.len() > 64 {
        return None;
    }
    let mut text = String::new();
    loop {
        let before = words.len();
        let mut chars = format.chars();
        while let Some(c) = chars.next() {
            match c {
                '%' | '\\' => match (c, chars.next()?) {
                    ('%', 's') => text.push_str(words.split_off_first().unwrap_or(&"")),
                    ('%', '%') | ('\\', '\\') => text.push(c),
                    ('\\', 'n') => text.push('\n'),
                    ('\\', 't') => text.push('\t'),
                    _ => return None,
                },
                _ => text.push(c),
            }
        }
        if words.is_empty() || words.len() == before {
            return Some(text);
        }
    }
}
