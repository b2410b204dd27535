//! What the gate adds to a reviewed command, beyond the model's own time.

mod common;
#[path = "../tests/reviewer/fake.rs"]
mod fake;

use common::{installed_gate, job, medians, report};
use fake::{ALLOW, Act, Fake};
use serde_json::json;

const ROUNDS: usize = 500;

fn main() {
    let fake = Fake::start("openai", Act::Say(ALLOW));
    let gate = installed_gate(&(fake.config() + "reviews_per_minute = 1000000\n"));
    let agent = gate.gateway();
    let touch = |mut command: std::process::Command| {
        command.arg("../made");
        job(command)
    };
    let mut reviewed = touch(agent.program("touch"));
    reviewed();
    let request = json!({
        "model": "judge",
        "stream": false,
        "max_tokens": 2048,
        "response_format": { "json_schema": { "schema": { "required": [] } } },
        "messages": [
            { "role": "system", "content": include_str!("../src/review/prompt.txt") },
            { "role": "user", "content": fake.last_packet().to_string() },
        ],
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("http://{}/v1/chat/completions", fake.address);
    let mut model = || {
        runtime.block_on(async {
            let response = client.post(&url).json(&request).send().await.unwrap();
            response.error_for_status().unwrap().bytes().await.unwrap();
        })
    };
    let (mut bare, mut direct) =
        (job(gate.command("/usr/bin/true")), touch(gate.command("/usr/bin/touch")));
    let times = medians(ROUNDS, &mut [&mut bare, &mut direct, &mut model, &mut reviewed]);
    let names =
        ["a bare process start", "the command alone", "the model alone", "the command, reviewed"];
    for (name, time) in names.into_iter().zip(&times) {
        report(name, *time, times[0]);
    }
    report("added by the gate", times[3].saturating_sub(times[1] + times[2]), times[0]);
}
