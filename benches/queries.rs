//! `log`, `stats`, `suggest` and `check --replay` on a million records.

mod common;
#[path = "../tests/log/history.rs"]
mod history;

use std::time::Instant;

use common::{Gate, job, medians};
use execgate::policy::file::Log;

const RECORDS: i64 = 1_000_000;
const DAYS: i64 = 90;
const QUERIES: &[&str] = &[
    "log",
    "log --verdict deny",
    "log --agent gemini --host laptop",
    "log --since 31d --until 30d",
    "log package-77",
    "log text-that-is-nowhere",
    "stats",
    "stats --since 1y",
    "suggest",
    "suggest --since 1y",
    "check --replay --since 1d",
];

fn main() {
    let gate = Gate::with_config("[tools.exec]\nmode = \"auto\"\n");
    let store = history::write(&gate, RECORDS, DAYS, drop);
    let time = |rounds, query: &str| {
        let time = medians(rounds, &mut [&mut job(gate.execgate(query.split(' ')))])[0];
        println!("{query:44} {:>10.1} ms", time.as_secs_f64() * 1e3);
    };
    println!("before the first clean-up:");
    for query in ["log", "stats --since 1y"] {
        time(3, query);
    }
    for which in ["first", "next"] {
        let started = Instant::now();
        store.tidy_log(&Log::default(), execgate::store::now(), None).unwrap();
        println!("the {which} clean-up takes {:.1?}", started.elapsed());
    }
    for query in QUERIES {
        time(7, query);
    }
    time(1, "check --replay");
}
