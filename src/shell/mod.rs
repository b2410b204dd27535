//! Shell text to plan.
//!
//! `syntax` parses the text. `walk` then follows every path through it, with a [`state::State`]
//! that holds what is certain at each point, and writes down the steps that it meets.

mod braces;
mod builtins;
mod fields;
mod output;
mod plan;
mod state;
mod syntax;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use std::path::Path;

pub use plan::*;

/// The longest command text that is analysed, in bytes.
pub const MAX_TEXT: usize = 1 << 20;
/// The deepest nesting that is analysed: substitutions, groups and shells within shells.
pub const MAX_NESTING: usize = 64;

/// What is known when the text starts to run.
#[derive(Debug, Clone)]
pub struct Start<'a> {
    pub cwd: Cwd,
    pub home: &'a Path,
    /// Variables whose values are known, such as `TMPDIR`. Every other one is unknown.
    pub variables: &'a [(String, String)],
    /// `$0`, `$1` and so on. Empty if they are not known.
    pub arguments: &'a [Word],
    /// How many shells and wrappers are already around this text.
    pub depth: usize,
    pub dialect: Dialect,
}

/// Which shell reads the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    /// Bash, dash or zsh. Where they differ in which commands run, or in the value of a variable,
    /// the plan covers each reading. Braces and `$'...'` are expanded as bash does.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LimitExceeded {
    #[error("the command is longer than the limit of 1 MiB")]
    Length,
    #[error("the command is nested deeper than the limit of {MAX_NESTING}")]
    Nesting,
    #[error("the command's loops, functions and expansions unfold into too much to analyse")]
    Unfolding,
}

/// Text that does not parse gives a plan with a [`Step::Opaque`].
pub fn plan(text: &str, start: &Start) -> Result<Plan, LimitExceeded> {
    if text.len() > MAX_TEXT {
        return Err(LimitExceeded::Length);
    }
    if start.depth > MAX_NESTING {
        return Err(LimitExceeded::Nesting);
    }
    walk::Walker::new(text, start).plan(text)
}
