//! Which names mean the very same tool. A kind is wider: it holds every tool that shares its rules.

use crate::{
    ToolKind,
    tools::{NAMES, Tool},
};

/// Docker Agent's. They are declared as writers, but neither is `Write`.
const FOLDER_TOOLS: [&str; 2] = ["create_directory", "remove_directory"];

/// The one name that stands for all of a tool's names.
pub fn usual_name(name: &str) -> &str {
    let row = NAMES.iter().find(|(_, names)| names.contains(&name));
    row.and_then(|(_, names)| names.first()).unwrap_or(&name)
}

/// Whether `name` is one of the tool's names. A custom tool that declares a kind is also that
/// kind's main tool.
pub fn is_name_of(name: &str, tool: &Tool) -> bool {
    let usual = usual_name(name);
    let is_custom = || !FOLDER_TOOLS.contains(&&*tool.name) && ToolKind::of(&tool.name).is_none();
    usual == usual_name(&tool.name)
        || tool
            .kind
            .is_some_and(|kind| kind.rule_name() == usual && is_custom())
}
