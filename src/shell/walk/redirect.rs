//! Redirections, and where a command's input comes from.

use std::ops::Range;

use brush_parser::ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect};

use super::{Walked, Walker};
use crate::shell::state::{Outcome, State};
use crate::shell::syntax::{Expansion, Piece};
use crate::shell::value::{Value, is_digits};
use crate::shell::{Access, Redirection, Stdin, Step, Word};

#[derive(Default)]
pub struct Redirected {
    pub stdin: Option<Stdin>,
    /// The environment variables in its heredocs.
    pub variables: Vec<String>,
    /// What it prints is not, or not only, what the next command reads.
    pub diverts_output: bool,
    /// The steps of the files that take its output.
    pub output: Option<Range<usize>>,
    fallible: bool,
}

impl Redirected {
    /// A command does not run at all if one of its files cannot be opened.
    pub fn may_fail(&self, mut outcome: Outcome, before: &State) -> Outcome {
        if self.fallible {
            outcome.failed = outcome.failed.join(before);
        }
        outcome
    }

    fn read_from(&mut self, descriptor: Option<i32>, source: Stdin) {
        if descriptor.unwrap_or(0) == 0 {
            // zsh reads all the inputs of a command, one after the other.
            self.stdin = Some(if self.stdin.is_some() { Stdin::anything() } else { source });
        }
    }
}

impl Walker<'_> {
    pub(super) fn redirect<'r>(
        &mut self,
        all: impl IntoIterator<Item = &'r IoRedirect>,
        state: &mut State,
    ) -> Walked<Redirected> {
        let mut redirected = Redirected::default();
        for redirection in all {
            // For a program, the shell expands these words after it has forked.
            self.perhaps(state, |walker, state| {
                walker.redirect_one(redirection, &mut redirected, state)
            })?;
        }
        self.pitfalls += usize::from(redirected.fallible);
        Ok(redirected)
    }

    fn redirect_one(
        &mut self,
        redirection: &IoRedirect,
        redirected: &mut Redirected,
        state: &mut State,
    ) -> Walked<()> {
        match redirection {
            IoRedirect::HereString(descriptor, word) => {
                let word = self.word(&word.value);
                let text = self.string(&word.pieces, state)?;
                redirected.variables.extend_from_slice(text.variables());
                let text = self.labelled(text, word.source())?;
                redirected.read_from(*descriptor, Stdin::Text(text.into()));
            }
            IoRedirect::OutputAndError(word, appends) => {
                let kind = if *appends { Kind::Append } else { Kind::Write };
                self.open(Some(1), &kind, &word.value, redirected, state)?;
                redirected.output = None;
            }
            IoRedirect::File(
                descriptor,
                kind,
                Target::Filename(word) | Target::Duplicate(word),
            ) => {
                self.open(*descriptor, kind, &word.value, redirected, state)?;
            }
            // `|&`
            IoRedirect::File(_, _, Target::Fd(_)) => redirected.diverts_output = true,
            IoRedirect::File(_, _, Target::ProcessSubstitution(..))
            | IoRedirect::HereDocument(..) => {
                self.opaque("<", "is a redirection out of place");
            }
        }
        Ok(())
    }

    fn open(
        &mut self,
        descriptor: Option<i32>,
        kind: &Kind,
        token: &str,
        redirected: &mut Redirected,
        state: &mut State,
    ) -> Walked<()> {
        let word = self.word(token);
        let access = match kind {
            Kind::Read | Kind::DuplicateInput => Access::Read,
            Kind::Append | Kind::ReadAndWrite => Access::Append,
            Kind::Write | Kind::Clobber | Kind::DuplicateOutput => Access::Truncate,
        };
        let reads = matches!(kind, Kind::Read | Kind::DuplicateInput | Kind::ReadAndWrite);
        let descriptor = descriptor.unwrap_or(if reads { 0 } else { 1 });
        let duplicates = matches!(kind, Kind::DuplicateInput | Kind::DuplicateOutput);
        if let [Piece::Expansion { kind, .. }] = word.pieces.as_slice()
            && let Expansion::Process { program, written } = &**kind
        {
            self.unordered = true;
            let producer = self.substitute(program, *written, state)?;
            redirected.read_from(Some(descriptor), Stdin::Pipe(producer.filter(|_| !written)));
            redirected.diverts_output |= descriptor == 1;
            return Ok(());
        }
        let mut targets = Vec::new();
        self.arguments(&word, state, &mut targets)?;
        if targets.len() > 1 && word.plain().is_none() {
            // Only bash splits the word, and then refuses it.
            let whole = self.string(&word.pieces, state)?;
            targets.push(self.labelled(whole, word.source())?);
        }
        redirected.fallible |=
            !matches!(targets.as_slice(), [Value::Known(path)] if path == "/dev/null");
        let first_step = self.steps.len();
        for target in targets {
            let is_descriptor = |text: &str| is_digits(text.strip_suffix('-').unwrap_or(text));
            if duplicates && (target.is_number() || target.text().is_some_and(is_descriptor)) {
                redirected.read_from(Some(descriptor), Stdin::anything());
                redirected.diverts_output = true;
                redirected.output = None;
                return Ok(());
            }
            let target = Word::from(target);
            if descriptor == 0 {
                redirected.read_from(None, Stdin::File(target.clone()));
            }
            if matches!(kind, Kind::ReadAndWrite) {
                self.push_redirection(Access::Read, target.clone(), state);
            }
            self.push_redirection(access, target, state);
        }
        if descriptor == 1 {
            redirected.output =
                (!redirected.diverts_output).then_some(first_step..self.steps.len());
        }
        // Any file but this one may be another name for the output.
        redirected.diverts_output |= descriptor == 1 || !reads && word.plain() != Some("/dev/null");
        Ok(())
    }

    pub(super) fn push_redirection(&mut self, access: Access, target: Word, state: &State) {
        let cwd = state.cwd.clone();
        self.steps.push(Step::Redirect(Redirection { access, target, cwd, content: None }));
    }

    pub(super) fn input(&self, redirected: &Redirected) -> Stdin {
        match (&redirected.stdin, &self.context.stdin) {
            // zsh reads both.
            (Some(_), _) if self.any_shell() && self.context.is_piped => Stdin::anything(),
            (Some(stdin), _) => stdin.clone(),
            (None, _) if self.input_replaced && !self.context.is_piped => Stdin::anything(),
            (None, stdin) => stdin.clone(),
        }
    }

    /// Walks several commands that share one input. Each gets what the others left of it.
    pub fn with_shared_input<T>(
        &mut self,
        redirected: &Redirected,
        state: &State,
        walk: impl FnOnce(&mut Self) -> Walked<T>,
    ) -> Walked<T> {
        // Any of them may print the heredoc.
        self.expose(&redirected.variables, state);
        self.nested(|walker| {
            walker.context.stdin = walker.input(redirected).shared();
            walker.context.is_piped = false;
            walk(walker)
        })
    }
}
