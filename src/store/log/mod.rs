//! The audit log: one record for each decision, written before the command starts.

mod blocks;
mod query;
mod refusals;
mod retention;
pub mod summary;

use rusqlite::types::Type;
use rusqlite::{Connection, Result, Row, params};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde::{Deserialize, Serialize};

pub use blocks::Block;
pub use query::Filter;

use super::Store;
use crate::catalog::Class;
use crate::os::process::ProcessId;
use crate::policy::Verdict;
use crate::policy::file::RuleSpec;

/// Text in a record is already masked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Set by the store.
    pub id: i64,
    pub time: jiff::Timestamp,
    pub host: String,
    pub uid: u32,
    pub agent: String,
    pub session: String,
    pub workspace: Option<String>,
    pub cwd: String,
    pub command: String,
    pub class: Class,
    /// `ask` means that the command did not run and its request stayed open.
    pub verdict: Verdict,
    pub decider: Decider,
    /// The file and line, catalogue entry, model or person that decided.
    pub source: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The time spent waiting for a person.
    pub waited_ms: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<ReviewRecord>,
    /// For a miss, the rules that would have let it run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleSpec>,
    /// The process that became the command, if its children get only the second look.
    #[serde(skip)]
    pub approved: Option<Approved>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Approved {
    pub process: ProcessId,
    /// Children that started before this are not the command's.
    pub since: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decider {
    /// The mode, a rule or the catalogue.
    Policy,
    /// One of the operator's hooks.
    Hook,
    Reviewer,
    Person,
    /// Nobody answered.
    Fallback,
    /// A limit, a change after approval, or a fault.
    Gate,
}

impl std::fmt::Display for Decider {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What the reviewer said, whether or not it decided.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ReviewRecord {
    pub model: String,
    /// `allow`, `ask`, or `error` where there was no usable answer.
    pub verdict: String,
    pub risk: Option<String>,
    pub reason: String,
    pub ms: u32,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

pub(super) const COLUMNS: &str = "id, time, host, uid, agent, session, workspace, cwd, command, class, verdict, \
    decider, source, reason, request, waited_ms, review, rules";

impl Store {
    pub fn record(&self, record: &Record) -> Result<()> {
        insert(&self.connection.lock(), record)
    }

    /// Up to `limit` records after the one with this id, oldest first.
    pub fn records_after(&self, id: i64, limit: u32) -> Result<Vec<Record>> {
        let connection = self.connection.lock();
        let mut select = connection.prepare_cached(&format!(
            "SELECT {COLUMNS} FROM decisions WHERE id > ? ORDER BY id LIMIT ?"
        ))?;
        select.query_map((id, limit), from_row)?.collect()
    }

    /// The processes of the latest approved commands, with their sessions. Most have ended.
    pub fn approved_processes(&self, limit: u32) -> Result<Vec<(Approved, String)>> {
        let connection = self.connection.lock();
        let mut select = connection.prepare(
            "SELECT pid, started, since, session FROM (SELECT * FROM decisions ORDER BY id DESC LIMIT ?) WHERE pid NOT NULL",
        )?;
        let approved = |row: &Row| {
            let process = ProcessId { pid: row.get(0)?, start: row.get::<_, i64>(1)? as u64 };
            Ok((Approved { process, since: row.get::<_, i64>(2)? as u64 }, row.get(3)?))
        };
        select.query_map([limit], approved)?.collect()
    }
}

pub(super) fn insert(connection: &Connection, record: &Record) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO decisions (time, host, uid, agent, session, workspace, cwd, command, class, verdict, decider, \
         source, reason, request, waited_ms, review, rules, pid, started, since) \
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    insert.execute(params![
        record.time.as_millisecond(),
        record.host,
        record.uid,
        record.agent,
        record.session,
        record.workspace,
        record.cwd,
        record.command,
        record.class.name(),
        record.verdict.to_string(),
        record.decider.to_string(),
        record.source,
        record.reason,
        record.request,
        record.waited_ms,
        record.review.as_ref().map(to_json).transpose()?,
        (!record.rules.is_empty()).then(|| to_json(&record.rules)).transpose()?,
        record.approved.map(|approved| approved.process.pid),
        record.approved.map(|approved| approved.process.start as i64),
        record.approved.map(|approved| approved.since as i64),
    ])?;
    Ok(())
}

/// Reads a row of [`COLUMNS`].
pub(super) fn from_row(row: &Row) -> Result<Record> {
    Ok(Record {
        id: row.get(0)?,
        time: jiff::Timestamp::from_millisecond(row.get(1)?)
            .map_err(|error| unreadable(1, error))?,
        host: row.get(2)?,
        uid: row.get(3)?,
        agent: row.get(4)?,
        session: row.get(5)?,
        workspace: row.get(6)?,
        cwd: row.get(7)?,
        command: row.get(8)?,
        class: named(row, 9)?,
        verdict: named(row, 10)?,
        decider: named(row, 11)?,
        source: row.get(12)?,
        reason: row.get(13)?,
        request: row.get(14)?,
        waited_ms: row.get(15)?,
        review: json(row, 16)?,
        rules: json::<Option<_>>(row, 17)?.unwrap_or_default(),
        approved: None,
    })
}

/// A column that holds the name of an enum's variant.
pub(super) fn named<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    let name = row.get_ref(column)?.as_str()?;
    T::deserialize(name.into_deserializer())
        .map_err(|error: value::Error| unreadable(column, error))
}

pub(super) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?;
    serde_json::from_str(text.unwrap_or("null")).map_err(|error| unreadable(column, error))
}

pub(super) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

fn unreadable(
    column: usize,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}
