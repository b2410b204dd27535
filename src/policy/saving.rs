//! The rules that `allow-always` offers: the narrowest that still spare the next question.

use super::decision::is_inside;
use super::file::RuleSpec;
use super::rules::{is_impostor, known, program_file, redirection};
use super::{Decision, List, Pattern, Policy};
use crate::catalog::{Analysis, Class, Effect, Kind, Part};
use crate::text;

const MAX_RULES: usize = 8;

/// Rules that together let this command run unasked. Empty where no such rules are offered.
pub fn rules_to_save(policy: &Policy, analysis: &Analysis, decision: &Decision) -> Vec<RuleSpec> {
    let has_ask_rule =
        decision.rulings.iter().any(|ruling| matches!(ruling.rule, Some((List::Ask, ..))));
    if policy.always_ask.is_some() || has_ask_rule || decision.class == Class::Danger {
        return Vec::new();
    }
    let parts = &analysis.parts;
    let mut rules: Vec<RuleSpec> = Vec::new();
    let mut wrapper: Option<&Part> = None;
    for (index, (part, ruling)) in parts.iter().zip(&decision.rulings).enumerate() {
        let is_named_by_wrapper = wrapper.is_some_and(|wrapper| is_inside(part, wrapper));
        if ruling.verdict.runs() || part.script_of.is_some() || is_named_by_wrapper {
            continue;
        }
        let class_of_script = parts
            .iter()
            .filter(|inner| inner.script_of == Some(index))
            .map(|inner| inner.class)
            .max();
        let inner = parts[index + 1..].iter().take_while(|inner| is_inside(inner, part)).last();
        wrapper = inner.map(|_| part);
        let up_to = [Some(part.class), class_of_script, inner.map(|inner| inner.class)]
            .into_iter()
            .flatten()
            .max();
        // A rule that is already there did not help, so a second one would not either.
        let pattern = pattern_for(part, inner)
            .filter(|pattern| ruling.rule.is_none() && is_fit_to_save(pattern));
        let Some(pattern) = pattern else {
            return Vec::new();
        };
        let rule = RuleSpec { pattern, up_to, expires: None };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        if rules.len() > MAX_RULES {
            return Vec::new();
        }
    }
    rules
}

fn is_fit_to_save(pattern: &str) -> bool {
    Pattern::parse(pattern).is_ok()
        && text::mask_tokens(pattern) == pattern
        && text::visible_line(pattern) == pattern
}

/// `inner` is the program that a wrapper ends with, where the wrapper is a miss in itself.
fn pattern_for(part: &Part, inner: Option<&Part>) -> Option<String> {
    let is_open_door =
        |part: &Part| part.traits.inline_code || part.traits.opens_session || is_shell(part);
    let length = match (part.kind, inner) {
        _ if is_open_door(part) || inner.is_some_and(is_open_door) => return None,
        (Kind::Redirection, _) => {
            return Some(Pattern::quote(redirection(part)?.iter().map(|word| word.as_ref())));
        }
        (Kind::Invocation, _) => telling_words(part),
        (Kind::Wrapper, Some(inner)) => {
            telling_words(inner).map(|length| part.words.len() - inner.words.len() + length)
        }
        _ => return None,
    };
    let words = part.words.iter().take(length.unwrap_or(usize::MAX)).map(known);
    let mut words = words.collect::<Option<Vec<_>>>()?;
    let file = program_file(part).filter(|_| is_impostor(part)).map(text::from_os);
    // A link in the workspace could come to mean anything.
    if file.as_ref().is_some_and(|file| !file.ends_with(&format!("/{}", words[0]))) {
        return None;
    }
    words[0] = file.as_deref().unwrap_or(words[0]);
    Some(Pattern::quote(words) + if length.is_some() { " *" } else { "" })
}

/// How many leading words say what the command is. `None` where every word matters.
fn telling_words(part: &Part) -> Option<usize> {
    let is_option = |index: usize| part.words[index].as_written().starts_with('-');
    let entry: Vec<&str> = part.entry.as_deref().unwrap_or_default().split(' ').collect();
    let subcommand = entry.last().filter(|_| entry.len() > 1);
    let after_entry = subcommand
        .and_then(|last| part.words.iter().position(|word| word.as_written() == *last))
        .map_or(1, |index| index + 1);
    let after_first_operand =
        (after_entry..part.words.len()).find(|&index| !is_option(index)).map(|index| index + 1);
    let changes_files =
        part.effects.iter().any(|effect| matches!(effect, Effect::Write(_) | Effect::Delete(_)));
    match part.class {
        Class::Read | Class::Work => Some(after_entry),
        // The operand of an interpreter or a task runner names what runs.
        Class::Code
            if subcommand.is_none_or(|name| ["run", "exec", "run-script", "-m"].contains(name)) =>
        {
            after_first_operand.or(part.words[0].as_written().contains('/').then_some(1))
        }
        Class::Code => Some(after_entry),
        _ if changes_files || subcommand.is_none() => None,
        _ => (after_entry..part.words.len()).find(|&index| is_option(index)),
    }
}

fn is_shell(part: &Part) -> bool {
    part.words.first().is_some_and(|program| super::is_shell_name(program.as_written()))
}
