//! The files that people keep secrets in.

use super::{Cell, MAX_KEYWORD_BYTES, keyword_of, names};
use crate::text::{last_name, tail};

/// A file of secrets has a name that ends in one of these, or goes on with a dot as `.env.local`
/// does.
const NAMES: &[&str] = &[
    ".env",
    ".envrc",
    ".dev.vars",
    "netrc",
    "pgpass",
    ".my.cnf",
    ".npmrc",
    ".yarnrc",
    ".pypirc",
    ".s3cfg",
    ".boto",
    ".tfvars",
    ".pem",
    ".key",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
    "kubeconfig",
    ".kube/config",
    ".docker/config.json",
];
const PUBLIC_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist", ".pub"];
/// With one of these or none, a file that is named after a secret holds one. `token.rs` does not.
const DATA_EXTENSIONS: &[&str] = &[
    "txt",
    "json",
    "yaml",
    "yml",
    "toml",
    "ini",
    "cfg",
    "conf",
    "properties",
];

fn holds_secrets(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    let is_listed = |listed: &&str| {
        lower.rsplit_once(listed).is_some_and(|(_, rest)| {
            rest.is_empty() || (rest.starts_with('.') && !rest.contains('/'))
        })
    };
    let name = last_name(&lower).trim_start_matches('.');
    let stem = match name.rsplit_once('.') {
        Some((stem, extension)) => DATA_EXTENSIONS.contains(&extension).then_some(stem),
        None => Some(name),
    };
    let is_named_after_one = |stem: &str| {
        let folder = lower.rsplit('/').nth(1).unwrap_or_default();
        folder.trim_start_matches('.') == "secrets"
            || names::ends_as_a_secret(stem)
            || stem.strip_suffix('s').is_some_and(names::ends_as_a_secret)
    };
    !PUBLIC_ENDINGS.iter().any(|ending| lower.ends_with(ending))
        && (NAMES.iter().any(is_listed) || stem.is_some_and(is_named_after_one))
}

/// The word is a path, or `dd`'s `of=PATH`.
pub fn is_named_by(word: &[Cell]) -> bool {
    let end = keyword_of(tail(word, word.len().saturating_sub(MAX_KEYWORD_BYTES)));
    holds_secrets(end.strip_prefix("of=").unwrap_or(&end))
}

pub fn is_one_named_in(text: &str) -> bool {
    text.split(|letter: char| letter.is_ascii_whitespace() || "'\"<>|&;()`=".contains(letter))
        .any(|word| !word.is_empty() && holds_secrets(word))
}
