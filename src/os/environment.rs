//! A process's environment as the kernel holds it: `NAME=value` entries, each ended by a NUL.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::wire::place::is_shim_folder;

#[derive(Clone, Copy)]
pub struct Environment<'a>(pub &'a [u8]);

impl<'a> Environment<'a> {
    pub fn entries(self) -> impl Iterator<Item = &'a [u8]> {
        self.0.split(|&byte| byte == 0).filter(|entry| !entry.is_empty())
    }

    pub fn pairs(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.entries().filter_map(split_entry)
    }

    /// The pairs that are valid UTF-8.
    pub fn text_pairs(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.entries().filter_map(|entry| str::from_utf8(entry).ok()?.split_once('='))
    }

    pub fn get(self, name: &str) -> Option<&'a OsStr> {
        let value = |entry: &'a [u8]| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=");
        self.entries().find_map(value).map(OsStr::from_bytes)
    }

    /// The folders of `PATH`, without shim folders.
    pub fn real_path(self) -> Vec<PathBuf> {
        let path = self.get("PATH").unwrap_or("/usr/bin:/bin".as_ref());
        std::env::split_paths(path).filter(|folder| !is_shim_folder(folder)).collect()
    }

    /// The shim folder that `PATH` or `SHELL` leads to.
    pub fn shim_folder(self) -> Option<PathBuf> {
        let shell = self.get("SHELL").and_then(|shell| Path::new(shell).parent());
        let path = std::env::split_paths(self.get("PATH").unwrap_or_default());
        path.chain(shell.map(Path::to_owned)).find(|folder| is_shim_folder(folder))
    }
}

pub fn split_entry(entry: &[u8]) -> Option<(&[u8], &[u8])> {
    let equals = entry.iter().position(|&byte| byte == b'=')?;
    Some((&entry[..equals], &entry[equals + 1..]))
}

pub fn block<N: AsRef<[u8]>, V: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (N, V)>) -> Vec<u8> {
    let entry = |(name, value): (N, V)| [name.as_ref(), b"=", value.as_ref(), b"\0"].concat();
    pairs.into_iter().flat_map(entry).collect()
}

/// This process's environment.
pub fn own() -> Vec<u8> {
    block(
        std::env::vars_os()
            .map(|(name, value)| (name.into_encoded_bytes(), value.into_encoded_bytes())),
    )
}
