//! A confined command's environment: no secrets, no shims, and caches of its own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use super::{MARK, Plan};
use crate::text::is_secret_name;
use crate::wire::place::is_shim_folder;

pub type Variables = BTreeMap<OsString, OsString>;

/// They look like secrets and are settings.
const HARMLESS: &[&str] = &["GIT_CONFIG_KEY_*", "TOKENIZERS_PARALLELISM"];

/// Caches that builds write, and that `XDG_CACHE_HOME` alone may not move.
const BUILD_CACHES: &[&str] = &["GOCACHE", "CCACHE_DIR", "CCACHE_TEMPDIR", "npm_config_cache"];

/// The same, where the default needs no moving.
const CHOSEN_CACHES: &[&str] = &[
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "GOLANGCI_LINT_CACHE",
    "MYPY_CACHE_DIR",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "PYTHONPYCACHEPREFIX",
    "RUFF_CACHE_DIR",
    "SCCACHE_DIR",
    "UV_CACHE_DIR",
    "ZIG_GLOBAL_CACHE_DIR",
];

/// What tools download into the user's cache folder. With no network it cannot be fetched again.
const DOWNLOADS: &[&str] = &[
    "Cypress",
    "coursier",
    "deno",
    "huggingface",
    "ms-playwright",
    "node",
    "node-gyp",
    "pre-commit",
    "prisma",
    "puppeteer",
    "pypoetry",
    "selenium",
    "torch",
];

pub fn for_command(plan: &Plan) -> Variables {
    let mut variables: Variables = env::vars_os().collect();
    if plan.only_hides {
        return variables;
    }
    variables.retain(|name, value| is_kept(plan, &name.to_string_lossy(), value));
    remove_shims(&mut variables);
    if let Some(cache) = &plan.cache {
        move_caches(plan, cache, &mut variables);
    }
    variables.insert(MARK.into(), "1".into());
    variables
}

pub fn is_kept(plan: &Plan, name: &str, value: &OsStr) -> bool {
    let matches = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    let is_in = |list: &[String]| list.iter().any(|pattern| matches(pattern));
    let looks_secret = (is_secret_name(name) && !HARMLESS.iter().copied().any(matches))
        || has_password(&value.to_string_lossy());
    !is_in(&plan.remove_variables) && (!looks_secret || is_in(&plan.keep_variables))
}

/// Whether a value has an address such as `redis://name:password@host`.
fn has_password(value: &str) -> bool {
    value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or(rest);
        (authority.rsplit_once('@')).is_some_and(|(user, _)| user.contains(':'))
    })
}

fn remove_shims(variables: &mut Variables) {
    let mut folders = Vec::new();
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        folders.extend(env::split_paths(path).filter(|folder| !is_shim_folder(folder)));
        *path = env::join_paths(&folders).unwrap_or_default();
    }
    let Some(shell) = variables.get_mut(OsStr::new("SHELL")) else {
        return;
    };
    let name = match Path::new(shell) {
        shim if shim.ends_with("execgate-sh") => "bash".as_ref(),
        shim if shim.parent().is_some_and(is_shim_folder) => shim.file_name().unwrap_or_default(),
        _ => return,
    };
    let mut shells = folders.iter().map(|folder| folder.join(name));
    *shell = (shells.find(|real| real.is_file())).map_or("/bin/sh".into(), Into::into);
}

/// Makes the folder for a workspace's confined caches. Unconfined commands never look there.
pub fn make_cache(cache: &Path) -> Option<PathBuf> {
    let mut folder = DirBuilder::new();
    folder.recursive(true).mode(0o700).create(cache).ok()?;
    cache.canonicalize().ok()
}

fn move_caches(plan: &Plan, cache: &Path, variables: &mut Variables) {
    let folder = |name: &str| variables.get(OsStr::new(name)).map(PathBuf::from);
    if let Some(usual) = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache"))) {
        for name in DOWNLOADS.iter().filter(|name| usual.join(name).exists()) {
            let _ = symlink(usual.join(name), cache.join(name));
        }
    }
    let is_out_of_reach = |name: &&&str| {
        folder(name).is_some_and(|chosen| {
            chosen.is_absolute() && !plan.writable().any(|place| chosen.starts_with(place))
        })
    };
    let chosen: Vec<_> = CHOSEN_CACHES.iter().filter(is_out_of_reach).collect();
    for name in BUILD_CACHES.iter().chain(chosen) {
        variables.insert(name.into(), cache.join(name.to_lowercase()).into());
    }
    variables.insert("XDG_CACHE_HOME".into(), cache.into());
    // With a new cache and no network, npm would look for a newer npm on every run.
    variables.insert("npm_config_update_notifier".into(), "false".into());
}
