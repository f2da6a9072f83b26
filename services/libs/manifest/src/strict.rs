//! The naming and key rules of the Agent Skills standard. Most real manifests break them, so only
//! lint applies them.

use serde_json::Value;

use crate::{Note, Skill, read::MAX_DESCRIPTION_CHARS};

const KEYS: [&str; 6] = [
    "name",
    "description",
    "license",
    "compatibility",
    "metadata",
    "allowed-tools",
];
const MAX_NAME_CHARS: usize = 64;
const MAX_COMPATIBILITY_CHARS: usize = 500;

impl Skill {
    pub fn strict_violations(&self) -> Vec<Note> {
        let mut notes: Vec<Note> = self.irregularity.iter().cloned().collect();
        let mut report = |key: &str, problem: &str| {
            notes.push(Note::at(
                self.line_of(key).unwrap_or(1),
                format!("`{key}` {problem}"),
            ));
        };
        let text = |key: &str| self.front_matter.get(key).and_then(Value::as_str);
        let lengths = [
            ("name", MAX_NAME_CHARS, true),
            ("description", MAX_DESCRIPTION_CHARS, true),
            ("compatibility", MAX_COMPATIBILITY_CHARS, false),
        ];
        for (key, most, required) in lengths {
            let fits = text(key).is_some_and(|text| (1..=most).contains(&text.chars().count()));
            if !fits && (required || self.front_matter.contains_key(key)) {
                report(key, &format!("must be text of 1 to {most} characters"));
            }
        }
        if let Some(name) = text("name").filter(|name| !name.is_empty()) {
            let is_word = |word: &str| {
                !word.is_empty()
                    && word
                        .chars()
                        .all(|c| c.is_alphanumeric() && !c.is_uppercase())
            };
            if !name.split('-').all(is_word) {
                report(
                    "name",
                    "must be lower-case letters and digits, joined by single hyphens",
                );
            }
            if name != self.folder_name {
                report(
                    "name",
                    &format!("must be the folder's name, `{}`", self.folder_name),
                );
            }
        }
        let metadata = self.front_matter.get("metadata");
        if metadata.is_some_and(|metadata| !metadata.is_object()) {
            report("metadata", "must be a map");
        }
        if self.front_matter.contains_key("allowed-tools") && text("allowed-tools").is_none() {
            report(
                "allowed-tools",
                "must be one string, with spaces between its entries",
            );
        }
        for (key, line) in &self.keys {
            if !KEYS.contains(&key.as_str()) {
                let message = format!("`{key}` is not a key of the Agent Skills standard");
                notes.push(Note::at(*line, message));
            }
        }
        notes.sort_by_key(|note| note.line);
        notes
    }
}
