//! What confinement adds to a command, beside what bubblewrap alone adds.

mod common;

use std::path::Path;

use common::*;

const ROUNDS: usize = 400;
const FILES_PER_FOLDER: usize = 10;
const TARGET: f64 = 1.5;
/// The least that gives the same kind of sandbox. The workspace and the program follow.
const BARE: &str = "--unshare-all --ro-bind / / --dev /dev --proc /proc --bind /tmp /tmp --bind";

fn main() {
    for (folders, last_line) in [(0, "no=token"), (1000, "no=token"), (0, "MY_TOKEN=secret")] {
        println!("with {folders} more folders in the workspace, and {last_line} in ~/.profile:");
        measure(folders, last_line);
    }
}

fn measure(folders: usize, last_line: &str) {
    let gate = installed_gate("[tools.exec]\nmode = 'auto'\nrules.unconfined = ['./free']\n");
    for name in ["job", "free"] {
        std::fs::copy("/bin/true", gate.project.join(name)).unwrap();
    }
    for secret in [".ssh/id_ed25519", "project/.env"] {
        gate.write(secret, "secret");
    }
    let settings = "export PATH=\"$HOME/tool/bin:$PATH\"\n".repeat(100);
    gate.write(".zshrc", &settings);
    gate.write(".profile", settings + last_line);
    for file in 0..folders * FILES_PER_FOLDER {
        gate.write(&format!("project/src/{}/{file}.c", file % folders), "");
    }
    let gateway = gate.gateway();
    let ungated = |before: &[&Path]| {
        let mut words = before.iter().copied().chain(["/bin/bash", "-c", "./job"].map(Path::new));
        let mut command = gate.command(words.next().unwrap());
        command.args(words);
        job(command)
    };
    let bare = ["/usr/bin/bwrap"].into_iter().chain(BARE.split(' ')).map(Path::new);
    let bare: Vec<_> = bare.chain([&*gate.project, &*gate.project]).collect();
    let jobs: &mut [&mut dyn FnMut()] = &mut [
        &mut ungated(&[]),
        &mut ungated(&bare),
        &mut job(gateway.sh("./free")),
        &mut job(gateway.sh("./job")),
    ];
    let [direct, wrapped, gated, confined] = medians(ROUNDS, jobs)[..] else { unreachable!() };
    let confined_runs = gate.log().iter().filter(|it| it["verdict"] == "confine").count();
    assert!(confined_runs >= ROUNDS, "the command was not confined");
    report("directly", direct, direct);
    report("in bare bubblewrap", wrapped, direct);
    report("gated, not confined", gated, direct);
    report("gated and confined", confined, direct);
    let bubblewrap_adds = wrapped - direct;
    report("bare bubblewrap adds", bubblewrap_adds, bubblewrap_adds);
    report(&format!("confinement adds (target {TARGET}x)"), confined - gated, bubblewrap_adds);
    report("gate and confinement add", confined - direct, bubblewrap_adds);
}
