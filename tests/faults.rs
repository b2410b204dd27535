//! Crashes, full disks and other faults: nothing runs undecided and nothing is lost.
//!
//! `EXECGATE_SOAK=1 cargo test --release --test faults -- --nocapture` runs the full sizes.

#![cfg(target_os = "linux")]

mod common;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use common::*;
use execgate::wire::{Hook, Reply, Request, frame, place};
use serde_json::json;

fn sized(quick: usize, soak: usize) -> usize {
    if std::env::var_os("EXECGATE_SOAK").is_some() { soak } else { quick }
}

#[test]
fn killing_the_daemon_under_load_loses_nothing_and_repeats_nothing() {
    let (clients, commands, kills) = (sized(16, 64), sized(1500, 100_000), sized(8, 50));
    let gate =
        Gate::with_config("[tools.exec.rules]\nallow = ['mkdir *']\ndeny = ['mkdir denied-*']");
    let agent = gate.gateway();
    let next = AtomicUsize::new(0);
    let client = || {
        let (mut approved, mut saved) = (Vec::new(), Vec::new());
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, SeqCst))
            .take_while(|&number| number < commands);
        for number in numbers {
            let answer = |text: &str, options: &[&str]| {
                let said = agent.sh(text).finish().stderr();
                let id = said.split_once("execgate approve ").map(|(_, rest)| &rest[..10]);
                id.is_some_and(|id| {
                    gate.execgate(["approve", id]).args(options).finish().0.status.success()
                })
            };
            match number % 100 {
                0 => {
                    let text = format!("echo ran >> ~/once-{number}");
                    approved.extend(answer(&text, &[]).then_some(number));
                    let retries = [(); 3].map(|()| agent.sh(&text).spawn().unwrap());
                    retries.into_iter().for_each(|retry| drop(retry.finish()));
                }
                1 if number % (commands / 15) < 100 => saved.extend(
                    answer(&format!("touch ~/always-{number}"), &["--always"]).then_some(number),
                ),
                2..10 => drop(
                    agent.program("mkdir").arg(format!("denied-{number}")).finish().exited(REFUSED),
                ),
                _ => drop(agent.program("mkdir").arg(format!("ran-{number}")).finish()),
            }
        }
        (approved, saved)
    };
    let (approved, saved): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let clients: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
        let mut rng = fastrand::Rng::with_seed(5);
        for kill in 0..kills {
            let after = kill * commands / kills + rng.usize(..commands / kills);
            wait_for("the next kill", || (next.load(SeqCst) >= after).then_some(()));
            gate.kill_daemon();
            gate.operate(["daemon", "start"]);
        }
        clients.into_iter().map(|client| client.join().unwrap()).unzip()
    });

    let log = gate.log();
    let recorded: HashSet<_> = log
        .iter()
        .filter(|record| record["verdict"] == "allow")
        .map(|record| record["command"].as_str().unwrap())
        .collect();
    let made = gate
        .project
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let made: Vec<_> = made.filter(|name| name.contains('-')).collect();
    assert!(made.len() > commands / 2, "only {} ran", made.len());
    for name in &made {
        assert!(
            name.starts_with("ran-") && recorded.contains(format!("mkdir {name}").as_str()),
            "{name}"
        );
    }
    let runs = |number: usize| gate.read(&format!("once-{number}")).lines().count();
    for number in (0..commands).step_by(100) {
        assert!(
            runs(number)
                <= usize::from(recorded.contains(format!("echo ran >> ~/once-{number}").as_str())),
            "{number}"
        );
    }
    let (approved, saved, rules) = (approved.concat(), saved.concat(), gate.operate(["rules"]));
    let used = approved.iter().filter(|&&number| runs(number) == 1).count();
    assert!(used > 0 && !saved.is_empty());
    for number in &saved {
        assert!(rules.contains(&format!("/always-{number} ")), "{number} is not in:\n{rules}");
    }
    println!(
        "{commands} commands, {kills} kills: {} ran, all recorded; {used} of {} approvals used, none twice; {} rules saved and kept",
        made.len(),
        approved.len(),
        saved.len()
    );
}

