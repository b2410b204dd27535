//! A gate of its own for each test: a scratch home, a git project in it, and the real binaries.

#![allow(dead_code, reason = "each test file uses a part")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub const EXECGATE: &str = env!("CARGO_BIN_EXE_execgate");
pub const SHIM: &str = env!("CARGO_BIN_EXE_execgate-shim");
pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
pub const REFUSED: i32 = 77;
pub const HELD: i32 = 75;
/// Long enough for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Gate {
    pub home: PathBuf,
    /// The workspace, and the folder that commands start in.
    pub project: PathBuf,
    /// A folder on `PATH` that is outside the workspace.
    pub bin: PathBuf,
    _scratch: TempDir,
}

impl Gate {
    pub fn new() -> Gate {
        hear_ctrl_c();
        // Not below the temporary folder, where an agent may write freely.
        let scratch = tempfile::Builder::new()
            .prefix("gate")
            .tempdir_in(env!("CARGO_TARGET_TMPDIR"))
            .unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let gate =
            Gate { project: home.join("project"), bin: home.join("bin"), home, _scratch: scratch };
        fs::create_dir(&gate.bin).unwrap();
        gate.write("project/notes.txt", "first\nsecond\n");
        gate.write(".gitconfig", "[user]\nname = test\nemail = test@example.com\n");
        gate.command("git").args(["init", "-q", "-b", "main"]).finish().succeeded();
        gate
    }

    pub fn with_config(toml: &str) -> Gate {
        let gate = Gate::new();
        gate.configure(toml);
        gate
    }

    pub fn configure(&self, toml: &str) {
        self.write(".config/execgate/config.toml", toml);
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/execgate")
    }

    /// Writes a file below the home.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes an executable below the home.
    pub fn script(&self, name: &str, content: &str) -> PathBuf {
        // Another test's fork could inherit a descriptor that is open for writing, and the file
        // could then not be executed, so a process of its own writes it.
        let (draft, path) = (self.write(&format!("{name}.draft"), content), self.home.join(name));
        let _ = fs::remove_file(&path);
        Command::new("/bin/cp").arg(&draft).arg(&path).finish().succeeded();
        fs::remove_file(draft).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Whether a file below the home exists.
    pub fn has(&self, name: &str) -> bool {
        self.home.join(name).exists()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap_or_default()
    }

    /// A program outside the gate, in the project, with a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let own = Path::new(EXECGATE).parent().unwrap();
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.home).env("LANG", "C.UTF-8");
        command.env("PATH", format!("{}:{SYSTEM_PATH}:{}", self.bin.display(), own.display()));
        command
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn execgate<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Command {
        let mut command = self.command(EXECGATE);
        command.args(arguments);
        command
    }

    /// Runs an operator's command that must succeed, and gives its output.
    pub fn operate<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> String {
        self.execgate(arguments).finish().succeeded().stdout()
    }

