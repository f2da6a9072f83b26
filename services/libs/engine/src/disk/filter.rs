//! Which files in a folder a program reads.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};

use crate::{
    path::{Remainder, alternatives},
    text::{globs_as_text, last_name},
    wildcard::{Glob, matches, overlaps},
};

/// The default includes every file and follows no link.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    /// As in ripgrep, a glob, a type or a negation in an ignore file brings a hidden file back.
    pub skips_hidden: bool,
    pub ignored: Ignored,
    pub follows_links: bool,
    /// As in ugrep, a negation in a `.gitignore` brings back what `names` leave out.
    pub negations_win: bool,
    /// The folder that the program runs in, where `globs` start.
    pub base: String,
    /// ripgrep's `--glob`, in order.
    pub globs: Vec<PathGlob>,
    /// ripgrep's `--type`.
    pub types: Vec<String>,
    /// In order. [`Matcher`](super::Matcher) applies these.
    pub names: Vec<NameFilter>,
}

/// The files that a program skips by default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ignored {
    #[default]
    None,
    /// Those that git ignores.
    Git,
    /// Also those of `.ignore` and `.rgignore`.
    Ripgrep,
    /// Those that git does not track.
    Untracked,
    /// Untracked files, and those that match git's index.
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathGlob {
    pub glob: String,
    pub ignore_case: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NameFilter {
    /// As in grep, the last match wins. A file with no match is read unless the first filter is an
    /// `Include`.
    Include(String),
    Exclude(String),
    ExcludeFolder(String),
    /// Leaves out files and folders alike.
    Omit(String),
    /// `find -name`: a file counts if it, or a folder on the way to it, matches.
    Only(String),
}

impl NameFilter {
    pub(crate) fn glob(&self) -> &str {
        let (Self::Include(glob)
        | Self::Exclude(glob)
        | Self::ExcludeFolder(glob)
        | Self::Omit(glob)
        | Self::Only(glob)) = self;
        glob
    }
}

/// Whether the filters leave a file out, given tests of a glob on its name and on its whole path.
pub fn skips_file<'f, G: Copy>(
    filters: impl Iterator<Item = (&'f NameFilter, G)>,
    matches: impl Fn(G) -> bool,
    may_match: impl Fn(G) -> bool,
    may_match_in_path: impl Fn(G) -> bool,
) -> bool {
    let mut included = None;
    for (filter, glob) in filters {
        match filter {
            NameFilter::Include(_) => included = Some(included == Some(true) || may_match(glob)),
            NameFilter::Exclude(_) => included = Some(included != Some(false) && !matches(glob)),
            NameFilter::Omit(_) if matches(glob) => return true,
            NameFilter::Only(_) if !may_match_in_path(glob) => return true,
            _ => {}
        }
    }
    included == Some(false)
}

impl Filter {
    /// The filter, assuming that ignore files re-include all that they can.
    pub(crate) fn most_inclusive(&self) -> Self {
        let widest = |filter: &NameFilter| match filter {
            // `find -name` may match a folder above the file.
            NameFilter::Only(_) => None,
            NameFilter::ExcludeFolder(_) if self.negations_win => None,
            NameFilter::Exclude(_) if self.negations_win => {
                Some(NameFilter::Exclude(String::new()))
            }
            _ => Some(filter.clone()),
        };
        Self {
            skips_hidden: false,
            names: self.names.iter().filter_map(widest).collect(),
            ..self.clone()
        }
    }

    /// Whether the filter leaves out every file that a rule could match, judging by names alone.
    pub(crate) fn clears(&self, rest: &Remainder) -> bool {
        let file = rest.file();
        let mut names = rest.names();
        rest.folders().any(|folder| self.excludes_folder(folder))
            || file.is_some_and(|file| self.excludes_file(file, rest))
            || (self.skips_hidden
                && names.any(|name| name.starts_with(b".") && !self.may_reinclude(name)))
    }

    fn excludes_folder(&self, name: &[u8]) -> bool {
        let by_name = self.names.iter().any(|filter| match filter {
            NameFilter::ExcludeFolder(glob) | NameFilter::Omit(glob) => matches_all(glob, name),
            _ => false,
        });
        by_name || self.is_negated(name, true)
    }

    fn excludes_file(&self, name: &[u8], rest: &Remainder) -> bool {
        let is_skipped = skips_file(
            self.names.iter().map(|filter| (filter, filter.glob())),
            |glob| matches_all(glob, name),
            |glob| matches_any(glob, name),
            |glob| rest.names().any(|name| matches_any(glob, name)),
        );
        let lists_files =
            !self.types.is_empty() || self.globs.iter().any(|it| !it.glob.starts_with('!'));
        is_skipped || self.is_negated(name, false) || (lists_files && !self.may_reinclude(name))
    }

    /// Whether a `!glob` leaves the name out wherever it is, and no later glob could bring it back.
    fn is_negated(&self, name: &[u8], is_folder: bool) -> bool {
        self.globs
            .iter()
            .fold(false, |negated, it| match it.glob.strip_prefix('!') {
                Some(glob) => {
                    let anywhere = glob.strip_prefix("**/");
                    let folder = anywhere
                        .and_then(|glob| glob.strip_suffix("/**"))
                        .or_else(|| glob.strip_suffix('/'));
                    negated
                        || matches_all(
                            folder.filter(|_| is_folder).or(anywhere).unwrap_or(glob),
                            name,
                        )
                }
                None => negated && !it.may_match(name),
            })
    }

    fn may_reinclude(&self, name: &[u8]) -> bool {
        let of_type = |name_of_type: &String| {
            TYPES
                .get(name_of_type)
                .is_none_or(|globs| globs.iter().any(|glob| matches_any(glob, name)))
        };
        self.globs
            .iter()
            .any(|it| !it.glob.starts_with('!') && it.may_match(name))
            || self.types.iter().any(of_type)
    }
}

/// The globs of each of ripgrep's file types.
static TYPES: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    let definitions = ignore::types::TypesBuilder::new()
        .add_defaults()
        .definitions();
    definitions
        .iter()
        .map(|it| (it.name().to_owned(), it.globs().to_vec()))
        .collect()
});

impl PathGlob {
    fn may_match(&self, name: &[u8]) -> bool {
        let Ok(mut globs) = alternatives(self.glob.trim_end()) else {
            return true;
        };
        globs.push(self.glob.trim_end().to_owned());
        globs.iter().any(|glob| {
            let last = last_name(glob.trim_end_matches('/'));
            let has_one_alternative = last.contains('{') && !last.contains(',');
            has_one_alternative
                || matches_any(last, name)
                || (self.ignore_case
                    && matches_any(&last.to_lowercase(), &name.to_ascii_lowercase()))
        })
    }
}

/// Whether the glob matches every name that `name`, which may be a glob too, stands for.
fn matches_all(glob: &str, name: &[u8]) -> bool {
    let glob = Glob::new(glob);
    str::from_utf8(name).map_or_else(|_| matches(glob.marked(), name), |name| glob.is_match(name))
}

/// Whether the glob matches any name that `name` stands for.
fn matches_any(glob: &str, name: &[u8]) -> bool {
    // Unlike a shell's, a rule's wildcards match a leading dot.
    overlaps(Glob::new(glob).marked(), &globs_as_text(name))
}
