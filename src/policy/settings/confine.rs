//! The `confine` table.

use std::path::PathBuf;

use serde::Deserialize;

use crate::os::confine::Sockets;
use crate::policy::Policy;

/// In a host file, a setting that widens is the most that the user's file can ask for.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Confine {
    pub enabled: Option<bool>,
    pub bubblewrap: Option<PathBuf>,
    pub network: Option<bool>,
    pub processes: Option<bool>,
    pub sockets: Option<Sockets>,
    pub connect: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub read: Option<Vec<PathBuf>>,
    pub keep_variables: Option<Vec<String>>,
    pub read_only: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub remove_variables: Vec<String>,
}

impl Confine {
    /// The user's settings, narrowed by the host's.
    pub fn in_force(policy: &Policy) -> Confine {
        let tables = |are_caps: bool| {
            let sections = policy.sections.iter();
            let sections = sections.filter(move |section| section.role.is_cap() == are_caps);
            sections.filter_map(|section| section.tools.exec.confine.as_ref())
        };
        let asked = tables(false).fold(Confine::default(), Confine::replaced_by);
        tables(true).fold(asked, Confine::capped_by)
    }

    fn replaced_by(self, later: &Confine) -> Confine {
        let own = later.clone();
        Confine {
            enabled: own.enabled.or(self.enabled),
            bubblewrap: own.bubblewrap.or(self.bubblewrap),
            network: own.network.or(self.network),
            processes: own.processes.or(self.processes),
            sockets: own.sockets.or(self.sockets),
            connect: own.connect.or(self.connect),
            write: own.write.or(self.write),
            read: own.read.or(self.read),
            keep_variables: own.keep_variables.or(self.keep_variables),
            ..self
        }
        .with_limits_of(later)
    }

    fn capped_by(self, cap: &Confine) -> Confine {
        Confine {
            enabled: cap.enabled.filter(|&is_on| is_on).or(self.enabled),
            bubblewrap: cap.bubblewrap.clone().or(self.bubblewrap),
            network: at_most(self.network, cap.network),
            processes: at_most(self.processes, cap.processes),
            sockets: at_most(self.sockets, cap.sockets),
            connect: only_among(self.connect, &cap.connect),
            write: only_among(self.write, &cap.write),
            read: only_among(self.read, &cap.read),
            keep_variables: only_among(self.keep_variables, &cap.keep_variables),
            ..self
        }
        .with_limits_of(cap)
    }

    fn with_limits_of(mut self, other: &Confine) -> Confine {
        self.read_only.extend_from_slice(&other.read_only);
        self.hide.extend_from_slice(&other.hide);
        (self.remove_variables).extend_from_slice(&other.remove_variables);
        self
    }
}

fn at_most<T: Ord + Default>(asked: Option<T>, cap: Option<T>) -> Option<T> {
    cap.into_iter().chain([asked.unwrap_or_default()]).min()
}

fn only_among<T: PartialEq>(asked: Option<Vec<T>>, cap: &Option<Vec<T>>) -> Option<Vec<T>> {
    let mut asked = asked?;
    asked.retain(|item| cap.as_ref().is_none_or(|cap| cap.contains(item)));
    Some(asked)
}
