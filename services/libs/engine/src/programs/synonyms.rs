//! Other ways to write the same command or operand, which deny and ask rules see too.

use smallvec::SmallVec;

use super::Invocation;
use crate::{
    facts::Word,
    text::{head, tail},
};

/// Positions of words in a command.
type Positions = SmallVec<[usize; 3]>;

impl Invocation {
    /// The command as each of its synonyms would write it: `docker rm x` for
    /// `docker container rm x`.
    pub fn synonyms(&self, words: &[Word]) -> Vec<Vec<Word>> {
        let mut synonyms = Vec::new();
        synonyms.extend(self.without_possible_value(words));
        for group in &self.program.synonyms {
            let found = group
                .iter()
                .filter_map(|command| Some((command, self.positions_of(command, words)?)));
            let Some((ours, positions)) = found.max_by_key(|(command, _)| command.len()) else {
                continue;
            };
            // Skip synonyms that only add words: a rule on `gcloud beta` must not match every
            // `gcloud`.
            for other in group.iter().filter(|other| !other.starts_with(ours)) {
                synonyms.push(replaced(words, &positions, other));
            }
        }
        synonyms
    }

    /// The positions in `words` of `command`'s arguments, if all are present.
    fn positions_of(&self, command: &[String], words: &[Word]) -> Option<Positions> {
        let (_, wanted) = command
            .split_first()
            .filter(|(program, _)| *program == self.program.name())?;
        let subcommands = self
            .subcommands
            .iter()
            .zip(self.forms().skip(1))
            .map(|((at, _), form)| (*at, Some(form)));
        let mut plain = subcommands.chain(self.operands.iter().map(|operand| (operand.at, None)));
        let position = |word: &String| {
            let word = word.as_bytes();
            if word.starts_with(b"-") {
                return Some(
                    self.occurrences(self.program.option_id(self.form(), word)?)
                        .next()?
                        .at,
                );
            }
            let (at, form) = plain.next()?;
            (words.get(at)?.text == word || form.is_some_and(|form| form.is_named(word)))
                .then_some(at)
        };
        wanted.iter().map(position).collect()
    }

    /// In `kubectl --new get delete`, the word `get` may be the value of an option that the table
    /// lacks.
    fn without_possible_value(&self, words: &[Word]) -> Option<Vec<Word>> {
        let &(at, _) = self.subcommands.first()?;
        self.options
            .iter()
            .find(|given| given.at + 1 == at && given.id.is_none() && given.value.is_none())?;
        self.program.root.command(
            &tail(words, at + 1)
                .iter()
                .find(|word| !word.text.starts_with(b"-"))?
                .text,
        )?;
        Some([head(words, at - 1), tail(words, at + 1)].concat())
    }

    /// The parts of an operand that stands for several words, as `pod/api` does for `pod api`.
    pub fn operand_parts<'w>(&self, operand: &'w [u8]) -> impl Iterator<Item = &'w [u8]> {
        let separators = self.form().operand_separators.as_bytes();
        operand.split(move |byte| separators.contains(byte))
    }

    /// Visits the other spellings of an operand: `main` for `HEAD:refs/heads/main`, or `namespace`
    /// for `ns`.
    pub fn visit_operand_spellings(&self, operand: &[u8], visit: &mut dyn FnMut(&[u8])) {
        let mut rest = operand;
        for prefix in &self.form().operand_prefixes {
            let length = match prefix.strip_prefix('*') {
                Some(end) => memchr::memmem::find(rest, end.as_bytes()).map(|at| at + end.len()),
                None => rest.starts_with(prefix.as_bytes()).then_some(prefix.len()),
            };
            if let Some(length) = length {
                rest = tail(rest, length);
                visit(rest);
            }
        }
        for group in &self.program.operand_aliases {
            // To kubectl, `jobs.batch` is `jobs`.
            let name = rest.split(|&byte| byte == b'.').next().unwrap_or(rest);
            if group
                .iter()
                .any(|alias| alias.as_bytes().eq_ignore_ascii_case(name))
            {
                group.iter().for_each(|alias| visit(alias.as_bytes()));
            }
        }
    }
}

/// The words, with `command` in place of the program and of those at `positions`.
fn replaced(words: &[Word], positions: &[usize], command: &[String]) -> Vec<Word> {
    let literal = |word: &String| Word::literal(word.as_str());
    let start = positions.iter().copied().min().unwrap_or(1);
    let later = words
        .iter()
        .enumerate()
        .skip(start)
        .filter(|(at, _)| !positions.contains(at));
    let mut replaced = Vec::from_iter(command.first().map(literal));
    replaced.extend_from_slice(tail(head(words, start), 1));
    replaced.extend(tail(command, 1).iter().map(literal));
    replaced.extend(later.map(|(_, word)| word.clone()));
    replaced
}
