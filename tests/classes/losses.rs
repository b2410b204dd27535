use execgate::catalog::Class::{Code, Danger, Work};

use crate::Project;

#[test]
fn emptying_a_file_is_danger() {
    Project::new().expect(
        Danger,
        r"
        > src/main.rs
        > src/main.rs; ls
        : > src/main.rs
        echo > ~/notes.txt
        cat /dev/null > src/main.rs
        cp /dev/null src/main.rs
        ln -sf /dev/null src/main.rs
        dd if=/dev/zero of=src/main.rs count=1
        truncate -s 0 src/*.rs
        find . -type f -exec truncate -s0 {} +
        sed -i d src/main.rs
        sort README.md > README.md
        sort < README.md > ./README.md
        cat README.md | grep -v a > README.md
        git show HEAD:README.md > README.md
    ",
    );
}

#[test]
fn rewriting_a_file_or_emptying_a_log_is_work() {
    let project = Project::new();
    project.write("app.log", "text");
    project.write("App/obj/a.json", "text");
    project.expect(
        Work,
        r"
        : > app.log
        : > new.txt
        : >> README.md
        echo text > README.md
        sort src/main.rs > README.md
        sed -i 1d README.md
        rm -rf App/bin App/obj tmp/cache .ipynb_checkpoints
        cat README.md > /tmp/a; sort /tmp/a > README.md
    ",
    );
    project.expect(Danger, "rm -rf bin \n rm -rf src/cache \n pgbackrest stanza-delete");
}

#[test]
fn inline_code_is_judged_by_what_it_visibly_deletes() {
    let project = Project::new();
    project.expect(
        Danger,
        r#"
        python3 -c "import shutil; shutil.rmtree('src')"
        python3 -c "from shutil import rmtree as r; r('src')"
        python3 -c "[p.unlink() for p in Path().rglob('*.rs')]"
        python3 -c "sqlite3.connect('a.db').execute('DROP TABLE users')"
        node -e "fs.rmSync('src', {recursive: true})"
        ruby -e 'FileUtils.rm_rf "src"'
        php -r 'array_map("unlink", glob("src/*"));'
        Rscript -e 'unlink("src", recursive=TRUE)'
        julia -e 'rm("src", recursive=true)'
        lua -e 'os.execute("rm -rf src")'
    "#,
    );
    project.expect(
        Code,
        r#"
        python3 -c "import shutil; shutil.rmtree('build')"
        python3 -c "d = tempfile.mkdtemp(); shutil.rmtree(d)"
        python3 -c "sqlite3.connect(':memory:').execute('DROP TABLE t')"
        python3 -c "print(s.replace('DROP TABLE t', ''), glob.glob('*'))"
        Rscript -e 'rm(x); list.files(recursive=TRUE)'
    "#,
    );
}

#[test]
fn credentials_of_other_languages_are_secrets() {
    Project::new().expect(
        Danger,
        "
        cat ~/.kaggle/kaggle.json
        cat ~/.nuget/NuGet/NuGet.Config
        cat ~/.dbt/profiles.yml
        cat android/key.properties
        cat terraform.tfstate.backup
        cat wp-config.php
    ",
    );
}

#[test]
fn builds_that_lock_the_home_are_not_confined() {
    let project = Project::new();
    for (text, needs_host) in [
        ("./gradlew test", true),
        ("sbt test", true),
        ("bazel test //...", true),
        ("flutter test", true),
        ("mvn test", false),
        ("ant test", false),
    ] {
        let part = project.worst(text);
        assert_eq!((part.class, part.traits.needs_host), (Code, needs_host), "{text}");
    }
}
