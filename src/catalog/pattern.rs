//! Wildcard matching without compiling: each pattern here is used once, on a few short names.

/// Matches with `*` as any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    // Most patterns in a list differ at once.
    let first = pattern.as_bytes().first();
    (first == text.as_bytes().first() || first == Some(&b'*'))
        && match_with(pattern, text, |rest, c| literal(rest, |own| own == c))
}

pub fn matches_any_case(pattern: &str, text: &str) -> bool {
    match_with(pattern, text, |rest, c| literal(rest, |own| own.eq_ignore_ascii_case(&c)))
}

/// Whether a shell pattern may match a file name. It errs towards yes: letter case is ignored,
/// and a bracket stands for any character.
pub fn may_match_file(pattern: &str, name: &str) -> bool {
    match_with(pattern, name, |rest, c| {
        let same = |own: char| own.eq_ignore_ascii_case(&c);
        match rest.as_bytes() {
            [b'?', ..] => Some(1),
            [b'[', ..] => bracket_length(rest).or_else(|| literal(rest, same)),
            [b'\\', _, ..] => Some(1 + literal(&rest[1..], same)?),
            _ => literal(rest, same),
        }
    })
}

/// Whether some text that starts with `prefix` matches.
pub fn may_match_start(pattern: &str, prefix: &str) -> bool {
    let (fixed, open) =
        pattern.split_once('*').map_or((pattern, false), |(fixed, _)| (fixed, true));
    let agree = fixed.bytes().zip(prefix.bytes()).all(|(a, b)| a.eq_ignore_ascii_case(&b));
    agree && (open || prefix.len() <= fixed.len())
}

/// The item with exactly this name, or else with the longest pattern that matches it.
pub fn best<'p, T>(items: impl Iterator<Item = (&'p str, T)>, name: &str) -> Option<T> {
    items
        .filter(|(pattern, _)| matches(pattern, name))
        .max_by_key(|(pattern, _)| (*pattern == name, pattern.len()))
        .map(|(_, item)| item)
}

/// Whether a space-separated list has this item.
pub fn listed(list: &str, item: &str) -> bool {
    list.split_ascii_whitespace().any(|own| own == item)
}

/// Whether a pattern in a space-separated list matches.
pub fn any_matches(list: &str, text: &str) -> bool {
    list.split_ascii_whitespace().any(|pattern| matches(pattern, text))
}

fn literal(pattern: &str, accepts: impl Fn(char) -> bool) -> Option<usize> {
    pattern.chars().next().filter(|&own| accepts(own)).map(char::len_utf8)
}

fn bracket_length(pattern: &str) -> Option<usize> {
    let bytes = pattern.as_bytes();
    let first = if matches!(bytes.get(1), Some(b'!' | b'^')) { 2 } else { 1 };
    let mut at = first;
    loop {
        match bytes.get(at..)? {
            [] => return None,
            [b']', ..] if at > first => return Some(at + 1),
            [b'[', b':' | b'.' | b'=', ..] => at += pattern[at..].find(']')? + 1,
            [b'\\', ..] => at += 2,
            _ => at += 1,
        }
    }
}

/// `step` says how many bytes at the start of a pattern match one character.
fn match_with(
    mut pattern: &str,
    mut text: &str,
    step: impl Fn(&str, char) -> Option<usize>,
) -> bool {
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            last_star = Some((rest, text));
            continue;
        }
        let Some(c) = text.chars().next() else {
            return pattern.is_empty();
        };
        if let Some(length) = step(pattern, c) {
            (pattern, text) = (&pattern[length..], &text[c.len_utf8()..]);
        } else if let Some((after_star, from)) = last_star {
            let mut from = from.chars();
            from.next();
            (pattern, text) = (after_star, from.as_str());
            last_star = Some((pattern, text));
        } else {
            return false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_spans_any_text() {
        assert!(matches("describe-*", "describe-instances"));
        assert!(matches("*a*b", "xaxbab"));
        assert!(!matches("*a*b", "xaxba"));
        assert!(!matches("get", "Get"));
    }

    #[test]
    fn a_file_pattern_never_misses_what_the_shell_would_match() {
        for pattern in [".e?v", ".[e]nv", ".[]e]nv", ".[[:alpha:]]nv", ".[!x]nv", ".\\env", ".*"] {
            assert!(may_match_file(pattern, ".env"), "{pattern}");
        }
        assert!(!may_match_file("\\*", "a"));
    }
}
