//! Whether a rule covers a fact, in its narrow reading, or restricts it, in its wide one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{Rule, Scope, Selector};
use crate::ToolKind;
use crate::facts::{Fact, Facts, Need, Searched, Subject};
use crate::path::Protected;
use crate::text::{contains, lowercase};
use crate::tools::Tool;
use crate::wildcard::{Fit, Glob};

/// One call, as rules see it.
pub(crate) struct Scene<'s> {
    pub tool: &'s Tool<'s>,
    pub input: &'s Value,
    pub facts: &'s Facts<'s>,
    /// How each pattern with operators fits each fact, by the pattern's address.
    pub(super) neighbour_fits: RefCell<Option<BTreeMap<usize, Vec<Fit>>>>,
}

impl<'s> Scene<'s> {
    pub fn new(tool: &'s Tool<'s>, input: &'s Value, facts: &'s Facts<'s>) -> Self {
        Self { tool, input, facts, neighbour_fits: RefCell::default() }
    }
}

impl Rule {
    /// Whether the rule is about this tool. In the wide reading a glob reaches every alias of a name that it matches.
    pub(crate) fn names(&self, tool: &Tool, wide: bool) -> bool {
        match (&self.0.selector, tool.kind) {
            (Selector::Kind(own), kind) => {
                kind.is_some_and(|kind| if wide { own.catches(kind) } else { own.covers(kind) })
            }
            (Selector::Name(name), _) => *name == tool.name,
            (Selector::Glob { aliased, .. }, Some(kind)) if wide && aliased.contains(&kind) => true,
            (Selector::Glob { glob, .. }, _) => glob.is_match(&tool.name),
        }
    }

    fn scopes<'r>(&'r self, tool: &Tool) -> impl Iterator<Item = &'r Scope> {
        let fields = tool.kind.map_or(&[][..], ToolKind::fields);
        self.0.scopes.iter().map(move |scope| match scope {
            Scope::Field { name, typed: Some(typed), .. } if fields.contains(&name.as_str()) => typed,
            _ => scope,
        })
    }

    pub(crate) fn covers(&self, scene: &Scene, index: usize) -> bool {
        let Some(Fact { subject, .. }) = scene.facts.list.get(index) else { return false };
        let named = self.names(scene.tool, false);
        let about_it = match subject {
            _ if named && self.is_unscoped() => return true,
            Subject::Undetermined { .. } => false,
            // A redirect takes a rule for writes, or one that is the whole line.
            Subject::File { access, .. } if scene.tool.kind == Some(ToolKind::Shell) => {
                matches!(self.0.selector, Selector::Kind(own) if own.covers(*access))
                    || (named && self.scopes(scene.tool).any(|scope| matches!(scope, Scope::Command(_))))
            }
            _ => named,
        };
        about_it && self.scopes(scene.tool).all(|scope| scope.covers(scene, index, subject))
    }

    /// Whether a rule that covers a write also spells out the protected path that it goes to.
    pub(crate) fn spells(&self, scene: &Scene, protected: &Protected) -> bool {
        self.scopes(scene.tool).any(|scope| match scope {
            Scope::Path(pattern) => pattern.spells(&scene.facts.anchors, protected),
            Scope::Command(pattern) => pattern.line.as_ref().is_some_and(|line| {
                let line = lowercase(line.as_bytes());
                protected.names.iter().all(|name| contains(&line, name))
            }),
            _ => false,
        })
    }

    pub(crate) fn restricts(&self, scene: &Scene, index: usize, denies: bool) -> Fit {
        let Some(Fact { subject, need }) = scene.facts.list.get(index) else { return Fit::No };
        // What must not be read must not be edited either, since an edit shows the file.
        let hides = denies && self.0.scopes.iter().any(|scope| matches!(scope, Scope::Path(_)));
        let catches = |kind: &ToolKind| matches!(self.0.selector, Selector::Kind(own) if own.catches(*kind) || (hides && own == ToolKind::Read && kind.writes()));
        let named = Fit::yes_if(*need != Need::Unlisted && self.names(scene.tool, true));
        let about_it = match subject {
            Subject::Command(_) => Fit::yes_if(self.names(scene.tool, true)),
            Subject::File { access, .. } => Fit::yes_if(catches(access)).max(named),
            Subject::Url(_) => Fit::yes_if(catches(&ToolKind::Fetch)).max(named),
            Subject::Undetermined { reach, .. } => Fit::might_if(reach.0.iter().any(catches)).max(named),
            Subject::Tool | Subject::Name(_) => named,
        };
        self.scopes(scene.tool).fold(about_it, |fit, scope| match fit {
            Fit::No => Fit::No,
            _ => fit.min(scope.restricts(scene, index, subject)),
        })
    }

    /// Whether the rule can restrict reading something in a folder that a command searches.
    pub(crate) fn restricts_below(&self, facts: &Facts, searched: &Searched) -> bool {
        let fold = facts.context.case_insensitive_paths;
        matches!(self.0.selector, Selector::Kind(ToolKind::Read | ToolKind::Search))
            && !self.is_unscoped()
            && self.0.scopes.iter().all(|scope| {
                matches!(scope, Scope::Path(path) if { let filter = crate::Filter { skips_hidden: searched.skips_hidden, ..Default::default() }; let mut found = false; path.visit_remainders(&facts.anchors, &searched.root, fold, &mut |rest| found |= !filter.clears(&rest)); found })
            })
    }
}

