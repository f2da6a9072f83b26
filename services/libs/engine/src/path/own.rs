//! The files that an agent keeps for itself outside the workspace.

use sha2::{Digest, Sha256};

use super::{Anchors, below, segments};
use crate::text::{has_unknown, is_digits, listed};

/// Whether the path is among the agent's own files for this session: tool results, memory, plans,
/// scratch files, skills and plugins. If the agent's id for the session is not known, any session
/// of the project counts.
pub fn is_agents_own(anchors: &Anchors, session: Option<&str>, path: &[u8], writes: bool) -> bool {
    let is_session = |name: &[u8]| {
        !has_unknown(name) && session.is_none_or(|session| session.as_bytes() == name)
    };
    let roots = [&anchors.workspace, &anchors.cwd];
    let is_project = |name: &[u8]| roots.iter().any(|root| as_folder_name(root) == name);
    // Only Markdown is writable, since the agent runs or obeys most other files there.
    let may_use = !writes || path.ends_with(b".md");
    if let Some(rest) = below(path, &anchors.home).filter(|rest| rest.starts_with(b"/.")) {
        return match Vec::from_iter(segments(rest).take(6)).as_slice() {
            [b".claude" | b".qwen", b"projects", project, b"memory", ..] => {
                may_use && is_project(project)
            }
            [b".claude" | b".qwen", b"plans", _] => may_use,
            _ if writes => false,
            [b".claude", b"projects", project, id, b"tool-results", ..] => {
                is_project(project) && is_session(id)
            }
            [b".qwen", b"tmp", project, b"tool-results", ..] => roots
                .iter()
                .any(|root| format!("{:x}", Sha256::digest(root)).as_bytes() == *project),
            [agent, b"skills", ..] => {
                listed(".agents .claude .codex .copilot .gemini .qwen", agent)
            }
            [
                b".claude" | b".codex",
                b"plugins",
                b"cache" | b"marketplaces",
                ..,
            ]
            | [b".qwen" | b".gemini", b"extensions", _, b"skills", ..] => true,
            _ => false,
        };
    }
    let Some(rest) = below(path, b"/tmp").or_else(|| below(path, b"/private/tmp")) else {
        return false;
    };
    match Vec::from_iter(segments(rest).take(4)).as_slice() {
        // Older releases of Claude Code keep the output of background jobs for the whole project.
        [user, project, b"tasks", _] if user.strip_prefix(b"claude-").is_some_and(is_digits) => {
            !writes && is_project(project)
        }
        [user, project, id, folder] if user.strip_prefix(b"claude-").is_some_and(is_digits) => {
            is_project(project)
                && is_session(id)
                && (*folder == b"scratchpad" || (!writes && *folder == b"tasks"))
        }
        _ => false,
    }
}

/// A project's folder name in Claude Code and Qwen Code: non-alphanumeric UTF-16 units become
/// dashes.
fn as_folder_name(root: &[u8]) -> Vec<u8> {
    let kept = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii_alphanumeric)
            .unwrap_or(b'-')
    };
    String::from_utf8_lossy(root)
        .encode_utf16()
        .map(kept)
        .collect()
}
