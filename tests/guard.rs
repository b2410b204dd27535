//! The guard under `execgate run`. Every command aims at the test's own scratch home.

#![cfg(target_os = "linux")]

mod common;

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use common::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const NOT_EXECUTABLE: i32 = 126;
const RECHECK_EVERY: Duration = Duration::from_millis(10);
const RULES: &str = "[tools.exec.rules]\nallow = ['make', 'job']\ndeny = ['touch *forbidden']\n";

/// `start` gives a program's status, or its exec's error.
const PRELUDE: &str = "import os, signal, subprocess, sys, time\n\
    home = os.environ['HOME']\n\
    def start(*argv, **options):\n  \
      try: return subprocess.call(argv, **options)\n  \
      except OSError as error: return __import__('errno').errorcode[error.errno]\n\
    def wait_for(name):\n  \
      while not os.path.exists(f'{home}/{name}'): time.sleep(0.01)\n";

/// An agent that is a Python program.
fn python(gate: &Gate, program: &str) -> Command {
    gate.execgate(["run", "--", "python3", "-c", &format!("{PRELUDE}{program}")])
}

fn sh(gate: &Gate, text: &str) -> Command {
    gate.execgate(["run", "--", "/bin/sh", "-c", text])
}

fn commands(gate: &Gate) -> Vec<String> {
    let log = gate.log().into_iter();
    log.map(|record| record["command"].as_str().unwrap().to_owned()).collect()
}

fn wait_for_file(gate: &Gate, name: &str) -> String {
    wait_for(name, || Some(gate.read(name)).filter(|text| text.ends_with('\n')))
}

fn pid_in(gate: &Gate, name: &str) -> Pid {
    Pid::from_raw(wait_for_file(gate, name).trim().parse().unwrap())
}

#[test]
fn the_system_shell_and_full_paths_are_gated() {
    let gate = Gate::new();
    let agent = "print(start('/bin/sh', '-c', 'echo x > ~/a'), start('/usr/bin/touch', home + '/b'),\
                 start('/bin/sh', '-c', 'cat notes.txt'), start('/bin/cat', 'notes.txt'))";
    let finished = python(&gate, agent).finish().succeeded();
    assert_eq!(finished.stdout(), "first\nsecond\nfirst\nsecond\nEACCES EACCES 0 0\n");
    finished.said("held for approval, not run: echo x > ~/a");
    assert!(!gate.has("a") && !gate.has("b"));
    assert_eq!(gate.pending().len(), 2);
    assert_eq!(commands(&gate).len(), 4, "{:?}", commands(&gate));
}

#[test]
fn without_the_guard_a_full_path_is_not_seen() {
    let gate = Gate::new();
    let run = ["run", "--no-guard", "--", "/bin/sh", "-c", "/usr/bin/touch ~/a"];
    gate.execgate(run).finish().succeeded();
    assert!(gate.has("a"));
}

#[test]
fn the_guard_and_a_shim_refuse_with_the_same_words() {
    let gate = Gate::with_config(RULES);
    let said = |shell| {
        let agent = format!("start({shell}, '-c', 'touch forbidden')");
        python(&gate, &agent).finish().said("deny rule").stderr()
    };
    assert_eq!(said("'/bin/sh'"), said("os.environ['SHELL']"));
}

#[test]
fn a_deny_rule_stops_a_full_path_deep_inside_an_approved_make() {
    let gate = Gate::with_config(RULES);
    gate.write("project/Makefile", "all:\n\t$(MAKE) -f inner.mk\n");
    let inner = "all:\n\t/usr/bin/touch built\n\tpython3 step.py\n";
    gate.write("project/inner.mk", inner);
    let step = "import os\nos.symlink('/usr/bin/touch', 'touch')\n\
                os.system('./touch $(cat name)')\n\
                os.execv('/usr/bin/touch', ['ls', 'forbidden'])\n";
    gate.write("project/step.py", step);
    gate.write("project/name", "forbidden");
    let finished = gate.run_shell("make").finish().exited(2);
    finished.said("matches the deny rule `touch *forbidden`");
    assert!(gate.has("project/built") && !gate.has("project/forbidden"));
    assert!(gate.pending().is_empty());
}

