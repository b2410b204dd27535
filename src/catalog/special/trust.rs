//! Whether git would run something that the agent could have written.

use std::path::{Path, PathBuf};

use super::repository::{self, Repository, Setting};
use crate::catalog::arguments::Arguments;
use crate::catalog::call::Call;
use crate::catalog::conditions::Ruling;
use crate::catalog::paths::within;
use crate::catalog::variables::is_harmless_command;
use crate::catalog::walk::{Filter, Reach};
use crate::catalog::{Class, pattern};
use crate::shell::Word;
use crate::text::{from_os, to_path};

/// Settings whose value is a command that even a reading subcommand runs.
pub const ALWAYS_RUN: &str = "core.fsmonitor core.pager pager.* diff.external diff.*.textconv diff.*.command filter.*.clean \
    filter.*.smudge filter.*.process core.alternaterefscommand";
/// Those that only some subcommands use.
pub const SOMETIMES_RUN: &str = "core.editor sequence.editor core.sshcommand core.askpass credential*.helper gpg*.program \
    merge.*.driver interactive.difffilter hook.*.command trailer.*.cmd include.path includeif.*.path";
/// Subcommands that run hooks of their own. The others run at most `ANY_WRITE_HOOKS`.
const RUN_HOOKS: &str =
    "commit merge rebase cherry-pick revert am pull push checkout switch worktree bisect gc";
const ANY_WRITE_HOOKS: &str = "reference-transaction post-index-change";
/// Subcommands that never start git in a submodule.
const STAY_OUT_OF_SUBMODULES: &str =
    "log show rev-parse rev-list branch tag remote config blame merge-base cat-file ls-tree";
const MAX_SUBMODULE_DEPTH: usize = 8;

impl Call<'_, '_> {
    pub fn repository(&mut self, arguments: &Arguments, ruling: &Ruling) {
        let context = self.line.context;
        let writes = ruling.marks.writes_git == Some(true) && ruling.class > Class::Read;
        let folders = self.paths(&Word::Known(".".to_owned()), true).unwrap_or_default();
        let is_own = |folder: &PathBuf| {
            context.workspace.is_some_and(|workspace| {
                within(folder, workspace) && !self.has_repository_between(folder, workspace)
            })
        };
        let own = !folders.is_empty()
            && folders.iter().all(|real| is_own(&real.path))
            && !arguments.given("--git-dir --work-tree --bare").any(|flag| flag.leading);
        if !own {
            self.runs_code(
                "uses a repository other than the workspace's, whose settings can run programs",
            );
            if writes && folders.iter().any(|real| !context.is_local(&real.path)) {
                self.raise(Class::Escape, "changes a repository outside the workspace");
            }
        }
        let Some((workspace, repository)) =
            context.workspace.and_then(|workspace| Some((workspace, Repository::at(workspace)?)))
        else {
            return;
        };
        let subcommand = arguments.subcommand_name(1);
        let enters_submodules =
            !pattern::listed(STAY_OUT_OF_SUBMODULES, subcommand) || arguments.has("--submodule");
        if !self.is_guarded(&repository, workspace, enters_submodules.then_some(0))
            || (matches!(subcommand, "add" | "stage")
                && self.may_add_repository(arguments, workspace))
        {
            self.runs_code(
                "may enter a repository within the workspace, whose settings can run programs",
            );
        }
        let settings = repository.settings();
        if let Some(setting) =
            settings.iter().find(|setting| self.runs_project_code(setting, workspace))
        {
            self.runs_code(format!("runs the program that its setting {} names", setting.key));
        }
        if !writes && arguments.subcommand_name(1) != "push" {
            return;
        }
        let folder = match repository::value(context.home, settings, "core.hookspath") {
            Some(path) => path
                .strip_prefix("~/")
                .map_or_else(|| workspace.join(to_path(&path)), |rest| context.home.join(rest)),
            None => repository.common.join("hooks"),
        };
        let runs_own_hooks = pattern::listed(RUN_HOOKS, arguments.subcommand_name(1));
        let mut hooks = repository::hooks(&folder);
        hooks.retain(|hook| {
            runs_own_hooks
                || hook
                    .file_name()
                    .is_some_and(|name| pattern::listed(ANY_WRITE_HOOKS, &from_os(name)))
        });
        // The line itself may add a hook to a folder in the work tree.
        let in_work_tree = context.is_local(&folder) && context.write_protection(&folder).is_none();
        if !hooks.is_empty() || (in_work_tree && runs_own_hooks) {
            self.runs_code("runs hooks, which run project code");
            hooks.sort();
            self.part.scripts.extend(hooks);
        }
    }

