//! Rules with their lists and sources, indexed so that a decision tries only those that can match.

use crate::facts::{Fact, Subject};
use crate::index::PrefixIndex;
use crate::rule::{Scene, Shelf};
use crate::text::{HOME, has_unknown, known_prefix};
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
    allowing: Shelves,
    restricting: Shelves,
}

/// The index only narrows the search: each rule that it yields is still matched in full.
#[derive(Debug, Clone, Default)]
struct Shelves {
    tools: PrefixIndex,
    commands: PrefixIndex,
    lines: PrefixIndex,
    paths: PrefixIndex,
    hosts: PrefixIndex,
    names: PrefixIndex,
}

impl Shelves {
    fn new(entries: &[Entry], wide: bool) -> Self {
        let chosen = entries.iter().enumerate().filter(|(_, entry)| (entry.decision != Decision::Allow) == wide);
        let mut keys: Vec<_> =
            chosen.flat_map(|(at, entry)| entry.rule.keys(wide).into_iter().map(move |key| (key, at))).collect();
        let mut shelf = |wanted: Shelf| {
            let taken = keys.extract_if(.., |((shelf, _), _)| *shelf == wanted);
            PrefixIndex::new(taken.map(|((_, key), at)| (key, at)).collect())
        };
        Self {
            tools: shelf(Shelf::Tools),
            commands: shelf(Shelf::Commands),
            lines: shelf(Shelf::Lines),
            paths: shelf(Shelf::Paths),
            hosts: shelf(Shelf::Hosts),
            names: shelf(Shelf::Names),
        }
    }

    /// The candidates that allow and restrictive rules find in the same way.
    fn visit_common(&self, scene: &Scene, fact: &Fact, visit: &mut impl FnMut(usize)) {
        self.tools.prefixes_of(scene.tool.name.as_bytes()).for_each(&mut *visit);
        match &fact.subject {
            Subject::Name(name) => self.names.prefixes_of(name.as_bytes()).for_each(visit),
            Subject::File { .. } if self.paths.is_empty() => {}
            Subject::File { path, .. }
                if has_unknown(path) || path.contains(&HOME) || !scene.facts.anchors.are_known() =>
            {
                self.paths.extensions_of(b"").for_each(visit);
            }
            Subject::File { path, .. } => {
                path::index_keys(&scene.facts.anchors, path, |key| self.paths.prefixes_of(key).for_each(&mut *visit));
            }
            Subject::Url(address) => match &address.host {
                Some(name) => self.hosts.prefixes_of(&host::index_key(name)).for_each(visit),
                None => self.hosts.extensions_of(b"").for_each(visit),
            },
            _ => {}
        }
    }
}

impl RuleSet {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        let entries: Vec<Entry> = entries.into_iter().collect();
        Self { allowing: Shelves::new(&entries, false), restricting: Shelves::new(&entries, true), entries }
    }

    /// The entries, in the order given.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Visits the allow rules that could cover a fact, some perhaps twice.
    pub(crate) fn visit_allowing<'s>(&'s self, scene: &Scene, index: usize, mut visit: impl FnMut(&'s Entry)) {
        let (shelves, facts) = (&self.allowing, scene.facts);
        let mut visit = |at| self.entries.get(at).into_iter().for_each(&mut visit);
        let Some(fact) = facts.list.get(index) else { return };
        shelves.visit_common(scene, fact, &mut visit);
        if let Some(line) = facts.line_of(index) {
            shelves.lines.prefixes_of(line.as_bytes()).for_each(&mut visit);
        }
        if let Some(command) = facts.command(index).filter(|_| !shelves.commands.is_empty()) {
            let wrappers = command.layers.iter().filter_map(|layer| facts.command(layer.command));
            for view in wrappers.chain([command]).flat_map(|command| command.narrow_views(&facts.anchors)) {
                shelves.commands.prefixes_of(view).for_each(&mut visit);
            }
        }
    }

    /// Visits the deny and ask rules that could match a fact, some perhaps twice.
    pub(crate) fn visit_restricting<'s>(&'s self, scene: &Scene, fact: &Fact, mut visit: impl FnMut(&'s Entry)) {
        let shelves = &self.restricting;
        let mut visit = |at| self.entries.get(at).into_iter().for_each(&mut visit);
        shelves.visit_common(scene, fact, &mut visit);
        match &fact.subject {
            Subject::Undetermined { .. } => {
                let scoped = [&shelves.commands, &shelves.paths, &shelves.hosts];
                scoped.into_iter().flat_map(|shelf| shelf.extensions_of(b"")).for_each(visit);
            }
            Subject::Command(command) if !shelves.commands.is_empty() => {
                for view in command.wide_views(&scene.facts.anchors) {
                    shelves.commands.prefixes_of(view).for_each(&mut visit);
                    if has_unknown(view) {
                        shelves.commands.extensions_of(known_prefix(view)).for_each(&mut visit);
                    }
                }
            }
            _ => {}
        }
    }

    /// The deny and ask rules on paths, and those on whole tools.
    pub(crate) fn restricting_paths(&self) -> impl Iterator<Item = &Entry> {
        let candidates = self.restricting.paths.extensions_of(b"").chain(self.restricting.tools.prefixes_of(b""));
        candidates.filter_map(|at| self.entries.get(at))
    }

    /// The deny and ask rules that could match every call of a tool.
    pub(crate) fn restricting_tool(&self, name: &str) -> impl Iterator<Item = &Entry> {
        self.restricting.tools.prefixes_of(name.as_bytes()).filter_map(|at| self.entries.get(at))
    }
}

#[cfg(test)]
mod tests;
