//! Which files in a folder a command reads, given its options. In doubt, assume more.

use super::revisions::excluded_path;
use crate::{
    Filter, Ignored, NameFilter, PathGlob,
    facts::Word,
    limits,
    programs::{Invocation, Kind, Reading},
    text::{NUMBER, STAR, has_arbitrary, has_unknown, show, without_final_slashes},
};

pub fn filter(invocation: &Invocation, reading: Reading, words: &[Word]) -> Filter {
    let skips = reading.skips();
    let mut filter = Filter {
        skips_hidden: skips.hidden,
        ignored: skips.ignored,
        follows_links: invocation.program.follows_links,
        ..Filter::default()
    };
    let mut is_sure = true;
    for given in &invocation.options {
        is_sure &= given.understood;
        for option in invocation.meanings(given) {
            filter.skips_hidden &= !option.hidden;
            filter.follows_links |= option.follows_links;
            if option.no_ignore {
                filter.ignored = Ignored::None;
            }
            is_sure &= !option.unfiltered;
        }
        if let Some(kind) = reading
            .value_kind(invocation, given)
            .filter(|kind| kind.is_filter())
        {
            // GNU tar applies `--exclude` only to the operands after it.
            let is_late = kind == Kind::Omit
                && invocation
                    .operands
                    .first()
                    .is_some_and(|first| first.at < given.at)
                && invocation.program.syntax == crate::programs::Syntax::Tar;
            is_sure &= is_late || add(&mut filter, kind, given.value_in(words).unwrap_or_default());
        }
    }
    let may_be_ugrep = invocation.form().repeated_kind() == Some(Kind::MaybeSearch);
    filter.negations_win = may_be_ugrep
        && filter
            .names
            .iter()
            .any(|name| !matches!(name, NameFilter::Include(_)));
    if invocation.program.repository {
        let patterns = reading.first_kinds().len();
        let operands = invocation
            .operands
            .iter()
            .skip(patterns)
            .filter_map(|operand| words.get(operand.at));
        // Git's `*` crosses folders, so `:!*.pem` leaves out such a name at any depth.
        let anywhere = |glob: &&[u8]| glob.starts_with(b"*") && !glob.contains(&b'/');
        for glob in operands
            .filter_map(|word| excluded_path(&word.text))
            .filter(anywhere)
        {
            is_sure &= add(&mut filter, Kind::Exclude, glob);
        }
    }
    // An unquoted variable may hold any option.
    is_sure &= !words
        .iter()
        .any(|word| word.splits && has_arbitrary(&word.text) && !word.is_found_path());
    if is_sure {
        filter
    } else {
        Filter {
            follows_links: filter.follows_links,
            ..Filter::default()
        }
    }
}

/// Adds one option's filter, unless that could leave out a file that the program reads. Returns
/// false if the option may undo the other filters, so that none of them can be trusted.
fn add(filter: &mut Filter, kind: Kind, value: &[u8]) -> bool {
    if filter.names.len() + filter.globs.len() + filter.types.len() >= limits::FILTERS
        || value.len() > limits::PATH_BYTES
        || has_arbitrary(value)
    {
        return false;
    }
    // The shell may expand an unquoted glob to only some of the names that it matches.
    let is_whole = !has_unknown(value);
    let glob = show(&Vec::from_iter(
        value
            .iter()
            .map(|&byte| if byte == NUMBER { STAR } else { byte }),
    ));
    // ugrep gives these a meaning that GNU grep does not.
    let is_plain = |glob: &str| {
        !glob.contains(['/', '{', '\\']) && !glob.starts_with(['!', '^']) && !glob.contains("[:")
    };
    let name = show(without_final_slashes(value));
    match kind {
        Kind::Include => filter.names.push(NameFilter::Include(if is_plain(&glob) {
            glob
        } else {
            "*".to_owned()
        })),
        Kind::Exclude | Kind::ExcludeDir | Kind::Omit if glob.starts_with(['!', '^', '+']) => {
            return false;
        }
        Kind::Exclude if is_whole && is_plain(&glob) => {
            filter.names.push(NameFilter::Exclude(glob))
        }
        // If grep's first filter is an exclusion, it takes in every file that no filter matches.
        Kind::Exclude => filter.names.push(NameFilter::Exclude(String::new())),
        Kind::ExcludeDir if is_whole && is_plain(&name) => {
            filter.names.push(NameFilter::ExcludeFolder(name))
        }
        Kind::Omit if is_whole && is_plain(&glob) => filter.names.push(NameFilter::Omit(glob)),
        Kind::Glob | Kind::Iglob if is_whole || !glob.starts_with('!') => {
            filter.globs.push(PathGlob {
                glob,
                ignore_case: kind == Kind::Iglob,
            });
            // ripgrep applies every `--iglob` after every `--glob`.
            filter.globs.sort_by_key(|glob| glob.ignore_case);
        }
        Kind::Type => filter.types.push(glob),
        _ => {}
    }
    true
}