    pub fn listing<S: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = S>) -> Vec<Value> {
        self.operate(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn pending(&self) -> Vec<Value> {
        self.listing(["pending", "--json"])
    }

    pub fn log(&self) -> Vec<Value> {
        self.listing(["log", "--json", "--limit", "1000000"])
    }

    pub fn check(&self, text: &str) -> Value {
        self.listing(["check", "--json", "--", text]).remove(0)
    }

    pub fn status(&self) -> Value {
        self.listing(["status", "--json"]).remove(0)
    }

    /// The id of the newest request, once one is open.
    pub fn wait_for_request(&self) -> String {
        wait_for("a request", || Some(self.pending().last()?["id"].as_str()?.to_owned()))
    }

    /// Makes held commands wait, until the result is dropped.
    pub fn attach_approver(&self) -> Background {
        let approver = Background(
            self.execgate(["pending", "--follow"]).stdout(Stdio::null()).spawn().unwrap(),
        );
        wait_for("the approver", || {
            self.status()["daemon"]["approvers"]
                .as_array()?
                .contains(&"terminal".into())
                .then_some(())
        });
        approver
    }

    /// A gateway's view of the gate, from `execgate env`. All its commands are one agent session.
    pub fn gateway(&self) -> Gateway<'_> {
        self.gateway_with([])
    }

    pub fn gateway_with<const N: usize>(&self, options: [&str; N]) -> Gateway<'_> {
        let exports = self.operate(["env"].into_iter().chain(options));
        let value = |name: &str| {
            let line = exports
                .lines()
                .find_map(|line| line.strip_prefix(&format!("export {name}=")))
                .unwrap();
            shell_words::split(line).unwrap().remove(0)
        };
        Gateway { gate: self, path: value("PATH"), shell: value("SHELL").into() }
    }

    /// An agent under `execgate run` that gives `text` to its `$SHELL`.
    pub fn run_shell(&self, text: &str) -> Command {
        self.execgate(["run", "--", "/bin/sh", "-c", r#"exec "$SHELL" -c "$1""#, "agent", text])
    }

    pub fn daemon_pid(&self) -> Option<Pid> {
        let socket = execgate::wire::place::connect(&self.state()).ok()?;
        Some(Pid::from_raw(execgate::os::process::Peer::of(&socket).ok()?.process.id.pid))
    }

    pub fn kill_daemon(&self) {
        if let Some(pid) = self.daemon_pid() {
            let _ = kill(pid, Signal::SIGKILL);
            wait_for("the daemon's end", || (self.daemon_pid() != Some(pid)).then_some(()));
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "daemon.log:\n{}",
                fs::read_to_string(self.state().join("daemon.log")).unwrap_or_default()
            );
        }
        self.kill_daemon();
    }
}

/// Tests that run as a shell's background job start with Ctrl-C ignored, and would pass that on.
#[allow(unsafe_code, reason = "no safe call resets a signal")]
fn hear_ctrl_c() {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action is no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub struct Gateway<'a> {
    pub gate: &'a Gate,
    pub path: String,
    pub shell: PathBuf,
}

impl Gateway<'_> {
    pub fn shims(&self) -> &Path {
        self.shell.parent().unwrap()
    }

    /// A program through its shim.
    pub fn program(&self, name: &str) -> Command {
        let mut command = self.gate.command(self.shims().join(name));
        command.env("PATH", &self.path).env("SHELL", &self.shell);
        command
    }

    /// Text through the shell shim.
    pub fn sh(&self, text: impl AsRef<OsStr>) -> Command {
        let mut command = self.program("bash");
        command.arg("-c").arg(text);
        command
    }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub trait Finish {
    fn finish(self) -> Finished;
}

impl Finish for &mut Command {
    fn finish(self) -> Finished {
        Finished(self.output().unwrap())
    }
}

impl Finish for Child {
    fn finish(self) -> Finished {
        Finished(self.wait_with_output().unwrap())
    }
}

#[derive(Debug, PartialEq)]
pub struct Finished(pub Output);

impl Finished {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    #[track_caller]
    pub fn exited(self, status: i32) -> Finished {
        assert_eq!(
            self.0.status.code(),
            Some(status),
            "\nstdout: {}\nstderr: {}",
            self.stdout(),
            self.stderr()
        );
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Finished {
        self.exited(0)
    }

    /// Asserts that standard error has `text`.
    #[track_caller]
    pub fn said(self, text: &str) -> Finished {
        assert!(self.stderr().contains(text), "expected {text:?} in:\n{}", self.stderr());
        self
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Runs `test` as on a kernel that lacks the call, for all that it starts too.
#[cfg(target_os = "linux")]
pub fn without_system_call(call: i64, test: fn()) {
    without(call, vec![], test)
}

/// As [`without_system_call`], for one request of `ioctl`.
#[cfg(target_os = "linux")]
pub fn without_ioctl(request: libc::Ioctl, test: fn()) {
    use seccompiler::{SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};
    let is_it = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, request as _);
    without(libc::SYS_ioctl, vec![SeccompRule::new(vec![is_it.unwrap()]).unwrap()], test)
}

#[cfg(target_os = "linux")]
fn without(call: i64, when: Vec<seccompiler::SeccompRule>, test: fn()) {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let on_older_kernel = move || {
        let absent = SeccompAction::Errno(libc::ENOSYS as u32);
        let machine = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new([(call, when)].into(), SeccompAction::Allow, absent, machine);
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        test()
    };
    std::thread::spawn(on_older_kernel).join().unwrap();
}
