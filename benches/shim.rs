//! What the gate adds to one allowed command, beside the least that any shim must add.

mod common;

use std::path::Path;

use common::*;

const ROUNDS: usize = 3000;
const FLOOR: &str =
    "#include <unistd.h>\nint main(int argc, char **argv) { return execv(TARGET, argv); }\n";

fn main() {
    let gate = installed_gate("");
    let agent = gate.gateway();
    gate.gateway().sh("ls").finish().succeeded();
    show_memory(&gate, "after one command");
    let floor = |target: &str| {
        let (source, program) = (
            gate.write("floor.c", FLOOR),
            gate.bin.join(Path::new(target).file_name().unwrap()).with_extension("floor"),
        );
        let define = format!("-DTARGET=\"{target}\"");
        gate.command("cc")
            .args(["-O2", "-static", &define, "-o"])
            .arg(&program)
            .arg(source)
            .finish()
            .succeeded();
        gate.command(program)
    };
    let with = |mut command: std::process::Command, arguments: &[&str]| {
        command.args(arguments);
        job(command)
    };

    let times = medians(
        ROUNDS,
        &mut [
            &mut job(floor("/bin/true")),
            &mut job(gate.command("/bin/true")),
            &mut job(agent.program("true")),
        ],
    );
    report("true: through a static exec (the floor)", times[0], times[0]);
    report("true: bare", times[1], times[0]);
    report("true: through the program shim", times[2], times[0]);

    let long = format!("echo {}", "word ".repeat(2000));
    for (name, text) in [
        ("a builtin", "true"),
        ("a pipeline", "cat notes.txt | grep -c first"),
        ("10 kB of text", &long),
    ] {
        let times = medians(
            ROUNDS / 3,
            &mut [&mut with(floor("/bin/bash"), &["-c", text]), &mut job(agent.sh(text))],
        );
        report(&format!("bash -c, {name}: the floor"), times[0], times[0]);
        report(&format!("bash -c, {name}: shell shim"), times[1], times[0]);
    }

    let times = medians(
        ROUNDS / 10,
        &mut [
            &mut job(gate.command("/bin/true")),
            &mut job(gate.execgate(["check", "git status | head"])),
            &mut job(gate.execgate(["run", "--", "true"])),
        ],
    );
    report("execgate check, beside a bare true", times[1], times[0]);
    report("execgate run -- true, beside a bare true", times[2], times[0]);

    show_memory(&gate, "after all of these");
}

fn show_memory(gate: &Gate, when: &str) {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", gate.daemon_pid().unwrap())).unwrap();
    let sizes =
        status.lines().filter(|line| line.starts_with("VmRSS") || line.starts_with("RssAnon"));
    println!(
        "idle daemon {when}: {}",
        sizes.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    );
}
