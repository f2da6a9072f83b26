//! A command's words, sorted into subcommands, options and operands.

use smallvec::SmallVec;

use super::{
    Known,
    model::{Form, OptionId, OptionSpec, Syntax},
    options::{Given, read_option},
};

#[derive(Debug, Clone, Copy)]
pub struct Operand {
    pub at: usize,
    /// It follows an unlisted option, whose value it may be.
    pub may_be_value: bool,
}

#[derive(Debug, Clone)]
pub struct Invocation {
    pub program: Known,
    /// For each subcommand: its word, and its position in the form above it.
    pub subcommands: SmallVec<[(usize, usize); 2]>,
    pub options: SmallVec<[Given; 2]>,
    pub operands: SmallVec<[Operand; 3]>,
    /// The first word that can no longer be an option.
    pub options_end: usize,
    /// How many operands come before `--`, if that ended the options.
    pub dashes: Option<usize>,
}

impl Invocation {
    pub fn parse<W: AsRef<[u8]>>(program: Known, words: &[W]) -> Self {
        Self::read(program, words, false)
    }

    /// As a BSD program reads the words, if that differs.
    pub fn as_on_bsd<W: AsRef<[u8]>>(&self, words: &[W]) -> Option<Self> {
        let first = self.operands.first().filter(|_| self.program.bsd)?;
        let differs = self.options.iter().any(|given| given.at > first.at);
        differs.then(|| Self::read(self.program.clone(), words, true))
    }

    fn read<W: AsRef<[u8]>>(known: Known, words: &[W], ordered: bool) -> Self {
        let mut subcommands = SmallVec::new();
        let mut options: SmallVec<[Given; 2]> = SmallVec::new();
        let mut operands: SmallVec<[Operand; 3]> = SmallVec::new();
        let program = &*known;
        let mut form = &known.root;
        let mut options_end = if matches!(program.syntax, Syntax::Echo | Syntax::Test) {
            1
        } else {
            words.len()
        };
        let mut at = 1;
        let mut dashes = None;
        let mut may_be_value = false;
        let mut is_past_subcommands = false;
        while let Some(word) = words.get(at).map(AsRef::as_ref) {
            if at < options_end && word == b"--" {
                options_end = at;
                dashes = Some(operands.len());
                may_be_value = false;
                at += 1;
                continue;
            }
            let mut starts_command = false;
            let mut take = |given: Given| {
                let option = given.id.and_then(|id| program.option(id));
                starts_command |= option
                    .is_some_and(|option| option.values.iter().any(|kind| kind.takes_the_rest()));
                may_be_value = option.is_none() && given.value.is_none();
                options.push(given);
            };
            if at < options_end
                && let Some(next) = read_option(program, form, words, at, &mut take)
            {
                if starts_command {
                    options_end = next.min(words.len());
                    break;
                }
                at = next;
                continue;
            }
            if !is_past_subcommands
                && dashes.is_none()
                && let Some(position) = form.command(word)
                && let Some(command) = form.commands.get(position)
            {
                subcommands.push((at, position));
                // Words before a subcommand were option values.
                operands.clear();
                form = command;
            } else {
                let kinds = form
                    .operands
                    .as_ref()
                    .map_or(&[][..], |operands| &operands.first);
                let is_last = kinds
                    .get(operands.len())
                    .is_some_and(|kind| kind.takes_the_rest());
                let may_precede_subcommand = may_be_value && !form.commands.is_empty();
                if (ordered || form.ordered || is_last) && !may_precede_subcommand {
                    options_end = options_end.min(at + 1);
                }
                is_past_subcommands |= !may_be_value;
                operands.push(Operand { at, may_be_value });
            }
            may_be_value = false;
            at += 1;
        }
        Self {
            program: known,
            subcommands,
            options,
            operands,
            options_end,
            dashes,
        }
    }

    /// The program's own form, then that of each subcommand.
    pub fn forms(&self) -> impl Iterator<Item = &Form> {
        let mut positions = self.subcommands.iter().map(|(_, position)| *position);
        std::iter::successors(Some(&self.program.root), move |form| {
            form.commands.get(positions.next()?)
        })
    }

    pub fn form(&self) -> &Form {
        self.forms().last().unwrap_or(&self.program.root)
    }

    pub fn is_known(&self) -> bool {
        !self.program.names.is_empty()
    }

    pub fn spec(&self, given: &Given) -> Option<&OptionSpec> {
        self.program.option(given.id?)
    }

    /// The options that `id` stands for, if it is short for others.
    pub fn meant_by(&self, id: OptionId) -> impl Iterator<Item = OptionId> {
        let spellings = self
            .program
            .option(id)
            .into_iter()
            .flat_map(|option| &option.means);
        spellings.filter_map(|spelling| self.program.option_id(self.form(), spelling.as_bytes()))
    }

    /// The option that is given, then those that it stands for.
    pub fn meanings(&self, given: &Given) -> impl Iterator<Item = &OptionSpec> {
        let meant = given.id.into_iter().flat_map(|id| self.meant_by(id));
        let ids = given.id.into_iter().chain(meant);
        ids.filter_map(|id| self.program.option(id))
    }

    /// Each place where the option is given, by its own name or by one that means it.
    pub fn occurrences(&self, id: OptionId) -> impl Iterator<Item = &Given> {
        let is_it =
            move |given: OptionId| given == id || self.meant_by(given).any(|meant| meant == id);
        self.options
            .iter()
            .filter(move |given| given.id.is_some_and(is_it))
    }

    /// The position of the first word after the program and its subcommands.
    pub fn after_subcommands(&self) -> usize {
        self.subcommands.last().map_or(1, |(at, _)| at + 1)
    }
}
