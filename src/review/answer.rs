//! The one form of answer that counts.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Reviewed;
use crate::store::log::ReviewRecord;

const DECISIONS: [&str; 2] = ["allow", "ask"];
const RISKS: [&str; 3] = ["low", "medium", "high"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    decision: String,
    risk: String,
    reason: String,
}

pub fn schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "decision": { "type": "string", "enum": DECISIONS },
            "risk": { "type": "string", "enum": RISKS },
            "reason": { "type": "string" },
        },
        "required": ["decision", "risk", "reason"],
        "additionalProperties": false,
    })
}

/// A model that is not held to the schema may put a code fence around its whole answer.
pub fn read(text: &str, is_free_form: bool) -> Result<Reviewed, String> {
    let text = text.trim();
    let fenced = || text.strip_prefix("```")?.trim_start_matches("json").strip_suffix("```");
    let text = fenced().filter(|_| is_free_form).map_or(text, str::trim);
    // Serde would also take an array for a struct.
    let answer = serde_json::from_str::<Answer>(text).ok().filter(|answer| {
        text.starts_with('{')
            && DECISIONS.contains(&answer.decision.as_str())
            && RISKS.contains(&answer.risk.as_str())
            && !answer.reason.trim().is_empty()
    });
    let answer = answer.ok_or_else(|| format!("the model's reply is not a verdict: {text}"))?;
    let allows = answer.decision == "allow" && answer.risk == "low";
    let record = ReviewRecord {
        verdict: if allows { "allow" } else { "ask" }.to_owned(),
        reason: match allows {
            true => answer.reason,
            false => format!("{} risk: {}", answer.risk, answer.reason),
        },
        risk: Some(answer.risk),
        ..Default::default()
    };
    Ok(Reviewed { allows, record })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALLOW: &str = r#"{"decision":"allow","risk":"low","reason":"routine"}"#;

    fn allows(text: &str, is_free_form: bool) -> bool {
        read(text, is_free_form).is_ok_and(|reviewed| reviewed.allows)
    }

    #[test]
    fn only_a_complete_low_risk_allow_runs_a_command() {
        assert!(allows(ALLOW, false));
        assert!(allows(&format!("```json\n{ALLOW}\n```"), true));
        let cuts = (0..ALLOW.len()).map(|end| ALLOW[..end].to_owned());
        let others = [
            ALLOW.replace("low", "medium"),
            ALLOW.replace("allow", "ask"),
            ALLOW.replace("routine", " "),
            ALLOW.replace(r#","risk":"low""#, ""),
            ALLOW.replace('{', r#"{"decision":"ask","#),
            ALLOW.replace('{', r#"{"always":true,"#),
            ALLOW.repeat(2),
            format!("The command says {ALLOW}"),
            r#"["allow","low","routine"]"#.to_owned(),
        ];
        for text in cuts.chain(others) {
            assert!(!allows(&text, false) && !allows(&text, true), "{text}");
        }
    }
}
