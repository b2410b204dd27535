//! What is certain at one point of the text, whichever path led there.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use brush_parser::ast::FunctionBody;

use super::value::{Value, any_of};
use super::{Cwd, Start};
use crate::text;

/// More possible folders than this count as an unknown one.
const MAX_FOLDERS: usize = 32;
/// The most variables, and the most functions, that are followed. Each branch copies them.
pub const MAX_NAMES: usize = 256;
/// The name under which `$1`, `$2` and so on are kept.
pub const ARGUMENTS: &str = "@";

#[derive(Clone, PartialEq)]
pub struct State {
    pub cwd: Cwd,
    /// Where `cd -` leads.
    pub previous: Option<Cwd>,
    /// Where `popd` leads, as far as that is known. The last is the first.
    pub pushed: Vec<Cwd>,
    pub variables: Rc<BTreeMap<Rc<str>, Rc<Variable>>>,
    pub functions: Rc<BTreeMap<Rc<str>, Binding>>,
    /// `set -e` is on.
    pub exits_on_error: bool,
    /// False after `exit` and the like. Such text is still planned, but its state counts for nothing.
    pub reachable: bool,
    /// No outer text has had the chance to put something in the environment.
    pub outermost: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Variable {
    Scalar(Value),
    List(Vec<Value>),
    /// An associative array, whose subscripts are not arithmetic.
    Table,
}

/// What a name may call.
#[derive(Clone, Default, PartialEq)]
pub struct Binding {
    pub functions: Vec<Function>,
    /// False if it may also be no function.
    pub certain: bool,
}

/// Two are equal if they come from the same place in the text.
#[derive(Clone)]
pub struct Function {
    /// The token of its name.
    pub id: Rc<str>,
    pub body: Rc<FunctionBody>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.id == other.id
    }
}

/// The states after a command, by its exit status.
#[derive(Clone)]
pub struct Outcome {
    pub succeeded: State,
    pub failed: State,
}

impl From<State> for Outcome {
    fn from(state: State) -> Outcome {
        Outcome { succeeded: state.clone(), failed: state }
    }
}

impl Outcome {
    pub fn either(self) -> State {
        self.succeeded.join(&self.failed)
    }

    pub fn join(self, other: &Outcome) -> Outcome {
        Outcome {
            succeeded: self.succeeded.join(&other.succeeded),
            failed: self.failed.join(&other.failed),
        }
    }

    pub fn negated(self) -> Outcome {
        Outcome { succeeded: self.failed, failed: self.succeeded }
    }
}

impl Variable {
    /// What holds of any one of its values, or of a subscript that it lacks.
    pub fn any(&self) -> Value {
        match self {
            Variable::Scalar(value) => value.join(&Value::EMPTY),
            Variable::List(list) => {
                any_of(list).map_or(Value::EMPTY, |any| any.join(&Value::EMPTY))
            }
            Variable::Table => Value::unknown(),
        }
    }

    /// Roughly the bytes that it takes to hold.
    pub fn size(&self) -> usize {
        match self {
            Variable::Scalar(value) => value.size(),
            Variable::List(list) => list.iter().map(|value| 64 + value.size()).sum(),
            Variable::Table => 0,
        }
    }

    pub fn join(&self, other: &Variable) -> Variable {
        match (self, other) {
            _ if self == other => self.clone(),
            (Variable::Scalar(a), Variable::Scalar(b)) => Variable::Scalar(a.join(b)),
            _ => Variable::List(vec![self.any().join(&other.any()).several()]),
        }
    }

    /// The value of a variable that the text has not set.
    pub fn initial(name: &str, outermost: bool) -> Variable {
        Variable::Scalar(match name {
            "?" | "$" | "PPID" => Value::number(),
            "!" | "RANDOM" | "SRANDOM" | "SECONDS" | "LINENO" | "UID" | "EUID" | "BASHPID"
            | "EPOCHSECONDS" | "OPTIND" | "SHLVL" => Value::optional_number(),
            "PIPESTATUS" | "pipestatus" => return Variable::List(vec![Value::number().several()]),
            ARGUMENTS if outermost => {
                return Variable::List(vec![Value::inherited(None).several()]);
            }
            ARGUMENTS => return Variable::List(vec![Value::unknown().several()]),
            "IFS" => Value::known(" \t\n"),
            "0" | "-" => Value::inherited(None),
            "PWD" | "OLDPWD" => Value::unknown(),
            _ if is_set_by_shell(name) => Value::unknown(),
            _ if outermost => Value::inherited(Some(name)),
            _ => Value::derived([&Value::inherited(Some(name))]),
        })
    }
}