#[test]
fn a_full_disk_refuses_commands_and_loses_no_record() {
    let gate = Gate::new();
    let script = r#"
        set -e; state=~/.local/state; mkdir -p $state; mount -t tmpfs -o size=8m none $state
        trap 'execgate daemon stop' EXIT
        exports=$(execgate env)
        gated() { (eval "$exports"; exec "$SHELL" -c "$1"); }
        gated 'echo before'
        cat /dev/zero > $state/filler || true
        gated 'echo during' || echo "status $?"
        execgate log --json | grep -c before
        rm $state/filler
        gated 'echo after'
        execgate log --json | grep -c 'before\|after'"#;
    let result = gate
        .command("unshare")
        .args(["-Urm", "sh", "-c", script])
        .finish()
        .succeeded()
        .said("disk is full");
    assert_eq!(result.stdout(), "before\nstatus 77\n1\nafter\n2\n");
}

#[test]
fn a_damaged_database_is_named_and_left_as_it_is() {
    let gate = Gate::new();
    let agent = gate.gateway();
    gate.operate(["daemon", "stop"]);
    for file in ["execgate.db-wal", "execgate.db-shm"] {
        let _ = std::fs::remove_file(gate.state().join(file));
    }
    let damaged = "not a database".repeat(1000);
    gate.write(".local/state/execgate/execgate.db", &damaged);
    gate.run_shell("echo ran").finish().exited(1).said("execgate.db").said("move it aside");
    gate.execgate(["log"]).finish().exited(1).said("execgate.db");
    agent.sh("echo ran").finish().exited(REFUSED);
    assert_eq!(gate.read(".local/state/execgate/execgate.db"), damaged);
}

