//! What a known agent starts: its model's commands in their wrappers, and its own housekeeping.
//!
//! Only the agent's own children count, since whatever is further down comes from a command.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::agents::shell::{Meaning, ShellText};
use crate::agents::{self, Agent};
use crate::catalog::Command;
use crate::daemon::Gate;
use crate::daemon::case::{Becoming, Call, Case, Subject, agent_started_by};
use crate::daemon::hook::{Pass, Terms};
use crate::daemon::pipeline::{Waiter, background_calls};
use crate::daemon::refusal::Refusal;
use crate::daemon::shell_call::{self, ShellCall};
use crate::os::environment::{self, Environment};
use crate::os::process::{Process, next_start_time};
use crate::store::log::Approved;
use crate::text;
use crate::wire::{Bytes, Exec, Launch, place};

/// How far above a program the shell is looked for that an agent started past the shims.
const DEEPEST_COMMAND: usize = 8;
/// The model's shell can come after these, so the shims must stay.
const SANDBOXES: [&str; 2] = ["bwrap", "sandbox-exec"];
/// No command of a model comes after these, so the guard can leave their children alone too.
const TOOLS: [&str; 2] = ["git", "lsb_release"];

/// The process that started another, and which agent it is.
struct Starter {
    process: Process,
    agent: Option<Agent>,
}

impl Gate {
    /// Decides on an exec that belongs to no approved command.
    pub(super) fn decide_for_agent(
        &self,
        call: Call,
        exec: &Exec,
        launch: Launch,
        waiter: &mut dyn Waiter,
    ) -> Result<Result<Launch, Refusal>> {
        if self.continues_start(&call) {
            return Ok(Ok(launch));
        }
        let found =
            call.process.and_then(|becoming| Some((becoming, self.starter_of(becoming.process)?)));
        let Some((becoming, starter)) = found else {
            return self.decide_launch(call, exec, launch, waiter);
        };
        let is_text = matches!(call.subject, Subject::Command(Command::Text { .. }));
        if is_text
            && (starter.agent.is_some()
                || call.env.get("OPENCLAW_SHELL").is_some()
                || self.hooks.has_passes(|pid| pid == starter.process.id.pid))
        {
            return self.decide_shell(call, becoming, &starter, exec, launch, waiter);
        }
        if let Some(launch) = self.own_program(&call, &starter, &launch) {
            return Ok(Ok(launch));
        }
        if self.claim_for_unseen_shell(&call, becoming.process) {
            return Ok(self.second_look(&call).map(|()| launch));
        }
        let patience = starter.agent.map(Agent::shell_patience);
        self.decide_launch(Call { patience, ..call }, exec, launch, waiter)
    }

    fn starter_of(&self, process: &Process) -> Option<Starter> {
        if self.hooks.takes_typing(process.id) {
            return None;
        }
        let process = (process.parent()?.lineage()).find(|above| !agents::is_helper(above))?;
        let agent = Agent::of_process(&process).filter(|_| !self.hooks.takes_typing(process.id));
        Some(Starter { process, agent })
    }

