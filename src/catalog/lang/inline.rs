//! What code on a command line visibly does. Such code can hide anything, so these findings only
//! ever raise its class: that nothing is found proves nothing.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    JavaScript,
    Perl,
    Ruby,
    Php,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub deletes: bool,
    pub starts_programs: bool,
    pub uses_network: bool,
    pub dumps_environment: bool,
    /// The string literals that look like paths.
    pub paths: Vec<String>,
}

/// Names that give an effect away. `a.b` is a `b` after an `a`, whatever joins them; `b(` is a
/// call of `b` that is no method; `"b` is a string, as for a module.
struct Signs {
    deletes: &'static [&'static str],
    starts_programs: &'static [&'static str],
    uses_network: &'static [&'static str],
    /// These count unless one variable is picked from them.
    environment: &'static [&'static str],
}

const PYTHON: Signs = Signs {
    deletes: &[
        "rmtree",
        "unlink",
        "rmdir",
        "removedirs",
        "os.remove",
        "remove(",
        "os.truncate",
        "send2trash",
    ],
    starts_programs: &[
        "subprocess",
        "os.system",
        "system(",
        "popen",
        "Popen",
        "pty.spawn",
        "pexpect",
        "execv",
        "execve",
        "execvp",
        "execl",
        "execlp",
        "spawnl",
        "spawnv",
        "posix_spawn",
        "create_subprocess_exec",
        "create_subprocess_shell",
        "os.kill",
        "killpg",
        "\"subprocess",
    ],
    uses_network: &[
        "urllib.request",
        "urlopen",
        "urlretrieve",
        "import.requests",
        "requests.get",
        "requests.post",
        "httpx",
        "aiohttp",
        "urllib3",
        "http.client",
        "http.server",
        "import.socket",
        "socket.socket",
        "create_connection",
        "smtplib",
        "ftplib",
        "paramiko",
        "boto3",
        "websockets",
        "psycopg",
        "psycopg2",
        "pymysql",
        "pymongo",
    ],
    environment: &["environ", "environb"],
};

const JAVASCRIPT: Signs = Signs {
    deletes: &[
        "rmSync",
        "unlinkSync",
        "rmdirSync",
        "unlink",
        "rmdir",
        "rm",
        "removeSync",
        "emptyDirSync",
        "truncateSync",
        "fs.remove",
        "Deno.remove",
        "rimraf",
        "\"rimraf",
    ],
    starts_programs: &[
        "\"child_process",
        "child_process",
        "execSync",
        "execFileSync",
        "spawnSync",
        "\"execa",
        "Bun.spawn",
        "Bun.$",
        "Deno.Command",
        "Deno.run",
        "process.kill",
    ],
    uses_network: &[
        "fetch(",
        "\"http",
        "\"https",
        "\"http2",
        "\"net",
        "\"tls",
        "\"dgram",
        "\"dns",
        "\"axios",
        "\"undici",
        "\"ws",
        "\"pg",
        "http.get",
        "https.get",
        "http.request",
        "https.request",
        "net.connect",
        "WebSocket",
        "Deno.connect",
        "Deno.serve",
        "Bun.serve",
    ],
    environment: &["process.env", "Deno.env", "Bun.env"],
};

const PERL: Signs = Signs {
    deletes: &["unlink", "rmdir", "rmtree", "remove_tree", "truncate"],
    starts_programs: &[
        "system", "exec", "qx", "readpipe", "IPC", "kill", "\"-|", "\"|-",
    ],
    uses_network: &["LWP", "HTTP.Tiny", "Socket", "Net.FTP", "Net.SMTP"],
    environment: &["%ENV"],
};

const RUBY: Signs = Signs {
    deletes: &[
        "rm",
        "rm_r",
        "rm_f",
        "rm_rf",
        "rmtree",
        "rmdir",
        "unlink",
        "remove_dir",
        "remove_entry",
        "File.delete",
        "Dir.delete",
        "File.truncate",
    ],
    starts_programs: &[
        "system",
        "exec",
        "spawn",
        "popen",
        "Open3",
        "%x",
        "Process.kill",
    ],
    uses_network: &[
        "Net.HTTP",
        "\"net/http",
        "\"open-uri",
        "URI.open",
        "TCPSocket",
        "TCPServer",
        "UDPSocket",
    ],
    environment: &["ENV"],
};

