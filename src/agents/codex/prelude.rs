//! The text around a Codex command: save some variables, read a snapshot, restore them.
//!
//! A model can get its own text to the shell bare, so a prelude counts only if it is, line for
//! line, the one that Codex writes for those variables.

use std::path::Path;

use crate::agents::shell::{Meaning, ShellText, unquote};

const QUOTE: &str = r#"'"'"'"#;
const PLAIN: &str = "__CODEX_SNAPSHOT_OVERRIDE";
const PROXY: &str = "__CODEX_SNAPSHOT_PROXY_OVERRIDE";
const SAVE_PROXY_MARK: &str = r#"__CODEX_SNAPSHOT_PROXY_ENV_SET="${CODEX_NETWORK_PROXY_ACTIVE+x}""#;
const IF_PROXY: &str = r#"if [ -n "$__CODEX_SNAPSHOT_PROXY_ENV_SET" ] || [ -n "${CODEX_NETWORK_PROXY_ACTIVE+x}" ]; then"#;

pub fn unwrap(shell: &ShellText) -> Option<Meaning> {
    let (prelude, exec) = shell.text.split_once("\n\nexec '")?;
    let (program, command) = exec.split_once("' -c ")?;
    let lines = || prelude.split('\n').filter(|line| !line.is_empty());
    let word = |before, after| {
        lines().find_map(|line| Some(line.split_once(before)?.1.split_once(after)?.0))
    };
    let (snapshot, tools) = (word("if . ", " >/dev/null")?, word("; else export PATH=", "; fi")?);
    let snapshots = shell.home.join(".codex/shell_snapshots");
    let mut path = std::env::split_paths(shell.env.get("PATH")?);
    let tools_folder = unquote(tools, QUOTE)?;
    let is_trusted = matches!(program, "/bin/bash" | "/usr/bin/bash" | "/bin/zsh" | "/usr/bin/zsh")
        && Path::new(&unquote(snapshot, QUOTE)?).parent()? == snapshots
        && path.any(|folder| folder == Path::new(&tools_folder));
    let expected =
        prelude_for([PLAIN, PROXY].map(|group| saved_names(lines(), group)), snapshot, tools);
    let command = unquote(command, QUOTE).filter(|_| is_trusted && lines().eq(expected.lines()))?;
    Some(Meaning::WrappedWithPath(command, tools_folder))
}

fn saved_names<'a>(lines: impl Iterator<Item = &'a str>, group: &str) -> Vec<&'a str> {
    let name = |line: &'a str| {
        let (_, name) = line.strip_prefix(group)?.strip_suffix("+x}\"")?.split_once("=\"${")?;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_name && !name.starts_with("__CODEX")).then_some(name)
    };
    lines.filter_map(name).collect()
}

fn prelude_for([plain, proxy]: [Vec<&str>; 2], snapshot: &str, tools: &str) -> String {
    let (mut saves, mut restores) = (String::new(), [String::new(), String::new()]);
    for ((group, names), restores) in [(PLAIN, plain), (PROXY, proxy)].iter().zip(&mut restores) {
        for (index, name) in names.iter().enumerate() {
            let (is_set, value) = (format!("{group}_SET_{index}"), format!("{group}_{index}"));
            saves += &format!("{is_set}=\"${{{name}+x}}\"\n{value}=\"${{{name}-}}\"\n");
            *restores += &format!(
                "if [ -n \"${{{is_set}}}\" ]; then\n  \
                 if [ -z \"${{{name}+x}}\" ] || [ \"${{{name}-}}\" != \"${{{value}}}\" ]; \
                 then export {name}=\"${{{value}}}\"; else export {name}; fi\n\
                 else builtin unset {name} 2>/dev/null || command unset {name}; fi\n\
                 builtin unset {is_set} {value} 2>/dev/null || command unset {is_set} {value}\n"
            );
        }
    }
    let [plain, proxy] = restores;
    format!(
        "{saves}{SAVE_PROXY_MARK}\nif . {snapshot} >/dev/null 2>&1; then :; fi\n\
         {plain}{IF_PROXY}\n{proxy}fi\n\
         if [ -n \"${{PATH:-}}\" ]; then export PATH={tools}:\"$PATH\"; else export PATH={tools}; fi"
    )
}
