//! The hourly clean-up: old records go, and full blocks get their digests.

use anyhow::Result;

use super::Filter;
use super::blocks::{Block, DIGESTS};
use crate::policy::file::Log;
use crate::store::Store;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
/// A command waits for at most one such deletion.
const DELETE_AT_ONCE: usize = 256;

impl Store {
    /// Applies the limits, where 0 is none. `now` is in milliseconds. Records after the id
    /// `shipped` stay, because their gateway does not have them yet.
    pub fn tidy_log(&self, limits: &Log, now: i64, shipped: Option<i64>) -> Result<()> {
        self.connection.lock().execute_batch(DIGESTS)?;
        let (reader, all) = (self.reader()?, Filter::default());
        let oldest_kept = match limits.keep_days {
            0 => i64::MIN,
            days => now - i64::from(days) * DAY_MS,
        };
        let mut room = Some(limits.keep_records).filter(|&records| records > 0).unwrap_or(u64::MAX);
        let last = reader.last_id()?;
        // The last record stays, so that no id is ever given out twice.
        let deletable = shipped.unwrap_or(last).min(last - 1);
        for block in reader.blocks(&all)?.into_iter().rev() {
            if let Some(extent) = block
                .digest
                .filter(|extent| extent.earliest >= oldest_kept && extent.records <= room)
            {
                room -= extent.records;
                continue;
            }
            let keys: Vec<(i64, i64)> = reader
                .select("id, time", &all, block.ids(), |row| Ok((row.get(0)?, row.get(1)?)))?;
            let mut expired = Vec::new();
            for (id, time) in keys.into_iter().rev() {
                if id > deletable || (time >= oldest_kept && room > 0) {
                    room = room.saturating_sub(1);
                } else {
                    expired.push(id);
                }
            }
            for ids in expired.chunks(DELETE_AT_ONCE) {
                self.delete(block, ids)?;
            }
            if *block.ids().end() < last {
                self.store_digests(block, &reader.digest(&all, block)?)?;
            }
        }
        Ok(())
    }

    fn delete(&self, block: Block, ids: &[i64]) -> rusqlite::Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        transaction.execute("DELETE FROM digests WHERE block = ?", [block.number])?;
        let delete = "DELETE FROM decisions WHERE id IN (SELECT value FROM json_each(?))";
        transaction.execute(delete, [super::to_json(&ids)?])?;
        transaction.commit()?;
        parking_lot::MutexGuard::unlock_fair(connection);
        Ok(())
    }
}
