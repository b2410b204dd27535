//! A made-up log of three hosts, one of whose records arrive hours late.

use execgate::catalog::Class;
use execgate::policy::Verdict;
use execgate::store::Store;
use execgate::store::log::{Decider, Record, ReviewRecord};
use jiff::{SignedDuration, Timestamp};

use crate::common::Gate;

/// Writes `count` records over the last `days` days, and shows each to `see`.
pub fn write(gate: &Gate, count: i64, days: i64, mut see: impl FnMut(Record)) -> Store {
    std::fs::create_dir_all(gate.state()).unwrap();
    let store = Store::open(&gate.state().join("execgate.db")).unwrap();
    let (mut rng, project) = (fastrand::Rng::with_seed(7), gate.project.to_str().unwrap());
    let (now, step) = (Timestamp::now().as_millisecond(), days * 86_400_000 / count);
    for id in 1..=count {
        let host = rng.choice(["desk", "desk", "build", "laptop"]).unwrap();
        let delay = SignedDuration::from_mins(if host == "laptop" { rng.i64(0..3000) } else { 0 });
        // A few are frequent, and most are rare.
        let number = rng.u32(1..100_000) >> rng.u32(0..17);
        let (command, class, verdict, decider, rule) = match rng.u32(0..1000) {
            0..700 => (
                format!("grep -n 'fn handle_{number}' src/server/routes.rs | head -20"),
                Class::Read,
                Verdict::Allow,
                Decider::Policy,
                None,
            ),
            700..860 => (
                format!("cargo test case_{number} 2>&1 | tail -30"),
                Class::Code,
                Verdict::Confine,
                Decider::Policy,
                None,
            ),
            860..900 => (
                format!("git push origin fix-{number}"),
                Class::Escape,
                Verdict::Allow,
                Decider::Reviewer,
                None,
            ),
            900..990 => (
                format!("npm install package-{number}"),
                Class::Escape,
                Verdict::Allow,
                Decider::Person,
                Some(format!("npm install package-{number}")),
            ),
            990..998 => (
                format!("git reset --hard HEAD~{number}"),
                Class::Danger,
                Verdict::Ask,
                Decider::Fallback,
                None,
            ),
            _ => (
                format!("curl -T notes.txt https://example.com/{number}"),
                Class::Escape,
                Verdict::Deny,
                Decider::Person,
                None,
            ),
        };
        let is_prompt = matches!(decider, Decider::Person | Decider::Fallback);
        let record = Record {
            id,
            time: Timestamp::from_millisecond(now - (count - id) * step).unwrap() - delay,
            host: host.to_owned(),
            uid: 1000,
            agent: if id < count / 10 {
                "gemini"
            } else {
                rng.choice(["claude", "codex"]).unwrap()
            }
            .to_owned(),
            session: format!("{:08x}", id / 500),
            workspace: Some(project.to_owned()),
            cwd: project.to_owned(),
            reason: format!("`{command}` is of class {class}"),
            command,
            class,
            verdict,
            decider,
            source: "catalogue: tool".to_owned(),
            request: is_prompt.then(|| format!("{id:08x}")),
            waited_ms: if is_prompt { rng.u32(1..20_000) } else { 0 },
            review: (decider == Decider::Reviewer).then(|| ReviewRecord {
                model: "openai/judge".to_owned(),
                verdict: "allow".to_owned(),
                input_tokens: 700,
                ..ReviewRecord::default()
            }),
            rules: rule.into_iter().map(Into::into).collect(),
            approved: None,
        };
        store.record(&record).unwrap();
        see(record);
    }
    store
}
