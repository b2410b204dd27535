use execgate::catalog::Class::{Code, Danger, Escape, Read, Work};

use crate::Project;

#[test]
fn every_discarding_form_is_danger() {
    Project::new().expect(
        Danger,
        "
        git checkout HEAD~1 src
        git checkout :/
        git checkout $(git diff --name-only)
        git -C src checkout main.rs
        git restore --staged --work .
        git read-tree -u --reset HEAD
        git reflog expire --expire=now --all
        git gc --prune=now
        git branch -C old new
        git worktree remove -f other
        git submodule foreach git reset --hard
        git bisect run rm -rf src
        git push -fu origin topic
        git config --rename-section color.x core
    ",
    );
}

#[test]
fn flags_before_the_subcommand_are_not_the_subcommands() {
    Project::new().expect(
        Read,
        "git -C src branch --show-current \n git rev-parse --git-dir \n git log -c -p",
    );
}

#[test]
fn an_allow_rule_must_spell_out_the_dangerous_words() {
    assert_eq!(Project::new().worst("git reset -q --hard HEAD").dangerous_words, [0, 1, 3]);
}

#[test]
fn a_commit_that_runs_hooks_is_code() {
    let project = Project::new();
    project.expect(Work, "git commit -m a");
    project.git(&["config", "core.hooksPath", ".husky"]);
    project.write(".husky/pre-commit", "npm test\n");
    let part = project.worst("git commit -m a");
    assert_eq!((part.class, part.traits.writes_git), (Code, true));
    assert_eq!(part.scripts, [project.workspace.join(".husky/pre-commit")]);
    project.expect(Work, "git add .");
    project.expect(Read, "git status");
}

#[test]
fn a_setting_that_runs_a_program_makes_reading_code() {
    let project = Project::new();
    project.git(&["config", "filter.lfs.clean", "git-lfs clean -- %f"]);
    project.git(&["config", "core.fsmonitor", "true"]);
    project.expect(Read, "git status");
    project.git(&["config", "diff.pdf.textconv", "./to-text"]);
    project.expect(Code, "git diff");
}

#[test]
fn another_repository_is_not_trusted() {
    let project = Project::new();
    project.git(&["init", "-q", "vendor/lib"]);
    project.write("fixture/HEAD", "ref: refs/heads/main\n");
    project.expect(Read, "cd src && git status");
    project.expect(Code, "git -C vendor/lib status \n cd fixture && git log \n git --git-dir=/tmp/a log \n git -C ~ status");
    project.expect(Escape, "git -C ~/other commit -m a");
}

#[test]
fn an_alias_is_judged_by_what_it_stands_for() {
    let project = Project::new();
    project.write("../.gitconfig", "[alias]\n\tundo = reset --hard\n\ttidy = \"!git clean -fd\"\n");
    project.expect(Danger, "git undo \n git tidy");
}

#[test]
fn a_repository_that_git_would_enter_as_a_submodule_is_not_trusted() {
    for version in ["2", "4"] {
        let project = Project::new();
        project.git(&["update-index", "--index-version", version]);
        project.git(&["init", "-q", "src/inner"]);
        project.git(&[
            "-C",
            "src/inner",
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@example.com",
            "commit",
            "-qm.",
            "--allow-empty",
        ]);
        project.expect(Read, "git status");
        project.expect(Work, "git add README.md");
        project.expect(Code, "git add -A \n git add src");
        project.git(&["add", "--no-warn-embedded-repo", "src"]);
        project.expect(Code, "git status \n git diff");
        project.expect(Read, "git log");
        std::fs::create_dir(project.workspace.join(".git/modules")).unwrap();
        project.git(&["init", "-q", "--separate-git-dir=.git/modules/inner", "src/inner"]);
        project.expect(Read, "git status");
    }
}

#[test]
fn a_branch_may_be_named_like_a_file() {
    let project = Project::new();
    project.expect(Danger, "git checkout bump/next.js");
    project.write(".git/packed-refs", "1234 refs/remotes/origin/bump/next.js\n");
    project.expect(Work, "git checkout bump/next.js");
}
