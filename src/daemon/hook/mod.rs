//! An agent's pre-tool hook.

mod caller;
mod memory;

use anyhow::{Context, Result};

pub use memory::{Hooks, Pass, Terms};

use super::Gate;
use super::case::{Call, Case, Subject};
use super::pipeline::{Ending, Waiter};
use super::refusal::Refusal;
use super::shim_folders::Pin;
use crate::agents::Agent;
use crate::agents::event::{self, Action, Answer, Event, Moment, Sandbox};
use crate::catalog::{Class, Command, Effect, Part};
use crate::os::environment::Environment;
use crate::os::paths::real;
use crate::os::process::{Peer, ProcessId};
use crate::policy::Verdict;
use crate::store::log::Decider;
use crate::text::{self, visible_line};
use crate::wire::{HOOK_BLOCKS, Hook, Reply};
use memory::Approval;

/// One call of the hook.
struct Asking<'a> {
    agent: Agent,
    event: &'a Event,
    /// The process whose next shell gets a pass, if a pass is of use and it is the agent's call.
    pass_for: Option<ProcessId>,
    has_own_prompt: bool,
    waiter: &'a mut dyn Waiter,
}

impl Waiter for Asking<'_> {
    /// A hook's standard error is shown only afterwards, as part of a refusal.
    fn tell(&mut self, _: &str) -> bool {
        self.waiter.tell("")
    }

    fn has_own_prompt(&self) -> bool {
        self.has_own_prompt
    }
}

impl Gate {
    pub fn serve_hook(&self, peer: &Peer, hook: &Hook, waiter: &mut dyn Waiter) -> Reply {
        self.answer_hook(peer, hook, waiter).unwrap_or_else(|error| {
            let error = format!("{error:#}");
            Reply::failure(HOOK_BLOCKS, format_args!("nothing was run: {}", visible_line(&error)))
        })
    }

    fn answer_hook(&self, peer: &Peer, hook: &Hook, waiter: &mut dyn Waiter) -> Result<Reply> {
        let agent = Agent::named(&hook.agent).with_context(|| {
            let known = Agent::ALL.map(Agent::name).join(", ");
            format!("unknown agent {:?}; the hook knows {known}", hook.agent)
        })?;
        let (event, env) = (Event::parse(&hook.event)?, Environment(&hook.env));
        let caller = caller::caller_of(peer);
        let memory::Conversation { session, is_agent } =
            self.conversation(peer, &caller, agent, &event, env)?;
        if event.moment == Moment::ShellRequest {
            let pin = Pin {
                path: env.real_path(),
                scope: session.scope.clone(),
                home: Some(session.home.clone()),
            };
            let shims = env.shim_folder().map_or_else(|| self.shim_folders.provide(pin), Ok)?;
            return Ok(output(text::from_os(&shims).into_owned()));
        }
        let meets_gate_again = agent.has_plugin()
            || agent == Agent::Codex
            || session.is_guarded()
            || env.shim_folder().is_some();
        // A command can call the hook too, and say whatever it likes.
        let is_from_command = meets_gate_again
            && self.sessions.find(&peer.process).is_some_and(|standing| standing.is_approved);
        if let Some(model) = event.model.as_deref().filter(|_| !is_from_command) {
            self.note_agent_model(&session, model);
        }
        let cwd = event.cwd.clone().filter(|cwd| cwd.is_absolute());
        let cwd = cwd
            .map_or_else(|| peer.process.last_cwd(), Ok)
            .context("the hook's input has no `cwd`")?;
        let can_ask = event.can_ask(agent, env) && !self.paths.system;
        let call = Call {
            session,
            subject: Subject::Files { tool: event.tool_name().to_owned(), paths: Vec::new() },
            cwd: real(&event.folder(cwd)),
            env,
            process: None,
            can_confine: false,
            patience: Some(agent.hook_patience()),
        };
        let mut asking = Asking {
            agent,
            event: &event,
            pass_for: Some(caller.id).filter(|_| {
                meets_gate_again && !is_from_command && (is_agent || agent.has_plugin())
            }),
            has_own_prompt: can_ask && is_agent,
            waiter,
        };
        let answer = match self.answer_tool_call(call, &mut asking) {
            Ok(answer) => answer,
            Err(Refusal { question: Some(why), .. })
                if can_ask && self.approvals.reachable().is_empty() =>
            {
                Answer::Ask(format!("execgate: {why}"))
            }
            Err(refusal) if agent.has_plugin() => {
                return Ok(Reply::failure(HOOK_BLOCKS, refusal.message));
            }
            Err(refusal) => Answer::Deny(format!("execgate: {}", refusal.message)),
        };
        let reply = event.reply(agent, answer);
        Ok(output(reply.map_or_else(String::new, |reply| format!("{reply}\n"))))
    }

    fn answer_tool_call(&self, mut call: Call, asking: &mut Asking) -> Result<Answer, Refusal> {
        let tool_call = asking.event.tool_call(asking.agent);
        let tool_call = tool_call.map_err(|error| self.refuse_for_fault(&call, &error))?;
        let paths = match tool_call.action {
            Action::Files(paths) => paths,
            Action::Command { text, preamble } => {
                call.subject = Subject::Command(Command::Text {
                    text: preamble + &text,
                    arguments: Vec::new(),
                });
                return self.answer_command(call, &text, asking);
            }
        };
        let tool = asking.event.tool_name().to_owned();
        call.subject = Subject::Files { tool, paths };
        let policy =
            self.policy_for(&call).map_err(|error| self.refuse_for_fault(&call, &error))?;
        if let Some(denial) = policy.tool_denial(&tool_call.tool) {
            let ending = Ending::new(Verdict::Deny, Decider::Policy, &denial.source, denial.value);
            return Err(self.refuse(&call, Class::Escape, ending));
        }
        self.answer_files(&call, asking)
    }

