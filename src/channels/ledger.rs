//! Which messages show which requests. It is kept in a file, so that after a restart nothing is
//! posted twice and every message still gets its outcome.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::os::paths::replace_file;

#[derive(Clone, Serialize, Deserialize)]
pub struct Post {
    /// `None` if it cannot be edited.
    pub place: Option<String>,
    pub requests: Vec<String>,
    /// Those that it still shows as open.
    pub open: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    #[serde(skip)]
    file: PathBuf,
    /// A hash of the account and the chat. A place means nothing in another.
    account: String,
    pub posts: Vec<Post>,
}

impl Ledger {
    /// Without a usable file, the open requests are posted again.
    pub fn open(file: PathBuf, setup: &Setup) -> Ledger {
        let token = setup.tokens.first().map(|token| token.reveal());
        let account = format!("{:?}", (&setup.address, setup.destination(), token));
        let account = blake3::hash(account.as_bytes()).to_hex()[..16].to_owned();
        let saved =
            std::fs::read(&file).ok().and_then(|json| serde_json::from_slice::<Ledger>(&json).ok());
        let posts = saved.filter(|saved| saved.account == account).map(|saved| saved.posts);
        Ledger { file, account, posts: posts.unwrap_or_default() }
    }

    pub fn shows(&self, id: &str) -> bool {
        self.posts.iter().flat_map(|post| &post.open).any(|open| open == id)
    }
}

/// Applies `change` and saves the result. Readers do not wait for the disk.
pub fn update(ledger: &parking_lot::Mutex<Ledger>, change: impl FnOnce(&mut Vec<Post>)) {
    let (file, json) = {
        let mut ledger = ledger.lock();
        change(&mut ledger.posts);
        ledger.posts.retain(|post| !post.open.is_empty());
        (ledger.file.clone(), serde_json::to_vec(&*ledger))
    };
    if let Err(error) = tokio::task::block_in_place(|| replace_file(&file, &json?)) {
        tracing::warn!("cannot write {}: {error}", file.display());
    }
}
