//! The supervisor's answer to each exec. The thread that hears an exec also decides it. If that
//! could hold up another exec, it first leaves the listening to the next thread.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use parking_lot::{Mutex, MutexGuard};

use super::family::Family;
use super::link::Link;
use super::second_look::SecondLook;
use super::{Answer, Question};
use crate::daemon::ANALYSIS_STACK;
use crate::daemon::session::Session;
use crate::os::confine::INIT;
use crate::os::guard::{Caller, Listener, Notification, Target, check_support};
use crate::os::paths::Paths;
use crate::os::process::next_start_time;
use crate::text::{self, visible_line};
use crate::wire::Exec;

const SPARE_THREADS: usize = 2;
/// After `EACCES`, `execvp` tries the same call in the next folder of `PATH` within this time.
const SEARCH_TIME: Duration = Duration::from_secs(1);

pub struct Guard {
    listener: Listener,
    /// Every thread that waits in the kernel would be woken for every exec, so they take turns.
    listening: Mutex<()>,
    idle_threads: AtomicUsize,
    /// The first exec is the operator's own command.
    has_started: AtomicBool,
    family: Family,
    daemon: Link,
    second_look: SecondLook,
    /// Recent refusals, by process, name and arguments.
    refused: Mutex<Vec<(u64, Instant)>>,
}

/// A thread's turn to listen.
struct Turn<'a> {
    guard: &'a Arc<Guard>,
    held: Option<MutexGuard<'a, ()>>,
}

impl Turn<'_> {
    fn give_up(&mut self) -> io::Result<()> {
        let was_held = self.held.take().is_some();
        match was_held && self.guard.idle_threads.fetch_sub(1, SeqCst) == 1 {
            true => self.guard.add_thread(),
            false => Ok(()),
        }
    }
}

impl Guard {
    pub fn check_support() -> Result<()> {
        check_support()
    }

    /// Guards everything that the calling thread starts from now on, the first exec excepted.
    pub fn start(paths: &Paths, session: Session) -> Result<()> {
        let guard = Arc::new(Guard {
            listener: Listener::install().context("cannot start the guard")?,
            listening: Mutex::default(),
            idle_threads: 0.into(),
            has_started: false.into(),
            family: Family::below(session.root),
            daemon: Link::to(paths),
            second_look: SecondLook::new(paths, session)?,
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
        let mut turn = Turn { guard: &self, held: None };
        loop {
            turn.held.get_or_insert_with(|| self.listening.lock());
            // Ending closes the listener, which fails the execs that would otherwise hang.
            let Ok(exec) = self.listener.next() else { std::process::exit(1) };
            let answer = catch_unwind(AssertUnwindSafe(|| self.answer(&exec, &mut turn)));
            // The answer wakes the caller, whose next exec should find this thread counted.
            let stays = turn.held.is_some()
                || self.idle_threads.fetch_update(SeqCst, SeqCst, one_more).is_ok();
            self.listener.answer(exec, answer.unwrap_or(Err(Errno::EACCES)));
            if !stays {
                return;
            }
        }
    }

    fn answer(&self, exec: &Notification, turn: &mut Turn) -> nix::Result<()> {
        if !self.has_started.swap(true, SeqCst) {
            return Ok(());
        }
        let mut caller = Caller::of(exec).map_err(|_| Errno::EACCES)?;
        let error = match self.judge(exec, &mut caller, turn) {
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
                visible_line(&caller.process().map(|process| process.name).unwrap_or_default())
            ),
            _ => format!("{error:#}"),
        };
        turn.give_up().map_err(|_| Errno::EAGAIN)?;
        self.tell(exec, &caller, &format!("nothing was run: {why}"));
        Err(Errno::EACCES)
    }

    fn judge(
        &self,
        waiting: &Notification,
        caller: &mut Caller,
        turn: &mut Turn,
    ) -> Result<nix::Result<()>> {
        let is_member = self.family.plainly_includes(caller.pid);
        let policy = || self.second_look.policy(&self.daemon);
        if is_member
            && self.refused.lock().is_empty()
            && let Some(policy) = policy()
            && self.second_look.is_needless(&policy, caller)?
        {
            return Ok(Ok(()));
        }
        if self.listener.has_more() {
            turn.give_up()?;
        }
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
        let approved_since = self.family.approved_since(caller.pid);
        let is_shim = (target.found.iter()).any(|(real, _)| self.second_look.is_shim(real));
        let goes_on = match (approved_since, is_shim) {
            (Some(_), false) => match policy() {
                Some(policy) => self.second_look.passes(&policy, caller, &target)?,
                None => false,
            },
            // What `init` starts is seen next, and it asks the daemon nothing.
            (Some(_), true) => {
                target.path.ends_with("execgate-shim")
                    && caller.arguments()?.get(1).is_some_and(|word| word == INIT.as_bytes())
            }
            // Confinement starts through the shim's own name, and may have been promised.
            (None, true) => !target.path.ends_with("execgate-shim") || !self.daemon.is_up(),
            (None, false) => false,
        };
        if !goes_on {
            turn.give_up()?;
            let question =
                Question { pid: caller.pid, exec: caller.exec(&target)?, approved_since, is_shim };
            let answer = self.ask(waiting, caller, &question);
            if !matches!(answer, Ok(Ok(()) | Err(Errno::EINTR))) {
                let refused = (search_of(caller.pid, &question.exec), Instant::now());
                self.refused.lock().push(refused);
            }
            if let Err(error) = answer? {
                return Ok(Err(error));
            }
        }
        if file.is_some_and(|file| self.listener.stops_privilege && changes_user(file)) {
            turn.give_up()?;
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
                    self.family.approve(caller.process()?.id, since.unwrap_or(0));
                    self.second_look.forget_policy();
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

    fn has_just_refused(&self, caller: &mut Caller, target: &Target) -> io::Result<bool> {
        let mut refused = self.refused.lock();
        refused.retain(|(_, when)| when.elapsed() < SEARCH_TIME);
        if refused.is_empty() {
            return Ok(false);
        }
        drop(refused);
        let exec = caller.exec(target)?;
        let search = search_of(caller.pid, &exec);
        Ok((self.refused.lock().iter()).any(|(refused, _)| *refused == search))
    }

    fn tell(&self, waiting: &Notification, caller: &Caller, message: &str) {
        if self.listener.is_waiting(waiting) {
            caller.tell(&format!("execgate: {message}\n"));
        }
    }
}

/// What all the tries of one `execvp` have in common.
fn search_of(pid: i32, exec: &Exec) -> u64 {
    let name = Path::new(OsStr::from_bytes(&exec.program)).file_name();
    rustc_hash::FxBuildHasher.hash_one((pid, name, &exec.argv))
}

fn changes_user(file: &Metadata) -> bool {
    file.mode() & libc::S_ISUID != 0 && file.uid() != nix::unistd::geteuid().as_raw()
}
