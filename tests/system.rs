//! `install.sh --system` with real separate users, in private mount and process namespaces.
//!
//! As a normal user it needs `newuidmap` and a range in `/etc/subuid`.

#![cfg(target_os = "linux")]

mod common;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use common::*;
use serde_json::Value;

const ONLY_APPROVERS: &str = "only root and the group execgate-approvers";

/// Everything that the install changes is a copy or a fresh file system.
const SET_UP: &str = r#"
set -e
mount -t tmpfs -o mode=755 none "$1"
cd "$1"
mkdir -p archive/bin archive/share home
cp -R "$2/install.sh" "$2/packaging" archive
cp "$3" "$4" archive/bin
ln -s execgate-shim archive/bin/execgate-sh
cp -a /etc etc 2>/dev/null || true
rm -rf etc/execgate
mount --bind "$1" /mnt
mount --bind /mnt/etc /etc
for folder in /var/lib /var/log /run /tmp; do mount -t tmpfs -o mode=755 none $folder; done
chmod 1777 /tmp
cd /mnt
archive/install.sh --system --prefix /mnt/usr >installed
for user in agent other boss; do
    useradd --user-group --no-create-home --home-dir /mnt/home/$user $user
    install -d -o $user -g $user -m 700 home/$user home/$user/project
done
usermod -aG execgate-approvers boss
echo ready
read _
"#;

struct Host {
    namespaces: Background,
    _scratch: tempfile::TempDir,
}

