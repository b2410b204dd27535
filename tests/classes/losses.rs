use execgate::catalog::Class::{Code, Danger, Read, Work};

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
        git show HEAD:README.md | tee README.md
        git archive HEAD | tar x
        git archive HEAD src | tar -xf - -C .
        tee README.md < /dev/null
        true | tee README.md
        cat /dev/null | tee README.md
        echo | sponge README.md
        cat > README.md < /dev/null
        head -c 100 /dev/urandom > README.md
        head -n 0 src/main.rs > README.md
        exec 3> README.md
        sort -o README.md /dev/null
        uniq /dev/null README.md
        sed -n -i s/a/b/ README.md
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
        sed -n -i 1,5p README.md
        sort README.md | sponge README.md
        echo | tee -a README.md
        git show HEAD:README.md | tee /tmp/old.md
        head -c 32 /dev/urandom > new.bin
        cat /dev/null src/main.rs > README.md
        sort -o README.md README.md
        touch README.md < /dev/null
        rm -rf App/bin App/obj tmp/cache .ipynb_checkpoints
        cat README.md > /tmp/a; sort /tmp/a > README.md
    ",
    );
    project.expect(Code, "git archive HEAD | tar -x -C /tmp/copy");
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
        python3 -c "open('README.md', 'w').close()"
        python3 -c "Path('README.md').write_text('')"
        node -e "fs.writeFileSync('README.md', '')"
        ruby -e 'File.write("README.md", "")'
    "#,
    );
    project.expect(
        Code,
        r#"
        python3 -c "import shutil; shutil.rmtree('build')"
        python3 -c "d = tempfile.mkdtemp(); shutil.rmtree(d)"
        python3 -c "sqlite3.connect(':memory:').execute('DROP TABLE t')"
        python3 -c "print(s.replace('DROP TABLE t', ''), glob.glob('*'))"
        python3 -c "open('README.md', 'w').write(text); open('new.txt', 'w').close()"
        python3 -c "f = open('README.md', 'w'); json.dump(d, open('README.md', 'w'))"
        node -e "fs.writeFileSync('README.md', '' + text)"
        Rscript -e 'rm(x); list.files(recursive=TRUE)'
    "#,
    );
}

#[test]
fn shell_text_in_an_unknown_flag_is_judged() {
    let project = Project::new();
    project.expect(
        Danger,
        "
        cargo watch -s 'rm -rf src'
        gdb -batch -ex 'shell git reset --hard'
        acme --exec='rm -rf ~/notes'
    ",
    );
    project
        .expect(Code, "cargo watch -s 'cargo test' \n gdb -ex 'break main' -ex 'delete 1' ./app");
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
fn a_hidden_path_in_the_home_that_is_named_for_credentials_is_a_secret() {
    let project = Project::new();
    project.expect(
        Danger,
        "
        cat ~/.acme/auth.json
        cat ~/.config/acme/api-key
        cat ~/.local/share/acme/oauth_tokens.db
        cat ~/.acme/wallets/main
        cat ~/.acme_history
    ",
    );
    project.expect(
        Read,
        "
        cat ~/.config/acme/keybindings.json
        cat ~/.config/nvim/keys.lua
        cat ~/.cargo/registry/src/index/auth-1.0/Cargo.toml
        cat ~/notes/auth.txt
        cat ~/.claude/projects/-work-auth/result.txt
        cat locales/auth.json
    ",
    );
}

#[test]
fn settings_are_a_secret_while_they_hold_a_token() {
    let project = Project::new();
    for (file, plain, secret) in [
        ("../.zshrc", "export API_KEY=$(pass show acme)", "export API_KEY=\"abcd1234efgh\""),
        ("../.condarc", "channels: [https://acme.test/c]", "channels: [https://me:pw1@acme.test]"),
        ("../.config/acme/a.toml", "password = \"required\"", "\u{feff}token = 'abcd1234'\r\n"),
        ("auth.json", r#"{"password": "Password"}"#, r#"{"password": "hunter22"}"#),
        (".npmrc", "//acme.test/:_authToken=${TOKEN}", "//acme.test/:_authToken=abcd1234"),
        (".git/config", "[a]\nurl = ssh://git@acme.test", "[a]\nurl = https://me:pw1@acme.test"),
    ] {
        project.write(file, plain);
        project.expect(Read, &format!("cat {file}"));
        project.write(file, secret);
        project.expect(Danger, &format!("cat {file} \n head -5 < {file}"));
    }
    project.write("src/example.json", r#"{"password": "hunter22"}"#);
    project.expect(Read, "cat src/example.json \n ls -l ~/.zshrc");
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
