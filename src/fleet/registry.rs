//! The gateway's key and its list of nodes.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nkeys::KeyPair;
use serde::{Deserialize, Serialize};

use super::credentials::{Credentials, check_name};
use super::link::{AUTHORITY_FILE, Login};
use super::server;

const FILE: &str = "gateway.key";
pub const NO_FLEET: &str = "this host is not a fleet's gateway; `execgate fleet init` makes it one";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Registry {
    /// `HOST:PORT`, as nodes reach the server.
    pub address: String,
    pub listen: SocketAddr,
    seed: String,
    /// Each node's public key. `None` once it is revoked.
    pub nodes: BTreeMap<String, Option<String>>,
}

impl Registry {
    /// `None` unless this host is a gateway.
    pub fn load(folder: &Path) -> Result<Option<Registry>> {
        super::read_json(&folder.join(FILE))
    }

    /// Makes the keys. For a fleet that exists, it changes only the addresses.
    pub fn init(folder: &Path, address: String, listen: SocketAddr) -> Result<()> {
        if Registry::load(folder)?.is_some() {
            return Registry::update(folder, |registry| {
                (registry.address, registry.listen) = (address, listen);
                Ok(())
            });
        }
        server::make_certificates(folder)?;
        let (seed, nodes) = (KeyPair::new_user().seed()?, BTreeMap::new());
        Registry { address, listen, seed, nodes }.save(folder)
    }

    /// Applies `change`, and writes the server's configuration to match. Changes take turns.
    pub fn update<T>(folder: &Path, change: impl FnOnce(&mut Registry) -> Result<T>) -> Result<T> {
        Registry::load(folder)?.context(NO_FLEET)?;
        let turn = File::open(folder)?;
        turn.lock()?;
        let mut registry = Registry::load(folder)?.context(NO_FLEET)?;
        let result = change(&mut registry)?;
        registry.save(folder)?;
        Ok(result)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        server::configure(folder, self)?;
        super::write(&folder.join(FILE), serde_json::to_vec_pretty(self)?)
    }

    /// Gives a new or revoked node a key, of which the gateway keeps only the public half.
    pub fn add(&mut self, folder: &Path, node: &str) -> Result<Credentials> {
        check_name(node)?;
        ensure!(
            self.nodes.get(node).is_none_or(Option::is_none),
            "{node} is a node already; for a new key, first run `execgate fleet revoke {node}`"
        );
        let key = KeyPair::new_user();
        self.nodes.insert(node.to_owned(), Some(key.public_key()));
        Ok(Credentials {
            node: node.to_owned(),
            server: self.address.clone(),
            seed: key.seed()?,
            gateway: self.key()?.public_key(),
            authority: super::read(&folder.join(AUTHORITY_FILE))?.with_context(|| {
                format!("{AUTHORITY_FILE} is missing from {}", folder.display())
            })?,
        })
    }

    pub fn revoke(&mut self, node: &str) -> Result<()> {
        let Some(key) = self.nodes.get_mut(node) else {
            bail!("no node is named {node:?}; see `execgate fleet nodes`");
        };
        *key = None;
        Ok(())
    }

    /// The names and public keys of the nodes that are not revoked.
    pub fn admitted(&self) -> impl Iterator<Item = (&str, &str)> {
        self.nodes.iter().filter_map(|(node, key)| Some((node.as_str(), key.as_deref()?)))
    }

    pub fn key(&self) -> Result<KeyPair> {
        Ok(KeyPair::from_seed(&self.seed)?)
    }

    /// The gateway's own, to the server on this host.
    pub fn login(&self, folder: &Path) -> Login {
        let mut server = self.listen;
        match server {
            _ if !server.ip().is_unspecified() => {}
            SocketAddr::V4(_) => server.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => server.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        Login {
            server: server.to_string(),
            seed: self.seed.clone(),
            authority: folder.join(AUTHORITY_FILE),
            node: None,
        }
    }
}
