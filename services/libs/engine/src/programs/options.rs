//! Reads one word of options, in a command or in a rule, as the program would.

use std::ops::Range;

use super::model::{Form, OptionId, Program, Syntax};
use crate::text::{STAR, has_unknown, head, is_number, is_unknown, tail};

#[derive(Debug, Clone)]
pub struct Given {
    /// `None` if the program's file does not list it.
    pub id: Option<OptionId>,
    /// Its word, and its name there without dashes.
    pub at: usize,
    pub name: Range<usize>,
    /// The word that holds its first value, and where in that word the value starts.
    pub value: Option<(usize, usize)>,
    /// False if it is unlisted, abbreviated, or written in a way on which versions of the program
    /// differ.
    pub understood: bool,
}

impl Given {
    pub fn value_in<'w, W: AsRef<[u8]>>(&self, words: &'w [W]) -> Option<&'w [u8]> {
        self.value
            .and_then(|(at, from)| Some(tail(words.get(at)?.as_ref(), from)))
    }

    pub fn name_in<'w, W: AsRef<[u8]>>(&self, words: &'w [W]) -> &'w [u8] {
        words
            .get(self.at)
            .and_then(|word| word.as_ref().get(self.name.clone()))
            .unwrap_or_default()
    }
}

struct Reader<'r, W> {
    program: &'r Program,
    form: &'r Form,
    words: &'r [W],
    at: usize,
    /// The first word that has not been read.
    next: usize,
    take: &'r mut dyn FnMut(Given),
}

/// Gives `take` each option in the word at `at`, and returns the position after their values.
/// `None` for an operand.
pub fn read_option<W: AsRef<[u8]>>(
    program: &Program,
    form: &Form,
    words: &[W],
    at: usize,
    take: &mut dyn FnMut(Given),
) -> Option<usize> {
    let word = words.get(at)?.as_ref();
    let mut reader = Reader {
        program,
        form,
        words,
        at,
        next: at + 1,
        take,
    };
    match (word, program.syntax) {
        ([b'-', b'-', _, ..], Syntax::Go) => reader.long(word, 1),
        ([b'-', _, ..], Syntax::Go | Syntax::Find) | ([b'-', b'-', _, ..], _) => {
            reader.long(word, 0)
        }
        ([b'-', _, ..], _) => reader.short(word),
        ([b'+', _, ..], _) => reader.plus(word)?,
        ([b'a'..=b'z' | b'A'..=b'Z', ..], Syntax::Tar) if at == 1 => reader.undashed(word),
        (_, Syntax::Keywords) if word.contains(&b'=') => reader.long(word, 0),
        _ => return None,
    }
    Some(reader.next)
}

impl<W: AsRef<[u8]>> Reader<'_, W> {
    fn id(&self, spelling: &[u8]) -> Option<OptionId> {
        self.program.option_id(self.form, spelling)
    }

    /// `attached` is where a value starts in the option's own word.
    fn give(
        &mut self,
        id: Option<OptionId>,
        name: Range<usize>,
        attached: Option<usize>,
        mut understood: bool,
    ) {
        let mut value = attached.map(|from| (self.at, from));
        match id.and_then(|id| self.program.option(id)) {
            None => understood = false,
            Some(option) => {
                let wanted = if option.optional {
                    0
                } else {
                    option.values.len()
                };
                let following = wanted.saturating_sub(usize::from(attached.is_some()));
                understood &= self.next + following <= self.words.len()
                    && if attached.is_some() {
                        !option.values.is_empty() && !option.separate
                    } else {
                        !option.attached
                    };
                if following > 0 && !(option.attached && attached.is_none()) {
                    value = value.or((self.next < self.words.len()).then_some((self.next, 0)));
                    self.next += following;
                }
            }
        }
        self.report(id, name, value, understood);
    }

    fn report(
        &mut self,
        id: Option<OptionId>,
        name: Range<usize>,
        value: Option<(usize, usize)>,
        understood: bool,
    ) {
        (self.take)(Given {
            id,
            at: self.at,
            name,
            value,
            understood,
        });
    }

    /// `--name` or `--name=value`, less the first `skipped` bytes.
    fn long(&mut self, word: &[u8], skipped: usize) {
        let equals = memchr::memchr(b'=', word);
        let end = equals.unwrap_or(word.len());
        let spelling = tail(head(word, end), skipped);
        let name = word
            .iter()
            .take_while(|&&byte| byte == b'-')
            .count()
            .min(end)..end;
        let attached = equals.map(|at| at + 1);
        if let Some(id) = self.id(spelling) {
            return self.give(Some(id), name, attached, true);
        }
        // Most programs accept an abbreviated long option.
        let abbreviates =
            |(listed, _): &&(String, OptionId)| listed.as_bytes().starts_with(spelling);
        let may_abbreviate = spelling.starts_with(b"--") && spelling.len() > 2;
        let meant = self
            .program
            .spellings(self.form)
            .filter(|_| may_abbreviate)
            .filter(abbreviates);
        let mut meant: Vec<OptionId> = meant.map(|(_, id)| *id).collect();
        meant.dedup();
        // It may instead be an unlisted option, so the next word is not consumed as its value.
        for id in meant {
            let value = attached.map(|from| (self.at, from));
            self.report(Some(id), name.clone(), value, false);
        }
        self.give(None, name, attached, false);
    }

    fn short(&mut self, word: &[u8]) {
        if is_number(word)
            && let Some(id) = self.id(b"-#")
        {
            return self.report(Some(id), 1..1, Some((self.at, 1)), true);
        }
        let whole = word.split(|&byte| byte == b'=').next().unwrap_or(word);
        if whole.len() > 2 && self.id(whole).is_some() {
            return self.long(word, 0);
        }
        for (at, &letter) in word.iter().enumerate().skip(1) {
            let rest = tail(word, at + 1);
            let id = self.id(&[b'-', letter]).filter(|_| letter != b'#');
            let takes_value = id
                .and_then(|id| self.program.option(id))
                .is_some_and(|option| !option.values.is_empty());
            if takes_value && !rest.is_empty() {
                // If the attached text turns out empty, the next word becomes the value.
                let may_be_empty = rest.iter().copied().all(is_unknown) && !is_number(rest);
                return self.give(id, at..at + 1, Some(at + 1), !may_be_empty);
            }
            if rest.starts_with(b"=") {
                return self.give(id, at..at + 1, Some(at + 2), false);
            }
            // In a rule, `-rf*` names two options.
            if letter == STAR && at > 1 && rest.is_empty() {
                return self.report(None, at..at, None, false);
            }
            if has_unknown(&[letter]) {
                return self.give(None, at..word.len(), None, false);
            }
            self.give(id, at..at + 1, None, true);
        }
    }

    fn plus(&mut self, word: &[u8]) -> Option<()> {
        let (id, value) = self
            .id(word)
            .map(|id| (id, None))
            .or_else(|| Some((self.id(b"+*")?, Some((self.at, 1)))))?;
        self.report(Some(id), 1..word.len(), value, true);
        Some(())
    }

    /// tar's `czf`, whose values follow in the order of the letters.
    fn undashed(&mut self, word: &[u8]) {
        for (at, &letter) in word.iter().enumerate() {
            self.give(self.id(&[b'-', letter]), at..at + 1, None, true);
        }
    }
}
