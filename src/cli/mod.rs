//! The `execgate` command. Each subcommand has a file, with its arguments and its help text.

mod answer;
mod channels;
mod check;
mod config;
mod daemon;
mod doctor;
mod env;
mod escalate;
mod fleet;
mod generate;
mod import;
mod log;
mod output;
mod pending;
mod reviewer;
mod rules;
mod run;
mod scope;
mod setup;
mod stats;
mod status;
mod suggest;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::daemon::ANALYSIS_STACK;
use crate::os::paths::Paths;

/// A gate between an AI agent and the shell: safe commands run, the rest wait for a person
#[derive(Parser)]
#[command(name = "execgate", version, max_term_width = 100)]
enum Cli {
    Run(run::Args),
    Env(env::Args),
    Setup(setup::Args),
    Check(check::Args),
    Watch(watch::Args),
    Pending(pending::Args),
    Approve(answer::Approve),
    Deny(answer::Deny),
    Escalate(escalate::Args),
    Config(config::Args),
    Rules(rules::Args),
    Import(import::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Log(log::Args),
    Stats(stats::Args),
    Suggest(suggest::Args),
    Reviewer(reviewer::Args),
    Channels(channels::Args),
    Fleet(fleet::Args),
    Daemon(daemon::Args),
    Generate(generate::Args),
}

pub fn main() -> ExitCode {
    dispatch(Cli::parse()).unwrap_or_else(|error| {
        // The reader of a listing, such as `head`, has all it wants.
        if output::has_lost_its_reader(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("execgate: {}", crate::text::visible(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn dispatch(command: Cli) -> Result<ExitCode> {
    // Several libraries bring a TLS provider each, and rustls will not choose among them.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let paths = &Paths::discover()?;
    match command {
        Cli::Run(args) => args.run(paths),
        Cli::Env(args) => args.run(paths),
        Cli::Setup(args) => args.run(paths),
        Cli::Check(args) => with_deep_stack(|| args.run(paths)),
        Cli::Watch(args) => args.run(paths),
        Cli::Pending(args) => args.run(paths),
        Cli::Approve(args) => args.run(paths),
        Cli::Deny(args) => args.run(paths),
        Cli::Escalate(args) => args.run(paths),
        Cli::Config(args) => args.run(paths),
        Cli::Rules(args) => args.run(paths),
        Cli::Import(args) => args.run(paths),
        Cli::Status(args) => args.run(paths),
        Cli::Doctor(args) => args.run(paths),
        Cli::Log(args) => args.run(paths),
        Cli::Stats(args) => args.run(paths),
        Cli::Suggest(args) => with_deep_stack(|| args.run(paths)),
        Cli::Reviewer(args) => with_deep_stack(|| args.run(paths)),
        Cli::Channels(args) => args.run(paths),
        Cli::Fleet(args) => args.run(paths),
        Cli::Daemon(args) => args.run(paths),
        Cli::Generate(args) => args.run(),
    }
}

/// For commands that analyse shell text.
fn with_deep_stack(work: impl FnOnce() -> Result<ExitCode> + Send) -> Result<ExitCode> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(ANALYSIS_STACK).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
