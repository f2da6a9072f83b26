//! Whether a folder that a call goes through, or a glob that it names, holds a file that a rule
//! restricts.

use std::cell::RefCell;

use crate::{
    Decision, Entry, Filter, Ignored, Look, LookResult, RestrictedPaths, RuleSet, ToolKind,
    facts::{Extent, Facts, File, Purpose, Traversal},
    judge::prefer,
    limits,
    path::{ANYWHERE, Remainder, segments},
    rule::escape_glob,
    text::{HOME, NUMBER, ONE, STAR, has_unknown, head, is_unknown, known_prefix, show, tail},
};

/// Why a rule may bear on files that a call does not name.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    /// The disk shows this file.
    Found(&'a str),
    /// There is too much on the disk to look through.
    TooLarge,
    /// The rule's own text, since there are no facts from the disk.
    Names,
}

pub enum Finding<'a> {
    /// The disk shows that no restricted file is reached, so a glob cannot match one either.
    Clear,
    Reaches(&'a Entry, Evidence<'a>),
    /// Nothing is known beyond what the path itself says.
    Unseen,
}

/// A deny or ask rule on paths, with the set that holds its exceptions.
type Candidate<'a> = (&'a RuleSet, &'a Entry);

pub struct Folders<'a> {
    facts: &'a Facts<'a>,
    rules: &'a [&'a RuleSet],
    /// Scans that the verdict must still request.
    pub looks: RefCell<Vec<Look>>,
    /// What a host that filters its searches has to leave out.
    pub exclude: RefCell<Vec<String>>,
}

