//! A node's copy of the fleet's policy.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use async_nats::jetstream;
use async_nats::jetstream::stream::DirectGetErrorKind;

use super::Node;
use crate::fleet::link::Link;
use crate::fleet::message::{self, Published};
use crate::fleet::{self, subject};
use crate::policy::{Layer, Role};

/// The version is a comment on the last line, so that one write replaces both, and a rule has the
/// same line number as on the gateway.
pub struct Copy {
    file: PathBuf,
    /// Names the gateway, since another fleet's versions do not count.
    label: String,
    version: AtomicI64,
}

impl Copy {
    pub fn open(file: PathBuf, gateway: &str) -> Result<Copy> {
        let label = format!("# Published by {gateway} as version ");
        fleet::create_policy_file(&file, "")?;
        let text = fleet::read(&file)?.unwrap_or_default();
        let version = text.lines().last().and_then(|line| line.strip_prefix(&label)?.parse().ok());
        Ok(Copy { file, label, version: version.unwrap_or(0).into() })
    }

    pub fn version(&self) -> i64 {
        self.version.load(SeqCst)
    }

    fn replace(&self, Published { version, text }: Published) -> Result<()> {
        ensure!(version >= self.version(), "it is older than the one in force");
        if version > self.version() {
            Layer::parse(Role::Fleet, &self.file, &text)?;
            fleet::write(&self.file, format!("{text}\n{}{version}\n", self.label))?;
            self.version.store(version, SeqCst);
        }
        Ok(())
    }
}

impl Node {
    /// Reads the bucket on connecting, and whenever a beacon tells of a newer version.
    pub(super) async fn follow_policy(&self, link: &Link) -> Result<Infallible> {
        let context = jetstream::new(link.client.clone());
        let bucket = context.get_stream_no_info(subject::POLICY_STREAM).await?;
        loop {
            let fetched = match bucket.direct_get_last_for_subject(subject::POLICY).await {
                Ok(entry) => message::open(&self.gateway, subject::POLICY, &entry.payload)
                    .and_then(|published| {
                        tokio::task::block_in_place(|| self.policy.replace(published))
                    })
                    .context("refused the published policy"),
                Err(error) if error.kind() == DirectGetErrorKind::NotFound => Ok(()),
                Err(error) => Err(error).context("cannot fetch the published policy"),
            };
            self.policy_fault.note(fetched);
            self.greet_now.notify_one();
            self.fetch_now.notified().await;
        }
    }
}
