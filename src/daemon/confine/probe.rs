//! Whether confinement works on this host. The only sure way to know is to try it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::daemon::Health;
use crate::os::confine::{Access, Plan, Sockets, tells_sockets_apart};
use crate::policy::Policy;
use crate::policy::settings::confine::Confine;
use crate::text::visible_line;

/// `PATH` is not searched: it can lead to a file that an agent wrote.
const SYSTEM_FOLDERS: &[&str] =
    &["/usr/bin", "/usr/local/bin", "/bin", "/run/current-system/sw/bin"];
/// They take each kind of mount.
const TRIAL_PATHS: [(&str, Access); 2] = [("/etc/passwd", Access::Blank), ("/sys", Access::Hide)];
const TRUST_SUCCESS: Duration = Duration::from_secs(600);
const TRUST_FAILURE: Duration = Duration::from_secs(5);

const INSTALL: &str = "install the bubblewrap package, as with `sudo apt install bubblewrap`";
const PERMIT: &str = "permit user namespaces: set the sysctl user.max_user_namespaces above 0; \
    on Ubuntu, enable AppArmor's bwrap-userns-restrict profile; in a container, allow it to \
    make namespaces and to mount /proc";

static LAST_TRIAL: Mutex<Option<Trial>> = Mutex::new(None);

struct Trial {
    bubblewrap: PathBuf,
    good_until: Instant,
    result: Result<Plan, Fault>,
}

#[derive(Clone)]
pub struct Fault {
    pub cause: String,
    remedy: &'static str,
}

fn fault(cause: impl Into<String>, remedy: &'static str) -> Fault {
    let cause = cause.into();
    Fault { cause, remedy }
}

pub fn is_available(policy: &Policy) -> bool {
    empty_plan(&Confine::in_force(policy)).is_ok()
}

/// Whether confinement works on this host, and the remedy if not. Needs no daemon.
pub fn health(policy: &Policy) -> Health {
    let settings = Confine::in_force(policy);
    let found = empty_plan(&settings).map(|plan| plan.bubblewrap);
    let lacks_sockets =
        settings.sockets.unwrap_or_default() == Sockets::Own && !tells_sockets_apart();
    Health {
        name: "confinement".to_owned(),
        ok: found.is_ok(),
        detail: match &found {
            Ok(program) if lacks_sockets => format!(
                "works, with {}; on this kernel confined code cannot open Unix sockets of its own",
                program.display()
            ),
            Ok(program) => format!("works, with {}", program.display()),
            Err(fault) => format!("unavailable: {}", fault.cause),
        },
        fix: found.err().map(|fault| fault.remedy.to_owned()),
    }
}

pub fn system_program(name: &str) -> Option<PathBuf> {
    let mut files = SYSTEM_FOLDERS.iter().map(|it| Path::new(it).join(name));
    files.find(|file| file.is_file())
}

/// A plan that says only how to confine, in a way that has been seen to work.
pub fn empty_plan(settings: &Confine) -> Result<Plan, Fault> {
    if !cfg!(target_os = "linux") {
        let remedy = "set a reviewer, or list trusted commands under tools.exec.rules.unconfined";
        return Err(fault("it needs Linux", remedy));
    }
    if settings.enabled == Some(false) {
        let remedy = "run `execgate config unset tools.exec.confine.enabled`";
        return Err(fault("it is turned off", remedy));
    }
    let program = match &settings.bubblewrap {
        Some(chosen) if chosen.is_absolute() && chosen.is_file() => chosen.clone(),
        Some(chosen) => {
            let remedy = "set tools.exec.confine.bubblewrap to the full path of bwrap, or unset it";
            return Err(fault(format!("{} is missing", chosen.display()), remedy));
        }
        None => system_program("bwrap").ok_or(fault("bubblewrap is not installed", INSTALL))?,
    };
    let mut last = LAST_TRIAL.lock();
    last.take_if(|trial| trial.bubblewrap != program || trial.good_until < Instant::now());
    let trial = last.get_or_insert_with(|| {
        // AppArmor, as on Ubuntu, can deny every capability to what bubblewrap starts.
        let result = try_out(&program, true).or_else(|_| try_out(&program, false));
        Trial {
            bubblewrap: program.clone(),
            good_until: Instant::now() + result.as_ref().map_or(TRUST_FAILURE, |_| TRUST_SUCCESS),
            result,
        }
    });
    trial.result.clone()
}

fn try_out(bubblewrap: &Path, init_can_mount: bool) -> Result<Plan, Fault> {
    let plan = Plan { bubblewrap: bubblewrap.to_owned(), init_can_mount, ..Plan::default() };
    let paths = TRIAL_PATHS.map(|(path, access)| (path.into(), access)).into();
    let output = super::launcher_words(&Plan { paths, ..plan.clone() }).and_then(|words| {
        Command::new(OsStr::from_bytes(&words[0]))
            .args(words[1..].iter().map(|word| OsStr::from_bytes(word)))
            .args(["/bin/sh", "sh", "-c", ""])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::null())
            .output()
    });
    let output = output.map_err(|error| {
        let remedy = "install execgate again, so that execgate-shim is beside it";
        fault(format!("execgate-shim does not start: {error}"), remedy)
    })?;
    if output.status.success() {
        return Ok(plan);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().next().unwrap_or("bubblewrap failed");
    Err(fault(visible_line(cause), PERMIT))
}
