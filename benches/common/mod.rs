//! Interleaved timing of whole processes, so that noise falls on every side alike.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

#[path = "../../tests/common/mod.rs"]
mod harness;
pub use harness::*;

const WARM_UP: usize = 20;

/// The median time of each job, with the jobs taking turns in a shuffled order.
pub fn medians(rounds: usize, jobs: &mut [&mut dyn FnMut()]) -> Vec<Duration> {
    let mut times = vec![Vec::with_capacity(rounds); jobs.len()];
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let warm_up = WARM_UP.min(rounds / 16);
    for round in 0..warm_up + rounds {
        rng.shuffle(&mut order);
        for &job in &order {
            let started = Instant::now();
            jobs[job]();
            times[job].extend((round >= warm_up).then(|| started.elapsed()));
        }
    }
    times.into_iter().map(median).collect()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// A job that runs `command` with no output and insists that it succeeds.
pub fn job(mut command: Command) -> impl FnMut() {
    command.stdout(Stdio::null()).stderr(Stdio::null());
    move || assert!(command.status().unwrap().success(), "{command:?} failed")
}

pub fn report(name: &str, time: Duration, base: Duration) {
    println!(
        "{name:44} {:>10.1} µs {:>7.2}x",
        time.as_secs_f64() * 1e6,
        time.as_secs_f64() / base.as_secs_f64()
    );
}

/// A gate whose executables are as `install.sh` leaves them, in `~/.local/bin`, with its daemon running.
pub fn installed_gate(config: &str) -> Gate {
    let gate = Gate::with_config(config);
    let folder = gate.home.join(".local/bin");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::copy(EXECGATE, folder.join("execgate")).unwrap();
    std::fs::copy(static_shim(), folder.join("execgate-shim")).unwrap();
    gate.command(folder.join("execgate")).args(["daemon", "start"]).finish().succeeded();
    gate
}

/// `cargo bench` links the shim dynamically, which no install does. `EXECGATE_BENCH_SHIM` names
/// one that is built already.
fn static_shim() -> PathBuf {
    if let Some(built) = std::env::var_os("EXECGATE_BENCH_SHIM") {
        return built.into();
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let built = Command::new(root.join("packaging/build-shim.sh"))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(built.status.success());
    String::from_utf8(built.stdout).unwrap().trim().into()
}
