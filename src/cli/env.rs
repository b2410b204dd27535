use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::output::say;
use super::scope::ScopeArgs;
use crate::daemon::client;
use crate::daemon::control::{Control, Pin};
use crate::os::paths::{self, Paths};
use crate::policy::{Loader, Scope};

const MINIMAL_PATH: &[&str] = &["/usr/local/bin", "/usr/bin", "/bin"];

/// Print the PATH and SHELL that put a gateway under the gate
///
/// The PATH has the shims first, then the folders of `tools.exec.path`, then a minimal path.
/// Start the gateway itself by its full path, so that it is not judged as a command.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (shims, path) = gateway(paths, self.scope.resolve(paths)?)?;
        let path = std::env::join_paths([&shims].into_iter().chain(&path))?;
        say!("export PATH={}", shell_words::quote(&path.to_string_lossy()))?;
        say!("export SHELL={}", shell_words::quote(&shell_in(&shims).to_string_lossy()))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The shim folder that pins `scope`, and the folders that follow it on a gateway's `PATH`.
pub fn gateway(paths: &Paths, scope: Scope) -> Result<(PathBuf, Vec<PathBuf>)> {
    let path = gateway_path(paths, &scope)?;
    client::start(paths)?;
    let pin = Pin { path: path.clone(), scope, home: Some(paths.home.clone()) };
    Ok((client::ask(paths, &Control::Shims(pin))?, path))
}

/// It ends with execgate's own folder, for `execgate escalate` and `execgate check`.
pub fn gateway_path(paths: &Paths, scope: &Scope) -> Result<Vec<PathBuf>> {
    let policy = Loader::new(paths)
        .current(scope)
        .inspect_err(|error| eprintln!("execgate: the policy has a mistake: {error}"));
    let chosen =
        policy.iter().filter_map(|policy| policy.setting(|exec| exec.path.as_ref())).flatten();
    let mut path: Vec<_> = chosen
        .map(|folder| paths.expand(folder))
        .chain(MINIMAL_PATH.iter().map(PathBuf::from))
        .collect();
    let own = paths::executable("execgate")?.parent().map(Path::to_owned);
    path.extend(own.filter(|own| !path.contains(own)));
    Ok(path)
}

/// Agents take a shell only if it has a shell's name.
pub fn shell_in(shims: &Path) -> PathBuf {
    Some(shims.join("bash"))
        .filter(|bash| bash.exists())
        .unwrap_or_else(|| shims.join("execgate-sh"))
}
