//! The NATS server's certificates and configuration, and its process.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::{SIGHUP, kill};
use nix::unistd::Pid;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::link::{AUTHORITY_FILE, SERVER_NAME};
use super::message::MAX_MESSAGE;
use super::registry::Registry;
use super::subject;
use crate::os::process::Process;

const CERTIFICATE_FILE: &str = "server.pem";
const KEY_FILE: &str = "server.key";
const PID_FILE: &str = "nats.pid";
/// Long enough for a whole fleet to connect at the same moment.
const HANDSHAKE_SECONDS: u32 = 10;

fn configuration_file(folder: &Path) -> PathBuf {
    folder.join("nats.conf")
}

/// The authority's key is dropped after its one signature.
pub(super) fn make_certificates(folder: &Path) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "execgate fleet authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate =
        CertificateParams::new([SERVER_NAME.to_owned()])?.signed_by(&key, &authority)?;
    super::write(&folder.join(AUTHORITY_FILE), authority.pem())?;
    super::write(&folder.join(CERTIFICATE_FILE), certificate.pem())?;
    super::write(&folder.join(KEY_FILE), key.serialize_pem())
}

/// The server's format takes JSON as it is.
pub(super) fn configure(folder: &Path, registry: &Registry) -> Result<()> {
    let mut users = vec![json!({ "nkey": registry.key()?.public_key() })];
    users.extend(registry.admitted().map(|(node, key)| {
        json!({
            "nkey": key,
            "permissions": {
                "publish": { "allow": subject::node_may_publish(node) },
                "subscribe": { "allow": subject::node_may_subscribe(node) },
            },
        })
    }));
    let folder_name = folder.to_str().context("the state folder's name is not UTF-8")?;
    let file = |name: &str| format!("{folder_name}/{name}");
    let configuration = json!({
        "listen": registry.listen,
        "pid_file": file(PID_FILE),
        "max_payload": MAX_MESSAGE,
        "jetstream": { "store_dir": folder_name },
        "tls": {
            "cert_file": file(CERTIFICATE_FILE),
            "key_file": file(KEY_FILE),
            "timeout": HANDSHAKE_SECONDS,
        },
        "authorization": { "timeout": HANDSHAKE_SECONDS, "users": users },
    });
    super::write(&configuration_file(folder), format!("{configuration:#}\n"))
}

/// The server, ready to start.
pub fn command(folder: &Path) -> Result<Command> {
    // Debian installs it where only root's PATH looks.
    let program = which::which("nats-server")
        .or_else(|_| which::which("/usr/sbin/nats-server"))
        .ok()
        .context("nats-server (2.9 or later) is not installed; the package has the same name")?;
    let mut command = Command::new(program);
    command.arg("--config").arg(configuration_file(folder));
    Ok(command)
}

/// The server's process, if it runs. The number in its file may have passed to another program.
pub fn process(folder: &Path) -> Option<Pid> {
    let pid = super::read(&folder.join(PID_FILE)).ok()??.trim().parse().ok()?;
    let arguments = Process::get(pid).ok()?.arguments().ok()?;
    let is_server = arguments.contains(&configuration_file(folder).into());
    is_server.then(|| Pid::from_raw(pid))
}

/// Makes a running server read its configuration again, which drops a revoked node at once.
pub fn reload(folder: &Path) -> Result<()> {
    let signalled = process(folder).map_or(Ok(()), |server| kill(server, SIGHUP));
    signalled.context("cannot make the NATS server read its configuration again")
}
