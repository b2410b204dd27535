//! git: settings, aliases, revisions and the forms that discard work.

use std::rc::Rc;

use super::repository::{self, Repository};
use super::trust::{ALWAYS_RUN, SOMETIMES_RUN};
use crate::catalog::arguments::{Arguments, known, known_start};
use crate::catalog::call::Call;
use crate::catalog::conditions::Ruling;
use crate::catalog::effects::Use;
use crate::catalog::line::Inner;
use crate::catalog::output::{Listing, Printed};
use crate::catalog::variables::is_harmless_command;
use crate::catalog::walk::Filter;
use crate::catalog::{Class, Place, pattern};
use crate::shell::{Dialect, Word};

/// Settings that are safe to give with `-c` or to store with `git config`.
const PLAIN_SETTINGS: &str = "user.name user.email color.* advice.* column.* i18n.* log.* grep.* status.* blame.date \
    core.quotepath core.abbrev core.autocrlf core.eol core.safecrlf core.filemode core.ignorecase core.whitespace \
    core.longpaths core.commentchar core.preloadindex core.untrackedcache commit.gpgsign tag.gpgsign tag.sort branch.sort \
    init.defaultbranch pull.rebase pull.ff merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rerere.* \
    push.default push.autosetupremote fetch.prune gc.auto maintenance.auto protocol.version diff.renames diff.renamelimit \
    diff.algorithm diff.noprefix diff.mnemonicprefix diff.context diff.colormoved";

impl Call<'_, '_> {
    pub fn git(&mut self, arguments: &Arguments, ruling: &Ruling) {
        let subcommand = arguments.subcommand_name(1);

        for setting in arguments
            .given("-c")
            .filter(|flag| flag.leading)
            .filter_map(|flag| flag.value.as_deref())
        {
            let (key, _) =
                known_start(setting).split_once('=').unwrap_or((known_start(setting), ""));
            let value =
                known(setting).map(|text| text.split_once('=').map_or("true", |(_, value)| value));
            self.one_time_setting(&key.to_ascii_lowercase(), value);
        }
        match subcommand {
            "checkout" => self.checkout(arguments),
            "config" => self.git_config(arguments, ruling),
            "grep" => self.git_grep(arguments),
            "show" | "diff" | "log" | "blame" | "annotate" | "cat-file" | "archive"
            | "whatchanged" | "difftool" => {
                arguments
                    .operand_words()
                    .chain(arguments.values("-L"))
                    .for_each(|word| self.revision_or_path(word, subcommand));
            }
            _ => {}
        }
        if arguments.parents.is_empty() && !arguments.operands.is_empty() {
            self.destructive_words(arguments.words, arguments.operands[0]);
            self.git_alias(arguments.rest(0));
        } else if !self.scope.remote && !matches!(subcommand, "clone" | "version" | "help" | "init")
        {
            self.repository(arguments, ruling);
        }
        self.git_output(arguments);
    }

    fn one_time_setting(&mut self, key: &str, value: Option<&str>) {
        let runs =
            pattern::any_matches(ALWAYS_RUN, key) || pattern::any_matches(SOMETIMES_RUN, key);
        if pattern::any_matches(PLAIN_SETTINGS, key)
            || (runs && !key.starts_with("include") && value.is_some_and(is_harmless_command))
        {
            return;
        }
        if key.starts_with("alias.")
            || key == "clean.requireforce"
            || key.ends_with(".mirror")
            || key.ends_with(".push")
        {
            self.doubt(Class::Danger, "changes what its subcommand means");
        }
        self.runs_code(format!("sets {key}, which may make git run a program"));
        if let Some(command) = value.filter(|_| runs) {
            self.embedded_command(command.trim_start_matches('!'));
        }
    }

    fn git_config(&mut self, arguments: &Arguments, ruling: &Ruling) {
        let key =
            arguments.operand_words().next().map(|key| known(key).map(str::to_ascii_lowercase));
        if ruling.class == Class::Read {
            if key.flatten().is_some_and(|key| {
                key.contains("extraheader") || key.contains("token") || key.contains("password")
            }) {
                self.raise(Class::Danger, "prints a credential");
            }
            return;
        }
        arguments.values("-f --file").for_each(|file| self.touch(file, Use::Write));
        if arguments.has("--rename-section")
            || !key.flatten().is_some_and(|key| pattern::any_matches(PLAIN_SETTINGS, &key))
        {
            self.raise(Class::Danger, "stores a setting that can make git run programs later");
        }
    }

    /// `git checkout NAME` discards the changes in NAME if it is a path, and keeps them if it is a branch.
    fn checkout(&mut self, arguments: &Arguments) {
        let discards = "discards uncommitted changes";
        let names = arguments.operands.len();
        if arguments.before_dashes.is_some_and(|before| before < names) || names > 1 {
            return self.raise(Class::Danger, discards);
        }
        let Some(word) = arguments.operand_words().next().filter(|_| {
            !arguments.has("-b -B --orphan --detach") && arguments.before_dashes.is_none()
        }) else {
            return;
        };
        let name = match word {
            Word::Known(name) => name,
            Word::Glob(_) => return self.raise(Class::Danger, discards),
            Word::Unknown(_)
                if matches!(
                    self.line.output_of(word).map(|output| &output.printed),
                    Some(Printed::Name)
                ) =>
            {
                return;
            }
            Word::Unknown(_) if self.listing(word).is_some() => {
                return self.raise(Class::Danger, discards);
            }
            Word::Unknown(_) => {
                return self.doubt(
                    Class::Escape,
                    "takes a name that may be a path, whose changes it would discard",
                );
            }
        };
        let is_branch = || {
            self.line
                .context
                .workspace
                .and_then(Repository::at)
                .is_some_and(|repository| repository.has_branch(name))
        };
        let has_file_ending = name.rsplit_once('.').is_some_and(|(_, ending)| {
            ending != "x"
                && ending.bytes().all(|byte| byte.is_ascii_alphabetic())
                && ending.len() <= 5
        });
        let exists = || {
            self.paths(word, false)
                .is_none_or(|paths| paths.iter().any(|real| real.path.symlink_metadata().is_ok()))
        };
        if (name.contains(['*', '?', '[', ':', '\\'])
            || name.ends_with('/')
            || has_file_ending
            || exists())
            && !is_branch()
        {
            self.raise(Class::Danger, discards);
        }
    }

