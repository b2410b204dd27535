//! Reading and setting variables.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{Expanded, Walked, Walker};
use crate::shell::fields::{Chunk, concatenate};
use crate::shell::state::{ARGUMENTS, MAX_NAMES, State, Variable, is_set_by_shell};
use crate::shell::syntax::{Piece, RawAssignment, RawWord, split_subscript, starting_with};
use crate::shell::value::Value;
use crate::shell::{Assignment, Cwd, Invocation, Stdin, Step, Unknown, Word, braces, builtins};
use crate::text;

/// Values up to this many bytes cost next to nothing to compare.
const SMALL_VALUE: usize = 512;

/// What `declare` and its kin have said about names, anywhere in the text so far.
#[derive(Default)]
pub struct Attributes {
    /// An assignment may fail or store something else: read-only, or with its case changed.
    pub stubborn: FxHashSet<String>,
    /// What is assigned is evaluated as arithmetic.
    pub integer: FxHashSet<String>,
    /// The value is not followed.
    untracked: FxHashSet<String>,
}

impl Attributes {
    pub fn count(&self) -> usize {
        self.stubborn.len() + self.integer.len() + self.untracked.len()
    }
}

impl Variable {
    /// What the name alone expands to. Shells disagree on that for an array.
    pub fn first(&self) -> Value {
        match self {
            Variable::Scalar(value) => value.clone(),
            _ => self.any(),
        }
    }
}

/// In bash or in zsh.
fn is_integer_by_default(name: &str) -> bool {
    const NAMES: &str = "BASHPID COLUMNS EGID ERRNO EUID FUNCNEST GID HISTCMD HISTSIZE KEYTIMEOUT LINENO LINES \
        LISTMAX MAILCHECK OPTIND PPID RANDOM SAVEHIST SECONDS SHLVL SRANDOM TRY_BLOCK_ERROR \
        TRY_BLOCK_INTERRUPT UID ZLE_RPROMPT_INDENT";
    name.len() > 2 && NAMES.split(' ').any(|integer| integer == name)
}

pub fn folder_value(cwd: Option<&Cwd>) -> Value {
    match cwd {
        Some(Cwd::OneOf(folders)) => {
            let values = folders.iter().map(|folder| match text::from_os(folder) {
                path if path.contains(builtins::MADE_UP_FOLDER) => Value::unknown(),
                path => Value::known(&path),
            });
            values.reduce(|a, b| a.join(&b)).unwrap_or_else(Value::unknown)
        }
        _ => Value::unknown(),
    }
}

