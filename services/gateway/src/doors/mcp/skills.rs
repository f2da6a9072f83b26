//! Skillgate's own two tools, `list_skills` and `run_skill`.

use std::sync::Arc;

use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_api::Skill;
use skillgate_proto::skills::v1::{InvokeSkillResponse, Invoker};
use skillgate_wire::Fault;
use tokio_util::sync::CancellationToken;

use super::handler::{Handler, meta, tool_error};
use crate::hosted::toolsets::{CallError, LIST_SKILLS, RUN_SKILL};

pub fn tools() -> [Tool; 2] {
    let schema = |properties: Value, required: Value| {
        let members = [
            ("type", json!("object")),
            ("properties", properties),
            ("required", required),
        ];
        Arc::new(JsonObject::from_iter(
            members.map(|(name, value)| (name.to_owned(), value)),
        ))
    };
    let list = "Lists the skills that you can run: instructions for particular tasks, \
        with the permissions they need.";
    let run = "Runs a skill by name. It returns the skill's instructions \
        and puts its permissions in force.";
    let run_properties = json!({
        "name": { "type": "string", "description": "The skill's name, as list_skills gives it." },
        "arguments": {
            "type": "string",
            "description": "What the skill should work on, if it takes arguments.",
        },
    });
    [
        Tool::new(LIST_SKILLS, list, schema(json!({}), json!([])))
            .annotate(ToolAnnotations::new().read_only(true)),
        Tool::new(RUN_SKILL, run, schema(run_properties, json!(["name"]))),
    ]
}

pub async fn list(handler: &Handler) -> Result<CallToolResult, CallError> {
    let (who, session) = handler.caller();
    let all = handler.app.core.skills(who, &session.id).await?;
    let is_fork = !session.fork_skill.is_empty();
    let skills: Vec<_> = all
        .into_iter()
        .map(Skill::from)
        .filter(|skill| skill.model_invocable && (skill.context != "fork" || !is_fork))
        .map(|skill| {
            json!({
                "name": skill.name,
                "description": skill.description,
                "context": skill.context,
            })
        })
        .collect();
    Ok(CallToolResult::structured(json!({ "skills": skills })))
}

#[derive(Deserialize)]
struct Run {
    #[serde(alias = "skill")]
    name: String,
    #[serde(default, alias = "args")]
    arguments: Value,
}

pub async fn run(
    handler: &Handler,
    input: JsonObject,
    cancel: &CancellationToken,
) -> Result<CallToolResult, CallError> {
    let Run { name, arguments } = serde_path_to_error::deserialize(Value::Object(input))
        .map_err(|error| Fault::invalid(error.to_string()))?;
    let (who, session) = handler.caller();
    let invoked = handler
        .app
        .live
        .approvals
        .invoke_and_wait(who, &session.id, &name, Invoker::Model, cancel)
        .await?;
    let Some(hosted) = handler
        .hosted
        .as_ref()
        .filter(|_| !invoked.child_session_id.is_empty())
    else {
        return Ok(describe(invoked, arguments));
    };
    let arguments = match arguments {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    };
    Ok(match hosted.run_fork(invoked, &arguments, cancel).await {
        Ok(answer) => CallToolResult::success(vec![ContentBlock::text(format!(
            "The skill has run, and answered:\n{answer}"
        ))]),
        Err(error) => tool_error(format!("The skill did not finish: {}", error.message)),
    })
}

fn describe(invoked: InvokeSkillResponse, arguments: Value) -> CallToolResult {
    let child = invoked.child_session_id;
    let instructions = invoked.instructions;
    let skill = Skill::from(invoked.skill.unwrap_or_default());
    let grants: Vec<_> = invoked.grants.into_iter().map(|grant| grant.rule).collect();
    let withheld = invoked
        .withheld
        .iter()
        .map(|held| json!({ "rule": held.rule, "reason": held.reason }));
    let mut facts = JsonObject::from_iter([
        ("name".to_owned(), json!(skill.name)),
        ("context".to_owned(), json!(skill.context)),
        ("grants".to_owned(), json!(grants)),
        ("withheld".to_owned(), withheld.collect()),
    ]);
    let optional = [
        ("directory", json!(invoked.directory)),
        ("arguments", arguments),
        ("childSessionId", json!(child)),
    ];
    let given = optional
        .into_iter()
        .filter(|(_, value)| !value.is_null() && value != "");
    facts.extend(given.map(|(name, value)| (name.to_owned(), value)));
    if !child.is_empty() {
        let note = "This skill runs in the child session, which has tools of its own. \
            Your session is unchanged.";
        facts.insert("note".to_owned(), json!(note));
    }

    let content = vec![
        ContentBlock::text(instructions.clone()),
        ContentBlock::text(json!(facts).to_string()),
    ];
    let mut result = CallToolResult::success(content);
    facts.insert("instructions".to_owned(), json!(instructions));
    result.structured_content = Some(facts.into());
    // Hidden from the parent's model, which could otherwise use the child's toolsets and grants.
    result.with_meta((!child.is_empty()).then(|| meta("childToken", json!(invoked.child_token))))
}
