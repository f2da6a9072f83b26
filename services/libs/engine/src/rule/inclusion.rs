//! Whether one rule matches all that another does. The answer errs towards no.

use super::command::{CommandPattern, Wide, covers_words};
use super::{Rule, Scope, Selector};
use crate::ToolKind;
use crate::shell::is_wrapper;
use crate::text::{BREAK, STAR};
use crate::wildcard::matches;

impl Rule {
    /// `wide` and `other_wide` say which of the two are deny or ask rules.
    pub(crate) fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let tools = match (&self.0.selector, &other.0.selector) {
            (Selector::Kind(ours), Selector::Kind(theirs)) => ours.covers(*theirs) || (wide && ours.catches(*theirs)),
            (Selector::Name(ours), Selector::Name(theirs)) => ours == theirs,
            (Selector::Glob { glob, .. }, Selector::Name(name)) => glob.is_match(name),
            (Selector::Glob { glob, .. }, Selector::Glob { glob: theirs, .. }) => glob.includes(theirs),
            _ => false,
        };
        // An allow rule that spells out a protected path does what a wider one cannot.
        let spells = !wide
            && matches!(other.0.scopes.as_slice(), [Scope::Path(path)] if path.names_protected_path())
            && matches!(other.0.selector, Selector::Kind(ToolKind::Edit | ToolKind::Write));
        let scopes = || match (self.0.scopes.as_slice(), other.0.scopes.as_slice()) {
            ([], _) => true,
            ([Scope::Command(ours)], [Scope::Command(theirs)]) => ours.includes(wide, theirs, other_wide),
            ([Scope::Path(ours)], [Scope::Path(theirs)]) => ours.includes(wide, theirs, other_wide),
            ([Scope::Host(ours)], [Scope::Host(theirs)]) => ours.includes(wide, theirs),
            ([Scope::Name(ours)], [Scope::Name(theirs)]) => ours.includes(theirs),
            _ => false,
        };
        (self == other && (wide || !other_wide) && self.why_dead().is_none()) || (tools && !spells && scopes())
    }

    /// A text that the key of every rule which includes this one is a prefix of.
    pub(crate) fn inclusion_key(&self) -> Vec<u8> {
        match (&self.0.selector, self.0.scopes.as_slice()) {
            (_, [Scope::Command(pattern)]) => [b"$", pattern.wide_key()].concat(),
            (_, [Scope::Host(pattern)]) => [b"@", pattern.key().as_slice()].concat(),
            (_, [Scope::Path(_)]) => b"/".to_vec(),
            (Selector::Name(name), _) => name.as_bytes().to_vec(),
            (Selector::Glob { glob, .. }, _) => glob.literal_prefix().to_vec(),
            _ => Vec::new(),
        }
    }

    /// Why, as an allow rule, it can cover nothing.
    pub(crate) fn why_dead(&self) -> Option<&'static str> {
        self.0.scopes.iter().find_map(|scope| match scope {
            Scope::Command(pattern) => pattern.why_dead(),
            Scope::Path(pattern) if !pattern.can_cover() => Some("Windows paths are not supported"),
            Scope::WholeHost(_) => Some("a domain rule names only a host, without scheme, port or path"),
            Scope::Unsupported => Some("this tool takes no specifier"),
            _ => None,
        })
    }
}

impl CommandPattern {
    fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let (Some(ours), Some(theirs)) = (&self.narrow, &other.narrow) else { return false };
        if let (true, Wide::Single(ours), Wide::Single(theirs)) = (wide, &self.wide, &other.wide) {
            return matches(&ours.0, &theirs.0);
        }
        // What these spell out, a wildcard does not cover.
        let spells = is_wrapper(theirs.program()) || theirs.program() == b"export";
        let bare = theirs.words.strip_suffix(&[BREAK, STAR]).unwrap_or(&theirs.words);
        !other_wide
            && ours.assignments == theirs.assignments
            && (ours == theirs
                || (!spells && covers_words(&ours.words, &theirs.words) && covers_words(&ours.words, bare)))
    }
}