/// An approved job, as the guard meets it, that is a Python program.
fn approved(gate: &Gate, program: &str) -> Command {
    gate.script("bin/job", &format!("#!/usr/bin/python3\n{PRELUDE}{program}"));
    sh(gate, "job")
}

#[test]
fn a_harmless_name_or_a_shell_hides_nothing_from_the_second_look() {
    let gate = Gate::with_config(&RULES.replace("deny = [", "deny = ['echo *forbidden', "));
    gate.write("project/steps", "echo forbidden");
    let job = r#"
shell = lambda text: start('/bin/sh', '-c', text, env={'HOME': home, 'PATH': '/usr/bin', 'N': 'touch'})
tidy = home + '/bin/tidy'
for program in 'true', 'touch':
    os.symlink('/usr/bin/' + program, tidy)
    print(start(tidy, 'forbidden'), start(tidy, 'allowed'))
    os.remove(tidy)
print(*map(shell, ['true && "ec"ho forbidden', '. ./steps', ': >> ~/.config/execgate/config.toml']))
print(shell('$N forbidden'), shell('true && true'))
"#;
    let finished = approved(&gate, job).finish().succeeded();
    assert_eq!(finished.stdout(), "0 0\nEACCES 0\nEACCES EACCES EACCES\n126 0\n");
    assert!(gate.has("project/allowed") && !gate.has("project/forbidden"));
}

#[test]
fn more_approved_processes_than_descriptors_can_live_at_once() {
    let gate = Gate::with_config(RULES);
    let job = "gate, release = os.pipe()\n\
        step = ['/bin/sh', '-c', 'read line; /usr/bin/touch made']\n\
        steps = [subprocess.Popen(step, stdin=gate) for _ in range(400)]\n\
        os.close(release)\n\
        print({step.wait() for step in steps})";
    approved(&gate, job);
    let mut limited = gate.command("prlimit");
    limited.args(["--nofile=350", EXECGATE, "run", "--", "/bin/sh", "-c", "job"]);
    assert_eq!(limited.finish().succeeded().stdout(), "{0}\n");
}

#[test]
fn approval_passes_down_on_older_kernels() {
    let passes_down = || {
        a_deny_rule_stops_a_full_path_deep_inside_an_approved_make();
        the_orphan_of_an_approved_command_is_not_asked_about();
        a_child_from_before_an_approved_exec_is_not_approved();
    };
    without_system_call(libc::SYS_pidfd_open, passes_down);
    without_ioctl(libc::PIDFD_GET_INFO, passes_down);
}

#[test]
fn a_command_is_asked_about_once_and_its_children_have_no_shims() {
    let gate = Gate::new();
    let _approver = gate.attach_approver();
    let text = "/usr/bin/touch ~/a; touch ~/b; echo $PATH $SHELL";
    let command = gate.run_shell(text).spawn().unwrap();
    gate.operate(["approve", &gate.wait_for_request()]);
    let output = command.finish().succeeded().stdout();
    assert!(output.ends_with("/bin/bash\n") && !output.contains("/shims/"), "{output}");
    assert!(gate.has("a") && gate.has("b"));
    assert_eq!(commands(&gate), [text]);
}

#[test]
fn what_only_the_guard_sees_is_never_taken_for_confined() {
    let gate = Gate::with_config("[tools.exec]\nmode = 'auto'\n");
    gate.script("project/step", "#!/usr/bin/python3\nopen('../ran', 'w')\n");
    sh(&gate, "./step").finish().exited(NOT_EXECUTABLE).said("it would run unconfined");
    assert!(!gate.has("ran"));
}

