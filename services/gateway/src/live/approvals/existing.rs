//! Finds what a call that writes a whole file would replace, so that its approver sees the loss.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path},
    sync::LazyLock,
    time::Duration,
};

use serde_json::json;
use skillgate_api::ExistingFile;
use skillgate_core::Core;
use skillgate_engine::{FileKind, ToolKind};
use skillgate_proto::policy::v1::{Action, ActionKind, Call, Session, SourceType, Workspace};
use skillgate_runner::Launch;
use skillgate_wire::{Principal, convert::new_call, load::Turns};
use tokio::{io::AsyncReadExt, time::timeout};

use super::covered;

const SHOWN_BYTES: u64 = 256 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(3);

/// `None` unless the file is in a hosted session's workspace. `links` are the call's.
pub async fn existing_file(
    core: &Core,
    who: &Principal,
    session: &Session,
    (call, actions): (&Call, &[Action]),
    links: &BTreeMap<String, String>,
) -> Option<ExistingFile> {
    let workspace = session.workspace.as_ref().filter(|it| it.hosted)?;
    let is_write = ToolKind::of(&call.tool) == Some(ToolKind::Write);
    let written = actions
        .iter()
        .filter(|it| is_write && it.kind() == ActionKind::Write);
    let paths = BTreeSet::from_iter(written.map(|it| links.get(&it.text).unwrap_or(&it.text)));
    // With `..` after a link there are two paths, and the text of a long one is cut.
    let path = *paths
        .first()
        .filter(|it| paths.len() == 1 && !it.contains('…'))?;
    let within = Path::new(path).strip_prefix(&workspace.root).ok()?;
    if within.components().any(|part| part == Component::ParentDir) {
        return None;
    }
    let looking = core.runner.file_kinds(workspace, vec![path.into()]);
    let kinds = timeout(TIME_LIMIT, looking).await.ok()?.ok()?;
    let kind = kinds.first()?;
    let mut content = None;
    if *kind == FileKind::File && may_read(core, who, session, path).await {
        let reading = timeout(TIME_LIMIT, read(core, who.tenant(), workspace, path));
        content = reading.await.ok().flatten();
        // A link put in the file's place would have led the read elsewhere.
        if core.links(who, session, call).await.ok()? != *links {
            return None;
        }
    }
    Some(ExistingFile {
        exists: *kind != FileKind::Absent,
        content,
    })
}

/// A rule that a user can give their own session does not count, or a write would read any file.
async fn may_read(core: &Core, who: &Principal, session: &Session, path: &str) -> bool {
    let call = new_call("Read", &json!({ "file_path": path }));
    let Some(verdict) = covered::if_allowed(core, who, &session.id, call).await else {
        return false;
    };
    let mut sources = verdict.actions.iter().flat_map(|action| &action.source);
    !sources.any(|source| matches!(source.r#type(), SourceType::Session | SourceType::User))
}

/// A process of the session reads it, so that it is confined as the session's agent is.
async fn read(core: &Core, tenant: &str, workspace: &Workspace, path: &str) -> Option<String> {
    static READS: LazyLock<Turns> = LazyLock::new(|| Turns::new(2, 8, TIME_LIMIT));
    let _turn = READS.take(tenant).await.ok()?;
    core.runner.confirm(tenant, workspace).await.ok()?;
    let launch = Launch {
        tenant,
        workspace: Some(workspace),
        program: "cat",
        args: &[path.to_owned()],
        is_batch: true,
        ..Launch::default()
    };
    let (mut process, pipes) = core.runner.start(&launch).await.ok()?;
    let mut text = String::new();
    let mut output = pipes.output.take(SHOWN_BYTES + 1);
    output.read_to_string(&mut text).await.ok()?;
    let is_whole = output.limit() > 0 && process.wait().await.ok()?.success();
    Some(text).filter(|text| is_whole && !text.contains('\0'))
}
