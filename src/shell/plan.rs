//! What a piece of shell text would do, as a flat list of steps.

use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// A step may run after one that is listed later, as in a loop, a trap or the background. The
    /// commands of a pipeline always may, and do not set this.
    pub unordered: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// A program or a builtin. Functions and `eval` of literal text are already unfolded.
    Run(Invocation),
    Redirect(Redirection),
    /// A variable set for the steps that follow, exported or not.
    Assign(Assignment),
    /// Text whose effect cannot be worked out.
    Opaque {
        text: String,
        why: String,
    },
}

/// The folders in which a step may run. There are several after a `cd` that can fail.
#[derive(Debug, Clone, PartialEq)]
pub enum Cwd {
    OneOf(Arc<[PathBuf]>),
    Unknown,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Invocation {
    /// Never empty.
    pub words: Vec<Word>,
    /// The `NAME=value` words before the program.
    pub assignments: Vec<Assignment>,
    pub cwd: Cwd,
    pub stdin: Stdin,
    /// The environment variables, not set by the text, whose values the words hold.
    pub variables: Vec<String>,
    /// A builtin such as `cd`, `export A=1`, `read` or `[[`, in a form that prints no variable.
    /// Whatever else it does is in the other steps.
    pub bookkeeping: bool,
}

/// One argument, after quote removal and every expansion that can be done without running anything.
#[derive(Debug, Clone, PartialEq)]
pub enum Word {
    Known(String),
    /// A pattern for the file system to expand. Literal `*`, `?`, `[` and `\` have a backslash.
    Glob(String),
    Unknown(Unknown),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Unknown {
    /// As it was written.
    pub source: String,
    /// What the value is certain to start with. If it splits, that is the first word.
    pub prefix: String,
    /// With `producer` or `numeric`, all that follows the unknown part. A number in it reads `0`.
    pub suffix: String,
    /// Whether it can become no word, or several.
    pub splits: bool,
    /// The step whose output is the unknown part, as for `$(git ls-files)`.
    pub producer: Option<usize>,
    /// The unknown part is an integer, as for `$$`. Arithmetic can make it negative. It may be
    /// missing only where that leaves an empty word, or a name in the same folder.
    pub numeric: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Stdin {
    Inherited,
    /// A pipe, from this step if one alone writes to it.
    Pipe(Option<usize>),
    /// A heredoc or here-string.
    Text(Word),
    /// With an unknown word, it may also be closed, a pipe, or a file that is partly read.
    File(Word),
}

impl Stdin {
    pub(super) fn anything() -> Stdin {
        Stdin::File(Word::Unknown(Unknown { source: "its input".to_owned(), ..Unknown::default() }))
    }

    /// What one command gets of an input that others read too.
    pub(super) fn shared(&self) -> Stdin {
        match self {
            Stdin::Inherited => Stdin::Inherited,
            Stdin::Pipe(_) | Stdin::Text(_) => Stdin::Pipe(None),
            Stdin::File(_) => Stdin::anything(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Redirection {
    pub access: Access,
    pub target: Word,
    pub cwd: Cwd,
    /// What is written, where the text says so, as for `cat > f <<'EOF'`.
    pub content: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Truncate,
    Append,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub value: Word,
}

impl Word {
    /// The value if it is known, and otherwise what was written.
    pub fn as_written(&self) -> &str {
        match self {
            Word::Known(text) | Word::Glob(text) => text,
            Word::Unknown(unknown) => &unknown.source,
        }
    }
}
