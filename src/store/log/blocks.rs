//! The log in blocks of consecutive ids. A full block gets a digest, so that a query can skip it
//! or take its sums. Unlike an index, that costs nothing when a record is written.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::Filter;
use crate::store::Store;

const BLOCK: i64 = 4096;
/// Some work on a block analyses shell text.
const WORKER_STACK: usize = 16 << 20;
const MAX_WORKERS: usize = 8;

/// Derived from `decisions` alone. Every query gives the same answer without it.
pub(super) const DIGESTS: &str = "CREATE TABLE IF NOT EXISTS digests (
    block INTEGER NOT NULL, host TEXT NOT NULL, agent TEXT NOT NULL,
    earliest INTEGER NOT NULL, latest INTEGER NOT NULL, records INTEGER NOT NULL, verdicts INTEGER NOT NULL,
    totals TEXT NOT NULL, denied TEXT NOT NULL, prompts TEXT NOT NULL
) STRICT;
CREATE INDEX IF NOT EXISTS digests_by_block ON digests (block, host, agent, earliest, latest, records, verdicts)";

/// A block that may hold records that a filter takes.
#[derive(Debug, Clone, Copy)]
pub struct Block {
    pub(super) number: i64,
    /// What its digest says of those records.
    pub(super) digest: Option<Extent>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    pub earliest: i64,
    pub latest: i64,
    pub records: u64,
}

impl Block {
    pub fn ids(self) -> RangeInclusive<i64> {
        self.number * BLOCK..=(self.number + 1) * BLOCK - 1
    }
}

impl Store {
    /// The id of the record that arrived last, or 0.
    pub fn last_id(&self) -> rusqlite::Result<i64> {
        let select = "SELECT coalesce(max(id), 0) FROM decisions";
        self.connection.lock().query_row(select, [], |row| row.get(0))
    }

    /// In order of arrival.
    pub fn blocks(&self, filter: &Filter) -> Result<Vec<Block>> {
        let last = self.last_id()?;
        let connection = self.connection.lock();
        let select = "SELECT coalesce(min(id), 0) FROM decisions";
        let first: i64 = connection.query_row(select, [], |row| row.get(0))?;
        let mut digests = extents(&connection, filter)?;
        let blocks =
            (first / BLOCK..=last / BLOCK).filter_map(|number| match digests.remove(&number) {
                Some(None) => None,
                digest => Some(Block { number, digest: digest.flatten() }),
            });
        Ok(blocks.collect())
    }

    /// Does `work` for each block, on all cores and with connections of its own.
    pub fn scan<T: Send>(
        &self,
        blocks: &[Block],
        work: impl Fn(&Store, Block) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let worker = || {
            let (reader, mut done) = (self.reader()?, Vec::new());
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(block) = blocks.get(index) else {
                    return anyhow::Ok(done);
                };
                done.push((index, work(&reader, *block)?));
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut results = BTreeMap::new();
        std::thread::scope(|scope| {
            let spawn = |_| {
                std::thread::Builder::new().stack_size(WORKER_STACK).spawn_scoped(scope, worker)
            };
            let workers: Vec<_> =
                (0..cores.min(MAX_WORKERS).min(blocks.len())).map(spawn).collect();
            for worker in workers {
                results.extend(
                    worker?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                );
            }
            Ok(results.into_values().collect())
        })
    }

    /// Another connection, whose reads keep no command waiting.
    pub(super) fn reader(&self) -> Result<Store> {
        let path = self.connection.lock().path().map(std::path::PathBuf::from);
        let reader = path.map(|path| Store::open_to_read(&path)).transpose()?;
        reader.flatten().context("the database is gone")
    }
}

/// For each block with a digest, the extent of what the filter may take from it.
fn extents(
    connection: &Connection,
    filter: &Filter,
) -> rusqlite::Result<BTreeMap<i64, Option<Extent>>> {
    if !connection.table_exists(None, "digests")? {
        return Ok(BTreeMap::new());
    }
    let (condition, values) = filter.on_digests();
    let mut select = connection.prepare(&format!(
        "SELECT block, min(earliest) FILTER (WHERE taken), max(latest) FILTER (WHERE taken), sum(records * taken) \
         FROM (SELECT block, earliest, latest, records, {condition} AS taken FROM digests) GROUP BY block"
    ))?;
    let rows = select.query_map(rusqlite::params_from_iter(values), |row| {
        let records = row.get::<_, i64>(3)? as u64;
        let times = row.get::<_, Option<i64>>(1)?.zip(row.get(2)?);
        Ok((row.get(0)?, times.map(|(earliest, latest)| Extent { earliest, latest, records })))
    })?;
    rows.collect()
}
