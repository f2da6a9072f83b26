//! What secrets are called, and what they look like.

use super::SESSION_TOKEN_PREFIX;

/// A part of a name that ends in one of these, as `PGPASSWORD` and `authToken` do, names a secret.
const ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "credentials",
    "authorization",
];
/// These count only as a whole part: `DB_PASS`, but not `bypass`.
const WORDS: &[&str] = &[
    "pass",
    "sshpass",
    "pwd",
    "auth",
    "bearer",
    "cookie",
    "sig",
    "signature",
    "jwt",
];
/// Prefixes of `pass`, as in `storepass`.
const KINDS_OF_PASS: &[&str] = &[
    "store", "key", "require", "db", "pg", "root", "admin", "user", "smtp",
];
/// A flag that begins with one of these is a switch, so the next word is not its value.
const SWITCHES: &[&str] = &[
    "--no-",
    "--ask-",
    "--show-",
    "--use-",
    "--with-",
    "--skip-",
    "--enable-",
    "--disable-",
];
/// Prefixes that make a `key` secret.
const KINDS_OF_KEY: &[&str] = &[
    "api",
    "access",
    "account",
    "app",
    "application",
    "client",
    "encryption",
    "functions",
    "license",
    "master",
    "private",
    "signing",
    "subscription",
];
/// A name that ends in one of these says where a secret is, or what fetches it.
const ABOUT_A_SECRET: &[&str] = &[
    "file", "path", "dir", "url", "uri", "endpoint", "host", "sock", "name", "user", "id", "type",
    "mode", "method", "stdin", "helper", "command", "cmd", "program", "process", "provider",
];

/// Whatever follows one of these is a token.
const PREFIXES: &[&str] = &[
    SESSION_TOKEN_PREFIX,
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "whsec_",
    "xoxa-",
    "xoxb-",
    "xoxp-",
    "xoxr-",
    "xoxs-",
    "xapp-",
    "AKIA",
    "AIza",
    "ya29.",
    "dckr_pat_",
    "hvs.",
    "eyJ",
    "hooks.slack.com/services/",
];
/// Ordinary names start this way too, so the rest must look random.
const COMMON_PREFIXES: &[&str] = &["sk-", "npm_", "pypi-", "hf_", "ASIA"];

/// Each prefix, and whether it is in `COMMON_PREFIXES`.
pub fn token_prefixes() -> impl Iterator<Item = (&'static str, bool)> {
    PREFIXES
        .iter()
        .map(|prefix| (*prefix, false))
        .chain(COMMON_PREFIXES.iter().map(|prefix| (*prefix, true)))
}

/// Every name of a secret holds one of these.
pub fn stems() -> impl Iterator<Item = &'static str> {
    ENDINGS
        .iter()
        .chain(WORDS)
        .copied()
        .chain(["key", "_pat", "_pw"])
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// For a name that is joined to its value, such as `SECRET_KEY_BASE`.
pub fn names_a_secret(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let parts = || lower.split(['_', '-', '.']);
    let is_about_one = parts()
        .next_back()
        .is_some_and(|last| ABOUT_A_SECRET.contains(&last));
    !is_about_one
        && !matches!(name, "PWD")
        && (parts().any(is_secret_part) || is_secret_key(name, &lower))
}

/// Stricter than `names_a_secret`, for a name whose value would be the next word.
pub fn ends_as_a_secret(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let last = lower.rsplit(['_', '-', '.']).next().unwrap_or_default();
    !SWITCHES.iter().any(|start| lower.starts_with(start))
        && (is_secret_part(last) || is_secret_key(name, &lower))
}

/// For a flag such as `--password-stdin`.
pub fn says_where_a_secret_is_read(flag: &str) -> bool {
    flag == "--with-token"
        || ["-stdin", "-from-stdin", "-fd", "-file"]
            .iter()
            .any(|ending| flag.strip_suffix(ending).is_some_and(ends_as_a_secret))
}

fn is_secret_part(part: &str) -> bool {
    let part = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
    WORDS.contains(&part)
        || part
            .strip_suffix("pass")
            .is_some_and(|kind| KINDS_OF_PASS.contains(&kind))
        || ENDINGS.iter().any(|ending| part.ends_with(ending))
}

fn is_secret_key(name: &str, lower: &str) -> bool {
    let kind = lower
        .strip_suffix("key")
        .map(|kind| kind.trim_end_matches(['_', '-', '.']));
    name == "KEY"
        || name.ends_with("_KEY")
        || name.ends_with("_PAT")
        || lower.ends_with("_pw")
        || kind.is_some_and(|kind| {
            KINDS_OF_KEY
                .iter()
                .chain(&["secret", "auth"])
                .any(|known| kind.ends_with(known))
        })
}
