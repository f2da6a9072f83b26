//! Git: its global options, its read-only subcommands and its `REV:path` operands.

use super::operands::Usage;
use super::options::{Argument, Arguments};
use super::programs::{GIT_GLOBAL_OPTIONS, GIT_READERS, GIT_REVISION_READERS};
use crate::ToolKind;
use crate::facts::Word;
use crate::text::{head, is_unknown, listed, split_once, tail};

/// Where the subcommand is among a git command's words, or the first word that could be it.
pub(crate) fn subcommand_position(words: &[Word]) -> usize {
    let mut arguments = Arguments::new(tail(words, 1), [GIT_GLOBAL_OPTIONS, ""]);
    while let Some(argument) = arguments.next() {
        match argument {
            Argument::Operand(_) => return arguments.position,
            Argument::Option { value: Some(word), .. } if word.splits => return arguments.position,
            Argument::Unlisted(word) if !word.is_literal() => return arguments.position,
            _ => {}
        }
    }
    words.len()
}

pub(super) fn describe(words: &[Word], usage: &mut Usage) {
    let at = subcommand_position(words);
    let globals = tail(head(words, at), 1);
    let subcommand = words.get(at).map_or(b"".as_slice(), |word| &word.text);
    let reader = GIT_READERS.iter().find(|reader| reader.name.as_bytes() == subcommand);
    usage.read_only &= reader.is_some() && globals.iter().all(|word| listed("--no-pager -P", &word.text));
    if reader.is_none() && !listed(GIT_REVISION_READERS, subcommand) {
        return;
    }
    usage.require_session_directory();
    for argument in Arguments::new(globals, [GIT_GLOBAL_OPTIONS, ""]) {
        if let Argument::Option { name: "-C", value: Some(directory), .. } = argument {
            usage.change_directory(&directory);
        }
    }
    let mut arguments = Arguments::new(tail(words, at + 1), reader.map_or(["", ""], |reader| reader.options));
    let mut lists = false;
    while let Some(argument) = arguments.next() {
        lists |= matches!(argument, Argument::Option { name: "--list", .. });
        let Some(operand) = usage.argument(argument, arguments.options_ended) else { continue };
        // Any other operand of `git branch` creates a branch.
        usage.read_only &= subcommand != b"branch" || lists;
        if reader.is_some() || operand.text.iter().copied().any(is_unknown) {
            usage.file(ToolKind::Read, operand);
        }
        if let Some(path) = revision_path(&operand.text) {
            usage.path(ToolKind::Read, path);
            if !path.starts_with(b"./") && !path.starts_with(b"../") {
                usage.path_from_workspace(path);
            }
        }
    }
}

/// The path in `REV:path`, `:path` or `:2:path`. Colons in braces, as in `@{10:00}`, belong to the revision.
fn revision_path(operand: &[u8]) -> Option<&[u8]> {
    let (revision, mut path) = split_once(operand, b':')?;
    if revision.contains(&b'{') && !revision.contains(&b'}') {
        path = split_once(split_once(path, b'}')?.1, b':')?.1;
    }
    match path {
        [b'0'..=b'3', b':', staged @ ..] if revision.is_empty() => Some(staged),
        // `:/text` searches commit messages, or is a path from the top.
        [b'/', from_top @ ..] => Some(from_top),
        _ => Some(path),
    }
}
