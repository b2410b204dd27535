use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;

/// Write shell completions or the man pages
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man { folder: PathBuf },
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        match self.what {
            What::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "execgate", &mut script);
                std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            }
            What::Man { folder } => fs::create_dir_all(&folder)
                .and_then(|()| {
                    clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), &folder)
                })
                .with_context(|| format!("cannot write to {}", folder.display()))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
