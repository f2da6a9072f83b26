//! awk. Telling a regex from a division takes a whole parser, so strings and regexes count as code
//! here too.

use super::identifiers;
use crate::{
    programs::Effect,
    text::{contains, head, listed, tail},
};

/// Names that reach beyond the input. `ARGV` picks files, and `SYMTAB` reaches any variable.
const UNSAFE_NAMES: &str = "system getline ARGV ARGC SYMTAB PROCINFO extension";

pub fn effect(script: &[u8]) -> Effect {
    // A number may touch the name after it, as in `1system("x")`.
    let names = || identifiers(script).map(|(_, name)| name);
    let ends_in = |name: &[u8], word: &[u8]| {
        name == word || (name.first().is_some_and(u8::is_ascii_digit) && name.ends_with(word))
    };
    let has = |table: &str| {
        names().any(|name| {
            listed(table, name) || table.split(' ').any(|word| ends_in(name, word.as_bytes()))
        })
    };
    if has("ENVIRON") {
        return Effect::PrintsCredential;
    }
    // `@` is gawk's `@include`, `@load` and call by name.
    let may_run = has(UNSAFE_NAMES)
        || script.contains(&b'@')
        || contains(script, b"\\\n")
        || may_redirect(script);
    if may_run { Effect::Runs } else { Effect::Reads }
}

/// Whether a `print` or `printf` could be followed by `>` or `|`. Without `getline`, nothing else
/// can redirect.
fn may_redirect(script: &[u8]) -> bool {
    let Some(first) = memchr::memmem::find(script, b"print") else {
        return false;
    };
    let rest = tail(script, first);
    // A slash or a comment can hide a quote, after which strings cannot be told from code.
    if script.iter().any(|byte| matches!(byte, b'/' | b'#')) && !are_quotes_plain(script) {
        return rest.iter().any(|byte| matches!(byte, b'>' | b'|'));
    }
    let mut in_string = false;
    let mut escaped = false;
    let mut in_print = false;
    let mut sure = true;
    for (at, &byte) in script.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'p' if tail(script, at).starts_with(b"print") => {
                (in_print, sure) = (true, sure || !in_print)
            }
            // The end of the statement may be inside a regex or a comment.
            b'/' | b'#' => sure = false,
            b';' | b'}' if sure => in_print = false,
            b'|' if in_print
                && (head(script, at).ends_with(b"|") || tail(script, at + 1).starts_with(b"|")) => {
            }
            b'>' | b'|' if in_print => return true,
            _ => {}
        }
    }
    false
}

/// True if no quote can be inside a regex or comment: none follows a `/` or `#` that is outside a
/// string. A leading regex without quotes, brackets or backslashes is skipped.
fn are_quotes_plain(script: &[u8]) -> bool {
    let opening = script.strip_prefix(b"/").and_then(|rest| {
        let length = rest
            .iter()
            .position(|byte| matches!(byte, b'/' | b'"' | b'[' | b'\\'))?;
        tail(rest, length).strip_prefix(b"/")
    });
    let mut in_string = false;
    let mut escaped = false;
    let mut after_slash = false;
    for &byte in opening.unwrap_or(script) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' if after_slash => return false,
            b'"' => in_string = !in_string,
            b'/' | b'#' if !in_string => after_slash = true,
            _ => {}
        }
    }
    true
}
