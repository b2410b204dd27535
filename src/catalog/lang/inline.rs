//! What code on a command line visibly does. Such code can hide anything, so these findings only
//! ever raise its class: that nothing is found proves nothing.

use std::collections::VecDeque;

use super::{signs, sql};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
    Perl,
    Ruby,
    Php,
    Other,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub deletes: bool,
    /// The paths that it deletes, where a call spells one out.
    pub deleted: Vec<String>,
    /// Whether a deletion would take folders, or all the files that are found.
    pub sweeps: bool,
    /// The files that it spells out and leaves empty.
    pub emptied: Vec<String>,
    pub drops_data: bool,
    /// Whether it makes a temporary folder or database.
    pub has_scratch: bool,
    pub starts_programs: bool,
    pub uses_network: bool,
    pub dumps_environment: bool,
    /// The string literals that look like paths.
    pub paths: Vec<String>,
}

/// A name or a string literal, with the text around it.
struct Token<'a> {
    text: &'a str,
    is_string: bool,
    /// What stands between the token before and this one.
    gap: &'a str,
    after: &'a str,
}

pub fn scan(language: Language, code: &str) -> Findings {
    let signs = match language {
        Language::Python => &signs::PYTHON,
        Language::JavaScript => &signs::JAVASCRIPT,
        Language::Perl => &signs::PERL,
        Language::Ruby => &signs::RUBY,
        Language::Php => &signs::PHP,
        Language::Other => &signs::OTHER,
    };
    let backquotes_run = !matches!(language, Language::Python | Language::JavaScript);
    let mut findings = Findings::default();
    let mut before = "";
    let mut follows_deletion = false;
    let mut rest = code;
    let mut recent = VecDeque::with_capacity(3);
    while let Some(token) = next_token(rest, language) {
        let shows = |signs: &[&str]| signs.iter().any(|sign| token.shows(sign, before));
        if follows_deletion && token.is_whole_argument() {
            findings.deleted.push(token.text.to_owned());
        }
        // In R, `rm` forgets a variable. In Julia it takes a path.
        follows_deletion = shows(signs.deletes)
            || language == Language::Other && shows(&["rm("]) && token.after.starts_with("(\"");
        findings.deletes |= follows_deletion;
        findings.sweeps |= shows(signs::SWEEPS);
        findings.has_scratch |= shows(signs::SCRATCH);
        findings.drops_data |= shows(signs::DROPS_DATA)
            || shows(&["truncate"]) && token.gap.ends_with("::")
            || token.is_string
                && signs::RUNS_SQL.contains(&before)
                && sql::scan(token.text) == sql::Effect::Destructive;
        findings.starts_programs |= shows(signs.starts_programs)
            || backquotes_run && token.is_string && token.gap.ends_with('`');
        findings.uses_network |= shows(signs.uses_network);
        findings.dumps_environment |=
            shows(signs.environment) && !token.picks_one(before, language);
        if token.is_string && is_path(token.text) {
            findings.paths.push(token.text.to_owned());
        }
        (before, rest) = (token.text, token.after);
        recent.drain(..recent.len().saturating_sub(2));
        recent.push_back(token);
        findings.emptied.extend(emptied_by(recent.make_contiguous()).map(str::to_owned));
    }
    findings.paths.sort_unstable();
    findings.paths.dedup();
    findings
}

/// The file that three tokens leave empty, as `writeFileSync("a", "")` does.
fn emptied_by<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    let [first, second, last] = tokens else { return None };
    let ends_call = last.is_string && last.after.trim_start().starts_with(')');
    let is_blank = ends_call && last.text.is_empty();
    // A file that is opened for writing, and that nothing keeps.
    let is_dropped = || {
        let next = last.after.trim_start()[1..].trim_start_matches(' ');
        let is_kept = first.gap.trim_end_matches(' ').ends_with(['=', '(', ',', '[', '.']);
        !is_kept
            && (next.is_empty() || next.starts_with([';', '\n']) || next.starts_with(".close("))
    };
    match (first.text, second.text) {
        (call, path) if is_blank && second.is_string && signs::WRITES_FILE.contains(&call) => {
            Some(path)
        }
        (path, "write_text") if is_blank && first.is_string => Some(path),
        ("open", path) if ends_call && second.is_string && last.text.starts_with('w') => {
            is_dropped().then_some(path)
        }
        _ => None,
    }
}

