//! jq and yq. Only a few functions reach beyond the input, so a search for their names is enough,
//! in strings too.

use super::identifiers;
use crate::{programs::Effect, text::listed};

pub fn effect_in_jq(filter: &[u8]) -> Effect {
    effect(
        filter,
        |name| listed("env ENV", name),
        |name| listed("import include modulemeta get_search_list", name),
    )
}

/// yq's lexer needs no space between two words, so any name that holds one of its functions counts.
pub fn effect_in_yq(expression: &[u8]) -> Effect {
    let holds = |name: &[u8], parts: &[&str]| {
        parts
            .iter()
            .any(|part| crate::text::contains(name, part.as_bytes()))
    };
    let reaches_out = |name: &[u8]| holds(name, &["load", "eval", "system", "import", "include"]);
    effect(expression, |name| holds(name, &["env", "ENV"]), reaches_out)
}

fn effect(
    text: &[u8],
    prints_environment: impl Fn(&[u8]) -> bool,
    reaches_out: impl Fn(&[u8]) -> bool,
) -> Effect {
    // `.name` is a field, but in `..name` and `1.name` the name is a function.
    let has_odd_dot = text
        .windows(2)
        .any(|pair| matches!(pair, [b'.' | b'0'..=b'9', b'.']));
    let called = identifiers(text).filter(|(before, _)| *before != Some(b'.') || has_odd_dot);
    let effects = called.map(|(_, name)| match name {
        _ if prints_environment(name) => Effect::PrintsCredential,
        _ if reaches_out(name) => Effect::Runs,
        _ => Effect::Reads,
    });
    effects.max().unwrap_or(Effect::Reads)
}
