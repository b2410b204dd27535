//! The supervisor's own look at what approved processes start. It can only let an exec go on: in
//! any doubt the daemon decides, and it records a refusal.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::link::Link;
use crate::catalog::Command;
use crate::daemon::case::{Call, Site, Subject, absolute};
use crate::daemon::session::Session;
use crate::os::environment::Environment;
use crate::os::guard::{Caller, Target};
use crate::os::paths::{self, Paths};
use crate::policy::{Loader, Policy, is_shell_name};
use crate::text;
use crate::wire::Bytes;

/// Looking at the policy's files and the daemon for each exec would slow a build of tiny steps.
const RECHECK_EVERY: Duration = Duration::from_millis(10);
const REMEMBERED_PROGRAMS: usize = 1024;

/// A file's device, inode and change time.
type Stamp = (u64, u64, i64, i64);

pub struct SecondLook {
    session: Arc<Session>,
    site: Site,
    policies: Loader,
    /// The policy, and when both it and the daemon were last found in order.
    checked: Mutex<Option<(Arc<Policy>, Instant)>>,
    /// Where each program's name led, which holds for as long as it leads to the same file.
    programs: Mutex<FxHashMap<OsString, (Stamp, Arc<Path>)>>,
    shims: Vec<PathBuf>,
}

impl SecondLook {
    pub fn new(paths: &Paths, session: Session) -> io::Result<SecondLook> {
        let shims = ["execgate-shim", "execgate-sh"].into_iter();
        Ok(SecondLook {
            session: Arc::new(session),
            site: Site::new(paths),
            policies: Loader::new(paths),
            checked: Mutex::default(),
            programs: Mutex::default(),
            shims: shims.map(paths::executable).collect::<Result<_, _>>()?,
        })
    }

    /// `None` if a file has a mistake or the daemon is gone.
    pub fn policy(&self, daemon: &Link) -> Option<Arc<Policy>> {
        let mut checked = self.checked.lock();
        if checked.as_ref().is_none_or(|(_, when)| when.elapsed() >= RECHECK_EVERY) {
            let now = Instant::now();
            let policy = self.policies.current(&self.session.scope).ok();
            let policy = policy.filter(|policy| policy.stale.is_empty() && daemon.is_up());
            *checked = policy.map(|policy| (policy, now));
        }
        checked.as_ref().map(|(policy, _)| policy.clone())
    }

    /// Makes the next look read the policy as it then stands.
    pub fn forget_policy(&self) {
        self.checked.lock().take();
    }

    pub fn is_shim(&self, real: &Path) -> bool {
        self.shims.iter().any(|shim| shim == real)
    }

    /// True if no deny rule stops this exec.
    pub fn passes(
        &self,
        policy: &Policy,
        caller: &mut Caller,
        target: &Target,
    ) -> io::Result<bool> {
        let Ok((real, _)) = &target.found else {
            return Ok(false);
        };
        if !is_worth_a_look(policy, &target.path) && !is_worth_a_look(policy, real) {
            return Ok(true);
        }
        // Confinement's own arguments name what it hides, and what it starts is seen next.
        let parent = || fs::read_link(format!("/proc/{}/exe", caller.process()?.parent));
        if real.ends_with("bwrap") && parent().is_ok_and(|parent| self.is_shim(&parent)) {
            return Ok(true);
        }
        let Some(cwd) = caller.cwd().filter(|cwd| cwd.is_absolute()) else {
            return Ok(false);
        };
        let (arguments, env) = (caller.arguments()?, caller.environment()?);
        let arguments = arguments.iter().skip(1).map(|word| text::from_bytes(word));
        let argv = [text::from_os(&target.path)].into_iter().chain(arguments);
        let call = Call {
            session: self.session.clone(),
            subject: Subject::Command(Command::Argv {
                argv: argv.map(String::from).collect(),
                program: Some(absolute(&cwd, target.path.clone())),
            }),
            cwd,
            env: Environment(&env),
            // What a changed variable makes a program start is seen when it does.
            process: None,
            can_confine: false,
            patience: None,
        };
        let analysis = self.site.analyze(&call, policy);
        Ok(analysis.is_ok_and(|analysis| policy.second_look(&analysis).is_none()))
    }

    /// Whether the exec is of a program that, on the host, concerns neither a rule nor the guard.
    pub fn is_needless(&self, policy: &Policy, caller: &mut Caller) -> io::Result<bool> {
        let path = caller.written()?;
        // What these lead to depends on who looks.
        if !path.is_absolute() || path.starts_with("/proc") || path.starts_with("/dev") {
            return Ok(false);
        }
        let is_idle_shell =
            is_shell_name(&name_of(&path)) && has_dull_text(policy, &caller.arguments()?);
        let is_dull = |path: &Path| match &*name_of(path) {
            name if is_idle_shell && is_shell_name(name) => !policy.may_restrict(name),
            _ => !is_worth_a_look(policy, path),
        };
        Ok(is_dull(&path)
            && self.plain_program(&path).is_some_and(|real| !self.is_shim(&real) && is_dull(&real)))
    }

    /// The real path of a regular file that keeps its caller's user.
    fn plain_program(&self, path: &Path) -> Option<Arc<Path>> {
        let stamp = |file: &Metadata| (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        let now = stamp(&fs::metadata(path).ok()?);
        let known = self.programs.lock().get(path.as_os_str()).cloned();
        if let Some((_, real)) = known.filter(|(then, _)| *then == now) {
            return Some(real);
        }
        let is_plain = |file: &Metadata| file.is_file() && file.mode() & libc::S_ISUID == 0;
        let (real, file) = Target::on_host(path).ok().filter(|(_, file)| is_plain(file))?;
        let (real, mut programs) = (Arc::<Path>::from(real), self.programs.lock());
        if programs.len() >= REMEMBERED_PROGRAMS {
            programs.clear();
        }
        programs.insert(path.into(), (stamp(&file), real.clone()));
        Some(real)
    }
}

/// Whether a shell is given text that opens no file and names nothing that is worth a look.
fn has_dull_text(policy: &Policy, argv: &[Bytes]) -> bool {
    let text = match argv {
        [_, option, text] if matches!(&option[..], b"-c" | b"-ec") => text::from_bytes(text),
        _ => return false,
    };
    let text = text.replace(['"', '\'', '\\'], "");
    let mut words = text.split(|c: char| c.is_whitespace() || ";&|(){}`=,$/".contains(c));
    let is_worth = |word| {
        matches!(word, "." | "source")
            || policy.catalog.may_be_hazard(word)
            || policy.may_restrict(word)
    };
    !text.contains(['<', '>']) && !words.any(is_worth)
}

fn name_of(program: &Path) -> Cow<'_, str> {
    text::from_os(program.file_name().unwrap_or_default())
}

fn is_worth_a_look(policy: &Policy, program: &Path) -> bool {
    let name = name_of(program);
    policy.catalog.may_be_hazard(&name)
        || policy.may_restrict(&name)
        || policy.may_restrict(&text::from_os(program))
}