    fn has_repository_between(&self, folder: &Path, workspace: &Path) -> bool {
        let files = &self.line.files;
        let exists =
            |path: PathBuf| files.written.contains_key(&path) || path.symlink_metadata().is_ok();
        let mut between = folder.ancestors().take_while(|above| *above != workspace);
        between.any(|above| {
            files.filled.contains(above) || exists(above.join(".git")) || exists(above.join("HEAD"))
        })
    }

    fn runs_project_code(&self, Setting { key, value }: &Setting, workspace: &Path) -> bool {
        // Nearly every setting is one of these, and the patterns below are slower.
        if key.starts_with("remote.")
            || key.starts_with("user.")
            || matches!(value.as_str(), "true" | "false" | "0")
        {
            return false;
        }
        let is_project_file = |word: &str| {
            let path = workspace.join(word);
            !word.starts_with(['-', '~'])
                && self.line.context.is_local(&path)
                && (word.contains('/') || path.is_file())
        };
        let mut words = value.split([' ', '!', '"', '\'']).filter(|word| !word.is_empty());
        match pattern::any_matches(ALWAYS_RUN, key) {
            true => {
                !is_harmless_command(value)
                    && !pattern::any_matches("git-lfs?* delta", &value.replace(' ', "?"))
            }
            false => {
                key == "core.worktree" && !workspace.join(".git").is_file()
                    || pattern::any_matches(SOMETIMES_RUN, key) && words.any(is_project_file)
            }
        }
    }

    /// Whether the repository's settings lie where only a person can change them, and those of its
    /// submodules too. Even `git status` runs what a submodule's settings name.
    fn is_guarded(&self, repository: &Repository, work_tree: &Path, depth: Option<usize>) -> bool {
        let (context, files) = (self.line.context, &self.line.files);
        let is_own = |workspace: &Path| repository.common == workspace.join(".git");
        let is_safe = |folder: &Path| {
            !context.is_local(folder)
                || context
                    .workspace
                    .is_some_and(|workspace| within(folder, &workspace.join(".git")))
        };
        // A linked work tree's repository may be anywhere. The user chose it, with the workspace.
        let chosen =
            context.workspace == Some(work_tree) && repository.folder != work_tree.join(".git");
        if !(context.workspace.is_some_and(is_own)
            || chosen
            || files.resolve(&repository.common, true).is_some_and(|real| is_safe(&real.path)))
        {
            return false;
        }
        let Some(depth) = depth else { return true };
        let is_guarded = |path: &PathBuf| {
            let work_tree = work_tree.join(path);
            depth < MAX_SUBMODULE_DEPTH
                && files.spend().is_some()
                && !files.filled.contains(&work_tree)
                && Repository::at(&work_tree).is_none_or(|submodule| {
                    self.is_guarded(&submodule, &work_tree, Some(depth + 1))
                })
        };
        repository.index().is_some_and(|index| index.submodules.iter().all(is_guarded))
    }

    /// `git add` makes a submodule of any repository that it finds.
    fn may_add_repository(&self, arguments: &Arguments, workspace: &Path) -> bool {
        let mut roots = Vec::new();
        for word in arguments.operand_words() {
            match self
                .paths(word, false)
                .filter(|_| !word.as_written().contains([':', '*', '?', '[']))
            {
                Some(paths) => roots.extend(paths.into_iter().map(|real| real.path)),
                None => roots.push(workspace.to_owned()),
            }
        }
        if roots.is_empty() && arguments.has("-A --all -i --interactive --no-ignore-removal") {
            roots.push(workspace.to_owned());
        }
        let filter =
            Filter { obeys_ignore_files: !arguments.has("-f --force"), ..Filter::default() };
        roots.iter().any(|root| {
            let found = self.line.files.find(root, &filter, Reach::WorkTree, &|_| false);
            let is_guarded = |folder: &PathBuf| {
                folder == workspace
                    || Repository::at(folder)
                        .is_none_or(|found| self.is_guarded(&found, folder, Some(0)))
            };
            found.incomplete || !found.repositories.iter().all(is_guarded)
        })
    }
}
