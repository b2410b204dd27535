//! An approved build that starts 2,000 processes: ungated, under the guard, and with shims alone.

mod common;

use common::*;

const PROCESSES: usize = 2000;
const ROUNDS: usize = 15;

fn main() {
    let gate = installed_gate("[tools.exec.rules]\nallow = ['make *']\ndeny = ['git push *']\n");
    let execgate = gate.home.join(".local/bin/execgate");
    // Steps that do next to nothing are the worst case. In the last build, each is also analysed.
    let builds = [
        ("a program each", "cat notes.txt", 1),
        ("a shell and a program each", "cat notes.txt && :", 2),
        ("a shell and cp each", "cp notes.txt copy && :", 2),
    ];
    for (name, recipe, processes) in builds {
        let steps: Vec<_> = (0..PROCESSES / processes).map(|n| format!("s{n}")).collect();
        let steps = steps.join(" ");
        gate.write("project/Makefile", format!("all: {steps}\n{steps}:\n\t@{recipe}\n"));
        let agent = ["/bin/sh", "-c", "make -s"];
        let gated = |options: &[&str]| {
            let mut command = gate.command(&execgate);
            command.arg("run").args(options).arg("--").args(agent);
            job(command)
        };
        let mut ungated = gate.command(agent[0]);
        ungated.args(&agent[1..]);
        let (mut guard, mut shims) = (gated(&[]), gated(&["--no-guard"]));
        let times = medians(ROUNDS, &mut [&mut job(ungated), &mut guard, &mut shims]);
        for (side, time) in ["ungated", "guard", "shims alone"].iter().zip(&times) {
            report(&format!("{name}: {side}"), *time, times[0]);
        }
    }
}
