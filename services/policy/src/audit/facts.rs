//! What a record keeps so that its call can be decided again.

use std::borrow::Cow;

use prost::Message;
use serde_json::Value;
use skillgate_config::Applicant;
use skillgate_engine::{Context, Disk, Essentials, mask, mask::Line};
use skillgate_proto::policy::v1::{OwnRules, ReplayFacts};
use skillgate_wire::{Role, convert};

use super::TEXT_BYTES;
use crate::input::ReadCall;

/// The most that is kept of each: the groups, the folders, the links and the facts from the disk.
const LIST_BYTES: usize = 2 << 10;

fn fits<'a>(texts: impl IntoIterator<Item = &'a String>) -> bool {
    texts.into_iter().map(|it| it.len() + 2).sum::<usize>() <= LIST_BYTES
}

pub fn of_session(context: &Context, applicant: &Applicant<'_>) -> ReplayFacts {
    let has_groups = fits(applicant.groups);
    let role = match applicant.role {
        skillgate_config::Role::Agent => Role::Agent,
        skillgate_config::Role::User => Role::User,
        skillgate_config::Role::Admin => Role::Admin,
    };
    ReplayFacts {
        session_cwd: Some(&context.cwd)
            .filter(|cwd| **cwd != context.workspace)
            .cloned()
            .unwrap_or_default(),
        home: context.home.clone().unwrap_or_default(),
        repository: context.workspace_is_repository,
        case_insensitive: context.case_insensitive_paths,
        allow_reads: context.allow_reads,
        filters_searches: context.filters_searches,
        agent_applies_mode: context.agent_applies_mode,
        role: role.into(),
        groups: if has_groups {
            applicant.groups.to_vec()
        } else {
            Vec::new()
        },
        lacks_groups: !has_groups,
        ..ReplayFacts::default()
    }
}

/// Adds all of the call or, if a part is secret or too large, nothing. `line` is its command line.
pub fn add_call(
    facts: &mut ReplayFacts,
    context: &Context,
    read: &ReadCall<'_>,
    line: &Line<'_>,
    own_rules: Option<OwnRules>,
) -> Option<()> {
    let call = read.call;
    let is_clean = |text: &String| matches!(mask::word(text), Cow::Borrowed(_));
    let links = || call.resolved_paths.iter().flat_map(|(from, to)| [from, to]);
    let files = read.disk.iter().flat_map(|disk| disk.files.keys());
    let mut rules = own_rules.iter().flat_map(|own| &own.rules);
    let may_keep = line.is_clean()
        && fits(&context.additional_directories)
        && fits(links())
        && fits(files.clone())
        && links().chain(files).chain([&call.cwd]).all(is_clean)
        && own_rules.as_ref().map_or(0, Message::encoded_len) <= LIST_BYTES
        && rules.all(|own| matches!(line.rule(&own.rule), Cow::Borrowed(_)));
    may_keep.then_some(())?;

    // The usual call, a short command and nothing more, is in the record already.
    let is_just_the_line = |members: &serde_json::Map<String, Value>| {
        let is_line = |it: &Value| it == line.masked() && line.masked().len() <= TEXT_BYTES;
        members.len() == 1
            && !line.masked().is_empty()
            && members.get("command").is_some_and(is_line)
    };
    let (mut input_json, mut has_others) = (String::new(), false);
    if !read.input.as_object().is_some_and(is_just_the_line) {
        let essentials = Essentials::of(context, &call.tool, &read.input)?;
        // A command that is not `line` has not been searched for secrets.
        let has_command = ["command", "cmd"]
            .iter()
            .any(|it| essentials.members.contains_key(*it));
        (!has_command || mask::command_line(&read.input) == line.masked()).then_some(())?;
        has_others = essentials.has_others;
        if !is_just_the_line(&essentials.members) {
            input_json = Value::Object(essentials.members).to_string();
        }
    }
    let without_scans = |disk: &Disk| {
        convert::disk_to_json(&Disk {
            files: disk.files.clone(),
            worktrees: disk.worktrees.clone(),
            agent_session: disk.agent_session.clone(),
            looked: Vec::new(),
        })
    };
    let disk_json = read.disk.as_ref().map(without_scans).unwrap_or_default();
    (input_json.len().max(disk_json.len()) <= mask::CALL_BYTES).then_some(())?;

    facts.started_at = read
        .disk
        .as_ref()
        .and(context.started_at)
        .unwrap_or_default();
    (facts.input_json, facts.has_other_members) = (input_json, has_others);
    (facts.disk_json, facts.own_rules) = (disk_json, own_rules);
    facts.call_cwd.clone_from(&call.cwd);
    let declared = context.tools.get(&call.tool).copied().unwrap_or_default();
    facts.read_only = call.read_only || declared.read_only;
    facts.tool_kind = declared.kind.map(|it| it.to_string()).unwrap_or_default();
    facts.resolved_paths.clone_from(&call.resolved_paths);
    facts
        .additional_directories
        .clone_from(&context.additional_directories);
    Some(())
}

/// Whether the call seems to name a gateway or a path that this session guards. Those are not kept,
/// since they may be the server's.
pub fn may_be_guarded(context: &Context, read: &ReadCall<'_>) -> bool {
    let paths = context.protected_paths.iter();
    let paths = paths
        .chain(&context.credential_paths)
        .chain(&context.skill_directories);
    // The end of each is a file's name, a host or a port.
    let mut ends = paths
        .chain(&context.gateways)
        .filter_map(|it| it.rsplit(['/', ':']).find(|end| !end.is_empty()));
    ends.any(|end| read.call.input_json.contains(end) || read.call.cwd.contains(end))
}
