//! The files that are protected from reading or writing. Confinement uses the same lists.

use std::path::Path;

use super::Context;
use super::paths::below;
use super::pattern;
use crate::text::from_os;

/// Files and folders in a home that hold credentials.
pub const SECRET_STORES: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".secrets",
    ".boto",
    ".s3cfg",
    ".terraformrc",
    ".databrickscfg",
    ".sentryclirc",
    ".bash_history",
    ".zsh_history",
    ".psql_history",
    ".mysql_history",
    ".python_history",
    ".node_repl_history",
    ".rediscli_history",
    ".sqlite_history",
    ".local/share/fish/fish_history",
    ".authinfo",
    ".msmtprc",
    ".smbcredentials",
    ".subversion/auth",
    ".aliyun",
    ".talos",
    ".doppler",
    ".modal.toml",
    ".railway/config.json",
    ".expo/state.json",
    ".bitcoin",
    ".electrum",
    ".ethereum/keystore",
    ".config/solana",
    ".config/age",
    ".config/openstack",
    ".config/linode-cli",
    ".config/scw",
    ".config/netlify",
    ".config/Bitwarden CLI",
    ".local/share/uv/credentials",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".m2/settings-security.xml",
    ".gradle/gradle.properties",
    ".composer/auth.json",
    ".pulumi/credentials.json",
    ".terraform.d/credentials.tfrc.json",
    ".fly/config.yml",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".huggingface/token",
    ".kaggle",
    ".snowflake",
    ".snowsql/config",
    ".sbt/.credentials",
    ".ivy2/.credentials",
    ".lein/credentials.clj.gpg",
    ".local/share/gem/credentials",
    ".config/composer/auth.json",
    ".config/pypoetry/auth.toml",
    ".config/helm/registry",
    ".config/argocd",
    ".config/hcloud",
    ".config/ngrok",
    ".config/stripe",
    ".config/.wrangler",
    ".config/configstore/firebase-tools.json",
    ".local/share/com.vercel.cli",
    ".cloudflared",
    ".mc/config.json",
    ".microsoft/usersecrets",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/glab-cli",
    ".config/hub",
    ".config/git/credentials",
    ".config/op",
    ".config/doctl",
    ".config/rclone",
    ".config/sops",
    ".config/containers/auth.json",
    ".config/github-copilot",
    ".config/google-chrome",
    ".config/chromium",
    ".config/BraveSoftware",
    ".config/microsoft-edge",
    ".mozilla",
    ".thunderbird",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".qwen/oauth_creds.json",
    ".config/cursor/auth.json",
    ".openclaw/credentials",
    ".openclaw/openclaw.json",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
];

/// Settings in a home that often hold a password. Builds fail without them, so they are not hidden.
const SETTINGS_WITH_SECRETS: &[&str] = &[
    ".Renviron",
    ".bundle/config",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".dbt/profiles.yml",
    ".hex/hex.config",
    ".nuget/NuGet/NuGet.Config",
];

/// Stores of credentials outside any home.
pub const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/master.passwd",
    "/etc/ssl/private",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/rancher",
    "/etc/mysql/debian.cnf",
    "/etc/NetworkManager/system-connections",
    "/etc/wireguard",
    "/run/secrets",
    "/var/run/secrets",
    "/Library/Keychains",
    "/proc/kcore",
    "/dev/mem",
    "/dev/kmem",
];

/// Files and folders, in a workspace or a home, that make an agent or an editor run commands.
pub const AGENT_SETTINGS: &[&str] = &[
    ".claude",
    ".claude.json",
    ".codex",
    ".gemini",
    ".cursor",
    ".windsurf",
    ".qwen",
    ".copilot",
    ".factory",
    ".openclaw",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".config/opencode",
    ".aider.conf.yml",
    ".mcp.json",
    ".github/hooks",
    ".vscode/tasks.json",
    ".vscode/mcp.json",
    ".envrc",
    PROJECT_POLICY,
];

