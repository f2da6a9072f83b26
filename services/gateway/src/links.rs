//! Follows the symbolic links in the calls of a hosted session.

use std::{collections::BTreeMap, sync::Arc};

use skillgate_engine::{Context, ToolKind, paths_to_resolve};
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{Fault, LARGE_INPUT_BYTES, off_thread_if};

/// One tool of each kind that reads paths from its input in its own way.
const TOOLS_WITH_PATHS: [&str; 4] = ["Bash", "Read", "Grep", "Edit"];

/// The disk is here, so what the caller says of links is replaced.
pub async fn followed<C: AsMut<[Call]> + Send + 'static>(context: Arc<Context>, mut calls: C) -> Result<C, Fault> {
    calls.as_mut().iter_mut().for_each(|call| call.resolved_paths.clear());
    if !may_name_a_path(&context, calls.as_mut()) {
        return Ok(calls);
    }
    let resolving = off_thread_if(true, move || {
        calls.as_mut().iter_mut().for_each(|call| call.resolved_paths = links_of(&context, call));
        Ok(calls)
    });
    resolving.await
}

/// Whether the disk has a say. It is reached from another thread, which costs as much as the rest of a check.
fn may_name_a_path(context: &Context, calls: &[Call]) -> bool {
    let names_one = |call: &Call| !read_in_every_way(call, |facts| paths_to_resolve(context, facts)).is_empty();
    calls.iter().map(|call| call.input_json.len()).sum::<usize>() > LARGE_INPUT_BYTES || calls.iter().any(names_one)
}

fn links_of(context: &Context, call: &Call) -> BTreeMap<String, String> {
    read_in_every_way(call, |facts| skillgate_manifest::resolve_links(context, facts)).into_iter().collect()
}

/// What `find` makes of the call as each kind of tool that it could be.
fn read_in_every_way<Found: IntoIterator>(
    call: &Call,
    find: impl Fn(&skillgate_engine::Call<'_>) -> Found,
) -> Vec<Found::Item> {
    // The policy service refuses input that is not JSON.
    let input = serde_json::from_str(&call.input_json).unwrap_or_default();
    let find_as = |tool: &str| {
        let mut facts = skillgate_engine::Call::new(tool, &input);
        facts.cwd = Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty());
        find(&facts)
    };
    // A session may give a custom tool any kind, and change it at any time.
    let is_custom = ToolKind::of(&call.tool).is_none() && !call.tool.starts_with("mcp__");
    let others = TOOLS_WITH_PATHS.into_iter().filter(|_| is_custom);
    [call.tool.as_str()].into_iter().chain(others).flat_map(find_as).collect()
}
