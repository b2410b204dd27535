//! The paths in git's index.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_CACHED: usize = 64;
const SUBMODULE_MODE: u32 = 0o160000;
/// The times, device, inode, mode, owner and size at the start of an entry.
const STAT_LENGTH: usize = 40;

#[derive(Default)]
pub struct Index {
    pub submodules: Vec<PathBuf>,
    /// Every folder that holds a tracked file.
    pub folders: FxHashSet<PathBuf>,
}

/// git replaces the file to change it, and nothing can set a change time back.
type Version = (u64, u64, i64, i64);
type Cache = FxHashMap<PathBuf, (Version, Arc<Index>)>;

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

impl Index {
    /// `None` if the file is not understood. A repository without one tracks nothing.
    pub fn read(file: &Path) -> Option<Arc<Index>> {
        let Ok(metadata) = fs::metadata(file) else {
            return Some(Arc::default());
        };
        let version = (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        if let Some((_, index)) = CACHE.lock().get(file).filter(|(cached, _)| *cached == version) {
            return Some(index.clone());
        }
        let bytes = metadata.is_file().then(|| fs::read(file).ok())??;
        // The file does not say whether its hashes are SHA-1 or SHA-256.
        let index = Arc::new(parse(&bytes, 20).or_else(|| parse(&bytes, 32))?);
        // The change time is coarse, so a file that has only just changed may change again unseen.
        if metadata.modified().ok()?.elapsed().is_ok_and(|age| age.as_millis() > 50) {
            let mut cache = CACHE.lock();
            if cache.len() == MAX_CACHED {
                cache.clear();
            }
            cache.insert(file.to_owned(), (version, index.clone()));
        }
        Some(index)
    }
}

/// See gitformat-index(5).
fn parse(bytes: &[u8], hash_length: usize) -> Option<Index> {
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let (version, count) = (number(bytes.strip_prefix(b"DIRC")?, 0)?, number(bytes, 8)?);
    let mut rest = &bytes[12..];
    let (mut index, mut name) = (Index::default(), Vec::new());
    for _ in 0..count {
        let flags =
            usize::from(u16::from_be_bytes(*rest.get(STAT_LENGTH + hash_length..)?.first_chunk()?));
        let mut at = STAT_LENGTH + hash_length + if flags & 0x4000 == 0 { 2 } else { 4 };
        let kept = match version {
            2 | 3 => 0,
            4 => name.len().checked_sub(variable_number(rest, &mut at)?)?,
            _ => return None,
        };
        let end = at + rest.get(at..)?.iter().position(|&byte| byte == 0)?;
        name.truncate(kept);
        name.extend(&rest[at..end]);
        if name.is_empty() || name.len().min(0xfff) != flags & 0xfff {
            return None;
        }
        let path = Path::new(OsStr::from_bytes(&name));
        if number(rest, 24)? == SUBMODULE_MODE {
            index.submodules.push(path.to_owned());
        }
        for folder in path.ancestors().skip(1) {
            if index.folders.contains(folder) {
                break;
            }
            index.folders.insert(folder.to_owned());
        }
        rest = rest.get(if version == 4 { end + 1 } else { (end + 1).next_multiple_of(8) }..)?;
    }
    while rest.len() > hash_length {
        // A split index keeps most of its entries in another file.
        if rest.starts_with(b"link") {
            return None;
        }
        rest = rest.get(8 + usize::try_from(number(rest, 4)?).ok()?..)?;
    }
    (rest.len() == hash_length).then_some(index)
}

fn variable_number(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
