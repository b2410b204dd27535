//! What is particular to each agent: how it starts shells, calls hooks and is wired in.

mod claude;
mod codex;
pub mod event;
mod gemini;
pub mod import;
mod mini;
mod openclaw;
mod opencode;
mod settings;
pub mod setup;
pub mod shell;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use crate::os::environment::Environment;
use crate::os::paths::Paths;
use crate::os::process::Process;
use crate::policy::{Mode, is_shell_name};
use setup::{Change, Wiring};
use shell::{Meaning, ShellText};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, ValueEnum)]
pub enum Agent {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    #[value(alias = "mini-swe-agent")]
    Mini,
    Openclaw,
    Opencode,
}

/// What `execgate run` knows when it starts an agent.
pub struct Start<'a> {
    pub paths: &'a Paths,
    /// The shell shim.
    pub shell: &'a Path,
    pub mode: Mode,
    pub arguments: &'a [OsString],
}

struct Facts {
    name: &'static str,
    title: &'static str,
    /// The names of its executables and entry scripts, and the titles that it gives its process.
    programs: &'static [&'static str],
    /// Each canonical tool name, and the agent's own names for that tool.
    tools: &'static [(&'static str, &'static str)],
    /// Seconds until it kills or abandons a shell.
    shell_limit: u64,
    /// Seconds until it gives up on the hook.
    hook_limit: u64,
}

/// The ways of one agent.
trait Ways {
    fn facts(&self) -> &'static Facts;
    /// What the text is that the agent itself has given to a shell.
    fn meaning(&self, _shell: &ShellText) -> Meaning {
        Meaning::Plain
    }
    /// Whether a program that is the agent's direct child bears no trace of a model's shell.
    fn is_own_program(&self, name: &str, env: Environment) -> bool;
    /// The files as they have to be for the agent to call the gate.
    fn wired(&self, wiring: &Wiring) -> Result<Vec<Change>>;
    /// The same files without the gate.
    fn unwired(&self, wiring: &Wiring) -> Result<Vec<Change>>;
    /// What would keep the agent from calling the gate although it is wired in.
    fn obstacle(&self, _wiring: &Wiring) -> Result<Option<String>> {
        Ok(None)
    }
    fn prepare(&self, start: &Start, wiring: &Wiring, command: &mut Command) -> Result<()>;
}

impl Agent {
    pub const ALL: [Agent; 6] =
        [Agent::Claude, Agent::Codex, Agent::Gemini, Agent::Mini, Agent::Openclaw, Agent::Opencode];

