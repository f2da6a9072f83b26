//! The hook conversation, and what it leaves in the log.

use base64::{Engine, prelude::BASE64_STANDARD};
use skillgate_agents::{
    Agent,
    hooks::{Answer, common},
};

use crate::*;

struct Conversation {
    core: Core,
    agent: &'static Agent,
    manifest: &'static str,
}

impl Conversation {
    fn new(agent: &str, yaml: &str) -> Self {
        let manifest =
            "---\nname: make\ndescription: Makes files.\nallowed-tools: Bash(touch *)\n---\n";
        Self {
            core: core(yaml),
            agent: Agent::named(agent).unwrap(),
            manifest,
        }
    }

    /// The decision, `silent` or `failed`.
    async fn send(&self, event: &str, mut body: Value) -> String {
        // A gateway reads the folders of the agents that it can host, and the one that all share.
        let own = self.agent.profile.map(|_| self.agent.own_skill_folder());
        let path = format!("{}/make/SKILL.md", own.unwrap_or(".agents/skills"));
        let skill = json!({ "path": path, "base64": BASE64_STANDARD.encode(self.manifest) });
        body["skillgate"] = json!({ "root": "/ws", "settings": [], "projectSkills": [skill] });
        body["hook_event_name"] = json!(event);
        body["session_id"] = json!("one");
        body["cwd"] = json!("/ws");
        let body = body.to_string().into_bytes();
        let payload = common::decode(&body).unwrap();
        match skillgate_core::hooks::respond(
            &self.core,
            &(),
            &party(Role::User),
            self.agent,
            common::event(&body),
            payload,
        )
        .await
        {
            Ok(Answer::Decided { decision, .. }) => decision.to_string(),
            Ok(Answer::Silent | Answer::Notice(_)) => "silent".to_owned(),
            _ => "failed".to_owned(),
        }
    }

    async fn last_record(&self) -> (Decision, bool) {
        let last = logged(&self.core).await.pop().unwrap();
        (last.decision(), last.left_to_agent)
    }
}

fn bash(command: &str, id: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": id })
}

#[tokio::test]
async fn a_typed_skills_grants_survive_a_resume() {
    for agent in Agent::names() {
        let hooks = Conversation::new(agent, "skills: { trust_external: true }");
        let unasked = if hooks.agent.hooks.can_ask {
            "ask"
        } else {
            "deny"
        };
        assert_eq!(
            hooks.send("PreToolUse", bash("touch a", "1")).await,
            unasked
        );
        assert_eq!(
            hooks
                .send("UserPromptExpansion", json!({ "command_name": "make" }))
                .await,
            "silent"
        );
        assert_eq!(
            hooks.send("PreToolUse", bash("touch a", "2")).await,
            "allow"
        );
        assert_eq!(hooks.send("SessionEnd", json!({})).await, "silent");
        assert_eq!(
            hooks.send("PreToolUse", bash("touch a", "3")).await,
            "allow"
        );
    }
}

#[tokio::test]
async fn a_deferred_call_is_logged_as_left_to_the_agent() {
    let hooks = Conversation::new(
        "claude-code",
        "hooks: { uncovered: defer }\npermissions: { ask: ['Bash(rm *)'] }",
    );
    assert_eq!(
        hooks.send("PreToolUse", bash("touch a", "1")).await,
        "silent"
    );
    assert_eq!(hooks.last_record().await, (Decision::Ask, true));
    assert_eq!(
        hooks.send("PreToolUse", bash("touch a; rm a", "2")).await,
        "ask"
    );
    assert_eq!(hooks.last_record().await, (Decision::Ask, false));
}

#[tokio::test]
async fn an_ask_that_the_agent_cannot_show_is_logged_as_the_deny_that_it_becomes() {
    let hooks = Conversation::new("qwen-code", "{}");
    let mut call = bash("touch a", "1");
    call["source_type"] = json!("acp");
    assert_eq!(hooks.send("PreToolUse", call).await, "deny");
    assert_eq!(hooks.last_record().await, (Decision::Deny, false));
}

#[tokio::test]
async fn a_dialog_approves_one_call() {
    let hooks = Conversation::new("qwen-code", "{}");
    assert_eq!(
        hooks.send("PermissionRequest", bash("touch a", "")).await,
        "ask"
    );
    assert_eq!(
        hooks.send("PreToolUse", bash("touch a", "1")).await,
        "silent"
    );
    assert_eq!(logged(&hooks.core).await.len(), 1, "a call has one record");
    assert_eq!(hooks.send("PreToolUse", bash("touch a", "2")).await, "ask");
}

#[tokio::test]
async fn a_skill_that_is_stopped_after_its_check_ends_in_a_logged_deny() {
    let hooks = Conversation {
        manifest: "---\nname: make\ncontext: fork\ntoolsets: [missing]\n---\n",
        ..Conversation::new("claude-code", "permissions: { allow: [Skill] }")
    };
    let call = json!({ "tool_name": "Skill", "tool_input": { "skill": "make" } });
    assert_eq!(hooks.send("PreToolUse", call).await, "failed");
    assert_eq!(hooks.last_record().await, (Decision::Deny, false));
}

#[tokio::test]
async fn the_agents_own_plan_is_left_to_it_unless_a_rule_denies_it() {
    let write = json!({ "tool_name": "Write", "tool_input": { "file_path": "/elsewhere/.claude/plans/a.md" }, "permission_mode": "plan" });
    for (deny, expected) in [
        ("", "silent"),
        ("'Edit(//elsewhere/**)'", "deny"),
        ("Write", "deny"),
    ] {
        let hooks = Conversation::new("claude-code", &format!("permissions: {{ deny: [{deny}] }}"));
        assert_eq!(
            hooks.send("PreToolUse", write.clone()).await,
            expected,
            "{deny}"
        );
    }
}
