//! mini-swe-agent: a Python module that changes its local environment, which knows only `/bin/sh`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::setup::{Change, Wiring, read};
use super::shell::{Meaning, ShellText, is_literal_path, unquote};
use super::{Facts, Start, Ways};
use crate::os::environment::Environment;
use crate::wire::place::is_shim_folder;

const MODULE: &str = include_str!("plugins/mini.py");
/// The two files in `site-packages`. Python runs the second when it starts.
const FILES: [&str; 2] = ["execgate_mini.py", "execgate_mini.pth"];
const FIND_PACKAGES: &str = "\
import importlib.util, os, site, sysconfig
beside = os.path.dirname(os.path.dirname(importlib.util.find_spec('minisweagent').origin))
print(beside if beside in [*site.getsitepackages(), site.getusersitepackages()] else sysconfig.get_path('purelib'))";
const FACTS: Facts = Facts {
    name: "mini",
    title: "mini-swe-agent",
    programs: &["mini", "mini-swe-agent", "mini-extra"],
    tools: &[("exec", "bash")],
    shell_limit: 30,
    hook_limit: 3600,
};

pub struct Mini;

impl Ways for Mini {
    fn facts(&self) -> &'static Facts {
        &FACTS
    }

    /// The module hands each command on to the shim.
    fn meaning(&self, shell: &ShellText) -> Meaning {
        let hands_on = || {
            let (shim, word) = shell.text.strip_prefix("exec ")?.split_once("/sh -c ")?;
            let is_one_word =
                word.chars().all(char::is_alphanumeric) || unquote(word, r#"'"'"'"#).is_some();
            (is_literal_path(shim) && is_shim_folder(shim.as_ref()) && is_one_word)
                .then_some(Meaning::Trampoline)
        };
        hands_on().unwrap_or(Meaning::Plain)
    }

    fn is_own_program(&self, name: &str, _: Environment) -> bool {
        name == "uname"
    }

    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>> {
        let folder = packages()?;
        let contents = [wiring.plugin(MODULE), "import execgate_mini\n".to_owned()];
        let change = |(name, content)| Change::whole(folder.join(name), Some(content));
        FILES.into_iter().zip(contents).map(change).collect()
    }

    fn unwired(&self, _: &Wiring) -> Result<Vec<Change>> {
        if which::which(FACTS.name).is_err() {
            return Ok(Vec::new());
        }
        let folder = packages()?;
        FILES.map(|name| Change::whole(folder.join(name), None)).into_iter().collect()
    }

    /// `--environment-class` would not do: it would also take the place of a container.
    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()> {
        let module = wiring.own_file("python/sitecustomize.py", &wiring.plugin(MODULE))?;
        let own = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        let folders = module.parent().map(Path::to_owned).into_iter();
        let path = std::env::join_paths(folders.chain(own.iter().flat_map(std::env::split_paths)))?;
        command.env("PYTHONPATH", path).args(start.arguments);
        Ok(())
    }
}

/// The `site-packages` folder of the `mini` on `PATH`.
fn packages() -> Result<PathBuf> {
    let mini =
        which::which(FACTS.name).context("`mini` is not on PATH; activate its environment")?;
    let script = read(&mini)?.unwrap_or_default();
    let named = script.lines().next().and_then(|line| line.strip_prefix("#!"));
    let beside = crate::os::paths::real(&mini).with_file_name("python3");
    let python = [Path::new(named.unwrap_or_default().trim()), &beside]
        .into_iter()
        .find(|python| python.is_file() && python.to_string_lossy().contains("python"))
        .unwrap_or("python3".as_ref());
    let mut find = Command::new(python);
    let found = (find.args(["-c", FIND_PACKAGES]).current_dir("/").output())
        .with_context(|| format!("cannot run {}", python.display()))?;
    ensure!(found.status.success(), "{} does not have mini-swe-agent", python.display());
    Ok(String::from_utf8(found.stdout)?.trim_end_matches('\n').into())
}
