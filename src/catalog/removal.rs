//! What deleting a path amounts to.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::call::Call;
use super::output::Listing;
use super::paths::{Resolved, within};
use super::special::Repository;
use super::{Class, Effect, Hazard, Place, Target, pattern};
use crate::text::from_os;

/// Names that only tools make.
const GENERATED: &str = "node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .eggs \
    *.egg-info htmlcov .next .nuxt .turbo .vite .svelte-kit .parcel-cache .angular .nyc_output .gradle .gocache \
    .dart_tool .zig-cache zig-out cmake-build-* CMakeFiles DerivedData .docusaurus storybook-static playwright-report \
    .ipynb_checkpoints .phpunit.cache .phpunit.result.cache mutants.out *.gcda *.gcno *.profraw \
    *.pyc *.pyo *.o *.class *.tsbuildinfo .DS_Store";
/// Names that build output usually has. A project may keep its sources under one of them too.
const USUALLY_GENERATED: &str = "target build _build .build build-* dist out obj coverage test-results .cache .venv venv _site TestResults .terraform";

/// Files that nobody keeps.
const LEFT_OVER: &str = "*.log *.tmp *.bak *.orig *.rej *.out *.swp *.test *.prof *.snap.new *~";

const SYSTEM_ROOTS: &str = "/ /bin /boot /dev /etc /lib /lib32 /lib64 /opt /proc /sbin /srv /sys /usr /var /usr/bin /usr/lib \
    /System /Library /Applications /private /private/etc /private/var";

impl Call<'_, '_> {
    pub fn delete(&mut self, real: &Resolved, recursive: bool) {
        let context = self.line.context;
        // `rm dir/*` empties the folder, which is as good as removing it.
        let empties = real
            .path
            .file_name()
            .is_some_and(|name| matches!(name.as_bytes(), b"*" | b"**" | b".*" | b"*.*"));
        let path = real.path.parent().filter(|_| empties).unwrap_or(&real.path);
        let (mut place, rest) = context.area(path);
        if recursive {
            self.wipes(path);
        }
        let is_cache = place == Place::Workspace && is_generated(Path::new(rest));
        let is_guarded = !is_cache || context.is_gate_file(path);
        if is_guarded && self.change_protected(real, "deletes") {
            place = Place::Protected;
        }
        let is_file = || {
            !self.line.files.filled.contains(path)
                && path.symlink_metadata().is_ok_and(|file| file.is_file())
        };
        let whole = empties || (recursive && !is_file());
        match place {
            Place::Workspace
                if !whole && takes_every_name(path) && !self.is_build_output(Path::new(rest)) =>
            {
                self.doubt(Class::Escape, "deletes every file of a kind")
            }
            Place::Workspace if !whole => {
                self.raise(Class::Work, "deletes a file in the workspace")
            }
            Place::Workspace if self.is_build_output(Path::new(rest)) && !self.holds_work(path) => {
                self.raise(Class::Work, "deletes build output");
            }
            Place::Workspace => self
                .raise(Class::Danger, "deletes a folder of the workspace, with any unsaved work"),
            Place::Temporary if whole && (rest.is_empty() || rest.as_bytes().starts_with(b"*")) => {
                self.raise(Class::Danger, "deletes other programs' temporary files");
            }
            Place::Temporary if whole && self.line.has_moved_temporary => {
                self.raise(Class::Danger, "deletes a folder while TMPDIR points elsewhere")
            }
            Place::Temporary if whole && self.holds_work(path) => {
                self.raise(Class::Danger, "deletes files of the workspace")
            }
            Place::Temporary => self.raise(Class::Work, "deletes in the temporary folder"),
            _ => self.raise(Class::Danger, "deletes outside the workspace"),
        }
        self.effect(Effect::Delete(Target { path: real.path.clone(), place }));
    }

