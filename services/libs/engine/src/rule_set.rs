//! Rules with their lists and sources, indexed so that a decision tries only those that can match.

use std::ops::RangeInclusive;

use crate::{
    Decision, Rule, Source,
    facts::{Command, Fact, Subject},
    host,
    index::{KeySpace, PrefixIndex, Visit},
    mask::SealedEntry,
    path,
    path::Anchors,
    rule::CallView,
    scan::any_byte,
    text::{HOME, has_unknown, is_unknown, known_prefix},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub decision: Decision,
    pub rule: Rule,
    pub source: Source,
}

/// Compiled rules. Build a set once and keep it: it depends on no session or workspace.
#[derive(Debug, Clone, Default)]
pub struct RuleSet {
    entries: Vec<Entry>,
    // An index only narrows the search: each rule that it yields is still matched in full.
    allowing: PrefixIndex,
    restricting: PrefixIndex,
    /// The positions of the deny and ask rules on paths.
    paths: Box<[usize]>,
    /// Each runs from the start of a list to an exception in that list.
    exceptions: Box<[RangeInclusive<usize>]>,
    sealed: Vec<SealedEntry>,
}

/// Whether `exception`, such as `Read(!.env.example)`, is in the same list as a rule before it.
pub fn is_exception_to(exception: &Entry, entry: &Entry) -> bool {
    (exception.decision, &exception.source, exception.rule.kind())
        == (entry.decision, &entry.source, entry.rule.kind())
        && entry.rule.path_pattern().is_some()
}

fn index(entries: &[Entry], wide: bool) -> PrefixIndex {
    let chosen = entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| (entry.decision != Decision::Allow) == wide);
    PrefixIndex::new(
        chosen
            .flat_map(|(at, entry)| entry.rule.keys(wide).into_iter().map(move |key| (key, at)))
            .collect(),
    )
}

fn visit_all(index: &PrefixIndex, shelves: &[KeySpace], visit: Visit) {
    shelves
        .iter()
        .for_each(|&shelf| index.extensions_of(shelf, b"", visit));
}

fn visit_for_path(index: &PrefixIndex, anchors: &Anchors, path: &[u8], visit: Visit) {
    if !KeySpace::PATHS.iter().any(|&shelf| index.has(shelf)) {
        return;
    }
    if any_byte(path, |byte| is_unknown(byte) | (byte == HOME)) || !anchors.are_known() {
        return visit_all(index, &KeySpace::PATHS, visit);
    }
    path::visit_candidates(index, anchors, path, visit);
    if let Some(original) = anchors.original(path) {
        path::visit_candidates(index, anchors, &original, visit);
    }
}

/// Visits candidates by tool, name, path and host, which all lists look up in the same way.
fn visit_common(index: &PrefixIndex, scene: &CallView, fact: &Fact, visit: Visit) {
    index.prefixes_of(KeySpace::Tools, scene.tool.name.as_bytes(), visit);
    match &fact.subject {
        Subject::Name(name) => index.prefixes_of(KeySpace::Names, name.as_bytes(), visit),
        Subject::File(file) => visit_for_path(index, &scene.facts.anchors, &file.path, visit),
        Subject::Url(address) => match &address.host {
            Some(name) => index.prefixes_of(KeySpace::Hosts, &host::index_key(name), visit),
            None => visit_all(index, &[KeySpace::Hosts], visit),
        },
        _ => {}
    }
}

