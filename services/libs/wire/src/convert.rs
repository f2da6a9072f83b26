//! Between the engine's types and the contracts'.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost_types::Timestamp;
use skillgate_engine as engine;
use skillgate_proto::policy::v1 as proto;

use crate::{Fault, Result};

/// Writes both directions for two enums whose variants have the same names.
macro_rules! same_variants {
    ($to_proto:ident, $from_proto:ident, $name:ident: $($variant:ident)+) => {
        pub fn $to_proto(value: engine::$name) -> proto::$name {
            match value {
                $(engine::$name::$variant => proto::$name::$variant,)+
            }
        }

        /// `None` for the unspecified value.
        pub fn $from_proto(value: proto::$name) -> Option<engine::$name> {
            match value {
                proto::$name::Unspecified => None,
                $(proto::$name::$variant => Some(engine::$name::$variant),)+
            }
        }
    };
}

same_variants!(decision_to_proto, decision_from_proto, Decision: Allow Ask Deny);
same_variants!(mode_to_proto, mode_from_proto, Mode: Plan DontAsk Default AutoEdit Auto Yolo);
same_variants!(action_kind_to_proto, action_kind_from_proto, ActionKind: Command Read Write Fetch Tool Undetermined);
same_variants!(
    cause_to_proto, cause_from_proto,
    Cause: Rule MightMatch Reaches NeedsNoRule Uncovered Withheld Guarded OwnRights Ceiling PlanMode
        Refused Blocked
);
same_variants!(tool_kind_to_proto, tool_kind_from_proto, ToolKind: Shell Read Search List Edit Write Fetch WebSearch Agent Skill);

pub fn source_to_proto(source: engine::Source) -> proto::Source {
    use engine::Source as S;
    use proto::SourceType as T;
    let (kind, name) = match source {
        S::Config => (T::Config, String::new()),
        S::Settings { file } => (T::Settings, file),
        S::Tenant => (T::Tenant, String::new()),
        S::Session => (T::Session, String::new()),
        S::CommandLine => (T::CommandLine, String::new()),
        S::User { name } => (T::User, name),
        S::Skill { name } => (T::Skill, name),
        S::Agent { name } => (T::Agent, name),
        S::Policy { name } => (T::Policy, name),
        S::Block => (T::Block, String::new()),
    };
    proto::Source {
        r#type: kind.into(),
        name,
    }
}

pub fn source_from_proto(source: proto::Source) -> Option<engine::Source> {
    use engine::Source as S;
    use proto::SourceType as T;
    let kind = source.r#type();
    let name = source.name;
    Some(match kind {
        T::Unspecified => return None,
        T::Config => S::Config,
        T::Settings => S::Settings { file: name },
        T::Tenant => S::Tenant,
        T::Session => S::Session,
        T::CommandLine => S::CommandLine,
        T::User => S::User { name },
        T::Skill => S::Skill { name },
        T::Agent => S::Agent { name },
        T::Policy => S::Policy { name },
        T::Block => S::Block,
    })
}

pub fn verdict_to_proto(verdict: engine::Verdict, decision_id: String) -> proto::Verdict {
    proto::Verdict {
        decision: decision_to_proto(verdict.decision).into(),
        decision_id,
        reason: verdict.reason,
        suggestions: verdict.suggestions,
        wider_suggestions: verdict.wider_suggestions,
        exclude: verdict.exclude,
        actions: verdict.actions.into_iter().map(action_to_proto).collect(),
        ..proto::Verdict::default()
    }
}

/// Stands in for an answer until the disk has been asked. To a caller that does not know of queries
/// it is a deny.
pub fn query_to_proto(query: &engine::DiskQuery) -> proto::Verdict {
    proto::Verdict {
        decision: proto::Decision::Deny.into(),
        reason: "the call lacks facts from the disk".to_owned(),
        disk_query_json: serde_json::to_string(query).unwrap_or_default(),
        ..proto::Verdict::default()
    }
}

