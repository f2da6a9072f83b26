//! Writes the plugin, which is a file of Skillgate's alone.

use serde_json::{Value, json};

use crate::{
    Agent,
    hooks::{
        Command, Installed, Installer,
        install::{Role, words_if_ours},
    },
};

const SOURCE: &str = include_str!("plugin.js");
/// The line of the source that says what to run, up to its JSON.
const SETTING: &str = "const HOOK = ";

pub struct Plugin;

impl Installer for Plugin {
    fn edit(&self, agent: &Agent, text: &str, command: Option<&Command>) -> Result<String, String> {
        if !text.trim().is_empty() && self.find(agent, text).is_none() {
            return Err("it is not the plugin that Skillgate writes".to_owned());
        }
        let Some(command) = command else {
            return Ok(String::new());
        };
        let hook = json!({
            "script": command.script("", Role::Guards, ""),
            "seconds": command.timeout_seconds(Role::Guards),
        });
        let filled = |line: &str| match line.starts_with(SETTING) {
            true => format!("{SETTING}{hook};\n"),
            false => format!("{line}\n"),
        };
        Ok(SOURCE.lines().map(filled).collect())
    }

    fn find(&self, agent: &Agent, text: &str) -> Option<Installed> {
        let setting = text.lines().find_map(|line| line.strip_prefix(SETTING))?;
        let hook: Value = setting.trim_end().strip_suffix(';')?.parse().ok()?;
        Some(Installed {
            words: words_if_ours(hook.get("script")?.as_str()?, agent)?,
            missing_events: Vec::new(),
        })
    }
}