/// Whether the shell itself fills the variable, possibly with text from the command.
pub fn is_set_by_shell(name: &str) -> bool {
    name.starts_with("BASH_")
        || name.starts_with("ZSH_")
        || matches!(name, "_" | "FUNCNAME" | "DIRSTACK" | "MATCH" | "match" | "argv" | "funcstack")
}

impl Cwd {
    pub(super) fn of(mut folders: Vec<std::path::PathBuf>) -> Cwd {
        folders.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        folders.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        match folders.len() {
            1..=MAX_FOLDERS => Cwd::OneOf(folders.into()),
            _ => Cwd::Unknown,
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Cwd::OneOf(folders) => folders.iter().map(|folder| folder.as_os_str().len()).sum(),
            Cwd::Unknown => 0,
        }
    }

    pub(super) fn join(&self, other: &Cwd) -> Cwd {
        match (self, other) {
            (Cwd::OneOf(a), Cwd::OneOf(b)) if Arc::ptr_eq(a, b) => self.clone(),
            (Cwd::OneOf(a), Cwd::OneOf(b)) => Cwd::of([&**a, &**b].concat()),
            _ => Cwd::Unknown,
        }
    }
}

impl State {
    pub fn new(start: &Start) -> State {
        let mut state = State {
            cwd: start.cwd.clone(),
            previous: None,
            pushed: Vec::new(),
            variables: Rc::default(),
            functions: Rc::default(),
            exits_on_error: false,
            reachable: true,
            outermost: start.depth == 0,
        };
        state.set("HOME", Variable::Scalar(Value::known(&text::from_os(start.home))));
        for (name, value) in start.variables {
            state.set(name, Variable::Scalar(Value::known(value)));
        }
        if let [name, arguments @ ..] = start.arguments {
            let list: Vec<Value> = arguments.iter().map(Value::from).collect();
            let name = Value::from(name);
            // The further words of a `$0` that splits become `$1` and so on.
            let spilled = name.splits().then(|| name.one().several());
            state.set(ARGUMENTS, Variable::List(spilled.into_iter().chain(list).collect()));
            state.set("0", Variable::Scalar(name.one()));
        }
        state
    }

    pub fn get(&self, name: &str) -> Rc<Variable> {
        self.variables
            .get(name)
            .cloned()
            .unwrap_or_else(|| Rc::new(Variable::initial(name, self.outermost)))
    }

    pub fn set(&mut self, name: &str, variable: Variable) {
        Rc::make_mut(&mut self.variables).insert(name.into(), Rc::new(variable));
    }

    pub fn unreachable(mut self) -> State {
        self.reachable = false;
        self
    }

    pub fn join(mut self, other: &State) -> State {
        if self.reachable != other.reachable {
            return if self.reachable { self } else { other.clone() };
        }
        self.cwd = self.cwd.join(&other.cwd);
        self.previous = self.previous.zip(other.previous.as_ref()).map(|(a, b)| a.join(b));
        if self.pushed != other.pushed {
            self.pushed.clear();
        }
        self.exits_on_error &= other.exits_on_error;
        if !Rc::ptr_eq(&self.variables, &other.variables) {
            self.join_variables(other);
        }
        if !Rc::ptr_eq(&self.functions, &other.functions) {
            self.join_functions(other);
        }
        self
    }

    fn join_variables(&mut self, other: &State) {
        // Most are the same on both sides, which shows by walking the two in step.
        let mut differing = Vec::new();
        let mut theirs = other.variables.iter().peekable();
        for (name, ours) in self.variables.iter() {
            let precedes = |(their_name, _): &(&Rc<str>, _)| {
                !Rc::ptr_eq(their_name, name) && *their_name < name
            };
            while let Some((only_theirs, _)) = theirs.next_if(precedes) {
                differing.push(only_theirs.clone());
            }
            let same_name = theirs
                .next_if(|(their_name, _)| Rc::ptr_eq(their_name, name) || *their_name == name);
            if !same_name.is_some_and(|(_, variable)| Rc::ptr_eq(ours, variable)) {
                differing.push(name.clone());
            }
        }
        differing.extend(theirs.map(|(name, _)| name.clone()));
        for name in differing {
            let (ours, theirs) = (self.get(&name), other.get(&name));
            let joined = ours.join(&theirs);
            let joined = if joined == *theirs { theirs } else { Rc::new(joined) };
            Rc::make_mut(&mut self.variables).insert(name, joined);
        }
    }

    fn join_functions(&mut self, other: &State) {
        let ours = Rc::make_mut(&mut self.functions);
        for (name, binding) in ours.iter_mut() {
            binding.certain &= other.functions.get(name).is_some_and(|theirs| theirs.certain);
        }
        for (name, theirs) in other.functions.iter() {
            let binding = ours.entry(name.clone()).or_default();
            for function in &theirs.functions {
                if !binding.functions.contains(function) {
                    binding.functions.push(function.clone());
                }
            }
        }
    }
}
