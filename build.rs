//! Compiles `src/catalog/tools/*.toml`, so that no command pays for parsing it.

#[path = "src/catalog"]
#[allow(dead_code, reason = "the library uses the rest")]
mod catalog {
    pub mod class;
    pub mod compile;
    pub mod entry;
    pub mod format;
}

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

const TOOLS: &str = "src/catalog/tools";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed={TOOLS}");
    match compile_tools() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Writes the tools end to end, and an index, so that each is decoded only when it is first used.
fn compile_tools() -> Result<(), Box<dyn Error>> {
    let files = fs::read_dir(TOOLS)?.map(|file| Ok(file?.path()));
    let mut files = files.collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "toml"));
    files.sort();

    let (mut encoded, mut starts, mut names) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut sources = Vec::new();
    for file in &files {
        let source = catalog::compile::parse(&fs::read_to_string(file)?);
        sources.push(source.map_err(|error| format!("{}: {error}", file.display()))?);
    }
    for (file, source) in files.iter().zip(&sources) {
        let tools = source.compile(&sources);
        for tool in tools.map_err(|error| format!("{}: {error}", file.display()))? {
            for name in &tool.names {
                if names.insert(name.clone(), starts.len()).is_some() {
                    return Err(
                        format!("{}: `{name}` is in another file too", file.display()).into()
                    );
                }
            }
            starts.push(encoded.len());
            encoded.extend(postcard::to_stdvec(&tool)?);
        }
    }

    let (patterns, names): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|(name, _)| name.contains('*'));
    let index = format!(
        "const COUNT: usize = {};\n\
         static STARTS: [usize; COUNT] = {starts:?};\n\
         static NAMES: &[(&str, usize)] = &{names:?};\n\
         static PATTERNS: &[(&str, usize)] = &{patterns:?};\n",
        starts.len()
    );
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("tools.bin"), encoded)?;
    Ok(fs::write(out.join("tools.rs"), index)?)
}
