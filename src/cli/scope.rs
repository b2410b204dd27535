//! The options that say which agent, workspace and mode a command is about.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::os::paths::{Paths, can_be_workspace, workspace_of};
use crate::policy::{Mode, Scope};

#[derive(clap::Args, Default)]
pub struct ScopeArgs {
    /// Use this mode in place of the one in config.toml; host and project files still cap it
    #[arg(long, ignore_case = true)]
    pub mode: Option<Mode>,
    /// The folder that the agent works in [default: the git root, or the current folder]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// The agent's name, for its section of the policy and for the log
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}

impl ScopeArgs {
    pub fn resolve(&self, paths: &Paths) -> Result<Scope> {
        let workspace = match &self.workspace {
            None => workspace_of(&current_folder()?, &paths.home),
            Some(folder) => {
                let folder = folder
                    .canonicalize()
                    .with_context(|| format!("cannot use {} as the workspace", folder.display()))?;
                ensure!(folder.is_dir(), "the workspace {} is not a folder", folder.display());
                ensure!(
                    can_be_workspace(&folder, &paths.home),
                    "the workspace cannot be `/` or a home; name a project's folder"
                );
                Some(folder)
            }
        };
        Ok(Scope { agent: self.agent.clone(), workspace, mode: self.mode })
    }
}

pub fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().context("cannot find the current folder")
}
