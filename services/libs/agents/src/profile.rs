//! What the gateway must know to host an agent over ACP. It is data, so that a user can describe
//! another agent.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillgate_text::read_text;

use crate::AGENTS;

const GENERIC: &str = include_str!("generic-profile.json");
const MAX_FILE_MIB: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// Program names, and package names with a `/`, that choose this profile.
    programs: Vec<String>,
    /// JSON pointers into a tool call. The first that holds a string gives the tool's name.
    tool_name: Vec<String>,
    /// By tool, what the agent takes for an input field that the model leaves out.
    default_input: BTreeMap<String, Map<String, Value>>,
    /// Variables to pass on, as `NAME` or `PREFIX*`.
    pub env: Vec<String>,
    /// Variables that nothing overrides.
    pub set_env: BTreeMap<String, String>,
    pub settings_file: Option<SettingsFile>,
    /// What the agent is expected to declare. A client asks before any agent runs.
    pub prompt_capabilities: PromptCapabilities,
    /// The `_meta` of `session/new`.
    pub session_meta: Option<Value>,
    /// The agent's own modes in which it asks. It starts in the first, and is put back there if it
    /// leaves them.
    pub modes: Vec<String>,
    /// Tools that touch nothing outside the conversation, and may run without a request.
    pub unasked_tools: Vec<String>,
    /// The agent's own slash commands that a prompt may use.
    pub commands: Vec<String>,
    /// Prefixes of methods that are not passed through, in either direction.
    pub refused_methods: Vec<String>,
    pub tokens: TokenPointers,
}

/// JSON pointers into an update, or into the answer to a prompt. The numbers there are added up.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenPointers {
    input: Vec<String>,
    output: Vec<String>,
}

/// Where ACP puts them.
impl Default for TokenPointers {
    fn default() -> Self {
        let input = ["inputTokens", "cachedReadTokens", "cachedWriteTokens"];
        Self {
            input: input.map(|name| format!("/usage/{name}")).into(),
            output: vec!["/usage/outputTokens".to_owned()],
        }
    }
}

impl TokenPointers {
    /// The model's input and output tokens that `message` reports.
    pub fn read(&self, message: &Value) -> [u64; 2] {
        [&self.input, &self.output].map(|pointers| {
            let numbers = pointers
                .iter()
                .filter_map(|it| message.pointer(it)?.as_u64());
            numbers.fold(0, u64::saturating_add)
        })
    }
}

/// What a prompt may hold beside text and links, in ACP's words.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PromptCapabilities {
    pub image: bool,
    pub audio: bool,
    pub embedded_context: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFile {
    /// The variable that tells the agent where the file is.
    pub variable: String,
    pub content: Value,
}

impl Profile {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = read_text(path, MAX_FILE_MIB).map_err(|error| error.to_string())?;
        let profile = Self::parse(&text).map_err(|cause| format!("{}: {cause}", path.display()))?;
        Ok(Self {
            name: path.display().to_string(),
            ..profile
        })
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let profiles = Self::built_in()?;
        let names = profiles
            .iter()
            .map(|profile| profile.name.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let found = profiles
            .into_iter()
            .find(|profile| profile.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("`{name}` is none of {names}, nor the path of a .json file"))
    }

    pub fn for_command(command: &[String]) -> Result<Self, String> {
        Self::built_in()?
            .into_iter()
            .find(|profile| profile.fits(command))
            .map_or_else(|| Self::parse(GENERIC), Ok)
    }

    fn built_in() -> Result<Vec<Self>, String> {
        AGENTS
            .iter()
            .filter_map(|agent| agent.profile)
            .chain([GENERIC])
            .map(Self::parse)
            .collect()
    }

    fn parse(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|error| error.to_string())
    }

    /// A bare name counts only before the first option, where it cannot be the name of a model.
    fn fits(&self, command: &[String]) -> bool {
        let leading = command.iter().take_while(|word| !word.starts_with('-'));
        let programs: Vec<_> = leading
            .filter_map(|word| word.rsplit('/').next()?.split('@').next())
            .collect();
        self.programs.iter().any(|known| {
            programs.contains(&known.as_str())
                || known.contains('/') && command.iter().any(|word| word.contains(known))
        })
    }

    pub fn tool_name<'a>(&self, tool_call: &'a Value) -> Option<&'a str> {
        self.tool_name.iter().find_map(|pointer| {
            tool_call
                .pointer(pointer)?
                .as_str()
                .filter(|name| !name.is_empty())
        })
    }

    /// The input as the agent will run it.
    pub fn with_defaults(&self, tool: &str, input: &Value) -> Value {
        let mut input = input.clone();
        for (field, default) in self.default_input.get(tool).into_iter().flatten() {
            if let Value::Object(input) = &mut input
                && input
                    .get(field)
                    .is_none_or(|given| given.is_null() || given == "")
            {
                input.insert(field.clone(), default.clone());
            }
        }
        input
    }
}
