//! An approval holds for one command, in one place, with the files it had then.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::catalog::{Analysis, Command, Program};

/// Larger scripts count by identity and time stamp, as executables do.
const MAX_HASHED: u64 = 16 << 20;

/// A hash of the command, its plan, its folder, its executables, its scripts, and `context`:
/// who asks and on which host.
pub fn bind(command: &Command, analysis: &Analysis, cwd: &Path, context: &[&str]) -> String {
    let mut hash = Hash(blake3::Hasher::new());
    hash.add(format!("{context:?} {command:?} {cwd:?}"));
    hash.add(format!("{:?}", fs::metadata(cwd).ok().map(|folder| (folder.dev(), folder.ino()))));
    if let Command::Argv { program: Some(program), .. } = command {
        hash.add_identity(program);
    }
    for part in &analysis.parts {
        hash.add(format!(
            "{:?}",
            (part.kind, &part.words, part.class, &part.effects, &part.program)
        ));
        match &part.program {
            Program::Installed(file) => hash.add_identity(file),
            Program::Local(file) => hash.add_content(file),
            Program::NotApplicable | Program::Missing => {}
        }
        part.scripts.iter().for_each(|script| hash.add_content(script));
    }
    hash.0.finalize().to_hex().to_string()
}

struct Hash(blake3::Hasher);

impl Hash {
    fn add(&mut self, piece: impl AsRef<[u8]>) {
        self.0.update(&piece.as_ref().len().to_le_bytes()).update(piece.as_ref());
    }

    /// The change time cannot be set back, so no edit keeps the identity.
    fn add_identity(&mut self, file: &Path) {
        let identity = fs::metadata(file)
            .ok()
            .map(|file| (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        self.add(format!("{identity:?}"));
    }

    fn add_content(&mut self, path: &Path) {
        let read = || {
            fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_HASHED)?;
            let file =
                fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
            let mut content = Vec::new();
            file.take(MAX_HASHED).read_to_end(&mut content).ok()?;
            Some(content)
        };
        match read() {
            Some(content) => self.add(content),
            None => self.add_identity(path),
        }
    }
}
