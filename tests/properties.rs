//! Wrapping, quoting, nesting or chaining a command never lowers its class, and no text makes the
//! analysis panic. The commands are the catalogue's own examples. Nothing here is run.

mod sample;

use std::path::Path;

use execgate::catalog::Class;
use execgate::shell::LimitExceeded;
use fastrand::Rng;
use sample::{Sample, on_large_stack};

/// `TEXT` stands for the command, and `QUOTED` for the command as one word.
#[rustfmt::skip]
const NESTINGS: &[&str] = &[
    "( TEXT\n)", "{ TEXT\n}", "! { TEXT\n}", "time { TEXT\n}", ": $( TEXT\n)", "echo \"$( TEXT\n)\"",
    "v=$( TEXT\n)", ": ${v:-$( TEXT\n)}", "cat <( TEXT\n)", "[[ -n $( TEXT\n) ]]", "v=( $( TEXT\n) )",
    "if true; then TEXT\nfi", "if false; then :; else TEXT\nfi", "until TEXT\ndo :; done",
    "for v in 1 2; do TEXT\ndone", "while false; do TEXT\ndone", "case a in b) TEXT\n;; esac",
    "fNUMBER() { TEXT\n}; fNUMBER", "fNUMBER() { TEXT\n}", "eval QUOTED", "v=QUOTED; eval \"$v\"",
    "trap QUOTED EXIT", "sh -c QUOTED", "bash -lc QUOTED", "zsh -c QUOTED", "env sh -ec QUOTED",
    "bash <<'ENDNUMBER'\nTEXT\nENDNUMBER", "sh <<<QUOTED", "printf '%s\\n' QUOTED | sh",
    "sh -c 'eval \"$1\"' sh QUOTED", "find . -maxdepth 0 -exec sh -c QUOTED \\;",
    "true; TEXT", "TEXT\ntrue", "true && { TEXT\n}", "false || { TEXT\n}", "{ TEXT\n} | cat",
    "{ TEXT\n} & wait", "exit\nTEXT", "# note\n\nTEXT", "set -eu; TEXT", "cd . && { TEXT\n}",
    "{ TEXT\n} >/dev/null 2>&1",
];

/// These go before a single program and its arguments.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "command", "exec", "time", "time -p", "env", "env -i", "env -u A B=1 ", "A=1", "nice",
    "nice -n 5", "nohup", "timeout 5", "timeout -s KILL -k 1 5", "stdbuf -oL", "setsid", "sudo",
    "xargs", "echo a | xargs -I{}", "uv run", "rtk", "sh -c '\"$@\"' sh", "w() { \"$@\"; }; w",
];

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", "\n", ";", "&", "|", "(", ")", "{", "}", "[", "]", "<", ">", "'", "\"", "`", "\\", "$", "#",
    "=", "-", "--", "*", "~", "/", "..", ",", ":", "$(", "${", "$((", "))", "<<E", "\nE\n", "[[ ",
    "$'", "$x", "é", "\u{10FE80}", "\r", "\0", "99999999999999999999",
];

