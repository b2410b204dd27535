//! `log`, `stats`, `suggest`, `check --replay` and retention.

#[path = "../common/mod.rs"]
mod common;
mod history;

use std::io::{BufRead, BufReader};

use common::*;
use execgate::policy::Verdict;
use execgate::policy::file::Log;
use execgate::store::log::Record;
use execgate::store::{Store, now};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const KEEP_ALL: Log = Log { keep_days: 0, keep_records: 0 };

fn with_history() -> (Gate, Store, Vec<Record>) {
    let (gate, mut records) = (Gate::new(), Vec::new());
    let store = history::write(&gate, 14_000, 40, |record| records.push(record));
    records.sort_by_key(|record| (record.time, record.id));
    (gate, store, records)
}

fn column(lines: &[Value], name: &str) -> Value {
    lines.iter().map(|line| line[name].clone()).collect()
}

fn ids<'a>(records: impl IntoIterator<Item = &'a Record>) -> Value {
    records.into_iter().map(|record| record.id).collect()
}

fn hold(agent: &Gateway, texts: &[&str]) {
    for text in texts {
        agent.sh(text).finish().exited(HELD);
    }
}

fn suggested(gate: &Gate) -> Vec<(String, u64)> {
    let pair = |line: &Value| {
        (line["rules"][0]["pattern"].as_str().unwrap().to_owned(), line["count"].as_u64().unwrap())
    };
    gate.listing(["suggest", "--json"]).iter().map(pair).collect()
}

#[test]
fn queries_agree_with_a_plain_filter_with_and_without_digests() {
    let (gate, store, records) = with_history();
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..40 {
        if round == 8 {
            store.tidy_log(&KEEP_ALL, now(), None).unwrap();
        }
        let since = records[rng.usize(..6000) * rng.usize(..2)].time;
        let until = records[rng.usize(6500..14_000)].time;
        let agent = rng.choice([None, None, Some("Claude"), Some("gemini")]).unwrap();
        let host = rng.choice([None, None, Some("laptop")]).unwrap();
        let mut options =
            vec![format!("--since={since}"), format!("--until={until}"), "--json".to_owned()];
        options.extend(agent.map(|agent| format!("--agent={agent}")));
        options.extend(host.map(|host| format!("--host={host}")));
        let mut expected: Vec<_> = records
            .iter()
            .filter(|record| (since..until).contains(&record.time))
            .filter(|record| agent.is_none_or(|agent| agent.eq_ignore_ascii_case(&record.agent)))
            .filter(|record| host.is_none_or(|host| host == record.host))
            .collect();
        let run = |command: &str, options: &[String]| {
            gate.listing([command.to_owned()].iter().chain(options))
        };

        let stats = run("stats", &options).remove(0);
        let sum = |of: fn(&Record) -> u64| expected.iter().map(|record| of(record)).sum::<u64>();
        assert_eq!(stats["commands"], expected.len(), "{options:?}");
        assert_eq!(stats["prompts"], sum(|record| record.request.is_some().into()));
        assert_eq!(stats["waited_ms"], sum(|record| record.waited_ms.into()));
        assert_eq!(stats["input_tokens"], 700 * sum(|record| record.review.is_some().into()));
        assert_eq!(
            stats["outcomes"]["confined"],
            sum(|record| (record.verdict == Verdict::Confine).into())
        );

        if rng.bool() {
            options.push("--verdict=deny,ASK".to_owned());
            expected.retain(|record| !record.verdict.runs());
        }
        if rng.bool() {
            options.push("E_1".to_owned());
            expected.retain(|record| record.command.contains("e_1"));
        }
        let limit = rng.choice([0, 1, 50, 700]).unwrap();
        options.push(format!("--limit={limit}"));
        let expected = ids(expected.split_off(expected.len().saturating_sub(limit)));
        assert_eq!(column(&run("log", &options), "id"), expected, "{options:?}");
    }
}

#[test]
fn retention_drops_by_age_whatever_the_order_of_arrival_and_then_by_number() {
    let (gate, store, mut records) = with_history();
    let check = |limits: Log, now: i64, kept: &[Record]| {
        store.tidy_log(&limits, now, None).unwrap();
        assert_eq!(column(&gate.log(), "id"), ids(kept));
        assert_eq!(gate.listing(["stats", "--json", "--since", "1y"])[0]["commands"], kept.len());
    };
    let now = now();
    check(KEEP_ALL, now, &records);
    let oldest = Timestamp::from_millisecond(now).unwrap() - SignedDuration::from_hours(24 * 28);
    records.retain(|record| record.time >= oldest);
    check(Log { keep_days: 28, ..KEEP_ALL }, now, &records);
    records.retain(|record| record.id > 11_000);
    check(Log { keep_records: 3000, ..KEEP_ALL }, now, &records);
    store.tidy_log(&Log { keep_records: 1, ..KEEP_ALL }, now, Some(13_000)).unwrap();
    assert_eq!(gate.log().len(), 1000);
    records.retain(|record| record.id == 14_000);
    check(Log { keep_days: 1, ..KEEP_ALL }, now * 2, &records);
}

