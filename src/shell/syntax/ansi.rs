//! The escapes of `$'...'`.

use crate::text;

/// How far it is to the closing quote.
pub(super) fn length(body: &str) -> Option<usize> {
    let mut escaped = false;
    body.bytes().position(|byte| {
        let closes = byte == b'\'' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    })
}

/// `None` for a zero byte or an unusual escape, on which shells disagree.
pub(super) fn decode(body: &str) -> Option<String> {
    let body = text::to_bytes(body);
    let mut rest = &*body;
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        if matches!(rest.first()?, b'0'..=b'7') {
            bytes.push(u8::try_from(number(&mut rest, 8, 3)?).ok()?);
            continue;
        }
        match *rest.split_off_first()? {
            b'a' => bytes.push(0x07),
            b'b' => bytes.push(0x08),
            b'e' | b'E' => bytes.push(0x1b),
            b'f' => bytes.push(0x0c),
            b'n' => bytes.push(b'\n'),
            b'r' => bytes.push(b'\r'),
            b't' => bytes.push(b'\t'),
            b'v' => bytes.push(0x0b),
            b'x' => bytes.push(u8::try_from(number(&mut rest, 16, 2)?).ok()?),
            letter @ (b'u' | b'U') => {
                let digits = if letter == b'u' { 4 } else { 8 };
                let c = char::from_u32(number(&mut rest, 16, digits)?)?;
                bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
            }
            same @ (b'\\' | b'\'' | b'"') => bytes.push(same),
            // Bash keeps the backslash and zsh drops it. Outside a path, that does not matter.
            other if b"|()[]{}+*?$^ sdwSDW".contains(&other) => bytes.extend([b'\\', other]),
            _ => return None,
        }
    }
    // `$'\0'` alone is the usual way to write an empty delimiter.
    match bytes.as_slice() {
        [0] => Some(String::new()),
        _ => (!bytes.contains(&0)).then(|| text::from_bytes(&bytes).into_owned()),
    }
}

fn number(rest: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
    let is_digit = |byte: &&u8| char::from(**byte).is_digit(radix);
    let digits = rest.split_off(..rest.iter().take(most).take_while(is_digit).count())?;
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
