use smallvec::SmallVec;

use super::{
    CallView, RuleError, folder_star, malformed, meaning,
    neighbours::CompoundPattern,
    program_keys::program_key,
    tokens::{Token, tokens},
    views::{flatten, join, spellings},
};
use crate::{
    facts::{Command, Facts, Layer, Word, texts},
    index::{Key, KeySpace},
    limits,
    path::Anchors,
    scan::{any_pair, has_byte},
    shell::{is_never_plain, is_plain_syntax},
    text::{
        BREAK, STAR, assigned_name, base_name, first_word, has_unknown, head, known_prefix,
        lowercase, tail,
    },
    wildcard::{Fit, matches, might_match},
};

pub struct CommandPattern {
    /// A pattern without a wildcard also covers a whole line that equals it.
    pub line: Option<String>,
    /// The reading of an allow rule. A pattern with operators has none.
    pub narrow: Option<Narrow>,
    pub wide: Wide,
    /// For deny and ask rules, `git -C * push:*` read as `git -C * push *`, as its author may have
    /// meant.
    legacy: Option<Box<Self>>,
}

#[derive(PartialEq)]
pub struct Narrow {
    pub assignments: Vec<Vec<u8>>,
    /// Joined with `BREAK`.
    pub words: Vec<u8>,
    /// Whether a `*` continues a path among its operands.
    pub has_folder_star: bool,
}

pub enum Wide {
    Single(Prefix),
    Compound(CompoundPattern),
}

/// The reading of a deny or ask rule: the command's leading words.
pub struct Prefix {
    /// As flat text ending in ` *`.
    pub text: Vec<u8>,
    /// Joined with `BREAK`, for matching by meaning. Empty if it is matched only as text.
    words: Vec<u8>,
}

impl CommandPattern {
    /// The heap bytes of its vectors, excluding their text.
    pub fn list_bytes(&self) -> usize {
        let assignments = self
            .narrow
            .as_ref()
            .map_or(0, |narrow| narrow.assignments.capacity());
        let neighbours = match &self.wide {
            Wide::Compound(neighbours) => neighbours.list_bytes(),
            _ => 0,
        };
        assignments * size_of::<Vec<u8>>() + neighbours
    }

    pub fn parse(specifier: &str, warnings: &mut Vec<String>) -> Result<Self, RuleError> {
        let legacy = specifier
            .strip_suffix(":*")
            .filter(|start| !start.ends_with('\\'));
        if legacy.is_some_and(|start| start.trim().is_empty()) {
            return malformed("there is no command before `:*`");
        }
        let with_wildcard = legacy.filter(|start| {
            tokens(start).is_some_and(|tokens| tokens.iter().any(Token::has_wildcard))
        });
        let text = legacy
            .filter(|_| with_wildcard.is_none())
            .map_or_else(|| specifier.to_owned(), |start| [start, " *"].concat());
        let legacy = with_wildcard.filter(|start| !start.ends_with([' ', '*']));
        let legacy = legacy
            .map(|start| Self::parse(&[start, " *"].concat(), &mut Vec::new()))
            .transpose()?
            .map(Box::new);
        // An apostrophe in a heredoc or a comment is not a quote.
        let whole_script =
            || (!text.contains('*') && is_plain_syntax(&text)).then(|| vec![Token::Grouping]);
        let tokens = tokens(&text)
            .or_else(whole_script)
            .ok_or_else(|| RuleError::new("a quote is not closed"))?;
        let mut words: SmallVec<[&[u8]; 8]> = SmallVec::new();
        for token in &tokens {
            if let Token::Word(word) = token {
                words.push(word);
            }
        }
        let is_exact = !words.iter().any(|word| has_byte(word, STAR));
        if !is_exact
            && words
                .iter()
                .any(|word| any_pair(word, |first, second| (first, second) == (b':', STAR)))
        {
            warnings.push(
                "`:*` means \"any arguments\" only at the end of a rule with no other wildcard; \
                 here the colon is literal"
                    .to_owned(),
            );
        }
        if words.len() < tokens.len() || words.is_empty() {
            let wide = Wide::Compound(CompoundPattern::new(&text, &tokens));
            return Ok(Self {
                line: is_exact.then_some(text),
                narrow: None,
                wide,
                legacy,
            });
        }
        let assignments = words
            .iter()
            .take_while(|word| assigned_name(word).is_some())
            .count();
        let narrow = Narrow {
            assignments: head(&words, assignments)
                .iter()
                .map(|word| word.to_vec())
                .collect(),
            words: tail(&words, assignments).join(&BREAK),
            has_folder_star: tail(&words, assignments + 1)
                .iter()
                .any(|word| folder_star::folder_of(word).is_some()),
        };
        Ok(Self {
            line: is_exact.then_some(text),
            narrow: Some(narrow),
            wide: Wide::Single(Prefix::new(&words)),
            legacy,
        })
    }

