//! The `~` in an argument shaped like an assignment, as in `make OUT=~/opt`. Bash expands it; zsh
//! and `sh` do not.

use crate::text::{QUOTE, TEXT, assigned_name, contains, head, tail, without_quotes};

/// Replaces each such `~`: with `home` if the shells' difference is harmless, else with unknown
/// text.
pub fn expand_in_value(raw: &[u8], home: Option<&str>) -> Option<Vec<u8>> {
    assigned_name(raw).filter(|_| raw.contains(&b'~'))?;
    let value = memchr::memchr(b'=', raw)? + 1;
    // With `..`, a literal `~` and the expanded home can leave the workspace at different depths.
    // Braces disable the expansion.
    let unquoted = without_quotes(raw);
    let home = home.filter(|_| !contains(&unquoted, b"..") && !raw.contains(&b'{'));
    let mut expanded = head(raw, value).to_vec();
    let mut quoted = false;
    let mut at_start = true;
    let mut in_user_name = false;
    for (at, &byte) in raw.iter().enumerate().skip(value) {
        in_user_name &= byte.is_ascii_alphanumeric() || b"+-_.".contains(&byte);
        if byte == b'~' && at_start {
            match home.filter(|_| matches!(tail(raw, at + 1).first(), None | Some(b'/' | b':'))) {
                Some(home) => expanded.extend([&[QUOTE], home.as_bytes(), &[QUOTE]].concat()),
                None => {
                    expanded.push(TEXT);
                    in_user_name = true;
                }
            }
        } else if !in_user_name {
            expanded.push(byte);
        }
        quoted ^= byte == QUOTE;
        at_start = byte == b':' && !quoted;
    }
    (expanded != raw).then_some(expanded)
}
