//! Real test suites, confined and unprompted, through `run` and `env`, as root and as a user.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::*;

const NOBODY: u32 = 65534;

/// Where root's Rust toolchain is shown to another user, in a private mount namespace.
const AS_NOBODY: &str = r#"mount --bind "$1" "$2" && shift 2 &&
exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@""#;

/// A gate whose programs and toolchain lie in its own home, so that any user can use them.
struct Account {
    gate: Gate,
    uid: Option<u32>,
    toolchain: PathBuf,
}

impl Account {
    fn new(uid: Option<u32>, files: &[(&str, &str)]) -> Account {
        let gate = Gate::with_config("[tools.exec]\nmode = 'auto'\npath = ['~/toolchain/bin']\n");
        for (name, content) in files {
            gate.write(&format!("project/{name}"), content);
        }
        gate.write(".npmrc", "//registry.example/:_authToken=secret\n");
        gate.write("project/.env", "TOKEN=secret\n");
        let copy = gate.command("cp").args([EXECGATE, SHIM]).arg(&gate.bin).finish();
        copy.succeeded();
        let sysroot = Command::new("rustc").args(["--print", "sysroot"]).finish();
        let toolchain = PathBuf::from(sysroot.succeeded().stdout().trim());
        let shown_at = gate.home.join("toolchain");
        if let Some(uid) = uid {
            fs::create_dir(&shown_at).unwrap();
            fs::set_permissions(&gate.home, fs::Permissions::from_mode(0o755)).unwrap();
            let mut chown = gate.command("chown");
            chown.args(["-R", &format!("{uid}:{uid}")]).arg(&gate.home).finish().succeeded();
        } else {
            std::os::unix::fs::symlink(&toolchain, shown_at).unwrap();
        }
        Account { gate, uid, toolchain }
    }

    /// Runs an operator's shell text as this account.
    fn operate(&self, text: &str, argument: &str) -> Finished {
        let home = &self.gate.home;
        let mut command = self.gate.command("env");
        if self.uid.is_some() {
            command.args(["unshare", "--mount", "sh", "-c", AS_NOBODY, "sh"]);
            command.args([&self.toolchain, &home.join("toolchain")]);
        }
        let path = format!("{0}/bin:{0}/toolchain/bin:{SYSTEM_PATH}", home.display());
        // A build folder that the user chose must not make the build fail.
        command.env("PATH", path).env("CARGO_BUILD_BUILD_DIR", home.join("builds"));
        command.process_group(0).args(["/bin/sh", "-c", text, "sh", argument]).finish()
    }
}

/// Runs `text` through `run` and then `env`, and gives the output of each run to `check`.
fn assert_passes(files: &[(&str, &str)], text: &str, check: impl Fn(&str, &str)) {
    let other_user = nix::unistd::geteuid().is_root().then_some(Some(NOBODY));
    for uid in [None].into_iter().chain(other_user) {
        let account = Account::new(uid, files);
        let [first, second] = [
            r#"execgate run -- /bin/sh -c 'exec "$SHELL" -c "$0"' "$1""#,
            r#"eval "$(execgate env)" && "$SHELL" -c "$1""#,
        ]
        .map(|way_in| account.operate(way_in, text).succeeded())
        .map(|run| run.stdout() + &run.stderr());
        assert!(!(first.clone() + &second).contains("execgate:"), "{first}{second}");
        check(&first, &second);
        let log = account.operate("execgate log --json", "").succeeded().stdout();
        let is_confined = |line: &str| line.contains(r#""verdict":"confine""#);
        assert_eq!(log.lines().map(is_confined).collect::<Vec<_>>(), [true, true], "{log}");
        for cache in [".cache/go-build", ".npm", ".cargo", "builds"].map(Path::new) {
            assert!(!account.gate.home.join(cache).exists(), "{cache:?}");
        }
    }
}

#[track_caller]
fn assert_has(output: &str, text: &str) {
    assert!(output.contains(text), "expected {text:?} in:\n{output}");
}

#[test]
fn cargo_passes_and_builds_once() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'sum'\nedition = '2021'\n[workspace]\n"),
        ("src/lib.rs", "#[test] fn adds() { assert_eq!(1 + 1, 2); }"),
    ];
    assert_passes(&files, "cargo test --lib", |first, second| {
        assert_has(first, "Compiling sum");
        assert_has(second, "1 passed");
        assert!(!second.contains("Compiling"), "{second}");
    });
}

#[test]
fn pytest_passes_with_a_local_port_and_a_pool_of_processes() {
    let tests = "import multiprocessing, socket
def test_port():
    server = socket.create_server(('127.0.0.1', 0))
    socket.create_connection(('localhost', server.getsockname()[1])).send(b'x')
    assert server.accept()[0].recv(1) == b'x'
def test_pool(tmp_path):
    (tmp_path / 'file').write_text('x')
    with multiprocessing.Pool(2) as pool: assert pool.map(abs, [-1]) == [1]
";
    assert_passes(&[("test_it.py", tests)], "python3 -m pytest -q", |first, second| {
        assert_has(first, "2 passed");
        assert_has(second, "2 passed");
    });
}

#[test]
fn npm_passes() {
    let files = [
        ("package.json", r#"{"scripts": {"test": "node check.js"}}"#),
        ("check.js", "console.log(require('child_process').execSync('expr 1 + 1') + 'checked')"),
    ];
    assert_passes(&files, "npm test", |first, second| {
        assert_has(first, "2\nchecked");
        assert_has(second, "2\nchecked");
    });
}

#[test]
fn go_passes_and_keeps_its_cache() {
    let test = "package sum\nimport \"testing\"\nfunc TestSum(t *testing.T) { if 1+1 != 2 { t.Fail() } }\n";
    let files = [("go.mod", "module sum\n"), ("sum_test.go", test)];
    assert_passes(&files, "go test ./...", |first, second| {
        assert_has(first, "ok");
        assert_has(second, "(cached)");
    });
}

#[test]
fn make_passes_and_builds_once() {
    let files = [
        ("Makefile", "test: sum\n\t./sum\nsum: sum.c\n\tcc -o sum sum.c\n"),
        ("sum.c", "#include <stdio.h>\nint main(void) { printf(\"sum %d\\n\", 1 + 1); }\n"),
    ];
    assert_passes(&files, "make -j2 test", |first, second| {
        assert_has(first, "cc -o sum");
        assert_eq!(second, "./sum\nsum 2\n");
    });
}

#[test]
fn no_user_keeps_the_means_to_lift_a_protection() {
    let probe = "import ctypes, os\n\
        for pid in 'self', 1: print(*{line.split()[1] for line in open(f'/proc/{pid}/status') if line[:3] == 'Cap'})\n\
        print(ctypes.CDLL(None).umount2(b'.env', 2), repr(open('.env').read()), os.access('.git', os.W_OK))";
    let expected = "0000000000000000\n0000000000000000\n-1 '' False\n";
    assert_passes(&[("probe.py", probe)], "python3 probe.py", |first, second| {
        assert_eq!([first, second], [expected; 2]);
    });
}