const PHP: Signs = Signs {
    deletes: &["unlink", "rmdir"],
    starts_programs: &[
        "system(",
        "exec(",
        "shell_exec",
        "passthru",
        "popen",
        "proc_open",
        "pcntl_exec",
        "posix_kill",
    ],
    uses_network: &[
        "curl_init",
        "fsockopen",
        "stream_socket_client",
        "socket_connect",
        "mail(",
        "\"http://",
        "\"https://",
    ],
    environment: &["$_ENV", "$_SERVER", "getenv", "phpinfo"],
};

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
        Language::Python => &PYTHON,
        Language::JavaScript => &JAVASCRIPT,
        Language::Perl => &PERL,
        Language::Ruby => &RUBY,
        Language::Php => &PHP,
    };
    let backquotes_run = !matches!(language, Language::Python | Language::JavaScript);
    let mut findings = Findings::default();
    let mut before = "";
    let mut rest = code;
    while let Some(token) = next_token(rest, language) {
        let shows = |signs: &[&str]| signs.iter().any(|sign| token.shows(sign, before));
        findings.deletes |= shows(signs.deletes);
        findings.starts_programs |= shows(signs.starts_programs)
            || backquotes_run && token.is_string && token.gap.ends_with('`');
        findings.uses_network |= shows(signs.uses_network);
        findings.dumps_environment |=
            shows(signs.environment) && !token.picks_one(before, language);
        if token.is_string && is_path(token.text) {
            findings.paths.push(token.text.to_owned());
        }
        (before, rest) = (token.text, token.after);
    }
    findings.paths.sort_unstable();
    findings.paths.dedup();
    findings
}

impl Token<'_> {
    fn shows(&self, sign: &str, before: &str) -> bool {
        if self.is_string {
            let text = self.text.strip_prefix("node:").unwrap_or(self.text);
            return sign
                .strip_prefix('"')
                .is_some_and(|sign| match sign.ends_with("//") {
                    true => text.starts_with(sign),
                    false => text == sign,
                });
        }
        let Some(start) = sign
            .strip_suffix('(')
            .unwrap_or(sign)
            .strip_suffix(self.text)
        else {
            return false;
        };
        match start {
            "" if sign.ends_with('(') => {
                self.after.trim_start().starts_with('(') && !self.gap.ends_with(['.', '>'])
            }
            "" => true,
            "%" => self.gap.ends_with('%'),
            _ => start.strip_suffix('.') == Some(before),
        }
    }

    /// Whether a name for the environment is used for one variable, or only handed on.
    fn picks_one(&self, before: &str, language: Language) -> bool {
        let after = self.after.trim_start();
        let member = after
            .strip_prefix('.')
            .map(|member| &member[..name_length(member)]);
        match (language, member) {
            (Language::JavaScript, Some(member)) => member != "toObject",
            (_, Some(member)) => [
                "get",
                "fetch",
                "setdefault",
                "pop",
                "update",
                "copy",
                "key",
                "delete",
            ]
            .contains(&member),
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
    let comment = if language == Language::JavaScript {
        "// "
    } else {
        "# "
    };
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
            return Some(Token {
                text,
                is_string: false,
                gap: &code[..at],
                after,
            });
        } else if matches!(first, '"' | '\'' | '`') {
            let (text, after) = string(rest, language).unwrap_or(("", &rest[1..]));
            return Some(Token {
                text,
                is_string: true,
                gap: &code[..=at],
                after,
            });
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
        flags
            .iter()
            .filter_map(|(is_set, letter)| is_set.then_some(letter))
            .collect()
    }

    #[test]
    fn visible_effects_are_found() {
        for (language, code, expected) in [
            (Python, "import shutil; shutil.rmtree('a')", "d"),
            (Python, "__import__('os').system('a')", "p"),
            (Python, "import requests, os\nprint(dict(os.environ))", "ne"),
            (
                JavaScript,
                "require('fs').rmSync('a'); require('node:child_process')",
                "dp",
            ),
            (
                JavaScript,
                "await fetch(u, {body: JSON.stringify(process.env)})",
                "ne",
            ),
            (Perl, "unlink glob '*'; print `a`; print %ENV", "dpe"),
            (
                Ruby,
                "FileUtils.rm_rf('a'); %x(a); Net::HTTP.get(u); p ENV.to_h",
                "dpne",
            ),
            (
                Php,
                "exec('a'); file_get_contents('https://a'); print_r(getenv());",
                "pne",
            ),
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
            (
                Python,
                "os.environ.get('A'); os.environ['B']; from urllib.parse import quote",
            ),
            (
                JavaScript,
                "/a/.exec(s); cache.fetch(1); process.env.HOME // unlink",
            ),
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
