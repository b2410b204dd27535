//! `[[ ... ]]`

use super::{Walked, Walker};
use crate::shell::state::State;
use crate::shell::syntax::{TestItem, is_name};
use crate::shell::value::Value;
use crate::shell::{Access, Invocation, Stdin, Step, Word};

const NUMERIC_OPERATORS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

enum Item {
    Operand(Value),
    Operator(&'static str),
}

impl Walker<'_> {
    pub(super) fn test(&mut self, raw: &[TestItem], source: &str, state: &mut State) -> Walked<()> {
        let mut items = Vec::new();
        for item in raw {
            items.push(match item {
                TestItem::Operator(operator) => Item::Operator(operator),
                TestItem::Word(word) => {
                    let value =
                        self.perhaps(state, |walker, state| walker.string(&word.pieces, state))?;
                    Item::Operand(self.labelled(value, word.source())?)
                }
            });
        }
        let operand = |index: usize| match items.get(index) {
            Some(Item::Operand(value)) => Some(value),
            _ => None,
        };
        for (index, item) in raw.iter().enumerate() {
            let TestItem::Word(word) = item else { continue };
            match word.plain() {
                Some(operator) if NUMERIC_OPERATORS.contains(&operator) => {
                    for side in [index.wrapping_sub(1), index + 1]
                        .into_iter()
                        .filter_map(operand)
                    {
                        self.perhaps(state, |walker, state| {
                            walker.evaluate_number(side, source, state)
                        })?;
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
        self.push_test(vec![Word::Known("[[".to_owned())], true, state);
        if self.any_shell() {
            self.test_in_dash(&items, state);
        }
        Ok(())
    }

    /// To dash, `[[` is a program that it does not find, and the operators are its own.
    fn test_in_dash(&mut self, items: &[Item], state: &State) {
        // A parenthesis after a word is a syntax error, and then nothing runs.
        let mut pairs = items.windows(2);
        let opens = |item: &Item| matches!(item, Item::Operator("("));
        if items.first().is_some_and(opens)
            || pairs.any(|pair| matches!(pair[0], Item::Operand(_)) && opens(&pair[1]))
        {
            return;
        }
        let mut commands = vec![Vec::new()];
        let (mut runs, mut access) = (false, None);
        for item in items {
            match item {
                Item::Operator("<") => access = Some(Access::Read),
                Item::Operator(">") => access = Some(Access::Truncate),
                Item::Operator(operator) => {
                    runs |= matches!(*operator, "||" | "|" | "\n");
                    commands.push(Vec::new());
                }
                Item::Operand(value) => match (access.take(), commands.last_mut()) {
                    (Some(access), _) => self.push_redirection(access, value.clone().into(), state),
                    (None, Some(words))
                        if runs && !(words.is_empty() && value.text() == Some("!")) =>
                    {
                        words.push(Word::from(value.clone()));
                    }
                    (None, _) => {}
                },
            }
        }
        // No program has a name such as `-f`.
        let is_option = |word: &Word| matches!(word, Word::Known(text) if text.len() == 2 && text.starts_with('-'));
        for words in commands {
            if words.first().is_some_and(|program| !is_option(program)) {
                self.push_test(words, false, state);
            }
        }
    }

    fn push_test(&mut self, words: Vec<Word>, bookkeeping: bool, state: &State) {
        self.steps.push(Step::Run(Invocation {
            words,
            assignments: Vec::new(),
            cwd: state.cwd.clone(),
            stdin: Stdin::Pipe(None),
            variables: Vec::new(),
            bookkeeping,
        }));
    }
}
