//! Requests for approval. Each change of state is one statement, so the first answer wins and
//! an approval is used once, whatever happens to the daemon.

use rusqlite::{OptionalExtension, Result, Row, params};
use serde::{Deserialize, Serialize};

use super::Store;
use super::log::{json, named, to_json};
use crate::catalog::Class;
use crate::policy::file::RuleSpec;

/// What a person is asked. Its text is masked, but not yet made visible for a terminal or chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub created: jiff::Timestamp,
    pub expires: jiff::Timestamp,
    pub host: String,
    pub uid: u32,
    pub agent: String,
    pub session: String,
    pub cwd: String,
    pub command: String,
    pub class: Class,
    /// What it would do, a line each.
    pub effects: Vec<String>,
    /// Why it was held.
    pub reason: String,
    pub source: String,
    /// Why the reviewer passed it up.
    pub review: Option<String>,
    /// What `allow-always` would save. Empty where that is not offered.
    pub always: Vec<RuleSpec>,
    /// A hash of everything that an approval is bound to.
    pub binding: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Open,
    AllowedOnce,
    AllowedAlways,
    /// The approval has run its command.
    Used,
    Denied,
    Expired,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub request: Request,
    pub state: State,
    pub answered_by: Option<String>,
}

const COLUMNS: &str = "details, state, answered_by";

fn from_row(row: &Row) -> Result<Stored> {
    Ok(Stored { request: json(row, 0)?, state: named(row, 1)?, answered_by: row.get(2)? })
}

impl Store {
    fn requests(&self, statement: &str, values: impl rusqlite::Params) -> Result<Vec<Stored>> {
        self.connection.lock().prepare_cached(statement)?.query_map(values, from_row)?.collect()
    }

    pub fn add_request(&self, request: &Request) -> Result<()> {
        let values = params![
            request.id,
            request.binding,
            request.expires.as_millisecond(),
            to_json(request)?
        ];
        let insert = "INSERT INTO requests (id, binding, state, expires, details) VALUES (?, ?, 'open', ?, ?)";
        self.connection.lock().execute(insert, values).map(drop)
    }

    /// Oldest first.
    pub fn open_requests(&self) -> Result<Vec<Stored>> {
        self.requests(
            &format!("SELECT {COLUMNS} FROM requests WHERE state = 'open' ORDER BY rowid"),
            [],
        )
    }

    pub fn count_open_requests(&self) -> Result<u32> {
        self.connection.lock().query_row(
            "SELECT count(*) FROM requests WHERE state = 'open'",
            [],
            |row| row.get(0),
        )
    }

    pub fn open_request_bound_to(&self, binding: &str) -> Result<Option<Stored>> {
        let select = format!("SELECT {COLUMNS} FROM requests WHERE state = 'open' AND binding = ?");
        Ok(self.requests(&select, [binding])?.pop())
    }

    pub fn requests_starting_with(&self, prefix: &str) -> Result<Vec<Stored>> {
        self.requests(
            &format!("SELECT {COLUMNS} FROM requests WHERE id >= ?1 AND id < ?1 || '~'"),
            [prefix],
        )
    }

    pub fn open_requests_with_binding_prefix(&self, prefix: &str) -> Result<Vec<Stored>> {
        let select = format!(
            "SELECT {COLUMNS} FROM requests WHERE state = 'open' AND binding >= ?1 AND binding < ?1 || '~'"
        );
        self.requests(&select, [prefix])
    }

    /// The request with exactly this id, and the time at which it, or its answer, expires.
    pub fn request(&self, id: &str) -> Result<Option<(Stored, i64)>> {
        self.connection
            .lock()
            .prepare_cached(&format!("SELECT {COLUMNS}, expires FROM requests WHERE id = ?"))?
            .query_row([id], |row| Ok((from_row(row)?, row.get(3)?)))
            .optional()
    }

    /// Closes an open request, which can then be used until `until`. `None` if it was not open.
    pub fn answer_request(
        &self,
        request: &Request,
        state: State,
        by: &str,
        now: i64,
        until: i64,
    ) -> Result<Option<Stored>> {
        let update = format!(
            "UPDATE requests SET state = ?, answered_by = ?, answered = ?, expires = ?, details = ? \
             WHERE id = ? AND state = 'open' RETURNING {COLUMNS}"
        );
        Ok(self
            .requests(&update, (state.to_string(), by, now, until, to_json(request)?, &request.id))?
            .pop())
    }

    /// Uses up an approval with this binding, and gives its request's id and who gave it.
    /// One that seems to come from the future does not count: the clock has jumped.
    pub fn use_approval(&self, binding: &str, now: i64) -> Result<Option<(String, String)>> {
        let mut connection = self.connection.lock();
        // The commit must be seen to succeed, which it would not be if a row were only returned.
        let transaction = connection.transaction()?;
        let update = "UPDATE requests SET state = 'used' WHERE id = (SELECT id FROM requests \
            WHERE state IN ('allowed-once', 'allowed-always') AND binding = ?1 AND answered <= ?2 AND ?2 < expires) \
            RETURNING id, answered_by";
        let used = transaction
            .query_row(update, (binding, now), |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?;
        transaction.commit()?;
        Ok(used)
    }

    pub fn expire_requests(&self, now: i64) -> Result<Vec<Stored>> {
        let update = format!(
            "UPDATE requests SET state = 'expired' WHERE state = 'open' AND expires <= ? RETURNING {COLUMNS}"
        );
        self.requests(&update, [now])
    }

    /// The audit log keeps what became of them.
    pub fn forget_requests_closed_before(&self, time: i64) -> Result<()> {
        self.connection
            .lock()
            .execute("DELETE FROM requests WHERE state != 'open' AND expires < ?", [time])
            .map(drop)
    }
}
