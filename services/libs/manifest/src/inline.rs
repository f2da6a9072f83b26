//! Skills written in the configuration.

use serde_json::{Value, json};
use skillgate_config::{Config, InlineSkill};

use crate::{Level, Origin, Refusal, Skill, read::tool_list, skill::digest_of};

pub fn load(inline: &InlineSkill, config: &Config) -> Result<Skill, Refusal> {
    let front_matter = front_matter(inline);
    // There is no file of its own, so the digest covers everything that one would hold.
    let content = json!([front_matter, inline.instructions]).to_string();
    let mut skill = Origin::stored(Level::Config, &inline.name)
        .blank_skill(digest_of(content.as_bytes()), inline.instructions.clone());
    // The original commas are lost. Assuming that there were none is safe: it can only reject more
    // entries of a mistyped list.
    let entries =
        |words: &Vec<String>| tool_list::from_words(words.clone(), &words.join(" "), None);
    if let Some(file) = &config.file {
        skill.path = file.to_string_lossy().into_owned();
    }
    skill.description.clone_from(&inline.description);
    skill.fork = inline.fork;
    skill.allowed_tools = inline.allowed_tools.as_ref().map(entries);
    skill.disallowed_tools = entries(&inline.disallowed_tools);
    skill.toolsets.clone_from(&inline.toolsets);
    skill.user_invocable = inline.user_invocable;
    skill.model_invocable = !inline.disable_model_invocation;
    skill.front_matter = front_matter.into_iter().collect();
    skill
        .check_entries()
        .map_err(|note| Refusal::new(&skill.path, format!("skill `{}`: {note}", inline.name)))?;
    Ok(skill)
}

/// What the same skill would say in a `SKILL.md`.
fn front_matter(inline: &InlineSkill) -> Vec<(String, Value)> {
    let unless_empty = |list: &Vec<String>| (!list.is_empty()).then(|| json!(list));
    [
        ("name", Some(json!(inline.name))),
        ("description", Some(json!(inline.description))),
        ("context", inline.fork.then(|| json!("fork"))),
        (
            "allowed-tools",
            inline.allowed_tools.as_ref().map(|list| json!(list)),
        ),
        ("disallowed-tools", unless_empty(&inline.disallowed_tools)),
        ("toolsets", unless_empty(&inline.toolsets)),
        (
            "disable-model-invocation",
            inline.disable_model_invocation.then_some(json!(true)),
        ),
        (
            "user-invocable",
            (!inline.user_invocable).then_some(json!(false)),
        ),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key.to_owned(), value?)))
    .collect()
}
