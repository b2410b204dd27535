//! The time to parse, analyse and decide, beside one bare process start. No command is run.
//!
//! `cargo bench --bench decision -- [CORPUS]`, where each line of the corpus is a JSON object with a
//! `command`. In it, `/home/user` stands for a scratch home that holds `project`.

#[path = "../tests/sample/mod.rs"]
mod sample;

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use execgate::policy::{Layer, Policy, Role, Scope};
use execgate::shell::MAX_TEXT;
use sample::Sample;

const ROUNDS: usize = 5;

const BUILT_IN: [&str; 12] = [
    "git status --short",
    "ls -la src",
    "sed -n '1,120p' src/main.rs",
    "cargo test --workspace 2>&1 | tail -20",
    "rg -n 'fn main' src | head",
    "cd src && wc -l *.rs",
    "git diff --stat HEAD~1 -- src && git log --oneline -5",
    "find . -name '*.rs' -not -path './target/*' | xargs grep -l TODO",
    "git add -A && git commit -m \"$(cat <<'EOF'\nFix the parser\n\nIt lost a line.\nEOF\n)\"",
    "for f in src/*.rs; do echo \"== $f\"; head -5 \"$f\"; done",
    "python3 - <<'EOF'\nimport json\nprint(json.load(open('package.json'))['name'])\nEOF",
    "mkdir -p /tmp/out && npm run build > /tmp/out/build.log 2>&1; echo \"exit $?\"",
];

/// Long commands: a name, the start, the part that is repeated, and the end.
const SHAPES: [(&str, &str, &str, &str); 9] = [
    ("heredoc", "cat > a.txt <<'EOF'\n", "a line of text\n", "EOF"),
    ("message", "git commit -m \"", "some words ", "\""),
    ("arguments", "ls", " src/main.rs", ""),
    ("lines", "", "git status --short\n", ""),
    ("chain", "true", " && cd src && cd ..", ""),
    ("pipeline", "ls", " | sort -u", ""),
    ("variables", "", "a=$(pwd); [ -d \"$a\" ] && b=\"$a/x\"\n", ""),
    ("python", "python3 -c '", "print(open(\"a.txt\").read())\n", "'"),
    ("sql", "sqlite3 a.db '", "select a from t where b = 1;", "'"),
];

fn policy(rules: usize) -> Policy {
    let list = |first: usize| {
        let patterns = (first..rules).step_by(3).map(|n| match n % 4 {
            0 => format!("tool{n} *"),
            1 => format!("git task{n} *"),
            2 => format!("npm run script{n}"),
            _ => format!("cat notes/{n}/*.md"),
        });
        patterns.collect::<Vec<_>>()
    };
    let text = format!(
        "[tools.exec.rules]\nallow = {:?}\nask = {:?}\ndeny = {:?}\n",
        list(0),
        list(1),
        list(2)
    );
    let layer = Layer::parse(Role::User, Path::new("config.toml"), &text).unwrap();
    Policy::new(vec![Arc::new(layer)], Arc::default(), &Scope::default())
}

fn median_time(rounds: usize, mut job: impl FnMut()) -> Duration {
    let mut time = || {
        let started = Instant::now();
        job();
        started.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(|_| time()).collect();
    times.sort();
    times[rounds / 2]
}

fn decision_time(sample: &Sample, policy: &Policy, text: &str) -> Duration {
    median_time(ROUNDS, || {
        black_box(policy.decide(&sample.analyze(text).unwrap(), true));
    })
}

fn commands(sample: &Sample) -> Vec<String> {
    let Some(corpus) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        return BUILT_IN.map(str::to_owned).into();
    };
    let command = |line: &str| {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        row["command"].as_str().unwrap().replace("/home/user", sample.home.to_str().unwrap())
    };
    std::fs::read_to_string(corpus).unwrap().lines().map(command).collect()
}

fn everyday(sample: &Sample) {
    let commands = commands(sample);
    let bare =
        median_time(1000, || assert!(Command::new("/usr/bin/true").status().unwrap().success()));
    println!("one bare process start: {bare:.1?}; {} commands", commands.len());
    for rules in [0, 10_000] {
        let policy = policy(rules);
        // A daemon meets a command once, so the repeats are whole passes and not back to back.
        let mut times = vec![Vec::new(); commands.len()];
        for _ in 0..ROUNDS {
            for (text, times) in commands.iter().zip(&mut times) {
                times.push(median_time(1, || {
                    drop(black_box(policy.decide(&sample.analyze(text).unwrap(), true)))
                }));
            }
        }
        let mut times = times.concat();
        times.sort();
        for (name, percent, target) in [("median", 50, 5.0), ("99th percentile", 99, 50.0)] {
            let time = times[times.len() * percent / 100];
            let share = 100.0 * time.div_duration_f64(bare);
            println!(
                "{rules:>6} rules, {name:15} {time:>9.1?} {share:>5.1}% of a start (target {target}%)"
            );
        }
    }
}

fn growth(sample: &Sample) {
    let policy = policy(0);
    let sizes = [MAX_TEXT / 64, MAX_TEXT / 8, MAX_TEXT];
    println!("\nnanoseconds a byte at 16 KiB, 128 KiB and 1 MiB");
    for (name, start, repeated, end) in SHAPES {
        let [small, medium, large] = sizes.map(|size| {
            let count = (size - start.len() - end.len()) / repeated.len();
            let text = [start, &repeated.repeat(count), end].concat();
            decision_time(sample, &policy, &text).as_secs_f64() * 1e9 / text.len() as f64
        });
        println!("{name:10} {small:>8.1} {medium:>8.1} {large:>8.1}");
    }
}

fn main() {
    sample::on_large_stack(|| {
        let sample = Sample::new();
        everyday(&sample);
        growth(&sample);
    });
}
