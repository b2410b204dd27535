//! One connection to the server. When it is lost, all that was built on it starts afresh.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};
use nkeys::KeyPair;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{message, subject};

pub const AUTHORITY_FILE: &str = "authority.pem";
/// The name in the server's certificate. The authority signs no other, so the address can change.
pub const SERVER_NAME: &str = "execgate-fleet";
const RETRY: Duration = Duration::from_secs(1);
const PING: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq)]
pub struct Login {
    pub server: String,
    pub seed: String,
    pub authority: PathBuf,
    /// `None` for the gateway.
    pub node: Option<String>,
}

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    key: Arc<KeyPair>,
}

impl Link {
    pub async fn send(&self, subject: &str, value: &impl Serialize) -> Result<()> {
        let sealed = self.seal(subject, value)?;
        Ok(self.client.publish(subject.to_owned(), sealed.into()).await?)
    }

    pub fn seal(&self, subject: &str, value: &impl Serialize) -> Result<Vec<u8>> {
        message::seal(&self.key, subject, value)
    }
}

impl Login {
    /// The link, and what happens to it.
    pub async fn connect(&self) -> Result<(Link, mpsc::UnboundedReceiver<Event>)> {
        let (tell, events) = mpsc::unbounded_channel();
        let mut options = ConnectOptions::with_nkey(self.seed.clone())
            .name(self.node.as_deref().unwrap_or("gateway"))
            .require_tls(true)
            .add_root_certificates(self.authority.clone())
            .tls_server_name(SERVER_NAME)
            .ignore_discovered_servers()
            .ping_interval(PING)
            .max_reconnects(1)
            .event_callback(move |event| {
                let _ = tell.send(event);
                std::future::ready(())
            });
        if let Some(node) = &self.node {
            options = options.custom_inbox_prefix(subject::inbox(node));
        }
        let server = &self.server;
        let client = match options.connect(format!("tls://{server}")).await {
            Ok(client) => client,
            Err(error) if error.kind() == ConnectErrorKind::AuthorizationViolation => {
                bail!("the server at {server} refuses this host's key, as it does a revoked one")
            }
            Err(error) => bail!("cannot connect to the server at {server}: {error}"),
        };
        let key = Arc::new(KeyPair::from_seed(&self.seed)?);
        Ok((Link { client, key }, events))
    }

    /// Runs `session` on one connection after another. `fault` gets the reason whenever one ends.
    pub async fn keep_connected<Session: Future<Output = Result<Infallible>>>(
        &self,
        fault: &Fault,
        session: impl Fn(Link) -> Session,
    ) -> Infallible {
        loop {
            let Err(error) = match self.connect().await {
                Ok((link, mut events)) => {
                    let lost = async {
                        while !matches!(
                            events.recv().await,
                            None | Some(Event::Disconnected | Event::Closed)
                        ) {}
                    };
                    tokio::select! {
                        ended = session(link) => ended,
                        () = lost => Err(anyhow!("lost the connection to the server at {}", self.server)),
                    }
                }
                Err(error) => Err(error),
            };
            fault.set(&error);
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// What is wrong at present. The daemon's log gets it once, however often it recurs.
#[derive(Default)]
pub struct Fault(Mutex<Option<String>>);

impl Fault {
    pub fn set(&self, error: &anyhow::Error) {
        let text = format!("{error:#}");
        if self.0.lock().replace(text.clone()).as_ref() != Some(&text) {
            tracing::warn!("fleet: {}", crate::text::visible_line(&text));
        }
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    /// Sets or clears it.
    pub fn note(&self, result: Result<()>) {
        result.map_or_else(|error| self.set(&error), |()| self.clear());
    }

    pub fn get(&self) -> Option<String> {
        self.0.lock().clone()
    }
}