impl Scope {
    fn covers(&self, scene: &Scene, index: usize, subject: &Subject) -> bool {
        let facts = scene.facts;
        match (self, subject) {
            (Self::Command(pattern), Subject::Command(command)) => {
                pattern.covers(facts, command) || pattern.covers_line(facts, index)
            }
            (Self::Command(pattern), Subject::File { linked: false, .. }) => pattern.covers_line(facts, index),
            (Self::Path(pattern), Subject::File { path, .. }) => pattern.covers(&facts.anchors, path),
            (Self::Host(pattern), Subject::Url(address)) => pattern.covers(address),
            (Self::Name(glob), Subject::Name(name)) => glob.is_match(name),
            (Self::Field { name, glob, .. }, _) => {
                let values = field_values(scene.input, name);
                // A condition on `url` must not let a second URL in through `urls`.
                let own_field = scene.tool.kind.is_some_and(|kind| kind.fields().contains(&name.as_str()));
                let own_text = match subject {
                    Subject::Url(address) if own_field => glob.is_match(&address.text),
                    Subject::Name(text) if own_field => glob.is_match(text),
                    _ => true,
                };
                own_text && !values.is_empty() && values.iter().all(|value| value_matches(glob, value))
            }
            _ => false,
        }
    }

    fn restricts(&self, scene: &Scene, index: usize, subject: &Subject) -> Fit {
        let facts = scene.facts;
        match (self, subject) {
            (Self::Command(pattern), Subject::Command(command)) => pattern.restricts(scene, index, command),
            (Self::Path(pattern), Subject::File { path, .. }) => {
                pattern.restricts(&facts.anchors, path, facts.context.case_insensitive_paths)
            }
            (Self::Host(pattern) | Self::WholeHost(pattern), Subject::Url(address)) => pattern.restricts(address),
            // Claude Code's `Skill(name *)` means that skill with any arguments.
            (Self::Name(glob), Subject::Name(name)) => {
                Fit::yes_if(glob.is_match(name) || glob.is_match(&format!("{name} ")))
            }
            (Self::Field { name, glob, .. }, _) => {
                Fit::yes_if(field_values(scene.input, name).iter().any(|value| value_matches(glob, value)))
            }
            (Self::Command(_), Subject::Undetermined { reach, .. }) => {
                Fit::might_if(reach.0.contains(&ToolKind::Shell))
            }
            (Self::Path(_) | Self::Host(_) | Self::WholeHost(_), Subject::Undetermined { .. })
            | (Self::Unsupported, _) => Fit::Might,
            _ => Fit::No,
        }
    }
}

fn field_values<'v>(input: &'v Value, field: &str) -> &'v [Value] {
    match crate::input::field(input, field) {
        Some(Value::Array(items)) => items,
        None | Some(Value::Null) => &[],
        Some(value) => std::slice::from_ref(value),
    }
}

fn value_matches(glob: &Glob, value: &Value) -> bool {
    value.as_str().map_or_else(|| glob.is_match(&value.to_string()), |text| glob.is_match(text))
}
