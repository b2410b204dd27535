//! The daemon's socket, its limits, and what a gated process cannot do to it.

mod common;

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use common::*;
use execgate::wire::{Reply, Request, frame, place};
use nix::sys::signal::{Signal, kill};

#[test]
fn with_the_daemon_unreachable_nothing_runs() {
    let gate = Gate::with_config("[tools.exec]\nmode = 'full'");
    let agent = gate.gateway();
    let daemon = gate.daemon_pid().unwrap();
    kill(daemon, Signal::SIGSTOP).unwrap();
    agent.program("touch").arg("x").finish().exited(REFUSED).said("does not answer");
    gate.kill_daemon();
    agent.sh("touch x").finish().exited(REFUSED).said("unreachable");
    assert!(!gate.has("project/x") && gate.daemon_pid().is_none());
    gate.operate(["daemon", "start"]);
    agent.sh("touch x").finish().succeeded();
}

#[test]
fn an_answer_that_the_daemon_never_got_fails_and_a_closed_output_does_not() {
    let gate = Gate::new();
    gate.operate(["daemon", "start"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(gate.execgate(["rules"]).stdout(writer).finish().succeeded().stderr(), "");

    gate.kill_daemon();
    let socket = gate.state().join("socket");
    std::fs::remove_file(&socket).unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    // It passes the first check, and then stops reading a request that overfills the socket.
    std::thread::spawn(move || {
        let mut kept_open = Vec::new();
        for mut client in listener.incoming().flatten() {
            match client.read(&mut [0; 1024]).unwrap() {
                1024 => client.shutdown(Shutdown::Read).unwrap(),
                _ => drop(frame::write(&client, &Reply::Control(br#"{"Ok":null}"#.to_vec()))),
            }
            kept_open.push(client);
        }
    });
    let id = "\u{1}".repeat(100_000);
    let output = gate.execgate(["deny", &id]).finish();
    // The gate's clean-up kills whatever listens there.
    std::fs::remove_file(socket).unwrap();
    output.exited(1).said("did not take the request");
}

#[test]
fn there_is_one_daemon_with_a_private_socket() {
    let gate = Gate::new();
    let starters = [(); 6].map(|()| gate.execgate(["daemon", "start"]).spawn().unwrap());
    starters.into_iter().for_each(|starter| drop(starter.finish().succeeded()));
    gate.execgate(["daemon", "run"]).finish().exited(1).said("already running");
    for private in [gate.state(), gate.state().join("socket")] {
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    let first = gate.daemon_pid();
    gate.operate(["daemon", "restart"]);
    assert_ne!(gate.daemon_pid().unwrap(), first.unwrap());
    gate.operate(["daemon", "stop"]);
    assert!(gate.status()["daemon"].is_null());
}

#[test]
fn two_homes_that_share_a_runtime_folder_are_two_gates() {
    let (strict, loose) = (Gate::with_config("[tools.exec]\nmode = 'deny'"), Gate::new());
    let runtime =
        strict.home.join("a-runtime-folder-whose-path-is-too-long-for-a-socket-address".repeat(2));
    strict.run_shell("true").env("XDG_RUNTIME_DIR", &runtime).finish().exited(REFUSED);
    loose.run_shell("true").env("XDG_RUNTIME_DIR", &runtime).finish().succeeded();
    assert_eq!(runtime.join("execgate").read_dir().unwrap().count(), 2);
}

#[test]
fn a_gated_process_cannot_answer_change_policy_or_switch_gates() {
    let gate = Gate::with_config("[tools.exec.rules]\nallow = ['python3 *']\nshipped = []");
    let other = Gate::with_config("[tools.exec]\nmode = 'full'");
    other.operate(["daemon", "start"]);
    // Approved code, by absolute path and with a clean environment: no rule and no shim sees it.
    gate.write("project/try.py", "import subprocess, sys\nsys.exit(subprocess.call(sys.argv[2:], env={'HOME': sys.argv[1]}))\n");
    let agent = gate.gateway();
    agent.sh("touch ~/x").finish().exited(HELD);
    let (id, policy) = (gate.wait_for_request(), gate.read(".config/execgate/config.toml"));
    let approve = format!("approve {id}");
    for order in [
        &approve,
        "config set tools.exec.mode full",
        "rules add allow touch",
        "daemon stop",
        "pending --follow",
        "run -- true",
        "env",
    ] {
        for home in [&gate.home, &other.home] {
            let text = format!("python3 try.py {} {EXECGATE} {order}", home.display());
            agent.sh(&text).finish().exited(1).said("under");
            gate.run_shell(&text).finish().exited(1).said("under");
        }
    }
    assert_eq!((gate.pending().len(), gate.read(".config/execgate/config.toml")), (1, policy));
    for variable in ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"] {
        agent
            .program("touch")
            .arg(gate.home.join("x"))
            .env(variable, &other.home)
            .finish()
            .exited(HELD);
    }
    assert!(!gate.has("x") && other.log().is_empty());
}

#[test]
fn garbage_another_version_and_stalled_clients_affect_nobody_else() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let connect = || place::connect(&gate.state()).unwrap();
    let stalled: Vec<_> = (0..100)
        .map(|sent| {
            let mut socket = connect();
            socket.write_all(&b"xgt\x01\xff\0\0\0half"[..sent % 12]).unwrap();
            socket
        })
        .collect();
    for (bytes, cause) in [
        (&b"GET / HTTP/1.1\r\n"[..], "not an execgate"),
        (b"xgt\x63\0\0\0\0", "protocol 99"),
        (b"xgt\x01\xff\xff\xff\xff", "limit"),
        (b"xgt\x01\x01\0\0\0\x09", "damaged"),
    ] {
        let mut socket = connect();
        socket.write_all(bytes).unwrap();
        let Reply::Exit { status: 77, stderr, .. } = frame::read(socket).unwrap() else {
            panic!("not refused")
        };
        assert!(stderr.contains(cause), "{stderr}");
    }
    agent.sh("ls").finish().succeeded();
    drop(stalled);
}

#[test]
fn a_damaged_message_never_panics_the_decoder() {
    let hook =
        execgate::wire::Hook { agent: "claude".into(), event: b"{}".into(), env: b"A=1\0".into() };
    let whole = frame::encode(&Request::Hook(hook)).unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    let refused = (0..200_000).filter(|_| {
        let mut bytes = whole.clone();
        (0..rng.usize(1..4))
            .for_each(|_| bytes[rng.usize(4..whole.len())] = rng.u8(..) >> rng.u8(..8));
        frame::read::<Request>(&bytes[..]).is_err()
    });
    assert!((1..200_000).contains(&refused.count()));
}

#[test]
fn long_and_deep_commands_work_up_to_the_limits_and_are_refused_past_them() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let nested = |depth: usize| format!("{}true{}", "echo $( ".repeat(depth), " )".repeat(depth));
    agent.sh(nested(64)).finish().succeeded();
    agent.sh(nested(65)).finish().exited(REFUSED).said("limit of 64");
    agent.sh(nested(10_000)).finish().exited(REFUSED).said("limit of 64");
    // The kernel takes no single argument of this size, so these go through `check`.
    let lines = [1 << 20, (1 << 20) + 1]
        .map(|size| format!("{{\"command\":\"echo {}\"}}\n", "x".repeat(size - 5)));
    let input = std::fs::File::open(gate.write("lines", lines.concat())).unwrap();
    let answers = gate.execgate(["check", "--batch"]).stdin(input).finish().stdout();
    let answers: Vec<_> = answers.lines().collect();
    assert!(
        answers[0].contains("\"allow\"")
            && answers[1].contains("\"deny\"")
            && answers[1].contains("1 MiB")
    );
}

#[test]
fn every_decision_is_recorded_before_the_command_starts() {
    let gate = Gate::with_config("[tools.exec.rules]\ndeny = ['uname *']");
    let agent = gate.gateway_with(["--agent", "helper"]);
    assert!(
        agent
            .sh("execgate log --json")
            .finish()
            .succeeded()
            .stdout()
            .contains("execgate log --json")
    );
    agent.program("uname").finish().exited(REFUSED);
    agent.sh("touch ~/x").finish().exited(HELD);
    let log = gate.log();
    let summary: Vec<_> = log
        .iter()
        .map(|record| {
            format!("{} {} {}", record["agent"], record["verdict"], record["decider"])
                .replace('"', "")
        })
        .collect();
    assert_eq!(summary, ["helper allow policy", "helper deny policy", "helper ask fallback"]);
    assert!(log[1]["source"].as_str().unwrap().ends_with("config.toml:2"));
}

#[test]
fn no_environment_value_or_token_is_stored() {
    let gate = Gate::new();
    let secrets =
        ["plain-environment-value", "expanded-secret-value", "ghp_0123456789abcdefghijklmn"];
    let text = format!("touch ~/\"$MY_API_KEY\" ~/{}", secrets[2]);
    let mut run = gate.execgate(["run", "--", "/bin/sh", "-c", &text]);
    run.env("ORDINARY", secrets[0]).env("MY_API_KEY", secrets[1]).finish().exited(HELD);
    assert!(gate.pending()[0]["command"].as_str().unwrap().contains("[$MY_API_KEY]"));
    for file in gate.state().read_dir().unwrap().flatten() {
        let content =
            String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(!secrets.iter().any(|secret| content.contains(secret)), "{:?}", file.path());
    }
}
