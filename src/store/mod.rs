//! The database: the audit log, requests and agent sessions.

pub mod fleet;
pub mod log;
pub mod requests;
mod sessions;

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags};

/// One entry for each schema version. A released entry never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Store {
    connection: Mutex<Connection>,
}

impl Store {
    /// Opens the database for the daemon, making or upgrading it if need be.
    pub fn open(path: &Path) -> Result<Store> {
        let open = || {
            let mut connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            // A commit then survives the daemon's death without waiting for the disk.
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
            // It mostly appends, which needs few pages.
            connection.execute_batch("PRAGMA cache_size = -256")?;
            let transaction = connection.transaction()?;
            for (index, migration) in
                MIGRATIONS.iter().enumerate().skip(schema_version(&transaction)?)
            {
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", index as i64 + 1)?;
            }
            transaction.commit()?;
            anyhow::Ok(Store { connection: Mutex::new(connection) })
        };
        open().map_err(|error| cannot_open(path, error))
    }

    /// Opens the database beside the daemon or without it. `None` if nothing was ever stored.
    pub fn open_to_read(path: &Path) -> Result<Option<Store>> {
        let open = || {
            if !path.try_exists()? {
                return Ok(None);
            }
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            anyhow::Ok(
                (schema_version(&connection)? > 0)
                    .then(|| Store { connection: Mutex::new(connection) }),
            )
        };
        open().map_err(|error| cannot_open(path, error))
    }
}

fn schema_version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        bail!("a newer execgate wrote it (schema {version}); upgrade execgate");
    }
    Ok(version as usize)
}

fn cannot_open(path: &Path, error: anyhow::Error) -> anyhow::Error {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    let remedy = match code {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "; to start a new log, move it aside with its -wal and -shm files"
        }
        _ => "",
    };
    anyhow!("cannot open the database {}: {error}{remedy}", path.display())
}

/// Wall-clock time as it is stored: milliseconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
