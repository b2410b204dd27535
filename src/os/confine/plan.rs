//! What a confined command may do, and its form as the launcher's arguments.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::wire::Bytes;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub bubblewrap: PathBuf,
    /// The workspace, if there is one. Paths below it are written relative to it.
    pub base: PathBuf,
    /// Nothing is restricted but the hidden paths.
    pub only_hides: bool,
    /// Whether the system lets `init` make mounts.
    pub init_can_mount: bool,
    /// The deepest entry above a file holds, and the strictest of one path. The rest is read-only.
    pub paths: Vec<(PathBuf, Access)>,
    pub reach: Reach,
    /// The folder that takes the place of the user's caches.
    pub cache: Option<PathBuf>,
    /// Names of variables, which may end in `*`.
    pub keep_variables: Vec<String>,
    pub remove_variables: Vec<String>,
    /// The line for standard error if the command fails.
    pub notice: String,
}

/// Ordered from loosest to strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Access {
    Write,
    /// An empty folder that lasts as long as the command.
    Scratch,
    /// It cannot be changed, nor made if it does not exist.
    Read,
    /// A file that reads without the values of the variables that are removed.
    Redact,
    /// A file that reads as empty, for programs that fail on one that they cannot open.
    Blank,
    /// A file that cannot be opened, or a folder that is empty.
    Hide,
}

/// What the command can reach besides files.
#[derive(Debug, Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Reach {
    pub network: bool,
    pub processes: bool,
    pub sockets: Sockets,
    /// The host's sockets, or folders of them, that [`Sockets::Own`] lets through.
    pub connect: Vec<Bytes>,
}

/// Which Unix sockets can be reached, from fewest to most. Socket pairs always work.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    BorshSerialize,
    BorshDeserialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Sockets {
    None,
    #[default]
    Own,
    All,
}

const ACCESS_NAMES: [(Access, &str); 6] = [
    (Access::Write, "write"),
    (Access::Scratch, "scratch"),
    (Access::Read, "read"),
    (Access::Redact, "redact"),
    (Access::Blank, "blank"),
    (Access::Hide, "hide"),
];

impl Plan {
    /// `name=value` words, ended by `--`.
    pub fn to_words(&self) -> Vec<Bytes> {
        let mut words = Vec::with_capacity(self.paths.len() + 8);
        let mut add = |name: &str, value: &dyn AsRef<OsStr>| {
            words.push([name.as_bytes(), b"=", value.as_ref().as_bytes()].concat());
        };
        add("bubblewrap", &self.bubblewrap);
        add("base", &self.base);
        for (access, name) in ACCESS_NAMES {
            for (path, _) in self.paths.iter().filter(|entry| entry.1 == access) {
                add(name, &path.strip_prefix(&self.base).unwrap_or(path));
            }
        }
        let switches = [
            (self.only_hides, "only-hides"),
            (self.init_can_mount, "covers"),
            (self.reach.network, "network"),
            (self.reach.processes, "processes"),
            (self.reach.sockets == Sockets::None, "no-sockets"),
            (self.reach.sockets == Sockets::All, "all-sockets"),
        ];
        for (_, name) in switches.iter().filter(|(is_on, _)| *is_on) {
            add("with", name);
        }
        (self.reach.connect.iter()).for_each(|path| add("connect", &OsStr::from_bytes(path)));
        self.cache.iter().for_each(|path| add("cache", path));
        (self.keep_variables.iter()).for_each(|name| add("keep", name));
        (self.remove_variables.iter()).for_each(|name| add("remove", name));
        add("notice", &self.notice);
        words.push(b"--".to_vec());
        words
    }

    /// The plan that `words` start with, and the words after it.
    pub fn from_words(words: &[Bytes]) -> Option<(Plan, &[Bytes])> {
        let end = words.iter().position(|word| word == b"--")?;
        let mut plan = Plan::default();
        for word in &words[..end] {
            let (name, value) = word.split_at(word.iter().position(|&byte| byte == b'=')?);
            let value = OsStr::from_bytes(&value[1..]);
            let text = || OsString::from(value).into_string().ok();
            match (str::from_utf8(name).ok()?, value.as_bytes()) {
                ("bubblewrap", _) => plan.bubblewrap = value.into(),
                ("base", _) => plan.base = value.into(),
                ("with", b"only-hides") => plan.only_hides = true,
                ("with", b"covers") => plan.init_can_mount = true,
                ("with", b"network") => plan.reach.network = true,
                ("with", b"processes") => plan.reach.processes = true,
                ("with", b"no-sockets") => plan.reach.sockets = Sockets::None,
                ("with", b"all-sockets") => plan.reach.sockets = Sockets::All,
                ("connect", path) => plan.reach.connect.push(path.to_vec()),
                ("cache", _) => plan.cache = Some(value.into()),
                ("keep", _) => plan.keep_variables.push(text()?),
                ("remove", _) => plan.remove_variables.push(text()?),
                ("notice", _) => plan.notice = text()?,
                (name, _) => {
                    let (access, _) = ACCESS_NAMES.iter().find(|known| known.1 == name)?;
                    let path = plan.base.join(value).components().collect();
                    plan.paths.push((path, *access));
                }
            }
        }
        Some((plan, &words[end + 1..]))
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        let entries = self.paths.iter().filter(|entry| entry.1 == Access::Write);
        entries.map(|(path, _)| path.as_path())
    }
}