#[test]
fn follow_starts_before_there_is_a_log_and_shows_text_as_text() {
    let gate = Gate::new();
    let mut follower = Background(gate.execgate(["log", "--follow", "echo"]).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    let agent = gate.gateway();
    for (text, shown) in
        [("echo 'a\x1b[2K\nb'", r"echo 'a\u{1b}[2K\nb'"), ("echo again", "echo again")]
    {
        agent.sh("ls").finish().succeeded();
        agent.sh(text).finish().succeeded();
        let line = lines.next().unwrap().unwrap();
        assert!(line.ends_with(shown), "{line}");
    }
}

#[test]
fn an_empty_log_and_a_bad_time_get_plain_words() {
    let gate = Gate::new();
    assert_eq!(gate.operate(["log"]), "");
    assert!(gate.operate(["stats"]).starts_with("0 commands"));
    assert!(gate.operate(["suggest"]).starts_with("No rule"));
    assert!(gate.operate(["check", "--replay"]).starts_with("0 of 0"));
    for time in
        ["90m", "2 weeks ago", "2026-03-01", "2026-03-01 14:30", "14:30", "2026-03-01T10:00Z"]
    {
        gate.operate(["log", "--since", time]);
    }
    gate.execgate(["log", "--since", "soon"]).finish().exited(2).said("such as 8h");
}

#[test]
fn stats_count_a_late_answer_as_no_second_prompt() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent.sh("ls").finish().succeeded();
    hold(&agent, &["mkdir a"]);
    gate.operate(["approve", &gate.wait_for_request()]);
    agent.sh("mkdir a").finish().succeeded();
    hold(&agent, &["mkdir b"]);
    let stats = gate.listing(["stats", "--json"]).remove(0);
    assert_eq!(stats["most_frequent"], json!([{ "prompt": "mkdir *", "count": 2 }]));
    let counts =
        ["rule", "person", "unanswered", "denied"].map(|name| stats["outcomes"][name].clone());
    assert_eq!(counts, [1, 1, 2, 0]);
    assert!(gate.operate(["stats"]).contains("50.0% ███████████████\n"));
}

#[test]
fn an_accepted_suggestion_spares_the_next_prompt_and_is_not_offered_again() {
    let gate = Gate::new();
    let agent = gate.gateway();
    hold(
        &agent,
        &["mkdir a", "mkdir b", "mkdir c", "touch a", "mkdir d && touch d/a", "cp notes.txt a"],
    );
    assert_eq!(suggested(&gate), [("mkdir *".to_owned(), 3), ("touch *".to_owned(), 2)]);
    assert!(gate.operate(["suggest"]).contains("execgate suggest --accept 'mkdir *'"));
    agent.sh("mkdir e").finish().exited(HELD);
    gate.execgate(["suggest", "--accept", "rm *"]).finish().exited(1).said("not on offer");
    gate.operate(["suggest", "--accept", "mkdir *"]);
    agent.sh("mkdir e").finish().succeeded();
    agent.sh("mkdir ../outside").finish().exited(HELD);
    assert_eq!(suggested(&gate), [("touch *".to_owned(), 2)]);
}

#[test]
fn nothing_is_suggested_for_danger_or_what_a_person_denied() {
    let gate = Gate::new();
    let agent = gate.gateway();
    hold(
        &agent,
        &["git reset --hard", "git reset --hard", "mkdir a", "mkdir b", "touch a", "touch b"],
    );
    assert_eq!(suggested(&gate).len(), 2);
    // No rule is offered for the second line as a whole.
    for text in ["mkdir c", "touch c; awk 'BEGIN { system(\"true\") }'; perl -e 1"] {
        hold(&agent, &[text]);
        gate.operate(["deny", &gate.wait_for_request()]);
    }
    assert_eq!(suggested(&gate), []);
}

#[test]
fn replay_lists_what_a_policy_would_change_and_runs_nothing() {
    let gate = Gate::new();
    let agent = gate.gateway();
    agent.sh("cat notes.txt").finish().succeeded();
    agent.sh("ls").finish().succeeded();
    hold(&agent, &["mkdir a", "mkdir a", "git reset --hard"]);
    assert!(gate.operate(["check", "--replay"]).starts_with("0 of 5 "));
    gate.write(
        "project/next.toml",
        "[tools.exec.rules]\nallow = [\"mkdir *\"]\ndeny = [\"cat *\"]\n",
    );
    let changes = gate.listing(["check", "--replay", "--policy", "next.toml", "--json"]);
    let table = ["command", "was", "verdict", "count"].map(|name| column(&changes, name));
    assert_eq!(
        json!(table),
        json!([["mkdir a", "cat notes.txt"], ["ask", "allow"], ["allow", "deny"], [2, 1]])
    );
    assert!(
        gate.operate(["check", "--replay", "--mode", "auto"]).contains("ask → allow  (looser, 2)")
    );
    assert!(!gate.has("project/a"));
    gate.write("project/next.toml", "[tools.exec]\nmod = 1\n");
    gate.execgate(["check", "--replay", "--policy", "next.toml"])
        .finish()
        .exited(1)
        .said("next.toml:2");
}
