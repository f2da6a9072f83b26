//! The engine's answer.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{Object, RefOr, Schema, Type},
};

use crate::{DiskQuery, names::named};

named! {
    /// An answer, ordered from loosest to strictest. It also names the list that a rule is in.
    #[derive(PartialOrd, Ord)]
    pub enum Decision as "decision" {
        Allow => "allow",
        Ask => "ask",
        Deny => "deny",
    }
}

/// Who or what put a rule there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Source {
    Config,
    Settings { file: String },
    Tenant,
    Session,
    CommandLine,
    User { name: String },
    Skill { name: String },
    Agent { name: String },
    Policy { name: String },
    Block,
}

impl ToSchema for Source {}

/// Described as one object, since generated clients would make a class of each variant.
impl PartialSchema for Source {
    fn schema() -> RefOr<Schema> {
        let text = || Object::builder().schema_type(Type::String);
        let types =
            "config settings tenant session command-line user skill agent policy block".split(' ');
        let object = Object::builder().property("type", text().enum_values(Some(types)));
        object
            .required("type")
            .property("name", text())
            .property("file", text())
            .into()
    }
}

impl Source {
    /// How it is shown: fixed words, then its own name if it has one.
    pub(crate) fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Config => ("the configuration", ""),
            Self::Settings { file } => ("", file),
            Self::Tenant => ("the tenant", ""),
            Self::Session => ("the session", ""),
            Self::CommandLine => ("the command line", ""),
            Self::User { name } => ("user ", name),
            Self::Skill { name } => ("skill ", name),
            Self::Agent { name } => ("agent ", name),
            Self::Policy { name } => ("policy ", name),
            Self::Block => ("an admin's block", ""),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (words, name) = self.parts();
        f.write_str(words)?;
        f.write_str(name)
    }
}

/// The decision on one call, with its explanation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub decision: Decision,
    /// One plain sentence.
    pub reason: String,
    /// For an ask: allow rules that together turn it into an allow. Empty if there are none that
    /// are not broad.
    #[serde(default)]
    pub suggestions: Vec<String>,
    /// For an ask: the rules that a person would write to stop prompts of its kind. They allow the
    /// call too.
    #[serde(default, rename = "widerSuggestions")]
    pub wider_suggestions: Vec<String>,
    /// For a search in a session that filters them: what to leave out, as a `.gitignore` in the
    /// searched folder would.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// If there is one, this is no answer yet: add what it asks for to the call, and decide again.
    #[serde(skip)]
    pub disk_query: Option<DiskQuery>,
    #[serde(default)]
    pub actions: Vec<Action>,
    /// A deny rule matches, or might match once the call's unknown values are known.
    #[serde(skip)]
    pub might_be_denied: bool,
}

impl Verdict {
    /// A verdict that suggests nothing and needs no look.
    pub fn new(
        decision: Decision,
        reason: String,
        actions: Vec<Action>,
        might_be_denied: bool,
    ) -> Self {
        Self {
            decision,
            reason,
            suggestions: Vec::new(),
            wider_suggestions: Vec::new(),
            exclude: Vec::new(),
            disk_query: None,
            actions,
            might_be_denied,
        }
    }
}

/// One thing that a call does, and how it was judged.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Action {
    pub kind: ActionKind,
    /// A command's shell-quoted words, an absolute path, a URL or a tool's name.
    pub text: String,
    pub decision: Decision,
    /// `None` in a record that was stored without one, and in the entry that counts unlisted
    /// actions.
    #[serde(skip)]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// More about the cause, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

named! {
    /// Why the engine gave an action its decision. A person's later answer does not change it.
    pub enum Cause as "cause" {
        /// A rule of any list matches.
        Rule => "rule",
        /// A deny or ask rule might match, depending on a value known only at run time.
        MightMatch => "might-match",
        /// A deny or ask rule restricts a file in the folder, or one that the glob matches.
        Reaches => "reaches",
        /// It only reads or does nothing, or the mode allows it.
        NeedsNoRule => "needs-no-rule",
        /// No rule covers it.
        Uncovered => "uncovered",
        /// Only a broad rule covers it, and auto mode withholds that.
        Withheld => "withheld",
        /// It needs a rule that spells it out, as a write to a protected path does.
        Guarded => "guarded",
        /// As `Guarded`, and it could change Skillgate's own rules, hooks or state, or reach its
        /// credentials.
        OwnRights => "own-rights",
        /// It is outside the tools that a fork or an agent may use.
        Ceiling => "ceiling",
        /// It is not read-only, and the session is in plan mode.
        PlanMode => "plan-mode",
        /// The call is refused as a whole, for example because it lacks its command or path.
        Refused => "refused",
        /// The subject, or the skill of the fork, is blocked.
        Blocked => "blocked",
    }
}

named! {
    /// What sort of thing an action is.
    pub enum ActionKind as "action kind" {
        Command => "command",
        Read => "read",
        Write => "write",
        Fetch => "fetch",
        Tool => "tool",
        /// Something whose effect cannot be told before it runs.
        Undetermined => "undetermined",
    }
}
