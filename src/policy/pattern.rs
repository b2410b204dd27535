//! The pattern of a rule: words, in which `*` stands for any text.

use crate::os::paths;
use crate::wire::place;

/// Stands between words, which cannot hold it.
const BOUNDARY: char = '\0';
/// Stands for a word whose value is not known.
const UNKNOWN: &str = "\u{1}\u{10ffff}";
/// A `*` that means itself.
const LITERAL_STAR: &str = "[*]";
const MAX_LENGTH: usize = 4096;

#[derive(Debug, Clone)]
pub struct Pattern {
    /// Each word, or `None` for one with a wildcard. A closing `*` is not among them.
    words: Vec<Option<String>>,
    /// The text around the wildcards, with [`BOUNDARY`] between words.
    pieces: Vec<String>,
    /// Whether it has Claude Code's spelling, and so allows only a direct call.
    pub(super) is_claudes: bool,
    /// Whether a closing `*` lets any words follow, or none.
    open_ended: bool,
}

impl Pattern {
    /// Takes `npm test *`, and Claude Code's `Bash(npm test *)` and `Bash(npm test:*)`.
    pub fn parse(written: &str) -> Result<Pattern, String> {
        let text = written.trim();
        let text = match text.split_once('(').zip(text.strip_suffix(')')) {
            Some(((tool, _), call)) if tool.eq_ignore_ascii_case("Bash") => &call[tool.len() + 1..],
            Some(((tool, _), _)) if is_tool_name(tool) => {
                return Err(format!(
                    "only commands have rules; `{tool}` belongs in `tools.allow` or `tools.deny`"
                ));
            }
            _ if text == "Bash" => "*",
            _ => text,
        };
        let is_claudes = written.trim() != text && text != "*";
        if text.len() > MAX_LENGTH || text.contains(BOUNDARY) {
            return Err(format!("a rule has at most {MAX_LENGTH} bytes and no NUL"));
        }
        let text =
            text.strip_suffix(":*").map_or_else(|| text.to_owned(), |prefix| format!("{prefix} *"));
        let mut words = shell_words::split(&text).map_err(|error| error.to_string())?;
        if words.is_empty() {
            return Err("a rule needs a program; \"*\" matches every one".to_owned());
        }
        for word in &mut words {
            let rest = ["~", "$HOME", "${HOME}"].iter().find_map(|start| word.strip_prefix(start));
            if let Some(rest) = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                *word = home()? + rest;
            }
        }
        let open_ended = words.len() > 1 && words.pop_if(|word| word == "*").is_some();
        let literal = |word: &String| {
            <[String; 1]>::try_from(split_at_wildcards(word)).ok().map(|[word]| word)
        };
        Ok(Pattern {
            pieces: split_at_wildcards(&words.join(&BOUNDARY.to_string())),
            words: words.iter().map(literal).collect(),
            open_ended,
            is_claudes,
        })
    }

    /// The pattern that matches exactly these words.
    pub fn quote<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
        let escaped = words.into_iter().map(|word| word.replace('*', LITERAL_STAR));
        let quoted = escaped.map(|word| {
            if word == ">" || word == "<" { word } else { shell_words::quote(&word).into_owned() }
        });
        quoted.collect::<Vec<_>>().join(" ")
    }

    /// The words before the first wildcard.
    pub(super) fn leading_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map_while(Option::as_deref)
    }

    pub(super) fn spells(&self, word: &str) -> bool {
        self.words.iter().flatten().any(|spelled| spelled == word)
    }

    /// `None` is a word whose value is not known, which only a wildcard matches.
    pub fn matches(&self, words: &[Option<&str>]) -> bool {
        // Most candidates differ before the first wildcard, which shows without joining the words.
        let mut bytes = words.iter().flat_map(|word| word.unwrap_or(UNKNOWN).bytes().chain([0]));
        if !self.pieces[0].bytes().all(|byte| bytes.next() == Some(byte)) {
            return false;
        }
        let mut text = String::new();
        for word in words {
            text.push_str(word.unwrap_or(UNKNOWN));
            text.push(BOUNDARY);
        }
        let (first, others) =
            self.pieces.split_first().expect("splitting gives at least one piece");
        let Some(mut rest) = text.strip_prefix(first.as_str()) else {
            return false;
        };
        let Some((last, middle)) = others.split_last() else {
            return rest.starts_with(BOUNDARY) && (self.open_ended || rest.len() == 1);
        };
        for piece in middle {
            let Some((_, after)) = rest.split_once(piece.as_str()) else {
                return false;
            };
            rest = after;
        }
        let last = format!("{last}{BOUNDARY}");
        if self.open_ended { rest.contains(&last) } else { rest.ends_with(&last) }
    }

    /// Like [`Pattern::matches`], but from its first option on, an open-ended pattern finds its
    /// words anywhere: `git push --force *` matches `git push origin --force`.
    pub(super) fn matches_in_any_order(&self, words: &[Option<&str>]) -> bool {
        if !self.open_ended {
            return false;
        }
        let fixed = self.words_before_options().count();
        let mut wanted = self.words.iter().map(Option::as_deref);
        wanted.by_ref().take(fixed).eq(words.iter().copied().take(fixed))
            && wanted.all(|word| word.is_some() && words[fixed..].contains(&word))
    }

    pub(super) fn words_before_options(&self) -> impl Iterator<Item = &str> {
        self.leading_words().take_while(|word| !word.starts_with('-'))
    }
}

