use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use execgate::catalog::{Analysis, Catalog, Class, Command, Context, Part};

/// A home with keys and a git project. It lies in the temporary folder, as some real homes do.
pub struct Project {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub catalog: Catalog,
    pub path: Vec<PathBuf>,
    pub changed_variables: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Project {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        let project = Project {
            _root: root,
            workspace: home.join("project"),
            home,
            catalog: Catalog::default(),
            path: vec!["/usr/bin".into(), "/bin".into()],
            changed_variables: Vec::new(),
        };
        for file in [
            "README.md",
            "src/main.rs",
            "../.bashrc",
            "../.ssh/id_ed25519",
            "../.aws/credentials",
            "../notes.txt",
        ] {
            project.write(file, "text\n");
        }
        project.git(&["init", "-q", "--template="]);
        project.git(&["add", "."]);
        project.write(".env", "TOKEN=dummy\n");
        project
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.workspace.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        symlink(self.home.join(target), self.workspace.join(name)).unwrap();
    }

    pub fn git(&self, arguments: &[&str]) {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        assert!(git.current_dir(&self.workspace).args(arguments).status().unwrap().success());
    }

    pub fn with_context<T>(&self, then: impl FnOnce(&Context) -> T) -> T {
        then(&Context {
            cwd: &self.workspace,
            workspace: Some(&self.workspace),
            home: &self.home,
            temporary: &[Path::new("/tmp").canonicalize().unwrap()],
            path: &self.path,
            gate_files: &[self.home.join(".config/execgate")],
            changed_variables: &self.changed_variables,
        })
    }

    pub fn analyze(&self, text: &str) -> Analysis {
        let command = Command::Text { text: text.to_owned(), arguments: Vec::new() };
        self.with_context(|context| self.catalog.analyze(&command, context)).unwrap()
    }

    /// The part with the worst class.
    pub fn worst(&self, text: &str) -> Part {
        self.analyze(text).parts.into_iter().max_by_key(|part| part.class).unwrap()
    }

    /// Says why, if the command does not have this class.
    pub fn mismatch(&self, expected: Class, text: &str) -> Option<String> {
        let analysis = self.analyze(text);
        let worst = analysis.parts.iter().max_by_key(|part| part.class);
        let reason = worst.map_or("", |part| &part.reason);
        (analysis.class() != expected)
            .then(|| format!("{text:?} is {}, not {expected}: {reason}", analysis.class()))
    }

    /// Checks one command a line.
    #[track_caller]
    pub fn expect(&self, class: Class, commands: &str) {
        let commands = commands.lines().map(str::trim).filter(|line| !line.is_empty());
        let wrong: Vec<_> = commands.filter_map(|text| self.mismatch(class, text)).collect();
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    }
}
