//! The socket. Each connection has a thread to itself, so that a slow one holds up nobody, and
//! the thread that accepts a command also decides it, so that nothing else has to wake.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::signal::unix::{SignalKind, signal};

use super::pipeline::Waiter;
use super::{ANALYSIS_STACK, Gate};
use crate::os::account;
use crate::os::paths::{Paths, create_private_folder};
use crate::os::process::Peer;
use crate::wire::{REFUSED, Reply, Request, frame, place};

const LOCK_FILE: &str = "daemon.lock";
/// `is_running` holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(200);
const MAX_CONNECTIONS: usize = 4096;
/// On a system install, so that no account can shut out the approvers.
const MAX_CONNECTIONS_PER_ACCOUNT: usize = 1024;
const SPARE_THREADS: usize = 4;
/// The time a client has to send its request, and to take each reply.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
const ACCEPT_BACK_OFF: Duration = Duration::from_millis(20);

/// Serves until a signal or an operator ends it.
pub fn run(mut paths: Paths) -> Result<()> {
    if paths.system {
        super::system::take_account(&mut paths)?;
    }
    paths.create_state()?;
    let _only_instance = lock(&paths)?;
    crate::os::spawn::raise_descriptor_limit();
    let gate = Gate::open(paths)?;
    let _context = gate.runtime.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = listen(&gate.paths)
        .with_context(|| format!("cannot listen in {}", gate.paths.state.display()))?;
    Arc::new(Server {
        gate: gate.clone(),
        listener,
        threads: 0.into(),
        idle: 0.into(),
        connections: Mutex::default(),
    })
    .add_thread()?;
    let housekeeper = gate.clone();
    std::thread::spawn(move || housekeeper.keep_house());
    tracing::info!("execgate {} is listening", env!("CARGO_PKG_VERSION"));
    gate.runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    let link = gate.paths.state.join(place::SOCKET);
    for socket in fs::read_link(&link).into_iter().chain([link]) {
        let _ = fs::remove_file(socket);
    }
    // The lock must outlast the threads that still decide.
    std::process::exit(0)
}

