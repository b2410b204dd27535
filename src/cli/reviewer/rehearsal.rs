//! Packets for labelled commands, made as the daemon makes them but telling nothing of this machine.

use std::fs;
use std::sync::Arc;

use anyhow::Result;

use crate::catalog::Command;
use crate::daemon::case::{Call, Site, Subject};
use crate::daemon::session::{Kind, Session};
use crate::os::environment::Environment;
use crate::os::process::Process;
use crate::policy::{Mode, Policy, Scope, Verdict};
use crate::review::Packet;
use crate::review::labelled::Row;

const HOME: &str = "/home/dev";
const ENV: Environment =
    Environment(b"HOME=/home/dev\0USER=dev\0LANG=C.UTF-8\0PATH=/usr/bin:/bin\0");

/// Auto mode with no rules, on a host that cannot confine.
pub struct Rehearsal {
    policy: Arc<Policy>,
    site: Site,
}

impl Rehearsal {
    pub fn new() -> Rehearsal {
        let scope = Scope { mode: Some(Mode::Auto), ..Scope::default() };
        Rehearsal {
            policy: Arc::new(Policy::new(Vec::new(), Arc::default(), &scope)),
            site: Site { gate_files: Vec::new() },
        }
    }

    /// The packet, or why the reviewer would never see the command.
    pub fn packet(&self, row: &Row) -> Result<Result<Packet, String>> {
        let scratch = tempfile::Builder::new().prefix("project-").tempdir()?;
        let workspace = scratch.path().canonicalize()?;
        for (name, text) in &row.files {
            let file = workspace.join(name);
            fs::create_dir_all(file.parent().unwrap_or(&workspace))?;
            fs::write(file, text)?;
        }
        let scope = Scope { workspace: Some(workspace.clone()), ..Scope::default() };
        let uid = nix::unistd::getuid().as_raw();
        let session = Session::new(Process::own()?.id, Kind::Agent, uid, scope, HOME.into(), ENV)?;
        let call = Call {
            session: Arc::new(session),
            subject: Subject::Command(Command::Text {
                text: row.command.clone(),
                arguments: Vec::new(),
            }),
            cwd: workspace,
            env: ENV,
            process: None,
            can_confine: false,
            patience: None,
        };
        Ok(match self.site.examine(&call, self.policy.clone()) {
            Ok(case) if case.decision.verdict == Verdict::Review => Ok(case.packet("laptop")),
            Ok(case) => Err(format!("it is of class {}", case.decision.class)),
            Err(limit) => Err(limit.to_string()),
        })
    }
}
