//! Gemini CLI mends a tool's path after the hook has seen it. Rules must see what it may become.

use std::{
    collections::{BTreeSet, VecDeque},
    path::Path,
};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::settings::entries;

/// How many folders are searched for a file, nearest first. The agent searches 50, but passes over
/// those that are ignored.
const MAX_FOLDERS: usize = 10_000;

/// The other paths that the call may act on.
pub fn other_readings(tool: &str, input: &Value, root: &Path) -> Vec<String> {
    let field = match tool {
        "read_file" | "write_file" | "replace" => "file_path",
        "grep_search" | "glob" | "list_directory" => "dir_path",
        _ => return Vec::new(),
    };
    let Some(written) = input.get(field).and_then(Value::as_str) else {
        return Vec::new();
    };
    let unmarked = written
        .strip_prefix('@')
        .map(|it| it.trim_start_matches(['/', '\\']));
    let mut all = BTreeSet::new();
    for path in [written].into_iter().chain(unmarked) {
        let bare = path.strip_prefix("file://").unwrap_or(path);
        let mut decoded = bare.to_owned();
        // Some tools resolve a path more than once.
        for _ in 0..3 {
            decoded = percent_decode_str(&decoded)
                .decode_utf8_lossy()
                .into_owned();
            all.insert(decoded.clone());
        }
        all.insert(path.to_owned());
        let is_new = input.get("old_string").is_some_and(|it| it == "");
        if tool == "replace"
            && !is_new
            && Path::new(path).is_relative()
            && !root.join(path).exists()
        {
            all.extend(files_ending_in(&path.replace('\\', "/"), root));
        }
    }
    all.remove(written);
    all.into_iter().collect()
}

/// An edit of a file that is not there goes to one in a folder below.
fn files_ending_in(end: &str, root: &Path) -> Vec<String> {
    let name = Path::new(end).file_name();
    let (mut folders, mut found) = (VecDeque::from([root.to_owned()]), Vec::new());
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else {
            break;
        };
        for entry in entries(&folder) {
            if entry.file_name() == name && entry.to_string_lossy().ends_with(end) {
                found.push(entry.to_string_lossy().into_owned());
            } else if entry.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                folders.push_back(entry);
            }
        }
    }
    found
}
