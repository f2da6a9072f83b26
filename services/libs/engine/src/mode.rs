use crate::names::named;

named! {
    /// How much a session may do without a rule, from least to most. Deny and ask rules hold in
    /// every mode.
    #[derive(Default, PartialOrd, Ord)]
    pub enum Mode as "mode" {
        /// Nothing is written, and only what is provably read-only runs without a prompt.
        Plan => "plan",
        /// Whatever would ask is denied: for unattended runs.
        DontAsk => "dont-ask",
        /// The rules as written.
        #[default]
        Default => "default",
        /// Writes inside the workspace need no rule.
        AutoEdit => "auto-edit" | "acceptEdits",
        /// As `AutoEdit`, with broad allow rules withheld.
        Auto => "auto",
        /// Whatever no deny or ask rule could match is allowed.
        Yolo => "yolo" | "bypassPermissions",
    }
}
