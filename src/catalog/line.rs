//! Goes through the steps of a command line, and of the shells and scripts within it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::arguments::known_start;
use super::call::Call;
use super::effects::Use;
use super::emptying::losing_steps;
use super::output::{Input, Output};
use super::paths::{Content, Files};
use super::{Catalog, Class, Context, Effect, Kind, Part, pattern};
use crate::shell::{
    self, Access, Assignment, Cwd, Dialect, Invocation, LimitExceeded, MAX_NESTING, MAX_TEXT, Plan,
    Redirection, Start, Stdin, Step, Word,
};
use crate::text::from_os;

/// The most text, in bytes, that one line may unfold into, counting every shell, wrapper and script.
const MAX_UNFOLDED: usize = 16 * MAX_TEXT;

pub struct Line<'a> {
    pub catalog: &'a Catalog,
    pub context: &'a Context<'a>,
    pub files: Files<'a>,
    pub parts: Vec<Part>,
    /// What each step prints. A word's `producer` is an index into this.
    pub outputs: Vec<Output>,
    /// Whether a step so far has used the network.
    pub has_downloaded: bool,
    /// Whether a descriptor may be open on a file, so that writing `/dev/fd/N` could write it.
    pub has_input_files: bool,
    /// Whether the line has pointed `TMPDIR` elsewhere.
    pub has_moved_temporary: bool,
    /// The scripts that have been read, each with the folder it ran in.
    pub scripts_seen: Vec<(PathBuf, Cwd, Vec<Word>)>,
    bytes_left: usize,
}

/// The surroundings of a step.
#[derive(Clone)]
pub struct Scope {
    pub cwd: Cwd,
    pub input: Input,
    pub depth: usize,
    pub script_of: Option<usize>,
    /// Whether this is within project code, where what cannot be worked out is left to confinement.
    pub in_code: bool,
    /// Whether this runs on another machine, whose files cannot be looked at.
    pub remote: bool,
    /// Whether a shell starts it, so that it may be a builtin.
    pub in_shell: bool,
    /// See [`super::Traits::is_indirect`].
    pub is_indirect: bool,
}

impl Scope {
    pub fn at(cwd: &Path) -> Scope {
        Scope {
            cwd: Cwd::OneOf(Arc::from([cwd.to_owned()])),
            input: Input::Inherited,
            depth: 0,
            script_of: None,
            in_code: false,
            remote: false,
            in_shell: false,
            is_indirect: false,
        }
    }
}

/// Something that a call runs.
pub enum Inner {
    Command(Vec<Word>),
    Text { text: String, arguments: Vec<Word>, dialect: Dialect },
    Assignment(Assignment),
}

impl Inner {
    pub fn text(text: &str) -> Inner {
        Inner::Text { text: text.to_owned(), arguments: Vec::new(), dialect: Dialect::Any }
    }
}

impl<'a> Line<'a> {
    pub fn new(catalog: &'a Catalog, context: &'a Context<'a>) -> Self {
        Line {
            catalog,
            context,
            files: Files::new(context),
            parts: Vec::new(),
            outputs: Vec::new(),
            has_downloaded: false,
            has_input_files: false,
            has_moved_temporary: false,
            scripts_seen: Vec::new(),
            bytes_left: MAX_UNFOLDED,
        }
    }

    pub fn judge(&mut self, inner: Inner, scope: &Scope) -> Result<Output, LimitExceeded> {
        if scope.depth > MAX_NESTING {
            return Err(LimitExceeded::Nesting);
        }
        match inner {
            Inner::Command(words) => return self.invocation(words, None, &[], scope),
            Inner::Text { text, arguments, dialect } => {
                self.text(&text, arguments, dialect, scope)?
            }
            Inner::Assignment(assignment) => self.assignment(&assignment, scope)?,
        }
        Ok(Output::default())
    }

    /// The worst that some text would do, without adding its parts to the line.
    pub fn probe(&mut self, text: &str, scope: &Scope) -> Option<Part> {
        let first = self.parts.len();
        let scope = Scope { depth: scope.depth + 1, input: Input::Inherited, ..scope.clone() };
        let judged = self.judge(Inner::text(text), &scope);
        let worst = self.parts.drain(first..).max_by_key(|part| part.class);
        match judged {
            Ok(_) => worst,
            Err(limit) => {
                Some(Part::new(Kind::Opaque, Vec::new(), Class::Danger, limit.to_string()))
            }
        }
    }

    /// Counts text against the line's limit. Even an empty piece costs something to look at.
    pub fn spend(&mut self, bytes: usize) -> Result<(), LimitExceeded> {
        self.bytes_left = self.bytes_left.checked_sub(bytes + 8).ok_or(LimitExceeded::Unfolding)?;
        Ok(())
    }

    fn text(
        &mut self,
        text: &str,
        mut arguments: Vec<Word>,
        dialect: Dialect,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        // The new plan numbers its steps afresh.
        for argument in &mut arguments {
            if let Word::Unknown(unknown) = argument {
                unknown.producer = None;
            }
        }
        let context = self.context;
        let changed = context.changed_variables.iter().any(|(name, _)| name == "TMPDIR");
        let temporary = context.temporary.first().filter(|_| !changed && scope.depth == 0);
        let variables = temporary.map(|folder| ("TMPDIR".to_owned(), from_os(folder).into_owned()));
        let start = Start {
            cwd: scope.cwd.clone(),
            home: context.home,
            variables: variables.as_slice(),
            arguments: &arguments,
            depth: scope.depth,
            dialect,
        };
        let Plan { steps, unordered } = shell::plan(text, &start)?;
        self.spend(text.len())?;
        let (parts, scripts, changes) = (self.parts.len(), self.scripts_seen.len(), self.changes());
        let links = self.files.links.len();
        self.steps(steps, scope)?;
        // A step can run after one that is written later: in a loop, in the background or in a pipeline.
        if self.changes() != changes
            && (unordered
                || (self.files.links.len() > links && text.replace("||", "").contains('|')))
        {
            self.parts.truncate(parts);
            self.scripts_seen.truncate(scripts);
            self.steps(shell::plan(text, &start)?.steps, scope)?;
        }
        Ok(())
    }

