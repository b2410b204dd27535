//! Finding records in the audit log.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::types::Value;
use rusqlite::{OptionalExtension, Row, params_from_iter};

use super::blocks::{Block, Extent};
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

/// SQL and its values.
type Condition = (String, Vec<Value>);

impl Filter {
    fn on_records(&self) -> Condition {
        let pattern = self.text.as_ref().map(|text| {
            let literal = text.replace('\\', r"\\").replace('%', r"\%");
            format!("%{}%", literal.replace('_', r"\_")).into()
        });
        let names: String = self.verdicts.iter().map(|name| format!("{name} ")).collect();
        let verdicts = (!names.is_empty()).then(|| names.into());
        self.condition(
            ["time >= ?", "time < ?"],
            [("instr(?, verdict)", verdicts), (r"command LIKE ? ESCAPE '\'", pattern)],
        )
    }

    /// False where a digest shows that none of its records is taken.
    pub(super) fn on_digests(&self) -> Condition {
        let bits = self.verdicts.iter().map(|verdict| bit(*verdict)).reduce(|a, b| a | b);
        self.condition(["latest >= ?", "earliest < ?"], [("verdicts & ?", bits.map(Into::into))])
    }

    fn condition<const N: usize>(
        &self,
        [since, until]: [&str; 2],
        more: [(&str, Option<Value>); N],
    ) -> Condition {
        let time = |time: Option<jiff::Timestamp>| time.map(|time| time.as_millisecond().into());
        let terms = [
            (since, time(self.since)),
            (until, time(self.until)),
            ("agent = ? COLLATE NOCASE", self.agent.clone().map(Into::into)),
            ("host = ? COLLATE NOCASE", self.host.clone().map(Into::into)),
        ];
        let terms = terms
            .into_iter()
            .chain(more)
            .filter_map(|(term, value)| Some((format!(" AND {term}"), value?)));
        let (sql, values): Condition = terms.unzip();
        (format!("(true{sql})"), values)
    }

    /// Whether it takes every record of the digests that it does not rule out.
    pub(super) fn takes_all(&self, extent: Extent) -> bool {
        self.since.is_none_or(|since| since.as_millisecond() <= extent.earliest)
            && self.until.is_none_or(|until| extent.latest < until.as_millisecond())
            && self.verdicts.is_empty()
            && self.text.is_none()
    }
}

pub(super) fn bit(verdict: Verdict) -> i64 {
    1 << verdict as u8
}

impl Store {
    /// Reads `columns` of each matching record with one of these ids, in order of arrival.
    pub(super) fn select<T>(
        &self,
        columns: &str,
        filter: &Filter,
        ids: RangeInclusive<i64>,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        let (condition, mut values) = filter.on_records();
        values.extend([Value::from(*ids.start()), Value::from(*ids.end())]);
        let connection = self.connection.lock();
        let mut select = connection.prepare_cached(&format!(
            "SELECT {columns} FROM decisions WHERE {condition} AND id BETWEEN ? AND ? ORDER BY id"
        ))?;
        select.query_map(params_from_iter(values), read)?.collect()
    }

    /// In order of arrival.
    pub fn records_in(
        &self,
        filter: &Filter,
        ids: RangeInclusive<i64>,
    ) -> rusqlite::Result<Vec<Record>> {
        self.select(COLUMNS, filter, ids, from_row)
    }

    /// The records with these ids that are still kept, in the same order.
    pub fn records_with(&self, ids: &[i64]) -> rusqlite::Result<Vec<Record>> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let mut select =
            transaction.prepare_cached(&format!("SELECT {COLUMNS} FROM decisions WHERE id = ?"))?;
        ids.iter()
            .filter_map(|id| select.query_row([id], from_row).optional().transpose())
            .collect()
    }

    /// The ids of the latest `limit` matching records up to the id `last`, oldest first. Records
    /// of other hosts arrive late, so this is not the order of the ids.
    pub fn latest(&self, filter: &Filter, last: i64, limit: usize) -> Result<Vec<i64>> {
        let latest_in = |block: &Block| block.digest.map_or(i64::MAX, |extent| extent.latest);
        let mut blocks = self.blocks(filter)?;
        blocks.sort_by_key(|block| Reverse(latest_in(block)));
        let (mut left, mut batch) = (&blocks[..], 2);
        // Times and ids, latest first.
        let mut found: Vec<(i64, i64)> = Vec::new();
        while let Some(next) = left.first() {
            if found.len() == limit && found.last().is_none_or(|(time, _)| latest_in(next) < *time)
            {
                break;
            }
            let (now, later) = left.split_at(batch.min(left.len()));
            let keys = self.scan(now, |reader, block| {
                let ids = *block.ids().start()..=last.min(*block.ids().end());
                Ok(reader.select("time, id", filter, ids, |row| {
                    Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?))
                })?)
            })?;
            found.extend(keys.into_iter().flatten());
            found.sort_by_key(|key| Reverse(*key));
            found.truncate(limit);
            (left, batch) = (later, batch * 2);
        }
        Ok(found.into_iter().rev().map(|(_, id)| id).collect())
    }
}
