//! Matches paths during a scan, so that only a restricted file's name is ever reported.

use serde::{Deserialize, Serialize};

use super::{Look, NameFilter};
use crate::{
    Context, Rule, RuleError,
    path::{Anchors, NameTest},
    text::last_name,
    wildcard::{Fit, Glob},
};

/// Deny and ask rules on paths, with all that they need to be matched elsewhere.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestrictedPaths {
    /// Each rule, then its exceptions.
    rules: Vec<(String, Vec<String>)>,
    workspace: String,
    cwd: String,
    home: Option<String>,
    additional_directories: Vec<String>,
    worktrees: Vec<String>,
    case_insensitive: bool,
}

impl RestrictedPaths {
    pub(crate) fn new(
        context: &Context,
        worktrees: &[String],
        rules: Vec<(String, Vec<String>)>,
    ) -> Self {
        Self {
            rules,
            workspace: context.workspace.clone(),
            cwd: context.cwd.clone(),
            home: context.home.clone(),
            additional_directories: context.additional_directories.clone(),
            worktrees: worktrees.to_vec(),
            case_insensitive: context.case_insensitive_paths,
        }
    }
}

/// A look's rules and filters on names, compiled. Paths are absolute, with no `.` or `..`.
pub struct Matcher<'l> {
    anchors: Anchors<'l>,
    fold: bool,
    rules: Vec<(Rule, Vec<Rule>)>,
    glob: Vec<Glob>,
    names: Vec<(&'l NameFilter, Glob)>,
}

/// A quick first test of the entries of one folder.
pub struct FolderMatcher<'m>(NameTest<'m>);

impl Look {
    pub fn matcher(&self) -> Result<Matcher<'_>, RuleError> {
        let restricted = &self.restricted;
        let compile = |(rule, exceptions): &(String, Vec<String>)| {
            Ok((
                Rule::parse(rule)?,
                exceptions
                    .iter()
                    .map(|text| Rule::parse(text))
                    .collect::<Result<_, _>>()?,
            ))
        };
        let names = self
            .filter
            .iter()
            .flat_map(|filter| &filter.names)
            .map(|filter| (filter, Glob::new(filter.glob())));
        let mut anchors = Anchors::of(
            &restricted.workspace,
            &restricted.cwd,
            restricted.home.as_deref(),
        );
        anchors.additional = &restricted.additional_directories;
        anchors.worktrees = &restricted.worktrees;
        Ok(Matcher {
            anchors,
            fold: restricted.case_insensitive,
            rules: restricted
                .rules
                .iter()
                .map(compile)
                .collect::<Result<_, RuleError>>()?,
            glob: self.glob.iter().map(|segment| Glob::new(segment)).collect(),
            names: names.collect(),
        })
    }
}

impl Matcher<'_> {
    /// The rule that restricts the path, if one does.
    pub fn restriction(&self, path: &str) -> Option<&str> {
        let path = path.as_bytes();
        let restricts = |(rule, exceptions): &&(Rule, Vec<Rule>)| {
            rule.path_pattern()
                .is_some_and(|pattern| pattern.restricts(&self.anchors, path, self.fold) > Fit::No)
                && !exceptions
                    .iter()
                    .any(|exception| exception.excepts(&self.anchors, path))
        };
        self.rules
            .iter()
            .find(restricts)
            .map(|(rule, _)| rule.text())
    }

    /// `None` if nothing below the folder can be restricted, links aside.
    pub fn in_folder(&self, folder: &str) -> Option<FolderMatcher<'_>> {
        let mut test = NameTest::new(self.fold);
        let mut reaches = false;
        for pattern in self
            .rules
            .iter()
            .filter_map(|(rule, _)| rule.path_pattern())
        {
            pattern.visit_remainders(&self.anchors, folder.as_bytes(), self.fold, &mut |rest| {
                reaches = true;
                test.add(&rest);
            });
        }
        reaches.then_some(FolderMatcher(test))
    }

    /// Whether a shell would expand the segment of the look's glob at `position` to this name.
    pub fn glob_matches(&self, position: usize, name: &str) -> bool {
        self.glob.get(position).is_some_and(|glob| {
            let spells_dot = glob.marked().starts_with(b".");
            (spells_dot || !name.starts_with('.')) && glob.may_match(name)
        })
    }

    /// Whether the filters on names keep the program out of a folder of this name.
    pub fn skips_folder(&self, name: &str) -> bool {
        let skips = |filter: &NameFilter| {
            matches!(filter, NameFilter::ExcludeFolder(_) | NameFilter::Omit(_))
        };
        self.names
            .iter()
            .any(|(filter, glob)| skips(filter) && glob.is_match(name))
    }

    /// Whether the name filters exclude this file.
    pub fn skips_file(&self, path: &str) -> bool {
        let name = last_name(path);
        super::filter::skips_file(
            self.names.iter().map(|(filter, glob)| (*filter, glob)),
            |glob| glob.is_match(name),
            |glob| glob.may_match(name),
            |glob| path.split('/').any(|name| glob.may_match(name)),
        )
    }
}

impl FolderMatcher<'_> {
    /// False if a file of this name is certainly not restricted. Otherwise [`Matcher::restriction`]
    /// decides.
    pub fn may_restrict(&self, name: &str) -> bool {
        self.0.may_match(name.as_bytes())
    }
}
