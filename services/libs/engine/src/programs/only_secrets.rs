//! The build script shares this file.

/// Whether a file with these keys says nothing but where secrets go. Rules then ignore it.
pub fn is_only_secrets(keys: &[&String]) -> bool {
    let is_allowed = |key: &str| ["secrets", "aliases", "similar", "examples"].contains(&key);
    keys.iter().any(|key| *key == "secrets") && keys.iter().all(|key| is_allowed(key))
}
