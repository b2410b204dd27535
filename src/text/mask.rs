//! Tokens stay out of logs, chats and models. A mask never covers shell syntax, so it cannot
//! hide what a command does from the person who approves it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Match, Regex};

use super::is_secret_name;

const MASK: &str = "[masked]";
const MIN_SECRET_VALUE: usize = 6;

/// Tokens that their form gives away. Each pattern has one group: the token.
const FORMS: &[&str] = &[
    r"\b((?:sk|pk|rk)[-_][\w-]{16,})",
    r"\b((?:gh[pousr]_|github_pat_|glpat-|hf_|npm_|pypi-|dop_v1_|shpat_|xapp-|xox[a-z]-)[\w-]{10,})",
    r"\b((?:AKIA|ASIA)[A-Z0-9]{12,}|AIza[\w-]{20,}|ya29\.[\w.-]{20,})",
    r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"(\d{6,}:[\w-]{30,})",
    r"hooks\.slack\.com/services/([\w/]+)",
    r"://[\w.%+-]*:([\w.%+~!*=-]+)@",
    r"PRIVATE KEY-----\s+((?:[A-Za-z0-9+/=]{16,}\s+)+)",
];

const AUTHORIZATION: &str = r"(?i:\bbearer|authorization: ?(?:basic|token)) +([\w.~+/=-]{6,})";

/// Tokens that the words before them give away.
const LABELLED: &[&str] = &[
    AUTHORIZATION,
    r#"(?i:token|secret|passw(?:or)?d|passphrase|(?:api|access|private|secret)[_-]?key)["']?(?:=|: ?)["']?([\w+][\w.~+/=@%!^-]{3,})"#,
    r#"(?:_KEY|_PASS|_PWD|_AUTH|_PAT)=["']?([\w+][\w.~+/=@%!^-]{3,})"#,
    r#"--(?i:[a-z-]*(?:token|secret|password|api-key)) +["']?([\w+][\w.~+/=@%!^-]{3,})"#,
    r#" (?:-u|--user) +["']?[\w.@-]+:([A-Za-z_][\w.~+=@%!^-]{3,})"#,
];

/// A whole value in a file of settings, under a key that is for a secret.
const SETTING: &str = r#"(?im:(?:token|secret|passw(?:or)?d|(?:api|access|private|secret)[_-]?key|_auth|key-data)["']?[ \t]*[=:>][ \t]*["']?([\w+][\w.~+/=@%!^-]{7,})(?:["'<]|[ \t\r]*$))"#;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| forms_or(LABELLED));
static STORED_TOKEN: LazyLock<Regex> = LazyLock::new(|| forms_or(&[SETTING, AUTHORIZATION]));

fn forms_or(others: &[&str]) -> Regex {
    let patterns = [FORMS, others].concat().join("|");
    Regex::new(&format!("(?-u){patterns}")).expect("the token patterns are valid")
}

/// Whether the text of a file of settings has a token. A word such as `required` is none.
pub fn holds_token(text: &str) -> bool {
    const LONGEST_WORD: usize = 24;
    let mut tokens = STORED_TOKEN.captures_iter(text).filter_map(|found| token_of(&found));
    tokens.any(|token| {
        token.len() > LONGEST_WORD || token.as_str().contains(|c: char| c.is_ascii_digit())
    })
}

fn token_of<'t>(found: &Captures<'t>) -> Option<Match<'t>> {
    found.iter().skip(1).flatten().next()
}

/// `text` with token-like strings replaced.
pub fn mask_tokens(text: &str) -> Cow<'_, str> {
    TOKEN.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        let token = token_of(found).unwrap_or(whole);
        let (before, after) = (whole.start()..token.start(), token.end()..whole.end());
        format!("{}{MASK}{}", &text[before], &text[after])
    })
}

/// `text` with the value of each secret-looking variable replaced by its name. A shell has
/// already expanded `$TOKEN` by the time a program's arguments arrive.
pub fn mask_values<'a>(
    text: &'a str,
    env: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Cow<'a, str> {
    let mut text = Cow::Borrowed(text);
    for (name, value) in env {
        let could_hide_meaning = value.starts_with(['/', '~', '-', '.'])
            || value.contains(|c: char| c.is_whitespace() || ";|<>`()".contains(c));
        if value.len() >= MIN_SECRET_VALUE
            && text.contains(value)
            && !could_hide_meaning
            && is_secret_name(name)
        {
            text = Cow::Owned(text.replace(value, &format!("[${name}]")));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_masked_and_the_rest_is_kept() {
        for (text, masked) in [
            (
                "curl -H 'Authorization: Bearer abc123def' x",
                "curl -H 'Authorization: Bearer [masked]' x",
            ),
            ("API_TOKEN=hunter22 ./deploy", "API_TOKEN=[masked] ./deploy"),
            ("psql postgres://app:hunter22@db/x", "psql postgres://app:[masked]@db/x"),
            ("echo ghp_0123456789abcdefghij;ls", "echo [masked];ls"),
            ("tool --password hunter22 go", "tool --password [masked] go"),
        ] {
            assert_eq!(mask_tokens(text), masked);
        }
    }

    #[test]
    fn shell_syntax_and_ordinary_text_are_never_masked() {
        for text in [
            "TOKEN=$(rm -rf x) ls",
            "git show 0123456789abcdef0123456789abcdef01234567",
            "docker run -u 1000:1000 image",
            "grep -rn token src",
        ] {
            assert_eq!(mask_tokens(text), text);
        }
    }

    #[test]
    fn values_of_secret_variables_become_their_names() {
        let env = [("MY_KEY", "opaque-value"), ("USER", "someone"), ("X_TOKEN", "/etc/hosts")];
        assert_eq!(
            mask_values("t opaque-value someone /etc/hosts", env),
            "t [$MY_KEY] someone /etc/hosts"
        );
    }
}
