//! The supervisor's answer to each exec. The thread that hears an exec also decides it, and
//! another listens meanwhile, so one that waits for a person holds up no other.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use parking_lot::Mutex;

use super::family::Family;
use super::link::Link;
use super::{Answer, Question};
use crate::catalog::Command;
use crate::daemon::ANALYSIS_STACK;
use crate::daemon::case::{Becoming, Call, Site, Subject, absolute};
use crate::daemon::session::Session;
use crate::os::environment::Environment;
use crate::os::guard::{Caller, Listener, Notification, Target, check_support};
use crate::os::paths::{self, Paths};
use crate::os::process::{Process, next_start_time};
use crate::policy::{Loader, Policy};
use crate::text::{self, visible_line};
use crate::wire::Exec;

const SPARE_THREADS: usize = 2;
/// After `EACCES`, `execvp` tries the same call in the next folder of `PATH` within this time.
const SEARCH_TIME: Duration = Duration::from_secs(1);

pub struct Guard {
    listener: Listener,
    idle_threads: AtomicUsize,
    /// The first exec is the operator's own command.
    has_started: AtomicBool,
    family: Family,
    daemon: Link,
    session: Arc<Session>,
    site: Site,
    policies: Loader,
    shims: Vec<PathBuf>,
    /// Recent refusals, by process, name and arguments.
    refused: Mutex<Vec<(u64, Instant)>>,
}

impl Guard {
    pub fn check_support() -> Result<()> {
        check_support()
    }

    /// Guards everything that the calling thread starts from now on, the first exec excepted.
    pub fn start(paths: &Paths, session: Session) -> Result<()> {
        let shims = ["execgate-shim", "execgate-sh"].into_iter();
        let guard = Arc::new(Guard {
            listener: Listener::install().context("cannot start the guard")?,
            idle_threads: 0.into(),
            has_started: false.into(),
            family: Family::below(session.root),
            daemon: Link::to(paths),
            session: Arc::new(session),
            site: Site::new(paths),
            policies: Loader::new(paths),
            shims: shims.map(paths::executable).collect::<Result<_, _>>()?,
            refused: Mutex::default(),
        });
        Ok(guard.add_thread()?)
    }

    fn add_thread(self: &Arc<Guard>) -> io::Result<()> {
        let guard = self.clone();
        self.idle_threads.fetch_add(1, SeqCst);
        let thread = std::thread::Builder::new().stack_size(ANALYSIS_STACK);
        let started = thread.spawn(move || guard.listen());
        started.map(drop).inspect_err(|_| {
            self.idle_threads.fetch_sub(1, SeqCst);
        })
    }

    fn listen(self: Arc<Guard>) {
        let one_more = |idle| (idle < SPARE_THREADS).then_some(idle + 1);
        loop {
            // Ending closes the listener, which fails the execs that would otherwise hang.
            let Ok(exec) = self.listener.next() else { std::process::exit(1) };
            let was_last = self.idle_threads.fetch_sub(1, SeqCst) == 1;
            let answer = match was_last.then(|| self.add_thread()) {
                Some(Err(_)) => Err(Errno::EAGAIN),
                _ => catch_unwind(AssertUnwindSafe(|| self.answer(&exec)))
                    .unwrap_or(Err(Errno::EACCES)),
            };
            // The answer wakes the caller, whose next exec should find this thread counted.
            let stays = (self.idle_threads.fetch_update(SeqCst, SeqCst, one_more)).is_ok();
            self.listener.answer(exec, answer);
            if !stays {
                return;
            }
        }
    }

    fn answer(&self, exec: &Notification) -> nix::Result<()> {
        if !self.has_started.swap(true, SeqCst) {
            return Ok(());
        }
        let mut caller = Caller::of(exec).map_err(|_| Errno::EACCES)?;
        let error = match self.judge(exec, &mut caller) {
            Ok(answer) => return answer,
            Err(error) => error,
        };
        let code = (error.downcast_ref::<io::Error>()).and_then(io::Error::raw_os_error);
        let why = match code.map(Errno::from_raw) {
            // The kernel would have said the same.
            Some(usual @ (Errno::EFAULT | Errno::E2BIG | Errno::ENOENT | Errno::ENOTDIR)) => {
                return Err(usual);
            }
            Some(Errno::EPERM) => format!(
                "`{}` keeps the guard from reading what it starts; \
                 the operator can use `execgate run --no-guard`",
                visible_line(&caller.process.name)
            ),
            _ => format!("{error:#}"),
        };
        self.tell(exec, &caller, &format!("nothing was run: {why}"));
        Err(Errno::EACCES)
    }

    fn judge(&self, waiting: &Notification, caller: &mut Caller) -> Result<nix::Result<()>> {
        let target = caller.target()?;
        let file = match &target.found {
            // A search of PATH meets these all the time.
            Err(absent @ (Errno::ENOENT | Errno::ENOTDIR)) => return Ok(Err(*absent)),
            Ok((_, file)) if !file.is_file() || file.mode() & 0o111 == 0 => {
                return Ok(Err(Errno::EACCES));
            }
            found => found.as_ref().ok().map(|(_, file)| file),
        };
        if self.has_just_refused(caller, &target)? {
            return Ok(Err(Errno::EACCES));
        }
        let approved_since = self.family.approved_since(&caller.process);
        let is_shim = (target.found.iter()).any(|(real, _)| self.shims.contains(real));
        let goes_on = match (approved_since, is_shim) {
            (Some(_), false) => self.passes_second_look(caller, &target)?,
            // Confinement starts through the shim's own name, and may have been promised.
            (None, true) => !target.path.ends_with("execgate-shim") || !self.daemon.is_up(),
            _ => false,
        };
        if !goes_on {
            let question = Question {
                pid: caller.process.id.pid,
                exec: caller.exec(&target)?,
                approved_since,
                is_shim,
            };
            let answer = self.ask(waiting, caller, &question);
            if !matches!(answer, Ok(Ok(()) | Err(Errno::EINTR))) {
                let refused = (search_of(&caller.process, &question.exec), Instant::now());
                self.refused.lock().push(refused);
            }
            if let Err(error) = answer? {
                return Ok(Err(error));
            }
        }
        if file.is_some_and(|file| self.listener.stops_privilege && changes_user(file)) {
            let notice = format!(
                "{} cannot gain privilege under the guard; \
                 the operator can use `execgate run --no-guard`",
                visible_line(&text::from_os(&target.path))
            );
            self.tell(waiting, caller, &notice);
        }
        Ok(Ok(()))
    }

