//! What is known about one string.

use super::{Unknown, Word};
use crate::text::is_secret_name;

/// How many names of environment variables one value keeps.
const MAX_HELD: usize = 16;
/// How many characters of a common start are kept where two values meet.
const MAX_PREFIX: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Known(String),
    /// In a list, the matches of a pattern. In a variable, one of them.
    Glob(String),
    Hole(Box<Hole>),
}

/// A string that is known in part, or not at all.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hole {
    pub word: Unknown,
    /// A number, or a value from the environment. Arithmetic on anything else can run a command:
    /// bash evaluates the subscript in a value such as `a[$(cmd)]`.
    pub inert: bool,
    /// A number that may be missing, as `$RANDOM` is in dash.
    pub optional: bool,
    /// The environment variables that it may hold.
    pub variables: Vec<String>,
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Hole {
    /// Forgets all but how the string starts.
    pub fn blur(&mut self) {
        self.word.suffix.clear();
        self.word.producer = None;
        self.word.numeric = false;
    }

    pub fn hold(&mut self, variables: &[String]) {
        for name in variables {
            // Past the first limit, only names that sound like secrets are added.
            let held = self.variables.len();
            let has_room = held < MAX_HELD || held < 2 * MAX_HELD && is_secret_name(name);
            if has_room && !self.variables.contains(name) {
                self.variables.push(name.clone());
            }
        }
    }
}

impl From<Hole> for Value {
    fn from(hole: Hole) -> Value {
        Value::Hole(Box::new(hole))
    }
}

impl From<&Word> for Value {
    fn from(word: &Word) -> Value {
        match word {
            Word::Known(text) => Value::known(text),
            Word::Glob(pattern) => Value::Glob(pattern.clone()),
            Word::Unknown(unknown) => {
                let mut hole = Hole { word: unknown.clone(), optional: true, ..Hole::default() };
                // Its producer is a step of another plan.
                if !unknown.numeric {
                    hole.blur();
                }
                hole.into()
            }
        }
    }
}

impl From<Value> for Word {
    fn from(value: Value) -> Word {
        match value {
            Value::Known(text) => Word::Known(text),
            Value::Glob(pattern) => Word::Glob(pattern),
            Value::Hole(hole) => Word::Unknown(hole.word),
        }
    }
}

impl Value {
    pub const EMPTY: Value = Value::Known(String::new());

    pub fn known(text: &str) -> Value {
        Value::Known(text.to_owned())
    }

    pub fn unknown() -> Value {
        Hole::default().into()
    }

    pub fn number() -> Value {
        let word = Unknown { numeric: true, ..Unknown::default() };
        Hole { word, inert: true, ..Hole::default() }.into()
    }

    pub fn optional_number() -> Value {
        let word = Unknown { numeric: true, ..Unknown::default() };
        Hole { word, inert: true, optional: true, variables: Vec::new() }.into()
    }

    fn is_optional(&self) -> bool {
        matches!(self, Value::Hole(hole) if hole.optional)
    }

    /// A value that the text did not make, from the environment if it has a name there.
    pub fn inherited(name: Option<&str>) -> Value {
        let variables = name.map(str::to_owned).into_iter().collect();
        Hole { inert: true, variables, ..Hole::default() }.into()
    }

    /// Something unknown that is made from `sources`.
    pub fn derived<'a>(sources: impl IntoIterator<Item = &'a Value>) -> Value {
        let mut hole = Hole::default();
        for source in sources {
            hole.hold(source.variables());
        }
        hole.into()
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Value::Known(text) => Some(text),
            _ => None,
        }
    }

    pub fn variables(&self) -> &[String] {
        match self {
            Value::Hole(hole) => &hole.variables,
            _ => &[],
        }
    }

    /// What the value is certain to start with.
    pub fn prefix(&self) -> &str {
        match self {
            Value::Known(text) => text,
            Value::Glob(pattern) => pattern.split(['*', '?', '[', '\\']).next().unwrap_or(""),
            Value::Hole(hole) => &hole.word.prefix,
        }
    }

    /// The value without the first `length` bytes of its prefix.
    pub fn after(&self, length: usize) -> Value {
        let mut rest = self.clone();
        match &mut rest {
            Value::Known(text) | Value::Glob(text) => text.drain(..length),
            Value::Hole(hole) => {
                if let Some(source) = hole.word.source.strip_prefix(&hole.word.prefix[..length]) {
                    hole.word.source = source.to_owned();
                }
                hole.word.prefix.drain(..length)
            }
        };
        rest
    }

    /// Roughly the bytes that it takes to hold.
    pub fn size(&self) -> usize {
        match self {
            Value::Known(text) | Value::Glob(text) => text.len(),
            Value::Hole(hole) => {
                let names: usize = hole.variables.iter().map(|name| name.len() + 1).sum();
                hole.word.prefix.len() + hole.word.suffix.len() + names
            }
        }
    }

    pub fn is_number(&self) -> bool {
        match self {
            Value::Known(text) => !text.is_empty() && is_digits(text),
            Value::Glob(_) => false,
            Value::Hole(hole) => {
                hole.word.numeric && is_digits(&hole.word.prefix) && is_digits(&hole.word.suffix)
            }
        }
    }

    pub fn is_inert(&self) -> bool {
        match self {
            Value::Known(text) => is_digits(text.strip_prefix('-').unwrap_or(text)),
            Value::Glob(_) => false,
            Value::Hole(hole) => hole.inert || self.is_number(),
        }
    }

    /// Whether, as an element of a list, it may be no word or several.
    pub fn splits(&self) -> bool {
        match self {
            Value::Known(_) => false,
            Value::Glob(_) => true,
            Value::Hole(hole) => hole.word.splits,
        }
    }

    /// Any number of words that are like this one.
    pub fn several(self) -> Value {
        let mut hole = match self {
            Value::Hole(hole) => *hole,
            other => Hole { inert: other.is_inert(), ..Hole::default() },
        };
        hole.word.splits = true;
        hole.into()
    }

    /// One of the words that this element of a list becomes.
    pub fn one(&self) -> Value {
        match self {
            Value::Hole(hole) if hole.word.splits => {
                let mut hole = hole.clone();
                hole.word.splits = false;
                if !(hole.word.prefix.is_empty() && hole.word.suffix.is_empty()) {
                    hole.word.prefix.clear();
                    hole.blur();
                }
                Value::Hole(hole)
            }
            other => other.clone(),
        }
    }

    /// What holds of a string that is one of the two.
    pub fn join(&self, other: &Value) -> Value {
        if self == other {
            return self.clone();
        }
        if self.is_number() && other.is_number() {
            let optional = self.is_optional() || other.is_optional();
            return if optional { Value::optional_number() } else { Value::number() };
        }
        let pairs = self.prefix().chars().zip(other.prefix().chars()).take(MAX_PREFIX);
        let prefix = pairs.map_while(|(a, b)| (a == b).then_some(a)).collect();
        let word = Unknown { prefix, ..Unknown::default() };
        let mut hole = Hole { word, inert: self.is_inert() && other.is_inert(), ..Hole::default() };
        hole.hold(self.variables());
        hole.hold(other.variables());
        hole.into()
    }
}

/// What holds of any one word of a list. `None` if it has none.
pub fn any_of(list: &[Value]) -> Option<Value> {
    list.iter().map(Value::one).reduce(|a, b| a.join(&b))
}
