//! The commands for a fleet's gateway.

use std::fs::{self, File};
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{as_daemon, ask_daemon, daemon_user};
use crate::cli::output::{self, say};
use crate::daemon::fleet::FleetControl;
use crate::fleet::credentials::{Credentials, check_name};
use crate::fleet::gateway::{POLICY_TEMPLATE, Standing};
use crate::fleet::registry::{NO_FLEET, Registry};
use crate::fleet::{self, server};
use crate::os::paths::Paths;
use crate::text::visible_line;

/// Beside 4222, on which a packaged NATS server may be listening already.
const DEFAULT_PORT: u16 = 4223;

/// Make this host a gateway, with its keys and its server's configuration
///
/// Run again, it changes the address and keeps the keys and the nodes.
#[derive(clap::Args)]
pub struct Init {
    /// The name or address that nodes reach this host by; the port is 4223 unless given
    #[arg(value_name = "HOST[:PORT]", value_parser = parse_address)]
    address: (String, u16),
    /// Where the server listens [default: that port, on every interface unless HOST is loopback]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
}

/// On the gateway: make a node's key, as a file for `fleet join`
#[derive(clap::Args)]
pub struct Add {
    /// The node's name in requests and in the log
    name: String,
    /// Where to write the file, or `-` for standard output [default: NAME.key]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// On the gateway: list the nodes
#[derive(clap::Args)]
pub struct Nodes {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

/// On the gateway: cut a node off and make its key worthless
#[derive(clap::Args)]
pub struct Revoke {
    /// The node's name
    name: String,
}

fn parse_address(text: &str) -> Result<(String, u16), String> {
    let url = reqwest::Url::parse(&format!("tls://{text}")).ok();
    let url = url
        .filter(|url| url.path().is_empty() && url.username().is_empty() && url.port() != Some(0));
    url.and_then(|url| Some((url.host_str()?.to_lowercase(), url.port().unwrap_or(DEFAULT_PORT))))
        .ok_or_else(|| {
            "expected a host such as gateway.example.com, 10.0.0.5:4223 or [fd00::5]".to_owned()
        })
}

fn interface_for(host: &str) -> IpAddr {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_loopback() => address,
        Ok(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
        _ if host == "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    }
}

impl Init {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let (folder, policy) = (fleet::folder(paths), fleet::policy_source(paths));
        ensure!(
            Credentials::load(&folder)?.is_none(),
            "this host is a node; run `execgate fleet leave` before it becomes a gateway"
        );
        let (host, port) = self.address;
        let listen = self.listen.unwrap_or((interface_for(&host), port).into());
        fleet::create_policy_file(&policy, POLICY_TEMPLATE)?;
        as_daemon(paths, || Registry::init(&folder, format!("{host}:{port}"), listen))?;
        ask_daemon::<()>(paths, FleetControl::Reload)?;
        say!("This host is a fleet's gateway, which nodes reach at {host}:{port}.")?;
        say!("The nodes' policy is {}.", policy.display())?;
        say!(
            "Next: (re)start `execgate fleet serve`, which listens on {listen}, and run `execgate fleet add NAME` for each node."
        )?;
        Ok(())
    }
}

pub fn serve(paths: &Paths) -> Result<()> {
    let folder = fleet::folder(paths);
    Registry::load(&folder)?.context(NO_FLEET)?;
    if let Some(pid) = server::process(&folder) {
        bail!("the fleet's server is running already (pid {pid})");
    }
    let mut command = server::command(&folder)?;
    if let Some((user, group)) = daemon_user(paths) {
        command.uid(user.into()).gid(group.into());
    }
    Err(command.exec()).context("cannot start nats-server")
}

impl Add {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let name = self.name.to_lowercase();
        check_name(&name)?;
        ensure!(
            !nix::unistd::gethostname()?.eq_ignore_ascii_case(&name),
            "{name} is the gateway's own name; choose another"
        );
        let add = || change(paths, |registry, folder| registry.add(folder, &name)?.to_text());
        let path = self.output.unwrap_or_else(|| format!("{name}.key").into());
        if path == Path::new("-") {
            return Ok(say!("{}", add()?.trim_end())?);
        }
        // The file comes first, since a key that cannot be written would be lost.
        let cannot_write = || format!("cannot write {}", path.display());
        let created = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let mut file = created.with_context(cannot_write)?;
        let text = add().inspect_err(|_| drop(fs::remove_file(&path)))?;
        file.write_all(text.as_bytes()).with_context(cannot_write)?;
        say!("Wrote {}, which holds the private key of {name}.", path.display())?;
        say!("Move it to the node, run `execgate fleet join FILE` there, and delete it.")?;
        Ok(())
    }
}

impl Revoke {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let name = self.name.to_lowercase();
        change(paths, |registry, _| registry.revoke(&name))?;
        Ok(say!("{name} is revoked. It keeps its last policy, and its fallback decides the rest.")?)
    }
}

/// Changes the list of nodes, and tells the server and the daemon.
fn change<T>(paths: &Paths, edit: impl FnOnce(&mut Registry, &Path) -> Result<T>) -> Result<T> {
    let folder = fleet::folder(paths);
    let result =
        as_daemon(paths, || Registry::update(&folder, |registry| edit(registry, &folder)))?;
    // The change stands in any case: both read the files when they next start.
    for told in [ask_daemon(paths, FleetControl::Reload), server::reload(&folder)] {
        if let Err(error) = told {
            eprintln!("execgate: {}", visible_line(&format!("{error:#}")));
        }
    }
    Ok(result)
}

impl Nodes {
    pub fn run(self, paths: &Paths) -> Result<()> {
        let nodes: Vec<Standing> = ask_daemon(paths, FleetControl::Nodes)?;
        if self.json {
            return Ok(nodes
                .iter()
                .try_for_each(|node| output::json_line(std::io::stdout(), node))?);
        }
        let Some(width) = nodes.iter().map(|node| node.name.len().max(4)).max() else {
            return Ok(say!("There are no nodes; `execgate fleet add NAME` makes one.")?);
        };
        let row = |[name, state, seen, policy, unshipped, version]: [&str; 6]| {
            say!(
                "{name:width$}  {state:7}  {seen:20}  {policy:7}  {unshipped:>9}  {}",
                visible_line(version)
            )
        };
        row(["NODE", "STATE", "LAST SEEN", "POLICY", "UNSHIPPED", "VERSION"])?;
        for node in &nodes {
            row([
                &node.name,
                &node.state,
                &node.last_seen.map_or("-".to_owned(), |time| format!("{time:.0}")),
                node.policy_is_current
                    .map_or("-", |is_current| if is_current { "current" } else { "other" }),
                &node.unshipped.map_or("-".to_owned(), |count| count.to_string()),
                node.version.as_deref().unwrap_or("-"),
            ])?;
        }
        Ok(())
    }
}