    pub fn keys(&self, wide: bool) -> Vec<Key> {
        if wide {
            let by_meaning = match &self.wide {
                Wide::Single(prefix) => program_key(&prefix.words),
                _ => None,
            };
            let keys = [(KeySpace::Commands, self.wide_key().to_vec())].into_iter();
            let keys = keys.chain(by_meaning.map(|key| (KeySpace::Programs, key)));
            return keys
                .chain(self.legacy.iter().flat_map(|legacy| legacy.keys(true)))
                .collect();
        }
        let words = self.narrow.as_ref().map(|narrow| {
            let key = known_prefix(&narrow.words);
            // `export` is keyed by its name alone, since inert assignments may come first.
            let key = if narrow.program() == b"export" {
                narrow.program()
            } else {
                key
            };
            (
                KeySpace::Commands,
                key.strip_suffix(&[BREAK]).unwrap_or(key).to_vec(),
            )
        });
        words
            .into_iter()
            .chain(
                self.line
                    .as_ref()
                    .map(|line| (KeySpace::Lines, line.as_bytes().to_vec())),
            )
            .collect()
    }

    pub fn wide_key(&self) -> &[u8] {
        match &self.wide {
            Wide::Single(prefix) => prefix
                .text
                .split(|byte| matches!(*byte, STAR | b'~' | b'$'))
                .next()
                .unwrap_or_default(),
            Wide::Compound(_) => b"",
        }
    }

    /// Why, as an allow rule, it can cover nothing.
    pub fn why_dead(&self) -> Option<&'static str> {
        match &self.narrow {
            None if self.line.is_none() => {
                Some("allow rules match one command at a time, so operators never match")
            }
            Some(narrow) if is_never_plain(narrow.program()) => {
                Some("this builtin is always undetermined")
            }
            _ => None,
        }
    }

    pub fn covers_line(&self, facts: &Facts, index: usize) -> bool {
        self.line.is_some() && self.line.as_deref() == facts.line_of(index)
    }

    pub fn covers(&self, facts: &Facts, command: &Command) -> bool {
        self.narrow.as_ref().is_some_and(|narrow| {
            narrow.covers(command, &facts.anchors)
                || command
                    .part_of
                    .and_then(|at| facts.command(at))
                    .is_some_and(|whole| narrow.covers_as_written(whole, &facts.anchors))
                || command
                    .layers
                    .iter()
                    .any(|layer| narrow.covers_through(*layer, command, facts))
        })
    }

    pub fn restricts(&self, scene: &CallView, index: usize, command: &Command) -> Fit {
        let fit = match &self.wide {
            // A rule such as `docker-compose *` bans that program, not its synonyms.
            _ if command.is_synonym && self.names_only_program() => Fit::No,
            Wide::Single(prefix) => prefix.fit(command, &scene.facts.anchors),
            Wide::Compound(neighbours) => neighbours.fit(scene, index),
        };
        self.legacy.as_ref().map_or(fit, |legacy| {
            fit.max(legacy.restricts(scene, index, command))
        })
    }

    fn names_only_program(&self) -> bool {
        self.narrow
            .as_ref()
            .is_some_and(|narrow| narrow.each_word().skip(1).all(|word| word == [STAR]))
    }

    /// Whether the pattern has each of these names, which are in lower case, as a word or as part
    /// of a path in one.
    pub fn spells(&self, names: &[Vec<u8>]) -> bool {
        let Some(text) = self
            .line
            .as_ref()
            .map(String::as_bytes)
            .or(self.narrow.as_ref().map(|it| &*it.words))
        else {
            return false;
        };
        let text = lowercase(text);
        let parts =
            || text.split(|byte| *byte == BREAK || b"/=:@$<>'\"{} \t\n;&|()".contains(byte));
        if names.is_empty() {
            self.line.is_some()
        } else {
            names.iter().all(|name| parts().any(|part| part == name))
        }
    }
}

/// Splits words after the last slash in the program.
fn split_folders(words: &[u8]) -> (&[u8], &[u8]) {
    let program = || first_word(words);
    let end = if has_byte(words, b'/') {
        program().len() - base_name(program()).len()
    } else {
        0
    };
    (head(words, end), tail(words, end))
}