    fn decide_shell(
        &self,
        call: Call,
        becoming: Becoming,
        starter: &Starter,
        exec: &Exec,
        mut launch: Launch,
        waiter: &mut dyn Waiter,
    ) -> Result<Result<Launch, Refusal>> {
        let argv: Vec<String> =
            exec.argv.iter().map(|word| text::from_bytes(word).into_owned()).collect();
        let (Some((index, meaning)), Subject::Command(Command::Text { arguments, .. })) =
            (self.read_shell(&argv, starter.agent, &call), &call.subject)
        else {
            return self.decide_launch(call, exec, launch, waiter);
        };
        let (text, path) = match meaning {
            Meaning::Trampoline => return Ok(Ok(launch)),
            Meaning::Housekeeping
                if self.sees_every_command(&call, starter)
                    || starter.agent != Some(Agent::Codex) =>
            {
                self.admit(becoming, &call);
                return Ok(Ok(launch));
            }
            Meaning::Plain | Meaning::Housekeeping => (argv[index].clone(), None),
            Meaning::Wrapped(text) => (text, None),
            Meaning::WrappedWithPath(text, folders) => {
                (text, Some(with_first_on_path(call.env, folders.as_bytes())))
            }
        };
        let pass = self.hooks.claim(starter.process.id, Some(&text));
        let first_on_path = std::env::split_paths(call.env.get("PATH").unwrap_or_default()).next();
        let lacks_shims = !first_on_path.is_some_and(|folder| place::is_shim_folder(&folder));
        if lacks_shims && !exec.folder.is_empty() && !call.session.is_guarded() {
            launch.env = Some(with_first_on_path(call.env, &exec.folder));
        }
        let (arguments, own) = (arguments.clone(), own_variables(&call, starter, pass.as_ref()));
        let call = Call {
            session: pass.as_ref().map_or(&call.session, |pass| &pass.session).clone(),
            process: Some(Becoming { agents_env: Environment(&own), ..becoming }),
            subject: Subject::Command(Command::Text { text, arguments }),
            env: path.as_deref().map_or(call.env, Environment),
            patience: starter.agent.map(Agent::shell_patience),
            ..call
        };
        let approval = match pass.map(|pass| pass.terms) {
            None | Some(Terms::Undecided) => return self.decide_launch(call, exec, launch, waiter),
            Some(Terms::Approved(approval)) => Some(approval),
            Some(Terms::Final { .. }) => None,
        };
        let case = self.examine(&call)?;
        if approval.as_ref().is_some_and(|approval| !approval.covers(&case)) {
            return self.decide_launch(call, exec, launch, waiter);
        }
        if case.opens_session() {
            self.note_open_session(&case);
        } else {
            self.admit(becoming, &call);
            let (group, jobs) = (becoming.process.group, background_calls(&case));
            self.sessions.expect_background(group, jobs, &call.session);
        }
        Ok(Ok(match approval {
            Some(_) => self.confine(&case, exec, launch)?,
            None => launch,
        }))
    }

    /// Where a shell's text is among its arguments, and what it means.
    fn read_shell(
        &self,
        argv: &[String],
        agent: Option<Agent>,
        call: &Call,
    ) -> Option<(usize, Meaning)> {
        let ShellCall::Text { index, .. } = shell_call::read(argv) else {
            return None;
        };
        let shell = ShellText {
            text: &argv[index],
            options: &argv[1..index],
            env: call.env,
            home: &call.session.home,
        };
        Some((
            index,
            agent.map_or_else(
                || agents::meaning_from_anyone(&shell),
                |agent| agent.meaning(&shell, &self.paths),
            ),
        ))
    }

    /// The launch of a program that the agent starts for itself, such as git or an MCP server.
    fn own_program(&self, call: &Call, starter: &Starter, launch: &Launch) -> Option<Launch> {
        let (Some(agent), Subject::Command(Command::Argv { argv, .. })) =
            (starter.agent, &call.subject)
        else {
            return None;
        };
        let name = argv[0].rsplit('/').next()?;
        if name.ends_with("sh") && name != "ssh" {
            return None;
        }
        if call.session.is_guarded() {
            if let Some(becoming) = call.process.filter(|_| TOOLS.contains(&name)) {
                self.admit(becoming, call);
            }
            return Some(launch.clone());
        }
        if !agent.is_own_program(name, call.env) || !self.sees_every_command(call, starter) {
            return None;
        }
        let may_run_commands =
            SANDBOXES.contains(&name) || Agent::of_arguments(argv.iter().map(Path::new)).is_some();
        let path = std::env::join_paths(call.env.real_path()).ok().filter(|_| !may_run_commands);
        Some(Launch {
            env: path.map(|path| with_path(call.env, path.as_bytes())),
            ..launch.clone()
        })
    }

