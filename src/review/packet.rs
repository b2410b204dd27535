//! All that a model is told about a command. It is a plain value, so another host can review it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::catalog::Class;
use crate::text::visible;

/// Its text is already masked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Packet {
    pub command: String,
    pub cwd: String,
    pub workspace: Option<String>,
    pub host: String,
    pub class: Class,
    pub why_held: String,
    /// The parts that are more than reads.
    pub steps: Vec<Step>,
    pub scripts: Vec<Script>,
    pub environment_names: Vec<String>,
    /// Those that differ from the agent's own.
    pub changed_environment_names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub argv: Vec<String>,
    pub class: Class,
    pub why: String,
    pub effects: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub path: String,
    /// The whole text, or none.
    pub text: Option<String>,
}

impl Packet {
    /// One JSON object, out of which no text can break, with hidden characters spelled out.
    pub(super) fn to_message(&self) -> String {
        let mut value = json!(self);
        each_string(&mut value, &mut |text| {
            if let Cow::Owned(shown) = visible(text) {
                *text = shown;
            }
        });
        value.to_string()
    }

    /// Every string in it, and each step's words as one.
    pub(super) fn texts(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.steps.iter().map(|step| step.argv.join(" ")).collect();
        each_string(&mut json!(self), &mut |text| texts.push(std::mem::take(text)));
        texts
    }
}

fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, visit)),
        _ => {}
    }
}
