//! Under the guard, a yes to a shim is a promise about one exec. Any process can talk like a
//! shim, so nothing is approved until the guard sees that very exec.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::daemon::Gate;
use crate::daemon::sessions::Standing;
use crate::os::environment::{self, Environment};
use crate::os::process::{Process, ProcessId};
use crate::wire::{Bytes, Exec, Launch, place};

#[derive(Default)]
pub struct Promises {
    /// Processes whose command the pipeline has just approved, children included.
    granted: Mutex<FxHashSet<ProcessId>>,
    open: Mutex<FxHashMap<ProcessId, Promise>>,
}

struct Promise {
    exec: blake3::Hash,
    /// False for a command that opens a session.
    covers_children: bool,
}

impl Promises {
    pub fn grant(&self, process: ProcessId) {
        self.granted.lock().insert(process);
    }

    pub fn take_grant(&self, process: ProcessId) -> bool {
        self.granted.lock().remove(&process)
    }

    /// If `exec` is what the process was promised: whether that covers its children.
    pub fn redeem(&self, process: ProcessId, exec: &Exec) -> Option<bool> {
        let promise = self.open.lock().remove(&process)?;
        (promise.exec == digest(exec, &Launch::default())).then_some(promise.covers_children)
    }

    pub fn forget_ended(&self) {
        self.granted.lock().retain(|process| process.is_alive());
        self.open.lock().retain(|process, _| process.is_alive());
    }
}

impl Gate {
    /// The launch that a shim is to make. Where the guard will see it, the guard is told to expect
    /// it, and takes over the second look from the shims.
    pub fn hand_over(
        &self,
        process: &Process,
        standing: &Standing,
        exec: &Exec,
        mut launch: Launch,
    ) -> Launch {
        let promises = &self.sessions.promises;
        let covers_children = promises.take_grant(process.id) || standing.is_approved;
        if !standing.session.is_guarded() {
            return launch;
        }
        if covers_children {
            let env = Environment(launch.env.as_ref().unwrap_or(&exec.env));
            launch.env = without_shims(env).or(launch.env);
        }
        let promise = Promise { exec: digest(exec, &launch), covers_children };
        promises.open.lock().insert(process.id, promise);
        launch
    }
}

fn digest(exec: &Exec, launch: &Launch) -> blake3::Hash {
    let env = Environment(launch.env.as_ref().unwrap_or(&exec.env));
    let whole = (
        launch.program.as_ref().unwrap_or(&exec.program),
        launch.argv.as_ref().unwrap_or(&exec.argv),
        &exec.cwd,
        // The shim reports only entries of the form `NAME=value`, and passes on all.
        env.pairs().collect::<Vec<_>>(),
    );
    blake3::hash(&borsh::to_vec(&whole).expect("a vector takes every write"))
}

/// `None` if there are none.
fn without_shims(env: Environment) -> Option<Bytes> {
    env.shim_folder()?;
    let folders = env.real_path();
    let path = std::env::join_paths(&folders).ok()?;
    let shell = env.get("SHELL").map(Path::new).and_then(|shell| {
        shell.parent().filter(|&parent| place::is_shim_folder(parent))?;
        let name = shell.file_name().filter(|&name| name != "execgate-sh");
        let real = which::which_in(name.unwrap_or(OsStr::new("bash")), Some(&path), "/");
        Some(real.unwrap_or_else(|_| "/bin/sh".into()))
    });
    Some(environment::block(env.pairs().map(|(name, value)| match (name, &shell) {
        (b"PATH", _) => (name, path.as_bytes()),
        (b"SHELL", Some(shell)) => (name, shell.as_os_str().as_bytes()),
        _ => (name, value),
    })))
}
