//! An allowed command beside 200 waiting requests and three stalled channels, against one on an
//! idle gate.

mod common;
#[path = "../tests/chat/fake/mod.rs"]
mod fake;

use std::process::Stdio;

use common::*;
use fake::{Fake, Kind, Weather};

const WAITING: usize = 200;
const ROUNDS: usize = 2000;
const CONFIG: &str = "[tools.exec]\nwait_seconds = 1500\n";

fn main() {
    let fakes = Kind::ALL.map(Fake::start);
    let (idle, busy) = (installed_gate(CONFIG), installed_gate(CONFIG));
    let tables: String = fakes.iter().map(|fake| fake.table(&busy)).collect();
    fakes.iter().for_each(|fake| fake.state().weather = Weather::Stall);
    busy.configure(&format!("{CONFIG}{tables}"));
    // Without it the commands would stop waiting once the channels count as down.
    let _terminal = busy.attach_approver();
    let (idle_agent, busy_agent) = (idle.gateway(), busy.gateway());
    let hold = |number| {
        Background(
            busy_agent
                .sh(format!("touch ~/{number}"))
                .stderr(Stdio::null())
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let mut waiting: Vec<_> = (0..WAITING).map(hold).collect();
    wait_for("the requests", || (busy.pending().len() == WAITING).then_some(()));

    let times =
        medians(ROUNDS, &mut [&mut job(idle_agent.sh("ls")), &mut job(busy_agent.sh("ls"))]);
    assert!(waiting.iter_mut().all(|command| command.0.try_wait().unwrap().is_none()));
    assert!(fakes.iter().all(|fake| fake.state().messages.is_empty()));
    report("ls, idle gate", times[0], times[0]);
    report("ls, 200 waiting and every channel stalled", times[1], times[0]);
}
