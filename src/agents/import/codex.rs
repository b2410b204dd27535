//! Codex's `.rules` files. They are Starlark programs; calls with literal arguments are read.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Import;
use crate::policy::{List, Pattern};

const MAX_ALTERNATIVES: usize = 1000;

/// A comment, a string, a name or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\w+|\S"#)
        .expect("the pattern is valid")
});

#[derive(Deserialize)]
struct PrefixRule {
    pattern: Vec<Element>,
    #[serde(default)]
    decision: Decision,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Element {
    Word(String),
    OneOf(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[default]
    Allow,
    Prompt,
    Forbidden,
}

pub fn is_rules_file(text: &str) -> bool {
    let mut tokens = tokens(text).peekable();
    tokens.peek() != Some(&"{") && tokens.any(|token| token == "prefix_rule")
}

pub fn read(text: &str, import: &mut Import) {
    import.source = "Codex's rules";
    for statement in statements(text) {
        match &statement[..] {
            ["prefix_rule", "(", arguments @ .., ")"]
                if let Some(rule) = literal_rule(arguments) =>
            {
                add(&rule, import)
            }
            ["host_executable", ..] => import.leave_out(
                shown(&statement),
                "an allow rule matches a program by its bare name only",
            ),
            _ => import.lose_restriction(
                shown(&statement),
                "only prefix_rule calls with literal arguments can be read",
            ),
        }
    }
    import.notes.push("Codex runs what a rule allows outside its sandbox. Here allowed code stays confined in auto mode.".to_owned());
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    TOKEN.find_iter(text).map(|token| token.as_str()).filter(|token| !token.starts_with('#'))
}

/// The tokens, cut after each outermost closing bracket.
fn statements(text: &str) -> Vec<Vec<&str>> {
    let (mut statements, mut depth) = (vec![Vec::new()], 0_usize);
    for token in tokens(text) {
        statements.last_mut().into_iter().for_each(|statement| statement.push(token));
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => {
                depth = depth.saturating_sub(1);
                statements.extend((depth == 0).then(Vec::new));
            }
            _ => {}
        }
    }
    statements.retain(|statement| !statement.is_empty());
    statements
}

/// With `:` for `=`, keyword arguments that are literals read as a JSON5 object.
fn literal_rule(arguments: &[&str]) -> Option<PrefixRule> {
    let keyword = if arguments.first() == Some(&"[") { "pattern:" } else { "" };
    let members: Vec<_> =
        arguments.iter().map(|&token| if token == "=" { ":" } else { token }).collect();
    jsonc_parser::parse_to_serde_value(
        &format!("{{{keyword}{}}}", members.join(" ")),
        &Default::default(),
    )
    .ok()
}

fn add(rule: &PrefixRule, import: &mut Import) {
    let list = match rule.decision {
        Decision::Allow => List::Allow,
        Decision::Prompt => List::Ask,
        Decision::Forbidden => List::Deny,
    };
    let mut prefixes: Vec<Vec<&str>> = vec![Vec::new()];
    for element in &rule.pattern {
        let choices = match element {
            Element::Word(word) => std::slice::from_ref(word),
            Element::OneOf(words) => words,
        };
        if prefixes.len() * choices.len() > MAX_ALTERNATIVES {
            return import.leave_out_rule(
                list,
                &prefixes[0].join(" "),
                "it has more than 1,000 alternatives",
            );
        }
        prefixes = prefixes
            .iter()
            .flat_map(|prefix| choices.iter().map(|word| [&prefix[..], &[word.as_str()]].concat()))
            .collect();
    }
    for prefix in prefixes {
        match &prefix[..] {
            [] => import.leave_out_rule(list, "prefix_rule", "its pattern is empty"),
            _ => import.add_rule(None, list, format!("{} *", Pattern::quote(prefix))),
        }
    }
}

fn shown(statement: &[&str]) -> String {
    statement
        .iter()
        .take(12)
        .copied()
        .chain((statement.len() > 12).then_some("…"))
        .collect::<Vec<_>>()
        .join(" ")
}
