//! How the rules that are matched by meaning are indexed, and how a command finds those that could
//! match it.

use smallvec::SmallVec;

use crate::{
    facts::{Command, texts},
    index::{KeySpace, PrefixIndex, Visit},
    limits,
    path::{Anchors, join, normalise},
    programs::Syntax,
    text::{BREAK, HOME, base_name, has_unknown, without_final_slashes},
};

/// The part of a word that every spelling of the same file shares. `None` if there is none.
fn key_word(word: &[u8]) -> Option<&[u8]> {
    let name = base_name(without_final_slashes(word));
    (!has_unknown(word) && !word.starts_with(b"-") && !matches!(name, b"" | b"." | b".." | [HOME]))
        .then_some(name)
}

/// Where a rule that is matched by meaning is indexed: by its program, and by its next word if that
/// is plain.
pub fn program_key(words: &[u8]) -> Option<Vec<u8>> {
    let mut words = words.split(|&byte| byte == BREAK);
    let mut key = [
        base_name(words.next().filter(|program| !program.is_empty())?),
        &[BREAK],
    ]
    .concat();
    if let Some(name) = words
        .next()
        .filter(|word| !word.starts_with(b"+") && !word.contains(&b'='))
        .and_then(key_word)
    {
        key.extend([name, &[BREAK]].concat());
    }
    Some(key)
}

impl Command {
    pub fn visit_by_meaning(&self, index: &PrefixIndex, anchors: &Anchors, visit: Visit) {
        let name = base_name(self.program());
        let aliases = self
            .invocation
            .iter()
            .flat_map(|it| &it.program.names)
            .map(String::as_bytes);
        let others = aliases
            .chain(self.program_paths.iter().map(|path| base_name(path)))
            .filter(|it| *it != name);
        for program in [name]
            .into_iter()
            .chain(others)
            .filter(|it| index.has_extension_of(KeySpace::Programs, it))
        {
            let mut key: SmallVec<[u8; 64]> = SmallVec::from_slice(program);
            key.push(BREAK);
            if self.may_have_any_next_word() {
                index.extensions_of(KeySpace::Programs, &key, visit);
                continue;
            }
            // Every search below also finds the rules keyed by program alone, so deduplicate.
            let mut seen: SmallVec<[usize; 8]> = SmallVec::new();
            let mut once = |at: usize| {
                if !seen.contains(&at) {
                    seen.extend((seen.len() < limits::RULE_WORDS).then_some(at));
                    visit(at);
                }
            };
            index.prefixes_of(KeySpace::Programs, &key, &mut once);
            self.visit_next_words(anchors, &mut |word| {
                key.truncate(program.len() + 1);
                key.extend_from_slice(word);
                key.push(BREAK);
                index.prefixes_of(KeySpace::Programs, &key, &mut once);
            });
        }
    }

    /// Whether the next word is unusable as a key: it may be tar's options, or several operands.
    fn may_have_any_next_word(&self) -> bool {
        self.words.len() > limits::RULE_WORDS
            || self.arguments().iter().any(|word| !word.is_literal())
            || self.invocation.as_ref().is_some_and(|it| {
                it.program.syntax == Syntax::Tar || !it.program.root.operand_separators.is_empty()
            })
    }

    /// Visits each word that a matching rule could have after the program.
    fn visit_next_words(&self, anchors: &Anchors, visit: &mut dyn FnMut(&[u8])) {
        let subcommand = self
            .invocation
            .as_ref()
            .and_then(|it| it.forms().nth(1))
            .filter(|form| form.names.len() > 1);
        subcommand
            .iter()
            .flat_map(|form| &form.names)
            .for_each(|alias| visit(alias.as_bytes()));
        for word in texts(self.arguments()) {
            if let Some(invocation) = &self.invocation {
                invocation.visit_operand_spellings(word, visit);
            }
            match key_word(word) {
                Some(name) => visit(name),
                None if word.starts_with(b"-") => {}
                // `.` and `..` are the folder that they lead to.
                None => self
                    .dirs
                    .iter()
                    .flat_map(|dirs| dirs.iter())
                    .for_each(|dir| {
                        let path = normalise(&join(dir, word)).into_owned();
                        [anchors.original(&path), Some(path)]
                            .iter()
                            .flatten()
                            .for_each(|it| visit(base_name(it)));
                    }),
            }
        }
    }
}