#[test]
fn a_database_from_a_later_release_is_left_alone() {
    let gate = Gate::new();
    gate.operate(["daemon", "start"]);
    gate.operate(["daemon", "stop"]);
    rusqlite::Connection::open(gate.state().join("execgate.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    gate.execgate(["daemon", "start"]).finish().exited(1).said("upgrade execgate");
}

#[test]
fn a_policy_that_is_being_written_never_lets_a_denied_command_run() {
    const POLICY: &str = "[tools.exec]\nmode = 'full'\n[tools.exec.rules]\ndeny = ['mkdir *']\n";
    let gate = Gate::with_config(POLICY);
    let agent = gate.gateway();
    let inside_a_value = POLICY.find("'mkdir").unwrap()..POLICY.len() - 1;
    agent.sh("mkdir x").finish().exited(REFUSED);
    for cut in inside_a_value {
        gate.configure(&POLICY[..cut]);
        agent.sh("mkdir x").finish().exited(REFUSED).said("deny rule");
    }
}

#[test]
fn a_command_in_a_deleted_folder_is_judged_by_where_that_was() {
    let gate = Gate::new();
    let agent = gate.gateway();
    gate.write("project/.env", "A=1\n");
    let in_deleted_folder = |text: &str| {
        let script = r#"mkdir gone && cd gone && rmdir ../gone && exec "$0" -c "$1""#;
        gate.command("/bin/sh").args(["-c", script]).arg(&agent.shell).arg(text).finish()
    };
    assert_eq!(in_deleted_folder("echo fine").succeeded().stdout(), "fine\n");
    assert_eq!(in_deleted_folder("cat ../.env").exited(HELD).stdout(), "");
}

#[test]
fn a_clock_jump_never_revives_or_stretches_an_approval() {
    let gate = Gate::new();
    let clock = gate.write("clock", "+0");
    let mut daemon = gate.command("faketime");
    daemon.args([
        "-m",
        "--exclude-monotonic",
        "now",
        "env",
        "-u",
        "FAKETIME",
        EXECGATE,
        "daemon",
        "start",
    ]);
    daemon
        .env("FAKETIME_TIMESTAMP_FILE", &clock)
        .env("FAKETIME_NO_CACHE", "1")
        .env("NO_FAKE_STAT", "1")
        .finish()
        .succeeded();
    let agent = gate.gateway();
    for jump in ["+1h", "-1h"] {
        let text = format!("touch ~/x{jump}");
        agent.sh(&text).finish().exited(HELD);
        gate.operate(["approve", &gate.wait_for_request()]);
        execgate::os::paths::replace_file(&clock, jump.as_bytes()).unwrap();
        agent.sh(&text).finish().exited(HELD);
        agent.sh("ls").finish().succeeded();
    }
}

#[test]
fn with_no_free_descriptors_nothing_runs_undecided_and_the_daemon_recovers() {
    let gate = Gate::with_config("[tools.exec]\nmode = 'full'");
    gate.write("project/.execgate.toml", "[tools.exec.rules]\ndeny = ['mkdir *']");
    let agent = gate.gateway();
    let daemon = gate.daemon_pid().unwrap();
    let limit = |most: usize| {
        gate.command("prlimit")
            .args([format!("--pid={daemon}"), format!("--nofile={most}:")])
            .finish()
            .succeeded()
    };
    let in_use = std::fs::read_dir(format!("/proc/{daemon}/fd")).unwrap().count();
    for most in (in_use..in_use + 8).rev() {
        limit(most);
        agent.sh("mkdir x").finish().exited(REFUSED);
    }
    limit(1000);
    agent.sh("ls").finish().succeeded();
    assert!(!gate.has("project/x"));
}

#[test]
fn a_thousand_waiting_requests_hold_up_nothing_and_can_all_be_answered() {
    let count = sized(200, 1000);
    let gate = Gate::with_config("[tools.exec]\nwait_seconds = 600");
    let (agent, _approver) = (gate.gateway(), gate.attach_approver());
    let start = |number| {
        let mut touch = agent.program("touch");
        Background(
            touch
                .arg(format!("file-{number}"))
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let mut waiting: Vec<_> = (0..count).map(start).collect();
    let requests = wait_for("every request", || {
        Some(gate.pending()).filter(|requests| requests.len() == count)
    });
    agent.sh("ls").finish().succeeded();
    println!("{count} waiting requests: {} kB", resident_kb(&gate));
    for request in requests {
        gate.operate(["approve", request["id"].as_str().unwrap()]);
    }
    assert!(waiting.iter_mut().all(|command| command.0.wait().unwrap().success()));
}

#[test]
fn memory_stays_flat_over_many_decisions() {
    let count = sized(6000, 1_000_000);
    let gate = Gate::new();
    gate.operate(["daemon", "start"]);
    let decide = |number: usize| {
        let command = format!("grep -n word{number} notes.txt | head -{number}");
        let event = json!({ "session_id": "s", "cwd": gate.project, "hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": { "command": command } });
        let socket = place::connect(&gate.state()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        frame::write(
            &socket,
            &Request::Hook(Hook {
                agent: "claude".into(),
                event: event.to_string().into(),
                env: Vec::new(),
            }),
        )
        .unwrap();
        let reply = frame::read(&socket).unwrap();
        assert!(matches!(reply, Reply::Exit { status: 0, .. }), "{reply:?}");
    };
    (0..count / 5).for_each(decide);
    let early = resident_kb(&gate);
    (count / 5..count).for_each(decide);
    let late = resident_kb(&gate);
    println!("{early} kB after {} decisions, {late} kB after {count}", count / 5);
    // SQLite's page cache fills up to 2 MB.
    assert!(late < early + 3000);
}

fn resident_kb(gate: &Gate) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", gate.daemon_pid().unwrap())).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
        .unwrap()
}
