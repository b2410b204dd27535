//! An approved build that starts 2,000 processes: ungated, under the guard, and with shims alone.
//! An argument picks the builds that have it in their name.

mod common;

use common::*;

const PROCESSES: usize = 2000;

fn main() {
    let gate = installed_gate("[tools.exec.rules]\nallow = ['make *']\ndeny = ['git push *']\n");
    let execgate = gate.home.join(".local/bin/execgate");
    gate.write("project/unit.c", "int twice(int n) { return 2 * n; }\n");
    // A name, a step, the processes in a step, and the rounds. Steps that do next to nothing are
    // the worst case. In the last build, each is also analysed.
    let builds = [
        ("compiler", "cc -c unit.c", 3, 16),
        ("cat alone", "cat notes.txt", 1, 31),
        ("sh and cat", "cat notes.txt && :", 2, 31),
        ("sh and cp", "cp notes.txt copy && :", 2, 31),
    ];
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for (name, recipe, processes, rounds) in builds.into_iter().filter(|it| it.0.contains(&wanted))
    {
        let steps: Vec<_> = (0..PROCESSES.div_ceil(processes)).map(|n| format!("s{n}")).collect();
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
        let times = medians(rounds, &mut [&mut job(ungated), &mut guard, &mut shims]);
        for (side, time) in ["ungated", "guard", "shims alone"].iter().zip(&times) {
            report(&format!("{name}: {side}"), *time, times[0]);
        }
    }
}