    fn ways(self) -> &'static dyn Ways {
        match self {
            Agent::Claude => &claude::Claude,
            Agent::Codex => &codex::Codex,
            Agent::Gemini => &gemini::Gemini,
            Agent::Mini => &mini::Mini,
            Agent::Openclaw => &openclaw::Openclaw,
            Agent::Opencode => &opencode::Opencode,
        }
    }

    pub fn named(name: &str) -> Option<Agent> {
        let exact = Agent::ALL.into_iter().find(|agent| agent.name() == name);
        exact.or_else(|| Agent::from_str(name, true).ok())
    }

    /// The name of its section of the policy, of its hook and of its usual executable.
    pub fn name(self) -> &'static str {
        self.ways().facts().name
    }

    pub fn title(self) -> &'static str {
        self.ways().facts().title
    }

    /// The name by which the tool policy knows one of the agent's tools.
    pub fn canonical_tool(self, own_name: &str) -> String {
        let name = own_name.trim().to_lowercase();
        let mut tools = self.ways().facts().tools.iter();
        let known = tools.find(|(_, own)| own.split(' ').any(|own| own == name));
        known.map_or(name, |(canonical, _)| (*canonical).to_owned())
    }

    pub fn of_program(program: &Path) -> Option<Agent> {
        let name = program.file_name()?.to_str()?;
        (Agent::ALL.into_iter()).find(|agent| agent.ways().facts().programs.contains(&name))
    }

    /// It goes by the arguments, because a shell's builtins can change the name of its process.
    pub fn of_process(process: &Process) -> Option<Agent> {
        match process.arguments() {
            Ok(argv) => Agent::of_arguments(argv.iter().map(Path::new)),
            Err(_) => Agent::of_program(process.name.as_ref()),
        }
    }

    pub fn of_arguments<'a>(argv: impl Iterator<Item = &'a Path>) -> Option<Agent> {
        let program = script_or_program(argv)?;
        // OpenClaw names its process after its subcommand.
        let is_openclaw = program.as_os_str().as_encoded_bytes().starts_with(b"openclaw-");
        Agent::of_program(program).or(is_openclaw.then_some(Agent::Openclaw))
    }

    /// Whether `run` gives it shims. The sandboxes of the others keep a shim from the socket.
    pub fn uses_shims(self) -> bool {
        !matches!(self, Agent::Claude | Agent::Codex)
    }

    /// Whether it calls the hook from execgate's own plugin, which also makes the shim its shell.
    pub fn has_plugin(self) -> bool {
        matches!(self, Agent::Mini | Agent::Openclaw | Agent::Opencode)
    }

    /// How long its shell can wait for an answer and still run the command in its turn.
    pub fn shell_patience(self) -> Duration {
        with_time_to_spare(self.ways().facts().shell_limit)
    }

    pub fn hook_patience(self) -> Duration {
        with_time_to_spare(self.ways().facts().hook_limit)
    }

    pub fn meaning(self, shell: &ShellText, paths: &Paths) -> Meaning {
        let is_hook = |wiring: Wiring| {
            let rest = shell.text.strip_prefix(&wiring.hook_line());
            rest.is_some_and(|rest| rest.is_empty() || rest == gemini::OR_BLOCK)
        };
        let may_be_hook = !self.has_plugin() && shell.text.contains("execgate-shim");
        match may_be_hook && Wiring::new(paths, self).is_ok_and(is_hook) {
            true => Meaning::Trampoline,
            false => self.ways().meaning(shell),
        }
    }

    pub fn is_own_program(self, name: &str, env: Environment) -> bool {
        self.ways().is_own_program(name, env)
    }

    /// Gives `command` the operator's arguments, and whatever puts the gate in the agent's path.
    pub fn prepare(self, start: &Start, command: &mut Command) -> Result<()> {
        (self.ways()).prepare(start, &Wiring::new(start.paths, self)?, command)
    }
}

fn with_time_to_spare(seconds: u64) -> Duration {
    Duration::from_secs(seconds - (seconds / 12).max(3))
}

/// What a shell's text means if no known agent has started it. OpenClaw's wrappers are checked
/// in full, so they hold wherever they come from.
pub fn meaning_from_anyone(shell: &ShellText) -> Meaning {
    match openclaw::Openclaw.meaning(shell) {
        Meaning::Housekeeping | Meaning::Trampoline => Meaning::Plain,
        wrapped => wrapped,
    }
}

/// Whether an agent puts this process between itself and its shells.
pub fn is_helper(process: &Process) -> bool {
    let is_supervisor =
        |script: &Path| script.ancestors().any(|folder| folder.ends_with("openclaw/dist/process"));
    match process.name.as_str() {
        "bwrap" | "codex-linux-san" => true,
        "node" | "node-MainThread" | "MainThread" => (process.arguments()).is_ok_and(|argv| {
            script_or_program(argv.iter().map(Path::new)).is_some_and(is_supervisor)
        }),
        _ => false,
    }
}

fn script_or_program<'a>(mut argv: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
    let program = argv.next()?;
    let name = program.file_name()?.to_str()?;
    let is_interpreter = matches!(name, "node" | "nodejs" | "bun" | "Python")
        || name.starts_with("python")
        || is_shell_name(name);
    if !is_interpreter {
        return Some(program);
    }
    // After a short option, the next word may be code, such as the text of `sh -c`.
    argv.find(|word| !word.as_os_str().as_encoded_bytes().starts_with(b"--"))
}
