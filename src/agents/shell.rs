//! The text that an agent gives to a shell, and the model's command inside it.

use std::path::Path;

use crate::os::environment::Environment;

/// A shell that an agent itself has started with `-c`.
pub struct ShellText<'a> {
    pub text: &'a str,
    /// The arguments before the text, which a model does not choose.
    pub options: &'a [String],
    pub env: Environment<'a>,
    pub home: &'a Path,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    /// It has to be judged as it stands.
    Plain,
    /// The model's command, in a wrapper that does nothing else of note.
    Wrapped(String),
    /// The same, where the wrapper first puts these folders at the start of `PATH`.
    WrappedWithPath(String, String),
    /// The agent's own work, in a form that a model cannot bring about.
    Housekeeping,
    /// It only starts the real shell, or the hook.
    Trampoline,
}

/// The value of `word`, if it is all in single quotes and writes each inner one as `escape`.
pub fn unquote(word: &str, escape: &str) -> Option<String> {
    let inner = word.strip_prefix('\'')?.strip_suffix('\'')?;
    let pieces: Vec<&str> = inner.split(escape).collect();
    (!pieces.iter().any(|piece| piece.contains('\''))).then(|| pieces.join("'"))
}

/// Whether a shell would read `word`, bare or in quotes, as just these characters.
pub fn is_literal_path(word: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@,".contains(c);
    word.starts_with('/') && word.chars().all(is_plain) && !word.contains("/..")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::unquote;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn quoted_text_comes_back(text in r#"['"\\ a;\n]{0,12}"#) {
            for escape in [r#"'"'"'"#, r"'\''"] {
                let word = format!("'{}'", text.replace('\'', escape));
                prop_assert_eq!(unquote(&word, escape), Some(text.clone()));
            }
        }

        #[test]
        fn what_is_unquoted_is_one_word_to_a_shell(inner in r#"('"'"'|['" a;]){0,8}"#) {
            let word = format!("'{inner}'");
            if let Some(value) = unquote(&word, r#"'"'"'"#) {
                prop_assert_eq!(shell_words::split(&word).unwrap(), [value]);
            }
        }
    }
}
