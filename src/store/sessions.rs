//! Agent sessions, kept so that they outlive the daemon.

use rusqlite::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::log::{json, to_json};

impl Store {
    pub fn save_session(&self, id: &str, boot: &str, details: &impl Serialize) -> Result<()> {
        let values = (id, boot, to_json(details)?);
        self.connection
            .lock()
            .execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", values)
            .map(drop)
    }

    pub fn forget_session(&self, id: &str) -> Result<()> {
        self.connection.lock().execute("DELETE FROM sessions WHERE id = ?", [id]).map(drop)
    }

    /// The sessions of this boot. Those of earlier ones are dropped.
    pub fn sessions<T: DeserializeOwned>(&self, boot: &str) -> Result<Vec<T>> {
        let connection = self.connection.lock();
        connection.execute("DELETE FROM sessions WHERE boot != ?", [boot])?;
        connection
            .prepare("SELECT details FROM sessions")?
            .query_map([], |row| json(row, 0))?
            .collect()
    }
}
