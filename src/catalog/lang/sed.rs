//! What a sed script does beyond editing its input.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub runs_commands: bool,
}

/// `None` if the script is not understood. Where GNU and BSD sed end a command at different
/// places, it ends at the earlier one, so that no later command is taken for text.
pub fn scan(script: &str) -> Option<Findings> {
    let mut scanner = Scanner { rest: script, findings: Findings::default() };
    loop {
        scanner.skip(|c| c.is_ascii_whitespace() || c == ';');
        if scanner.rest.is_empty() {
            return Some(scanner.findings);
        }
        scanner.addresses()?;
        scanner.command()?;
    }
}

struct Scanner<'a> {
    rest: &'a str,
    findings: Findings,
}

fn is_blank(c: char) -> bool {
    c == ' ' || c == '\t'
}

impl<'a> Scanner<'a> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.starts_with(c) && self.next().is_some()
    }

    fn skip(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|c| !test(c)).unwrap_or(self.rest.len());
        let (skipped, rest) = self.rest.split_at(length);
        self.rest = rest;
        skipped
    }

    fn addresses(&mut self) -> Option<()> {
        self.address()?;
        if self.eat(',') {
            self.address()?;
        }
        self.skip(|c| is_blank(c) || c == '!');
        Some(())
    }

    fn address(&mut self) -> Option<()> {
        self.skip(is_blank);
        if self.eat('\\') || self.rest.starts_with('/') {
            let delimiter = self.delimiter()?;
            self.pattern(delimiter)?;
            self.skip(|c| is_blank(c) || c == 'I' || c == 'M');
        } else {
            self.skip(|c| is_blank(c) || c.is_ascii_digit() || "$~+".contains(c));
        }
        Some(())
    }

    fn delimiter(&mut self) -> Option<char> {
        self.next().filter(|c| c.is_ascii() && !"\\\n[]".contains(*c))
    }

    fn pattern(&mut self, delimiter: char) -> Option<()> {
        loop {
            match self.next()? {
                '\n' => return None,
                '\\' => drop(self.next()?),
                '[' => self.brackets()?,
                c if c == delimiter => return Some(()),
                _ => {}
            }
        }
    }

    /// Within `[...]`, the delimiter and the backslash are ordinary characters.
    fn brackets(&mut self) -> Option<()> {
        self.eat('^');
        self.eat(']');
        loop {
            match self.next()? {
                '\n' => return None,
                ']' => return Some(()),
                '[' if self.rest.starts_with([':', '.', '=']) => {
                    let kind = self.next()?;
                    self.skip(|c| c.is_ascii_alphabetic());
                    (self.eat(kind) && self.eat(']')).then_some(())?;
                }
                _ => {}
            }
        }
    }

    /// Skips text up to and with an `end` that has no backslash. False if there is none.
    fn text(&mut self, end: char) -> bool {
        while let Some(c) = self.next() {
            if c == end {
                return true;
            }
            if c == '\\' {
                self.next();
            }
        }
        false
    }

    fn line(&mut self) -> &'a str {
        self.skip(is_blank);
        self.skip(|c| c != '\n')
    }

    fn write(&mut self) {
        let file = self.line();
        if !matches!(file, "/dev/stdout" | "/dev/stderr") {
            self.findings.writes.push(file.to_owned());
        }
    }

    fn command(&mut self) -> Option<()> {
        match self.next()? {
            '{' => return Some(()),
            '#' => drop(self.line()),
            'a' | 'i' | 'c' => {
                self.text('\n');
                return Some(());
            }
            ':' | 'b' | 't' | 'T' | 'v' => {
                self.skip(is_blank);
                self.skip(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            }
            'r' | 'R' => {
                let file = self.line();
                self.findings.reads.push(file.to_owned());
            }
            'w' | 'W' => self.write(),
            'e' => {
                self.findings.runs_commands = true;
                self.line();
            }
            's' => self.substitution()?,
            'y' => {
                let delimiter = self.delimiter()?;
                (self.text(delimiter) && self.text(delimiter)).then_some(())?;
            }
            'l' | 'q' | 'Q' => drop(self.skip(|c| is_blank(c) || c.is_ascii_digit())),
            c if "}=dDFgGhHnNpPxz".contains(c) => {}
            _ => return None,
        }
        self.skip(|c| is_blank(c) || c == '\r');
        (self.rest.is_empty() || self.rest.starts_with([';', '\n', '}', '#'])).then_some(())
    }

    fn substitution(&mut self) -> Option<()> {
        let delimiter = self.delimiter()?;
        self.pattern(delimiter)?;
        self.text(delimiter).then_some(())?;
        let flags = self.skip(|c| is_blank(c) || c.is_ascii_digit() || "gpiImMe".contains(c));
        self.findings.runs_commands |= flags.contains('e');
        if self.eat('w') {
            self.write();
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn editing_commands_have_no_findings() {
        for script in [
            "1,20p",
            "$!N; /a/,+3 d",
            "0~2{p;q 1}",
            r"s/w x/e/gI; s|a\|b|c|2",
            "s/[/]w x/b/",
            r"\,a,Id",
            "s/[[:space:]]*$//",
            ":a;N;$!ba;y/ew/we/",
            "1i\\\nw x\\\ne y",
            "$a w x; e y",
            "# w x\np",
            "s/a/b/w /dev/stdout",
            "",
        ] {
            assert_eq!(scan(script), Some(Findings::default()), "{script}");
        }
    }

    #[test]
    fn files_and_commands_are_found() {
        for script in [
            "w a b",
            "s/x/y/gw a b",
            "/x/{p;W a b\n}",
            "b end;w a b",
            "a text\nw a b",
            "s/x/[/;w a b",
        ] {
            assert_eq!(scan(script).unwrap().writes, ["a b"], "{script}");
        }
        assert_eq!(scan("1r a\n$R b;p").unwrap().reads, ["a", "b;p"]);
        for script in ["e", "1e ls", "s/x/y/ge", "s/x/y/ e", ":a;e ls", "a x\\\\\ne ls"] {
            assert!(scan(script).unwrap().runs_commands, "{script}");
        }
    }

    #[test]
    fn anything_else_is_not_understood() {
        for script in ["s/a/b", "k", "p x", "1,", "s/[/b/", ":a e ls", "s/a/b/x"] {
            assert_eq!(scan(script), None, "{script}");
        }
    }
}
