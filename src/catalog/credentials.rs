//! Secrets that no list names: every tool keeps its login in a place of its own.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::paths::below;
use super::protected::{AGENT_DATA, SOURCE_ENDINGS, starts_with_any};
use super::scripts::read_text;
use super::{Context, pattern};
use crate::text::{from_os, holds_token};

/// Tools keep their settings near the top of a home. Deeper down lie packages and transcripts.
const MAX_DEPTH: usize = 4;
const MAX_SETTINGS_FILE: u64 = 64 << 10;

const TELLING_WORDS: &str = "auth authinfo oauth token tokens secret secrets *credential* creds password \
    passwords passwd key keys apikey keystore wallet wallets cookies logins netrc";
const PROSE_ENDINGS: &str = "jsonl log lock rst sum";

/// Names in a project that hold a token in some projects and only settings in most.
const MAY_HOLD_TOKENS: &str = ".npmrc .yarnrc .yarnrc.yml .condarc bunfig.toml pip.conf gradle.properties \
    local.properties settings.xml nuget.config *.tfvars *.ovpn auth.json token.json tokens.json \
    .mcp.json mcp.json settings.local.json";

impl Context<'_> {
    /// Whether a path among a home's hidden settings says that it is for credentials.
    pub(super) fn is_named_for_credentials(&self, path: &Path) -> bool {
        let Some(rest) = self.among_settings(path).filter(|_| !is_text_for_people(path)) else {
            return false;
        };
        let rest = from_os(rest).to_ascii_lowercase();
        let top = rest.split('/').take(MAX_DEPTH - 1 + usize::from(rest.starts_with(".local/")));
        let mut words = top.flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
        !rest.starts_with(".cache/")
            && !starts_with_any(&rest, AGENT_DATA)
            && (rest.ends_with("_history")
                || words.any(|word| pattern::any_matches(TELLING_WORDS, word)))
    }

    /// Whether a file of settings, as it now stands, holds a credential.
    pub(super) fn shows_credentials(&self, path: &Path) -> bool {
        let is_systems = path.starts_with("/etc") && !self.is_local(path);
        let is_users = (self.among_settings(path))
            .is_some_and(|rest| Path::new(rest).iter().count() <= MAX_DEPTH);
        let name = from_os(path.file_name().unwrap_or_default()).to_ascii_lowercase();
        let is_settings = (is_systems || is_users) && !is_text_for_people(path)
            || name == "config" && path.ends_with(".git/config")
            || pattern::any_matches(MAY_HOLD_TOKENS, &name);
        let is_closed = || path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o004 == 0);
        is_settings
            && ((is_systems && !self.is_gate_file(path) && is_closed())
                || read_text(path, MAX_SETTINGS_FILE).is_some_and(|text| holds_token(&text)))
    }

    /// The path from the home on, if it starts with a hidden name and is not in the workspace.
    fn among_settings<'p>(&self, path: &'p Path) -> Option<&'p std::ffi::OsStr> {
        below(path, self.home)
            .filter(|rest| rest.as_encoded_bytes().starts_with(b".") && !self.is_local(path))
    }
}

fn is_text_for_people(path: &Path) -> bool {
    let ending = from_os(path.extension().unwrap_or_default());
    pattern::listed(SOURCE_ENDINGS, &ending) || pattern::listed(PROSE_ENDINGS, &ending)
}
