//! Lists, pipelines and conditionals.

use brush_parser::ast::{
    AndOr, AndOrList, CaseClauseCommand, CaseItemPostAction, Command, CompoundCommand,
    CompoundList, IfClauseCommand, Pipeline, RedirectList, SeparatorOperator,
};

use super::{Walked, Walker};
use crate::shell::Stdin;
use crate::shell::state::{Outcome, State};

impl Walker<'_> {
    pub(super) fn list(&mut self, list: &CompoundList, state: State) -> Walked<Outcome> {
        let mut outcome = Outcome::from(state);
        for item in &list.0 {
            let state = outcome.either();
            outcome = match item.1 {
                SeparatorOperator::Sequence => self.and_or(&item.0, state)?,
                SeparatorOperator::Async => {
                    self.unordered = true;
                    self.subshell(|walker| {
                        // Most shells give it `/dev/null`.
                        walker.context.stdin = Stdin::anything();
                        walker.and_or(&item.0, state.clone())
                    })?;
                    state.into()
                }
            };
        }
        Ok(outcome)
    }

    pub(super) fn subshell<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.nested(|walker| {
            walker.context.outer_loops = walker.loops.len();
            walk(walker)
        })
    }

    pub(super) fn tested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        let before = std::mem::replace(&mut self.context.tested, true);
        let result = walk(self);
        self.context.tested = before;
        result
    }

    fn and_or(&mut self, list: &AndOrList, state: State) -> Walked<Outcome> {
        let mut left = list.additional.len();
        let mut outcome = self.pipeline(&list.first, left > 0, state)?;
        for next in &list.additional {
            left -= 1;
            outcome = match next {
                AndOr::And(pipeline) => {
                    let mut after = self.pipeline(pipeline, left > 0, outcome.succeeded)?;
                    after.failed = after.failed.join(&outcome.failed);
                    after
                }
                AndOr::Or(pipeline) => {
                    let mut after = self.pipeline(pipeline, left > 0, outcome.failed)?;
                    after.succeeded = after.succeeded.join(&outcome.succeeded);
                    after
                }
            };
        }
        Ok(outcome)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, is_tested: bool, state: State) -> Walked<Outcome> {
        let walk = |walker: &mut Self| match pipeline.seq.as_slice() {
            [command] => walker.command(command, state),
            commands => walker.pipe(commands, state),
        };
        let outcome = if is_tested || pipeline.bang { self.tested(walk)? } else { walk(self)? };
        Ok(if pipeline.bang { outcome.negated() } else { outcome })
    }

    fn pipe(&mut self, commands: &[Command], state: State) -> Walked<Outcome> {
        let mut last = state.clone();
        for (index, command) in commands.iter().enumerate() {
            last = self.subshell(|walker| {
                if index > 0 {
                    walker.context.stdin = Stdin::Pipe(walker.printer);
                    walker.context.is_piped = true;
                }
                Ok(walker.command(command, state.clone())?.either())
            })?;
        }
        // zsh runs the last command in the shell itself, and so does bash with `lastpipe`.
        Ok(state.join(&last).into())
    }

    fn command(&mut self, command: &Command, state: State) -> Walked<Outcome> {
        // Paths can meet after any command, and then their states are compared.
        self.spend(
            4 + (state.variables.len() + state.functions.len()) / 16
                + state.cwd.size() / 256
                + self.bulk / 1024,
        )?;
        let outcome = match command {
            Command::Simple(simple) => {
                let mut outcome = self.simple(simple, state)?;
                if outcome.failed.exits_on_error && !self.context.tested {
                    outcome.failed.reachable = false;
                }
                self.note_for_traps(&outcome);
                return Ok(outcome);
            }
            Command::Compound(compound, redirections) => {
                self.redirected_compound(compound, redirections.as_ref(), state)?
            }
            Command::Function(definition) => self.define(definition, state).into(),
            Command::ExtendedTest(..) => {
                self.opaque("[[", "is a keyword out of place");
                state.into()
            }
        };
        self.printer = None;
        Ok(outcome)
    }

    pub(super) fn redirected_compound(
        &mut self,
        compound: &CompoundCommand,
        redirections: Option<&RedirectList>,
        mut state: State,
    ) -> Walked<Outcome> {
        let redirected = self.redirect(redirections.iter().flat_map(|list| &list.0), &mut state)?;
        let before = state.clone();
        let outcome = self
            .with_shared_input(&redirected, &before, |walker| walker.compound(compound, state))?;
        Ok(redirected.may_fail(outcome, &before))
    }

    fn compound(&mut self, compound: &CompoundCommand, state: State) -> Walked<Outcome> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, state),
            CompoundCommand::Subshell(subshell) => {
                self.context.outer_loops = self.loops.len();
                self.list(&subshell.list, state.clone())?;
                Ok(state.into())
            }
            CompoundCommand::IfClause(clause) => self.if_clause(clause, state),
            CompoundCommand::CaseClause(clause) => self.case_clause(clause, state),
            CompoundCommand::ForClause(clause) => self.for_clause(clause, state).map(Outcome::from),
            CompoundCommand::WhileClause(clause) => {
                self.while_clause(clause, false, state).map(Outcome::from)
            }
            CompoundCommand::UntilClause(clause) => {
                self.while_clause(clause, true, state).map(Outcome::from)
            }
            // The tokens never spell these.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => {
                self.opaque("((", "is a keyword out of place");
                Ok(state.into())
            }
        }
    }

    fn if_clause(&mut self, clause: &IfClauseCommand, mut state: State) -> Walked<Outcome> {
        let others =
            clause.elses.iter().flatten().map(|other| (other.condition.as_ref(), &other.body));
        let mut branches = Vec::new();
        for (condition, body) in [(Some(&clause.condition), &clause.then)].into_iter().chain(others)
        {
            let tested = match condition {
                Some(condition) => self.tested(|walker| walker.list(condition, state))?,
                None => Outcome { succeeded: state.clone(), failed: state.unreachable() },
            };
            branches.push(self.list(body, tested.succeeded)?);
            state = tested.failed;
        }
        Ok(branches.iter().fold(state.into(), Outcome::join))
    }

    fn case_clause(&mut self, clause: &CaseClauseCommand, mut state: State) -> Walked<Outcome> {
        let subject = self.word(&clause.value.value);
        self.string(&subject.pieces, &mut state)?;
        let mut outcome = Outcome::from(state.clone());
        for item in &clause.cases {
            for pattern in &item.patterns {
                let pattern = self.word(&pattern.value);
                self.perhaps(&mut state, |walker, state| walker.string(&pattern.pieces, state))?;
            }
            let after = match &item.cmd {
                Some(body) => self.list(body, state.clone())?,
                None => state.clone().into(),
            };
            outcome = outcome.join(&after).join(&state.clone().into());
            if !matches!(item.post_action, CaseItemPostAction::ExitCase) {
                state = state.join(&after.either());
            }
        }
        Ok(outcome)
    }

    /// Walks something that the shell may or may not get to.
    pub fn perhaps<T>(
        &mut self,
        state: &mut State,
        walk: impl FnOnce(&mut Self, &mut State) -> Walked<T>,
    ) -> Walked<T> {
        let mut after = state.clone();
        let result = walk(self, &mut after)?;
        *state = after.join(state);
        Ok(result)
    }
}
