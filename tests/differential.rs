//! Runs generated scripts in real shells, and checks that every program call was in the plan.
//!
//! The scripts are harmless by construction: `PATH` holds only stand-ins that record their
//! arguments, and nothing is redirected to a file outside the scratch folder.
//! `DIFFERENTIAL_CASES=20000` makes a long run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use execgate::shell::{self, Cwd, Dialect, Invocation, Start, Step, Word};
use fastrand::Rng;

/// `yes` succeeds and `no` fails. `say` prints two words.
const STAND_INS: [(&str, &str); 3] = [("yes", "exit 0"), ("no", "exit 1"), ("say", "echo d e")];

/// In a template, `C` is a command, `L` a list, `W` a word, `V` a variable and `D` a folder.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "yes W W", "no W", "yes \"$V\"", "yes \"$x\" \"$y\"", "V=W", "V=W", "V=W yes W", "export V=W",
    "unset V", "cd D", "cd D", "cd D || exit", "set -e", "set +e", "set -- W W", "shift",
    "V=W eval 'C'", "eval yes W", "command yes W", "command cd D", "f W W", "V=W f", "V=W :",
    "break", "continue", "return", "local V=W", "local V", "yes W >/dev/null 2>&1",
    "read V </dev/null", "V=W <missing", "cd d <missing", "trap 'yes \"$x\"' EXIT", "readonly V",
    ": $((V=1))", "V+=W", "declare V=W", "printf -v V %s W", "pushd D", "popd",
    "[[ W = W || yes W ]]", "((yes))", "IFS=e", "exit",
];
#[rustfmt::skip]
const LISTS: &[&str] = &[
    "C", "L; L", "L; L", "L\nL", "C && C", "C || C", "C && C || C", "! C", "C | C", "{ L; } && C",
    "{ L; } || C", "( L )", "{ L; } <missing", "{ L; } & wait", "if L; then L; fi",
    "if L; then L; elif C; then L; else L; fi", "for V in W W; do L; done", "for V; do L; done",
    "( n=0; while [ \"$((n+=1))\" -lt 3 ]; do L; done; C )",
    "case W in a) L;; d*|W) L;; *) L;; esac", "f() { L; }; L", "V=$( L )", "yes \"$( L )\"",
    "{ yes <<E\n$( C ) $V\nE\n}", "{ yes <<'E'\n$(no)\nE\n}",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "d", "'a b'", "\"d e\"", "''", "a\\ b", "\"$V\"", "\"${V}\"W", "\"$1\"", "\"$@\"",
    "\"$*\"", "\"${V:-W}\"", "\"${V:=a}\"", "\"${V:+a}\"", "\"${V-a}\"", "\"${V%e}\"",
    "\"${V#* }\"", "${#V}", "$?", "$((1+2))", "\"$(say)\"", "\"$(echo W)\"", "\"`echo a`\"",
    "\"$(pwd)\"", "\"$PWD\"", "~", "~/d", "*", "d/*", "'*'", "[de]", "\"$(printf '%s\\n' W)\"",
];
/// zsh does not split these.
#[rustfmt::skip]
const SPLIT_WORDS: &[&str] = &[
    "$V", "a${V}b", "$@", "$(say)", "$(echo a b)", "${V:-a b}", "${V:-\"a b\"}", "${V:+\"$V\"}",
];
/// Dash lacks these.
#[rustfmt::skip]
const BASH_WORDS: &[&str] = &[
    "{a,d}", "a{1..3}", "{a,{d,e}}W", "$'a\\tb'", "\"${V[@]}\"", "\"${V/a/d}\"", "\"${V:1}\"",
    "<(yes W)",
];
#[rustfmt::skip]
const BASH_LISTS: &[&str] = &[
    "V=(W W)", "V+=(W)", "V[1]=W", "for ((i=0; i<2; i++)); do yes $i W; done", "read V <<<W",
    "case a in a) L;& d) L;; esac",
];
#[rustfmt::skip]
const FOLDERS: &[&str] = &[
    "d", "d", "e", "missing", "..", "d/..", "link", "link/..", "link/../e", "-", "~", "\"$V\"", "",
];

/// Pieces of syntax, to be joined at random. There is no `>`, `/` or loop among them.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "yes ", "yes ", "no ", " a", " ", "; ", ";yes ", "\n", "\nyes ", "'", "'", "\"", "\"", "\\",
    "\\\n", "$", "$(", "$(yes ", "(", ")", ")", "`", "${x:-", "${x#", "}", "{ ", "#", " #", "<<E",
    "<<'E'", "<<-E", "\nE\n", "\nE", "\t", "E", "$((", "((", "))", "$'", "$\"", "&&", "||", "|",
    "x=", "$x", "case a in a)", ";;", " esac", "[[ ", " ]]", "[", "]", "! ", "eval ", "<(",
];

