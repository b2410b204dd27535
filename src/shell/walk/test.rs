//! `[[ ... ]]`

use super::{Walked, Walker};
use crate::shell::state::State;
use crate::shell::syntax::{TestItem, is_name};
use crate::shell::{Invocation, Stdin, Step, Word};

const NUMERIC_OPERATORS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Walker<'_> {
    pub(super) fn test(
        &mut self,
        items: &[TestItem],
        source: &str,
        state: &mut State,
    ) -> Walked<()> {
        self.spend(items.len() + source.len() / 16)?;
        if let Some(text) = as_dash_reads(items).filter(|_| self.any_shell()) {
            *state =
                self.tested(|walker| walker.evaluate(&text, state.clone()))?.either().join(state);
        }
        let mut values = Vec::new();
        for item in items {
            values.push(match item {
                TestItem::Operator(_) => None,
                TestItem::Word(word) => {
                    Some(self.perhaps(state, |walker, state| walker.string(&word.pieces, state))?)
                }
            });
        }
        let operand = |index: usize| values.get(index)?.as_ref();
        for (index, item) in items.iter().enumerate() {
            let TestItem::Word(word) = item else { continue };
            match word.plain() {
                Some(operator) if NUMERIC_OPERATORS.contains(&operator) => {
                    for side in [index.wrapping_sub(1), index + 1].into_iter().filter_map(operand) {
                        self.perhaps(state, |walker, state| {
                            walker.evaluate_number(side, source, state)
                        })?;
                    }
                }
                Some("-t") => {
                    if let Some(descriptor) = operand(index + 1) {
                        self.evaluate_number(descriptor, source, state)?;
                    }
                }
                Some("-v")
                    if operand(index + 1).is_some_and(|name| !name.text().is_some_and(is_name)) =>
                {
                    self.opaque(
                        source,
                        "tests a variable whose name is not known, which can run a command",
                    );
                }
                _ => {}
            }
        }
        self.steps.push(Step::Run(Invocation {
            words: vec![Word::Known("[[".to_owned())],
            assignments: Vec::new(),
            cwd: state.cwd.clone(),
            stdin: Stdin::Inherited,
            variables: Vec::new(),
            bookkeeping: true,
        }));
        Ok(())
    }
}

/// To dash, `[[` is a program that it does not find, and the operators are its own. This is the
/// text that it runs then, with `:` before each command that it does not reach or find.
fn as_dash_reads(items: &[TestItem]) -> Option<String> {
    let mut text = ":".to_owned();
    let (mut matters, mut runs, mut starts_command) = (false, false, false);
    for item in items {
        let part = match item {
            // After a word, this is a syntax error, and nothing runs.
            TestItem::Operator("(") if !starts_command => return None,
            TestItem::Operator(operator) => {
                runs |= matches!(*operator, "||" | "|" | "\n");
                matters |= matches!(*operator, "<" | ">");
                starts_command = !matches!(*operator, "<" | ">");
                operator
            }
            TestItem::Word(word) if starts_command && word.plain() == Some("!") => continue,
            TestItem::Word(word) => {
                if std::mem::take(&mut starts_command) {
                    let is_option =
                        word.plain().is_some_and(|text| text.len() == 2 && text.starts_with('-'));
                    if runs && !is_option { matters = true } else { text.push_str(" :") }
                }
                word.source()
            }
        };
        text.extend([" ", part]);
    }
    let ends_with_group = matches!(items.last(), Some(TestItem::Operator(")")));
    (matters && !ends_with_group).then(|| text + if starts_command { " :" } else { " ]]" })
}
