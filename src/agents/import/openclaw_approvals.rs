//! The output of `openclaw approvals get --json`, or the older `exec-approvals.json`.

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::openclaw::read_mode;
use super::{Import, Options, string};
use crate::policy::{List, Pattern};

pub fn read(store: &Json, options: Options, import: &mut Import) -> Result<()> {
    import.source = "OpenClaw's approvals";
    let agents = store["agents"].as_object().into_iter().flatten();
    let (everyone, others): (Vec<_>, Vec<_>) = agents.partition(|(id, _)| *id == "*");
    let general = [&store["defaults"]]
        .into_iter()
        .chain(everyone.into_iter().map(|(_, table)| table))
        .map(|table| (None, table));
    for (agent, table) in
        general.chain(others.into_iter().map(|(id, table)| (Some(format!("openclaw/{id}")), table)))
    {
        let agent = agent.as_deref();
        read_mode(table, agent, import)?;
        // There the store only caps what the config asks for.
        import.section(agent).mode_is_cap = true;
        if let Some(fallback) = string(table, "askFallback")? {
            // Its fallback was capped by `security`, which here is the allowlist at most.
            let fallback = if fallback == "full" { "allowlist" } else { fallback };
            import.section(agent).settings.push(("exec.ask_fallback", fallback.into()));
        }
        for entry in table["allowlist"].as_array().into_iter().flatten() {
            let program = entry
                .as_str()
                .or(entry["pattern"].as_str())
                .context("an allowlist entry has no `pattern`")?;
            let arguments = string(entry, "argPattern")?;
            match pattern(program, arguments, options) {
                Ok(pattern) => import.add_rule(agent, List::Allow, pattern),
                Err(why) => import.leave_out_rule(
                    List::Allow,
                    format!("{program} {}", arguments.unwrap_or_default()).trim_end(),
                    why,
                ),
            }
        }
    }
    Ok(())
}

fn pattern(
    program: &str,
    arguments: Option<&str>,
    options: Options,
) -> Result<String, &'static str> {
    const HASHED: &str = "it holds only a hash of one exact command";
    let program = match program.strip_prefix("~/") {
        _ if program == "*" && arguments.is_none() => return Ok("*".to_owned()),
        _ if program.starts_with('=') => return Err(HASHED),
        _ if program.contains(['*', '?', '[', '\\']) => {
            return Err("a wildcard in a program's path would match more here");
        }
        Some(rest) => options.home.join(rest).to_string_lossy().into_owned(),
        None => program.to_owned(),
    };
    let Some(regex) = arguments else {
        return Ok(format!("{} *", Pattern::quote([&*program])));
    };
    let endings = [
        ("( |$)", " *"),
        ("(\\s|$)", " *"),
        ("( .*)?$", " *"),
        ("\\b", " *"),
        (".*$", "*"),
        (".*", "*"),
        ("$", ""),
        ("", "*"),
    ];
    let is_plain = |text: &&str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || " -_/=:,@".contains(c))
            && !text.ends_with(' ')
    };
    let literal = |(ending, wildcard)| {
        Some((regex.strip_prefix('^')?.strip_suffix(ending).filter(is_plain)?, wildcard))
    };
    match endings.into_iter().find_map(literal) {
        _ if regex.starts_with("sha256:") => Err(HASHED),
        Some(("", "")) => Ok(Pattern::quote([&*program])),
        Some((words, wildcard)) if !words.is_empty() => {
            Ok(Pattern::quote([&*program].into_iter().chain(words.split(' '))) + wildcard)
        }
        _ => Err("only a regular expression that is `^` and plain words can be read"),
    }
}
