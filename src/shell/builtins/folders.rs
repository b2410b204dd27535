//! `cd`, `pushd` and `popd`.

use std::path::{Component, Path, PathBuf};

use super::options;
use crate::shell::Cwd;
use crate::shell::state::State;
use crate::shell::value::Value;
use crate::shell::walk::{Walked, Walker};
use crate::text;

/// Stands for the name that `mktemp -d` will choose.
pub const MADE_UP_FOLDER: &str = "tmp.XXXXXXXXXX";
const MAX_PATH: usize = 4096;
const MAX_PUSHED: usize = 8;

impl Walker<'_> {
    /// Changes `state` to what it is if the builtin succeeds.
    pub(super) fn change_folder(
        &mut self,
        name: &str,
        operands: &[Value],
        state: &mut State,
    ) -> Walked<()> {
        let (letters, operands) = options(operands);
        // After `-P`, a later `..` starts from a path that only the file system knows.
        let is_plain = letters.chars().all(|letter| letter == 'L');
        let is_cd = matches!(name, "cd" | "chdir");
        let target = match operands {
            _ if !is_plain => None,
            [] if name == "popd" => state.pushed.pop(),
            [] if is_cd => self.folders(&self.variable("HOME", state).first(), state),
            [Value::Known(dash)] if dash == "-" => {
                state.previous.clone().filter(|_| self.is_tracked("OLDPWD"))
            }
            // `+1` picks from the stack of folders.
            [path] if name != "popd" && !path.prefix().starts_with('+') => {
                self.folders(path, state)
            }
            _ => None,
        };
        if target.is_none() && !is_cd || state.pushed.len() == MAX_PUSHED {
            state.pushed.clear();
        } else if name == "pushd" {
            state.pushed.push(state.cwd.clone());
        }
        self.spend(state.cwd.size() / 16 + target.as_ref().map_or(0, Cwd::size) / 16)?;
        state.previous = Some(std::mem::replace(&mut state.cwd, target.unwrap_or(Cwd::Unknown)));
        Ok(())
    }

    fn folders(&self, target: &Value, state: &State) -> Option<Cwd> {
        let target = match target {
            Value::Known(path) => text::to_path(path).into_owned(),
            _ => self.temporary_folder(target, state)?,
        };
        let searches = ["CDPATH", "cdpath"].iter().any(|name| {
            !self.is_tracked(name)
                || state.variables.get(*name).is_some_and(|list| list.first() != Value::EMPTY)
        });
        let root = [PathBuf::from("/")];
        let bases = match &state.cwd {
            _ if target.is_absolute() => &root[..],
            Cwd::OneOf(bases) if !searches => bases,
            _ => return None,
        };
        // The shell drops `a/..` from the path as text, unless no such folder exists. Only then
        // does a symbolic link `a` count.
        let mut parts = target.components().skip_while(|part| *part != Component::ParentDir);
        let may_follow_link = parts.any(|part| matches!(part, Component::Normal(_)));
        let mut folders = Vec::new();
        for base in bases {
            let joined = base.join(&target);
            if joined.as_os_str().len() > MAX_PATH {
                return None;
            }
            let is_start = matches!(&self.start.cwd, Cwd::OneOf(starts) if starts.contains(base));
            let climbs_first = target
                .components()
                .skip_while(|part| *part == Component::ParentDir)
                .all(|part| part != Component::ParentDir);
            if may_follow_link && !(is_start && climbs_first) {
                folders.push(joined.components().collect());
            }
            folders.push(without_parents(&joined));
        }
        Some(Cwd::of(folders))
    }

    /// A path for `$(mktemp -d)` and what is below it.
    fn temporary_folder(&self, target: &Value, state: &State) -> Option<PathBuf> {
        let Value::Hole(hole) = target else {
            return None;
        };
        let (word, producer) = (&hole.word, self.invocation(hole.word.producer?)?);
        let is_plain = word.prefix.is_empty()
            && !word.suffix.contains(['*', '?', '['])
            && !word.suffix.contains("..");
        if !is_plain
            || !producer.assignments.is_empty()
            || producer.known_words()? != ["mktemp", "-d"]
        {
            return None;
        }
        // It was made under the first `TMPDIR`, unless the text has changed that.
        let (_, parent) = self.start.variables.iter().find(|(name, _)| name == "TMPDIR")?;
        let is_unchanged = state.get("TMPDIR").first().text() == Some(parent);
        is_unchanged.then(|| {
            text::to_path(&format!("{parent}/{MADE_UP_FOLDER}{}", word.suffix)).into_owned()
        })
    }
}

fn without_parents(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
