use execgate::catalog::Catalog;
use execgate::catalog::Class::{Code, Danger, Escape, Read, Work};

use crate::Project;

#[test]
fn the_manuals_example_works() {
    let manual = include_str!("../../docs/catalogue.md");
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let mut project = Project::new();
    project.catalog.add_tools(&format!("\u{feff}{}", example.replace('\n', "\r\n"))).unwrap();
    project.expect(Read, "acme version \n acme --help");
    project.expect(
        Work,
        "acme --profile dev status \n acmectl describe-app a \n acme logs dump -o logs.txt",
    );
    project.expect(Escape, "acme deploy \n acme status --unheard-of");
    project.expect(
        Danger,
        "acmectl destroy \n acme logs export -o ~/.bashrc \n acme logs export --pur",
    );
}

#[test]
fn an_operators_entry_replaces_the_shipped_one() {
    let mut project = Project::new();
    project.catalog.add_tools("[ls]\nclass = 'code'").unwrap();
    project.expect(Code, "ls");
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (mistake, cause) in [
        ("[b]\nclas = 'read'", "clas"),
        ("[b]\noperands = 'raed'", "raed"),
        ("[b]\nflags = 'verbose'", "verbose"),
        ("[b]\nlike = 'c'", "no entry `c`"),
        ("[b]\nlike = 'b'", "leads back"),
    ] {
        let error =
            Catalog::default().add_tools(&format!("[a]\n\n{mistake}")).unwrap_err().to_string();
        assert!(
            error.contains(cause) && (error.contains("line 3") || error.contains("line 4")),
            "{error}"
        );
    }
}
