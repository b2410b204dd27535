//! The words that answer a request. A button sends the same words that a person could type.

use crate::approval::Answer;

/// The least of an id that counts. With less, a late answer could fit a newer request.
pub const CODE_LENGTH: usize = 6;
pub const USAGE: &str =
    "Send /approve ID allow-once, allow-always or deny, with at least six characters of the id.";

pub struct Choice {
    pub answer: Answer,
    pub label: &'static str,
    pub word: &'static str,
    pub short_word: &'static str,
}

pub const CHOICES: [Choice; 3] = [
    Choice {
        answer: Answer::AllowOnce,
        label: "Allow once",
        word: "allow-once",
        short_word: "yes",
    },
    Choice {
        answer: Answer::AllowAlways { expires: None },
        label: "Always",
        word: "allow-always",
        short_word: "always",
    },
    Choice { answer: Answer::Deny, label: "Deny", word: "deny", short_word: "no" },
];

#[derive(Debug, PartialEq)]
pub enum Order {
    Answer {
        id: String,
        answer: Answer,
    },
    /// Meant for us, but not understood.
    Malformed,
}

/// `None` for talk that is not meant for us.
pub fn parse(text: &str) -> Option<Order> {
    let text = text.to_lowercase();
    // Phones end a sentence by themselves.
    let words: Vec<_> = text.trim_end().trim_end_matches('.').split_whitespace().collect();
    // In a group, Telegram adds the bot's name to a command.
    let is_command = |word: &str| word.split('@').next() == Some("/approve");
    match words[..] {
        [command, id, word] if is_command(command) => answer(id, word).or(Some(Order::Malformed)),
        [command, ..] if is_command(command) => Some(Order::Malformed),
        ["approve", id, word] | [word, id] => answer(id, word),
        _ => None,
    }
}

fn answer(id: &str, word: &str) -> Option<Order> {
    let choice = CHOICES.iter().find(|choice| [choice.word, choice.short_word].contains(&word))?;
    let is_id =
        (CODE_LENGTH..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| Order::Answer { id: id.to_owned(), answer: choice.answer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_read_as_people_type_them() {
        for text in [
            "/approve 3fa2c1 deny",
            "/approve@gate_bot  3FA2C1 Deny\r\n",
            "approve 3fa2c1 deny",
            "No 3fa2c1. ",
        ] {
            assert_eq!(
                parse(text),
                Some(Order::Answer { id: "3fa2c1".into(), answer: Answer::Deny }),
                "{text}"
            );
        }
    }

    #[test]
    fn nothing_vague_is_an_answer() {
        for text in [
            "/approve",
            "/approve 3fa2c1",
            "/approve 3f allow-once",
            "/approve 3fa2c1 allow-once not",
        ] {
            assert_eq!(parse(text), Some(Order::Malformed), "{text}");
        }
        for text in [
            "",
            "yes",
            "yes please",
            "yes 3fa2c1?",
            "Liked “yes 3fa2c1”",
            "do not /approve 3fa2c1 allow-once",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
