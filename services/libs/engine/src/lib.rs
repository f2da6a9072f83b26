//! Decides whether a tool call is allowed, asked about or denied, and says why.
//!
//! The engine is a pure function: it reads no file and no clock. A call is broken into actions
//! (commands run, files read and written, hosts fetched), each action is judged against the rules,
//! and the strictest answer wins.
//!
//! ```
//! use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, decide};
//!
//! let rule = Rule::parse("Bash(cargo test *)")?;
//! let rules = RuleSet::new([Entry { decision: Decision::Allow, rule, source: Source::Config }]);
//! let policy = Policy { context: &Context::new("/work"), rules: &[&rules], ceilings: &[] };
//! let input = serde_json::json!({ "command": "cargo test 2>&1" });
//! assert_eq!(decide(&policy, &Call::new("Bash", &input)).decision, Decision::Allow);
//! # Ok::<(), skillgate_engine::RuleError>(())
//! ```

mod ceiling;
mod context;
mod decide;
mod disk;
mod essentials;
mod explain;
mod facts;
mod folders;
mod guard;
mod host;
mod index;
mod input;
mod inventory;
mod json;
mod judge;
mod limits;
mod lint;
pub mod mask;
mod mode;
mod names;
mod path;
mod programs;
pub mod remote;
mod rule;
mod rule_set;
mod same_tool;
mod scan;
mod search_tools;
mod shell;
mod suggest;
mod text;
mod tools;
mod verdict;
mod wildcard;

pub use ceiling::Ceiling;
pub use context::{Call, Context, Policy, ToolFacts};
pub use decide::{
    blocked, decide, decide_quickly, is_skill_denied, is_visible, paths_to_resolve,
    paths_to_resolve_quickly,
};
pub use disk::{
    Disk, DiskQuery, FileFacts, FileKind, Filter, FolderMatcher, Ignored, Look, LookResult, Looked,
    Matcher, NameFilter, PathGlob, RestrictedPaths,
};
pub use essentials::Essentials;
pub use explain::quote;
pub use inventory::Inventory;
pub use json::{count_values, read_input};
pub use limits::INPUT_VALUES;
pub use lint::{Finding, FindingKind, lint, why_idle};
pub use mode::Mode;
pub use names::UnknownName;
pub use path::is_protected;
pub use programs::{Description, Effect, ProgramError, Programs, describe};
pub use rule::{Rule, RuleError, escape_glob, unescape_claude_rule};
pub use rule_set::{Entry, RuleSet};
pub use tools::{DEFAULT_AGENT, ToolKind, split_mcp_name};
pub use verdict::{Action, ActionKind, Cause, Decision, Source, Verdict};

/// The tenant of `--token`, and of a gateway with no credentials.
pub const DEFAULT_TENANT: &str = "default";