/// Whether a pattern covers joined words. What is unknown must lie within a final wildcard.
pub fn covers_words(pattern: &[u8], words: &[u8]) -> bool {
    let known = known_prefix(words);
    let complete = known.len() == words.len();
    let (our_folders, our_rest) = split_folders(pattern);
    let (folders, rest) = split_folders(known);
    let slash = |byte: &u8| *byte == b'/';
    // A leading `*` as in `*gradlew` spans folders, but not `..`. A lone `*` matches only programs
    // on `PATH`.
    let crosses = matches!(pattern, [STAR, next, ..] if *next != BREAK)
        && !folders.split(slash).any(|name| name == b"..");
    let (pattern, known) = if crosses && our_folders.is_empty() {
        (pattern, known)
    } else {
        (our_rest, rest)
    };
    let same_folders = (our_folders.is_empty() && (crosses || folders.is_empty())) || {
        let crossed = folders
            .split(slash)
            .count()
            .checked_sub(our_folders.split(slash).count());
        crossed
            .filter(|crossed| crosses || *crossed == 0)
            .is_some_and(|crossed| {
                let first_end = memchr::memchr_iter(b'/', folders).nth(crossed).unwrap_or(0);
                let names = [head(folders, first_end)]
                    .into_iter()
                    .chain(tail(folders, first_end + 1).split(slash));
                our_folders
                    .split(slash)
                    .zip(names)
                    .all(|(ours, name)| ours == name || (name != b".." && matches(ours, name)))
            })
    };
    let bare = || {
        pattern
            .strip_suffix(&[BREAK, STAR])
            .is_some_and(|bare| matches(bare, known))
    };
    same_folders
        && if complete {
            matches(pattern, known) || bare()
        } else {
            pattern.ends_with(&[STAR]) && matches(pattern, known)
        }
}

/// Whether `patterns` spell, in order, every assignment that is not inert, and nothing else.
fn spells_assignments<'a>(
    patterns: impl Iterator<Item = &'a [u8]>,
    assignments: impl Iterator<Item = (&'a Word, bool)>,
    open_ended: bool,
    anchors: &Anchors,
) -> bool {
    let mut patterns = patterns.peekable();
    let mut assignments = assignments.peekable();
    while let Some((word, inert)) = assignments.next() {
        let may_be_unknown = open_ended && assignments.peek().is_none();
        let spells = |pattern: &&[u8]| {
            assigned_name(pattern).is_some()
                && (word.is_literal() || (may_be_unknown && pattern.ends_with(&[STAR])))
                && spellings([known_prefix(&word.text)].into_iter(), anchors)
                    .iter()
                    .any(|text| matches(pattern, text))
        };
        if patterns.next_if(spells).is_none() && !inert {
            return false;
        }
    }
    patterns.all(|rest| open_ended && rest == [STAR])
}

impl Narrow {
    pub fn each_word(&self) -> impl Iterator<Item = &[u8]> {
        self.words.split(|&byte| byte == BREAK)
    }

    pub fn program(&self) -> &[u8] {
        first_word(&self.words)
    }

    fn spells_actions(&self, command: &Command) -> bool {
        let spells = |word: &[u8], action: &[u8]| {
            word.strip_prefix(action).is_some_and(|value| {
                value.is_empty() || value.starts_with(b"=") || action.len() == 2
            })
        };
        command
            .must_spell
            .iter()
            .all(|action| self.each_word().any(|word| spells(word, action)))
    }

    fn covers(&self, command: &Command, anchors: &Anchors) -> bool {
        self.covers_one_of(command.narrow_views(anchors), command, anchors)
    }

    /// Without looking past any option.
    fn covers_as_written(&self, command: &Command, anchors: &Anchors) -> bool {
        self.covers_one_of(&spellings(texts(&command.words), anchors), command, anchors)
    }

    fn covers_one_of(&self, views: &[Vec<u8>], command: &Command, anchors: &Anchors) -> bool {
        let assignments = command
            .assignments
            .iter()
            .map(|assignment| (&assignment.word, assignment.inert));
        if !spells_assignments(
            self.assignments.iter().map(Vec::as_slice),
            assignments,
            false,
            anchors,
        ) {
            return false;
        }
        if !command.exported.is_empty() {
            let exported = command
                .arguments()
                .iter()
                .zip(command.exported.iter().copied());
            return self.program() == b"export"
                && spells_assignments(self.each_word().skip(1), exported, true, anchors);
        }
        views.iter().any(|view| covers_words(&self.words, view))
            && self.spells_actions(command)
            && (!self.has_folder_star || folder_star::keeps_inside(self, command, anchors))
    }