    /// `HEAD:.env` prints the file as surely as `cat` does.
    fn revision_or_path(&mut self, word: &Word, subcommand: &str) {
        match known(word).and_then(|text| text.rsplit_once(':')) {
            Some((_, path)) => self.touch_name(path, Use::Read),
            // Given a path outside the repository, it compares the files on disk.
            None if subcommand == "diff"
                && (known_start(word).starts_with('/') || known_start(word).contains("../"))
                && self.paths(word, true).is_none_or(|paths| {
                    paths
                        .iter()
                        .any(|real| self.line.context.area(&real.path).0 != Place::Workspace)
                }) =>
            {
                self.touch(word, Use::ReadTree(&Filter::default()));
            }
            None => self.touch(word, Use::Mention),
        }
    }

    fn git_grep(&mut self, arguments: &Arguments) {
        let paths = arguments.operand_words().skip(usize::from(!arguments.has("-e -f")));
        let on_disk = arguments.has("--no-index --untracked --no-exclude-standard");
        let filter = Filter::default();
        let mut count = 0;
        for path in paths {
            self.touch(path, if on_disk { Use::ReadTree(&filter) } else { Use::Mention });
            count +=
                usize::from(known(path).is_some_and(|path| !path.contains(['*', ':', '?', '['])));
        }
        if on_disk && count == 0 {
            self.touch_name(".", Use::ReadTree(&filter));
        }
    }

    /// `words` are the alias and its arguments.
    fn git_alias(&mut self, words: &[Word]) {
        let Some(name) = known(&words[0]) else {
            return self.doubt(Class::Danger, "has a subcommand that is not known until it runs");
        };
        // It may be a program such as `git-absorb`, or another repository's alias.
        self.doubt(Class::Escape, "has a subcommand that is not in the catalogue");
        let context = self.line.context;
        let settings =
            context.workspace.and_then(Repository::at).map(|repository| repository.settings());
        let meaning = repository::value(
            context.home,
            settings.unwrap_or_default(),
            &format!("alias.{}", name.to_ascii_lowercase()),
        );
        match meaning
            .as_deref()
            .map(|meaning| (meaning.strip_prefix('!'), shell_words::split(meaning)))
        {
            Some((Some(text), _)) => self.wrap(Inner::Text {
                text: format!("{text} \"$@\""),
                arguments: words.to_vec(),
                dialect: Dialect::Any,
            }),
            Some((None, Ok(meaning))) => {
                let meaning = ["git".to_owned()].into_iter().chain(meaning).map(Word::Known);
                self.wrap(Inner::Command(meaning.chain(words[1..].iter().cloned()).collect()));
            }
            _ => {}
        }
    }

    fn git_output(&mut self, arguments: &Arguments) {
        let Some(workspace) =
            self.line.context.workspace.filter(|_| self.part.class == Class::Read)
        else {
            return;
        };
        let only = |flags: &str| {
            !arguments.has_unnamed_flags
                && arguments
                    .flags
                    .iter()
                    .all(|flag| flag.name == "--no-pager" || pattern::listed(flags, flag.name))
        };
        let lists_files = match arguments.subcommand_name(1) {
            "rev-parse"
                if arguments.has("--show-toplevel")
                    && arguments.words.len() == 3
                    && workspace.join(".git").exists() =>
            {
                return self.printed = Printed::Path(workspace.to_owned());
            }
            "rev-parse"
                if only("--short --abbrev-ref --verify -q --quiet")
                    && arguments.may_be_flag.is_none()
                    && arguments.before_dashes.is_none() =>
            {
                return self.printed = Printed::Name;
            }
            "ls-files" => only("-z -c -m -o -d --cached --modified --others --exclude-standard"),
            "diff" => {
                arguments.has("--name-only")
                    && only("-z --name-only --cached --staged --diff-filter")
            }
            _ => false,
        };
        if lists_files && self.folders().is_some_and(|folders| folders == [workspace]) {
            let obeys_ignore_files =
                !arguments.has("-o --others") || arguments.has("--exclude-standard");
            let mut filter = Filter { obeys_ignore_files, takes_links: true, ..Filter::default() };
            let paths = arguments.rest(arguments.before_dashes.unwrap_or(0));
            if paths.iter().all(|path| known(path).is_some_and(|path| path.starts_with("*."))) {
                paths.iter().for_each(|path| filter.include(path.as_written()));
            }
            let roots = vec![Word::Known(".".to_owned())];
            self.printed = Printed::Listing(Rc::new(Listing {
                cwd: self.scope.cwd.clone(),
                roots,
                filter,
                has_folders: false,
                everything: false,
            }));
        }
    }
}
