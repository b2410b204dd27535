//! What an awk program does beyond reading its input and printing.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub runs_commands: bool,
    pub reads_environment: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    Name(&'a str),
    /// What stands between the quotes.
    Text(&'a str),
    /// A number or a regular expression.
    Constant,
    Symbol(&'a str),
}

use Token::{Constant, Name, Symbol, Text};

/// After these, a `/` starts a regular expression.
const BEFORE_OPERAND: [&str; 7] = ["print", "printf", "return", "else", "do", "exit", "in"];

/// `None` if the program is not understood, or works out the name of a file as it runs.
pub fn scan(program: &str) -> Option<Findings> {
    let tokens = tokens(program)?;
    let mut findings = Findings::default();
    let mut depth = 0_usize;
    // The depths of brackets at which a `print` and a `getline` are still open.
    let (mut printing, mut getting) = (None, Vec::new());
    for (index, token) in tokens.iter().enumerate() {
        let after = &tokens[index + 1..];
        match *token {
            Name("system") | Symbol("|") => findings.runs_commands = true,
            Name("ENVIRON") => findings.reads_environment = true,
            // These choose the files to read, reach any variable, or load code.
            Name("ARGV") if !only_compares(&tokens[..index], after) => return None,
            Name("SYMTAB" | "FUNCTAB" | "extension") | Symbol("@") => return None,
            Name("print" | "printf") => printing = Some(depth),
            Name("getline") => getting.push(depth),
            Symbol("(" | "[") => depth += 1,
            Symbol(")" | "]") => {
                getting.truncate(getting.partition_point(|&open| open < depth));
                depth = depth.checked_sub(1)?;
            }
            Symbol(";" | "\n" | "{" | "}") if depth == 0 => {
                printing = None;
                getting.clear();
            }
            Symbol("&&" | "||") => drop(getting.pop_if(|open| *open == depth)),
            Symbol(">" | ">>") if printing == Some(depth) => {
                let file = file_name(after)?;
                if !matches!(file, "/dev/stdout" | "/dev/stderr") {
                    findings.writes.push(file.to_owned());
                }
            }
            Symbol("<") if getting.pop_if(|open| *open == depth).is_some() => {
                findings.reads.push(file_name(after)?.to_owned());
            }
            _ => {}
        }
    }
    // To gawk, such a name is a network connection.
    let connects =
        findings.reads.iter().chain(&findings.writes).any(|file| file.starts_with("/inet"));
    (depth == 0 && !connects).then_some(findings)
}

/// `FILENAME == ARGV[1]`
fn only_compares(before: &[Token], after: &[Token]) -> bool {
    matches!(before.last(), Some(Symbol("==" | "!=")))
        && matches!(
            after,
            [Symbol("["), Constant, Symbol("]"), Symbol("{" | ")" | "&&" | "||"), ..]
        )
}

fn file_name<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    match tokens {
        [Text(name)] | [Text(name), Symbol(";" | "\n" | "}" | ")" | ">" | "==" | "!="), ..] => {
            Some(*name).filter(|name| !name.contains('\\'))
        }
        _ => None,
    }
}

fn tokens(mut rest: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    // For each open parenthesis, whether it holds the condition of a statement.
    let mut conditions = Vec::new();
    let mut after_condition = false;
    while let Some(first) = rest.chars().next() {
        let span = |test: fn(char) -> bool| rest.find(|c| !test(c)).unwrap_or(rest.len());
        let last = tokens.last().copied();
        let (token, length) = match first {
            ' ' | '\t' | '\r' => (None, 1),
            '\\' if rest[1..].starts_with('\n') => (None, 2),
            '#' => (None, span(|c| c != '\n')),
            '\n' if matches!(last, Some(Symbol("," | "&&" | "||" | "?" | ":"))) => (None, 1),
            '"' => {
                let length = string_length(rest)?;
                (Some(Text(&rest[1..length - 1])), length)
            }
            '/' if starts_regex(last, after_condition)? => (Some(Constant), regex_length(rest)?),
            '0'..='9' | '.' => (Some(Constant), number_length(rest)?),
            'a'..='z' | 'A'..='Z' | '_' => {
                let length = span(|c| c.is_ascii_alphanumeric() || c == '_');
                (Some(Name(&rest[..length])), length)
            }
            '\\' | '\'' | '`' => return None,
            _ if !first.is_ascii() => return None,
            _ => {
                let pairs = ["&&", "||", ">>", ">=", "<=", "==", "!=", "++", "--"];
                let length = 1 + usize::from(pairs.iter().any(|pair| rest.starts_with(pair)));
                (Some(Symbol(&rest[..length])), length)
            }
        };
        match token {
            Some(Symbol("(")) => {
                conditions.push(matches!(last, Some(Name("if" | "while" | "for"))))
            }
            Some(Symbol(")")) => after_condition = conditions.pop()?,
            _ => {}
        }
        tokens.extend(token);
        rest = &rest[length..];
    }
    Some(tokens)
}

/// `None` where one awk divides and another starts a regular expression.
fn starts_regex(last: Option<Token>, after_condition: bool) -> Option<bool> {
    match last {
        Some(Symbol("++" | "--" | "$") | Name("length" | "getline" | "case")) => None,
        Some(Symbol(")")) if after_condition => None,
        Some(Name(name)) => Some(BEFORE_OPERAND.contains(&name)),
        Some(Text(_) | Constant | Symbol(")" | "]")) => Some(false),
        Some(Symbol(_)) | None => Some(true),
    }
}

/// `None` if a letter follows: where `0xfsystem` or `1esystem` ends depends on the awk.
fn number_length(text: &str) -> Option<usize> {
    let length = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '.').unwrap_or(text.len());
    text[..length].chars().all(|c| c.is_ascii_hexdigit() || ".xX".contains(c)).then_some(length)
}