    /// Grows whenever a step changes what later steps will find.
    fn changes(&self) -> usize {
        self.files.links.len()
            + self.files.filled.len()
            + self.files.written.len()
            + self.files.hold_work.len()
    }

    fn steps(&mut self, steps: Vec<Step>, scope: &Scope) -> Result<(), LimitExceeded> {
        self.has_input_files |= steps.iter().any(|step| {
            matches!(step, Step::Redirect(redirection) if redirection.access == Access::Read && known_start(&redirection.target) != "/dev/null")
        });
        let base = self.outputs.len();
        self.outputs.resize(base + steps.len(), Output::default());
        self.parts.reserve(steps.len());
        // The files to which the next command's output goes.
        let mut redirected = Vec::new();
        let losing = losing_steps(&steps);
        for (index, mut step) in steps.into_iter().enumerate() {
            renumber(&mut step, base);
            match step {
                Step::Run(invocation) => {
                    let output = self.run(invocation, scope)?;
                    let files = redirected.drain(..).filter(|_| output.downloaded);
                    self.files.written.extend(files.map(|file| (file, Content::Downloaded)));
                    self.outputs[base + index] = output;
                }
                Step::Redirect(redirection) => {
                    self.spend(redirection.target.as_written().len())?;
                    let empties = losing.binary_search(&index).is_ok();
                    let part = self.redirection(redirection, empties, scope);
                    redirected.extend(part.effects.iter().filter_map(|effect| match effect {
                        Effect::Write(file) => Some(file.path.clone()),
                        _ => None,
                    }));
                    self.parts.push(part);
                }
                Step::Assign(assignment) => {
                    self.spend(assignment.name.len())?;
                    self.assignment(&assignment, scope)?;
                }
                Step::Opaque { text, why } => {
                    let mut call = Call::new(self, scope.clone(), Kind::Opaque);
                    call.doubt(Class::Danger, why);
                    call.finish(vec![Word::Known(text)])?;
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, invocation: Invocation, scope: &Scope) -> Result<Output, LimitExceeded> {
        let text = invocation.output();
        let Invocation { words, assignments, cwd, stdin, variables, bookkeeping } = invocation;
        let mut scope = Scope { cwd, in_shell: true, ..scope.clone() };
        match stdin {
            Stdin::Inherited => {}
            Stdin::Pipe(step) => scope.input = Input::Pipe(step),
            Stdin::Text(word) => {
                let output = match word {
                    Word::Known(text) => Output::text(text),
                    _ => Output { downloaded: self.is_downloaded(&word), ..Output::default() },
                };
                scope.input = Input::Pipe(Some(self.add_output(output)));
            }
            Stdin::File(word) => {
                let output = Call::new(self, scope.clone(), Kind::Redirection).content_of(&word);
                scope.input = Input::File(self.add_output(output));
            }
        }
        for assignment in &assignments {
            scope.is_indirect |=
                !pattern::any_matches("LANG LC_* TZ TERM NO_COLOR CI", &assignment.name);
            self.assignment(assignment, &scope)?;
        }
        if bookkeeping {
            self.files.patterns_match_dots |= matches!(words[0].as_written(), "shopt" | "set")
                && words.iter().any(|word| word.as_written().contains("dot"));
            let mut call = Call::new(self, scope, Kind::Invocation);
            call.part.reason = "only changes or tests the shell's own state".to_owned();
            return call.finish(words);
        }
        let output = self.invocation(words, None, &variables, &scope)?;
        Ok(text.map_or(output, Output::text))
    }

    pub fn redirection(&mut self, redirection: Redirection, empties: bool, scope: &Scope) -> Part {
        let Redirection { access, target, cwd, content } = redirection;

        let mut call = Call::new(self, Scope { cwd, ..scope.clone() }, Kind::Redirection);
        let (operator, usage) = match access {
            Access::Read => ("<", Use::Read),
            Access::Truncate => (">", Use::Write),
            Access::Append => (">>", Use::Write),
        };
        call.content = content.map_or(Content::Unknown, |text| Content::Text(text.into()));
        call.appends = access == Access::Append;
        call.touch(&target, usage);
        if empties {
            call.empty(&target);
        }
        call.into_part(vec![Word::Known(operator.to_owned()), target])
    }
}

/// Turns the step numbers of one plan into indices of the line's outputs.
fn renumber(step: &mut Step, base: usize) {
    let renumber_word = |word: &mut Word| {
        if let Word::Unknown(unknown) = word {
            unknown.producer = unknown.producer.map(|step| base + step);
        }
    };
    match step {
        Step::Run(invocation) => {
            invocation.words.iter_mut().for_each(renumber_word);
            match &mut invocation.stdin {
                Stdin::Pipe(Some(step)) => *step += base,
                Stdin::Text(word) | Stdin::File(word) => renumber_word(word),
                Stdin::Pipe(None) | Stdin::Inherited => {}
            }
        }
        Step::Redirect(redirection) => renumber_word(&mut redirection.target),
        Step::Assign(_) | Step::Opaque { .. } => {}
    }
}
