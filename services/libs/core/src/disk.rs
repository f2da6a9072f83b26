//! Gives the calls of a hosted session their facts from the disk.

use std::sync::Arc;

use skillgate_disk::Facts;
use skillgate_engine::{
    self as engine, Context, DiskQuery, ToolKind, paths_to_resolve, paths_to_resolve_quickly,
    read_input,
};
use skillgate_proto::policy::v1::Call;
use skillgate_runner::{Runner, Site};
use skillgate_wire::{LARGE_INPUT_BYTES, Result, convert, load::ANALYSES};

/// One tool of each kind that reads paths from its input in its own way.
const TOOLS_WITH_PATHS: [&str; 4] = ["Bash", "Read", "Grep", "Edit"];

/// Replaces whatever the caller says about the disk with what is there now.
pub async fn describe(
    tenant: &str,
    runner: &dyn Runner,
    site: &Arc<Site>,
    mut calls: Vec<Call>,
) -> Result<Vec<Call>> {
    for call in &mut calls {
        put(call, Facts::default());
    }
    let is_small = |call: &Call| call.input_json.len() <= LARGE_INPUT_BYTES;
    let quick = match calls.as_slice() {
        [call] if is_small(call) => query_of(&site.context, call, paths_to_resolve_quickly),
        _ => None,
    };
    let (queries, mut calls) = match quick {
        Some(query) => (vec![query], calls),
        None => {
            let site = Arc::clone(site);
            let finding = move || {
                let all: Finder = |context, call| Some(paths_to_resolve(context, call));
                let query = |call| query_of(&site.context, call, all).unwrap_or_default();
                Ok((calls.iter().map(query).collect(), calls))
            };
            Box::pin(async { ANALYSES.take(tenant).await?.run(finding).await }).await?
        }
    };
    // Asking the runner costs as much as the rest of a check.
    if queries.iter().any(|query| !query.paths.is_empty()) {
        add_facts(runner, site, &mut calls, queries).await?;
    }
    Ok(calls)
}

/// Adds the answer to each query to its call.
pub async fn add_facts(
    runner: &dyn Runner,
    site: &Arc<Site>,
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
    let found = runner.observe(Arc::clone(site), wanted).await?;
    for (call, facts) in calls.iter_mut().zip(found) {
        put(call, facts);
    }
    Ok(())
}

fn put(call: &mut Call, facts: Facts) {
    call.disk_json = convert::disk_to_json(&facts.disk);
    call.resolved_paths = facts.resolved_paths;
}

type Finder = fn(&Context, &engine::Call) -> Option<Vec<String>>;

/// The paths of the call, read as each kind of tool that it could be. `None` if `find` gives up.
fn query_of(context: &Context, call: &Call, find: Finder) -> Option<DiskQuery> {
    // The policy service refuses input that is not JSON.
    let input = read_input(&call.input_json).unwrap_or_default();
    // A session may give a custom tool any kind, and change it at any time.
    let is_custom = ToolKind::of(&call.tool).is_none() && !call.tool.starts_with("mcp__");
    let others = TOOLS_WITH_PATHS.into_iter().filter(|_| is_custom);
    let mut query = DiskQuery::default();
    for tool in [call.tool.as_str()].into_iter().chain(others) {
        let mut facts = convert::call_of(call, &input);
        facts.tool = tool;
        facts.resolved_paths = None;
        query.paths.extend(find(context, &facts)?);
    }
    Some(query)
}
