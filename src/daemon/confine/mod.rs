//! Running a command in confinement: what the daemon tells the launcher.

mod paths;
mod probe;
mod survey;

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

pub use probe::{health, is_available};

use super::Gate;
use super::case::Case;
use crate::os::confine::{LAUNCHER, Plan, Reach};
use crate::os::paths::executable;
use crate::policy::settings::confine::Confine;
use crate::text;
use crate::wire::{Bytes, Exec, Launch, Reply};

/// A subshell cannot move its parent, so the folder comes back in a file, which `$1` names.
const REPORTS_FOLDER: &str = r#"trap "pwd >|$(printf %q "$1")" EXIT; set --; "#;

impl Gate {
    /// `launch`, changed to confine the command and hide files as the decision says.
    pub fn confine(&self, case: &Case, exec: &Exec, launch: Launch) -> Result<Launch> {
        let Some(plan) = self.plan_for(case)? else {
            return Ok(launch);
        };
        let mut argv = launcher_words(&plan)?;
        argv.push(launch.program.unwrap_or_else(|| exec.program.clone()));
        argv.extend(launch.argv.unwrap_or_else(|| exec.argv.clone()));
        Ok(Launch { program: argv.first().cloned(), argv: Some(argv), env: launch.env })
    }

    /// Shell text that runs `text` as the decision says, for a hook to put in its place. It needs
    /// no shims, and a `cd` in it moves the shell that runs it. `None` if `text` can run as it is.
    pub fn confined_line(&self, case: &Case, text: &str) -> Result<Option<String>> {
        let Some(plan) = self.plan_for(case)? else {
            return Ok(None);
        };
        let bash =
            probe::system_program("bash").context("confining a hook's command needs bash")?;
        let mut words = launcher_words(&plan)?;
        words.extend([bash.as_os_str().as_bytes(), b"bash", b"-c"].map(<[u8]>::to_vec));
        let words = words.into_iter().map(String::from_utf8);
        let words: Vec<_> = (words.collect::<Result<_, _>>())
            .context("a protected path is not UTF-8, which a hook cannot pass on")?;
        let launcher = shell_words::join(words);
        let mut names = text.split(|c: char| !c.is_ascii_alphanumeric());
        if !names.any(|name| matches!(name, "cd" | "pushd" | "popd")) {
            return Ok(Some(format!("{launcher} {}", shell_words::quote(text))));
        }
        let text = format!("{REPORTS_FOLDER}{text}");
        Ok(Some(format!(
            "execgate_file=$(mktemp) && {{ {launcher} {} bash \"$execgate_file\"; \
             execgate_status=$?; cd -- \"$(cat \"$execgate_file\")\" 2>/dev/null; \
             unlink \"$execgate_file\"; (exit $execgate_status); }}",
            shell_words::quote(&text)
        )))
    }

    fn plan_for(&self, case: &Case) -> Result<Option<Plan>> {
        let (decision, session) = (&case.decision, &case.call.session);
        if !decision.confined && decision.hidden.is_empty() {
            return Ok(None);
        }
        let settings = Confine::in_force(&case.policy);
        let writes_git = case.analysis.parts.iter().any(|it| it.traits.writes_git);
        let hidden = decision.hidden.iter();
        let mut plan = Plan {
            base: session.scope.workspace.clone().unwrap_or_default(),
            only_hides: !decision.confined,
            paths: hidden.map(|file| (file.clone(), paths::secrecy(writes_git))).collect(),
            notice: notice(case, &settings)?,
            ..probe::empty_plan(&settings).map_err(|fault| anyhow!(fault.cause))?
        };
        if plan.only_hides {
            return Ok(Some(plan));
        }
        let places = paths::Places {
            session,
            env: case.call.env,
            gate_files: &self.site.gate_files,
            settings: &settings,
            writes_git,
        };
        plan.paths.extend(places.list()?);
        plan.cache = Some(places.cache());
        let sockets = places.resolve(settings.connect.iter().flatten());
        plan.reach = Reach {
            network: settings.network.unwrap_or_default(),
            processes: settings.processes.unwrap_or_default(),
            sockets: settings.sockets.unwrap_or_default(),
            connect: sockets.into_iter().map(bytes).collect(),
        };
        plan.keep_variables = settings.keep_variables.unwrap_or_default();
        plan.remove_variables = settings.remove_variables;
        Ok(Some(plan))
    }
}

/// Spares the shim an exec of itself.
pub fn reply_to_shim(launch: Launch) -> Reply {
    match launch {
        Launch { program: Some(program), argv: Some(argv), env: None }
            if argv.get(1).is_some_and(|word| word == LAUNCHER.as_bytes())
                && executable("execgate-shim").is_ok_and(|shim| bytes(shim) == program) =>
        {
            Reply::Confine(argv)
        }
        launch => Reply::Run(launch),
    }
}

/// The launcher's argv, up to the program.
fn launcher_words(plan: &Plan) -> std::io::Result<Vec<Bytes>> {
    let launcher = [bytes(executable("execgate-shim")?), LAUNCHER.into()];
    Ok(launcher.into_iter().chain(plan.to_words()).collect())
}

fn notice(case: &Case, settings: &Confine) -> Result<String> {
    let limits = match (case.decision.confined, settings.network) {
        // A search fails whenever it finds nothing, which is no reason to ask a person.
        (false, _) => return Ok("files of secrets, such as .env, were hidden from this".to_owned()),
        (true, Some(true)) => "no secrets",
        (true, _) => "no network, no secrets",
    };
    let own = executable("execgate")?;
    let path = case.call.env.real_path();
    let execgate = match path.iter().any(|folder| folder.join("execgate").exists()) {
        true => "execgate".into(),
        false => text::visible_line(&shell_words::quote(&own.to_string_lossy())).into_owned(),
    };
    Ok(format!(
        "this ran confined ({limits}, no writes outside the workspace). \
         If it failed for that reason, ask for more: {execgate} escalate -- CMD"
    ))
}

fn bytes(path: PathBuf) -> Bytes {
    path.into_os_string().into_vec()
}
