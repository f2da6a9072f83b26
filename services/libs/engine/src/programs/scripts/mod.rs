//! Proves that a script in a small language only prints. Whatever is not understood fails the
//! proof.

mod awk;
mod jq;
mod sed;

use super::{Effect, Kind};
use crate::text::has_unknown;

/// What a word of one of these kinds does, and the files that it names for reading and for writing.
#[derive(Default)]
pub struct Script<'s> {
    pub effect: Effect,
    pub reads: Vec<&'s [u8]>,
    pub writes: Vec<&'s [u8]>,
}

pub fn read(kind: Kind, text: &[u8]) -> Script<'_> {
    let effect = match kind {
        _ if has_unknown(text) => Effect::Runs,
        Kind::SedScript => return sed::read(text),
        Kind::AwkScript => awk::effect(text),
        Kind::JqFilter => jq::effect_in_jq(text),
        Kind::YqExpression => jq::effect_in_yq(text),
        _ => Effect::Runs,
    };
    Script {
        effect,
        ..Script::default()
    }
}

/// The runs of letters, digits and underscores in a text, each with the byte before it.
fn identifiers(text: &[u8]) -> impl Iterator<Item = (Option<u8>, &[u8])> {
    let is_name = |byte: &u8| crate::text::is_name_byte(*byte);
    let mut before = None;
    text.chunk_by(move |one, next| is_name(one) == is_name(next))
        .filter_map(move |run| {
            let previous = std::mem::replace(&mut before, run.last().copied());
            run.first().is_some_and(is_name).then_some((previous, run))
        })
}
