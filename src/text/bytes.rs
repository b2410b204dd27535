//! Arguments are bytes, but the parser and the rules work on strings. A byte that is not UTF-8
//! travels as a private-use character, so that the file it names can still be found.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const ESCAPE_BASE: u32 = 0x10_FE00;

/// The raw byte that `c` stands for, if it is an escape.
pub(super) fn escaped_byte(c: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(c).checked_sub(ESCAPE_BASE)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

fn escape(byte: u8) -> char {
    char::from_u32(ESCAPE_BASE + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn has_escapes(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|c| escaped_byte(c).is_some())
}

/// Any bytes as a string. [`to_bytes`] gives them back exactly.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !has_escapes(text)
    {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().map(escape)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape));
    }
    Cow::Owned(text)
}

pub fn from_os(text: &(impl AsRef<OsStr> + ?Sized)) -> Cow<'_, str> {
    from_bytes(text.as_ref().as_bytes())
}

pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if !has_escapes(text) {
        return Cow::Borrowed(text.as_bytes());
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Cow::Owned(bytes)
}

pub fn to_path(text: &str) -> Cow<'_, Path> {
    match to_bytes(text) {
        Cow::Borrowed(bytes) => Cow::Borrowed(Path::new(OsStr::from_bytes(bytes))),
        Cow::Owned(bytes) => Cow::Owned(PathBuf::from(OsString::from_vec(bytes))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_unchanged() {
        let pieces: [&[u8]; 6] = [b"a", b"\xff", b"\xf4\x8f", b"\xba\x80", "é".as_bytes(), b"\0"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let bytes: Vec<u8> = (0..rng.usize(..8))
                .flat_map(|_| pieces[rng.usize(..pieces.len())].iter().copied())
                .collect();
            assert_eq!(to_bytes(&from_bytes(&bytes)), bytes);
        }
    }
}
