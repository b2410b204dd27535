//! The NATS subjects, and which of them a node may use.

pub const BEACON: &str = "execgate.beacon";
pub const AUDIT_STREAM: &str = "execgate-audit";
pub const POLICY_BUCKET: &str = "execgate-policy";
pub const POLICY_KEY: &str = "policy";
/// The stream and the subject behind that bucket and key.
pub const POLICY_STREAM: &str = "KV_execgate-policy";
pub const POLICY: &str = "$KV.execgate-policy.policy";

pub fn to_gateway(node: &str) -> String {
    format!("execgate.up.{node}")
}

pub fn to_node(node: &str) -> String {
    format!("execgate.down.{node}")
}

pub fn audit(node: &str) -> String {
    format!("execgate.audit.{node}")
}

pub fn inbox(node: &str) -> String {
    format!("execgate.inbox.{node}")
}

/// The node that a subject belongs to.
pub fn node_of(subject: &str) -> &str {
    subject.rsplit('.').next().unwrap_or_default()
}

/// Of JetStream's API a node gets one read of one key. A consumer could deliver anywhere.
pub fn node_may_publish(node: &str) -> [String; 3] {
    let read_policy = format!("$JS.API.DIRECT.GET.{POLICY_STREAM}.{POLICY}");
    [to_gateway(node), audit(node), read_policy]
}

pub fn node_may_subscribe(node: &str) -> [String; 3] {
    [to_node(node), format!("{}.>", inbox(node)), BEACON.to_owned()]
}
