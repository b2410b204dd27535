//! An allowed command behaves the same with the gate as without it.

mod common;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use common::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const FULL: &str = "[tools.exec]\nmode = \"full\"";

/// Runs the same thing bare and through its shim, insists on one result, and gives it.
fn alike<T: PartialEq + std::fmt::Debug>(
    agent: &Gateway,
    program: &str,
    run: impl Fn(&mut Command) -> T,
) -> T {
    let bare = run(agent.gate.command(program).arg0(program));
    assert_eq!(run(agent.program(program).arg0(program)), bare);
    bare
}

#[test]
fn output_and_exit_status_are_the_same() {
    let gate = Gate::with_config(FULL);
    let agent = gate.gateway();
    let result = alike(&agent, "ls", |ls| ls.args(["notes.txt", "absent"]).finish());
    assert_eq!(result.exited(2).said("absent").stdout(), "notes.txt\n");
    for shell in ["sh", "bash", "dash", "zsh"] {
        let result = alike(&agent, shell, |shell| {
            shell.args(["-c", "echo out; echo err >&2; exit 42"]).finish()
        });
        assert_eq!(result.exited(42).said("err").stdout(), "out\n");
    }
}

#[test]
fn shell_options_are_taken_as_shells_take_them() {
    let gate = Gate::with_config("[tools.exec.rules]\nallow = [\"id *\"]");
    let agent = gate.gateway();
    for options in [
        &["-lc"][..],
        &["-c", "-l"],
        &["--noprofile", "--norc", "-c"],
        &["-euo", "pipefail", "-c", "--"],
    ] {
        let result = alike(&agent, "bash", |bash| {
            bash.args(options).args([r#"echo "$0" "$2""#, "zero", "one", "t w o"]).finish()
        });
        assert_eq!(result.stdout(), "zero t w o\n", "{options:?}");
        agent
            .program("bash")
            .args(options)
            .args([r#"touch "$1""#, "zero", "../x"])
            .finish()
            .exited(HELD);
    }
    assert!(!gate.has("x"));
}

#[test]
fn a_script_or_piped_input_is_code() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let script = gate.write("project/greet.sh", "echo hello\n");
    agent.program("sh").arg("greet.sh").finish().exited(HELD);
    agent.program("sh").stdin(File::open(script).unwrap()).finish().exited(HELD);
}

#[test]
fn the_pid_argv0_and_environment_are_kept() {
    let gate = Gate::with_config(FULL);
    let agent = gate.gateway();
    let child = agent.program("bash").arg0("chosen").args(["-c", "echo $$ $0"]).spawn().unwrap();
    let pid = child.id();
    assert_eq!(child.finish().stdout(), format!("{pid} chosen\n"));
    alike(&agent, "env", |env| {
        env.env("PATH", &agent.path)
            .env("SHELL", &agent.shell)
            .env("ODD", OsStr::from_bytes(b"\xff=\n"))
            .finish()
    });
}

#[test]
fn standard_input_reaches_the_program_whole() {
    let gate = Gate::new();
    let input = gate.write("project/input", b"one\0\xff\ntwo".repeat(50_000));
    let result =
        alike(&gate.gateway(), "cat", |cat| cat.stdin(File::open(&input).unwrap()).finish());
    assert_eq!(result.0.stdout.len(), 450_000);
}

#[test]
fn arguments_are_bytes() {
    let gate = Gate::new();
    let agent = gate.gateway();
    let name = OsStr::from_bytes(b"caf\xe9\xff");
    std::fs::write(gate.project.join(name), "content").unwrap();
    assert_eq!(alike(&agent, "cat", |cat| cat.arg(name).finish()).stdout(), "content");
    let text = OsStr::from_bytes(b"cat caf\xe9\xff");
    assert_eq!(alike(&agent, "bash", |bash| bash.arg("-c").arg(text).finish()).stdout(), "content");
    let key = gate.write(".ssh/id_ed25519", "key");
    let link = OsStr::from_bytes(b"\xfe");
    std::os::unix::fs::symlink(key, gate.project.join(link)).unwrap();
    agent.program("cat").arg(link).finish().exited(HELD);
}

#[test]
fn a_closed_pipe_ends_the_program_by_signal() {
    let gate = Gate::with_config(FULL);
    let signal = alike(&gate.gateway(), "yes", |yes| {
        let mut child = yes.spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        child.wait().unwrap().signal()
    });
    assert_eq!(signal, Some(libc::SIGPIPE));
}

#[test]
#[cfg(target_os = "linux")]
fn ignored_signals_and_descriptors_are_inherited() {
    let gate = Gate::with_config(FULL);
    let agent = gate.gateway();
    let script = "trap '' USR1 PIPE; exec 7</dev/null 0<&-; grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd";
    let run = |path: &str| gate.command("/bin/sh").args(["-c", script]).env("PATH", path).finish();
    assert_eq!(run(&agent.path), run(SYSTEM_PATH).succeeded());
    assert_eq!(gate.log().len(), 2);
}

#[test]
fn a_terminal_and_its_ctrl_c_work_as_usual() {
    let gate = Gate::with_config(FULL);
    let agent = gate.gateway();
    let inside = "test -t 0 && test -t 1 && echo terminal; exec sleep 60";
    let at_terminal = |mut script: Command, line: String| {
        let mut child = script
            .args(["-qec", &line, "/dev/null"])
            .env("SHELL", "/bin/sh")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = [0; 8];
        child.stdout.as_mut().unwrap().read_exact(&mut said).unwrap();
        child.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
        let _keyboard = child.stdin.take();
        (said, child.wait().unwrap().code())
    };
    for shell in [
        "/bin/bash".to_owned(),
        agent.shell.display().to_string(),
        format!("{EXECGATE} run -- bash"),
    ] {
        assert_eq!(
            at_terminal(gate.command("script"), format!("exec {shell} -c '{inside}'")),
            (*b"terminal", Some(130)),
            "{shell}"
        );
    }
}

#[test]
fn run_ends_as_its_command_does() {
    let gate = Gate::new();
    gate.execgate(["run", "--", "sh", "-c", "exit 9"]).finish().exited(9);
    gate.execgate(["run", "--", "no-such-agent"]).finish().exited(127).said("not found");
    let mut run = gate.execgate(["run", "--", "sh", "-c", "echo; exec sleep 60"]).spawn().unwrap();
    run.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill(Pid::from_raw(run.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(run.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn the_operators_own_script_is_not_judged_but_what_it_starts_is() {
    let gate = Gate::new();
    gate.script("bin/agent", "#!/usr/bin/env bash\necho started\ntouch ~/x\n");
    let result = gate.execgate(["run", "--", "agent"]).finish().said("held for approval");
    assert_eq!(result.stdout(), "started\n");
    assert!(!gate.has("x"));
}

#[test]
fn python_still_finds_its_virtual_environment() {
    let gate = Gate::with_config("[tools.exec]\nmode = \"full\"\npath = [\"~/project/.venv/bin\"]");
    gate.command("python3").args(["-m", "venv", "--without-pip", ".venv"]).finish().succeeded();
    let prefix = gate
        .gateway()
        .sh("python -c 'import sys; print(sys.prefix)'")
        .finish()
        .succeeded()
        .stdout();
    assert_eq!(prefix.trim(), gate.project.join(".venv").to_str().unwrap());
}

#[test]
fn the_shim_never_finds_itself() {
    let gate = Gate::with_config("[tools.exec]\nmode = \"full\"\npath = [\"~/bin\"]");
    std::os::unix::fs::symlink(SHIM, gate.bin.join("echo")).unwrap();
    // A version manager: it runs the next program of its name that is not in its own folder.
    gate.script(
        "bin/uname",
        "#!/bin/bash\nexec \"$(PATH=${PATH//$HOME\\/bin:/} command -v uname)\" \"$@\"\n",
    );
    let agent = gate.gateway();
    assert_eq!(agent.program("echo").arg("real").finish().stdout(), "real\n");
    assert_eq!(agent.program("uname").finish(), gate.command("/bin/uname").finish());
}

#[test]
fn a_program_installed_later_is_gated() {
    let gate = Gate::with_config("[tools.exec]\npath = [\"~/bin\", \"~/later\"]");
    let agent = gate.gateway();
    for folder in ["bin", "later"] {
        let name = format!("new-in-{folder}");
        gate.script(&format!("{folder}/{name}"), "#!/bin/sh\necho ran\n");
        wait_for("its shim", || agent.shims().join(&name).exists().then_some(()));
        assert_eq!(agent.program(&name).finish().exited(HELD).stdout(), "");
    }
}

#[test]
fn a_program_missing_from_the_gateway_path_is_not_a_refusal() {
    let gate = Gate::new();
    gate.script("bin/mytool", "#!/bin/sh\n");
    gate.gateway()
        .sh("cd . && mytool build")
        .finish()
        .exited(127)
        .said("not found on the gated PATH")
        .said("tools.exec.path");
    assert!(gate.pending().is_empty());
}
