//! `install.sh` for one user, from a release archive's layout.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn unpack(gate: &Gate, with_binaries: bool) -> PathBuf {
    let archive = gate.home.join("an archive");
    gate.write("an archive/share/man/man1/execgate.1", "");
    gate.command("cp")
        .arg("-R")
        .args(["install.sh", "packaging"].map(|name| Path::new(ROOT).join(name)))
        .arg(&archive)
        .finish()
        .succeeded();
    if with_binaries {
        fs::create_dir(archive.join("bin")).unwrap();
        gate.command("cp").args([EXECGATE, SHIM]).arg(archive.join("bin")).finish().succeeded();
        std::os::unix::fs::symlink("execgate-shim", archive.join("bin/execgate-sh")).unwrap();
    }
    archive.join("install.sh")
}

#[test]
fn it_installs_twice_shows_the_gate_at_work_and_uninstalls_without_loss() {
    let gate = Gate::with_config("# mine\n");
    let (script, prefix) = (unpack(&gate, true), gate.home.join("my prefix"));
    gate.write("my prefix/bin/other", "");
    let install = |options: &[&str]| {
        gate.command(&script)
            .arg("--prefix")
            .arg(&prefix)
            .args(options)
            .finish()
            .succeeded()
            .stdout()
    };
    for _ in 0..2 {
        let said = install(&[]);
        assert!(
            ["hello     ran", "maybe     held", "never     denied"]
                .iter()
                .all(|line| said.contains(line)),
            "{said}"
        );
        assert!(gate.pending().is_empty());
    }
    let shell =
        |text: &str| gate.command(prefix.join("bin/execgate-sh")).args(["-c", text]).finish();
    assert_eq!(shell("echo hi").succeeded().stdout(), "hi\n");
    shell("touch ~/x").exited(HELD);
    let records = gate.log().len();

    install(&["--uninstall"]);
    assert_eq!(
        gate.command("find").arg(".").current_dir(&prefix).finish().stdout(),
        ".\n./bin\n./bin/other\n"
    );
    assert!(gate.daemon_pid().is_none());
    assert_eq!(
        (gate.read(".config/execgate/config.toml").as_str(), gate.log().len()),
        ("# mine\n", records)
    );
    assert!(install(&["--uninstall"]).contains("not installed"));
}

#[test]
fn it_says_what_to_do_without_cargo() {
    let gate = Gate::new();
    for tool in ["dirname", "mktemp", "rm", "id", "uname"] {
        std::os::unix::fs::symlink(which::which(tool).unwrap(), gate.bin.join(tool)).unwrap();
    }
    gate.command(unpack(&gate, false))
        .env("PATH", &gate.bin)
        .finish()
        .exited(1)
        .said("cargo is missing")
        .said("release archive");
}
