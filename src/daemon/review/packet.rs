//! What of a case a model may see.

use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::catalog::{Class, Part, is_secret_file};
use crate::daemon::case::Case;
use crate::review::{Packet, Script, Step};
use crate::text;

const MAX_SCRIPT_BYTES: u64 = 12 << 10;

impl Case<'_> {
    pub fn packet(&self, host: &str) -> Packet {
        let (call, parts) = (self.call, &self.analysis.parts);
        let mut seen = FxHashSet::default();
        let steps = parts
            .iter()
            .filter(|part| part.class > Class::Read)
            .map(|part| self.step(part))
            .filter(|step| seen.insert((step.argv.clone(), step.effects.clone())));
        let mut seen = FxHashSet::default();
        let scripts = parts.iter().flat_map(|part| &part.scripts).filter(|path| seen.insert(*path));
        let changed = call.session.changed_variables(call.env).into_iter();
        Packet {
            command: call.masked(&call.text()),
            cwd: self.shown(&call.cwd),
            workspace: call.session.scope.workspace.as_ref().map(|folder| self.shown(folder)),
            host: host.to_owned(),
            class: self.decision.class,
            why_held: call.masked(&self.decision.reason),
            steps: steps.collect(),
            scripts: scripts
                .map(|path| Script { path: self.shown(path), text: self.script_text(path) })
                .collect(),
            environment_names: call
                .env
                .pairs()
                .map(|(name, _)| text::mask_tokens(&text::from_bytes(name)).into_owned())
                .collect(),
            changed_environment_names: changed
                .map(|(name, _)| text::mask_tokens(&name).into_owned())
                .collect(),
        }
    }

    fn shown(&self, path: &Path) -> String {
        self.call.masked(&text::from_os(path))
    }

    fn step(&self, part: &Part) -> Step {
        // The words are masked together, since an option tells what the next word is.
        let line =
            self.call.masked(&shell_words::join(part.words.iter().map(|word| word.as_written())));
        Step {
            argv: shell_words::split(&line).unwrap_or_else(|_| vec![line]),
            class: part.class,
            why: self.call.masked(&part.reason),
            effects: part
                .effects
                .iter()
                .map(|effect| self.call.masked(&effect.to_string()))
                .collect(),
        }
    }

    /// The whole of a small text file that lies where the agent works and is no secret.
    fn script_text(&self, path: &Path) -> Option<String> {
        let (path, session) = (path.canonicalize().ok()?, &self.call.session);
        let mut places = session.scope.workspace.iter().chain(&session.temporary);
        if !places.any(|place| path.starts_with(place))
            || is_secret_file(path.file_name()?.to_str()?)
        {
            return None;
        }
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
        let file = std::fs::File::options().read(true).custom_flags(flags).open(path).ok()?;
        file.metadata().ok().filter(|file| file.is_file())?;
        let mut bytes = Vec::new();
        file.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut bytes).ok()?;
        (bytes.len() as u64 <= MAX_SCRIPT_BYTES && !bytes.contains(&0))
            .then(|| self.call.masked(&text::from_bytes(&bytes)))
    }
}
