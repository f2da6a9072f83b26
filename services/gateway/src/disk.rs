//! Gives the calls of a hosted session their facts from the disk, which is here.

use std::{path::PathBuf, sync::Arc};

use skillgate_config::Config;
use skillgate_disk::{Facts, Observer, ROUNDS};
use skillgate_engine::{Context, ToolKind, paths_to_resolve};
use skillgate_proto::policy::v1::{Call, Session, Verdict};
use skillgate_wire::{ErrorCode, Fault, LARGE_INPUT_BYTES, convert, off_thread_if};

/// One tool of each kind that reads paths from its input in its own way.
const TOOLS_WITH_PATHS: [&str; 4] = ["Bash", "Read", "Grep", "Edit"];

/// The disk of one session. That of an external session is elsewhere, so its caller's facts stand.
#[derive(Clone)]
pub struct SessionDisk(Option<Arc<Hosted>>);

struct Hosted {
    context: Context,
    /// The folders of tenants' workspaces, if there are tenants.
    others: Option<Vec<PathBuf>>,
}

impl SessionDisk {
    pub fn of(session: &Session, config: &Config) -> Self {
        Self(session.workspace.as_ref().filter(|workspace| workspace.hosted).map(|workspace| {
            let mut context = convert::context_of(workspace);
            context.additional_directories.clone_from(&config.additional_directories);
            let configured = config.tenants.values().filter_map(|tenant| tenant.workspace.clone());
            let others = configured.chain(config.tenant_workspaces.clone()).chain(config.workspace.clone());
            let has_tenants = config.oidc.is_some() || !config.tenants.is_empty();
            Arc::new(Hosted { context, others: has_tenants.then(|| others.collect()) })
        }))
    }

    /// Replaces what the caller says of the disk with what is there now.
    pub async fn described<C: AsMut<[Call]> + Send + 'static>(&self, mut calls: C) -> Result<C, Fault> {
        let Some(hosted) = self.0.clone() else { return Ok(calls) };
        calls.as_mut().iter_mut().for_each(|call| put(call, Facts::default()));
        // The disk is reached from another thread, which costs as much as the rest of a check.
        let bytes: usize = calls.as_mut().iter().map(|call| call.input_json.len()).sum();
        if bytes <= LARGE_INPUT_BYTES && calls.as_mut().iter().all(|call| paths_of(&hosted.context, call).is_empty()) {
            return Ok(calls);
        }
        let describing = off_thread_if(true, move || {
            let observer = hosted.observer();
            for call in calls.as_mut() {
                let mut facts = Facts::default();
                observer.describe(paths_of(&hosted.context, call), &mut facts);
                put(call, facts);
            }
            Ok(calls)
        });
        Box::pin(describing).await
    }

    /// Asks about described calls, and asks again for as long as the answer is a query that this disk can answer.
    pub async fn decided<C, V, F>(&self, mut calls: C, ask: impl Fn(C) -> F) -> Result<V, Fault>
    where
        C: AsMut<[Call]> + Clone + Send + 'static,
        V: AsRef<[Verdict]>,
        F: Future<Output = Result<V, Fault>>,
    {
        let Some(hosted) = &self.0 else { return ask(calls).await };
        for _ in 0..ROUNDS {
            let verdicts = ask(calls.clone()).await?;
            if verdicts.as_ref().iter().all(|verdict| verdict.disk_query_json.is_empty()) {
                return Ok(verdicts);
            }
            let queries: Vec<_> = verdicts.as_ref().iter().map(convert::disk_query_of).collect();
            let hosted = Arc::clone(hosted);
            let answering = off_thread_if(true, move || {
                let mut observer = hosted.observer();
                for (call, query) in calls.as_mut().iter_mut().zip(queries) {
                    let disk = convert::disk_of(call)?.unwrap_or_default();
                    let mut facts = Facts { resolved_paths: std::mem::take(&mut call.resolved_paths), disk };
                    observer.answer(query.unwrap_or_default(), &mut facts);
                    put(call, facts);
                }
                Ok(calls)
            });
            calls = Box::pin(answering).await?;
        }
        Err(Fault::new(ErrorCode::Unavailable, "the rules kept changing while the disk was read; check the call again"))
    }
}

impl Hosted {
    fn observer(&self) -> Observer<'_> {
        self.others
            .as_ref()
            .map_or_else(|| Observer::new(&self.context), |others| Observer::among(&self.context, others))
    }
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
        let mut facts = skillgate_engine::Call::new(tool, &input);
        facts.cwd = Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty());
        paths_to_resolve(context, &facts)
    };
    // A session may give a custom tool any kind, and change it at any time.
    let is_custom = ToolKind::of(&call.tool).is_none() && !call.tool.starts_with("mcp__");
    let others = TOOLS_WITH_PATHS.into_iter().filter(|_| is_custom);
    [call.tool.as_str()].into_iter().chain(others).flat_map(paths_as).collect()
}
