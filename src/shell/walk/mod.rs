//! Follows every path through a syntax tree and writes down the steps.

mod arithmetic;
mod assign;
mod command;
mod expand;
mod flow;
mod functions;
mod loops;
mod parameter;
mod redirect;
mod test;

use std::rc::Rc;

use brush_parser::ast::Program;
use rustc_hash::FxHashSet;

use super::state::{Function, Outcome, State};
use super::syntax::{self, Lexer, RawWord, Words};
use super::{Dialect, LimitExceeded, MAX_NESTING, Plan, Start, Stdin, Step};

pub use assign::{Attributes, append};
pub use command::{Expanded, outlast};

pub type Walked<T> = Result<T, LimitExceeded>;

/// The work that any text may cause, in units of about one byte of the plan, and how much more
/// each byte of the text earns. This is what keeps the time linear.
const BASE_BUDGET: usize = 1 << 19;
const BUDGET_PER_BYTE: usize = 12;
/// Calls and `eval` nest beyond what the parser can count.
const MAX_RECURSION: usize = 4 * MAX_NESTING;

pub struct Walker<'a> {
    pub start: &'a Start<'a>,
    pub steps: Vec<Step>,
    unordered: bool,
    words: Words,
    budget: usize,
    spent: usize,
    /// How many shells and `eval`s are around the text at hand.
    depth: usize,
    recursion: usize,
    pub context: Context,
    /// For each loop around the text at hand, the states in which `break` or `continue` left it.
    pub loops: Vec<Option<State>>,
    pub calls: Vec<functions::Call>,
    /// Every function defined so far, and whether it has been called.
    defined: Vec<(Function, bool)>,
    pub attributes: Attributes,
    pub aliases: FxHashSet<String>,
    pub traps: Vec<Trap>,
    /// What holds at every point since the first trap was set.
    pub trapped: Option<State>,
    /// The step that printed all the output of the last command, if one did.
    printer: Option<usize>,
    /// Counts what can fail before a command starts, which leaves a substitution empty.
    pitfalls: usize,
    /// The bytes of all the large values that variables have been given.
    bulk: usize,
    /// `exec <file` has been seen.
    pub input_replaced: bool,
}

/// What a command takes from those around it.
#[derive(Clone)]
pub struct Context {
    pub stdin: Stdin,
    /// It stands right after a `|`.
    is_piped: bool,
    /// Its status is tested, so `set -e` does not apply.
    tested: bool,
    /// How many of the loops lie outside the function or subshell, where `break` may not reach.
    pub outer_loops: usize,
}

#[derive(PartialEq)]
pub struct Trap {
    pub text: String,
    /// It can run between two commands, and not only at the end.
    pub interrupts: bool,
}

impl<'a> Walker<'a> {
    pub fn new(text: &str, start: &'a Start) -> Self {
        Walker {
            start,
            steps: Vec::with_capacity(6),
            unordered: false,
            words: Words::default(),
            budget: BASE_BUDGET + BUDGET_PER_BYTE * text.len(),
            spent: 0,
            depth: start.depth,
            recursion: 0,
            context: Context {
                stdin: Stdin::Inherited,
                is_piped: false,
                tested: false,
                outer_loops: 0,
            },
            loops: Vec::new(),
            calls: Vec::new(),
            defined: Vec::new(),
            attributes: Attributes::default(),
            aliases: FxHashSet::default(),
            traps: Vec::new(),
            trapped: None,
            printer: None,
            pitfalls: 0,
            bulk: 0,
            input_replaced: false,
        }
    }

    pub fn plan(mut self, text: &str) -> Walked<Plan> {
        if text.contains('\0') {
            self.opaque(text, "holds a zero byte");
        } else {
            let end = self.text(text, State::new(self.start))?.either();
            self.deferred(&end)?;
        }
        Ok(Plan { steps: self.steps, unordered: self.unordered || !self.traps.is_empty() })
    }

    fn text(&mut self, mut text: &str, state: State) -> Walked<Outcome> {
        let mut outcome = Outcome::from(state);
        while !text.is_empty() {
            match Lexer::new(text, &mut self.words, self.depth, self.start.dialect).first_line() {
                Ok((program, rest)) => {
                    outcome = self.program(&program, outcome)?;
                    text = rest;
                }
                Err(syntax::Error::Nesting) => return Err(LimitExceeded::Nesting),
                Err(syntax::Error::Unreadable(why)) => {
                    self.opaque(text, why);
                    break;
                }
            }
        }
        Ok(outcome)
    }

    /// Text that the same shell reads, as for `eval`.
    pub fn evaluate(&mut self, text: &str, state: State) -> Walked<Outcome> {
        self.spend(text.len())?;
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(LimitExceeded::Nesting);
        }
        let outcome = self.nested(|walker| walker.text(text, state));
        self.depth -= 1;
        outcome
    }

    fn program(&mut self, program: &Program, mut outcome: Outcome) -> Walked<Outcome> {
        for list in &program.complete_commands {
            outcome = self.list(list, outcome.either())?;
        }
        Ok(outcome)
    }

    /// Runs `walk` one level deeper, and undoes what it does to the context.
    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.recursion += 1;
        if self.recursion > MAX_RECURSION {
            return Err(LimitExceeded::Nesting);
        }
        let context = self.context.clone();
        let result = walk(self);
        self.context = context;
        self.recursion -= 1;
        result
    }

    pub fn spend(&mut self, amount: usize) -> Walked<()> {
        self.spent += amount;
        if self.spent > self.budget { Err(LimitExceeded::Unfolding) } else { Ok(()) }
    }

    pub fn opaque(&mut self, text: &str, why: &str) {
        self.spent += text.len();
        let (text, why) = (text.to_owned(), why.to_owned());
        self.steps.push(Step::Opaque { text, why });
    }

    pub fn any_shell(&self) -> bool {
        self.start.dialect == Dialect::Any
    }

    fn word(&mut self, token: &str) -> Rc<RawWord> {
        let mut words = self.words.get(token);
        let only = words.next().filter(|_| words.next().is_none());
        drop(words);
        only.unwrap_or_else(|| {
            self.opaque("(", "is not valid shell syntax");
            Rc::default()
        })
    }
}
