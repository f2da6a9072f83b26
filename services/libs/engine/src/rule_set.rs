//! Rules with their lists and sources, indexed so that a decision tries only those that can match.

use crate::facts::{Command, Fact, Subject};
use crate::index::{PrefixIndex, Shelf};
use crate::rule::Scene;
use crate::scan::any_byte;
use crate::text::{HOME, has_unknown, is_unknown, known_prefix};
use crate::{Decision, Rule, Source, host, path};

/// A rule in one of the three lists.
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
}

fn index(entries: &[Entry], wide: bool) -> PrefixIndex {
    let chosen = entries.iter().enumerate().filter(|(_, entry)| (entry.decision != Decision::Allow) == wide);
    PrefixIndex::new(
        chosen.flat_map(|(at, entry)| entry.rule.keys(wide).into_iter().map(move |key| (key, at))).collect(),
    )
}

fn visit_all(index: &PrefixIndex, shelves: &[Shelf], visit: &mut dyn FnMut(usize)) {
    shelves.iter().for_each(|&shelf| index.extensions_of(shelf, b"", visit));
}

/// The candidates that allow and restrictive rules find in the same way.
fn visit_common(index: &PrefixIndex, scene: &Scene, fact: &Fact, visit: &mut dyn FnMut(usize)) {
    index.prefixes_of(Shelf::Tools, scene.tool.name.as_bytes(), visit);
    match &fact.subject {
        Subject::Name(name) => index.prefixes_of(Shelf::Names, name.as_bytes(), visit),
        Subject::File { .. } if !Shelf::PATHS.iter().any(|&shelf| index.has(shelf)) => {}
        Subject::File { path, .. }
            if any_byte(path, |byte| is_unknown(byte) | (byte == HOME)) || !scene.facts.anchors.are_known() =>
        {
            visit_all(index, &Shelf::PATHS, visit);
        }
        Subject::File { path, .. } => path::visit_candidates(index, &scene.facts.anchors, path, visit),
        Subject::Url(address) => match &address.host {
            Some(name) => index.prefixes_of(Shelf::Hosts, &host::index_key(name), visit),
            None => visit_all(index, &[Shelf::Hosts], visit),
        },
        _ => {}
    }
}

impl RuleSet {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        let entries: Vec<Entry> = entries.into_iter().collect();
        Self { allowing: index(&entries, false), restricting: index(&entries, true), entries }
    }

    /// The entries, in the order given.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// An estimate of the memory that it holds, for a cache. Rules that it shares with another set count in full.
    pub fn heap_bytes(&self) -> usize {
        let rules: usize = self.entries.iter().map(|entry| entry.rule.heap_bytes()).sum();
        self.entries.capacity() * size_of::<Entry>()
            + rules
            + self.allowing.heap_bytes()
            + self.restricting.heap_bytes()
    }

    fn by_position<'s>(&'s self, mut visit: impl FnMut(&'s Entry)) -> impl FnMut(usize) {
        move |at| self.entries.get(at).into_iter().for_each(&mut visit)
    }

    /// Visits the allow rules that could cover a fact, some perhaps twice.
    pub(crate) fn visit_allowing<'s>(&'s self, scene: &Scene, index: usize, visit: impl FnMut(&'s Entry)) {
        let (shelves, facts, visit) = (&self.allowing, scene.facts, &mut self.by_position(visit));
        let Some(fact) = facts.list.get(index) else { return };
        visit_common(shelves, scene, fact, visit);
        if shelves.has(Shelf::Lines)
            && let Some(line) = facts.line_of(index)
        {
            shelves.prefixes_of(Shelf::Lines, line.as_bytes(), visit);
        }
        if let Some(command) = facts.command(index).filter(|_| shelves.has(Shelf::Commands)) {
            let mut by_words = |command: &Command| {
                for view in command.narrow_views(&facts.anchors) {
                    shelves.prefixes_of(Shelf::Commands, view, visit);
                }
            };
            command.layers.iter().filter_map(|layer| facts.command(layer.command)).for_each(&mut by_words);
            by_words(command);
        }
    }

    /// Visits the deny and ask rules that could match a fact, some perhaps twice.
    pub(crate) fn visit_restricting<'s>(&'s self, scene: &Scene, fact: &Fact, visit: impl FnMut(&'s Entry)) {
        let (shelves, visit) = (&self.restricting, &mut self.by_position(visit));
        visit_common(shelves, scene, fact, visit);
        match &fact.subject {
            Subject::Undetermined { .. } => {
                visit_all(shelves, &[Shelf::Commands, Shelf::Hosts], visit);
                visit_all(shelves, &Shelf::PATHS, visit);
            }
            Subject::Command(command) if shelves.has(Shelf::Commands) => {
                for view in command.wide_views(&scene.facts.anchors) {
                    shelves.prefixes_of(Shelf::Commands, view, visit);
                    if has_unknown(view) {
                        shelves.extensions_of(Shelf::Commands, known_prefix(view), visit);
                    }
                }
            }
            _ => {}
        }
    }

    /// Visits the deny and ask rules on paths, and those on whole tools.
    pub(crate) fn visit_restricting_paths<'s>(&'s self, visit: impl FnMut(&'s Entry)) {
        let visit = &mut self.by_position(visit);
        visit_all(&self.restricting, &Shelf::PATHS, visit);
        self.restricting.prefixes_of(Shelf::Tools, b"", visit);
    }

    /// Visits the deny and ask rules that could match every call of a tool.
    pub(crate) fn visit_restricting_tool<'s>(&'s self, name: &str, visit: impl FnMut(&'s Entry)) {
        self.restricting.prefixes_of(Shelf::Tools, name.as_bytes(), &mut self.by_position(visit));
    }
}

#[cfg(test)]
mod tests;
