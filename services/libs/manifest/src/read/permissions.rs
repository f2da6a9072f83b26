//! Reads the keys that decide rights. A misspelt key counts where it narrows them and never where
//! it would widen them.

use skillgate_text::yaml::{Field, Value};
use std::collections::HashSet;

use skillgate_config::Config;

use super::{
    keys::{CEILING_SPELLING, Key},
    tool_list,
};
use crate::{Note, Skill, ToolEntry};

pub fn read(fields: &[Field], config: &Config, skill: &mut Skill) -> Result<(), Note> {
    let mut exact = Vec::new();
    let mut misspelt = Vec::new();
    let mut seen = HashSet::new();
    for field in fields {
        if let Some(key) = Key::exact(&field.key) {
            if !seen.insert(&field.key) {
                return Err(Note::at(field.line, format!("`{}` is repeated", field.key)));
            }
            exact.push((key, field));
        } else if let Some(key) = Key::meant(&field.key, field.node.text().unwrap_or_default()) {
            misspelt.push((key, field));
        }
    }
    // `context` goes first, since the other keys depend on it.
    exact.sort_by_key(|(key, _)| *key != Key::Context);
    for (key, field) in exact {
        apply(key, field, config, skill)?;
    }
    for (key, field) in misspelt {
        let effect = match key {
            Key::DisallowedTools | Key::DisableModelInvocation | Key::UserInvocable => {
                apply(key, field, config, skill)?;
                "it is read as that here, but other hosts ignore it"
            }
            Key::AllowedTools if skill.fork && skill.allowed_tools.is_none() => {
                apply(key, field, config, skill)?;
                skill.withhold_reason = Some(format!("`{}` is misspelt", field.key));
                "it limits the fork's tools and grants nothing"
            }
            Key::Context if !skill.fork => {
                skill.withhold_reason = Some(format!(
                    "`{}` may have been meant to make the skill a fork",
                    field.key
                ));
                "the skill is not a fork, and grants nothing"
            }
            Key::AllowedTools | Key::Context | Key::Toolsets => "it has no effect",
        };
        skill.warnings.push(Note::at(
            field.line,
            format!("`{}` should be `{}`: {effect}", field.key, key.name()),
        ));
    }
    Ok(())
}

fn apply(key: Key, field: &Field, config: &Config, skill: &mut Skill) -> Result<(), Note> {
    match key {
        Key::Context => context(field, skill)?,
        Key::AllowedTools => allowed_tools(field, skill)?,
        Key::DisallowedTools => skill.disallowed_tools.extend(tool_list::read(field)?),
        Key::Toolsets => toolsets(field, config, skill)?,
        Key::DisableModelInvocation => skill.model_invocable &= !flag(field)?,
        Key::UserInvocable => skill.user_invocable &= flag(field)?,
    }
    Ok(())
}

fn context(field: &Field, skill: &mut Skill) -> Result<(), Note> {
    if matches!(field.node.value, Value::List { .. } | Value::Map(_)) {
        return Err(Note::at(
            field.line,
            "`context` must be one word, such as `fork`",
        ));
    }
    let value = field.node.text().unwrap_or_default();
    match value.to_ascii_lowercase().as_str() {
        "fork" => skill.fork = true,
        "inline" | "inherit" | "main" => {}
        _ => {
            let first_line = value.lines().next().unwrap_or_default();
            let shown: String = first_line.chars().take(40).collect();
            let reason = format!(
                "`context` is `{shown}`, which is none of `fork`, `inline`, `inherit` and `main`"
            );
            skill.warnings.push(Note::at(
                field.line,
                format!("{reason}: the skill runs inline and grants nothing"),
            ));
            skill.withhold_reason = Some(reason);
        }
    }
    Ok(())
}

fn allowed_tools(field: &Field, skill: &mut Skill) -> Result<(), Note> {
    let entries = tool_list::read(field)?;
    if field.key == CEILING_SPELLING && !skill.fork && !entries.is_empty() {
        let message =
            "`allowed_tools` needs `context: fork`; to grant these tools, write `allowed-tools`";
        return Err(Note::at(field.line, message));
    }
    let same = |(a, b): (&ToolEntry, &ToolEntry)| a.text == b.text && a.fragment == b.fragment;
    if let Some(earlier) = &skill.allowed_tools
        && (earlier.len() != entries.len() || !earlier.iter().zip(&entries).all(same))
    {
        return Err(Note::at(
            field.line,
            format!(
                "`{}` differs from the same list in another spelling",
                field.key
            ),
        ));
    }
    skill.allowed_tools.get_or_insert(entries);
    Ok(())
}

fn toolsets(field: &Field, config: &Config, skill: &mut Skill) -> Result<(), Note> {
    for ToolEntry {
        text: name, line, ..
    } in tool_list::read(field)?
    {
        if !skill.fork {
            return Err(Note::at(field.line, "`toolsets` needs `context: fork`"));
        }
        if !config.offers_toolset(&name) {
            return Err(Note::at(
                line,
                format!("`toolsets` names `{name}`, which the configuration does not define"),
            ));
        }
        if !skill.toolsets.contains(&name) {
            skill.toolsets.push(name);
        }
    }
    Ok(())
}

fn flag(field: &Field) -> Result<bool, Note> {
    let value = field.node.text().unwrap_or_default();
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Note::at(
            field.line,
            format!("`{}` must be true or false", field.key),
        )),
    }
}