impl RuleSet {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self::of_lists([entries])
    }

    /// For lists that different people wrote: an exception in one lifts no rule of another.
    pub fn of_lists(lists: impl IntoIterator<Item: IntoIterator<Item = Entry>>) -> Self {
        let (mut entries, mut paths, mut exceptions) = (Vec::new(), Vec::new(), Vec::new());
        for list in lists {
            let start = entries.len();
            entries.extend(list);
            let added = entries.iter().enumerate().skip(start);
            for (at, entry) in added.filter(|(_, it)| it.decision != Decision::Allow) {
                paths.extend(entry.rule.path_pattern().map(|_| at));
                exceptions.extend(entry.rule.is_exception().then_some(start..=at));
            }
        }
        Self {
            allowing: index(&entries, false),
            restricting: index(&entries, true),
            paths: paths.into(),
            exceptions: exceptions.into(),
            entries,
            sealed: Vec::new(),
        }
    }

    /// Adds allow rules that are kept without their secrets.
    pub fn with_sealed(self, sealed: Vec<SealedEntry>) -> Self {
        Self { sealed, ..self }
    }

    pub(crate) fn sealed(&self) -> &[SealedEntry] {
        &self.sealed
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// An estimate of the memory that it holds, for a cache. Rules that it shares with another set
    /// count in full.
    pub fn heap_bytes(&self) -> usize {
        let rules: usize = self
            .entries
            .iter()
            .map(|entry| entry.rule.heap_bytes())
            .sum();
        self.entries.capacity() * size_of::<Entry>()
            + rules
            + size_of_val(&*self.paths)
            + self.allowing.heap_bytes()
            + self.restricting.heap_bytes()
    }

    fn by_position<'s>(&'s self, mut visit: impl FnMut(&'s Entry)) -> impl FnMut(usize) {
        move |at| self.entries.get(at).into_iter().for_each(&mut visit)
    }

    /// Visits the allow rules that could cover a fact, some perhaps twice.
    pub(crate) fn visit_allowing<'s>(
        &'s self,
        scene: &CallView,
        index: usize,
        visit: impl FnMut(&'s Entry),
    ) {
        let shelves = &self.allowing;
        let facts = scene.facts;
        let visit = &mut self.by_position(visit);
        let Some(fact) = facts.list.get(index) else {
            return;
        };
        visit_common(shelves, scene, fact, visit);
        if shelves.has(KeySpace::Lines)
            && let Some(line) = facts.line_of(index)
        {
            shelves.prefixes_of(KeySpace::Lines, line.as_bytes(), visit);
        }
        if let Some(command) = facts
            .command(index)
            .filter(|_| shelves.has(KeySpace::Commands))
        {
            let mut by_words = |command: &Command| {
                for view in command.narrow_views(&facts.anchors) {
                    shelves.prefixes_of(KeySpace::Commands, view, visit);
                }
            };
            let around = command
                .layers
                .iter()
                .map(|layer| layer.command)
                .chain(command.part_of);
            around
                .filter_map(|at| facts.command(at))
                .for_each(&mut by_words);
            by_words(command);
        }
    }

    pub(crate) fn visit_allowing_path<'s>(
        &'s self,
        anchors: &Anchors,
        path: &[u8],
        visit: impl FnMut(&'s Entry),
    ) {
        let visit = &mut self.by_position(visit);
        self.allowing.prefixes_of(KeySpace::Tools, b"", visit);
        visit_for_path(&self.allowing, anchors, path, visit);
    }

    /// Visits the deny and ask rules that could match a fact, some perhaps twice.
    pub(crate) fn visit_restricting<'s>(
        &'s self,
        scene: &CallView,
        fact: &Fact,
        mut visit: impl FnMut(&'s Entry),
    ) {
        let unless_excepted = |entry: &'s Entry| match &fact.subject {
            Subject::File(file)
                if self
                    .exceptions(entry)
                    .any(|it| it.excepts(&scene.facts.anchors, &file.path)) => {}
            _ => visit(entry),
        };
        let shelves = &self.restricting;
        let visit = &mut self.by_position(unless_excepted);
        visit_common(shelves, scene, fact, visit);
        match &fact.subject {
            Subject::Undetermined { .. } => {
                visit_all(shelves, &[KeySpace::Commands, KeySpace::Hosts], visit);
                visit_all(shelves, &KeySpace::PATHS, visit);
            }
            Subject::Command(command) if shelves.has(KeySpace::Commands) => {
                for view in command.wide_views(&scene.facts.anchors) {
                    shelves.prefixes_of(KeySpace::Commands, view, visit);
                    if has_unknown(view) {
                        shelves.extensions_of(KeySpace::Commands, known_prefix(view), visit);
                    }
                }
                command.visit_by_meaning(shelves, &scene.facts.anchors, visit);
            }
            _ => {}
        }
    }

    pub(crate) fn restricting_paths(&self) -> impl Iterator<Item = &Entry> {
        self.paths.iter().filter_map(|&at| self.entries.get(at))
    }

    pub(crate) fn exceptions<'s>(&'s self, entry: &'s Entry) -> impl Iterator<Item = &'s Rule> {
        let stretches = self.exceptions.iter().cloned();
        stretches
            .filter_map(|stretch| self.entries.get(stretch)?.split_last())
            // Entries share one `Vec`, so address order is list order.
            .filter(move |(_, before)| before.as_ptr_range().contains(&std::ptr::from_ref(entry)))
            .map(|(exception, _)| exception)
            .filter(move |exception| is_exception_to(exception, entry))
            .map(|exception| &exception.rule)
    }

    /// Visits the deny and ask rules that could match every call of a tool.
    pub(crate) fn visit_restricting_tool<'s>(&'s self, name: &str, visit: impl FnMut(&'s Entry)) {
        self.restricting.prefixes_of(
            KeySpace::Tools,
            name.as_bytes(),
            &mut self.by_position(visit),
        );
    }
}

#[cfg(test)]
mod tests;