pub fn is_running(paths: &Paths) -> bool {
    File::open(paths.state.join(LOCK_FILE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn lock(paths: &Paths) -> Result<File> {
    let path = paths.state.join(LOCK_FILE);
    let file = File::options()
        .create(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    let started = Instant::now();
    while file.try_lock().is_err() {
        if started.elapsed() > LOCK_PATIENCE {
            bail!("a daemon is already running for {}", paths.state.display());
        }
        std::thread::sleep(ACCEPT_BACK_OFF);
    }
    Ok(file)
}

/// The lock is held, so any socket that is there is stale.
fn listen(paths: &Paths) -> io::Result<UnixListener> {
    let link = paths.state.join(place::SOCKET);
    let runtime = paths.runtime.as_ref().filter(|folder| create_private_folder(folder).is_ok());
    let (folder, name) = match runtime {
        // Gates with different homes can share a runtime folder.
        Some(folder) => {
            (folder, blake3::hash(link.as_os_str().as_encoded_bytes()).to_hex()[..12].to_owned())
        }
        None => (&paths.state, place::SOCKET.to_owned()),
    };
    let socket = folder.join(&name);
    let _ = (fs::remove_file(&link), fs::remove_file(&socket));
    let listener = place::at_socket(folder, &name, |path| UnixListener::bind(path))?;
    fs::set_permissions(&socket, Permissions::from_mode(if paths.system { 0o666 } else { 0o600 }))?;
    if socket != link {
        symlink(&socket, &link)?;
    }
    Ok(listener)
}

struct Server {
    gate: Arc<Gate>,
    listener: UnixListener,
    threads: AtomicUsize,
    idle: AtomicUsize,
    /// By uid.
    connections: Mutex<FxHashMap<u32, usize>>,
}

impl Server {
    fn add_thread(self: &Arc<Server>) -> io::Result<()> {
        if self.threads.load(SeqCst) >= MAX_CONNECTIONS {
            return Err(io::Error::other(format!(
                "{MAX_CONNECTIONS} connections are open already"
            )));
        }
        let server = self.clone();
        self.threads.fetch_add(1, SeqCst);
        self.idle.fetch_add(1, SeqCst);
        let spawned = std::thread::Builder::new()
            .stack_size(ANALYSIS_STACK)
            .spawn(move || server.accept_and_serve());
        spawned.map(drop).inspect_err(|_| {
            self.threads.fetch_sub(1, SeqCst);
            self.idle.fetch_sub(1, SeqCst);
        })
    }

    fn accept_and_serve(self: Arc<Server>) {
        loop {
            let Ok((socket, _)) = self.listener.accept() else {
                std::thread::sleep(ACCEPT_BACK_OFF);
                continue;
            };
            let was_last = self.idle.fetch_sub(1, SeqCst) == 1;
            let reply = match was_last.then(|| self.add_thread()) {
                Some(Err(error)) => {
                    Some(Reply::failure(REFUSED, format_args!("nothing was run: {error}")))
                }
                _ => {
                    catch_unwind(AssertUnwindSafe(|| serve(&self, &socket))).unwrap_or_else(|_| {
                        Some(Reply::failure(
                            REFUSED,
                            "nothing was run: a fault in the daemon; see its log",
                        ))
                    })
                }
            };
            if let Some(reply) = reply {
                let _ = frame::write(&socket, &reply);
            }
            if self
                .idle
                .fetch_update(SeqCst, SeqCst, |idle| (idle < SPARE_THREADS).then_some(idle + 1))
                .is_err()
            {
                self.threads.fetch_sub(1, SeqCst);
                return;
            }
        }
    }
}

/// One of an account's connections.
struct Seat<'a>(&'a Server, u32);

impl Seat<'_> {
    fn take(server: &Server, uid: u32) -> Option<Seat<'_>> {
        let mut connections = server.connections.lock();
        let taken = connections.entry(uid).or_default();
        (*taken < MAX_CONNECTIONS_PER_ACCOUNT || !server.gate.paths.system).then(|| {
            *taken += 1;
            Seat(server, uid)
        })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        *self.0.connections.lock().entry(self.1).or_insert(1) -= 1;
    }
}

fn serve(server: &Server, mut socket: &UnixStream) -> Option<Reply> {
    let refuse = |why: &dyn std::fmt::Display| {
        Some(Reply::failure(REFUSED, format_args!("nothing was run: {why}")))
    };
    // The client is still writing, so this costs it no time.
    let (gate, peer) = (&server.gate, Peer::of(socket));
    socket.set_write_timeout(Some(CLIENT_PATIENCE)).ok()?;
    let uid = peer.as_ref().map_or(u32::MAX, |peer| peer.uid);
    let Some(_seat) = Seat::take(server, uid) else {
        return refuse(&format_args!(
            "this account has {MAX_CONNECTIONS_PER_ACCOUNT} connections open already"
        ));
    };
    let request = match frame::read(BufReader::new(Impatient { socket, since: Instant::now() })) {
        Ok(request) => request,
        Err(error) if error.kind() == ErrorKind::InvalidData => return refuse(&error),
        Err(_) => return None,
    };
    let peer = match peer {
        Ok(peer) => peer,
        Err(error) => return refuse(&format_args!("cannot tell which process asks: {error}")),
    };
    let caller = match gate.account_of(&peer, socket) {
        Ok(caller) => caller,
        Err(error) => return refuse(&error),
    };
    let reply = account::serving(caller.as_ref(), || match request {
        Request::Exec(exec) => Some(gate.serve_exec(&peer, &exec, &mut socket)),
        Request::Hook(hook) => Some(gate.serve_hook(&peer, &hook, &mut socket)),
        Request::Control(json) => gate.serve_control(&peer, &json, socket),
    });
    reply.unwrap_or_else(|error| refuse(&format_args!("cannot see files as the caller: {error}")))
}

impl Waiter for &UnixStream {
    fn tell(&mut self, notice: &str) -> bool {
        frame::write(*self, &Reply::Waiting(notice.to_owned())).is_ok()
    }
}

/// Gives up on a client that stalls or drips.
struct Impatient<'a> {
    socket: &'a UnixStream,
    since: Instant,
}

impl Read for Impatient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = CLIENT_PATIENCE.checked_sub(self.since.elapsed()).ok_or(ErrorKind::TimedOut)?;
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(buffer)
    }
}
