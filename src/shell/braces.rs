//! Brace expansion: `a{b,c}` and `{1..9}`.

use super::MAX_NESTING;
use super::syntax::{Expansion, Piece};

/// The most words that one word may become.
const MAX_WORDS: usize = 1024;
/// The most characters and other pieces that they may have together.
pub const MAX_ATOMS: usize = 1 << 16;

#[derive(Clone, Copy)]
enum Atom<'a> {
    Char(char),
    Piece(&'a Piece),
    /// Any member of a sequence that is too long to list.
    Number,
}

type Atoms<'a> = Vec<Atom<'a>>;

/// Whether the word can hold a brace expression at all.
pub fn may_expand(pieces: &[Piece]) -> bool {
    let has = |test: fn(&str) -> bool| {
        pieces.iter().any(|piece| matches!(piece, Piece::Text(text) if test(text)))
    };
    has(|text| text.contains('{')) && has(|text| text.contains(',') || text.contains(".."))
}

/// The words that a word becomes, each with whether it stands for several. `None` if they are too
/// many, or if the result would be read anew, as `$a{b,c}` is.
pub fn expand(pieces: &[Piece]) -> Option<Vec<(Vec<Piece>, bool)>> {
    let mut atoms = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Text(text) if text.contains('$') => return None,
            Piece::Text(text) => atoms.extend(text.chars().map(Atom::Char)),
            other => atoms.push(Atom::Piece(other)),
        }
    }
    let groups = atoms.iter().filter(|atom| matches!(atom, Atom::Char('{'))).count();
    if groups > MAX_NESTING || atoms.len() > MAX_ATOMS / 16 {
        return None;
    }
    let words = product(&atoms)?;
    words.iter().map(|word| assemble(word)).collect()
}

fn assemble(atoms: &[Atom]) -> Option<(Vec<Piece>, bool)> {
    let mut pieces = Vec::new();
    for atom in atoms {
        match (*atom, pieces.last_mut()) {
            (Atom::Char(c), Some(Piece::Text(text))) => text.push(c),
            (Atom::Char(c), Some(Piece::Expansion { kind, quoted: false }))
                if (c.is_ascii_alphanumeric() || c == '_')
                    && matches!(&**kind, Expansion::Parameter(parameter) if !parameter.braced) =>
            {
                return None;
            }
            (Atom::Char(c), _) => pieces.push(Piece::Text(c.into())),
            (Atom::Piece(piece), _) => pieces.push(piece.clone()),
            (Atom::Number, _) => {
                let kind = Expansion::Arithmetic(Vec::new()).into();
                pieces.push(Piece::Expansion { kind, quoted: true });
            }
        }
    }
    Some((pieces, atoms.iter().any(|atom| matches!(atom, Atom::Number))))
}

fn product<'a>(atoms: &[Atom<'a>]) -> Option<Vec<Atoms<'a>>> {
    let mut words = vec![Vec::new()];
    let mut rest = atoms;
    while let Some(open) = rest.iter().position(|atom| matches!(atom, Atom::Char('{'))) {
        // Shells disagree on what follows a brace that opens no expression.
        let members = members(&rest[open + 1..])?;
        let length = members.iter().map(|member| member.len() + 1).sum::<usize>();
        let choices = match members.as_slice() {
            [only] if only.iter().any(|atom| matches!(atom, Atom::Char('{'))) => return None,
            [only] => match sequence(only)? {
                Some(sequence) => sequence,
                None if has_list_tail(&rest[open + 1 + length..]) => return None,
                None => vec![rest[open..=open + length].to_vec()],
            },
            _ => {
                let mut choices = Vec::new();
                for member in members {
                    choices.extend(product(member)?);
                    (choices.len() <= MAX_WORDS).then_some(())?;
                }
                choices
            }
        };
        words = cross(&words, &rest[..open], &choices)?;
        rest = &rest[open + 1 + length..];
    }
    cross(&words, rest, &[Vec::new()])
}

/// Bash reads `{a},b}` as a list of `a}` and `b`.
fn has_list_tail(atoms: &[Atom]) -> bool {
    members(atoms).is_some()
}

fn cross<'a>(
    words: &[Atoms<'a>],
    between: &[Atom<'a>],
    choices: &[Atoms<'a>],
) -> Option<Vec<Atoms<'a>>> {
    let mut crossed = Vec::new();
    let mut size = 0;
    for word in words {
        for choice in choices {
            size += word.len() + between.len() + choice.len();
            if crossed.len() == MAX_WORDS || size > MAX_ATOMS {
                return None;
            }
            crossed.push([word, between, choice].concat());
        }
    }
    Some(crossed)
}

/// What stands between the commas, up to the closing brace.
fn members<'a, 'b>(atoms: &'b [Atom<'a>]) -> Option<Vec<&'b [Atom<'a>]>> {
    let (mut members, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (index, atom) in atoms.iter().enumerate() {
        match atom {
            Atom::Char('{') => depth += 1,
            Atom::Char('}') if depth > 0 => depth -= 1,
            Atom::Char(c @ (',' | '}')) if depth == 0 => {
                members.push(&atoms[start..index]);
                start = index + 1;
                if *c == '}' {
                    return Some(members);
                }
            }
            _ => {}
        }
    }
    None
}

/// `Some(None)` if the braces are plain text.
fn sequence<'a>(atoms: &[Atom]) -> Option<Option<Vec<Atoms<'a>>>> {
    let as_char = |atom: &Atom| if let Atom::Char(c) = atom { *c } else { '$' };
    let text: String = atoms.iter().map(as_char).collect();
    let (first, last, step) = match text.split("..").collect::<Vec<_>>()[..] {
        [_] => return Some(None),
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse::<i32>().ok()?.unsigned_abs().max(1)),
        _ => return None,
    };
    let range = |from: i64, to: i64| {
        let step = i64::from(step) * if to < from { -1 } else { 1 };
        (0..=(to - from) / step).map(move |index| from + index * step)
    };
    let spell = |text: String| text.chars().map(Atom::Char).collect();
    Some(Some(match (first.as_bytes(), last.as_bytes()) {
        (&[from @ b'a'..=b'z'], &[to @ b'a'..=b'z'])
        | (&[from @ b'A'..=b'Z'], &[to @ b'A'..=b'Z']) => {
            let letters = range(from.into(), to.into()).filter_map(|code| u8::try_from(code).ok());
            letters.map(|letter| vec![Atom::Char(letter.into())]).collect()
        }
        _ => {
            let (from, to) = (first.parse::<i32>().ok()?, last.parse::<i32>().ok()?);
            let pads = |end: &str| end.trim_start_matches('-').starts_with('0') && end != "0";
            let width = if pads(first) || pads(last) { first.len().max(last.len()) } else { 0 };
            if from.abs_diff(to) / step >= 64 || width > 16 {
                vec![vec![Atom::Number]]
            } else {
                range(from.into(), to.into()).map(|n| spell(format!("{n:0width$}"))).collect()
            }
        }
    }))
}