impl Walker<'_> {
    pub fn variable(&self, name: &str, state: &State) -> Rc<Variable> {
        let value = match name {
            _ if self.attributes.untracked.contains(name) => {
                Value::derived([&Value::inherited(Some(name))])
            }
            "PWD" => folder_value(Some(&state.cwd)),
            "OLDPWD" => folder_value(state.previous.as_ref()),
            _ => return state.get(name),
        };
        Rc::new(Variable::Scalar(value))
    }

    /// Plans as a print of these variables what may become one in a way that is not followed.
    pub(super) fn expose(&mut self, variables: &[String], state: &State) {
        if variables.is_empty() {
            return;
        }
        let source = variables.iter().flat_map(|name| ["$", name]).collect();
        self.steps.push(Step::Run(Invocation {
            words: vec![
                Word::Known("echo".to_owned()),
                Word::Unknown(Unknown { source, ..Unknown::default() }),
            ],
            assignments: Vec::new(),
            cwd: state.cwd.clone(),
            stdin: Stdin::Inherited,
            variables: variables.to_vec(),
            bookkeeping: false,
        }));
    }

    pub fn is_tracked(&self, name: &str) -> bool {
        !self.attributes.untracked.contains(name)
    }

    /// Sets a variable, as a step of the plan.
    pub fn assign(&mut self, name: &str, variable: Variable, state: &mut State) -> Walked<()> {
        let value = variable.first();
        self.spend(4 + name.len() + value.size() + state.variables.len() / 64)?;
        self.check_assignment(name, &value, state)?;
        // Under a plain name, a secret could reach any program that prints a variable.
        if value.variables().iter().any(|held| text::is_secret_name(held))
            && !text::is_secret_name(name)
        {
            self.expose(value.variables(), state);
        }
        let value = match value.into() {
            Word::Unknown(unknown) if unknown.source.is_empty() => {
                Word::Unknown(Unknown { source: "…".to_owned(), ..unknown })
            }
            word => word,
        };
        self.steps.push(Step::Assign(Assignment { name: name.to_owned(), value }));
        let old = state.get(name);
        let variable = match (variable, &*old) {
            _ if self.attributes.stubborn.contains(name) => {
                Variable::Scalar(Value::derived([&old.any()]))
            }
            (new, _) if is_integer_by_default(name) || self.attributes.integer.contains(name) => {
                // The attribute may belong to another path, or to a local variable.
                new.join(&Variable::Scalar(Value::number()))
            }
            (new @ Variable::Scalar(_), Variable::List(_)) => new.join(&old),
            (Variable::Scalar(_) | Variable::List(_), Variable::Table) => Variable::Table,
            (new, _) => new,
        };
        self.store(name, variable, state);
        Ok(())
    }

    pub fn store(&mut self, name: &str, variable: Variable, state: &mut State) {
        let size = variable.size();
        self.bulk += if size > SMALL_VALUE { size } else { 0 };
        let is_full = state.variables.len() >= MAX_NAMES && !state.variables.contains_key(name);
        if is_full && name != ARGUMENTS || matches!(name, "PWD" | "OLDPWD") {
            self.attributes.untracked.insert(name.to_owned());
        } else if !is_set_by_shell(name) {
            state.set(name, variable);
        }
    }

    /// Some variables make the shell run or evaluate their value.
    pub(super) fn check_assignment(
        &mut self,
        name: &str,
        value: &Value,
        state: &mut State,
    ) -> Walked<()> {
        let is_plain = |text: &str| !text.contains(['$', '`', '\\']);
        match name {
            "PS4" if value.text().is_some_and(is_plain) => {}
            "PS4" | "BASH_ALIASES" | "BASH_CMDS" | "BASH_ARGV0" | "GLOBIGNORE"
            | "POSIXLY_CORRECT" | "DIRSTACK" | "NULLCMD" | "READNULLCMD" | "argv" | "dirstack" => {
                self.opaque(name, "changes how the shell reads later commands");
            }
            _ if is_integer_by_default(name) || self.attributes.integer.contains(name) => {
                // Evaluating it can assign to the same variable again.
                self.nested(|walker| walker.evaluate_number(value, name, state))?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn assign_word(
        &mut self,
        assignment: &RawAssignment,
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        let variable = match self.assigned_value(assignment, source, state)? {
            Variable::Scalar(value) => {
                Variable::Scalar(self.labelled(value, written_value(source))?)
            }
            array => array,
        };
        self.assign(&assignment.name, variable, state)
    }

    /// What the variable holds after the assignment.
    pub(super) fn assigned_value(
        &mut self,
        assignment: &RawAssignment,
        source: &str,
        state: &mut State,
    ) -> Walked<Variable> {
        let name = assignment.name.as_str();
        let is_array = assignment.subscript.is_some()
            || matches!(assignment.value.as_slice(), [Piece::Array(_)]);
        // In zsh these arrays are the shell's own tables.
        let is_zsh_table = matches!(
            name,
            "functions" | "aliases" | "galiases" | "saliases" | "commands" | "options" | "mapfile"
        );
        if is_array && is_zsh_table && self.any_shell() {
            self.opaque(source, "changes how zsh reads later commands");
        }
        let new = match assignment.value.as_slice() {
            [Piece::Array(elements)] => self.array(name, elements, state)?,
            pieces => Variable::Scalar(concatenate(&self.chunks(pieces, true, state)?)),
        };
        let old = self.variable(name, state);
        if let Some(subscript) = &assignment.subscript {
            self.subscript(&old, subscript, source, state)?;
            return Ok(Variable::List(vec![new.any().join(&old.any()).several()]));
        }
        if !assignment.append {
            return Ok(new);
        }
        let appended = append(&old, new);
        match &appended {
            Variable::List(list) => {
                self.spend(list.iter().map(|value| 1 + value.size() / 16).sum())?
            }
            // Dash takes the word for a program that it does not find.
            _ if self.any_shell() => return Ok(appended.join(&old)),
            _ => {}
        }
        Ok(appended)
    }

    fn array(&mut self, name: &str, elements: &[RawWord], state: &mut State) -> Walked<Variable> {
        let mut list = Vec::new();
        let mut ordered = true;
        for element in elements {
            let inside = element.head().strip_prefix('[');
            match inside
                .and_then(|inside| split_subscript(&starting_with(inside, &element.pieces[1..])))
            {
                Some((subscript, _, value)) => {
                    self.subscript(&state.get(name), &subscript, element.source(), state)?;
                    list.push(self.string(&value, state)?);
                    ordered = false;
                }
                None => drop(self.arguments(element, state, &mut list)?),
            }
        }
        let list = Variable::List(list);
        Ok(if ordered { list } else { Variable::List(vec![list.any().several()]) })
    }

    /// An operand of `export` and its kin that has the shape of an assignment is not split.
    pub(super) fn declared_operand(
        &mut self,
        assignment: &RawAssignment,
        source: &str,
        command: &mut Expanded,
        state: &mut State,
    ) -> Walked<()> {
        let name = &assignment.name;
        if braces::may_expand(&assignment.value) {
            self.opaque(source, "has braces that only bash expands here");
        }
        let (letters, _) = builtins::options(&command.words[1..]);
        self.spend(letters.len())?;

        if letters.contains('A') {
            self.store(name, Variable::Table, state);
        }
        let operand = match self.assigned_value(assignment, source, state)? {
            Variable::Scalar(value) => {
                concatenate(&[Chunk::Bare(format!("{name}=")), Chunk::Quoted(value)])
            }
            array => {
                command.arrays.push((name.clone(), array));
                Value::known(name)
            }
        };
        command.words.push(self.labelled(operand, source)?);
        Ok(())
    }
}

pub fn written_value(assignment: &str) -> &str {
    assignment.split_once('=').map_or(assignment, |(_, value)| value)
}

pub fn append(old: &Variable, new: Variable) -> Variable {
    match (old, new) {
        (Variable::Scalar(old), Variable::Scalar(new)) => {
            Variable::Scalar(concatenate(&[Chunk::Quoted(old.clone()), Chunk::Quoted(new)]))
        }
        (Variable::List(old), Variable::List(new)) => Variable::List([old.clone(), new].concat()),
        (old, new) => Variable::List(vec![Value::derived([&old.any(), &new.any()]).several()]),
    }
}
