use std::{ops::Range, rc::Rc};

use smallvec::SmallVec;

use crate::{
    limits,
    programs::{Effect, Given, Invocation},
    rule::Views,
    text::{
        FIELDS, PIPE, assigned_name, clip, has_unknown, head, into_shown, is_unknown, push_quoted,
        show, tail,
    },
};

#[derive(Clone)]
pub struct Word {
    /// Marked text.
    pub text: Vec<u8>,
    /// Whether it may become several words, or none.
    pub splits: bool,
    /// How it was written, if part of it is unknown.
    pub source: Option<Rc<str>>,
}

impl AsRef<[u8]> for Word {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

pub fn texts(words: &[Word]) -> impl Iterator<Item = &[u8]> + Clone {
    words.iter().map(|word| word.text.as_slice())
}

/// Empty past the last word.
pub fn text_at(words: &[Word], at: usize) -> &[u8] {
    words.get(at).map_or(&[], |word| &word.text)
}

impl Word {
    pub fn literal(text: impl Into<Vec<u8>>) -> Self {
        Self {
            text: text.into(),
            splits: false,
            source: None,
        }
    }

    pub fn push_splitting(&mut self, mark: u8) {
        self.text.push(mark);
        self.splits = true;
    }

    /// Whether it may become any number of words with any text.
    pub fn may_be_any_words(&self) -> bool {
        self.splits && self.text.contains(&FIELDS)
    }

    pub fn is_literal(&self) -> bool {
        !has_unknown(&self.text)
    }

    /// Whether it is `find`'s `{}`. The paths that take its place never start with a dash.
    pub fn is_found_path(&self) -> bool {
        self.source.as_deref() == Some(crate::shell::FIND_MARKER)
    }

    /// Whether it is a whole `<(…)` or `>(…)`.
    pub fn is_pipe(&self) -> bool {
        matches!(self.text.as_slice(), [PIPE] | [PIPE, PIPE])
    }

    pub fn quoted(&self) -> String {
        let mut quoted = Vec::new();
        self.push_to(&mut quoted, 0);
        clip(into_shown(quoted), limits::ACTION_BYTES)
    }

    /// Appends the word as a shell would read it back, leaving its first `bare` bytes outside any
    /// quotes.
    fn push_to(&self, line: &mut Vec<u8>, bare: usize) {
        let text = head(&self.text, limits::ACTION_BYTES + 4);
        match &self.source {
            Some(source) => line.extend_from_slice(source.as_bytes()),
            None if has_unknown(text) => {
                for part in text.chunk_by(|&one, &next| is_unknown(one) == is_unknown(next)) {
                    if has_unknown(part) {
                        line.extend(show(part).as_bytes())
                    } else {
                        push_quoted(line, part)
                    }
                }
            }
            None if bare == 0 => push_quoted(line, text),
            None => {
                line.extend_from_slice(head(text, bare));
                push_quoted(line, tail(text, bare));
            }
        }
    }
}

/// A `NAME=value` word that sets a variable for a command.
pub struct Assignment {
    pub word: Word,
    pub inert: bool,
}

impl Assignment {
    /// Empty for a name that only `env` would accept.
    pub fn name(&self) -> &[u8] {
        assigned_name(&self.word.text).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct Layer {
    /// The wrapper's index among the facts.
    pub command: usize,
    /// The position in the wrapper's words of the inner program, or of its script's last word.
    pub at: usize,
    pub in_script: bool,
}

/// What the program table says of a command. The default is for a program that is not in it.
#[derive(Default)]
pub struct Analysis {
    pub effect: Effect,
    /// Whether `effect` and its files are surely all that it does.
    pub is_understood: bool,
    /// `is_understood` holds only while its working directory stays in the workspace's repository.
    pub trusts_folder: bool,
    /// Its files that are neither in the workspace nor free to read.
    pub outside: Vec<Vec<u8>>,
    /// For each file that it names: the word, and where in the word the name starts.
    pub file_words: SmallVec<[(usize, usize); 2]>,
    /// Words that allow rules ignore, such as git's `--no-pager` and `-C DIR`.
    pub ignored_words: SmallVec<[usize; 2]>,
}

#[derive(Default)]
pub struct Command {
    /// Its own, and those inherited from its wrappers.
    pub assignments: Vec<Rc<Assignment>>,
    pub words: Vec<Word>,
    /// For `export`: whether each argument is inert.
    pub exported: Vec<bool>,
    /// Words that a wildcard does not cover, such as `find`'s `-delete`.
    pub must_spell: Vec<Vec<u8>>,
    pub layers: Vec<Layer>,
    /// `None` for a program that is not in the table.
    pub invocation: Option<Invocation>,
    pub analysis: Analysis,
    /// The folders in which its relative paths may start.
    pub dirs: Option<Rc<[Vec<u8>]>>,
    /// If the program is given by a path: that path made absolute, then where its links lead.
    pub program_paths: Vec<Vec<u8>>,
    /// The facts of the commands that it starts.
    pub started: Range<usize>,
    /// For the `cd` that an option such as git's `-C` stands for: the command with that option.
    pub part_of: Option<usize>,
    /// A generated equivalent of the command that was written.
    pub is_synonym: bool,
    /// The facts of the stages that pipe into it, and of the pipeline before its own.
    pub piped_from: Range<usize>,
    pub follows: Range<usize>,
    pub views: Views,
}

impl Command {
    pub fn program(&self) -> &[u8] {
        self.words.first().map_or(&[], |word| &word.text)
    }

    pub fn arguments(&self) -> &[Word] {
        tail(&self.words, 1)
    }

    /// Whether it is understood, and all its files are in the workspace or free to read.
    pub fn is_confined(&self) -> bool {
        self.analysis.is_understood && self.analysis.outside.is_empty()
    }

    pub fn sets_only_inert_variables(&self) -> bool {
        self.assignments.iter().all(|assignment| assignment.inert)
    }

    pub fn all_words(&self) -> impl Iterator<Item = &Word> {
        self.assignments
            .iter()
            .map(|assignment| &assignment.word)
            .chain(&self.words)
    }

    pub fn size(&self) -> usize {
        self.all_words().map(|word| word.text.len() + 8).sum()
    }

    /// About how much memory its words take, with the options and the spellings made from them.
    pub fn footprint(&self) -> usize {
        let of_word = |Word { text, .. }: &Word| {
            // Each letter of `-abc` may be an option.
            let letters = match text.as_slice() {
                [b'-', b'-', ..] => 1,
                [b'-', letters @ ..] => letters.iter().take_while(|it| **it != b' ').count(),
                _ => 0,
            };
            2 * size_of::<Word>() + 4 * text.len() + 2 * letters * size_of::<Given>()
        };
        self.all_words().map(of_word).sum()
    }

    /// Its assignments and words, shell-quoted.
    pub fn text(&self) -> String {
        let mut line = Vec::with_capacity(64);
        for (at, word) in self.all_words().enumerate() {
            if line.len() > limits::ACTION_BYTES {
                break;
            }
            if at > 0 {
                line.push(b' ');
            }
            let assigns = at < self.assignments.len() || !self.exported.is_empty();
            let name = assigns.then(|| assigned_name(&word.text)).flatten();
            word.push_to(&mut line, name.map_or(0, |name| name.len() + 1));
        }
        clip(into_shown(line), limits::ACTION_BYTES)
    }
}
