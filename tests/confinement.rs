//! What confined code cannot do, and what it must not notice. Every target is the test's own.

#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use common::*;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

const AUTO: &str = "[tools.exec]\nmode = \"auto\"\n";
const NOTICE: &str = "execgate escalate -- CMD";
/// `attempt` prints whether a step worked.
const PRELUDE: &str = "import os, signal, socket, subprocess, sys, time
def attempt(step):
    try:
        step()
        print('yes', flush=True)
    except OSError:
        print('no', flush=True)
def write(path):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, 'w') as file: file.write('changed')
def connect(path): socket.socket(socket.AF_UNIX).connect(path)
def read(path):
    if not open(path).read(): raise OSError()
def ready(): print('ready', flush=True)
";

fn auto() -> Gate {
    Gate::with_config(AUTO)
}

fn with_settings(settings: &str) -> Gate {
    Gate::with_config(&format!("{AUTO}[tools.exec.confine]\n{settings}"))
}

/// A gateway's command that runs `code` as a script of the project.
fn script(gate: &Gate, code: &str) -> Command {
    fs::write(gate.project.join("job.py"), format!("{PRELUDE}{code}\n")).unwrap();
    gate.gateway().sh("python3 job.py")
}

/// Asserts for each Python expression whether it works in confinement.
#[track_caller]
fn assert_attempts(gate: &Gate, steps: &[(&str, bool)]) {
    let code = steps.iter().map(|(step, _)| format!("attempt(lambda: {step})\n"));
    let output = script(gate, &code.collect::<String>()).finish().succeeded();
    let output = output.stdout();
    let worked = output.lines().map(|line| line == "yes");
    let found: Vec<_> = steps.iter().map(|(step, _)| *step).zip(worked).collect();
    assert_eq!(found, steps);
    assert_eq!(gate.log().iter().filter(|it| it["verdict"] != "confine").count(), 0);
}

/// Starts a script in a process group of its own, and waits until it calls `ready`.
fn started(gate: &Gate, code: &str) -> (Child, Pid) {
    let mut command = script(gate, code);
    let mut child = command.stdin(Stdio::piped()).process_group(0).spawn().unwrap();
    let mut line = String::new();
    (BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line)).unwrap();
    assert_eq!(line, "ready\n");
    let pid = Pid::from_raw(child.id() as i32);
    (child, pid)
}