pub fn disk_query_of(verdict: &proto::Verdict) -> Option<engine::DiskQuery> {
    Some(&verdict.disk_query_json)
        .filter(|json| !json.is_empty())
        .and_then(|json| serde_json::from_str(json).ok())
}

pub fn disk_to_json(disk: &engine::Disk) -> String {
    serde_json::to_string(disk).unwrap_or_default()
}

pub fn disk_of(call: &proto::Call) -> Result<Option<engine::Disk>> {
    let disk = Some(&call.disk_json)
        .filter(|json| !json.is_empty())
        .map(|json| serde_json::from_str(json));
    disk.transpose()
        .map_err(|error| Fault::invalid(format!("cannot read `disk`: {error}")))
}

/// A decision that this release does not know reads as deny.
pub fn decision_or_deny(decision: proto::Decision) -> engine::Decision {
    decision_from_proto(decision).unwrap_or(engine::Decision::Deny)
}

pub fn action_from_proto(action: proto::Action) -> engine::Action {
    engine::Action {
        kind: action_kind_from_proto(action.kind()).unwrap_or(engine::ActionKind::Undetermined),
        decision: decision_or_deny(action.decision()),
        cause: cause_from_proto(action.cause()),
        text: action.text,
        rule: action.rule,
        source: action.source.and_then(source_from_proto),
        note: action.note,
    }
}

/// The facts about a workspace that decisions rest on, with nothing else set.
pub fn context_of(workspace: &proto::Workspace) -> engine::Context {
    let mut context = engine::Context::new(&workspace.root);
    context.cwd.clone_from(&workspace.cwd);
    context.home = Some(workspace.home.clone()).filter(|home| !home.is_empty());
    context.workspace_is_repository = workspace.repository;
    context.case_insensitive_paths = workspace.case_insensitive;
    context.gateways.clone_from(&workspace.gateway_urls);
    context.filters_searches = workspace.filters_searches;
    context
}

/// The engine's view of a call whose input has been parsed. It has no facts from the disk but the
/// links.
pub fn call_of<'a>(call: &'a proto::Call, input: &'a serde_json::Value) -> engine::Call<'a> {
    let mut parsed = engine::Call::new(&call.tool, input);
    parsed.cwd = Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty());
    parsed.resolved_paths = Some(&call.resolved_paths);
    parsed.read_only = call.read_only;
    parsed
}

/// A call that has nothing but a tool and its input.
pub fn new_call(tool: &str, input: &serde_json::Value) -> proto::Call {
    proto::Call {
        tool: tool.to_owned(),
        input_json: input.to_string(),
        ..proto::Call::default()
    }
}

pub fn timestamp_from_millis(millis: u64) -> Timestamp {
    (UNIX_EPOCH + Duration::from_millis(millis)).into()
}

/// Times before 1970 read as zero.
pub fn millis_from_timestamp(timestamp: Timestamp) -> u64 {
    let since_epoch = SystemTime::try_from(timestamp)
        .ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    since_epoch.map_or(0, |elapsed| {
        u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
    })
}

pub fn action_to_proto(action: engine::Action) -> proto::Action {
    proto::Action {
        kind: action_kind_to_proto(action.kind).into(),
        text: action.text,
        decision: decision_to_proto(action.decision).into(),
        cause: action.cause.map(cause_to_proto).unwrap_or_default().into(),
        rule: action.rule,
        source: action.source.map(source_to_proto),
        note: action.note,
    }
}

pub fn verdict_from_proto(verdict: proto::Verdict) -> engine::Verdict {
    let decision = decision_or_deny(verdict.decision());
    let actions = verdict.actions.into_iter().map(action_from_proto).collect();
    engine::Verdict {
        suggestions: verdict.suggestions,
        wider_suggestions: verdict.wider_suggestions,
        exclude: verdict.exclude,
        ..engine::Verdict::new(decision, verdict.reason, actions, false)
    }
}
