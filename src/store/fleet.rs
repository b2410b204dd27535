//! The cursors that bring a node's log to its gateway exactly once.
//!
//! A node's log is cut into parts, with a new random name each time it starts to ship. So a
//! record is known by node, part and id even where a restored or new database uses an id again.

use std::fs::File;

use rusqlite::{OptionalExtension, Result};
use serde::{Deserialize, Serialize};

use super::Store;
use super::log::{self, Record};

const PARTS: &str = "(SELECT rowid AS number, name, start, confirmed, \
    lead(start, 1, (SELECT coalesce(max(id), 0) FROM decisions)) OVER (ORDER BY rowid) AS last FROM log_parts)";

/// All the records of one part whose ids are above `after` and up to `through`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Batch {
    pub part: String,
    /// How far a gateway has confirmed this part.
    pub confirmed: i64,
    pub after: i64,
    pub through: i64,
    pub records: Vec<Record>,
}

impl Store {
    /// Later records belong to a part of this name. Parts that have arrived are forgotten.
    pub fn begin_log_part(&self, name: &str) -> Result<()> {
        let connection = self.connection.lock();
        connection.execute(
            "INSERT INTO log_parts SELECT ?, coalesce(max(id), 0), coalesce(max(id), 0) FROM decisions",
            [name],
        )?;
        let forget = format!(
            "DELETE FROM log_parts WHERE rowid < \
             (SELECT min(number) FROM {PARTS} WHERE confirmed < last OR name = ?)"
        );
        connection.execute(&forget, [name]).map(drop)
    }

    /// The log is no longer shipped.
    pub fn forget_log_parts(&self) -> Result<()> {
        self.connection.lock().execute("DELETE FROM log_parts", []).map(drop)
    }

    /// The id up to which the gateway has every record. `None` if the log is not shipped.
    pub fn shipped_through(&self) -> Result<Option<i64>> {
        let select = format!(
            "SELECT coalesce(min(confirmed) FILTER (WHERE confirmed < last), max(last)) FROM {PARTS}"
        );
        self.connection.lock().prepare_cached(&select)?.query_row([], |row| row.get(0))
    }

    /// How many records the gateway has not confirmed.
    pub fn unshipped(&self) -> Result<i64> {
        self.shipped_through()?.map_or(Ok(0), |shipped| Ok(self.last_id()? - shipped))
    }

    /// Up to `limit` unconfirmed records after the id `sent`, if there are any.
    pub fn next_batch(&self, sent: i64, limit: u32) -> Result<Option<Batch>> {
        let select = format!(
            "SELECT name, confirmed, last FROM {PARTS} WHERE max(confirmed, ?) < last ORDER BY number"
        );
        let part: Option<(String, i64, i64)> = self
            .connection
            .lock()
            .prepare_cached(&select)?
            .query_row([sent], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
            .optional()?;
        let Some((part, confirmed, last)) = part else {
            return Ok(None);
        };
        let after = sent.max(confirmed);
        let through = last.min(after + i64::from(limit));
        let mut records = self.records_after(after, limit)?;
        records.retain(|record| record.id <= through);
        Ok(Some(Batch { part, confirmed, after, through, records }))
    }

    pub fn confirm_shipped(&self, part: &str, through: i64) -> Result<()> {
        self.connection
            .lock()
            .prepare_cached("UPDATE log_parts SET confirmed = max(confirmed, ?) WHERE name = ?")?
            .execute((through, part))
            .map(drop)
    }

    /// Adds what is new in a node's batch, and says how far its part has now arrived.
    /// A batch that would leave a gap adds nothing.
    pub fn receive_batch(&self, node: &str, batch: Batch) -> Result<i64> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let known: Option<i64> = transaction
            .prepare_cached("SELECT through FROM received WHERE node = ? AND part = ?")?
            .query_row((node, &batch.part), |row| row.get(0))
            .optional()?;
        let known = known.unwrap_or(0).max(batch.confirmed);
        if batch.after > known || batch.through <= known {
            return Ok(known);
        }
        for record in batch.records.into_iter().filter(|record| record.id > known) {
            log::insert(&transaction, &Record { host: node.to_owned(), ..record })?;
        }
        transaction
            .prepare_cached("INSERT OR REPLACE INTO received VALUES (?, ?, ?)")?
            .execute((node, &batch.part, batch.through))?;
        transaction.commit()?;
        Ok(batch.through)
    }

