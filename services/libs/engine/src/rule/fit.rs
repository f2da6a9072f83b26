//! Whether a rule covers a fact, in its narrow reading, or restricts it, in its wide one.

use std::{cell::RefCell, collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

use super::{Rule, Scope, Selector};
use crate::{
    Effect, ToolKind,
    facts::{Command, Extent, Fact, Facts, File, Need, Subject},
    guard::{Guard, GuardKind},
    input,
    json::is_omitted,
    path::{Anchors, PathPattern},
    text::STAR,
    tools::{DEFAULT_AGENT, Tool},
    wildcard::{Fit, Glob, matches},
};

/// One call, as rules see it.
pub struct CallView<'s> {
    pub tool: &'s Tool<'s>,
    pub input: &'s Value,
    pub facts: &'s Facts<'s>,
    /// Cached matches of patterns with operators, per fact, keyed by pattern address.
    pub neighbour_fits: RefCell<Option<BTreeMap<usize, Vec<Fit>>>>,
}

impl<'s> CallView<'s> {
    pub fn new(tool: &'s Tool<'s>, input: &'s Value, facts: &'s Facts<'s>) -> Self {
        Self {
            tool,
            input,
            facts,
            neighbour_fits: RefCell::default(),
        }
    }
}

impl Rule {
    /// Whether the rule is about this tool. In the wide reading a glob reaches every alias of a
    /// name that it matches.
    pub(crate) fn names(&self, tool: &Tool, wide: bool) -> bool {
        match (&self.0.selector, tool.kind) {
            (Selector::Kind(own), kind) => kind.is_some_and(|kind| {
                if wide {
                    own.catches(kind)
                } else {
                    own.covers(kind)
                }
            }),
            (Selector::Name(name), _) => *name == tool.name,
            (Selector::Glob { aliased, .. }, Some(kind)) if wide && aliased.contains(&kind) => true,
            (Selector::Glob { glob, .. }, _) => glob.is_match(&tool.name),
        }
    }