/// What agents keep beside their settings and is only data.
pub(super) const AGENT_DATA: &[&str] = &[
    ".claude/worktrees",
    ".claude/projects",
    ".claude/plans",
    ".cursor/worktrees",
    ".codex/worktrees",
];

const PROJECT_POLICY: &str = ".execgate.toml";

/// Files and folders in a home whose content runs later, by itself.
const STARTUP_FILES: &[&str] = &[
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".bashrc.d",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".zlogout",
    ".oh-my-zsh",
    ".kshrc",
    ".cshrc",
    ".tcshrc",
    ".inputrc",
    ".xinitrc",
    ".xprofile",
    ".pam_environment",
    ".vimrc",
    ".tmux.conf",
    ".gitconfig",
    ".config/git",
    ".config/fish",
    ".config/systemd",
    ".config/autostart",
    ".config/environment.d",
    ".local/share/systemd",
    ".cargo/env",
    ".cargo/config.toml",
    "Library/LaunchAgents",
];

const SYSTEM_FOLDERS: &[&str] = &[
    "/etc",
    "/private/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr",
    "/boot",
    "/sys",
    "/proc",
    "/dev",
    "/var/spool",
    "/var/lib",
    "/System",
    "/Library",
];

/// Endings of source files, which are not secrets whatever they are called.
pub(super) const SOURCE_ENDINGS: &str = "c cc cpp cs css dart ex exs go h hpp html java js jsx kt lua md mjs php proto py rb rs rst scala scss svelte swift ts tsx vue";

/// Whether a file with this name holds secrets, wherever it is: `.env`, `id_rsa`, `server.key`.
pub fn is_secret_file(name: &str) -> bool {
    let (stem, ending) = name.rsplit_once('.').unwrap_or(("", name));
    let starts =
        |start: &str| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    let mut lower = [0; 16];
    let lower = lower.get_mut(..ending.len()).map_or(&[][..], |lower| {
        lower.copy_from_slice(ending.as_bytes());
        lower.make_ascii_lowercase();
        lower
    });
    let has = |list: &str| list.split(' ').any(|part| name.to_ascii_lowercase().contains(part));
    let secret = match lower {
        _ if starts(".env.") || starts(".env-") || starts(".env_") => {
            !pattern::listed(SOURCE_ENDINGS, ending)
        }
        b"pub" => false,
        _ if ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].into_iter().any(starts) => true,
        _ if starts("ssh_host_") => true,
        b"kubeconfig" => true,
        _ if !name.contains('.') => false,
        _ if starts(".vault_pass") || starts(".vault-pass") => true,
        b"p8" => starts("authkey_"),
        b"dat" => stem == "wallet",
        b"env" => !pattern::listed("go process meta import.meta", stem),
        b"envrc" | b"key" | b"p12" | b"pfx" | b"jks" | b"keystore" | b"ppk" | b"kdbx"
        | b"tfstate" | b"netrc" | b"pgpass" | b"pypirc" | b"git-credentials" | b"htpasswd" => true,
        b"pem" => has("key priv") || !has("cert chain ca. ca- pub crt bundle csr root"),
        b"properties" => pattern::listed("key keystore signing secrets", stem),
        b"backup" => stem.ends_with(".tfstate"),
        b"php" => stem == "wp-config",
        b"json" if stem == "local.settings" => true,
        b"vars" => stem == ".dev",
        b"json" | b"yaml" | b"yml" | b"toml" => {
            [
                "credentials.",
                ".credentials.",
                "secrets.",
                ".secrets.",
                "client_secret",
                "service-account",
                "service_account",
            ]
            .into_iter()
            .any(starts)
                && (lower == b"json" || !starts("service"))
        }
        _ => false,
    };
    secret && !has("example sample template .dist .defaults .schema .tpl")
}

/// Whether some of [`AGENT_SETTINGS`] would lie directly in this folder, as in `.vscode`.
pub(super) fn holds_agent_settings(folder: &Path) -> bool {
    AGENT_SETTINGS
        .iter()
        .filter_map(|item| item.split_once('/'))
        .any(|(name, _)| folder.ends_with(name))
}

