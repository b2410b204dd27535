//! What an agent session has lately been refused.

use rusqlite::{Result, Row};

use super::{json, named};
use crate::store::Store;
use crate::store::requests::Stored;

impl Store {
    /// The session's requests, raised or denied since this time, that nobody has approved.
    pub fn unapproved_requests(
        &self,
        session: &str,
        since: jiff::Timestamp,
    ) -> Result<Vec<Stored>> {
        let connection = self.connection.lock();
        let mut select = connection.prepare_cached(
            "SELECT details, state, answered_by FROM requests \
             WHERE state IN ('open', 'denied', 'expired') AND expires >= ?2 AND details ->> 'session' = ?1 \
             AND coalesce(answered, unixepoch(details ->> 'created') * 1000) >= ?2 ORDER BY rowid",
        )?;
        let stored = |row: &Row| {
            Ok(Stored { request: json(row, 0)?, state: named(row, 1)?, answered_by: row.get(2)? })
        };
        select.query_map((session, since.as_millisecond()), stored)?.collect()
    }
}
