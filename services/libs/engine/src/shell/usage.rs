//! What a command of the table does: its effect, its files and hosts, and whether that is surely
//! all.

use smallvec::SmallVec;

use super::{
    dirs::Dirs,
    find::Found,
    walk::{Scope, Walker},
};
use crate::{
    Filter, Ignored,
    facts::{Analysis, Command, Facts, Subject, Word},
    limits,
    path::written_path,
    programs::{Effect, Given, Invocation, Kind, Reading, Span, Syntax},
    scan::has_byte,
    text::{FIELDS, NUMBER, OUTPUT, PIPE, has_glob, is_glob, is_unknown, listed, tail},
};

pub struct Report {
    pub analysis: Analysis,
    pub touched: Vec<Subject>,
    /// Folders outside the workspace that it enters as `cd` would.
    pub entered: Vec<Vec<u8>>,
    /// Where its relative paths start.
    pub dirs: Dirs,
    /// Whether an option or a file gives it an effect apart from its inner command's.
    pub has_own_effect: bool,
}

/// An operand, or an option's value: the end of a word.
#[derive(Clone, Copy)]
pub struct Value<'w> {
    pub word: &'w Word,
    /// The word's position. A word that the command does not hold, such as a default, has none.
    pub at: Option<usize>,
    pub from: usize,
}

impl<'w> Value<'w> {
    pub fn implied(word: &'w Word) -> Self {
        Self {
            word,
            at: None,
            from: 0,
        }
    }

    pub fn text(self) -> &'w [u8] {
        tail(&self.word.text, self.from)
    }

    pub fn path(self) -> &'w [u8] {
        match self.text() {
            _ if self.from == 0 => written_path(self.word),
            // Shells and programs differ on whether they expand this.
            [b'~', ..] => crate::path::ANYWHERE,
            text => text,
        }
    }
}

type Values<'w> = SmallVec<[(Kind, Value<'w>); 4]>;

/// A word that may turn into operands.
struct Slot {
    at: usize,
    /// It may turn into none, or into several.
    may_vanish: bool,
    splits: bool,
}

pub struct Usage<'u, 'a> {
    pub facts: &'u mut Facts<'a>,
    pub words: &'u [Word],
    pub found: Option<&'u Found>,
    pub report: Report,
    pub is_repository_program: bool,
    /// Where `--` is among the words, if it is there.
    pub dashes_at: Option<usize>,
    pub filter: Filter,
    /// For each word that is copied or moved: its path as written, and whether it may be a folder.
    pub sources: SmallVec<[(Vec<u8>, bool); 1]>,
    pub has_target: bool,
    /// Whether a pathspec such as `:!docs` has been read.
    pub has_exclusion: bool,
}

impl Walker<'_, '_> {
    pub fn usage(
        &mut self,
        command: &Command,
        invocation: &Invocation,
        dirs: &Dirs,
        scope: &Scope,
    ) -> Report {
        let program = &*invocation.program;
        let is_trusted =
            command.sets_only_inert_variables() && !scope.fed_unknown && !self.shell_fed_unknown;
        let is_understood = is_trusted && !has_byte(command.program(), b'/');
        let report = Report {
            analysis: Analysis {
                effect: Effect::Reads,
                is_understood,
                ..Analysis::default()
            },
            touched: Vec::new(),
            entered: Vec::new(),
            dirs: dirs.clone(),
            has_own_effect: false,
        };
        if let [only] = command.arguments()
            && listed(&program.version, &only.text)
        {
            return report;
        }
        let mut usage = Usage {
            facts: self.facts,
            words: &command.words,
            found: scope.found.as_deref(),
            report,
            is_repository_program: program.repository,
            dashes_at: invocation.dashes.map(|_| invocation.options_end),
            filter: Filter::default(),
            sources: SmallVec::new(),
            has_target: false,
            has_exclusion: false,
        };
        match program.syntax {
            Syntax::Find => usage.find(program),
            Syntax::Test => usage.test(),
            Syntax::Echo => {}
            _ => {
                usage.read(invocation, dirs);
                usage.files_in_any_word(invocation);
                if usage.facts.context.agent_applies_mode {
                    usage.files_in_code();
                }
                if let Some(on_bsd) = invocation.as_on_bsd(&command.words) {
                    usage.read(&on_bsd, dirs);
                }
            }
        }
        // A program that opens no file can only echo what `xargs` gave it.
        let only_repeats = scope.words_from_input
            && program.harmless_options
            && program.root.operands.is_none()
            && program.syntax != Syntax::Test;
        for word in command
            .arguments()
            .iter()
            .filter(|word| !word.is_literal() && !only_repeats)
        {
            usage.limit_unknown_text(word, program.syntax == Syntax::Echo);
        }
        usage.report
    }
}