#[test]
fn talking_like_a_shim_approves_no_other_exec() {
    let gate = Gate::new();
    let agent = r#"
import socket, struct
sized = lambda data: struct.pack('<I', len(data)) + data
def ask():
    body = b'\0' + sized(b'/usr/bin/touch') + struct.pack('<I', 2) + sized(b'touch') + sized(b'--version')
    body += sized(os.getcwdb()) + sized(b'') + sized(b'') + bytes(3)
    os.chdir(home + '/.local/state/execgate')
    gate = socket.socket(socket.AF_UNIX)
    gate.connect('socket')
    os.chdir(home + '/project')
    gate.sendall(b'xgt\1' + sized(body))
    assert gate.recv(99)[8] == 1
ask()
print(start('/usr/bin/touch', home + '/a'), start('touch', home + '/b'))
for argv, env in (['touch', home + '/c'], {}), (['touch', '--version'], {'LD_PRELOAD': './x.so'}):
    ask()
    try: os.execve('/usr/bin/touch', argv, env)
    except PermissionError: print('refused')
"#;
    let finished = python(&gate, agent).finish().succeeded();
    assert_eq!(finished.stdout(), "EACCES 75\nrefused\nrefused\n");
}

#[test]
fn a_search_of_path_raises_one_request_and_none_for_what_is_missing() {
    let gate = Gate::new();
    gate.write("data/mark", "not executable");
    gate.script("one/mark", "#!/bin/sh\necho > ~/ran\n");
    gate.script("two/mark", "#!/bin/sh\necho > ~/ran\n");
    let agent = "path = ':'.join(f'{home}/{name}' for name in 'none data one one two'.split())\n\
                 print(start('absent', env={'PATH': path}), start('mark', env={'PATH': path}))";
    let finished = python(&gate, agent).finish().succeeded();
    assert_eq!(finished.stdout(), "ENOENT EACCES\n");
    assert_eq!(commands(&gate), ["mark"]);
    assert!(!gate.has("ran"));
}