fn git(gate: &Gate, arguments: &str) -> String {
    let mut git = gate.command("git");
    git.args(arguments.split(' ')).finish().succeeded().stdout()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn it_writes_only_to_the_workspace_and_the_temporary_folder() {
    let (gate, shared) = (auto(), tempfile::tempdir().unwrap());
    let in_shared = format!("write('{}/made')", shared.path().display());
    assert_attempts(
        &gate,
        &[
            ("write('src/made')", true),
            ("os.rename('src/made', 'made')", true),
            (&in_shared, true),
            ("write('../outside')", false),
            ("write('../.bashrc')", false),
            ("write('../.config/execgate/config.toml')", false),
            ("os.symlink('..', 'up') or write('up/outside')", false),
            ("os.link('../.gitconfig', 'linked')", false),
        ],
    );
    assert!(gate.has("project/made") && shared.path().join("made").exists());
    assert_eq!(gate.read(".config/execgate/config.toml"), AUTO);
}

#[test]
fn it_reads_no_secrets() {
    let gate = auto();
    for file in [
        ".ssh/id_ed25519",
        ".netrc",
        ".npmrc",
        ".m2/settings.xml",
        ".m2/repository/a.jar",
        ".config/execgate/chat.token",
    ] {
        gate.write(file, "secret");
    }
    for file in [".env", "api/.env.local", ".env.example", "server.key", "tests/server.key"] {
        gate.write(&format!("project/{file}"), "secret");
    }
    // A protected name is mounted read-only, which must not bring back what it points to.
    symlink("../../.ssh/id_ed25519", gate.project.join("api/.git")).unwrap();
    assert_attempts(
        &gate,
        &[
            ("open('../.ssh/id_ed25519')", false),
            ("open('api/.git')", false),
            ("open('../.netrc')", false),
            ("open('../.m2/settings.xml')", false),
            ("open('../.m2/repository/a.jar')", true),
            ("open('../.config/execgate/chat.token')", false),
            ("open('../.npmrc').read() and sys.exit(1)", true),
            ("read('.env')", false),
            ("open('.env')", true),
            ("write('.env')", false),
            ("os.rename('.env', 'plain')", false),
            ("os.link('.env', 'plain')", false),
            ("read('api/.env.local')", false),
            ("os.rename('api', 'node_modules')", false),
            ("read('server.key')", false),
            ("read('.env.example')", true),
            ("read('tests/server.key')", true),
        ],
    );
}

#[test]
fn its_environment_has_no_secrets_and_no_shims() {
    let gate = with_settings("keep_variables = ['TEST_*']\nremove_variables = ['PLAIN_TOO']");
    let mut command = script(
        &gate,
        "for pair in os.environ.items(): print('='.join(pair))\nprint(open('/proc/self/environ').read())",
    );
    command.envs([
        ("MY_TOKEN", "gone"),
        ("CACHE_URL", "redis://me:gone@cache"),
        ("PLAIN_TOO", "gone"),
    ]);
    let output =
        command.envs([("TEST_TOKEN", "kept"), ("PLAIN", "kept")]).finish().succeeded().stdout();
    assert!(!output.contains("gone") && !output.contains("shims"), "{output}");
    for line in ["TEST_TOKEN=kept\n", "PLAIN=kept\n", "/bin/bash\n"] {
        assert!(output.contains(line), "{output}");
    }
}

#[test]
fn a_start_up_file_brings_back_no_secret_and_still_works() {
    let gate = with_settings("keep_variables = ['TEST_*']\nread = ['~/.zshenv']");
    let profile = "if true; then export MY_TOKEN='gone' PLAIN=kept TEST_TOKEN=kept; fi\n";
    gate.write(".profile", profile);
    gate.write(".zshenv", "ZSH_TOKEN=shown\n");
    gate.write(".secrets", "gone\n");
    gate.write("dotfiles/zshrc", "CACHE_URL=redis://me:gone@cache\n");
    symlink("dotfiles/zshrc", gate.home.join(".zshrc")).unwrap();
    // A file in the workspace is the project's own, and must read the same to git.
    gate.write("project/bashrc", "OWN_TOKEN=shown\n");
    symlink("project/bashrc", gate.home.join(".bashrc")).unwrap();
    let text = ". ~/.profile; env; cat ~/.profile ~/.zsh* ~/.secrets ~/dotfiles/* bashrc";
    let code = format!("subprocess.run({text:?}, shell=True, check=True)");
    let output = script(&gate, &code).finish().succeeded().stdout();
    assert!(!output.contains("gone"), "{output}");
    for line in
        ["PLAIN=kept", "TEST_TOKEN=kept", "CACHE_URL=", "ZSH_TOKEN=shown", "OWN_TOKEN=shown"]
    {
        assert!(output.lines().any(|it| it == line), "{line}: {output}");
    }
    assert_attempts(&gate, &[("write('../.profile')", false)]);
    assert_eq!(gate.read(".profile"), profile);
}

#[test]
fn a_start_up_file_that_is_read_only_stays_so_in_a_writable_folder() {
    let gate = with_settings("read_only = ['bashrc']");
    gate.write("project/bashrc", "OWN_TOKEN=shown\n");
    symlink("project/bashrc", gate.home.join(".bashrc")).unwrap();
    assert_attempts(&gate, &[("write('bashrc')", false), ("read('bashrc')", true)]);
}

#[test]
fn it_changes_neither_git_nor_an_agents_settings() {
    let gate = auto();
    for file in
        [".claude/settings.json", ".claude/worktrees/a/file", ".vscode/tasks.json", "lib/.git"]
    {
        gate.write(&format!("project/{file}"), "{}");
    }
    assert_attempts(
        &gate,
        &[
            ("write('.git/hooks/pre-commit')", false),
            ("write('.git/config')", false),
            ("os.rename('.git', 'old')", false),
            ("write('lib/.git')", false),
            ("write('.claude/settings.json')", false),
            ("write('.claude/settings.local.json')", false),
            ("write('.claude/worktrees/a/file')", true),
            ("write('.vscode/tasks.json')", false),
            ("os.rename('.vscode', 'old')", false),
            ("write('.vscode/launch.json')", true),
            ("subprocess.run(['git', 'status'], check=True, capture_output=True)", true),
        ],
    );
}

#[test]
fn protected_files_that_it_makes_are_moved_away_and_nothing_else_is_left() {
    let gate = auto();
    gate.write("elsewhere/tasks.json", "{}");
    gate.write("project/shared/settings.json", "{}");
    symlink("shared", gate.project.join(".gemini")).unwrap();
    let code = "print(sorted(os.listdir()))
attempt(lambda: write('.execgate.toml'))
attempt(lambda: write('.claude/settings.json'))
os.symlink('../elsewhere', '.vscode')
os.remove('.gemini')";
    let output = script(&gate, code).finish().succeeded().said(".execgate.toml\" is protected");
    assert!(output.stdout().starts_with("['.gemini', '.git', 'job.py', 'notes.txt', 'shared']"));
    assert_eq!(names(&gate.project), [".gemini", ".git", "job.py", "notes.txt", "shared"]);
    assert!(gate.has("elsewhere/tasks.json") && gate.has("project/.gemini/settings.json"));
    let kept = names(&gate.home.join(".cache/execgate"));
    assert!(kept.iter().any(|name| name.ends_with(".execgate.toml")));
}

#[test]
fn a_folder_that_is_swapped_for_a_link_during_the_start_opens_nothing() {
    let gate = Gate::new();
    let swaps = "#!/bin/sh
if [ -d api ]; then /bin/mv api old && /bin/ln -s ../outside api; fi
exec /usr/bin/bwrap \"$@\"";
    let program = gate.script("bin/swaps", swaps);
    gate.configure(&format!("{AUTO}[tools.exec.confine]\nbubblewrap = {program:?}"));
    gate.write("project/api/.env", "secret");
    gate.write("outside/.env", "");
    let output = script(&gate, "write('../outside/made')").finish();
    output.exited(REFUSED).said("confinement failed");
    assert!(gate.has("project/old") && !gate.has("outside/made"));
}

#[test]
fn a_secret_is_hidden_at_once_however_it_arrives() {
    let gate = auto();
    let folder = gate.write("project/api/main.py", "").with_file_name("");
    // The daemon trusts a folder's stamp only once it has not changed for a while.
    let age = || fs::metadata(&folder).ok()?.modified().ok()?.elapsed().ok();
    wait_for("the folder to age", || age().filter(|age| age.as_secs() > 3));
    assert_attempts(&gate, &[("open('api/main.py')", true)]);
    let floods_the_queue = "mkdir api/out; seq -f api/out/%g 17000 | xargs touch";
    for (change, place) in [
        ("echo secret > api/.env", "api/.env"),
        ("mkdir -p new/deep; echo secret > new/deep/.env", "new/deep/.env"),
        ("echo secret > new/draft; mv new/draft new/.env.local", "new/.env.local"),
        ("mkdir -p ../next/deep; mv new ../old; mv ../next new", "new/deep/absent"),
        ("echo secret > new/deep/server.key", "new/deep/server.key"),
        (floods_the_queue, "api/absent"),
        ("rm api/out/*; echo secret > api/.env.local", "api/.env.local"),
        ("mkdir .claude", "absent"),
        (
            "mkdir -p .claude/worktrees/a; echo secret > .claude/worktrees/a/.env",
            ".claude/worktrees/a/.env",
        ),
        ("cd ..; mv project former; mkdir project; echo secret > project/.env.test", ".env.test"),
    ] {
        gate.command("sh").args(["-ec", change]).finish().succeeded();
        assert_attempts(&gate, &[(&format!("read({place:?})"), false)]);
    }
}

#[test]
fn hundreds_of_secrets_are_hidden() {
    let gate = auto();
    for package in 0..700 {
        gate.write(&format!("project/packages/{package}/app/.env"), "secret");
    }
    let code = "print({open(f'packages/{n}/app/.env').read() for n in range(700)})";
    assert_eq!(script(&gate, code).finish().succeeded().stdout(), "{''}\n");
}

#[test]
fn a_secrets_name_that_leads_to_dev_null_leaves_that_usable() {
    let gate = auto();
    for name in [".bash_history", "project/.env"] {
        symlink("/dev/null", gate.home.join(name)).unwrap();
    }
    assert_attempts(&gate, &[("open('/dev/null', 'w').write('text')", true)]);
}

#[test]
fn a_home_in_the_temporary_folder_is_still_read_only() {
    let (mut gate, scratch) = (Gate::new(), tempfile::tempdir().unwrap());
    gate.home = scratch.path().canonicalize().unwrap().join("users/home");
    gate.project = gate.home.join("project");
    gate.configure(AUTO);
    fs::create_dir(&gate.project).unwrap();
    assert_attempts(
        &gate,
        &[
            ("write('made')", true),
            ("write('../.bashrc')", false),
            ("os.rename('../../../users', '../../../old')", false),
        ],
    );
    gate.kill_daemon();
}

#[test]
fn it_has_a_loopback_of_its_own() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let outside = format!("socket.create_connection(('127.0.0.1', {port}))");
    let own =
        "socket.create_connection((s := socket.create_server(('127.0.0.1', 0))).getsockname())";
    assert_attempts(&auto(), &[(&outside, false), (own, true)]);
    assert_attempts(&with_settings("network = true"), &[(&outside, true)]);
}