impl Token<'_> {
    fn shows(&self, sign: &str, before: &str) -> bool {
        if self.is_string {
            let text = self.text.strip_prefix("node:").unwrap_or(self.text);
            return sign.strip_prefix('"').is_some_and(|sign| match sign.ends_with("//") {
                true => text.starts_with(sign),
                false => text == sign,
            });
        }
        let Some(start) = sign.strip_suffix('(').unwrap_or(sign).strip_suffix(self.text) else {
            return false;
        };
        match start {
            "" if sign.ends_with('(') => {
                self.after.trim_start().starts_with('(') && !self.gap.ends_with(['.', '>'])
            }
            "" => true,
            "%" | "(" => self.gap.ends_with(start),
            _ => start.strip_suffix('.') == Some(before),
        }
    }

    /// Whether it is a string that is handed to the name before it as it stands.
    fn is_whole_argument(&self) -> bool {
        self.is_string
            && self.gap.trim_matches(['!', '(', ' ']).len() == 1
            && !self.text.is_empty()
            && !self.text.contains(['$', '{'])
            && !self.after.trim_start().starts_with(['+', '.', '%'])
    }

    /// Whether a name for the environment is used for one variable, or only handed on.
    fn picks_one(&self, before: &str, language: Language) -> bool {
        let after = self.after.trim_start();
        let member = after.strip_prefix('.').map(|member| &member[..name_length(member)]);
        match (language, member) {
            (Language::JavaScript, Some(member)) => member != "toObject",
            (_, Some(member)) => {
                ["get", "fetch", "setdefault", "pop", "update", "copy", "key", "delete"]
                    .contains(&member)
            }
            (_, None) => {
                let looks_up =
                    after.starts_with('[') || after.starts_with('(') && !after.starts_with("()");
                let is_handed_on = self.gap.ends_with("...") || self.gap.ends_with("**");
                looks_up
                    || is_handed_on
                    || before == "import"
                    || after.starts_with(", ") && language == Language::Python
            }
        }
    }
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn name_length(text: &str) -> usize {
    text.find(|c| !in_name(c)).unwrap_or(text.len())
}

fn next_token(code: &str, language: Language) -> Option<Token<'_>> {
    let comment = if language == Language::JavaScript { "// " } else { "# " };
    let mut at = 0;
    loop {
        let rest = &code[at..];
        let first = rest.chars().next()?;
        if rest.starts_with(comment) {
            at += rest.find('\n')?;
        } else if first == '\\' {
            // An escaped quote opens nothing.
            at += rest.chars().take(2).map(char::len_utf8).sum::<usize>();
        } else if in_name(first) {
            let (text, after) = rest.split_at(name_length(rest));
            return Some(Token { text, is_string: false, gap: &code[..at], after });
        } else if matches!(first, '"' | '\'' | '`') {
            let (text, after) = string(rest, language).unwrap_or(("", &rest[1..]));
            return Some(Token { text, is_string: true, gap: &code[..=at], after });
        } else {
            at += first.len_utf8();
        }
    }
}

/// The content of the string that `code` starts with, and what follows. A quote that its line
/// does not close is more likely part of a regular expression.
fn string(code: &str, language: Language) -> Option<(&str, &str)> {
    let is_triple =
        language == Language::Python && (code.starts_with("'''") || code.starts_with("\"\"\""));
    let (quote, body) = code.split_at(if is_triple { 3 } else { 1 });
    let mut bytes = body.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'\n' if !is_triple && quote != "`" => return None,
            _ if body.as_bytes()[index..].starts_with(quote.as_bytes()) => {
                return Some((&body[..index], &body[index + quote.len()..]));
            }
            _ => {}
        }
    }
    None
}

fn is_path(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-~@+*".contains(c);
    text.len() <= 1024
        && text.contains(['/', '.', '_'])
        && text.contains(char::is_alphanumeric)
        && text.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::Language::{JavaScript, Perl, Php, Python, Ruby};
    use super::*;

    fn effects(language: Language, code: &str) -> String {
        let found = scan(language, code);
        let flags = [
            (found.deletes, 'd'),
            (found.starts_programs, 'p'),
            (found.uses_network, 'n'),
            (found.dumps_environment, 'e'),
        ];
        flags.iter().filter_map(|(is_set, letter)| is_set.then_some(letter)).collect()
    }

    #[test]
    fn visible_effects_are_found() {
        for (language, code, expected) in [
            (Python, "import shutil; shutil.rmtree('a')", "d"),
            (Python, "__import__('os').system('a')", "p"),
            (Python, "import requests, os\nprint(dict(os.environ))", "ne"),
            (JavaScript, "require('fs').rmSync('a'); require('node:child_process')", "dp"),
            (JavaScript, "await fetch(u, {body: JSON.stringify(process.env)})", "ne"),
            (Perl, "unlink glob '*'; print `a`; print %ENV", "dpe"),
            (Ruby, "FileUtils.rm_rf('a'); %x(a); Net::HTTP.get(u); p ENV.to_h", "dpne"),
            (Php, "exec('a'); file_get_contents('https://a'); print_r(getenv());", "pne"),
        ] {
            assert_eq!(effects(language, code), expected, "{code}");
        }
    }

    #[test]
    fn strings_comments_and_namesakes_are_not_effects() {
        for (language, code) in [
            (
                Python,
                "s = '''\nos.remove(a)\n'''\nitems.remove(1)  # subprocess\nplatform.system()",
            ),
            (Python, "os.environ.get('A'); os.environ['B']; from urllib.parse import quote"),
            (JavaScript, "/a/.exec(s); cache.fetch(1); process.env.HOME // unlink"),
            (Perl, "s/a/b/; print $ENV{HOME}"),
        ] {
            assert_eq!(effects(language, code), "", "{code}");
        }
    }

    #[test]
    fn literals_that_look_like_paths_are_listed() {
        let code = "open('.env'); open(\"~/.ssh/id_rsa\"); print('a b.', '/', 'word')";
        assert_eq!(scan(Python, code).paths, [".env", "~/.ssh/id_rsa"]);
    }
}
