//! Embeds the built-in program files. They become JSON without examples, which is several times
//! quicker to read.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=programs");
    let mut files = fs::read_dir("programs")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "toml")
    });
    files.sort();
    let mut sources = Vec::new();
    let mut names = Vec::new();
    for file in &files {
        let file_name = file
            .file_stem()
            .and_then(|stem| stem.to_str())
            .ok_or("a program's name is not UTF-8")?;
        let mut program: serde_json::Map<String, Value> =
            toml::from_str(&fs::read_to_string(file)?)
                .map_err(|error| format!("{}: {error}", file.display()))?;
        program.remove("examples");
        let program = Value::Object(program);
        let listed = |key| {
            program
                .get(key)
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
        };
        names.extend(listed("aliases").map(|alias| (alias.to_owned(), sources.len())));
        for name in [file_name].into_iter().chain(listed("similar")) {
            names.push((name.to_owned(), sources.len()));
            sources.push(format!(
                "({file_name:?}, {name:?}, {:?}),\n",
                program.to_string()
            ));
        }
    }
    names.sort();
    if let Some([(name, _), _]) = names
        .array_windows()
        .find(|[(one, _), (next, _)]| one == next)
    {
        return Err(format!("two program files have the name `{name}`").into());
    }
    let arms: String = names
        .iter()
        .map(|(name, index)| format!("b{name:?} => {index},\n"))
        .collect();
    let code = format!(
        "const COUNT: usize = {};\nstatic SOURCES: [(&str, &str, &str); COUNT] = [{}];\n\
         fn position(name: &[u8]) -> Option<usize> {{ Some(match name {{ {arms} _ => return None }}) }}",
        sources.len(),
        sources.concat()
    );
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("programs.rs"),
        code,
    )?)
}