    fn scopes<'r>(&'r self, tool: &Tool) -> impl Iterator<Item = &'r Scope> {
        let fields = tool.kind.map_or(&[][..], ToolKind::fields);
        self.0.scopes.iter().map(move |scope| match scope {
            Scope::Field {
                name,
                typed: Some(typed),
                ..
            } if fields.contains(&name.as_str()) => typed,
            _ => scope,
        })
    }

    pub(crate) fn covers(&self, scene: &CallView, index: usize) -> bool {
        let Some(Fact { subject, .. }) = scene.facts.list.get(index) else {
            return false;
        };
        let named = self.names(scene.tool, false);
        let about_it = match subject {
            _ if named && self.is_unscoped() => return true,
            Subject::Undetermined { .. } => false,
            // A redirect needs a file rule, or a shell rule that equals the whole line.
            Subject::File(file) if matches!(scene.tool.kind, None | Some(ToolKind::Shell)) => {
                self.kind().is_some_and(|own| own.covers(file.access))
                    || (named
                        && self
                            .scopes(scene.tool)
                            .any(|scope| matches!(scope, Scope::Command(_))))
            }
            _ => named,
        };
        about_it
            && self
                .scopes(scene.tool)
                .all(|scope| scope.covers(scene, index, subject))
    }

    /// Whether it is a `ReadOnly(…)` rule that covers the command, provided that its files may be
    /// read.
    pub(crate) fn covers_but_for_files(&self, scene: &CallView, command: &Command) -> bool {
        matches!(self.0.scopes.as_slice(), [Scope::ReadOnly(pattern)]
            if scene.facts.does_at_most(command, Effect::ReadsElsewhere)
                && pattern.covers(scene.facts, command))
    }

    pub(crate) fn covers_reading(&self, anchors: &Anchors, path: &[u8]) -> bool {
        self.kind() == Some(ToolKind::Read)
            && (self.is_unscoped()
                || self
                    .path_pattern()
                    .is_some_and(|pattern| pattern.covers(anchors, path)))
    }

    /// Whether a rule that covers a guarded fact also spells out what is guarded.
    pub(crate) fn spells(&self, scene: &CallView, guard: &Guard) -> bool {
        self.scopes(scene.tool).any(|scope| match scope {
            Scope::Path(pattern) => pattern.spells(&scene.facts.anchors, &guard.spelled),
            Scope::Command(pattern) | Scope::ReadOnly(pattern) => {
                pattern.spells(&guard.spelled.names)
            }
            Scope::Host(pattern) => guard.kind == GuardKind::Gateway && pattern.is_one_host(),
            _ => false,
        })
    }

    pub(crate) fn restricts(&self, scene: &CallView, index: usize, denies: bool) -> Fit {
        let Some(Fact { subject, need, .. }) = scene.facts.list.get(index) else {
            return Fit::No;
        };
        // What must not be read must not be edited either, since an edit shows the file.
        let hides = denies
            && self
                .0
                .scopes
                .iter()
                .any(|scope| matches!(scope, Scope::Path(_)));
        let catches = |kind: &ToolKind| {
            self.kind().is_some_and(|own| {
                own.catches(*kind) || (hides && own == ToolKind::Read && kind.writes())
            })
        };
        let named = Fit::yes_if(*need != Need::Unlisted && self.names(scene.tool, true));
        let mut by_field = Fit::No;
        if let Some((name, glob)) = self.0.field.as_deref() {
            let values = field_values(scene, name);
            if named == Fit::Yes {
                by_field = fit_of_values(glob, values);
            }
            if by_field == Fit::Yes {
                return Fit::Yes;
            }
            // For an unknown tool without this field, the specifier may mean something else.
            let has_fields = !values.is_empty()
                || scene.tool.kind.is_some()
                || scene.tool.name.starts_with("mcp__");
            if has_fields && matches!(self.0.scopes.as_slice(), [Scope::Unsupported]) {
                return by_field;
            }
        }
        let about_it = match subject {
            Subject::Command(_) => Fit::yes_if(self.names(scene.tool, true)),
            // A bare `Read` applies to the reading tools, not to every tool with a path field.
            Subject::File(_) if scene.tool.kind.is_none() && self.is_unscoped() => named,
            Subject::File(file) => Fit::yes_if(catches(&file.access)).max(named),
            Subject::Url(_) => Fit::yes_if(catches(&ToolKind::Fetch)).max(named),
            Subject::Undetermined { reach, .. } => {
                Fit::might_if(reach.0.iter().any(catches)).max(named)
            }
            Subject::Tool | Subject::Name(_) => named,
        };
        self.scopes(scene.tool)
            .fold(about_it, |fit, scope| match fit {
                Fit::No => Fit::No,
                _ => fit.min(scope.restricts(scene, index, subject)),
            })
            .max(by_field)
    }
}

/// Caps a rule's match on a listing. A file's existence is no secret, but a folder's entries may
/// be.
fn fit_of_listing(pattern: &PathPattern, file: &File) -> Fit {
    match file.on_disk {
        _ if !matches!(file.extent, Extent::Listing) => Fit::Yes,
        Some(_) => Fit::yes_if(!file.is_no_folder()),
        None if pattern.names_folder() => Fit::Yes,
        None => Fit::might_if(!pattern.is_bare_name()),
    }
}

