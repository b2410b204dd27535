//! Loops: unrolled where their words are known, and otherwise walked until nothing new turns up.

use brush_parser::ast::{CompoundList, ForClauseCommand, WhileOrUntilClauseCommand};

use super::{Walked, Walker};
use crate::shell::Cwd;
use crate::shell::state::{ARGUMENTS, Outcome, State, Variable};
use crate::shell::syntax::{Construct, Piece, is_name};
use crate::shell::value::{Value, any_of};

/// Each round of an unrolled loop is judged apart, until the plan has cost this much.
const UNROLLING_BUDGET: usize = 1 << 15;
/// A folder that still changes after this many rounds is unknown.
const PATIENCE: usize = 2;

impl Walker<'_> {
    pub(super) fn while_clause(
        &mut self,
        clause: &WhileOrUntilClauseCommand,
        until: bool,
        state: State,
    ) -> Walked<State> {
        self.repeat(state, |walker, state| {
            let tested = walker.tested(|walker| walker.list(&clause.0, state))?;
            let Outcome { succeeded, failed } = if until { tested.negated() } else { tested };
            Ok(walker.list(&clause.1.list, succeeded)?.either().join(&failed))
        })
    }

    pub(super) fn for_clause(
        &mut self,
        clause: &ForClauseCommand,
        mut state: State,
    ) -> Walked<State> {
        let (head, body) = (self.word(&clause.variable_name), &clause.body.list);
        if let [Piece::Command(construct)] = head.pieces.as_slice()
            && let Construct::Arithmetic(expressions) = &**construct
        {
            self.arithmetic(expressions, head.source(), &mut state)?;
            return self.repeat(state, |walker, state| {
                let mut state =
                    walker.round(state, |walker, state| Ok(walker.list(body, state)?.either()))?;
                walker.arithmetic(expressions, head.source(), &mut state)?;
                Ok(state)
            });
        }
        let name = head.source();
        if !is_name(name) {
            self.opaque(name, "is not a name for a variable");
        }
        let mut values = Vec::new();
        let tokens = clause.values.iter().flatten();
        for word in tokens.flat_map(|token| self.words.get(&token.value)).collect::<Vec<_>>() {
            self.arguments(&word, &mut state, &mut values)?;
        }
        if clause.values.is_none() {
            // The grammar gives the same for `for name` and for `for name in` with no words.
            values.push(self.variable(ARGUMENTS, &state).any().several());
        }
        self.for_each(name, &values, body, state)
    }

    fn for_each(
        &mut self,
        name: &str,
        values: &[Value],
        body: &CompoundList,
        mut state: State,
    ) -> Walked<State> {
        let run = |walker: &mut Self, value: &Value, mut state: State| {
            walker.assign(name, Variable::Scalar(value.one()), &mut state)?;
            Ok(walker.list(body, state)?.either())
        };
        if values.is_empty() {
            self.round(state.clone(), |walker, state| run(walker, &Value::EMPTY, state))?;
        }
        // `break` leaves for good, so what follows the loop must allow for each early end.
        let mut left_early = state.clone().unreachable();
        for (index, value) in values.iter().enumerate() {
            if self.spent > UNROLLING_BUDGET
                && let Some(any) = any_of(&values[index..])
            {
                state = self.repeat(state, |walker, state| run(walker, &any, state))?;
                break;
            }
            if value.splits() {
                state = self.repeat(state, |walker, state| run(walker, value, state))?;
                left_early = left_early.join(&state);
            } else {
                self.loops.push(None);
                state = run(self, value, state)?;
                if let Some(jumped) = self.loops.pop().flatten() {
                    left_early = left_early.join(&jumped);
                    state = state.join(&jumped);
                }
            }
        }
        Ok(if left_early.reachable { state.join(&left_early) } else { state })
    }

    /// The state after one round, however it ends.
    fn round(
        &mut self,
        state: State,
        body: impl FnOnce(&mut Self, State) -> Walked<State>,
    ) -> Walked<State> {
        self.loops.push(None);
        let after = body(self, state)?;
        Ok(self.loops.pop().flatten().iter().fold(after, State::join))
    }

    /// The state after any number of rounds. Only the steps of the last, widest round are kept.
    fn repeat(
        &mut self,
        mut state: State,
        body: impl Fn(&mut Self, State) -> Walked<State>,
    ) -> Walked<State> {
        self.unordered = true;
        let first_step = self.steps.len();
        for rounds in 0.. {
            let marks = self.attributes.count() + self.aliases.len();
            let after = self.round(state.clone(), &body)?;
            let mut wider = state.clone().join(&after);
            if wider == state && marks == self.attributes.count() + self.aliases.len() {
                break;
            }
            if rounds >= PATIENCE && wider.cwd != state.cwd {
                wider.cwd = Cwd::Unknown;
            }
            self.steps.truncate(first_step);
            state = wider;
        }
        Ok(state)
    }
}