impl<'u> Usage<'u, '_> {
    pub fn raise(&mut self, effect: Effect) {
        self.report.analysis.effect = self.report.analysis.effect.max(effect);
    }

    /// The command stays understood only if the condition holds.
    pub fn require(&mut self, condition: bool) {
        self.report.analysis.is_understood &= condition;
    }

    pub fn value(&self, at: usize, from: usize) -> Option<Value<'u>> {
        Some(Value {
            word: self.words.get(at)?,
            at: Some(at),
            from,
        })
    }

    fn read(&mut self, invocation: &Invocation, dirs: &Dirs) {
        for reading in invocation.readings(self.words) {
            self.report.dirs = dirs.clone();
            self.sources.clear();
            self.has_exclusion = false;
            self.raise(reading.effect(invocation));
            let mut given = self.option_values(invocation, reading);
            let default = self.operand_values(invocation, reading, &mut given);
            given.retain(|(kind, _)| !matches!(kind, Kind::Text | Kind::Task));
            if given.is_empty() && default.is_none() && !self.is_repository_program {
                continue;
            }
            let default = default.map(|(kind, text)| (kind, Word::literal(text)));
            let mut values = Values::new();
            given.into_iter().for_each(|given| values.push(given));
            values.extend(
                default
                    .as_ref()
                    .map(|(kind, word)| (*kind, Value::implied(word))),
            );
            // Directory changes first, as paths depend on them. Targets last, as they need the
            // sources' names.
            values.sort_by_key(|(kind, _)| match kind {
                Kind::Enter | Kind::Cd => 0,
                _ if kind.receives_files() => 2,
                _ => 1,
            });
            self.has_target = values.last().is_some_and(|(kind, _)| kind.receives_files());
            self.filter = super::filters::filter(invocation, reading, self.words);
            values
                .iter()
                .for_each(|&(kind, value)| self.word(kind, value));
            if reading.skips().ignored == Ignored::Unchanged {
                self.changed_files(&values);
            }
            if self.is_repository_program {
                self.require_own_repository();
            }
        }
    }

    fn option_values(&mut self, invocation: &Invocation, reading: Reading) -> Values<'u> {
        let mut values = SmallVec::new();
        for given in &invocation.options {
            self.require(given.understood);
            let Some(option) = invocation.spec(given) else {
                continue;
            };
            for option in invocation.meanings(given) {
                self.require(!option.follows_links);
                self.report.has_own_effect |= option.effect.is_some();
                self.raise(option.effect.unwrap_or(Effect::Reads));
            }
            let value = given.value.and_then(|(at, from)| self.value(at, from));
            let kind = reading.value_kind(invocation, given);
            let turns_pager_off = kind == Some(Kind::GitConfig)
                && value.is_some_and(super::revisions::turns_pager_off);
            if option.inert || turns_pager_off || kind == Some(Kind::Cd) {
                self.look_past(given);
            }
            let Some((kind, value)) = kind.zip(value).filter(|_| !turns_pager_off) else {
                continue;
            };
            // Git has several option parsers. In `log -iS --output=x` none takes the last word as
            // the value of `-S`.
            self.require(
                !(self.is_repository_program && value.from == 0 && value.text().starts_with(b"--")),
            );
            // If a value splits, its later words become operands or options.
            self.require(
                invocation.program.harmless_options || !value.word.splits || value.from > 0,
            );
            values.push((kind, value));
            let second = option
                .values
                .get(1)
                .zip(value.at.and_then(|at| self.value(at + 1, 0)));
            values.extend(second.map(|(kind, value)| (*kind, value)));
        }
        values
    }

    fn look_past(&mut self, given: &Given) {
        let positions = [given.at].into_iter().chain(given.value.map(|(at, _)| at));
        let is_whole_word = given.name.start <= 2
            && self.words.get(given.at).is_some_and(|word| {
                (given.name.start == 1 || word.text.starts_with(b"--"))
                    && (given.value.is_some() || given.name.end == word.text.len())
            });
        let is_literal = positions
            .clone()
            .all(|at| self.words.get(at).is_some_and(Word::is_literal));
        if given.understood
            && is_whole_word
            && is_literal
            && self.report.analysis.ignored_words.len() < limits::LOOKED_PAST
        {
            self.report.analysis.ignored_words.extend(positions);
        }
    }

    /// Adds each operand under every kind that it can have, and returns the default operand if that
    /// may apply.
    fn operand_values<'p>(
        &mut self,
        invocation: &Invocation,
        reading: Reading<'p>,
        values: &mut Values<'u>,
    ) -> Option<(Kind, &'p str)> {
        let (own, inner) = reading.split(invocation);
        if let Some((kind, first)) =
            inner.and_then(|(kind, rest)| Some((kind, self.value(rest.first()?.at, 0)?)))
        {
            values.push((kind, first));
        }
        let mut slots: SmallVec<[Slot; 4]> = SmallVec::new();
        for (operand, word) in own
            .iter()
            .filter_map(|operand| Some((operand, self.words.get(operand.at)?)))
        {
            let could_be_option = operand.at < invocation.options_end
                && word.text.first().copied().is_some_and(is_glob);
            self.require(invocation.program.harmless_options || !could_be_option);
            let may_vanish = operand.may_be_value || (word.splits && has_byte(&word.text, FIELDS));
            slots.push(Slot {
                at: operand.at,
                may_vanish,
                splits: word.splits,
            });
        }
        // Tasks name no files, and any number of them is valid.
        let operands = reading
            .operands()
            .filter(|it| it.repeated.is_none() || it.kinds().any(|kind| kind != Kind::Task))?;
        let spilling = invocation.options.iter().filter_map(|given| {
            let at = given.value.map_or(given.at, |(at, _)| at);
            let word = self.words.get(at)?;
            (word.splits && (at != given.at || has_byte(&word.text, FIELDS))).then_some(at)
        });
        slots.extend(spilling.map(|at| Slot {
            at,
            may_vanish: true,
            splits: true,
        }));
        slots.sort_by_key(|slot| slot.at);
        slots.dedup_by_key(|slot| slot.at);
        // An unlisted option may stand for an operand, as `-e` does for grep's pattern.
        let shift = usize::from(invocation.options.iter().any(|given| given.id.is_none()));
        let sure = slots.iter().filter(|slot| !slot.may_vanish).count();
        let first_split = slots.iter().position(|slot| slot.splits);
        let last_split = slots.iter().rposition(|slot| slot.splits);
        let mut sure_before = 0;
        for (position, slot) in slots.iter().enumerate() {
            let most = |is_open: bool, count: usize| if is_open { usize::MAX } else { count };
            let before = Span {
                least: sure_before,
                most: most(
                    first_split.is_some_and(|at| at <= position),
                    position + shift,
                ),
            };
            sure_before += usize::from(!slot.may_vanish);
            let after = Span {
                least: sure - sure_before,
                most: most(
                    last_split.is_some_and(|at| at >= position),
                    slots.len() - position - 1,
                ),
            };
            for kind in operands.kinds_between(before, after) {
                self.require(kind.is_some());
                let kind = kind.filter(|kind| slot.splits || !kind.takes_the_rest());
                values.extend(kind.zip(self.value(slot.at, 0)));
            }
        }
        let may_lack_one = sure <= operands.first.len() + operands.last.len();
        operands
            .repeated
            .zip(reading.default_operand())
            .filter(|_| may_lack_one)
    }

    /// Any other folder may be a repository whose configuration runs programs.
    fn require_own_repository(&mut self) {
        for dir in self.report.dirs.clone().paths() {
            if **dir != *self.facts.anchors.workspace && **dir != *self.facts.anchors.cwd {
                let on_disk = self.facts.locate(dir, b".").on_disk;
                self.require(on_disk.is_some_and(|facts| facts.same_repository));
                self.report.analysis.trusts_folder = true;
            }
        }
    }

    /// A read-only command must not print a variable, nor list what lies outside the workspace.
    fn limit_unknown_text(&mut self, word: &Word, printed: bool) {
        let tolerated = |byte: u8| byte == NUMBER || is_glob(byte) || (printed && byte == OUTPUT);
        let is_tolerated = word.text == [PIPE]
            || word
                .text
                .iter()
                .all(|&byte| !is_unknown(byte) || tolerated(byte));
        self.require(is_tolerated || self.found.is_some_and(|found| found.is(word)));
        // A glob that does not split is a loop variable, which the loop already checked.
        if self.report.analysis.is_understood && word.splits && has_glob(&word.text) {
            self.name(&word.text);
        }
    }
}