    /// Otherwise a child of the agent may be an unseen shell that has become its last program.
    fn sees_every_command(&self, call: &Call, starter: &Starter) -> bool {
        let has_gated_shell = || {
            let env = starter.process.environment().unwrap_or_default();
            let shell = Environment(&env).get("SHELL").map(Path::new);
            shell.and_then(Path::parent).is_some_and(place::is_shim_folder)
        };
        call.session.is_guarded()
            || self.hooks.is_called_by(starter.process.id)
            || (!matches!(starter.agent, Some(Agent::Codex | Agent::Mini)) && has_gated_shell())
    }

    /// Whether the program comes from a shell that no shim saw, but whose text the hook passed.
    fn claim_for_unseen_shell(&self, call: &Call, process: &Process) -> bool {
        let claim = || {
            let mut lineage = process.lineage().take(DEEPEST_COMMAND);
            let shell = lineage.find(|shell| self.hooks.has_passes(|pid| pid == shell.parent))?;
            let starter = self.starter_of(&shell)?;
            let text = if shell.id == process.id {
                // The shell has become this program, and its text is gone.
                starter.agent.filter(|agent| *agent == Agent::Codex).map(|_| None)?
            } else {
                let argv = shell.arguments().ok()?;
                let mut argv: Vec<_> =
                    argv.iter().map(|word| text::from_os(word).into_owned()).collect();
                match self.read_shell(&argv, starter.agent, call)? {
                    (_, Meaning::Wrapped(text) | Meaning::WrappedWithPath(text, _)) => Some(text),
                    (index, _) => Some(argv.swap_remove(index)),
                }
            };
            let pass = self.hooks.claim(starter.process.id, text.as_deref())?;
            let Terms::Final { opens_session, .. } = pass.terms else {
                return None;
            };
            if opens_session {
                self.hooks.note_open_session(shell.id, None);
            } else {
                let (process, since) = (shell.id, 0);
                self.sessions.approve(Approved { process, since }, &pass.session);
            }
            Some(())
        };
        !call.session.is_guarded() && self.hooks.has_passes(|_| true) && claim().is_some()
    }

    fn admit(&self, becoming: Becoming, call: &Call) {
        let since = if becoming.has_children { next_start_time() } else { Ok(0) };
        if let Ok(since) = since {
            let process = becoming.process.id;
            self.sessions.approve(Approved { process, since }, &call.session);
        }
    }

    /// What a model types into it later must not pass for the agent's own doing.
    pub(super) fn note_open_session(&self, case: &Case) {
        if let Some(becoming) = case.call.process.filter(|_| case.opens_session()) {
            let is_program = matches!(case.call.subject, Subject::Command(Command::Argv { .. }));
            let agent =
                case.analysis.parts.first().filter(|_| is_program).and_then(agent_started_by);
            self.hooks.note_open_session(becoming.process.id, agent);
        }
    }

    /// Whether an agent's script, whose start was approved, now starts its interpreter.
    fn continues_start(&self, call: &Call) -> bool {
        let (Some(becoming), Subject::Command(Command::Argv { argv, .. })) =
            (call.process, &call.subject)
        else {
            return false;
        };
        let approved = self.hooks.started_agent(becoming.process.id);
        approved.is_some() && approved == Agent::of_arguments(argv.iter().map(Path::new))
    }
}

/// The variables that an agent gives its shell are its own, unless its model can set them.
fn own_variables(call: &Call, starter: &Starter, pass: Option<&Pass>) -> Arc<[u8]> {
    match (starter.agent, pass) {
        (Some(Agent::Openclaw) | None, Some(pass)) => pass.env.clone(),
        (Some(Agent::Openclaw) | None, None) => {
            starter.process.environment().unwrap_or_default().into()
        }
        (Some(_), _) => call.env.0.into(),
    }
}

fn with_first_on_path(env: Environment, folders: &[u8]) -> Bytes {
    let rest = env.get("PATH").unwrap_or("/usr/bin:/bin".as_ref());
    with_path(env, &[folders, b":", rest.as_bytes()].concat())
}

fn with_path(env: Environment, path: &[u8]) -> Bytes {
    let others = env.pairs().filter(|(name, _)| *name != b"PATH");
    environment::block(others.chain([(&b"PATH"[..], path)]))
}
