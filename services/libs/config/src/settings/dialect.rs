//! Whose file it is, and where that agent reads a rule otherwise than Skillgate.

use std::path::Path;

use skillgate_engine::{Decision, Rule, ToolKind, unescape_claude_rule};

use crate::document::Node;
use crate::error::Parsed;

const QWEN_KEYS: [&str; 5] = ["$version", "tools", "context", "excludeTools", "coreTools"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Claude,
    Qwen,
    /// Neither the folder nor the keys tell. It is read as Claude Code's.
    Unknown,
}

impl Dialect {
    pub fn of(folder: &Path, root: &Node) -> Parsed<Self> {
        Ok(if folder.ends_with(".claude") {
            Self::Claude
        } else if folder.ends_with(".qwen") || root.pairs()?.iter().any(|member| QWEN_KEYS.contains(&&*member.name)) {
            Self::Qwen
        } else {
            Self::Unknown
        })
    }

    /// The rule in Skillgate's spelling.
    pub fn respell(self, written: &str) -> String {
        let text = if self == Self::Qwen { written.to_owned() } else { unescape_claude_rule(written) };
        // Qwen Code also names a tool by its class, as in `ShellTool(git status)`.
        let name = text.split('(').next().unwrap_or_default();
        let is_known = |short: &&str| {
            short.chars().all(char::is_alphabetic) && Rule::parse(short).is_ok_and(|rule| rule.names_known_tool())
        };
        match name.strip_suffix("Tool").filter(is_known) {
            Some(short) => text.replacen(name, short, 1),
            None => text,
        }
    }

    /// How the agent's own reading of a rule differs from ours, if it does. `text` is `written`, respelled.
    pub fn difference(self, written: &str, text: &str, decision: Decision, is_users_own: bool) -> Option<&'static str> {
        let (name, specifier) = text.strip_suffix(')')?.split_once('(')?;
        let kind = ToolKind::of(name)?;
        let is_path = matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Write);
        let is_rooted = specifier.starts_with('/') && !specifier.starts_with("//");
        let allows = decision == Decision::Allow;
        Some(match (self, kind) {
            _ if specifier == "*" => return None,
            (Self::Unknown, _) if unescape_claude_rule(written) != written => {
                "backslashes are read as Claude Code's escapes, since the file is not in a `.qwen` folder"
            }
            (Self::Qwen, ToolKind::Shell) if allows && !specifier.contains('*') => {
                "Qwen Code also allows further arguments, but here only the exact command is allowed unless ` *` is added"
            }
            (Self::Qwen, ToolKind::Fetch) if allows && !specifier.contains('*') => {
                "Qwen Code also allows subdomains, but here they need a rule with `*.`"
            }
            (Self::Qwen, _) if is_path && !specifier.contains('/') && !specifier.starts_with("**") => {
                "Qwen Code matches a bare file name in the current folder only, but here it matches at any depth"
            }
            (Self::Claude, _) if is_path && is_rooted && is_users_own => {
                "Claude Code starts `/x` beside this file, but here it starts at the workspace root"
            }
            (Self::Claude | Self::Unknown, ToolKind::Write) => {
                "Claude Code ignores a path on `Write`, but here the rule applies"
            }
            (Self::Claude | Self::Unknown, ToolKind::Shell) if !allows && !specifier.contains('*') => {
                "Claude Code matches only the exact command, but here further arguments match too"
            }
            (Self::Claude | Self::Unknown, ToolKind::Fetch) if !allows && !specifier.contains('*') => {
                "Claude Code matches only that host, but here its subdomains match too"
            }
            _ => return None,
        })
    }
}