impl<'a> Folders<'a> {
    pub fn new(facts: &'a Facts<'a>, rules: &'a [&'a RuleSet]) -> Self {
        Self {
            facts,
            rules,
            looks: RefCell::default(),
            exclude: RefCell::default(),
        }
    }

    pub fn examine(&self, file: &File) -> Finding<'a> {
        let is_glob = has_unknown(&file.path);
        let has_disk = self.facts.disk.is_some() && !file.path.contains(&HOME);
        match &file.extent {
            _ if file.path == ANYWHERE || file.is_no_folder() => Finding::Unseen,
            Extent::UnknownNewFiles => self.by_names(file, None),
            Extent::Contents(_)
                if file.access == ToolKind::Search && self.facts.context.filters_searches =>
            {
                self.exclude_from(file);
                Finding::Unseen
            }
            Extent::Contents(sweep) if has_disk && !sweep.reads_history => {
                self.on_disk(file, Some(sweep))
            }
            Extent::Contents(sweep) => self.by_names(file, Some(sweep)),
            Extent::Itself if is_glob && has_disk => self.on_disk(file, None),
            Extent::Itself | Extent::Listing => Finding::Unseen,
        }
    }

    /// The rules that care about what the call does to the files.
    fn candidates(&self, file: &File) -> Vec<Candidate<'a>> {
        let only_changes = match &file.extent {
            Extent::Contents(sweep) => sweep.purpose == Purpose::Changes,
            extent => matches!(extent, Extent::UnknownNewFiles),
        };
        let cares = |entry: &Entry| match entry.rule.kind() {
            // What must not be read must not be edited or moved either.
            Some(ToolKind::Read) => {
                !file.access.writes() || (entry.decision == Decision::Deny && !only_changes)
            }
            Some(ToolKind::Search) => !file.access.writes() && file.sweep().is_some(),
            kind => kind.is_some_and(ToolKind::writes) && file.access.writes(),
        };
        let mut found = Vec::new();
        for &set in self.rules {
            found.extend(
                set.restricting_paths()
                    .filter(|entry| cares(entry))
                    .map(|entry| (set, entry)),
            );
        }
        found
    }

    /// Visits the part of the rule left to match below the folder, unless the filter excludes it.
    fn remainders(
        &self,
        entry: &Entry,
        file: &File,
        filter: Option<&Filter>,
        visit: &mut dyn FnMut(&Remainder),
    ) {
        let Some(pattern) = entry.rule.path_pattern() else {
            return;
        };
        let fold = self.facts.context.case_insensitive_paths;
        pattern.visit_remainders(&self.facts.anchors, &file.path, fold, &mut |rest| {
            if !filter.is_some_and(|filter| filter.clears(&rest)) {
                visit(&rest);
            }
        });
    }

    /// Judges without a disk. A rule that matches at any depth counts only if files are printed.
    fn by_names(&self, file: &File, sweep: Option<&Traversal>) -> Finding<'a> {
        let prints = sweep.is_some_and(|sweep| sweep.purpose == Purpose::Prints);
        let mut best = None;
        for (_, entry) in self.candidates(file) {
            let mut counts = entry.rule.path_pattern().is_some_and(|it| {
                // `secrets/**` matches at any depth, but its author has said where one such folder
                // is.
                sweep.is_none_or(|sweep| sweep.filter == Default::default())
                    && it.is_anchored_below(&self.facts.anchors, &file.path)
            });
            self.remainders(entry, file, sweep.map(|sweep| &sweep.filter), &mut |rest| {
                counts |= prints || !rest.floats
            });
            if counts {
                prefer(&mut best, entry);
            }
        }
        best.map_or(Finding::Unseen, |entry| {
            Finding::Reaches(entry, Evidence::Names)
        })
    }

    fn on_disk(&self, file: &File, sweep: Option<&Traversal>) -> Finding<'a> {
        let mut candidates = self.candidates(file);
        // A link can lead anywhere, whatever its own name.
        let meets_links =
            has_unknown(&file.path) || sweep.is_some_and(|sweep| sweep.filter.follows_links);
        let filter = sweep.map(|sweep| sweep.filter.most_inclusive());
        candidates.retain(|(_, entry)| {
            let mut counts = meets_links;
            self.remainders(entry, file, filter.as_ref(), &mut |_| counts = true);
            counts
        });
        let best = preferred(candidates.iter());
        let (Some(best), Some(disk)) = (best, self.facts.disk) else {
            return Finding::Clear;
        };
        let look = self.look(file, sweep, &candidates);
        match disk
            .looked
            .iter()
            .find(|looked| looked.look == look)
            .map(|looked| &looked.result)
        {
            Some(LookResult::Nothing) => Finding::Clear,
            Some(LookResult::Found { path, rule }) => {
                let named = preferred(candidates.iter().filter(|(_, it)| it.rule.text() == rule));
                Finding::Reaches(named.unwrap_or(best), Evidence::Found(path))
            }
            Some(LookResult::Unknown)
                if sweep.is_some_and(|it| it.filter.ignored == Ignored::Unchanged) =>
            {
                Finding::Unseen
            }
            Some(LookResult::Unknown) => {
                sweep.map_or(Finding::Unseen, |sweep| self.by_names(file, Some(sweep)))
            }
            Some(LookResult::TooLarge) => Finding::Reaches(best, Evidence::TooLarge),
            None => {
                let mut looks = self.looks.borrow_mut();
                if looks.len() + disk.looked.len() < limits::LOOKS && !looks.contains(&look) {
                    looks.push(look);
                }
                Finding::Reaches(best, Evidence::TooLarge)
            }
        }
    }

    fn look(&self, file: &File, sweep: Option<&Traversal>, candidates: &[Candidate]) -> Look {
        let with_exceptions = |(set, entry): &Candidate| {
            (
                entry.rule.text().to_owned(),
                set.exceptions(entry)
                    .map(|rule| rule.text().to_owned())
                    .collect(),
            )
        };
        let mut rules: Vec<_> = candidates.iter().map(with_exceptions).collect();
        rules.sort_unstable();
        rules.dedup();
        let known = known_prefix(&file.path);
        let end = if known.len() < file.path.len() {
            memchr::memrchr(b'/', known).unwrap_or(0)
        } else {
            known.len()
        };
        Look {
            path: show(head(&file.path, end.max(1))),
            glob: segments(tail(&file.path, end)).map(as_glob).collect(),
            filter: sweep.map(|sweep| sweep.filter.clone()),
            restricted: RestrictedPaths::new(
                self.facts.context,
                self.facts.anchors.worktrees,
                rules,
            ),
        }
    }

    fn exclude_from(&self, file: &File) {
        let mut exclude = self.exclude.borrow_mut();
        for (_, entry) in self.candidates(file) {
            self.remainders(entry, file, None, &mut |rest| {
                exclude.push(rest.as_gitignore())
            });
        }
        exclude.sort_unstable();
        exclude.dedup();
    }
}

fn preferred<'c, 'a: 'c>(candidates: impl Iterator<Item = &'c Candidate<'a>>) -> Option<&'a Entry> {
    let mut best = None;
    candidates.for_each(|(_, entry)| prefer(&mut best, entry));
    best
}

/// A segment of marked text as a rule would write it.
fn as_glob(segment: &[u8]) -> String {
    let parts = segment.chunk_by(|&one, &next| !is_unknown(one) && !is_unknown(next));
    let part = |part: &[u8]| match part {
        [ONE] => "?".to_owned(),
        [STAR | NUMBER] => "*".to_owned(),
        _ => escape_glob(&show(part)).into_owned(),
    };
    parts.map(part).collect()
}
