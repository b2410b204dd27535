//! Why chat works but exec does not: the profile, the deny list, the mode and the layers.

use anyhow::Result;

use super::{Finding, Level};
use crate::policy::{Loader, Mode, Policy, Scope};

/// The findings for `scope`, and whatever is different for an agent that has a section.
pub fn examine(loader: &Loader, policy: &Policy, scope: &Scope) -> Result<Vec<Finding>> {
    let mut findings = of_policy(policy);
    let sections = policy.layers.iter().flat_map(|layer| layer.file.agents.keys());
    for agent in
        sections.filter(|_| scope.agent.is_none()).collect::<std::collections::BTreeSet<_>>()
    {
        let scope = Scope { agent: Some(agent.clone()), ..scope.clone() };
        for finding in of_policy(&*loader.current(&scope)?) {
            if finding.level != Level::Ok
                && findings.iter().all(|known| known.detail != finding.detail)
            {
                findings.push(Finding {
                    detail: format!("for {agent}: {}", finding.detail),
                    ..finding
                });
            }
        }
    }
    Ok(findings)
}

fn of_policy(policy: &Policy) -> Vec<Finding> {
    let (mode, source) = (policy.mode.value, &policy.mode.source);
    let tools = match policy.tool_denial("exec") {
        None => Finding::ok("tools", "the tool policy has exec"),
        Some(denial) => Finding::problem(
            "tools",
            format_args!("chat works but no command can run: {} ({})", denial.value, denial.source),
            format_args!(
                "at {}, choose the coding profile, or let `exec` pass the allow, only and deny lists",
                denial.source
            ),
        ),
    };
    let mut findings = vec![
        tools,
        match mode {
            Mode::Deny => Finding::problem(
                "mode",
                format_args!("security is \"deny\", so every command is refused ({source})"),
                format_args!("set the mode to ask at {source}"),
            ),
            Mode::Allowlist => Finding::note(
                "mode",
                format_args!(
                    "allowlist: ask is off, so a miss is refused and nobody is asked ({source})"
                ),
                format_args!("to be asked, set the mode to ask at {source}"),
            ),
            Mode::Full => Finding::note(
                "mode",
                format_args!("full: everything runs that no rule stops ({source})"),
                "for a gate that asks: execgate config set tools.exec.mode auto",
            ),
            Mode::Ask | Mode::Auto => Finding::ok("mode", format_args!("{mode} ({source})")),
        },
    ];
    if let Some(source) = &policy.always_ask {
        let detail = format_args!("ask is \"always\", so even reads wait for a person ({source})");
        findings.push(Finding::note("mode", detail, format_args!("remove it at {source}")));
    }
    let wanted = &policy.wanted_mode;
    if wanted.value != mode {
        findings.push(Finding::note(
            "layers",
            format_args!(
                "{source} is stricter than {} and wins: {mode}, not {}",
                wanted.source, wanted.value
            ),
            format_args!("only a change to {source} loosens it"),
        ));
    }
    findings
}
