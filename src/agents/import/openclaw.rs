//! OpenClaw's `openclaw.json`.

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use serde_json::Value as Json;

use super::{Import, Options, list_of, string, strings};
use crate::policy::Mode;
use crate::policy::tools::ToolPattern;

const TOOL_KEYS: &[&str] = &["profile", "allow", "alsoAllow", "deny", "exec"];
const EXEC_KEYS: &[&str] = &["mode", "security", "ask", "host", "pathPrepend", "reviewer"];

pub fn read(config: &Json, options: Options, import: &mut Import) -> Result<()> {
    import.source = "OpenClaw's config";
    let general = &config["tools"];
    read_tools(general, None, options, import)?;
    read_reviewer(config, &general["exec"], &config["agents"]["defaults"], None, import);
    let entries = config["agents"]["entries"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(id, entry)| (Some(id.as_str()), entry));
    let listed = config["agents"]["list"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|entry| (entry["id"].as_str(), entry));
    for (id, entry) in entries.chain(listed) {
        let agent = format!("openclaw/{}", id.context("an agent has no `id`")?);
        read_tools(&entry["tools"], Some(&agent), options, import)
            .with_context(|| format!("in the agent {agent}"))?;
        read_reviewer(config, &entry["tools"]["exec"], entry, Some(&agent), import);
        // There an agent's `alsoAllow` replaces the general one; here the two would add up.
        if entry["tools"].get("alsoAllow").is_some() {
            let own = strings(&entry["tools"], "alsoAllow")?;
            for name in
                strings(general, "alsoAllow")?.into_iter().filter(|name| !own.contains(name))
            {
                import.add_tool(Some(&agent), "deny", name.to_owned());
            }
        }
    }
    if config.get("$include").is_some()
        || mentions_include(general)
        || mentions_include(&config["agents"])
    {
        import.lose_restriction(
            "$include",
            "other files are not followed; import one with everything in it",
        );
    }
    Ok(())
}

fn mentions_include(json: &Json) -> bool {
    json.to_string().contains("\"$include\":")
}

fn read_tools(
    tools: &Json,
    agent: Option<&str>,
    options: Options,
    import: &mut Import,
) -> Result<()> {
    if let Some(profile) = string(tools, "profile")? {
        import.section(agent).settings.push(("profile", profile.trim().to_lowercase().into()));
    }
    let allow = strings(tools, "allow")?;
    let added = strings(tools, "alsoAllow")?
        .into_iter()
        .chain(allow.iter().copied().filter(|_| options.allow_adds));
    added.for_each(|name| import.add_tool(agent, "allow", name.to_owned()));
    if !options.allow_adds && !allow.is_empty() {
        let known =
            allow.into_iter().filter(|name| ToolPattern::try_from(name.to_string()).is_ok());
        import.section(agent).settings.push(("only", list_of(known)));
        import.notes.push(
            "In today's OpenClaw `tools.allow` narrows the profile, so it became `tools.only`: no other tool works, \
             `exec` included. For a file in which it adds to the profile, import with --allow-adds."
                .to_owned(),
        );
    }
    strings(tools, "deny")?
        .into_iter()
        .for_each(|name| import.add_tool(agent, "deny", name.to_owned()));

    let exec = &tools["exec"];
    read_mode(exec, agent, import)?;
    match string(exec, "host")? {
        None => {}
        Some("gateway") => import.section(agent).settings.push(("exec.host", "gateway".into())),
        Some("sandbox") => import.lose_restriction(
            "tools.exec.host = sandbox",
            "its commands ran in a sandbox, not on the host",
        ),
        Some(host) => import.leave_out(
            format_args!("tools.exec.host = {host}"),
            "OpenClaw's hosts are not execgate's",
        ),
    }
    let folders = strings(exec, "pathPrepend")?;
    import
        .section(agent)
        .entries
        .extend(folders.into_iter().map(|folder| ("exec.path", folder.to_owned())));

    for (prefix, table, known) in [("tools", tools, TOOL_KEYS), ("tools.exec", exec, EXEC_KEYS)] {
        for key in table
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key)
            .filter(|key| !known.contains(&key.as_str()))
        {
            match key.as_str() {
                "byProvider" | "toolsBySender" => import.lose_restriction(
                    format_args!("{prefix}.{key}"),
                    "execgate cannot tell providers or senders apart",
                ),
                "safeBins" | "safeBinProfiles" | "safeBinTrustedDirs" => import.leave_out(
                    format_args!("{prefix}.{key}"),
                    "the catalogue says what only reads",
                ),
                _ => import
                    .leave_out(format_args!("{prefix}.{key}"), "it stays OpenClaw's own setting"),
            }
        }
    }
    Ok(())
}

/// `mode`, or `security` and `ask`, of which the config and the approvals have the same.
pub(super) fn read_mode(table: &Json, agent: Option<&str>, import: &mut Import) -> Result<()> {
    let ask = string(table, "ask")?;
    match ask {
        Some("always") => import.section(agent).settings.push(("exec.ask", "always".into())),
        None | Some("off" | "on-miss") => {}
        Some(other) => bail!("`ask` has the unknown value {other:?}"),
    }
    let inherited = import.section(None).mode;
    let mode = match (string(table, "mode")?, string(table, "security")?, ask) {
        (Some(mode), ..) => Mode::from_str(mode, true)
            .ok()
            .with_context(|| format!("`mode` has the unknown value {mode:?}"))?,
        (None, Some("deny"), _) => Mode::Deny,
        (None, Some("full"), _) => Mode::Full,
        (None, Some("allowlist"), Some("on-miss" | "always")) => Mode::Ask,
        (None, Some("allowlist"), None) if matches!(inherited, Some(Mode::Ask | Mode::Auto)) => {
            Mode::Ask
        }
        (None, Some("allowlist"), _) => Mode::Allowlist,
        (None, Some(other), _) => bail!("`security` has the unknown value {other:?}"),
        (None, None, Some(ask))
            if matches!(inherited, Some(Mode::Allowlist | Mode::Ask | Mode::Auto)) =>
        {
            if ask == "off" { Mode::Allowlist } else { Mode::Ask }
        }
        (None, None, _) => return Ok(()),
    };
    import.set_mode(agent, mode);
    Ok(())
}

fn read_reviewer(
    config: &Json,
    exec: &Json,
    entry: &Json,
    agent: Option<&str>,
    import: &mut Import,
) {
    let has_general_choice =
        agent.is_some() && !config["tools"]["exec"]["reviewer"]["model"].is_null();
    let own = if has_general_choice { &Json::Null } else { &entry["model"] };
    let mut models = [&exec["reviewer"]["model"], own].into_iter();
    let Some(model) = models.find_map(|model| model.as_str().or(model["primary"].as_str())) else {
        return;
    };
    let (provider, name) = model.split_once('/').unwrap_or_default();
    let provider = &config["models"]["providers"][provider];
    match (
        provider["api"].as_str(),
        provider["baseUrl"].as_str().filter(|url| !url.contains(['$', '@', '?'])),
    ) {
        (Some("openai-completions"), Some(url)) => {
            import.set_reviewer(agent, &format!("openai/{name}"), Some(url))
        }
        _ if provider["baseUrl"].is_null() => import.set_reviewer(agent, model, None),
        _ => import.leave_out(
            format_args!("the model {model}, as the reviewer"),
            "set tools.exec.reviewer for its provider by hand",
        ),
    }
}