    /// Makes the commits so far survive a loss of power, without holding up the next ones.
    pub fn flush_to_disk(&self) -> std::io::Result<()> {
        let journal = format!("{}-wal", self.connection.lock().path().unwrap_or_default());
        File::open(journal)?.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: u32) -> Record {
        serde_json::from_value(serde_json::json!({
            "id": 0, "time": "2026-01-01T00:00:00Z", "host": "claimed", "uid": number, "agent": "",
            "session": "", "cwd": "/", "command": "true", "class": "read", "verdict": "allow",
            "decider": "policy", "source": "", "reason": "", "waited_ms": 0,
        }))
        .unwrap()
    }

    fn store() -> Store {
        Store::open(":memory:".as_ref()).unwrap()
    }

    fn ship_the_rest(node: &Store, gateway: &Store) {
        while let Some(batch) = node.next_batch(0, 3).unwrap() {
            let part = batch.part.clone();
            let through = gateway.receive_batch("a", batch).unwrap();
            node.confirm_shipped(&part, through).unwrap();
        }
    }

    fn arrived(gateway: &Store) -> Vec<u32> {
        let records = gateway.records_after(0, u32::MAX).unwrap();
        assert!(records.iter().all(|record| record.host == "a"));
        let mut numbers: Vec<_> = records.iter().map(|record| record.uid).collect();
        numbers.sort();
        numbers
    }

    #[test]
    fn records_arrive_once_whatever_is_lost_repeated_or_reordered() {
        for seed in 0..40 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (node, gateway) = (store(), store());
            let (mut written, mut sent, mut under_way) = (0, 0, Vec::new());
            node.begin_log_part("first").unwrap();
            for step in 0..150 {
                match rng.u8(..10) {
                    0..4 => {
                        node.record(&record(written)).unwrap();
                        written += 1;
                    }
                    4..6 => {
                        under_way.extend(node.next_batch(sent, rng.u32(1..5)).unwrap());
                        sent = under_way.last().map_or(0, |batch| batch.through);
                    }
                    6..9 => {
                        let Some(batch) = rng.choice(&under_way) else {
                            continue;
                        };
                        let through = gateway.receive_batch("a", batch.clone()).unwrap();
                        if rng.bool() {
                            node.confirm_shipped(&batch.part, through).unwrap();
                        }
                    }
                    _ => {
                        node.begin_log_part(&step.to_string()).unwrap();
                        sent = 0;
                    }
                }
                let shipped = node.shipped_through().unwrap().unwrap() as u32;
                assert!(arrived(&gateway).starts_with(&Vec::from_iter(0..shipped)), "seed {seed}");
            }
            ship_the_rest(&node, &gateway);
            assert_eq!(arrived(&gateway), Vec::from_iter(0..written), "seed {seed}");
        }
    }

    #[test]
    fn a_database_from_a_backup_loses_no_record_to_a_reused_id() {
        let (node, backup, gateway) = (store(), store(), store());
        for copy in [&node, &backup] {
            copy.begin_log_part("before").unwrap();
            copy.record(&record(0)).unwrap();
        }
        node.record(&record(1)).unwrap();
        ship_the_rest(&node, &gateway);
        backup.begin_log_part("after").unwrap();
        backup.record(&record(2)).unwrap();
        ship_the_rest(&backup, &gateway);
        assert_eq!(arrived(&gateway), [0, 1, 2]);
    }
}