impl Host {
    fn new() -> Host {
        let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut unshare = Command::new("unshare");
        if !nix::unistd::geteuid().is_root() {
            unshare.args(["--map-root-user", "--map-auto"]);
        }
        unshare.args([
            "--mount",
            "--propagation",
            "private",
            "--pid",
            "--kill-child",
            "--mount-proc",
        ]);
        unshare.args(["sh", "-c", SET_UP, "sh"]).arg(scratch.path());
        unshare.args([env!("CARGO_MANIFEST_DIR"), EXECGATE, SHIM]);
        unshare.env_clear().env("HOME", "/mnt/home").env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        let mut namespaces =
            Background(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let mut said = String::new();
        BufReader::new(namespaces.0.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert_eq!(said, "ready\n", "the install failed; see above");
        Host { namespaces, _scratch: scratch }
    }

    /// Shell text that `user` types in their project, outside the gate.
    fn command(&self, user: &str, text: &str) -> Command {
        let namespace =
            |kind: &str, file| format!("--{kind}=/proc/{}/ns/{file}", self.namespaces.0.id());
        let mut command = Command::new("nsenter");
        if !nix::unistd::geteuid().is_root() {
            command.arg(namespace("user", "user"));
        }
        command.args([namespace("mount", "mnt"), namespace("pid", "pid_for_children")]);
        command.args(["setpriv", "--init-groups", "--reuid", user, "--regid", user]);
        command.args(["/bin/sh", "-c", &format!("cd ~/project 2>/dev/null || cd /mnt; {text}")]);
        command.env_clear().env("HOME", format!("/mnt/home/{user}"));
        command.env("PATH", format!("/mnt/usr/bin:{SYSTEM_PATH}"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn sh(&self, user: &str, text: &str) -> Finished {
        self.command(user, text).finish()
    }

    fn gated(&self, user: &str, text: &str) -> Command {
        let text = shell_words::quote(text);
        self.command(
            user,
            &format!("execgate run -- /bin/sh -c 'exec \"$SHELL\" -c \"$0\"' {text}"),
        )
    }

    #[track_caller]
    fn fails(&self, user: &str, text: &str, why: &str) {
        let finished = self.sh(user, text).said(why);
        assert!(!finished.0.status.success(), "{text}");
    }

    fn json(&self, text: &str) -> Vec<Value> {
        let listing = self.sh("boss", text).succeeded().stdout();
        (listing.lines().map(|line| serde_json::from_str(line).unwrap())).collect()
    }

    fn request(&self) -> String {
        let newest = || self.json("execgate pending --json").pop();
        wait_for("a request", newest)["id"].as_str().unwrap().to_owned()
    }

    fn daemon(&self) -> Value {
        self.json("execgate status --json").remove(0)["daemon"].take()
    }
}

#[test]
fn an_agents_account_can_submit_and_nothing_else() {
    let host = Host::new();
    host.gated("other", "echo private-matter").finish().succeeded();
    host.gated("agent", "touch ~/x").finish().exited(HELD);
    let (id, pid) = (host.request(), host.daemon()["pid"].clone());
    host.sh("root", "echo token | install -o execgate -m 600 /dev/stdin /etc/execgate/chat.token")
        .succeeded();
    for (text, why) in [
        (format!("execgate approve {id}").as_str(), ONLY_APPROVERS),
        (&format!("execgate deny {id}"), ONLY_APPROVERS),
        ("execgate pending", ONLY_APPROVERS),
        ("execgate pending --follow", ONLY_APPROVERS),
        ("execgate config set tools.exec.mode full", ONLY_APPROVERS),
        ("echo >> /etc/execgate/config.toml", "Permission denied"),
        ("echo >> /var/lib/execgate/saved-rules.toml", "Permission denied"),
        ("rm -f /etc/execgate/system", "Permission denied"),
        ("rm -f /var/lib/execgate/socket", "Permission denied"),
        ("rm -f /mnt/usr/bin/execgate-shim", "Permission denied"),
        ("cat /etc/execgate/chat.token", "Permission denied"),
        (&format!("cat /proc/{pid}/environ"), "Permission denied"),
        ("execgate log", "cannot open the database"),
        ("cat /var/lib/execgate/execgate.db-wal", "Permission denied"),
        ("cat /var/lib/execgate/daemon.log", "Permission denied"),
        ("execgate daemon stop", ONLY_APPROVERS),
        (&format!("kill {pid}"), "not permitted"),
        ("execgate daemon run", "only root or its service"),
        ("execgate daemon run --state ~/execgate", "only root or its service"),
        ("execgate run --mode full -- true", "looser than this host's ask"),
        ("execgate env --mode auto", "looser than this host's ask"),
    ] {
        host.fails("agent", text, why);
    }
    host.sh("agent", "execgate run --mode deny -- true").succeeded();

    // Neither a policy nor a shim folder of its own changes the gate.
    let own_gate = r#"mkdir -p ~/.config/execgate ~/execgate/shims/a && cd ~/execgate/shims/a &&
        printf '[tools.exec]\nmode = "full"\n' > ~/.config/execgate/config.toml &&
        echo '{"path":[],"scope":{"mode":"full"}}' > .pin.json &&
        ln -s /mnt/usr/bin/execgate-shim touch && $PWD/touch ~/y"#;
    host.sh("agent", own_gate).exited(HELD);

    assert_eq!(host.daemon()["pid"], pid);
    assert!(host.sh("boss", "execgate log").succeeded().stdout().contains("private-matter"));
    host.fails("boss", "cat /etc/execgate/chat.token", "Permission denied");
    host.fails("boss", "execgate config set tools.exec.mode full", "Permission denied");
    host.sh("boss", &format!("execgate approve --always {id}")).succeeded();
    let finished = host.gated("agent", "touch ~/x").finish().succeeded();
    assert_eq!(finished.stderr(), "");
}

#[test]
fn paths_are_judged_as_the_caller_sees_them() {
    let host = Host::new();
    let auto = "execgate config set tools.exec.mode auto";
    host.sh("root", auto).succeeded();
    let files = r#"mkdir ~/.ssh ~/bin && echo key > ~/.ssh/id_rsa && ln -s ~/.ssh/id_rsa notes &&
        echo text > plain && echo 'git reset --hard private-matter' > reset.sh &&
        printf '[tools.exec.rules]\ndeny = ["echo never"]\n' > .execgate.toml &&
        cp /bin/true ~/bin/tool"#;
    host.sh("agent", files).succeeded();
    let gated = |user, text| host.gated(user, text).finish();
    gated("agent", "cat plain && mkdir made").succeeded();
    gated("agent", "cat notes").exited(HELD);
    gated("agent", "echo never").exited(REFUSED);
    gated("agent", "sh reset.sh").exited(HELD).said("private-matter");
    let found = host.sh("agent", "PATH=~/bin:$PATH execgate run -- /bin/sh -c 'command -v tool'");
    assert!(found.stdout().starts_with("/var/lib/execgate/shims/"));
    let confined = gated("agent", "python3 -c \"open('made/a', 'w'); open('../b', 'w')\"");
    assert!(!confined.0.status.success());
    host.sh("agent", "test ! -e ../b").succeeded();
    host.sh("agent", "execgate run -- /bin/sh -c '/bin/cat notes'").exited(126);
    host.sh("agent", "eval \"$(execgate env)\"; cat plain; cat notes").exited(HELD);

    // A message quotes a script only to someone who could read it.
    let secret = "echo 'git reset --hard private-matter' | install -o execgate -m 600 /dev/stdin /etc/execgate/key";
    host.sh("root", secret).succeeded();
    for text in ["sh /mnt/home/agent/project/reset.sh", "sh /etc/execgate/key"] {
        assert!(!gated("other", text).stderr().contains("private-matter"));
    }
    host.fails("other", "execgate env --workspace /mnt/home/agent", "cannot use");
}

#[test]
fn the_guard_says_that_it_stops_privilege() {
    let host = Host::new();
    host.sh(
        "root",
        "execgate config set tools.exec.mode full && install -m 4755 /usr/bin/id /mnt/id",
    )
    .succeeded();
    let id =
        |options| host.sh("agent", &format!("execgate run {options} -- /bin/sh -c '/mnt/id -un'"));
    assert_eq!(id("--no-guard").stdout(), "root\n");
    assert_eq!(id("").said("cannot gain privilege").said("--no-guard").stdout(), "agent\n");
}

#[test]
fn an_upgrade_keeps_waiting_requests_and_removal_keeps_the_log() {
    let host = Host::new();
    let installed = host.sh("root", "cat installed").stdout();
    assert!(
        installed.contains("no systemd") && installed.contains("maybe     held"),
        "{installed}"
    );
    let agent = "execgate run -- /bin/sh -c 'touch ~/x; read _; touch ~/x'";
    let mut agent = host.command("agent", agent);
    let agent = agent.stdin(Stdio::piped()).spawn().unwrap();
    let (id, pid) = (host.request(), host.daemon()["pid"].clone());

    let install = "archive/install.sh --system --prefix /mnt/usr";
    host.sh("root", install).succeeded();
    assert_ne!(host.daemon()["pid"], pid);
    host.sh("boss", &format!("execgate approve {id}")).succeeded();
    agent.finish().succeeded();
    host.sh("agent", "test -e ~/x").succeeded();

    host.sh("root", &format!("{install} --uninstall")).succeeded();
    let left = "test -s /var/lib/execgate/execgate.db && test -e /etc/execgate/config.toml && \
                ! ls /etc/execgate/system && ! ls /var/lib/execgate/socket && ! ls /mnt/usr/bin/execgate";
    host.sh("root", left).succeeded();
}

#[test]
fn the_daemon_works_with_the_capabilities_of_its_unit_and_passes_none_on() {
    let host = Host::new();
    let start = r#"execgate daemon stop &&
        printf '#!/bin/sh\ngrep CapEff /proc/self/status; id -Gn; exit 1\n' > /etc/execgate/hook &&
        chown execgate /etc/execgate/hook && chmod 700 /etc/execgate/hook &&
        printf '[tools.exec]\nhooks = ["/etc/execgate/hook"]\n' > /etc/execgate/config.toml &&
        caps=-all,+setuid,+setgid &&
        setsid -f setpriv --reuid execgate --regid execgate --init-groups --no-new-privs \
            --inh-caps $caps --ambient-caps $caps --bounding-set $caps execgate daemon run >/dev/null 2>&1"#;
    host.sh("root", start).succeeded();
    wait_for("the daemon", || host.daemon().is_object().then_some(()));
    let refused = host.gated("agent", "ls").finish().exited(REFUSED);
    let said = refused.said("0000000000000000").stderr();
    assert!(!said.contains("agent"), "{said}");
}

#[test]
fn the_guard_says_why_it_refuses_a_process_that_hides_its_memory() {
    let host = Host::new();
    let agent = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.execv('/bin/true', ['true'])";
    let run = format!("execgate run -- python3 -c \"{agent}\"");
    host.fails("agent", &run, "keeps the guard from reading");
}