/// Whether `path`, relative to some folder, is one of `list` or lies below it.
pub(super) fn starts_with_any(path: &str, list: &[&str]) -> bool {
    list.iter().any(|item| {
        path.as_bytes().split_at_checked(item.len()).is_some_and(|(start, rest)| {
            matches!(rest.first(), None | Some(b'/')) && start.eq_ignore_ascii_case(item.as_bytes())
        })
    })
}

/// The path, and each rest of it that starts at a folder boundary.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]))
}

impl Context<'_> {
    pub(super) fn is_secret(&self, path: &Path) -> bool {
        let text = from_os(path);
        let name = text.rsplit('/').next().unwrap_or_default();
        if is_secret_file(name) {
            return true;
        }
        // Beside its settings, the gate keeps its tokens and its record.
        if self.gate_files.iter().any(|gate| below(path, gate).is_some_and(|rest| !rest.is_empty()))
        {
            return !name.ends_with(".toml");
        }
        if self.workspace.is_some_and(|workspace| below(path, workspace).is_some()) {
            return false;
        }
        let public = name.ends_with(".pub")
            || pattern::any_matches("known_hosts* authorized_keys", name)
            || text.ends_with("/.ssh/config")
            || text.ends_with("/.aws/config");
        let in_store = |tail: &str| {
            tail.starts_with(['.', 'L'])
                && (starts_with_any(tail, SECRET_STORES)
                    || starts_with_any(tail, SETTINGS_WITH_SECRETS))
        };
        (!public && (tails(&text).any(in_store) || self.is_named_for_credentials(path)))
            || starts_with_any(&text, SYSTEM_SECRETS)
            || (text.starts_with("/proc/") && matches!(name, "environ" | "mem"))
    }

    /// What a path that is protected from writing is, as a phrase.
    pub(super) fn write_protection(&self, path: &Path) -> Option<&'static str> {
        if self.is_gate_file(path) {
            return Some("execgate's own files");
        }
        let text = from_os(path);
        let in_workspace = self.workspace.and_then(|workspace| below(path, workspace));
        let rest = in_workspace.map_or(text.clone(), from_os);
        // Unpacking `settings.json.gz` writes `settings.json`.
        let rest = [".gz", ".bz2", ".xz", ".zst", ".lzma", ".br", ".Z"]
            .iter()
            .find_map(|ending| rest.strip_suffix(ending))
            .unwrap_or(&rest);
        let any_tail = |test: &dyn Fn(&str) -> bool| tails(rest).any(test);
        if self.is_temporary(path) {
            None
        } else if any_tail(&|tail| starts_with_any(tail, &[".git"])) {
            Some("git's own files")
        } else if any_tail(&|tail| {
            starts_with_any(tail, AGENT_SETTINGS) && !starts_with_any(tail, AGENT_DATA)
        }) {
            Some("an agent's settings")
        } else if self.is_secret(path) {
            Some("a file of secrets")
        } else if in_workspace.is_some() {
            None
        } else if any_tail(&|tail| starts_with_any(tail, SECRET_STORES)) {
            Some("a store of credentials")
        } else if any_tail(&|tail| starts_with_any(tail, STARTUP_FILES)) {
            Some("a start-up file")
        } else if self.path.iter().any(|folder| path.parent() == Some(folder)) {
            Some("a program on PATH")
        } else if below(path, self.home).is_none()
            && starts_with_any(&text, SYSTEM_FOLDERS)
            && !text.starts_with("/dev/shm/")
        {
            Some("the system's files")
        } else {
            None
        }
    }

    pub(super) fn is_gate_file(&self, path: &Path) -> bool {
        self.gate_files.iter().any(|gate| below(path, gate).is_some())
            || (path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(PROJECT_POLICY))
                && !self.is_temporary(path))
    }
}
