//! Embeds the built-in program files. They become JSON without examples, which is several times
//! quicker to read.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

#[path = "src/programs/only_secrets.rs"]
mod only_secrets;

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
    let mut secret_sources = Vec::new();
    let mut secret_names = Vec::new();
    for file in &files {
        let file_name = file
            .file_stem()
            .and_then(|stem| stem.to_str())
            .ok_or("a program's name is not UTF-8")?;
        let mut program: serde_json::Map<String, Value> =
            toml::from_str(&fs::read_to_string(file)?)
                .map_err(|error| format!("{}: {error}", file.display()))?;
        let is_only_secrets = only_secrets::is_only_secrets(&Vec::from_iter(program.keys()));
        let places = program.remove("secrets");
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
        if let Some(places) = places {
            let all = [file_name]
                .into_iter()
                .chain(listed("aliases"))
                .chain(listed("similar"));
            secret_names.extend(all.map(|name| (name.to_owned(), secret_sources.len())));
            secret_sources.push(format!("{:?},\n", places.to_string()));
        }
        if is_only_secrets {
            continue;
        }
        names.extend(listed("aliases").map(|alias| (alias.to_owned(), sources.len())));
        for name in [file_name].into_iter().chain(listed("similar")) {
            names.push((name.to_owned(), sources.len()));
            sources.push(format!(
                "({file_name:?}, {name:?}, {:?}),\n",
                program.to_string()
            ));
        }
    }
    let code = format!(
        "const COUNT: usize = {};\nstatic SOURCES: [(&str, &str, &str); COUNT] = [{}];\n{}\n\
         const SECRET_COUNT: usize = {};\nstatic SECRET_SOURCES: [&str; SECRET_COUNT] = [{}];\n{}",
        sources.len(),
        sources.concat(),
        look_up("position", names)?,
        secret_sources.len(),
        secret_sources.concat(),
        look_up("secrets_position", secret_names)?,
    );
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("programs.rs"),
        code,
    )?)
}

/// The code of a function from a name to its position.
fn look_up(function: &str, mut names: Vec<(String, usize)>) -> Result<String, String> {
    names.sort();
    if let Some([(name, _), _]) = names
        .array_windows()
        .find(|[(one, _), (next, _)]| one == next)
    {
        return Err(format!("two program files have the name `{name}`"));
    }
    let arms: String = names
        .iter()
        .map(|(name, index)| format!("b{name:?} => {index},\n"))
        .collect();
    Ok(format!(
        "fn {function}(name: &[u8]) -> Option<usize> {{ Some(match name {{ {arms} _ => return None }}) }}"
    ))
}