/// `Skill(x *)` and `Skill(x:*)` mean that skill with any arguments.
fn matches_name(glob: &Glob, name: &str, scene: &CallView) -> bool {
    let arguments = || {
        input::field(scene.input, "args")
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    glob.is_match(name)
        || (scene.tool.kind == Some(ToolKind::Skill)
            && glob.marked().strip_suffix(&[b':', STAR]) == Some(name.as_bytes()))
        || glob
            .marked()
            .strip_prefix(name.as_bytes())
            .is_some_and(|rest| rest.starts_with(b" "))
            && glob.is_match(&format!("{name} {}", arguments().trim()))
        || glob
            .marked()
            .strip_suffix(&[b' ', STAR])
            .is_some_and(|own| matches(own, name.as_bytes()))
}

impl Scope {
    fn covers(&self, scene: &CallView, index: usize, subject: &Subject) -> bool {
        let facts = scene.facts;
        match (self, subject) {
            (Self::Command(pattern), Subject::Command(command)) => {
                pattern.covers(facts, command) || pattern.covers_line(facts, index)
            }
            (Self::ReadOnly(pattern), Subject::Command(command)) => {
                command.is_confined()
                    && facts.does_at_most(command, Effect::ReadsElsewhere)
                    && pattern.covers(facts, command)
            }
            (Self::Command(pattern), Subject::File(file)) => {
                !file.linked && pattern.covers_line(facts, index)
            }
            (Self::Path(pattern), Subject::File(file)) => {
                pattern.covers(&facts.anchors, &file.path)
            }
            (Self::Host(pattern), Subject::Url(address)) => pattern.covers(address),
            (Self::Name(glob), Subject::Name(name)) => matches_name(glob, name, scene),
            (Self::Field { name, glob, .. }, _) => {
                let values = field_values(scene, name);
                // A condition on `url` must not let a second URL in through `urls`.
                let own_field = scene
                    .tool
                    .kind
                    .is_some_and(|kind| kind.fields().contains(&name.as_str()));
                let own_text = match subject {
                    Subject::Url(address) if own_field => glob.is_match(&address.text),
                    Subject::Name(text) if own_field => glob.is_match(text),
                    _ => true,
                };
                own_text
                    && !values.is_empty()
                    && values.iter().all(|value| value_matches(glob, value))
            }
            _ => false,
        }
    }

    fn restricts(&self, scene: &CallView, index: usize, subject: &Subject) -> Fit {
        let facts = scene.facts;
        match (self, subject) {
            (Self::Command(pattern) | Self::ReadOnly(pattern), Subject::Command(command)) => {
                pattern.restricts(scene, index, command)
            }
            (Self::Path(pattern), Subject::File(file)) => pattern
                .restricts(
                    &facts.anchors,
                    &file.path,
                    facts.context.case_insensitive_paths,
                )
                .min(fit_of_listing(pattern, file)),
            (Self::Host(pattern) | Self::WholeHost(pattern), Subject::Url(address)) => {
                pattern.restricts(address)
            }
            (Self::Name(glob), Subject::Name(name)) => Fit::yes_if(matches_name(glob, name, scene)),
            (Self::Field { name, glob, .. }, _) => fit_of_values(glob, field_values(scene, name)),
            (Self::Command(_) | Self::ReadOnly(_), Subject::Undetermined { reach, .. }) => {
                Fit::might_if(reach.0.contains(&ToolKind::Shell))
            }
            (Self::Path(_) | Self::Host(_) | Self::WholeHost(_), Subject::Undetermined { .. })
            | (Self::Unsupported, _) => Fit::Might,
            _ => Fit::No,
        }
    }
}

fn field_values<'v>(scene: &CallView<'v>, field: &str) -> &'v [Value] {
    static DEFAULT: LazyLock<[Value; 1]> = LazyLock::new(|| [DEFAULT_AGENT.into()]);
    let has_default =
        scene.tool.kind == Some(ToolKind::Agent) && ToolKind::Agent.fields().contains(&field);
    match input::field(scene.input, field) {
        given if has_default && given.is_none_or(|value| value.is_null() || value == "") => {
            &*DEFAULT
        }
        Some(Value::Array(items)) => items,
        None | Some(Value::Null) => &[],
        Some(value) => std::slice::from_ref(value),
    }
}

fn fit_of_values(glob: &Glob, values: &[Value]) -> Fit {
    let matches = values.iter().any(|value| value_matches(glob, value));
    Fit::yes_if(matches).max(Fit::might_if(values.iter().any(is_omitted)))
}

fn value_matches(glob: &Glob, value: &Value) -> bool {
    value.as_str().map_or_else(
        || !is_omitted(value) && glob.is_match(&value.to_string()),
        |text| glob.is_match(text),
    )
}
