//! Functions and traps: text that runs somewhere other than where it stands.

use std::rc::Rc;

use brush_parser::ast::FunctionDefinition;

use super::{Walked, Walker};
use crate::shell::state::{ARGUMENTS, Binding, Function, MAX_NAMES, Outcome, State, Variable};
use crate::shell::value::Value;
use crate::shell::{Stdin, Step};

pub struct Call {
    function: Function,
    /// The state in which `return` left it.
    pub returned: Option<State>,
    /// Its local variables, with the values that they hide.
    pub hidden: Vec<(String, Rc<Variable>)>,
}

impl Walker<'_> {
    pub(super) fn define(&mut self, definition: &FunctionDefinition, mut state: State) -> State {
        let word = self.word(&definition.fname.value);
        let id = definition.fname.value.as_str();
        let known = self.defined.iter().position(|(function, _)| *function.id == *id);
        let Some(name) = word.plain().filter(|_| known.is_some() || self.defined.len() < MAX_NAMES)
        else {
            self.opaque(word.source(), "defines a function that cannot be followed");
            return state;
        };
        // The shells call these by themselves.
        if name.starts_with("TRAP")
            || name.starts_with("command_not_found_handle")
            || matches!(name, "chpwd" | "zshexit")
        {
            self.opaque(name, "defines a function that the shell calls by itself");
        }
        let index = known.unwrap_or_else(|| {
            let body = Rc::new(definition.body.clone());
            self.defined.push((Function { id: id.into(), body }, false));
            self.defined.len() - 1
        });
        let functions = vec![self.defined[index].0.clone()];
        Rc::make_mut(&mut state.functions)
            .insert(name.into(), Binding { functions, certain: true });
        state
    }

    pub(super) fn call(
        &mut self,
        name: &str,
        function: &Function,
        arguments: Vec<Value>,
        mut state: State,
    ) -> Walked<Outcome> {
        if self.calls.iter().any(|call| call.function == *function) {
            self.opaque(name, "is a function that calls itself");
            return Ok(state.into());
        }
        if let Some((_, called)) = self.defined.iter_mut().find(|(other, _)| other == function) {
            *called = true;
        }
        let outer_arguments = state.get(ARGUMENTS);
        self.store(ARGUMENTS, Variable::List(arguments), &mut state);
        self.calls.push(Call { function: function.clone(), returned: None, hidden: Vec::new() });
        let body = &function.body;
        let mut outcome =
            self.subshell(|walker| walker.redirected_compound(&body.0, body.1.as_ref(), state))?;
        let Some(call) = self.calls.pop() else {
            return Ok(outcome);
        };
        if let Some(returned) = call.returned {
            outcome = outcome.join(&returned.into());
        }
        for state in [&mut outcome.succeeded, &mut outcome.failed] {
            Rc::make_mut(&mut state.variables).insert(ARGUMENTS.into(), outer_arguments.clone());
            // `local` may not have run on every path, so the inner value stays possible.
            for (name, hidden) in &call.hidden {
                state.set(name, state.get(name).join(hidden));
            }
        }
        Ok(outcome)
    }

    pub(super) fn note_for_traps(&mut self, outcome: &Outcome) {
        if let Some(trapped) = self.trapped.take() {
            let mut now = outcome.clone();
            // A trap also runs on the way out.
            (now.succeeded.reachable, now.failed.reachable) = (true, true);
            self.trapped = Some(trapped.join(&now.either()));
        }
    }

    /// Plans the traps, and the functions that nothing called: a shell that lives on may call them.
    pub(super) fn deferred(&mut self, end: &State) -> Walked<()> {
        self.context.stdin = Stdin::anything();
        let mut traps_done = 0;
        loop {
            if let (Some(trap), Some(state)) = (self.traps.get(traps_done), self.trapped.clone()) {
                let (text, interrupts) = (trap.text.clone(), trap.interrupts);
                traps_done += 1;
                let first_step = self.steps.len();
                let after = self.evaluate(&text, state.clone())?.either();
                let changes =
                    after != state || self.steps[first_step..].iter().any(moves_or_assigns);
                if interrupts && after.reachable && changes {
                    self.opaque(&text, "is a trap that changes the shell between two commands");
                }
            } else if let Some((function, _)) = self.defined.iter().find(|(_, called)| !called) {
                let arguments = vec![Value::unknown().several()];
                self.call("", &function.clone(), arguments, end.clone())?;
            } else {
                return Ok(());
            }
        }
    }
}

fn moves_or_assigns(step: &Step) -> bool {
    match step {
        Step::Assign(_) => true,
        Step::Run(run) => {
            matches!(run.words[0].as_written(), "cd" | "pushd" | "popd" | "set" | "shift")
        }
        _ => false,
    }
}