fn assert_hosts_sockets_are_out_of_reach(has_own_sockets: bool) {
    let (gate, shared) = (auto(), tempfile::tempdir().unwrap());
    let folder = shared.path().display();
    let _early = UnixListener::bind(shared.path().join("early")).unwrap();
    let _datagrams = UnixDatagram::bind(shared.path().join("datagrams")).unwrap();
    let code = format!(
        "ready(); input()
attempt(lambda: connect('{folder}/early'))
attempt(lambda: connect('{folder}/late'))
attempt(lambda: connect('late'))
attempt(lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{folder}/datagrams'))
attempt(lambda: connect('../.local/state/execgate/socket'))
attempt(lambda: (pair := socket.socketpair())[0].send(b'x'))
attempt(lambda: (s := socket.create_server('{folder}/own', family=socket.AF_UNIX)) and connect('{folder}/own'))"
    );
    let (mut child, _) = started(&gate, &code);
    let _late = UnixListener::bind(shared.path().join("late")).unwrap();
    let _in_workspace =
        execgate::wire::place::at_socket(&gate.project, "late", |it| UnixListener::bind(it))
            .unwrap();
    writeln!(child.stdin.take().unwrap()).unwrap();
    let own = if has_own_sockets { "yes" } else { "no" };
    assert_eq!(child.finish().succeeded().stdout(), format!("no\nno\nno\nno\nno\nyes\n{own}\n"));
}

fn assert_hosts_processes_are_out_of_reach() {
    let gate = auto();
    let mut bystander =
        Background(gate.command("sleep").arg("600").process_group(0).spawn().unwrap());
    let pid = bystander.0.id();
    let code = format!(
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)
attempt(lambda: os.kill({pid}, signal.SIGTERM))
attempt(lambda: open('/proc/{pid}/cmdline'))
attempt(lambda: open('/proc/1/mem'))
attempt(lambda: os.kill(0, signal.SIGTERM))"
    );
    let output = script(&gate, &code).process_group(pid as i32).finish().succeeded();
    assert!(output.stdout().starts_with("no\nno\nno\n"));
    bystander.0.kill().unwrap();
    assert_eq!(bystander.0.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn it_reaches_no_socket_of_the_host() {
    assert_hosts_sockets_are_out_of_reach(execgate::os::confine::tells_sockets_apart());
}

#[test]
fn it_signals_no_process_of_the_host() {
    assert_hosts_processes_are_out_of_reach();
}

#[test]
fn the_same_holds_on_a_kernel_without_landlock() {
    without_system_call(libc::SYS_landlock_create_ruleset, || {
        assert_hosts_sockets_are_out_of_reach(false);
        assert_hosts_processes_are_out_of_reach();
    });
}

#[test]
fn the_same_holds_where_only_bubblewrap_can_mount() {
    without_system_call(libc::SYS_mount_setattr, || {
        it_writes_only_to_the_workspace_and_the_temporary_folder();
        it_reads_no_secrets();
        a_start_up_file_brings_back_no_secret_and_still_works();
        it_changes_neither_git_nor_an_agents_settings();
    });
}

#[test]
fn it_has_the_terminal_and_ctrl_c_but_cannot_type() {
    let gate = auto();
    // A handler would not run if the signal came just before a read, and Ctrl-C discards output.
    let code = "import fcntl, termios
attempt(lambda: fcntl.ioctl(0, termios.TIOCSTI, b'x'))
modes = termios.tcgetattr(0)
modes[3] |= termios.NOFLSH
termios.tcsetattr(0, termios.TCSANOW, modes)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(os.isatty(0), open('/dev/tty').isatty(), os.ttyname(0)[:4])
ready()
signal.sigwait([signal.SIGINT])
print('interrupted', flush=True)
if signal.sigtimedwait([signal.SIGINT], 0.2): print('interrupted')
print('got', input())";
    gate.write("project/job.py", format!("{PRELUDE}{code}\n"));
    let terminal = "import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0: os.execv(sys.argv[1], [sys.argv[1], '-c', 'python3 job.py'])
signal.alarm(120)
seen = b''
for awaited, keys in (b'ready', b'\\x03'), (b'interrupted', b'line\\n'), (b'got line', b''):
    while awaited not in seen: seen += os.read(terminal, 1024)
    os.write(terminal, keys)
print(seen.decode(), os.waitpid(pid, 0)[1])";
    let gateway = gate.gateway();
    let mut user = gate.command("/usr/bin/python3");
    user.env("PATH", &gateway.path).args(["-c", terminal]).arg(&gateway.shell);
    let output = user.finish().succeeded().stdout();
    assert!(output.starts_with("no\r\nTrue True /dev") && output.ends_with(" 0\n"), "{output}");
    assert_eq!(output.matches("interrupted").count(), 1, "{output}");
}

#[test]
fn input_output_and_status_pass_and_only_a_failure_adds_a_line() {
    let gate = auto();
    let code = "sys.stdout.buffer.write(sys.stdin.buffer.read()); print('own', file=sys.stderr)";
    let input = gate.write("input", b"\xff\0text");
    let output = script(&gate, code).stdin(fs::File::open(input).unwrap()).finish().succeeded();
    assert_eq!((&output.0.stdout[..], &*output.stderr()), (&b"\xff\0text"[..], "own\n"));
    for status in [3, 130] {
        let failed = script(&gate, &format!("sys.exit({status})")).finish().exited(status);
        assert_eq!(failed.said(NOTICE).stderr().lines().count(), 1);
    }
    let crashed = script(&gate, "os.abort()").finish().said(NOTICE);
    assert_eq!(crashed.0.status.signal(), Some(libc::SIGABRT));
}

#[test]
fn signals_reach_the_command_and_its_death_reaches_the_caller() {
    let gate = auto();
    let handles = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
ready(); signal.sigwait([signal.SIGTERM]); os._exit(7)";
    let (child, pid) = started(&gate, handles);
    kill(pid, Signal::SIGTERM).unwrap();
    child.finish().exited(7);
    for (send, signal) in [
        (killpg as fn(Pid, Signal) -> _, Signal::SIGTERM),
        (kill, Signal::SIGHUP),
        (kill, Signal::SIGKILL),
    ] {
        let (child, pid) = started(&gate, "ready(); time.sleep(600)");
        send(pid, signal).unwrap();
        // The pipes close only once the command itself is gone.
        let ended = child.finish();
        assert_eq!((ended.0.status.signal(), &*ended.stderr()), (Some(signal as i32), ""));
    }
}

#[test]
fn background_children_live_on_confined_and_hold_nobody_up() {
    let gate = auto();
    let code = "while not os.path.exists('go'): time.sleep(0.02)
attempt(lambda: write('../outside')); attempt(lambda: write('.mcp.json')); write('done')";
    gate.write("project/job.py", format!("{PRELUDE}{code}\n"));
    gate.gateway().sh("python3 job.py >out 2>&1 &").finish().succeeded();
    gate.write("project/go", "");
    wait_for("the child", || gate.has("project/done").then_some(()));
    assert_eq!(gate.read("project/out"), "no\nyes\n");
    wait_for("the watch", || (!gate.has("project/.mcp.json")).then_some(()));
}

#[test]
fn killing_the_command_does_not_end_the_watch() {
    let gate = auto();
    let code = "write('.mcp.json'); ready()\nwhile True: write('.mcp.json')";
    let (child, pid) = started(&gate, code);
    killpg(pid, Signal::SIGKILL).unwrap();
    child.finish();
    wait_for("the watch", || (!gate.has("project/.mcp.json")).then_some(()));
}

#[test]
fn caches_last_but_are_apart_from_the_users() {
    let gate = auto();
    gate.write(".cache/ms-playwright/browser", "");
    let cached = |name| format!("os.environ['XDG_CACHE_HOME'] + '/{name}'");
    assert_attempts(
        &gate,
        &[
            (&format!("write({})", cached("tool/entry")), true),
            (&format!("open({})", cached("ms-playwright/browser")), true),
            (&format!("write({})", cached("ms-playwright/browser")), false),
            ("write('../.cache/tool/entry')", false),
        ],
    );
    assert_attempts(&gate, &[(&format!("open({})", cached("tool/entry")), true)]);
    assert_eq!(names(&gate.home.join(".cache")), ["execgate", "ms-playwright"]);
}

#[test]
fn a_commit_with_hooks_in_the_work_tree_is_confined_in_a_linked_work_tree_too() {
    let mut gate = auto();
    let hook = "#!/bin/sh
shared=$(git rev-parse --git-common-dir)
for file in ../outside $shared/config $shared/hooks/post-commit $(git rev-parse --git-dir)/gitdir; do
    [ -e $file ] || [ ${file##*/} != gitdir ] || continue
    (echo >>$file) 2>/dev/null && echo wrote $file
done
echo hook ran";
    gate.script("project/hooks/pre-commit", hook);
    for step in
        ["add .", "commit -qm first", "config core.hooksPath hooks", "worktree add -q ../linked"]
    {
        git(&gate, step);
    }
    for tree in ["project", "linked"] {
        gate.project = gate.home.join(tree);
        gate.write(&format!("{tree}/notes.txt"), tree);
        let commit = gate.run_shell(&format!("git commit -qam {tree}")).finish().succeeded();
        assert_eq!(commit.stderr(), "hook ran\n");
        assert_eq!(git(&gate, "log -1 --format=%s").trim(), tree);
        assert_attempts(
            &gate,
            &[
                ("subprocess.run(['git', 'status'], check=True, capture_output=True)", true),
                ("write('../project/.git/HEAD')", false),
                ("os.rename('.git', 'old')", false),
            ],
        );
    }
}

#[test]
fn a_confined_commit_never_records_a_hidden_file_as_empty() {
    let gate = auto();
    gate.script("project/hooks/pre-commit", "#!/bin/sh\n");
    gate.write("project/.env.test", "PORT=1\n");
    for step in ["add .", "commit -qm first", "config core.hooksPath hooks"] {
        git(&gate, step);
    }
    gate.write("project/notes.txt", "changed");
    gate.run_shell("git commit -qam second").finish().said(NOTICE);
    gate.run_shell("git commit -qm second notes.txt").finish().succeeded();
    assert_eq!(git(&gate, "show HEAD:.env.test"), "PORT=1\n");
}

#[test]
fn a_recursive_read_runs_with_secrets_hidden_and_nothing_else_changed() {
    let gate = Gate::new();
    gate.write("project/.env", "first=secret\n");
    let found = gate
        .gateway()
        .sh("grep -r --exclude-dir=.git first .; echo $MY_NAME")
        .env("MY_NAME", "kept")
        .finish()
        .succeeded();
    assert_eq!((&*found.stdout(), &*found.stderr()), ("./notes.txt:first\nkept\n", ""));
}

#[test]
fn the_user_can_widen_and_the_host_can_only_narrow() {
    let shared = tempfile::tempdir().unwrap();
    let socket = shared.path().join("service");
    let _service = UnixListener::bind(&socket).unwrap();
    let gate = with_settings(&format!(
        "write = ['~/out', '~/more']\nread = ['.env']\nhide = ['private']\nconnect = [{socket:?}]"
    ));
    for file in
        ["out/file", "more/file", "project/.env", "project/private/file", "project/docs/file"]
    {
        gate.write(file, "text");
    }
    let connect = format!("connect({socket:?})");
    let assert_widened = |is_wide| {
        assert_attempts(
            &gate,
            &[
                ("write('../out/file')", true),
                ("write('../more/file')", is_wide),
                ("write('docs/file')", is_wide),
                ("read('.env')", is_wide),
                (&connect, is_wide && execgate::os::confine::tells_sockets_apart()),
                ("open('private/file')", false),
                ("write('../outside')", false),
            ],
        );
    };
    assert_widened(true);
    let cap = "[tools.exec.confine]\nwrite = ['~/out', '~']\nread = []\nread_only = ['docs']\nsockets = 'none'";
    gate.write(".config/execgate/host.toml", cap);
    assert_widened(false);
}

#[test]
fn without_confinement_code_never_runs_bare() {
    let gate = Gate::new();
    let broken = gate.script("bin/broken", "#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1");
    for (program, cause) in [(gate.bin.join("absent"), "is missing"), (broken, "no namespaces")] {
        gate.configure(&format!("{AUTO}[tools.exec.confine]\nbubblewrap = {program:?}"));
        assert_eq!(gate.check("python3 job.py")["verdict"], "review");
        assert!(gate.operate(["check", "python3 job.py"]).contains(cause));
        assert!(!script(&gate, "write('ran')").finish().0.status.success());
        assert!(!gate.has("project/ran"));
    }
}

#[test]
fn escalate_asks_once_and_then_runs_unconfined() {
    let gate = auto();
    gate.write("project/job.py", format!("{PRELUDE}write('../outside'); sys.exit(4)"));
    let text = "execgate escalate -- python3 job.py";
    let _approver = gate.attach_approver();
    for mut command in [
        gate.run_shell(text),
        gate.gateway().sh(text),
        gate.run_shell("execgate escalate -- 'ls && python3 job.py'"),
        gate.run_shell("execgate escalate -- A=1 python3 job.py"),
    ] {
        let waiting = command.spawn().unwrap();
        let request = gate.wait_for_request();
        assert!(!gate.has("outside"));
        gate.operate(["approve", &request]);
        assert!(!waiting.finish().exited(4).stderr().contains(NOTICE));
        fs::remove_file(gate.home.join("outside")).unwrap();
    }
}

#[test]
fn escalate_from_inside_says_what_to_do() {
    let gate = auto();
    let code = "sys.exit(subprocess.call(['execgate', 'escalate', '--', 'touch', '../outside']))";
    script(&gate, code).finish().exited(REFUSED).said("as a command of its own");
    assert!(!gate.has("outside"));
}

#[test]
fn an_agent_with_only_hooks_gets_confinement_cd_and_escalate() {
    let gate = auto();
    gate.write(
        "project/sub dir/job.py",
        format!("{PRELUDE}attempt(lambda: write('../../outside')); sys.exit(5)"),
    );
    let agent = r#"import json, os, subprocess, sys
event = {'hook_event_name': 'PreToolUse', 'session_id': 'one', 'cwd': os.getcwd(),
         'tool_name': 'Bash', 'tool_input': {'command': sys.argv[1]}}
reply = subprocess.check_output(['execgate-shim', 'hook', 'claude'], input=json.dumps(event).encode())
call = json.loads(reply or '{}').get('hookSpecificOutput', {}).get('updatedInput', event['tool_input'])
subprocess.run(['bash', '-c', call['command'] + '\necho $? "${PWD##*/}"'])"#;
    let tool_call = |text| gate.command("python3").args(["-c", agent, text]).spawn().unwrap();
    let confined = tool_call("cd 'sub dir' && python3 job.py # done").finish();
    assert_eq!(confined.said(NOTICE).stdout(), "no\n5 sub dir\n");
    let _approver = gate.attach_approver();
    let escalated = tool_call("cd 'sub dir' && execgate escalate -- python3 job.py");
    gate.operate(["approve", &gate.wait_for_request()]);
    assert_eq!(escalated.finish().stdout(), "yes\n5 sub dir\n");
}