struct Shell {
    name: &'static str,
    dialect: Dialect,
    words: Vec<&'static str>,
    lists: Vec<&'static str>,
}

impl Shell {
    fn fill(&self, template: &str, depth: usize, rng: &mut Rng) -> String {
        let mut script = String::new();
        for (index, c) in template.char_indices() {
            let in_name = |c: char| c.is_ascii_uppercase();
            let stands_alone = !template[..index].ends_with(in_name)
                && !template[index + 1..].starts_with(in_name);
            let choices: &[&str] = match c {
                _ if !stands_alone => &[],
                'L' if depth > 0 => &self.lists,
                'L' | 'C' => COMMANDS,
                'W' if depth > 0 || rng.bool() => &self.words,
                'W' => &self.words[..7],
                'V' => &["x", "y"],
                'D' => FOLDERS,
                _ => &[],
            };
            match rng.choice(choices) {
                Some(choice) => script += &self.fill(choice, depth.saturating_sub(1), rng),
                None => script.push(c),
            }
        }
        script
    }
}

struct Scratch {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

struct Call {
    cwd: PathBuf,
    argv: Vec<String>,
}

impl Scratch {
    fn new() -> Scratch {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["bin", "home/d/d/d", "home/d/d/e", "home/d/e", "home/e"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        std::os::unix::fs::symlink("d/d", root.join("home/d/link")).unwrap();
        for (name, action) in STAND_INS {
            let record = format!(
                "cd -P .; printf '%s\\0' \"$PWD\" {name} \"$@\" >'{}'/calls/$$",
                root.display()
            );
            let path = root.join("bin").join(name);
            fs::write(&path, format!("#!/bin/sh\n{record}\n{action}\n")).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Scratch { _folder: folder, root }
    }

    fn run(&self, shell: &str, script: &str) -> Vec<Call> {
        let calls = self.root.join("calls");
        fs::create_dir(&calls).unwrap();
        let program = which::which(shell).unwrap_or_else(|_| panic!("this test needs {shell}"));
        // Reading the output to its end also waits for what runs in the background.
        Command::new(program)
            .args([if shell == "zsh" { "-fc" } else { "-c" }, script, "name", "a", "d e"])
            .env_clear()
            .envs([("PATH", self.root.join("bin")), ("HOME", self.root.join("home"))])
            .current_dir(self.root.join("home/d"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let records = fs::read_dir(&calls).unwrap().filter_map(|entry| {
            let record = fs::read(entry.unwrap().path()).unwrap();
            let record = execgate::text::from_bytes(&record);
            let mut fields = record.split_terminator('\0').map(str::to_owned);
            Some(Call { cwd: fields.next()?.into(), argv: fields.collect() })
        });
        let records = records.collect();
        fs::remove_dir_all(calls).unwrap();
        records
    }

    /// `None` if the plan says that it does not cover the script.
    fn plan(&self, script: &str, dialect: Dialect) -> Option<Vec<Invocation>> {
        let start = Start {
            cwd: Cwd::OneOf([self.root.join("home/d")].into()),
            home: &self.root.join("home"),
            variables: &[],
            arguments: &["name", "a", "d e"].map(|word| Word::Known(word.to_owned())),
            depth: 0,
            dialect,
        };
        let mut runs = Vec::new();
        for step in shell::plan(script, &start).ok()?.steps {
            match step {
                Step::Opaque { .. } => return None,
                Step::Run(run) if !matches!(run.words[0], Word::Known(_)) => return None,
                Step::Run(run) => runs.push(run),
                _ => {}
            }
        }
        Some(runs)
    }
}

fn fits(word: &Word, argument: &str) -> bool {
    match word {
        Word::Known(text) => text == argument,
        Word::Glob(pattern) => {
            let glob = globset::Glob::new(&pattern.replace('{', "\\{").replace('}', "\\}"));
            let is_unmatched = pattern.replace('\\', "") == argument.replace('\\', "");
            is_unmatched || glob.is_ok_and(|glob| glob.compile_matcher().is_match(argument))
        }
        Word::Unknown(unknown) => {
            // zsh on Linux has another name for its descriptors.
            let argument = argument.replace("/proc/self/fd/", "/dev/fd/");
            let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit() || c == '-');
            argument
                .strip_prefix(&unknown.prefix)
                .is_some_and(|rest| !unknown.numeric || is_number(rest))
        }
    }
}

fn covers(words: &[Word], argv: &[String]) -> bool {
    let Some((word, words)) = words.split_first() else {
        return argv.is_empty();
    };
    (0..=argv.len()).any(|count| {
        let taken = &argv[..count];
        let is_possible = match word {
            Word::Unknown(unknown) if unknown.splits => count == 0 || fits(word, &taken[0]),
            Word::Glob(_) => count > 0 && taken.iter().all(|argument| fits(word, argument)),
            _ => count == 1 && fits(word, &taken[0]),
        };
        is_possible && covers(words, &argv[count..])
    })
}

fn may_run_in(cwd: &Cwd, actual: &Path) -> bool {
    match cwd {
        Cwd::OneOf(folders) => {
            folders.iter().any(|folder| folder.canonicalize().is_ok_and(|real| real == actual))
        }
        Cwd::Unknown => true,
    }
}

/// Compares the first `compared` words of each call. Returns how many calls there were, and how
/// many of them the plan knew word for word.
fn compare(
    shell: &Shell,
    generate: impl Fn(&mut Rng) -> Option<String>,
    compared: usize,
) -> (usize, usize) {
    let cases = std::env::var("DIFFERENTIAL_CASES").map_or(300, |cases| cases.parse().unwrap());
    let scratch = Scratch::new();
    let mut rng = Rng::with_seed(1);
    let (mut calls, mut known, mut missed) = (0, 0, Vec::new());
    let scripts = std::iter::repeat_with(|| generate(&mut rng)).take(cases * 200).flatten();
    let planned =
        scripts.filter_map(|script| Some((scratch.plan(&script, shell.dialect)?, script)));
    for (runs, script) in planned.take(cases) {
        for call in scratch.run(shell.name, &script) {
            let argv = &call.argv[..call.argv.len().min(compared)];
            let is_match = |run: &&Invocation| {
                covers(&run.words[..run.words.len().min(compared)], argv)
                    && may_run_in(&run.cwd, &call.cwd)
            };
            let is_known =
                |run: &Invocation| run.words.iter().all(|word| matches!(word, Word::Known(_)));
            if !runs.iter().any(|run| is_match(&run)) {
                missed.push(format!("{script:?} ran {:?} in {:?}", call.argv, call.cwd));
                break;
            }
            calls += 1;
            known += usize::from(runs.iter().filter(is_match).any(is_known));
        }
    }
    missed.sort_by_key(String::len);
    let shortest = missed[..missed.len().min(12)].join("\n");
    assert!(missed.is_empty(), "{} in {}:\n{shortest}", missed.len(), shell.name);
    (calls, known)
}

fn check(shell: Shell) {
    let structured =
        |rng: &mut Rng| Some(shell.fill("x=a; L; L; yes \"$x\"", rng.usize(1..4), rng));
    let (calls, known) = compare(&shell, structured, usize::MAX);
    // A plan that knew nothing would cover everything.
    assert!(calls > 300 && known * 3 > calls, "{known} of {calls} calls were known");
    let jumbled = |rng: &mut Rng| {
        let text: String =
            (0..rng.usize(3..14)).filter_map(|_| rng.choice(FRAGMENTS).copied()).collect();
        text.contains("yes").then(|| format!("say {text}"))
    };
    // `$'...'` is expanded as bash does, so for the other shells only the program is compared.
    let (calls, _) = compare(&shell, jumbled, if shell.name == "bash" { usize::MAX } else { 1 });
    assert!(calls > 100, "only {calls} calls");
}

#[test]
fn the_plan_covers_what_bash_runs() {
    let (words, lists) = ([WORDS, SPLIT_WORDS, BASH_WORDS].concat(), [LISTS, BASH_LISTS].concat());
    check(Shell { name: "bash", dialect: Dialect::Bash, words, lists });
}

#[test]
fn the_plan_covers_what_dash_runs() {
    check(Shell {
        name: "dash",
        dialect: Dialect::Any,
        words: [WORDS, SPLIT_WORDS].concat(),
        lists: LISTS.to_vec(),
    });
}

#[test]
fn the_plan_covers_what_zsh_runs() {
    let (words, lists) = ([WORDS, BASH_WORDS].concat(), [LISTS, BASH_LISTS].concat());
    check(Shell { name: "zsh", dialect: Dialect::Any, words, lists });
}
