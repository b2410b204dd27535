//! Moves the nodes' records from the stream into the gateway's log.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, stream};
use futures_util::StreamExt;

use super::{Gateway, tell};
use crate::fleet::link::Link;
use crate::fleet::message::ToNode;
use crate::fleet::subject;
use crate::store::fleet::Batch;

const CONSUMER: &str = "gateway";
/// When the stream is full, records wait on their nodes.
const STREAM_BYTES: i64 = 256 << 20;
const BATCHES_AT_ONCE: usize = 64;
/// Half of what the server buffers for a client before it drops it as too slow.
const BYTES_AT_ONCE: usize = 32 << 20;
const PULL_HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) async fn open_stream(link: &Link) -> Result<pull::Stream> {
    let stream = jetstream::new(link.client.clone())
        .get_or_create_stream(stream::Config {
            name: subject::AUDIT_STREAM.to_owned(),
            subjects: vec![subject::audit("*")],
            retention: stream::RetentionPolicy::WorkQueue,
            discard: stream::DiscardPolicy::New,
            max_bytes: STREAM_BYTES,
            ..Default::default()
        })
        .await?;
    // The old consumer, if there is one, would hold back what it had handed out, and so break the order.
    let _ = stream.delete_consumer(CONSUMER).await;
    let consumer = stream
        .create_consumer(pull::Config {
            durable_name: Some(CONSUMER.to_owned()),
            ..Default::default()
        })
        .await?;
    let batches = consumer
        .stream()
        .max_messages_per_batch(BATCHES_AT_ONCE)
        .max_bytes_per_batch(BYTES_AT_ONCE)
        .heartbeat(PULL_HEARTBEAT);
    Ok(batches.messages().await?)
}

impl Gateway {
    pub(super) async fn collect_log(
        self: Arc<Gateway>,
        link: Link,
        batches: pull::Stream,
    ) -> Result<Infallible> {
        let mut batches = batches.ready_chunks(BATCHES_AT_ONCE);
        while let Some(messages) = batches.next().await {
            let messages = messages.into_iter().collect::<Result<Vec<_>, _>>()?;
            let receipts = tokio::task::block_in_place(|| self.store_batches(&messages))
                .context("cannot store the nodes' records")?;
            for (node, receipt) in receipts {
                tell(&link, node, &receipt).await?;
            }
            for message in &messages {
                message.ack().await.map_err(|error| anyhow!(error))?;
            }
        }
        bail!("the audit stream has ended")
    }

    /// The receipts, which are true by the time they are given out.
    fn store_batches<'a>(
        &self,
        messages: &'a [jetstream::Message],
    ) -> Result<Vec<(&'a str, ToNode)>> {
        let mut receipts = Vec::new();
        for message in messages {
            match self.open::<Batch>(message) {
                Ok((node, batch)) => {
                    let part = batch.part.clone();
                    let through = self.store.receive_batch(node, batch)?;
                    receipts.push((node, ToNode::Stored { part, through }));
                }
                Err(error) => self.reject(message, error),
            }
        }
        self.store.flush_to_disk()?;
        Ok(receipts)
    }
}
