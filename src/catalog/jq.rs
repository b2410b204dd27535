//! The functions and variables that a jq or yq filter names.

/// Names outside strings. Fields such as `.env` and keys such as `env:` are left out.
pub fn names(filter: &str) -> Vec<&str> {
    let bytes = filter.as_bytes();
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let mut names = Vec::new();
    // For each open parenthesis, whether it began in a string, as `"\(.a)"` does.
    let mut open = Vec::new();
    // A quote in a comment would hide what follows it, so with a comment nothing counts as a string.
    let mut trust_strings = true;
    let (mut at, mut in_string) = (0, false);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => in_string = !in_string && trust_strings,
            b'\\' if in_string && bytes.get(at) != Some(&b'(') => at += 1,
            b'(' if !in_string || bytes[start - 1] == b'\\' => {
                open.push(std::mem::take(&mut in_string))
            }
            _ if in_string => {}
            b'#' => trust_strings = false,
            b')' => in_string = open.pop().unwrap_or(false) && trust_strings,
            _ if in_name(byte) || byte == b'$' => {
                at += bytes[at..].iter().take_while(|&&byte| in_name(byte)).count();
                let is_field = start > 0 && bytes[start - 1] == b'.' && byte != b'$';
                if !is_field && (bytes.get(at) != Some(&b':') || byte == b'$') {
                    // jq allows a space after the `$`.
                    names.push(if &filter[start..at] == "ENV" {
                        "$ENV"
                    } else {
                        &filter[start..at]
                    });
                }
            }
            _ => {}
        }
    }
    names
}
