//! From the bytes of a `SKILL.md` to a [`Skill`].

mod front_matter;
mod keys;
mod permissions;
pub mod tool_list;

use std::path::Path;

use keys::Key;
use serde_json::Map;
use skillgate_config::Config;
use skillgate_text::yaml::{Field, Value};

use crate::{Level, Note, Refusal, Skill, skill::digest_of};

pub const MAX_FILE_BYTES: usize = 1 << 20;
pub const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_NAME_BYTES: usize = 256;

/// Where a manifest was found.
#[derive(Clone, Debug)]
pub struct Origin {
    pub(crate) path: String,
    level: Level,
    folder_name: String,
    directory: Option<String>,
    pub(crate) extension_root: Option<String>,
}

impl Origin {
    /// A manifest that is shown as `path` and lies in the absolute folder `directory`.
    pub fn in_folder(level: Level, path: &str, directory: &Path) -> Self {
        Self {
            path: path.to_owned(),
            directory: Some(directory.to_string_lossy().into_owned()),
            ..Self::stored(level, &last_part(directory))
        }
    }

    /// A manifest that is not on disk. `name` takes the place of the folder's name.
    pub fn stored(level: Level, name: &str) -> Self {
        Self {
            path: format!("{level}:{name}"),
            level,
            folder_name: name.to_owned(),
            directory: None,
            extension_root: None,
        }
    }

    /// A skill of this origin with default settings.
    pub(crate) fn blank_skill(self, digest: String, body: String) -> Skill {
        Skill {
            name: self.folder_name.clone(),
            description: String::new(),
            path: self.path,
            level: self.level,
            directory: self.directory,
            fork: false,
            allowed_tools: None,
            disallowed_tools: Vec::new(),
            toolsets: Vec::new(),
            user_invocable: true,
            model_invocable: true,
            digest,
            front_matter: Map::new(),
            body,
            warnings: Vec::new(),
            is_external: false,
            folder_name: self.folder_name,
            extension_root: self.extension_root,
            withhold_reason: None,
            keys: Vec::new(),
            irregularity: None,
        }
    }
}

/// Reads one manifest. `config` says which toolsets exist.
pub fn read_skill(content: &[u8], origin: Origin, config: &Config) -> Result<Skill, Refusal> {
    if content.len() > MAX_FILE_BYTES {
        return Err(Refusal::new(origin.path, too_large()));
    }
    let path = origin.path.clone();
    let text =
        skillgate_text::decode(content).map_err(|error| Refusal::new(&path, error.to_string()))?;
    interpret(&text, digest_of(content), origin, config).map_err(|note| Refusal::of(&path, note))
}

pub fn too_large() -> String {
    format!("the file is over {} MiB", MAX_FILE_BYTES >> 20)
}

fn interpret(text: &str, digest: String, origin: Origin, config: &Config) -> Result<Skill, Note> {
    let document = front_matter::parse(text)?;
    let fields = &document.fields;
    let mut skill = origin.blank_skill(digest, document.body.to_owned());
    skill.warnings.extend(document.irregularity.clone());
    skill.irregularity = document.irregularity;
    permissions::read(fields, config, &mut skill)?;
    for field in fields {
        skill.keys.push((field.key.clone(), field.line));
        let value = match field.node.text() {
            Some(text) if matches!(field.key.as_str(), "name" | "description") => text.into(),
            _ => field.node.to_json(),
        };
        if skill
            .front_matter
            .insert(field.key.clone(), value)
            .is_some()
        {
            skill.warnings.push(Note::at(
                field.line,
                format!("`{}` is repeated; the last one counts", field.key),
            ));
        }
    }
    let last = |key: &str| fields.iter().rfind(|field| field.key == key);
    name(last("name"), &mut skill)?;
    description(last("description"), &mut skill);
    skill.warnings.extend(last("hooks").map(hooks));
    skill
        .warnings
        .extend(last("metadata").into_iter().flat_map(nested_restrictions));
    if let Some(tools) = last("tools").filter(|_| skill.fork && skill.allowed_tools.is_none()) {
        let message = "`tools` does not limit a fork, so it has all of its parent's tools; write \
            `allowed-tools`";
        skill.warnings.push(Note::at(tools.line, message));
    }
    skill.check_entries()?;
    skill.warnings.sort_by_key(|warning| warning.line);
    Ok(skill)
}

fn name(field: Option<&Field>, skill: &mut Skill) -> Result<(), Note> {
    let line = field.map_or(1, |field| field.line);
    match field.map(|field| field.node.text().unwrap_or_default()) {
        None => {}
        Some("") => skill.warnings.push(Note::at(
            line,
            "`name` is empty or not text, so the folder's name is used",
        )),
        Some(name) => name.clone_into(&mut skill.name),
    }
    if skill.name.contains(char::is_control) {
        return Err(Note::at(line, "the name holds a control character"));
    }
    if !(1..=MAX_NAME_BYTES).contains(&skill.name.len()) {
        return Err(Note::at(
            line,
            format!("the name must be 1 to {MAX_NAME_BYTES} bytes long"),
        ));
    }
    if skill
        .name
        .contains(|c: char| c.is_whitespace() || c.is_uppercase() || matches!(c, '/' | '\\'))
    {
        let message = format!(
            "the name `{}` has spaces, capitals or slashes, which some hosts reject",
            skill.name
        );
        skill.warnings.push(Note::at(line, message));
    }
    if let Some(root) = &skill.extension_root {
        skill.name = format!("{}:{}", last_part(Path::new(root)), skill.name);
    }
    Ok(())
}

fn description(field: Option<&Field>, skill: &mut Skill) {
    let line = field.map_or(1, |field| field.line);
    let text = field.and_then(|field| field.node.text());
    skill.description = text.unwrap_or_default().to_owned();
    match skill.description.chars().count() {
        0 => skill.warnings.push(Note::at(
            line,
            "there is no `description` text to tell a model what the skill is for",
        )),
        1..=MAX_DESCRIPTION_CHARS => {}
        length => {
            let message = format!(
                "`description` has {length} characters; hosts expect {MAX_DESCRIPTION_CHARS} at \
                 most"
            );
            skill.warnings.push(Note::at(line, message));
        }
    }
}

/// One level of indentation too many leaves a restriction without effect.
fn nested_restrictions(metadata: &Field) -> Vec<Note> {
    let Value::Map(fields) = &metadata.node.value else {
        return Vec::new();
    };
    let restricts = |field: &&Field| {
        let key = Key::meant(&field.key, field.node.text().unwrap_or_default());
        key.is_some_and(|key| !matches!(key, Key::AllowedTools | Key::Toolsets))
    };
    let note = |field: &Field| {
        Note::at(
            field.line,
            format!("`{}` has no effect inside `metadata`", field.key),
        )
    };
    fields.iter().filter(restricts).map(note).collect()
}

fn hooks(field: &Field) -> Note {
    let events = match &field.node.value {
        Value::Map(events) => {
            let names: Vec<_> = events.iter().map(|event| &*event.key).collect();
            format!(" ({})", names.join(", "))
        }
        _ => String::new(),
    };
    Note::at(
        field.line,
        format!("Skillgate never runs `hooks`{events}, so do not rely on them as a guard"),
    )
}

fn last_part(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
