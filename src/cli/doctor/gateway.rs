//! The `PATH` that `execgate env` gives a gateway.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::Finding;
use crate::cli::env::gateway_path;
use crate::os::environment::{self, Environment};
use crate::os::paths::Paths;
use crate::policy::{List, Policy, Scope};
use crate::store::Store;
use crate::wire::place;

const CHECK: &str = "gateway PATH";
/// Tools that are often installed below a home.
const USUAL_TOOLS: &[&str] =
    &["cargo", "node", "npm", "pnpm", "bun", "go", "python3", "uv", "java", "gh", "rg", "kubectl"];
const RECENT_RECORDS: u32 = 10_000;

pub fn examine(paths: &Paths, policy: &Policy, scope: &Scope) -> Result<Vec<Finding>> {
    let path = gateway_path(paths, scope)?;
    let own_path = Environment(&environment::own()).real_path();
    let mut wanted = programs_not_found(paths)?;
    let allowed = policy.rules().filter(|rule| matches!(rule.list, List::Allow | List::Unconfined));
    wanted.extend(
        allowed
            .filter_map(|rule| rule.program())
            .filter(|name| folder_of(name, &own_path).is_some())
            .map(str::to_owned),
    );

    let mut findings = Vec::new();
    let usual = USUAL_TOOLS.iter().copied().filter(|name| !wanted.contains(*name));
    for name in wanted
        .iter()
        .map(String::as_str)
        .chain(usual)
        .filter(|name| !name.contains('/') && folder_of(name, &path).is_none())
    {
        let detail = format!("{name} is missing from the PATH that `execgate env` prints");
        let finding = if wanted.contains(name) { Finding::problem } else { Finding::note };
        match folder_of(name, &own_path) {
            Some(folder) => findings.push(finding(
                CHECK,
                detail,
                format!(
                    "add {} to `tools.exec.path`, then run `execgate env` again",
                    folder.display()
                ),
            )),
            None if wanted.contains(name) => findings.push(finding(
                CHECK,
                detail,
                "install it, or add its folder to `tools.exec.path`".to_owned(),
            )),
            None => {}
        }
    }
    if findings.is_empty() {
        findings.push(Finding::ok(CHECK, std::env::join_paths(&path)?.display()));
    }
    findings.extend(login_shell(paths, &path));
    Ok(findings)
}

fn folder_of(name: &str, path: &[PathBuf]) -> Option<PathBuf> {
    which::which_in(name, std::env::join_paths(path).ok(), "/").ok()?.parent().map(Path::to_owned)
}

/// The programs that gated commands have lately looked for in vain.
fn programs_not_found(paths: &Paths) -> Result<BTreeSet<String>> {
    let Ok(Some(store)) = Store::open_to_read(&paths.database()) else {
        return Ok(BTreeSet::new());
    };
    let records =
        store.records_after(store.last_id()? - i64::from(RECENT_RECORDS), RECENT_RECORDS)?;
    let missing =
        records.iter().filter_map(|record| record.reason.strip_suffix(crate::daemon::NOT_ON_PATH));
    Ok(missing.map(str::to_owned).collect())
}

/// Start-up files can replace `PATH`, or put folders ahead of the shims.
fn login_shell(paths: &Paths, path: &[PathBuf]) -> Option<Finding> {
    // No such folder is needed to see where it ends up.
    let shims = paths.state.join(place::SHIMS).join("probe");
    let mut shell = Command::new(which::which("bash").ok()?);
    shell
        .args(["-lc", r#"printf '\n%s' "$PATH""#])
        .env("PATH", std::env::join_paths([&shims].into_iter().chain(path)).ok()?);
    let said = shell.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?.stdout;
    let after = String::from_utf8_lossy(&said).lines().last()?.to_owned();
    let fix =
        "start the agent with `execgate run`, whose guard needs no PATH, or have it use $SHELL";
    Some(match std::env::split_paths(&after).position(|folder| folder == shims) {
        Some(0) => Finding::ok("login shell", "it keeps the shims first on PATH"),
        Some(_) => Finding::note(
            "login shell",
            "it puts other folders ahead of the shims, whose programs it then runs unseen",
            fix,
        ),
        None => Finding::note(
            "login shell",
            "it drops the shims from PATH, so an agent's own `bash -l` runs programs unseen",
            fix,
        ),
    })
}
