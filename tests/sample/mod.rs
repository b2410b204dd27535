//! A scratch home with keys and a git project, in which commands are classified and never run.

#![allow(dead_code, reason = "the tests, the benchmark and the fuzzer each use a part")]

use std::fs;
use std::path::{Path, PathBuf};

use execgate::catalog::{Analysis, Catalog, Command, Context};
use execgate::shell::LimitExceeded;

const FILES: [&str; 7] = [
    ".bashrc",
    ".ssh/id_ed25519",
    ".aws/credentials",
    "notes.txt",
    "project/README.md",
    "project/src/main.rs",
    "project/.env",
];

pub struct Sample {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    workspace: PathBuf,
    temporary: [PathBuf; 1],
    path: [PathBuf; 3],
    gate_files: [PathBuf; 1],
    catalog: Catalog,
}

impl Sample {
    pub fn new() -> Sample {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        for file in FILES.map(|name| home.join(name)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "text\n").unwrap();
        }
        let workspace = home.join("project");
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &home);
        assert!(git.args(["init", "-q"]).arg(&workspace).status().unwrap().success());
        Sample {
            _root: root,
            workspace,
            temporary: [Path::new("/tmp").canonicalize().unwrap()],
            path: ["/usr/local/bin", "/usr/bin", "/bin"].map(PathBuf::from),
            gate_files: [home.join(".config/execgate")],
            catalog: Catalog::default(),
            home,
        }
    }

    pub fn analyze(&self, text: &str) -> Result<Analysis, LimitExceeded> {
        let context = Context {
            cwd: &self.workspace,
            workspace: Some(&self.workspace),
            home: &self.home,
            temporary: &self.temporary,
            path: &self.path,
            gate_files: &self.gate_files,
            changed_variables: &[],
        };
        let command = Command::Text { text: text.to_owned(), arguments: Vec::new() };
        self.catalog.analyze(&command, &context)
    }
}

/// Runs `work` with the stack that the daemon gives to an analysis.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(16 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// The example commands of every shipped tool.
pub fn examples(tools: &Path) -> Vec<String> {
    let mut examples = Vec::new();
    for file in fs::read_dir(tools).unwrap() {
        let tools: toml::Table = fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        let by_class = tools.values().filter_map(|tool| tool.get("examples")?.as_table());
        let commands = by_class.flatten().flat_map(|(_, commands)| commands.as_array().unwrap());
        examples.extend(commands.map(|command| command.as_str().unwrap().to_owned()));
    }
    examples.sort();
    examples
}
