//! The keys that decide rights, and their misspellings.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    AllowedTools,
    DisallowedTools,
    Toolsets,
    Context,
    DisableModelInvocation,
    UserInvocable,
}

/// The spelling that only a fork may use.
pub const CEILING_SPELLING: &str = "allowed_tools";

const ALL: [Key; 6] = [
    Key::AllowedTools,
    Key::DisallowedTools,
    Key::Toolsets,
    Key::Context,
    Key::DisableModelInvocation,
    Key::UserInvocable,
];

/// How many letters a misspelling may be off by.
const MAX_DISTANCE: usize = 2;

impl Key {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllowedTools => "allowed-tools",
            Self::DisallowedTools => "disallowed-tools",
            Self::Toolsets => "toolsets",
            Self::Context => "context",
            Self::DisableModelInvocation => "disable-model-invocation",
            Self::UserInvocable => "user-invocable",
        }
    }

    pub fn exact(written: &str) -> Option<Self> {
        match written {
            "allowedTools" | CEILING_SPELLING => Some(Self::AllowedTools),
            _ => ALL.into_iter().find(|key| key.name() == written),
        }
    }

    /// The key that `written` is, or is a misspelling of. Ordinary words such as `content` are
    /// close to `context`, so they count only if the value looks like `fork`.
    pub fn meant(written: &str, value: &str) -> Option<Self> {
        let written = letters(written);
        let distance = |key: Self| {
            let name = letters(key.name());
            let comparable = name.len().abs_diff(written.len()) <= MAX_DISTANCE;
            comparable
                .then(|| strsim::osa_distance(&name, &written))
                .filter(|distance| *distance <= MAX_DISTANCE)
        };
        let (_, key) = ALL
            .into_iter()
            .filter_map(|key| Some((distance(key)?, key)))
            .min_by_key(|(far, _)| *far)?;
        (key != Self::Context || strsim::osa_distance(&letters(value), "fork") <= 1).then_some(key)
    }

    /// The key that a line seems to set, whatever YAML made of it.
    pub fn on_line(line: &str) -> Option<Self> {
        let line = line
            .split('#')
            .next()?
            .trim_start_matches(|c: char| !c.is_alphanumeric());
        let (word, value) =
            line.split_once(|c: char| !c.is_alphanumeric() && c != '-' && c != '_')?;
        Self::meant(word, value)
    }
}

fn letters(text: &str) -> String {
    text.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}
