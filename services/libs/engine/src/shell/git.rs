//! Git: its global options, its read-only subcommands and its `REV:path` operands.

use std::mem;

use super::git_tables::{GIT_GLOBAL_OPTIONS, GIT_LIST_FILTERS, GIT_LISTERS, GIT_READERS, GIT_REVISION_READERS};
use super::operands::Usage;
use super::options::{Argument, Arguments};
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
    let mut possible = GIT_READERS.iter().filter(|reader| reader.name.as_bytes().first() == subcommand.first());
    let reader = possible.find(|reader| {
        let mut given = tail(words, at).iter();
        reader.words().all(|name| given.next().is_some_and(|word| word.text == name))
    });
    usage.read_only &= reader.is_some() && globals.iter().all(|word| listed("--no-pager -P", &word.text));
    if reader.is_none() && !GIT_REVISION_READERS.contains(&subcommand) {
        return;
    }
    usage.require_session_directory();
    for argument in Arguments::new(globals, [GIT_GLOBAL_OPTIONS, ""]) {
        if let Argument::Option { name: "-C", value: Some(directory), .. } = argument {
            usage.change_directory(&directory);
        }
    }
    let rest = tail(words, at + reader.map_or(1, |reader| reader.words().count()));
    let mut arguments = Arguments::new(rest, reader.map_or(["", ""], |reader| reader.options));
    let lists_names = GIT_LISTERS.contains(&subcommand);
    let (mut takes_operands, mut after_filter) = (!lists_names, false);
    while let Some(argument) = arguments.next() {
        let is_filter_value = mem::take(&mut after_filter);
        if let Argument::Option { name, value, .. } = &argument {
            takes_operands |= matches!(*name, "--list" | "-l");
            after_filter = value.is_none() && listed(GIT_LIST_FILTERS, name.as_bytes());
            if let Some(value) = value {
                option_value(name, value, usage);
            }
        }
        let Some(operand) = usage.argument(argument, arguments.options_ended) else { continue };
        usage.read_only &= takes_operands || (is_filter_value && !operand.splits);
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
    if lists_names {
        usage.forget_files();
    }
}

fn option_value(name: &str, value: &Word, usage: &mut Usage) {
    // Git has several option parsers. In `log -iS --output=x` none takes the last word as the value of `-S`.
    usage.read_only &= !value.text.starts_with(b"--");
    // `log -L 1,5:file` and `-L :function:file`. Either part may hold a colon.
    if name == "-L" {
        for at in memchr::memchr_iter(b':', &value.text) {
            usage.path(ToolKind::Read, tail(&value.text, at + 1));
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