fn string_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (_, b'\\') => drop(bytes.next()),
            (_, b'\n') => return None,
            (index, b'"') => return Some(index + 1),
            _ => {}
        }
    }
}

/// Some awks end the expression at a `/` within `[...]`, but then refuse the open bracket.
fn regex_length(text: &str) -> Option<usize> {
    let mut rest = &text.as_bytes()[1..];
    let mut in_brackets = false;
    loop {
        rest = match rest {
            [] | [b'\n', ..] => return None,
            [b'\\', _, rest @ ..] => rest,
            [b'/', rest @ ..] if !in_brackets => return Some(text.len() - rest.len()),
            [b'[', b':', rest @ ..] if in_brackets => {
                let name = rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
                rest[name..].strip_prefix(b":]")?
            }
            // Some awks count this bracket, and so read on to a later slash.
            [b'[', ..] if in_brackets => return None,
            [b'[', b'^', b']', rest @ ..] | [b'[', b']', rest @ ..] | [b'[', rest @ ..] => {
                in_brackets = true;
                rest
            }
            [byte, rest @ ..] => {
                in_brackets &= *byte != b']';
                rest
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_and_text_have_no_findings() {
        for program in [
            "$3 > 100 { print $1 }",
            "{ if ($1 > 2) print ($2 > 3); else print a[$1 > 2] }",
            "{ print }\n$1 > 2",
            r#"/a|system\/>/ || NR >= 2 { print "|>\"system" } # > x"#,
            "{ s += $1 / 2 } END { print s / NR }",
            r#"{ print "x" > "/dev/stderr" }"#,
            "{ while ((getline line) > 0 && n < 3) n++ }",
            r#"{ sub(/[^/]*[[:space:]]"/, "") }"#,
            "FILENAME == ARGV[1] { next }",
            "length > 1e3",
        ] {
            assert_eq!(scan(program), Some(Findings::default()), "{program}");
        }
    }

    #[test]
    fn files_commands_and_the_environment_are_found() {
        for program in
            [r#"{ print > "f" }"#, r#"{ printf("%s", $1) >> "f"; }"#, "{ print 1,\n2 > \"f\" }"]
        {
            assert_eq!(scan(program).unwrap().writes, ["f"], "{program}");
        }
        assert_eq!(scan(r#"{ while ((getline a[1] < "f") > 0) n++ }"#).unwrap().reads, ["f"]);
        for program in [
            r#"{ system("x") }"#,
            r#"{ print | "x" }"#,
            r#"{ "x" | getline }"#,
            r#"{ a = b / 2; system("x"); c = d / 2 }"#,
        ] {
            assert!(scan(program).unwrap().runs_commands, "{program}");
        }
        assert!(scan("BEGIN { for (k in ENVIRON) print k }").unwrap().reads_environment);
    }

    #[test]
    fn computed_files_and_ambiguous_text_are_not_understood() {
        for program in [
            "{ print > $1 }",
            r#"{ print > "a" b }"#,
            "{ getline < f }",
            r#"BEGIN { ARGV[1] = "f" }"#,
            r#"@load "x""#,
            r#"{ print > "\057f" }"#,
            r#"{ getline < "/inet/tcp/0/h/80" }"#,
            r#"{ if (a) /"/; system("x") } #""#,
            r#"{ a++ /"/; system("x") } #""#,
            "{ print \"a }",
        ] {
            assert_eq!(scan(program), None, "{program}");
        }
    }
}
