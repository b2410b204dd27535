//! The `fleet` table.

use serde::Deserialize;

use crate::policy::file::{File, Host};

/// A node's last good copy of the fleet's policy, in the state folder.
pub const FLEET_COPY: &str = "fleet-policy.toml";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    /// `HOST:PORT` of the NATS server, in place of the address in the credentials.
    pub server: Option<String>,
}

impl File {
    pub fn is_node(&self) -> bool {
        self.tools.exec.host == Some(Host::Node)
    }
}