    fn ask(
        &self,
        waiting: &Notification,
        caller: &Caller,
        question: &Question,
    ) -> Result<nix::Result<()>> {
        let mut is_interrupted = false;
        // What was read is the caller's only if its pid was still its own afterwards.
        if !self.listener.is_waiting(waiting) {
            return Ok(Err(Errno::EINTR));
        }
        let answer = self.daemon.ask(question, |notice| {
            is_interrupted |= !self.listener.is_waiting(waiting) || caller.is_signalled();
            if !is_interrupted && !notice.is_empty() {
                caller.tell(notice);
            }
            !is_interrupted
        });
        match answer? {
            Answer::Run { covers_children } => {
                if covers_children && question.approved_since.is_none() {
                    let since = caller.has_children().then(next_start_time).transpose()?;
                    self.family.approve(caller.process.id, since.unwrap_or(0));
                }
                Ok(Ok(()))
            }
            _ if is_interrupted => Ok(Err(Errno::EINTR)),
            Answer::Refused(message) => {
                self.tell(waiting, caller, &message);
                Ok(Err(Errno::EACCES))
            }
            Answer::Waiting(_) => bail!("the daemon gave no answer"),
        }
    }

    /// True if no deny rule stops this exec of an approved process. In any doubt the daemon
    /// decides, and it records a refusal.
    fn passes_second_look(&self, caller: &mut Caller, target: &Target) -> Result<bool> {
        let policy = self.policies.current(&self.session.scope).ok();
        let policy = policy.filter(|policy| policy.stale.is_empty() && self.daemon.is_up());
        let (Some(policy), Ok((real, _))) = (policy, &target.found) else {
            return Ok(false);
        };
        if !is_worth_a_look(&policy, &target.path) && !is_worth_a_look(&policy, real) {
            return Ok(true);
        }
        // Confinement's own arguments name what it hides, and what it starts is seen next.
        if real.ends_with("bwrap") && self.is_child_of_shim(&caller.process) {
            return Ok(true);
        }
        let exec = caller.exec(target)?;
        let cwd = PathBuf::from(OsStr::from_bytes(&exec.cwd));
        if !cwd.is_absolute() {
            return Ok(false);
        }
        let arguments = exec.argv.iter().skip(1).map(|word| text::from_bytes(word));
        let argv = [text::from_os(&target.path)].into_iter().chain(arguments);
        let call = Call {
            session: self.session.clone(),
            subject: Subject::Command(Command::Argv {
                argv: argv.map(String::from).collect(),
                program: Some(absolute(&cwd, target.path.clone())),
            }),
            cwd,
            env: Environment(&exec.env),
            process: Some(Becoming {
                process: &caller.process,
                has_children: false,
                agents_env: Environment(&[]),
            }),
            can_confine: false,
            patience: None,
        };
        let analysis = self.site.analyze(&call, &policy);
        Ok(analysis.is_ok_and(|analysis| policy.second_look(&analysis).is_none()))
    }

    fn is_child_of_shim(&self, process: &Process) -> bool {
        let parent = fs::read_link(format!("/proc/{}/exe", process.parent));
        parent.is_ok_and(|parent| self.shims.contains(&parent))
    }

    fn has_just_refused(&self, caller: &mut Caller, target: &Target) -> io::Result<bool> {
        let mut refused = self.refused.lock();
        refused.retain(|(_, when)| when.elapsed() < SEARCH_TIME);
        if refused.is_empty() {
            return Ok(false);
        }
        drop(refused);
        let exec = caller.exec(target)?;
        let search = search_of(&caller.process, &exec);
        Ok((self.refused.lock().iter()).any(|(refused, _)| *refused == search))
    }

    fn tell(&self, waiting: &Notification, caller: &Caller, message: &str) {
        if self.listener.is_waiting(waiting) {
            caller.tell(&format!("execgate: {message}\n"));
        }
    }
}

fn is_worth_a_look(policy: &Policy, program: &Path) -> bool {
    let name = text::from_os(program.file_name().unwrap_or_default());
    policy.catalog.may_be_hazard(&name)
        || policy.may_restrict(&name)
        || policy.may_restrict(&text::from_os(program))
}

/// What all the tries of one `execvp` have in common.
fn search_of(process: &Process, exec: &Exec) -> u64 {
    let name = Path::new(OsStr::from_bytes(&exec.program)).file_name();
    rustc_hash::FxBuildHasher.hash_one((process.id, name, &exec.argv))
}

fn changes_user(file: &Metadata) -> bool {
    file.mode() & libc::S_ISUID != 0 && file.uid() != nix::unistd::geteuid().as_raw()
}
