//! Shell start-up files without their secrets. A login shell needs the rest of such a file, and
//! would otherwise set again the variables that confinement has removed.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::Plan;
use super::variables::is_kept;

/// A longer file reads as empty.
const MAX_FILE: usize = 1 << 20;

/// What a confined command sees in place of the file. `None` if there is nothing to keep from it.
pub fn copy_of(path: &Path, plan: &Plan) -> io::Result<Option<String>> {
    let mut bytes = Vec::with_capacity(8 << 10);
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
        file => file?.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes)?,
    };
    if bytes.len() > MAX_FILE {
        return Ok(Some(String::new()));
    }
    let text = String::from_utf8_lossy(&bytes);
    let copy = without_values(&text, |name, value| !is_kept(plan, name, value.as_ref()));
    Ok((copy.len() < text.len()).then_some(copy))
}

fn without_values(text: &str, is_secret: impl Fn(&str, &str) -> bool) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut copy = String::with_capacity(text.len());
    let mut rest = text;
    // fish and csh put a space between a name and its value.
    let mut follows_set = false;
    while let Some(start) = rest.find(in_name) {
        let (gap, word) = rest.split_at(start);
        let (name, after) = word.split_at(word.find(|c| !in_name(c)).unwrap_or(word.len()));
        let is_flag = gap.ends_with('-');
        let assigned = match after.strip_prefix('=') {
            None if follows_set && !is_flag => Some(after.trim_start_matches([' ', '\t'])),
            assigned => assigned,
        };
        follows_set = matches!(name, "set" | "setenv") || follows_set && is_flag;
        let secret = assigned.and_then(literal).filter(|(_, value)| is_secret(name, value));
        let (from, value) = secret.unwrap_or((after, ""));
        copy.push_str(&rest[..rest.len() - from.len()]);
        rest = &from[value.len()..];
    }
    copy + rest
}

/// The text from a value's first character on, and the value, if dropping it keeps the syntax whole.
fn literal(text: &str) -> Option<(&str, &str)> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '\'' | '"')) else {
        let end = text.find(|c: char| c.is_whitespace() || ";&|<>()'\"`$\\".contains(c));
        return Some((text, &text[..end.unwrap_or(text.len())]));
    };
    let body = &text[1..];
    let is_escaped = |at: usize| quote == '"' && body[..at].ends_with('\\');
    let (end, _) = body.match_indices(quote).find(|&(at, _)| !is_escaped(at))?;
    let value = &body[..end];
    // The quote may close a string that the name stands in, as in `echo "set KEY=" "$a"`.
    let is_value = !value.starts_with([' ', ';', ')'])
        && (!value.contains('\n') || value.starts_with(['-', '{']));
    let is_computed = quote == '"' && (value.starts_with('$') || value.contains("$("));
    (is_value && !is_computed).then_some((body, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str) -> String {
        without_values(text, |name, _| name.ends_with("KEY"))
    }

    #[test]
    fn a_secret_loses_its_value_and_nothing_else() {
        for (text, expected) in [
            ("export A=1 KEY=ab-1/2== B=2", "export A=1 KEY= B=2"),
            ("\u{feff}KEY='a \"$b'\r\nA=é\r\n", "\u{feff}KEY=''\r\nA=é\r\n"),
            (r#"if a; then KEY="b\"c;d"; fi"#, r#"if a; then KEY=""; fi"#),
            ("KEY=\"-----BEGIN\nab\n\"\nA=1", "KEY=\"\"\nA=1"),
            ("alias a='KEY=b tool'", "alias a='KEY= tool'"),
            ("# export OLD_KEY=ab", "# export OLD_KEY="),
            ("set -gx KEY 'ab'\nset --export KEY ab", "set -gx KEY ''\nset --export KEY "),
            ("setenv KEY ab", "setenv KEY "),
        ] {
            assert_eq!(redacted(text), expected);
        }
    }

    #[test]
    fn what_spells_out_no_secret_is_kept() {
        for text in [
            "KEY=$(pass show a)",
            "KEY=\"$(cat \"$HOME/a\")\"",
            "KEY=`cat a`",
            "echo \"set KEY=\"\nif a; then echo \"b\"; fi",
            "echo KEY is unset",
            "set -e\nA=KEY tool",
            "KEY='",
        ] {
            assert_eq!(redacted(text), text);
        }
    }
}
