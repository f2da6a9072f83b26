//! Gives the calls of a hosted session their facts from the disk.

use std::sync::Arc;

use skillgate_disk::Facts;
use skillgate_engine::{Context, DiskQuery, ToolKind, paths_to_resolve};
use skillgate_proto::policy::v1::Call;
use skillgate_runner::Runner;
use skillgate_wire::{LARGE_INPUT_BYTES, Result, convert, off_thread_if};

/// One tool of each kind that reads paths from its input in its own way.
const TOOLS_WITH_PATHS: [&str; 4] = ["Bash", "Read", "Grep", "Edit"];

/// Replaces whatever the caller says about the disk with what is there now.
pub async fn describe(
    runner: &dyn Runner,
    context: &Arc<Context>,
    mut calls: Vec<Call>,
) -> Result<Vec<Call>> {
    for call in &mut calls {
        put(call, Facts::default());
    }
    let is_large = calls
        .iter()
        .map(|call| call.input_json.len())
        .sum::<usize>()
        > LARGE_INPUT_BYTES;
    let shared = Arc::clone(context);
    let finding = off_thread_if(is_large, move || {
        let query = |call| DiskQuery {
            paths: paths_of(&shared, call),
            ..DiskQuery::default()
        };
        Ok((calls.iter().map(query).collect::<Vec<_>>(), calls))
    });
    let (queries, mut calls) = finding.await?;
    // Asking the runner costs as much as the rest of a check.
    if queries.iter().any(|query| !query.paths.is_empty()) {
        add_facts(runner, context, &mut calls, queries).await?;
    }
    Ok(calls)
}

/// Adds the answer to each query to its call.
pub async fn add_facts(
    runner: &dyn Runner,
    context: &Arc<Context>,
    calls: &mut [Call],
    queries: Vec<DiskQuery>,
) -> Result<()> {
    let mut wanted = Vec::new();
    for (call, query) in calls.iter_mut().zip(queries) {
        let disk = convert::disk_of(call)?.unwrap_or_default();
        wanted.push((
            query,
            Facts {
                resolved_paths: std::mem::take(&mut call.resolved_paths),
                disk,
            },
        ));
    }
    let found = runner.observe(Arc::clone(context), wanted).await?;
    for (call, facts) in calls.iter_mut().zip(found) {
        put(call, facts);
    }
    Ok(())
}

fn put(call: &mut Call, facts: Facts) {
    call.disk_json = convert::disk_to_json(&facts.disk);
    call.resolved_paths = facts.resolved_paths;
}

/// The paths of the call, read as each kind of tool that it could be.
fn paths_of(context: &Context, call: &Call) -> Vec<String> {
    // The policy service refuses input that is not JSON.
    let input = serde_json::from_str(&call.input_json).unwrap_or_default();
    let paths_as = |tool: &str| {
        let mut facts = convert::call_of(call, &input);
        facts.tool = tool;
        facts.resolved_paths = None;
        paths_to_resolve(context, &facts)
    };
    // A session may give a custom tool any kind, and change it at any time.
    let is_custom = ToolKind::of(&call.tool).is_none() && !call.tool.starts_with("mcp__");
    let others = TOOLS_WITH_PATHS.into_iter().filter(|_| is_custom);
    [call.tool.as_str()]
        .into_iter()
        .chain(others)
        .flat_map(paths_as)
        .collect()
}
