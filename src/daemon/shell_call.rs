//! What a shell is asked to do, from its arguments.

/// Single-letter options that change neither what the text means nor where commands come from.
const PLAIN_FLAGS: &str = "celuxvfih";
const PLAIN_LONG_OPTIONS: &[&str] =
    &["--login", "--noprofile", "--norc", "--noediting", "--posix", "--no-rcs", "--verbose"];
const PLAIN_SET_OPTIONS: &[&str] =
    &["errexit", "nounset", "pipefail", "xtrace", "verbose", "noglob"];

#[derive(Debug, PartialEq)]
pub enum ShellCall<'a> {
    /// `-c TEXT`, where `arguments` are `$0`, `$1` and so on, and TEXT is `argv[index]`.
    Text { index: usize, arguments: &'a [String] },
    /// No text and no script: commands come from standard input.
    Reader,
    /// A script, or options that the catalogue has to judge.
    Other,
}

pub fn read(argv: &[String]) -> ShellCall<'_> {
    let (mut index, mut has_text) = (1, false);
    while let Some(word) = argv.get(index).filter(|word| word.starts_with(['-', '+'])) {
        index += 1;
        match word.as_str() {
            "-" | "--" => break,
            long if PLAIN_LONG_OPTIONS.contains(&long) => {}
            flags => {
                for flag in flags.chars().skip(1) {
                    if flag == 'o'
                        && argv
                            .get(index)
                            .is_some_and(|name| PLAIN_SET_OPTIONS.contains(&name.as_str()))
                    {
                        index += 1;
                    } else if !PLAIN_FLAGS.contains(flag) {
                        return ShellCall::Other;
                    }
                    has_text |= flag == 'c';
                }
            }
        }
    }
    match (has_text, argv.get(index)) {
        (true, Some(_)) => ShellCall::Text { index, arguments: &argv[index + 1..] },
        (false, None) => ShellCall::Reader,
        _ => ShellCall::Other,
    }
}