    /// Whether the pattern covers a wrapper and spells out the program of `inner`, which the
    /// wrapper starts.
    fn covers_through(&self, layer: Layer, inner: &Command, facts: &Facts) -> bool {
        let Some(wrapper) = facts.command(layer.command) else {
            return false;
        };
        if layer.in_script {
            let literal_words = self
                .each_word()
                .take_while(|word| !has_unknown(word))
                .count();
            return literal_words > layer.at && self.covers(wrapper, &facts.anchors);
        }
        let names_variable = |name: &[u8]| {
            self.each_word()
                .any(|word| assigned_name(word) == Some(name))
        };
        let added = tail(&inner.assignments, wrapper.assignments.len())
            .iter()
            .filter(|set| !set.inert)
            .map(|set| set.name());
        let exported = inner
            .arguments()
            .iter()
            .zip(&inner.exported)
            .filter(|(_, inert)| !**inert);
        let mut variables =
            added.chain(exported.map(|(word, _)| assigned_name(&word.text).unwrap_or_default()));
        variables.all(names_variable)
            && self.spells_actions(inner)
            && self.covers(wrapper, &facts.anchors)
            && self.spells_program_at(layer.at, wrapper, &facts.anchors)
    }

    /// Whether a word of the pattern without a wildcard lines up with the wrapper's word at `at`.
    fn spells_program_at(&self, at: usize, wrapper: &Command, anchors: &Anchors) -> bool {
        let before = spellings(texts(head(&wrapper.words, at)), anchors);
        spellings(texts(tail(&wrapper.words, at)), anchors)
            .iter()
            .any(|inner| {
                memchr::memchr_iter(BREAK, &self.words).any(|end| {
                    let ours = tail(&self.words, end + 1);
                    let program = first_word(ours);
                    !has_unknown(program)
                        && covers_words(ours, inner)
                        && before
                            .iter()
                            .any(|before| matches(head(&self.words, end), before))
                })
            })
    }
}

impl Prefix {
    pub fn new(all: &[&[u8]]) -> Self {
        let words = all
            .strip_suffix(&[&[STAR][..]])
            .filter(|start| !start.is_empty())
            .unwrap_or(all);
        let length = words.iter().map(|word| word.len() + 1).sum::<usize>() + 2;
        let names_program = words
            .first()
            .is_some_and(|first| !has_unknown(first) && assigned_name(first).is_none());
        Self {
            text: flatten(join(words.iter().copied().chain([&[STAR][..]]), length)),
            words: if names_program && words.len() <= limits::RULE_WORDS {
                all.join(&BREAK)
            } else {
                Vec::new()
            },
        }
    }

    pub fn fit(&self, command: &Command, anchors: &Anchors) -> Fit {
        let as_text = self.fit_as_text(command, anchors);
        // A text match is final unless an inner wildcard may have matched an option's value.
        if self.words.is_empty()
            || (as_text == Fit::Yes && !has_byte(head(&self.words, self.words.len() - 1), STAR))
        {
            return as_text;
        }
        let words: SmallVec<[&[u8]; 8]> = self.words.split(|&byte| byte == BREAK).collect();
        let meaning = meaning::fit(&words, command, anchors);
        if meaning.is_final {
            meaning.fit
        } else {
            meaning.fit.max(as_text)
        }
    }

    fn fit_as_text(&self, command: &Command, anchors: &Anchors) -> Fit {
        let views = command.wide_views(anchors);
        if views.iter().any(|view| matches(&self.text, view)) || self.matches_as_written(command) {
            return Fit::Yes;
        }
        let in_any_home = (!anchors.knows_home() && self.text.contains(&b'~')).then(|| {
            self.text
                .split(|&byte| byte == b'~')
                .collect::<Vec<_>>()
                .join([b'/', STAR].as_slice())
        });
        Fit::might_if(views.iter().any(|view| match &in_any_home {
            Some(pattern) if might_match(pattern, view) => true,
            _ => has_unknown(view) && might_match(&self.text, view),
        }))
    }

    /// Matches `rm -rf $HOME` in a rule against the command's unexpanded text.
    fn matches_as_written(&self, command: &Command) -> bool {
        let bare = |text: &[u8]| {
            text.iter()
                .copied()
                .filter(|byte| !b"\"'{}".contains(byte))
                .collect::<Vec<_>>()
        };
        self.text.contains(&b'$')
            && matches(
                &bare(&self.text),
                &bare(format!("{} ", command.text()).as_bytes()),
            )
    }
}
