//! Finding records in the audit log.

use rusqlite::types::Value;
use rusqlite::{Result, params_from_iter};

use super::{COLUMNS, Record, from_row};
use crate::policy::Verdict;
use crate::store::Store;

/// What a record must be like. The default takes all.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub since: Option<jiff::Timestamp>,
    pub until: Option<jiff::Timestamp>,
    pub agent: Option<String>,
    pub host: Option<String>,
    /// Any of these.
    pub verdicts: Vec<Verdict>,
    /// In the command, in any ASCII letter case.
    pub text: Option<String>,
}

impl Filter {
    /// An SQL condition and its values.
    fn condition(&self) -> (String, Vec<Value>) {
        let time = |time: Option<jiff::Timestamp>| time.map(|time| time.as_millisecond().into());
        let pattern = self.text.as_ref().map(|text| {
            let literal = text.replace('\\', r"\\").replace('%', r"\%");
            format!("%{}%", literal.replace('_', r"\_")).into()
        });
        let terms: [(&str, Option<Value>); 5] = [
            ("time >= ?", time(self.since)),
            ("time < ?", time(self.until)),
            (
                "agent = ? COLLATE NOCASE",
                self.agent.clone().map(Into::into),
            ),
            ("host = ? COLLATE NOCASE", self.host.clone().map(Into::into)),
            (r"command LIKE ? ESCAPE '\'", pattern),
        ];
        let (mut sql, mut values) = ("true".to_owned(), Vec::new());
        for (term, value) in terms {
            if let Some(value) = value {
                sql += &format!(" AND {term}");
                values.push(value);
            }
        }
        if !self.verdicts.is_empty() {
            let names: Vec<_> = self
                .verdicts
                .iter()
                .map(|name| format!("'{name}'"))
                .collect();
            sql += &format!(" AND verdict IN ({})", names.join(", "));
        }
        (sql, values)
    }
}

impl Store {
    /// The id of the record that arrived last, or 0.
    pub fn last_id(&self) -> Result<i64> {
        let select = "SELECT coalesce(max(id), 0) FROM decisions";
        self.connection
            .lock()
            .query_row(select, [], |row| row.get(0))
    }

    /// The latest `limit` matching records up to the id `last`, oldest first.
    pub fn latest(&self, filter: &Filter, last: i64, limit: u32) -> Result<Vec<Record>> {
        let (condition, values) = filter.condition();
        let connection = self.connection.lock();
        let mut select = connection.prepare(&format!(
            "SELECT {COLUMNS} FROM decisions WHERE id IN (SELECT id FROM decisions \
             WHERE id <= {last} AND {condition} ORDER BY time DESC, id DESC LIMIT {limit}) ORDER BY time, id"
        ))?;
        select
            .query_map(params_from_iter(values), from_row)?
            .collect()
    }

    /// The matching records whose ids are above `after` and up to `last`, as they arrived.
    pub fn arrived(&self, filter: &Filter, after: i64, last: i64) -> Result<Vec<Record>> {
        let (condition, values) = filter.condition();
        let connection = self.connection.lock();
        let mut select = connection.prepare(&format!(
            "SELECT {COLUMNS} FROM decisions WHERE id > {after} AND id <= {last} AND {condition} ORDER BY id"
        ))?;
        select
            .query_map(params_from_iter(values), from_row)?
            .collect()
    }
}
