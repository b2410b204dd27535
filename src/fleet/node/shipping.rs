//! Sends the audit log from the database, away from the path of any command.
//!
//! The stream takes records while the gateway is down, but only the gateway's word counts as
//! delivery. Without it they are sent again.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_nats::jetstream;

use super::Node;
use crate::fleet::link::Link;
use crate::fleet::message::MAX_MESSAGE;
use crate::fleet::subject;
use crate::store::fleet::Batch;
use crate::store::log::Record;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const BATCH_RECORDS: u32 = 256;
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_PATIENCE: Duration = Duration::from_secs(120);
/// What is kept of each text of a record that fits in no message.
const CUT_TO: usize = 64 << 10;

impl Node {
    pub(super) async fn ship_log(&self, link: &Link) -> Result<Infallible> {
        let stream = jetstream::new(link.client.clone());
        let (mut sent, mut confirmed) = (0, 0);
        let (mut progress, mut patience) = (Instant::now(), FIRST_PATIENCE);
        loop {
            let shipped = self.store.shipped_through()?.unwrap_or(0);
            if shipped > confirmed || shipped >= sent || self.contact().is_none() {
                (confirmed, progress, patience) = (shipped, Instant::now(), FIRST_PATIENCE);
            } else if progress.elapsed() > patience {
                (sent, progress, patience) =
                    (0, Instant::now(), LONGEST_PATIENCE.min(patience * 2));
            }
            let drained = self.drain(link, &stream, &mut sent).await;
            self.shipping_fault.note(drained.context("cannot ship the audit log"));
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Sends what is there now. What comes meanwhile waits, so that batches stay large.
    async fn drain(&self, link: &Link, stream: &jetstream::Context, sent: &mut i64) -> Result<()> {
        let (subject, last) = (subject::audit(&self.name), self.store.last_id()?);
        while *sent < last
            && let Some(mut batch) = self.store.next_batch(*sent, BATCH_RECORDS)?
        {
            let mut sealed = link.seal(&subject, &batch)?;
            while sealed.len() > MAX_MESSAGE {
                shrink(&mut batch)?;
                sealed = link.seal(&subject, &batch)?;
            }
            stream.publish(subject.clone(), sealed.into()).await?.await?;
            *sent = batch.through;
        }
        Ok(())
    }
}

fn shrink(batch: &mut Batch) -> Result<()> {
    if let [record] = &mut batch.records[..] {
        return cut(record);
    }
    batch.records.truncate(batch.records.len() / 2);
    batch.through = batch.records.last().context("an empty batch is too large")?.id;
    Ok(())
}

fn cut(record: &mut Record) -> Result<()> {
    let Record { command, reason, source, cwd, agent, workspace, rules, .. } = record;
    rules.clear();
    let texts = [command, reason, source, cwd, agent].into_iter().chain(workspace);
    let long: Vec<_> = texts.filter(|text| text.len() > 2 * CUT_TO).collect();
    anyhow::ensure!(!long.is_empty(), "record {} is too large", record.id);
    for text in long {
        text.truncate(text.floor_char_boundary(CUT_TO));
        text.push_str("… [cut; the node's log has the rest]");
    }
    Ok(())
}
