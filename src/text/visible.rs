//! Nothing in a command may move the cursor, reorder text or hide from the person who reads it.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::bytes::escaped_byte;

/// `text` with every control and invisible character spelled out. Line breaks stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| c != '\n' && is_hidden(c))
}

/// Like [`visible`], on one line.
pub fn visible_line(text: &str) -> Cow<'_, str> {
    spell_out(text, is_hidden)
}

fn is_hidden(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    // Unicode files these under letters, marks and symbols, yet they print as nothing.
    let blank = matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}'
        | '\u{e0100}'..='\u{e01ef}');
    blank
        || matches!(
            get_general_category(c),
            Category::Control
                | Category::Format
                | Category::PrivateUse
                | Category::Unassigned
                | Category::SpaceSeparator
                | Category::LineSeparator
                | Category::ParagraphSeparator
        )
}

fn spell_out(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        let _ = match escaped_byte(c) {
            _ if !hidden(c) => shown.write_char(c),
            Some(byte) => write!(shown, "\\x{byte:02x}"),
            None => write!(shown, "{}", c.escape_default()),
        };
    }
    Cow::Owned(shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(
            visible("a\u{200b}b\r\x1b[2K\u{202e}é\nc"),
            "a\\u{200b}b\\r\\u{1b}[2K\\u{202e}é\nc"
        );
        assert_eq!(visible_line("a\nb"), "a\\nb");
        assert_eq!(visible(&crate::text::from_bytes(b"a\xff")), "a\\xff");
    }
}
