//! Variables that change what programs run.

use std::env;
use std::path::Path;

use super::arguments::known;
use super::call::Call;
use super::line::{Line, Scope};
use super::{Class, Kind, pattern};
use crate::shell::{Assignment, LimitExceeded, Word};

use crate::text::is_secret_name;

/// They put code into every shell or program, before confinement can begin.
const INJECTS_CODE: &str = "LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES BASH_ENV BASH_FUNC_* ZDOTDIR PS4 PROMPT_COMMAND \
    BASH_ALIASES BASH_CMDS GCONV_PATH";

/// Their value is a command.
const HOLDS_COMMAND: &str = "*PAGER EDITOR *_EDITOR VISUAL BROWSER *_BROWSER *ASKPASS GIT_SSH GIT_SSH_COMMAND \
    GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND RSYNC_RSH FZF_*_COMMAND NULLCMD READNULLCMD";

const CHANGES_PROGRAMS: &str = "PATH path fpath FPATH cdpath CDPATH module_path commands functions aliases HOME SHELL \
    SHELLOPTS BASHOPTS BASH_XTRACEFD GLOBIGNORE EXECIGNORE HISTFILE TMPPREFIX LD_* DYLD_* GLIBC_TUNABLES LOCPATH NLSPATH \
    GIT_* XDG_* EXECGATE_* LESS LESSOPEN LESSCLOSE LESSKEY* MANOPT MANPATH MANROFFOPT AWKPATH AWKLIBPATH MAGIC \
    *_OPTIONS *_OPTS *_CONFIG *_CONFIG_* *_config_* *_PROXY *_proxy *_WRAPPER *_CA_BUNDLE SSL_CERT_* SSLKEYLOGFILE \
    OPENSSL_* PYTHON*PATH PYTHONHOME PYTHONSTARTUP PYTHONUSERBASE PYTHONWARNINGS PYTHONINSPECT NODE_PATH PERL* \
    RUBYOPT RUBYLIB GEM_* BUNDLE_* CLASSPATH JAVA_HOME GOFLAGS GOROOT GOENV GOTOOLCHAIN GOPROXY CC CXX RUSTC RUSTDOC \
    RUSTFMT CARGO_HOME CARGO_ALIAS_* RUSTUP_* KUBECONFIG DOCKER_HOST CONTAINER_HOST GH_HOST GH_PATH AWS_ENDPOINT* \
    AWS_*_FILE CLOUDSDK_* AZURE_EXTENSION_DIR TF_CLI_* TF_LOG_PATH HELM_* HOMEBREW_* PGHOST* PSQLRC MYSQL_HOST GNUPGHOME \
    CURL_HOME WGETRC ACKRC TAPE GZIP BZIP2 XZ_* ZIPOPT UNZIP UNZIPOPT SIMPLE_BACKUP_SUFFIX POSIXLY_CORRECT";

/// Exceptions to the list above.
const HARMLESS: &str = "GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_MERGE_AUTOEDIT \
    GIT_LFS_SKIP_SMUDGE GIT_CONFIG_NOSYSTEM GIT_PROGRESS_DELAY GIT_ADVICE GIT_FLUSH GIT_ROOT GIT_SHA GIT_COMMIT GIT_BRANCH \
    GIT_TAG HOMEBREW_NO_* NO_PROXY no_proxy";

/// `SSH_AUTH_SOCK` and `KEY_FILE` only say where a secret is.
pub fn holds_secret(name: &str) -> bool {
    is_secret_name(name) && !pattern::any_matches("*_SOCK *_FILE *_DIR *_PATH", name)
}

/// Pagers and editors that do nothing worth asking about.
pub fn is_harmless_command(value: &str) -> bool {
    let mut words = value.split(' ');
    let program = words.next().unwrap_or_default();
    let program = program.strip_prefix("/usr").unwrap_or(program);
    let name = program.strip_prefix("/bin/").unwrap_or(program);
    let display_flag = |word: &str| {
        word.strip_prefix('-')
            .is_some_and(|flags| flags.chars().all(|flag| "FRSXrie".contains(flag)))
    };
    (name.is_empty() || pattern::listed("cat true false : less more head", name))
        && words.all(display_flag)
}

impl Line<'_> {
    pub fn changed_variables(&mut self, scope: &Scope) -> Result<(), LimitExceeded> {
        let context = self.context;
        for (name, value) in context.changed_variables {
            // Programs are looked up in the new value. It matters only for what they start in turn.
            let only_installed = || {
                env::split_paths(value).all(|folder| {
                    folder.is_absolute() && !context.is_local(&folder)
                        || context.is_gate_file(&folder)
                })
            };
            if !(name == "PATH" && only_installed()) {
                self.assignment(
                    &Assignment { name: name.clone(), value: Word::Known(value.clone()) },
                    scope,
                )?;
            }
        }
        Ok(())
    }

    /// Adds a part if the variable matters. The value is never shown.
    pub fn assignment(
        &mut self,
        assignment: &Assignment,
        scope: &Scope,
    ) -> Result<(), LimitExceeded> {
        let (name, value) = (assignment.name.as_str(), known(&assignment.value));
        let (class, reason) = if pattern::any_matches(INJECTS_CODE, name) {
            if value == Some("") {
                return Ok(());
            }
            (Class::Danger, "puts code into the programs that follow")
        } else if pattern::any_matches(HOLDS_COMMAND, name) {
            if value.is_some_and(is_harmless_command) {
                return Ok(());
            }
            let worst = value.and_then(|text| self.probe(text, scope));
            (
                worst.map_or(Class::Code, |part| part.class.max(Class::Code)),
                "names a command for other programs to run",
            )
        } else if changes_programs(name, value)
            || (name == "TMPDIR" && !value.is_some_and(|folder| self.is_scratch(folder)))
        {
            (Class::Code, "changes what programs run or where they look")
        } else {
            return Ok(());
        };
        self.has_moved_temporary |= name == "TMPDIR" && !scope.in_code;
        self.files.patterns_match_dots |= matches!(name, "GLOBIGNORE" | "BASHOPTS");
        let mut call = Call::new(self, scope.clone(), Kind::Assignment);
        call.doubt(class, reason);
        call.finish(vec![Word::Known(format!("{name}="))]).map(drop)
    }

    fn is_scratch(&self, folder: &str) -> bool {
        let real = self.files.resolve(Path::new(folder), true).filter(|_| folder.starts_with('/'));
        real.is_some_and(|real| self.context.is_temporary(&real.path))
    }
}

fn changes_programs(name: &str, value: Option<&str>) -> bool {
    match (name, value) {
        ("GIT_CONFIG_GLOBAL" | "GIT_CONFIG_SYSTEM", Some("/dev/null")) => false,
        ("GIT_TRACE" | "GIT_TRACE_PERFORMANCE", Some("0" | "1" | "2" | "true")) => false,
        ("LESS", Some(flags)) => {
            !is_harmless_command(&format!("less -{}", flags.trim_start_matches('-')))
        }
        // To a shell it is a start-up file, but it mostly names a stage, as in `ENV=production`.
        ("ENV", Some(value)) => value.contains(['/', '$', '.', '`']),
        ("ENV", None) => true,
        _ => pattern::any_matches(CHANGES_PROGRAMS, name) && !pattern::any_matches(HARMLESS, name),
    }
}
