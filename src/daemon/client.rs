//! The `execgate` command's side of the socket, and starting and stopping the daemon.

use std::fs::{self, File};
use std::io::{BufReader, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::geteuid;
use serde::de::DeserializeOwned;

use super::control::{Control, UNDER_THE_GATE};
use crate::os::environment::{self, Environment};
use crate::os::paths::{self, Paths};
use crate::os::process::Process;
use crate::wire::{Reply, Request, frame, place};

const SYSTEM_IS_DOWN: &str = "the system's daemon is not running; root can start it with";
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(2);
const LONGEST_DAEMON_LOG: u64 = 4 << 20;

/// A request whose answers are still to be read.
pub struct Conversation(BufReader<UnixStream>);

impl Conversation {
    pub fn open(paths: &Paths, control: &Control) -> Result<Conversation> {
        let socket = place::connect(&paths.state)
            .context("the daemon is not running; start it with `execgate daemon start`")?;
        socket.set_read_timeout(Some(PATIENCE))?;
        frame::write(&socket, &Request::Control(serde_json::to_vec(control)?))
            .context("the daemon did not take the request")?;
        Ok(Conversation(BufReader::new(socket)))
    }

    /// The connection, for what follows in another format.
    pub fn into_stream(self) -> BufReader<UnixStream> {
        self.0
    }

    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        match frame::read(&mut self.0).context("no answer from the daemon")? {
            Reply::Control(json) => {
                serde_json::from_slice::<Result<T, String>>(&json)?.map_err(|error| anyhow!(error))
            }
            Reply::Exit { stderr, .. } => {
                bail!("{}", stderr.trim_start_matches("execgate: ").trim_end())
            }
            _ => bail!("the daemon's answer is not one for this command"),
        }
    }
}

pub fn ask<T: DeserializeOwned>(paths: &Paths, control: &Control) -> Result<T> {
    Conversation::open(paths, control)?.answer()
}

pub fn is_listening(paths: &Paths) -> bool {
    place::connect(&paths.state).is_ok()
}

/// Fails if this process is under any gate, or the daemon would take no orders from it.
pub fn ensure_operator(paths: &Paths) -> Result<()> {
    if is_listening(paths) {
        ask::<()>(paths, &Control::MayOperate)?;
    }
    anyhow::ensure!(!Process::own()?.is_gated(), UNDER_THE_GATE);
    Ok(())
}

/// Starts the daemon unless it runs, and waits until it listens. Says whether it had to.
pub fn start(paths: &Paths) -> Result<bool> {
    if is_listening(paths) {
        return Ok(false);
    }
    let has_systemd = || Path::new("/run/systemd/system").exists();
    match paths.system {
        false => paths.create_state()?,
        true if has_systemd() => bail!("{SYSTEM_IS_DOWN} `systemctl start execgate`"),
        true if !geteuid().is_root() => bail!("{SYSTEM_IS_DOWN} `execgate daemon start`"),
        true => {}
    }
    let mut log =
        open_log(paths).with_context(|| format!("cannot open {}", paths.daemon_log().display()))?;
    let log_start = log.metadata()?.len();
    let mut daemon = Command::new(paths::executable("execgate")?);
    daemon.args(["daemon", "run", "--state"]).arg(&paths.state).current_dir("/");
    // What the daemon starts must not come back to it through a shim.
    daemon
        .env("PATH", std::env::join_paths(Environment(&environment::own()).real_path())?)
        .env_remove("SHELL");
    if paths.system {
        daemon.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
    let mut daemon = crate::os::spawn::detached(&mut daemon).context("cannot start the daemon")?;
    let started = Instant::now();
    while !is_listening(paths) {
        // One that lost a race to start has ended too, and the winner is about to listen.
        let has_failed = daemon.try_wait()?.is_some() && !super::is_running(paths);
        if has_failed || started.elapsed() > PATIENCE {
            let mut said = String::new();
            log.seek(std::io::SeekFrom::Start(log_start))
                .and_then(|_| log.read_to_string(&mut said))?;
            bail!("the daemon did not start: {}", said.trim().trim_start_matches("execgate: "));
        }
        std::thread::sleep(POLL);
    }
    Ok(true)
}

/// Stops the daemon and waits until it has gone. Says whether one was running.
pub fn stop(paths: &Paths) -> Result<bool> {
    let Ok(socket) = place::connect(&paths.state) else {
        return Ok(false);
    };
    let daemon = crate::os::process::Peer::of(&socket)?.process;
    anyhow::ensure!(!Process::own()?.is_gated(), UNDER_THE_GATE);
    match ask::<()>(paths, &Control::MayOperate) {
        // A daemon of another version cannot be asked, yet an upgrade has to stop it.
        Err(error) if error.downcast_ref::<std::io::Error>().is_none() => return Err(error),
        _ => {}
    }
    let pid = nix::unistd::Pid::from_raw(daemon.id.pid);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).context("cannot stop the daemon")?;
    let started = Instant::now();
    while super::is_running(paths) {
        anyhow::ensure!(started.elapsed() < PATIENCE, "the daemon (pid {pid}) did not stop");
        std::thread::sleep(POLL);
    }
    Ok(true)
}

fn open_log(paths: &Paths) -> std::io::Result<File> {
    let path = paths.daemon_log();
    if fs::metadata(&path).is_ok_and(|log| log.len() > LONGEST_DAEMON_LOG) {
        fs::rename(&path, path.with_extension("log.old"))?;
    }
    File::options()
        .create(true)
        .read(true)
        .append(true)
        .mode(0o640)
        // Root opens it in the folder of a system's daemon.
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
}