    fn answer_files(&self, call: &Call, asking: &mut Asking) -> Result<Answer, Refusal> {
        let case = self.examine_or_refuse(call)?;
        let is_ordinary = |part: &Part| {
            let is_note = |effect: &Effect| match effect {
                Effect::Write(target) | Effect::Read(target) => {
                    event::is_own_note(asking.agent, &target.path, &call.session.home)
                }
                _ => false,
            };
            part.class <= Class::Work
                || (!part.effects.is_empty() && part.effects.iter().all(is_note))
        };
        let is_denied = case.policy.second_look(&case.analysis).is_some();
        if !is_denied && case.analysis.parts.iter().all(is_ordinary) {
            return Ok(Answer::NoObjection);
        }
        if self.is_released(asking, &call.text()) {
            return Ok(Answer::Allow(String::new()));
        }
        let case = self.decide(call, asking)?;
        if case.decision.verdict.runs() {
            return Ok(Answer::NoObjection);
        }
        self.leave_pass(asking, call, &call.text(), final_terms(&case));
        Ok(Answer::Allow(reason_for(&case)))
    }

    fn answer_command(
        &self,
        mut call: Call,
        text: &str,
        asking: &mut Asking,
    ) -> Result<Answer, Refusal> {
        let (agent, event) = (asking.agent, asking.event);
        if self.is_released(asking, text) {
            return Ok(Answer::Allow(String::new()));
        }
        let has_shim_for_shell =
            agent.has_plugin() || (agent == Agent::Gemini && call.env.shim_folder().is_some());
        if has_shim_for_shell && asking.pass_for.is_some() && !event.is_remote {
            call.can_confine = true;
            // A hook can wait for longer than a shell, but the shell knows better what will run.
            let terms = match self.examine_or_refuse(&call)?.decision.verdict.runs() {
                true => Terms::Undecided,
                false => Terms::Approved(Approval::of(&self.decide(&call, asking)?)),
            };
            self.leave_pass(asking, &call, text, terms);
            return Ok(Answer::NoObjection);
        }
        call.can_confine = !agent.has_plugin() && event.moment == Moment::PreToolUse;
        let is_in_own_sandbox = agent == Agent::Codex && self.fit_to_sandbox(&mut call, event)?;
        let case = self.decide(&call, asking).inspect_err(|refusal| {
            // The agent's shell gets this command only if its user says yes.
            if refusal.question.is_some() && refusal.request.is_none() {
                let opens_session = self.examine(&call).is_ok_and(|case| case.opens_session());
                let terms = Terms::Final { opens_session, is_released: true };
                self.leave_pass(asking, &call, text, terms);
            }
        })?;
        let confined = if is_in_own_sandbox { Ok(None) } else { self.confined_line(&case, text) };
        let confined = confined.map_err(|error| self.refuse_for_fault(&call, &error))?;
        self.leave_pass(asking, &call, confined.as_deref().unwrap_or(text), final_terms(&case));
        let is_planning =
            event.permission_mode.as_deref() == Some("plan") && case.decision.class > Class::Read;
        Ok(match confined {
            _ if is_planning && confined.is_none() => Answer::NoObjection,
            Some(line) => Answer::Replace(reason_for(&case), line),
            None => Answer::Allow(reason_for(&case)),
        })
    }

    /// Says whether Codex's own sandbox stands in for confinement. Nothing else can be confined
    /// inside it, and it hides no files.
    fn fit_to_sandbox(&self, call: &mut Call, event: &Event) -> Result<bool, Refusal> {
        let decision = self.examine_or_refuse(call)?.decision;
        if !decision.confined && decision.hidden.is_empty() {
            return Ok(false);
        }
        let sandbox = event::sandbox(event.transcript_path.as_deref());
        let stands_in = sandbox == Sandbox::Closed && decision.hidden.is_empty();
        call.can_confine = stands_in || sandbox == Sandbox::Off;
        Ok(stands_in)
    }

    /// Whether the agent asks for permission to do what has only just been approved.
    fn is_released(&self, asking: &Asking, text: &str) -> bool {
        let caller = asking.pass_for.filter(|_| asking.event.moment == Moment::PermissionRequest);
        let Some(pass) = caller.and_then(|caller| self.hooks.claim(caller, Some(text))) else {
            return false;
        };
        let is_released = matches!(pass.terms, Terms::Final { is_released: true, .. });
        if let Some(caller) = caller.filter(|_| is_released) {
            self.hooks.grant(caller, text, pass);
        }
        is_released
    }

    fn leave_pass(&self, asking: &Asking, call: &Call, text: &str, terms: Terms) {
        if let Some(caller) = asking.pass_for {
            let (session, env) = (call.session.clone(), call.env.0.into());
            self.hooks.grant(caller, text, Pass { session, env, terms });
        }
    }

    fn examine_or_refuse<'a>(&self, call: &'a Call<'a>) -> Result<Case<'a>, Refusal> {
        (self.examine(call)).map_err(|error| self.refuse_for_fault(call, &error))
    }
}

fn final_terms(case: &Case) -> Terms {
    Terms::Final {
        opens_session: case.opens_session(),
        is_released: !case.decision.verdict.runs() && !case.decision.confined,
    }
}

fn reason_for(case: &Case) -> String {
    match case.decision.verdict.runs() {
        true => format!("execgate: allowed ({})", visible_line(&case.decision.source)),
        false => "execgate: approved".to_owned(),
    }
}

fn output(stdout: String) -> Reply {
    let (status, stderr) = (0, String::new());
    Reply::Exit { status, stdout, stderr }
}