/// What `~` means in a rule. The command's own `~` is already expanded.
fn home() -> Result<String, String> {
    if place::system_state().is_some() {
        return Err(
            "on a system install each agent has its own home; write the path out".to_owned()
        );
    }
    let home = std::env::home_dir().ok_or("cannot find the home folder")?;
    Ok(crate::text::from_os(&paths::real(&home)).into_owned())
}

fn is_tool_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphabetic())
}

fn split_at_wildcards(text: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for (index, stretch) in text.split(LITERAL_STAR).enumerate() {
        let mut parts = stretch.split('*');
        let current = pieces.last_mut().expect("there is always a piece");
        current.extend((index > 0).then_some("*").into_iter().chain(parts.next()));
        pieces.extend(parts.map(str::to_owned));
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, command: &str) -> bool {
        let words = shell_words::split(command).unwrap();
        let words: Vec<_> =
            words.iter().map(|word| (word != "?").then_some(word.as_str())).collect();
        Pattern::parse(pattern).unwrap().matches(&words)
    }

    #[test]
    fn patterns_match_as_claude_codes_do() {
        for (pattern, yes, no) in [
            (
                "Bash(foo test)",
                &["foo test"][..],
                &["foo test x", "foo", "'foo test'", "foo ?"][..],
            ),
            ("Bash(bar:*)", &["bar", "bar x y", "bar ?"], &["barn", "/bin/bar"]),
            ("qux * main", &["qux a b main"], &["qux main", "qux a main x", "qux a domain"]),
            ("ls*", &["ls", "ls -l", "lsof"], &["als"]),
            ("git * main *", &["git push main", "git a main b"], &["git a mainly"]),
            ("*", &["anything at all"], &[]),
            ("echo [*]", &["echo *"], &["echo x"]),
        ] {
            yes.iter()
                .for_each(|command| assert!(matches(pattern, command), "{pattern} / {command}"));
            no.iter()
                .for_each(|command| assert!(!matches(pattern, command), "{pattern} / {command}"));
        }
    }

    #[test]
    fn a_quoted_command_matches_itself_and_nothing_longer() {
        let pieces = ["a", "*", "[", "]", "[*]", " ", "'", "\"", ":", "\\", "#", "(", ")", "\n"];
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let mut word = || {
                (0..rng.usize(..5)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>()
            };
            let words = ["tool".to_owned(), word(), word()];
            let pattern =
                Pattern::parse(&Pattern::quote(words.iter().map(String::as_str))).unwrap();
            let mut subject: Vec<_> = words.iter().map(|word| Some(word.as_str())).collect();
            assert!(pattern.matches(&subject), "{words:?}");
            subject.push(Some("more"));
            assert!(!pattern.matches(&subject), "{words:?}");
        }
    }

    #[test]
    fn any_text_parses_or_is_refused_without_a_panic() {
        let pieces =
            ["Bash(", "Read(", ")", ":*", "*", "[*]", " ", "'", "\\", "é", "\0", "-f", "a"];
        let mut rng = fastrand::Rng::with_seed(3);
        let parsed = (0..50_000).filter(|_| {
            let text: String =
                (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let words = &[Some("a"), None, Some("-f")][..rng.usize(..4)];
            Pattern::parse(&text)
                .is_ok_and(|pattern| pattern.matches(words) | pattern.matches_in_any_order(words))
        });
        assert!(parsed.count() > 0);
    }
}