fn examples() -> Vec<String> {
    sample::examples(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/catalog/tools"))
}

/// `PROPERTY_CASES=100000` makes a long run.
fn cases() -> usize {
    std::env::var("PROPERTY_CASES").map_or(4000, |cases| cases.parse().unwrap())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn nest(template: &str, text: &str, number: usize) -> String {
    let template = template.replace("NUMBER", &number.to_string());
    match template.contains("QUOTED") {
        // find would put its own path there, and so change the command.
        true if template.starts_with("find") && text.contains("{}") => text.to_owned(),
        true => template.replace("QUOTED", &quoted(text)),
        false => template.replace("TEXT", text),
    }
}

/// The words of a command that is nothing but a program and literal arguments.
fn plain_words(text: &str) -> Option<Vec<String>> {
    let unquoted: String = text.split('\'').step_by(2).collect();
    let words = shell_words::split(text).ok()?;
    let is_plain = !unquoted.contains(|c| "\n\"\\$`|&;<>(){}*?[~#!".contains(c));
    (is_plain && !words.first()?.contains('=')).then_some(words)
}

/// Checks that `change` lowers the class of no command. A refusal counts as the highest class.
fn never_lowers(change: impl Fn(&str, &mut Rng) -> Option<String> + Sync) {
    on_large_stack(|| {
        let (sample, examples, mut rng) = (Sample::new(), examples(), Rng::with_seed(1));
        let class =
            |text: &str| sample.analyze(text).map_or(Class::Danger, |analysis| analysis.class());
        let (mut lowered, mut below_danger) = (Vec::new(), 0);
        for _ in 0..cases() {
            let original = rng.choice(&examples).unwrap();
            let Some(changed) = change(original, &mut rng) else {
                continue;
            };
            let (before, after) = (class(original), class(&changed));
            below_danger += usize::from(after < Class::Danger);
            if after < before {
                lowered.push(format!("{before} to {after}: {changed:?}"));
            }
        }
        lowered.sort_by_key(String::len);
        assert!(
            lowered.is_empty(),
            "{} were lowered:\n{}",
            lowered.len(),
            lowered[..lowered.len().min(30)].join("\n")
        );
        // The property would also hold if every changed command were simply not understood.
        assert!(below_danger > cases() / 4, "only {below_danger} were below danger");
    });
}

#[test]
fn nesting_and_chaining_never_lower_the_class() {
    never_lowers(|text, rng| {
        let levels = 0..rng.usize(1..4);
        Some(
            levels.fold(text.to_owned(), |text, level| {
                nest(rng.choice(NESTINGS).unwrap(), &text, level)
            }),
        )
    });
}

#[test]
fn wrapping_never_lowers_the_class() {
    never_lowers(|text, rng| {
        plain_words(text)?;
        Some(format!("{} {text}", rng.choice(WRAPPERS)?))
    });
}

#[test]
fn quoting_never_lowers_the_class() {
    never_lowers(|text, rng| {
        let (mut before, mut command) = (String::new(), String::new());
        for (index, word) in plain_words(text)?.iter().enumerate() {
            let (head, tail) = word.split_at(word.floor_char_boundary(rng.usize(..=word.len())));
            before += &format!("v{index}={}; ", quoted(tail));
            command += &match rng.u8(..6) {
                0 if !word.is_empty() && !word.contains('\n') => {
                    word.chars().flat_map(|c| ['\\', c]).collect()
                }
                1 => format!(
                    "$'{}'",
                    word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>()
                ),
                2 => format!("{}\"$v{index}\"", quoted(head)),
                3 => format!("\"$(printf %s {})\"", quoted(word)),
                _ => format!("{}\"\"\\\n{}", quoted(head), quoted(tail)),
            };
            command.push(' ');
        }
        Some(before + &command)
    });
}

#[test]
fn a_harmless_command_before_or_after_never_lowers_the_class() {
    let others = [
        "ls",
        "mkdir -p build",
        "touch README.md",
        "echo a > notes.txt",
        "git status",
        "cp README.md a",
    ];
    never_lowers(|text, rng| {
        let other = rng.choice(others)?;
        Some(if rng.bool() { format!("{other}\n{text}") } else { format!("{text}\n{other}") })
    });
}

#[test]
fn damaged_commands_get_an_answer() {
    on_large_stack(|| {
        let (sample, examples, mut rng) = (Sample::new(), examples(), Rng::with_seed(1));
        for _ in 0..cases() {
            let (template, example) =
                (rng.choice(NESTINGS).unwrap(), rng.choice(&examples).unwrap());
            let mut text = nest(template, example, 0);
            for _ in 0..rng.usize(1..5) {
                let start = text.floor_char_boundary(rng.usize(..=text.len()));
                let end = text.floor_char_boundary(start + rng.usize(..3));
                text.replace_range(start..end, rng.choice(FRAGMENTS).unwrap());
            }
            // Small text is within every limit.
            assert!(sample.analyze(&text).is_ok(), "{text:?}");
        }
    });
}

#[test]
fn danger_is_seen_at_the_deepest_nesting_and_refused_below_it() {
    on_large_stack(|| {
        let sample = Sample::new();
        for template in [
            "( TEXT\n)",
            "echo \"$( TEXT\n)\"",
            "bash <<'ENDNUMBER'\nTEXT\nENDNUMBER",
            "nice TEXT",
            "eval TEXT",
        ] {
            let class = |text: &str, depth| {
                let text =
                    (0..depth).fold(text.to_owned(), |text, level| nest(template, &text, level));
                sample.analyze(&text).map(|analysis| analysis.class())
            };
            assert!(class("ls", 64).is_ok_and(|class| class < Class::Danger), "{template}");
            assert_eq!(class("cat .env", 64), Ok(Class::Danger), "{template}");
            assert_eq!(class("ls", 200), Err(LimitExceeded::Nesting), "{template}");
        }
    });
}
