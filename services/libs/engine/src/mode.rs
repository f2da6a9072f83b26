use crate::names::named;

/// How much a session may do without a rule, from least to most. Deny and ask rules hold in every
/// mode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// Nothing is written, and only what is provably read-only runs without a prompt.
    Plan,
    /// Whatever would ask is denied: for unattended runs.
    DontAsk,
    /// The rules as written.
    #[default]
    Default,
    /// Writes inside the workspace need no rule.
    AutoEdit,
    /// As `AutoEdit`, with broad allow rules withheld.
    Auto,
    /// Whatever no deny or ask rule could match is allowed.
    Yolo,
}

named!(Mode, "mode", {
    Plan => "plan",
    DontAsk => "dont-ask",
    Default => "default",
    AutoEdit => "auto-edit" | "acceptEdits",
    Auto => "auto",
    Yolo => "yolo" | "bypassPermissions",
});
