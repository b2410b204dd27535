//! Simple commands: from their words to a program, a builtin or a function.

use std::rc::Rc;

use brush_parser::ast::{CommandPrefixOrSuffixItem as Item, IoRedirect, SimpleCommand};

use super::assign::written_value;
use super::redirect::Redirected;
use super::{Walked, Walker};
use crate::shell::builtins;
use crate::shell::state::{Outcome, State, Variable};
use crate::shell::syntax::{Construct, Piece, RawAssignment, RawWord, name_length};
use crate::shell::value::{Hole, Value};
use crate::shell::{Assignment, Invocation, Step};

/// A simple command after expansion.
pub struct Expanded {
    pub words: Vec<Value>,
    /// zsh does not split values. These are the words then, if that can make another path of them.
    pub unsplit: Option<Vec<Value>>,
    /// The array operands of `declare` and its kin, whose names stand in `words`.
    pub arrays: Vec<(String, Variable)>,
    pub assignments: Vec<(String, Value)>,
    pub redirected: Redirected,
}

impl Walker<'_> {
    pub(super) fn simple(&mut self, command: &SimpleCommand, mut state: State) -> Walked<Outcome> {
        let (words, redirections) = self.sort_items(command);
        if let [word] = words.as_slice()
            && let [Piece::Command(construct)] = word.pieces.as_slice()
        {
            return self.construct(construct, word.source(), state);
        }
        let assignments: Vec<_> = words.iter().map_while(|word| word.assignment()).collect();
        let (assigning, words) = words.split_at(assignments.len());
        let assignments = assignments.into_iter().zip(assigning.iter().map(|word| word.source()));
        let mut expanded = self.expand_command(words, &mut state)?;
        let before = state.clone();
        if expanded.words.is_empty() {
            for (assignment, source) in assignments {
                self.assign_word(&assignment, source, &mut state)?;
            }
        } else {
            expanded.assignments = self.temporary_assignments(assignments, &mut state)?;
        }
        expanded.redirected = self.redirect(redirections, &mut state)?;
        self.printer = None;
        if expanded.words.is_empty() {
            // With no command, nothing is written.
            for index in expanded.redirected.output.clone().into_iter().flatten() {
                if let Step::Redirect(redirection) = &mut self.steps[index] {
                    redirection.content = Some(String::new());
                }
            }
            return Ok(expanded.redirected.may_fail(state.into(), &before));
        }
        let before = state.clone();
        let outcome = self.dispatch(&mut expanded, state)?;
        Ok(expanded.redirected.may_fail(outcome, &before))
    }

    fn sort_items<'c>(
        &mut self,
        command: &'c SimpleCommand,
    ) -> (Vec<Rc<RawWord>>, Vec<&'c IoRedirect>) {
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let mut words = Vec::with_capacity(16);
        if let Some(token) = &command.word_or_name {
            words.extend(self.words.get(&token.value));
        }
        let mut redirections = Vec::new();
        let mut after_both = false;
        for item in prefix.chain(suffix) {
            match item {
                Item::IoRedirect(redirection) => {
                    after_both |= matches!(redirection, IoRedirect::OutputAndError(..));
                    redirections.push(redirection);
                }
                Item::Word(token) => {
                    if std::mem::take(&mut after_both) && self.any_shell() {
                        self.opaque(
                            "&>",
                            "has words after its file, where dash starts a new command",
                        );
                    }
                    words.extend(self.words.get(&token.value));
                }
                Item::AssignmentWord(..) | Item::ProcessSubstitution(..) => {
                    self.opaque("(", "is a parenthesis out of place");
                }
            }
        }
        (words, redirections)
    }

    fn construct(
        &mut self,
        construct: &Construct,
        source: &str,
        mut state: State,
    ) -> Walked<Outcome> {
        match construct {
            Construct::Case(program) => return self.program(program, state.into()),
            Construct::Test(items) => self.test(items, source, &mut state)?,
            Construct::Arithmetic(expression) => {
                self.arithmetic_command(expression, source, &mut state)?
            }
        }
        Ok(state.into())
    }

    fn expand_command(&mut self, words: &[Rc<RawWord>], state: &mut State) -> Walked<Expanded> {
        let mut expanded = Expanded {
            words: Vec::with_capacity(words.len()),
            unsplit: None,
            arrays: Vec::new(),
            assignments: Vec::new(),
            redirected: Redirected::default(),
        };
        let Some(program) = words.first() else {
            return Ok(expanded);
        };
        // zsh reads `{a b}` as a group, and bash reads `a[b c]=d` as one word.
        let head = program.head();
        if head.starts_with('{')
            || name_length(head) > 0 && head[name_length(head)..].starts_with('[')
        {
            self.opaque(program.source(), "is read differently by different shells");
        }
        if self.aliases.contains(head) {
            self.opaque(head, "may be an alias");
        }
        let declares = program.plain().is_some_and(builtins::declares);
        for word in words {
            let first = expanded.words.len();
            let mut unsplit = None;
            match declares.then(|| word.assignment()).flatten() {
                Some(assignment) => {
                    self.declared_operand(&assignment, word.source(), &mut expanded, state)?
                }
                None => {
                    unsplit =
                        self.arguments(word, state, &mut expanded.words)?.filter(|_| first > 0)
                }
            }
            if unsplit.is_some() || expanded.unsplit.is_some() {
                let other =
                    expanded.unsplit.get_or_insert_with(|| expanded.words[..first].to_vec());
                other.extend(unsplit.unwrap_or_else(|| expanded.words[first..].to_vec()));
            }
        }
        Ok(expanded)
    }

    /// The `NAME=value` words before a command. Each sees those before it.
    fn temporary_assignments<'s>(
        &mut self,
        assignments: impl Iterator<Item = (RawAssignment, &'s str)>,
        state: &mut State,
    ) -> Walked<Vec<(String, Value)>> {
        let mut values = Vec::new();
        let mut hidden = Vec::new();
        for (assignment, source) in assignments {
            let value = self.assigned_value(&assignment, source, state)?.first();
            self.check_assignment(&assignment.name, &value, state)?;
            self.pitfalls += usize::from(self.attributes.stubborn.contains(&assignment.name));
            hidden.push(state.get(&assignment.name));
            self.store(&assignment.name, Variable::Scalar(value.clone()), state);
            values.push((assignment.name, self.labelled(value, written_value(source))?));
        }
        for ((name, _), old) in values.iter().zip(hidden).rev() {
            if state.variables.contains_key(name.as_str()) {
                Rc::make_mut(&mut state.variables).insert(name.as_str().into(), old);
            }
        }
        Ok(values)
    }

    fn dispatch(&mut self, command: &mut Expanded, state: State) -> Walked<Outcome> {
        let name = command.words[0].text();
        let Some((name, binding)) = name.and_then(|name| state.functions.get_key_value(name))
        else {
            return self.builtin_or_program(command, state);
        };
        let mut outcome = Outcome::from(state.clone().unreachable());
        for (index, function) in binding.functions.iter().enumerate() {
            let arguments = command.words[1..].to_vec();
            let called = self.in_this_shell(command, state.clone(), |walker, state| {
                walker.call(name, function, arguments, state)
            })?;
            outcome = if index == 0 { called } else { outcome.join(&called) };
        }
        // In dash, a function cannot take the place of a special builtin.
        if !binding.certain || builtins::is_special(name) {
            outcome = outcome.join(&self.builtin_or_program(command, state.clone())?);
        }
        self.printer = None;
        Ok(outcome)
    }

    /// Walks a function or `eval` with the assignments and the input of the command that calls it.
    pub fn in_this_shell(
        &mut self,
        command: &Expanded,
        mut state: State,
        walk: impl FnOnce(&mut Self, State) -> Walked<Outcome>,
    ) -> Walked<Outcome> {
        let before = state.clone();
        for (name, value) in &command.assignments {
            self.assign(name, Variable::Scalar(value.clone()), &mut state)?;
        }
        let mut outcome =
            self.with_shared_input(&command.redirected, &before, |walker| walk(walker, state))?;
        self.printer = None;
        outlast(&command.assignments, &before, &mut outcome);
        Ok(outcome)
    }

    /// Writes down the command as a step. That takes its words.
    pub fn run(&mut self, command: &mut Expanded, bookkeeping: bool, state: &State) -> Walked<()> {
        let stdin = self.input(&command.redirected);
        let mut held = Hole::default();
        let assigned = command.assignments.iter().map(|(_, value)| value);
        for value in command.words.iter().chain(assigned) {
            held.hold(value.variables());
        }
        held.hold(&command.redirected.variables);

        let assignments = command.assignments.iter().cloned();
        let invocation = Invocation {
            words: std::mem::take(&mut command.words).into_iter().map(Into::into).collect(),
            assignments: assignments
                .map(|(name, value)| Assignment { name, value: value.into() })
                .collect(),
            cwd: state.cwd.clone(),
            stdin,
            variables: held.variables,
            bookkeeping,
        };
        for index in command.redirected.output.clone().into_iter().flatten() {
            if let Step::Redirect(redirection) = &mut self.steps[index] {
                redirection.content = invocation.output();
                self.spent += redirection.content.as_ref().map_or(0, String::len);
            }
        }
        let unsplit = command.unsplit.take().filter(|_| !bookkeeping);
        self.printer =
            (!command.redirected.diverts_output && unsplit.is_none()).then_some(self.steps.len());
        let other = unsplit.map(|words| Invocation {
            words: words.into_iter().map(Into::into).collect(),
            ..invocation.clone()
        });
        self.steps.extend([invocation].into_iter().chain(other).map(Step::Run));
        Ok(())
    }
}

/// Whether the assignments before a builtin or function outlast it depends on the shell.
pub fn outlast(assignments: &[(String, Value)], before: &State, outcome: &mut Outcome) {
    for state in [&mut outcome.succeeded, &mut outcome.failed] {
        for (name, _) in assignments {
            if state.variables.contains_key(name.as_str()) {
                state.set(name, state.get(name).join(&before.get(name)));
            }
        }
    }
}
