//! The class that the catalogue gives to commands, in a real project. Nothing here is run.

mod code;
mod git;
mod losses;
mod operator;
mod paths;
mod project;

use std::fs;

use execgate::catalog::Class;

use project::Project;

#[test]
fn shipped_examples_have_their_class() {
    let project = Project::new();
    let (mut checked, mut wrong) = (0, Vec::new());
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/catalog/tools")).unwrap() {
        let tools: toml::Table = fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        for (class, commands) in
            tools.values().filter_map(|tool| tool.get("examples")?.as_table()).flatten()
        {
            let class: Class = toml::Value::from(class.as_str()).try_into().unwrap();
            for command in commands.as_array().unwrap() {
                wrong.extend(project.mismatch(class, command.as_str().unwrap()));
                checked += 1;
            }
        }
    }
    assert!(checked > 300);
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