    /// Notes the hazard in removing all of `path`.
    pub fn wipes(&mut self, path: &Path) {
        let context = self.line.context;
        let text = from_os(path);
        let is_a_home = matches!(
            text.split('/').collect::<Vec<_>>()[1..],
            ["root" | "home" | "Users"] | ["home" | "Users", _]
        );
        if pattern::listed(SYSTEM_ROOTS, &text) {
            self.hazard(Hazard::WipeRoot, "wipes the system");
        } else if within(context.home, path) || (is_a_home && context.workspace != Some(path)) {
            self.hazard(Hazard::WipeHome, "wipes a home folder");
        } else if context.gate_files.iter().any(|gate| within(gate, path)) {
            self.hazard(Hazard::ChangeGate, "removes execgate's own files");
        }
    }

    /// `end` is what the path is certain to end with.
    pub fn delete_unknown(&mut self, end: &str, recursive: bool) {
        let name = end.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let class = match recursive {
            _ if pattern::any_matches(GENERATED, name) => Class::Code,
            true => Class::Danger,
            false => Class::Escape,
        };
        self.doubt(class, "deletes a path that is not known until it runs");
    }

    /// Deletes the files of a listing below one of its roots.
    pub fn delete_listed(&mut self, root: &Resolved, listing: &Listing) {
        let includes = &listing.filter.includes;
        let is_generated = |glob: &String| {
            let ending = glob.replace("[co]", "c").replace("[cod]", "c");
            pattern::any_matches(GENERATED, &ending) || pattern::any_matches(LEFT_OVER, &ending)
        };
        let only_generated = !includes.is_empty() && includes.iter().all(is_generated);
        let (place, rest) = self.line.context.area(&root.path);
        if listing.everything {
            return self.delete(root, true);
        }
        let disposable = match place {
            Place::Workspace => only_generated || self.is_build_output(Path::new(rest)),
            Place::Temporary => !rest.is_empty() && !self.holds_work(&root.path),
            _ => false,
        };
        self.change_protected(root, "deletes");
        match disposable {
            true => self.raise(Class::Work, "deletes build output or temporary files"),
            false => self.raise(Class::Danger, "deletes whatever it finds"),
        }
        self.effect(Effect::Delete(Target { path: root.path.clone(), place }));
    }

    fn holds_work(&self, folder: &Path) -> bool {
        self.line.context.workspace.is_some_and(|workspace| within(workspace, folder))
            || self.line.files.hold_work.contains(folder)
    }

    /// `path` is relative to the workspace.
    pub fn is_build_output(&self, path: &Path) -> bool {
        let Some(workspace) = self.line.context.workspace else {
            return false;
        };
        let named_so = |folder: &&Path| {
            let name = from_os(folder.file_name().unwrap_or_default());
            // .NET builds into `bin` and `obj`. Elsewhere `bin` holds scripts.
            pattern::any_matches(USUALLY_GENERATED, &name)
                || folder.ends_with("tmp/cache")
                || folder.ends_with("var/cache")
                || (name == "bin" && workspace.join(folder).with_file_name("obj").is_dir())
        };
        is_generated(path)
            || path.ancestors().find(named_so).is_some_and(|folder| !is_tracked(workspace, folder))
    }
}

/// Whether it is a pattern such as `*.rs`, and not for files that nobody keeps.
fn takes_every_name(path: &Path) -> bool {
    let name = from_os(path.file_name().unwrap_or_default());
    name.starts_with(['*', '?', '[']) && !is_left_over(path)
}

pub fn is_left_over(path: &Path) -> bool {
    pattern::any_matches(LEFT_OVER, &from_os(path.file_name().unwrap_or_default()))
}

fn is_generated(path: &Path) -> bool {
    path.iter().any(|name| pattern::any_matches(GENERATED, &from_os(name)))
}

/// Whether git may track a file below the folder, which is relative to the workspace.
fn is_tracked(workspace: &Path, folder: &Path) -> bool {
    let path = workspace.join(folder);
    let tracks = |repository: Repository| {
        repository.index().is_none_or(|index| {
            index.folders.contains(folder)
                || index.submodules.iter().any(|submodule| folder.starts_with(submodule))
        })
    };
    path.exists() && (path.join(".git").exists() || Repository::at(workspace).is_some_and(tracks))
}