#[test]
fn every_way_to_name_a_program_is_judged() {
    let gate = Gate::with_config(RULES);
    let agent = r#"
import ctypes, threading
def attempt(name, path):
    try: os.execve(path, ['x', name + '-forbidden'], {})
    except PermissionError: print(name)
file, folder = os.open('/usr/bin/touch', os.O_RDONLY), os.open('/usr/bin', os.O_RDONLY)
attempt('descriptor', file)
attempt('proc', f'/proc/self/fd/{file}')
attempt('dev', f'/dev/fd/{folder}/touch')
attempt('relative', os.path.relpath('/usr/bin/touch'))
thread = threading.Thread(target=attempt, args=('thread', '/usr/bin/touch'))
thread.start(), thread.join()
libc, execveat = ctypes.CDLL(None, use_errno=True), {'x86_64': 322, 'aarch64': 281}[os.uname().machine]
libc.syscall(execveat, folder, b'touch', (ctypes.c_char_p * 3)(b'x', b'at-forbidden', None), None, 0)
print(ctypes.get_errno())
libc.execve(b'/usr/bin/touch', ctypes.c_void_p(8), None)
print(ctypes.get_errno())
"#;
    let finished = python(&gate, agent).finish().succeeded();
    assert_eq!(finished.stdout(), "descriptor\nproc\ndev\nrelative\nthread\n13\n14\n");
    assert_eq!(finished.stderr().matches("deny rule").count(), 6);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn calls_with_32_bit_pointers_are_judged() {
    let gate = Gate::with_config(RULES);
    let source = r#"
        char path[] = "/usr/bin/touch", file[] = "forbidden";
        unsigned argv[3];
        int main(int count, char **words) {
            long result;
            argv[0] = (long)path, argv[1] = (long)file;
            if (count > 1) asm volatile("int $0x80" : "=a"(result) : "a"(11), "b"(path), "c"(argv), "d"(0) : "memory");
            else asm volatile("syscall" : "=a"(result) : "a"(0x40000208), "D"(path), "S"(argv), "d"(0) : "rcx", "r11", "memory");
            return -result;
        }"#;
    gate.write("project/old.c", source);
    gate.command("cc").args(["-no-pie", "old.c"]).finish().succeeded();
    for command in [&["./a.out"][..], &["./a.out", "i386"]] {
        let mut run = gate.execgate(["run", "--"]);
        run.args(command).finish().exited(libc::EACCES).said("touch forbidden");
    }
}

#[test]
fn programs_are_found_in_the_mounts_of_a_sandbox() {
    let gate = Gate::with_config(RULES);
    gate.write("project/name", "forbidden");
    let text = "bwrap --dev-bind / / --tmpfs /mnt --symlink /usr/bin/touch /mnt/touch \
                /bin/sh -c '/mnt/touch made; /mnt/touch $(cat name)'";
    gate.script("bin/job", &format!("#!/usr/bin/env python3\nimport os\nos.system({text:?})\n"));
    sh(&gate, "job").finish().said("deny rule");
    assert!(gate.has("project/made") && !gate.has("project/forbidden"));
}

#[test]
fn an_exec_that_waits_holds_up_no_other_and_survives_a_passing_signal() {
    let gate = Gate::new();
    let _approver = gate.attach_approver();
    let agent = "import threading\n\
        signal.signal(signal.SIGWINCH, lambda *_: None)\n\
        if not os.fork(): os.execv('/usr/bin/touch', ['touch', home + '/a'])\n\
        wait_for('asked')\n\
        os.killpg(0, signal.SIGWINCH)\n\
        start('/bin/cat', 'notes.txt', stdout=open(home + '/copy', 'w'))\n\
        sys.exit(os.wait()[1] != 0)";
    let mut command = python(&gate, agent);
    let command =
        std::os::unix::process::CommandExt::process_group(&mut command, 0).spawn().unwrap();
    let id = gate.wait_for_request();
    gate.write("asked", "");
    wait_for_file(&gate, "copy");
    gate.operate(["approve", &id]);
    command.finish().succeeded().said("waiting for approval");
    assert!(gate.has("a"));
}

#[test]
fn an_interrupt_ends_a_wait_and_a_late_approval_runs_nothing() {
    let gate = Gate::new();
    let _approver = gate.attach_approver();
    let agent = "try:\n  \
          try: os.execv('/usr/bin/touch', ['touch', home + '/a'])\n  \
          except InterruptedError: time.sleep(60)\n\
        except KeyboardInterrupt: sys.exit(3)";
    let command = python(&gate, agent).spawn().unwrap();
    let id = gate.wait_for_request();
    kill(Pid::from_raw(command.id() as i32), Signal::SIGINT).unwrap();
    command.finish().exited(3);
    gate.operate(["approve", &id]);
    assert!(!gate.has("a"));
}

#[test]
fn the_operators_command_and_its_interpreter_are_not_judged() {
    let gate = Gate::with_config("[tools.exec]\nmode = 'deny'\n");
    let script = "#!/usr/bin/env python3\nimport os\nprint(os.system('true') != 0)\n";
    gate.script("project/agent", script);
    let finished = gate.execgate(["run", "--", "./agent"]).finish();
    assert_eq!(finished.succeeded().stdout(), "True\n");
}

/// An approved job that tries `touch NAME` by full path for each line of its input.
fn job_that_touches(gate: &Gate) -> std::process::Child {
    let job =
        "#!/bin/sh\nwhile read name; do /usr/bin/touch $name; echo $? > ~/$name.status; done\n";
    gate.script("bin/job", job);
    let mut command = sh(gate, "echo $PPID > ~/supervisor; job");
    command.stdin(Stdio::piped()).spawn().unwrap()
}

fn touches(gate: &Gate, job: &mut std::process::Child, name: &str) -> bool {
    writeln!(job.stdin.as_ref().unwrap(), "{name}").unwrap();
    wait_for_file(gate, &format!("{name}.status"));
    gate.has(&format!("project/{name}"))
}

#[test]
fn a_running_command_obeys_policy_edits_and_stops_without_daemon_or_supervisor() {
    let gate = Gate::with_config("[tools.exec]\nmode = 'full'\n");
    let mut job = job_that_touches(&gate);
    assert!(touches(&gate, &mut job, "first"));
    gate.configure("[tools.exec.rules]\ndeny = ['touch second']\n");
    std::thread::sleep(RECHECK_EVERY);
    assert!(!touches(&gate, &mut job, "second"));
    gate.configure("");
    gate.kill_daemon();
    std::thread::sleep(RECHECK_EVERY);
    assert!(!touches(&gate, &mut job, "third"));
    gate.operate(["daemon", "start"]);
    assert!(touches(&gate, &mut job, "fourth"));
    let supervisor = pid_in(&gate, "supervisor");
    kill(supervisor, Signal::SIGKILL).unwrap();
    assert!(!touches(&gate, &mut job, "fifth"));
    job.finish().succeeded().said("is unreachable").said("the supervisor was killed");
}

#[test]
fn run_ends_with_the_agent_and_orphans_stay_guarded_in_their_session() {
    let gate = Gate::new();
    let agent = "start('/bin/true')\n\
        if os.fork(): sys.exit(7)\n\
        os.setsid(), os.closerange(0, 3), wait_for('ended')\n\
        report = start('/bin/true'), start('/usr/bin/touch', home + '/a'), os.getppid()\n\
        print(*report, file=open(home + '/report', 'w'), flush=True)";
    // This also waits until nobody holds the pipes.
    python(&gate, agent).finish().exited(7);
    gate.write("ended", "");
    let report = wait_for_file(&gate, "report");
    let supervisor = report.strip_prefix("0 EACCES ").expect(&report).trim();
    let log = gate.log();
    assert!(log.len() == 3 && log.iter().all(|it| it["session"] == log[0]["session"]));
    wait_for("the supervisor's end", || {
        let stat = std::fs::read_to_string(format!("/proc/{supervisor}/stat"));
        stat.map_or(true, |stat| stat.contains(") Z")).then_some(())
    });
}

#[test]
fn the_orphan_of_an_approved_command_is_not_asked_about() {
    let gate = Gate::with_config(RULES);
    let job = "#!/usr/bin/env python3\nimport os, subprocess\n\
        subprocess.Popen(['/bin/sh', '-c', 'until test -e ~/ended; do sleep 0.02; done; \
        /usr/bin/touch ~/a; echo $? > ~/status'], stdout=-3, stderr=-3)\n";
    gate.script("bin/job", job);
    sh(&gate, "job").finish().succeeded();
    gate.write("ended", "");
    assert_eq!(wait_for_file(&gate, "status"), "0\n");
}

#[test]
fn a_child_from_before_an_approved_exec_is_not_approved() {
    let gate = Gate::new();
    let agent = "pipe = os.pipe()\n\
        if os.fork(): os.dup2(pipe[0], 0), os.execv('/bin/cat', ['cat'])\n\
        while open(f'/proc/{os.getppid()}/comm').read() != 'cat\\n': time.sleep(0.01)\n\
        print(start('/usr/bin/touch', home + '/a'))";
    assert_eq!(python(&gate, agent).finish().stdout(), "EACCES\n");
}

#[test]
fn job_control_works_in_an_interactive_shell() {
    let gate = Gate::new();
    let pty = nix::pty::openpty(None, None).unwrap();
    let mut outer = gate.command("setsid");
    outer.args(["-c", "bash", "--norc", "-i"]).env("TERM", "dumb");
    let side = || Stdio::from(pty.slave.try_clone().unwrap());
    let _outer = Background(outer.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap());
    let mut terminal = std::fs::File::from(pty.master);
    nix::fcntl::fcntl(&terminal, nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK)).unwrap();
    let mut type_until = |keys: &str, expected: &str| {
        terminal.write_all(keys.as_bytes()).unwrap();
        let mut shown = Vec::new();
        wait_for(&format!("{expected:?} after {keys:?}"), || {
            let _ = terminal.read_to_end(&mut shown);
            String::from_utf8_lossy(&shown).contains(expected).then_some(())
        })
    };
    type_until("PS1='outer''> '\n", "outer> ");
    type_until("PS1='inner''> ' execgate run -- bash --norc\n", "inner> ");
    type_until("/bin/cat notes.txt -\n", "second");
    type_until("\x1a", "Stopped");
    type_until("fg\necho\necho\n", "/bin/cat");
    type_until("\x04/bin/cat notes.txt -\n", "second");
    type_until("\x03", "inner> ");
    type_until("suspend\n", "outer> ");
    type_until("fg\n", "inner> ");
    type_until("exit 9\n", "outer> ");
    type_until("echo status $?\n", "status 9");
    type_until("execgate run -- cat notes.txt -\n", "second");
    type_until("\x1a", "outer> ");
    type_until("fg; echo status $?\n", "execgate run");
    type_until("\x04", "status 0");
}
