//! Which files an agent's search tool reads. All behave like `rg --hidden`.

use serde_json::Value;

use crate::{
    Filter, Ignored, PathGlob,
    facts::{Purpose, Traversal},
    input::field,
    limits,
    text::show,
};

pub const GLOB_FIELDS: [&str; 3] = ["glob", "include", "include_pattern"];

pub fn sweep(input: &Value, base: &[u8]) -> Traversal {
    let text = |name: &str| {
        field(input, name)
            .and_then(Value::as_str)
            .filter(|text| !text.trim().is_empty())
    };
    let ignores_nothing =
        field(input, "no_ignore").is_some_and(|value| value != false && !value.is_null());
    let globs: Vec<String> = GLOB_FIELDS
        .into_iter()
        .filter_map(text)
        .flat_map(readings)
        .collect();
    let is_small =
        globs.len() <= limits::FILTERS && globs.iter().all(|glob| glob.len() <= limits::PATH_BYTES);
    // Globs can re-include ignored files, so if they are dropped, ignore nothing.
    let mut filter = Filter::default();
    if is_small {
        if !ignores_nothing {
            filter.ignored = Ignored::Ripgrep;
        }
        if !globs.is_empty() {
            filter.base = show(base);
        }
        filter.globs = globs
            .into_iter()
            .map(|glob| PathGlob {
                glob,
                ignore_case: false,
            })
            .collect();
        filter.types.extend(
            text("type")
                .filter(|name| name.len() <= limits::PATH_BYTES)
                .map(str::to_owned),
        );
    }
    Traversal::new(Purpose::Prints, filter)
}

/// Globs that cover every reading of the field. Only Claude Code splits it at blanks and commas.
fn readings(field: &str) -> Vec<String> {
    let pieces = field.split_whitespace().flat_map(|piece| {
        let has_braces = piece.contains('{') && piece.contains('}');
        piece
            .split(move |character| character == ',' && !has_braces)
            .filter(|piece| !piece.is_empty())
    });
    let mut globs: Vec<&str> = pieces.take(limits::FILTERS + 1).collect();
    // To an agent that does not split it, this glob matches nothing, or nearly everything if it
    // starts with `!`.
    if globs.len() > 1 && field.starts_with('!') && globs.iter().any(|glob| !glob.starts_with('!'))
    {
        globs.retain(|glob| !glob.starts_with('!'));
        globs.push("*");
    }
    globs.into_iter().filter_map(from_any_folder).collect()
}

/// Agents differ on the folder that a glob with a slash starts in.
fn from_any_folder(glob: &str) -> Option<String> {
    let has_folder =
        |glob: &str| glob.trim_end_matches('/').contains('/') && !glob.starts_with("**/");
    match glob.strip_prefix('!') {
        Some(excluded) => (!has_folder(excluded)).then(|| glob.to_owned()),
        None if glob.starts_with('/') || glob.contains("..") => {
            glob.rsplit('/').next().map(str::to_owned)
        }
        None if has_folder(glob) => Some(format!("**/{}", glob.trim_start_matches("./"))),
        None => Some(glob.to_owned()),
    }
}
