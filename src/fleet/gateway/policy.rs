//! Gives each good state of the fleet's policy file a version, and keeps it in the bucket.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::{self, kv, stream};
use parking_lot::Mutex;

use crate::fleet::link::{Fault, Link};
use crate::fleet::message::Published;
use crate::fleet::{self, subject};
use crate::policy::{Layer, Role};
use crate::store;

pub const POLICY_TEMPLATE: &str = r#"# The policy of every node. The gateway publishes this file whenever it is saved.
# A node can be stricter than this, and never looser than its mode, ask rules and deny rules.

[tools.exec]
# mode = "ask"

[tools.exec.rules]
allow = []
ask = []
deny = []
"#;
const MAX_POLICY: usize = 1 << 20;
/// An editor can empty a file before it fills it.
const SETTLING: Duration = Duration::from_millis(100);
const CHECK_BUCKET_EVERY: Duration = Duration::from_secs(10);

pub struct Publisher {
    source: PathBuf,
    last_good_file: PathBuf,
    current: Mutex<Arc<Published>>,
    pub fault: Fault,
}

impl Publisher {
    pub fn open(source: PathBuf, folder: &Path) -> Result<Publisher> {
        let last_good_file = folder.join("published.json");
        let current = fleet::read_json(&last_good_file)?.unwrap_or_default();
        Ok(Publisher {
            source,
            last_good_file,
            current: Mutex::new(current),
            fault: Fault::default(),
        })
    }

    pub fn version(&self) -> i64 {
        self.current.lock().version
    }

    /// Takes up a change of the file. With a mistake in it, the last good policy stays.
    pub fn refresh(&self) {
        self.fault.note(self.take_up_change().context("the fleet's policy is not published"));
    }

    fn take_up_change(&self) -> Result<()> {
        let (text, current) = (self.read()?, self.current.lock().clone());
        if current.version > 0 && current.text == text {
            return Ok(());
        }
        Layer::parse(Role::Fleet, &self.source, &text)?;
        std::thread::sleep(SETTLING);
        if self.read()? == text {
            let published = Published { version: store::now().max(current.version + 1), text };
            fleet::write(&self.last_good_file, serde_json::to_vec(&published)?)?;
            *self.current.lock() = Arc::new(published);
        }
        Ok(())
    }

    fn read(&self) -> Result<String> {
        let name = self.source.display();
        let text = fleet::read(&self.source)?.with_context(|| format!("{name} is missing"))?;
        ensure!(text.len() <= MAX_POLICY, "{name} is larger than 1 MiB");
        Ok(text)
    }
}

pub(super) struct Bucket {
    store: kv::Store,
    /// The version that it was last seen to hold, and when.
    checked: Option<(i64, Instant)>,
}

pub(super) async fn open_bucket(link: &Link) -> Result<Bucket> {
    let context = jetstream::new(link.client.clone());
    // This is what `create_key_value` makes, but that cannot read a 2.9 server's account report.
    let stream = stream::Config {
        name: subject::POLICY_STREAM.to_owned(),
        subjects: vec![format!("$KV.{}.>", subject::POLICY_BUCKET)],
        max_messages_per_subject: 1,
        discard: stream::DiscardPolicy::New,
        allow_direct: true,
        allow_rollup: true,
        deny_delete: true,
        ..Default::default()
    };
    context.get_or_create_stream(stream).await?;
    let store = context.get_key_value(subject::POLICY_BUCKET).await?;
    Ok(Bucket { store, checked: None })
}

impl Bucket {
    /// Sees to it that the bucket holds the current policy, and gives its version.
    pub(super) async fn stock(&mut self, link: &Link, publisher: &Publisher) -> Result<i64> {
        let current = publisher.current.lock().clone();
        let is_stocked = self.checked.is_some_and(|(version, time)| {
            version == current.version && time.elapsed() < CHECK_BUCKET_EVERY
        });
        if current.version > 0 && !is_stocked {
            let sealed = link.seal(subject::POLICY, &current)?;
            if self.store.get(subject::POLICY_KEY).await?.is_none_or(|held| held != sealed) {
                self.store.put(subject::POLICY_KEY, sealed.into()).await?;
            }
            self.checked = Some((current.version, Instant::now()));
        }
        Ok(current.version)
    }
}
