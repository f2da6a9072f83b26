//! Agents' hooks: the route, the two commands, and the real agents behind them.

mod command;
mod dialects;
pub mod driver;
mod init;
mod real_agents;
mod route;
mod skills;
mod sub_agents;

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{CASE_HOME, CASE_WORKSPACE, Client, Deployment, Reply, Session, Setup, Shape};

const AGENTS: [&str; 2] = ["claude-code", "qwen-code"];

/// A gateway that also knows the tokens `user` and `agent`, both of one subject.
fn start(config: &str, shape: Shape) -> Deployment {
    let token = |role| {
        format!(
            "{{ subject: a, role: {role}, sha256: '{}' }}",
            hex::encode(Sha256::digest(role))
        )
    };
    let tenants = format!(
        "tenants: {{ default: {{ tokens: [{}, {}] }} }}",
        token("user"),
        token("agent")
    );
    Setup::default()
        .config(&format!("{config}\n{tenants}"))
        .start(shape)
}

/// One conversation of an agent, as `skillgate hook` would send it.
#[derive(Clone)]
struct Hooks {
    client: Client,
    agent: &'static str,
    /// The members that every event has.
    common: Value,
}

impl Hooks {
    fn new(skillgate: &Deployment, token: &str, agent: &'static str, id: &str) -> Self {
        let local = json!({ "root": CASE_WORKSPACE, "home": CASE_HOME, "settings": [], "projectSkills": [] });
        let common = json!({ "session_id": id, "cwd": CASE_WORKSPACE, "permission_mode": "default", "skillgate": local });
        Self {
            client: Client::new(&skillgate.gateway.url, Some(token)),
            agent,
            common,
        }
    }

    fn with(&self, member: &str, value: impl Into<Value>) -> Self {
        let mut changed = self.clone();
        changed.common[member] = value.into();
        changed
    }

    fn with_rules(&self, mut rules: Value) -> Self {
        let mut changed = self.clone();
        rules["path"] = json!("/ws/app/.claude/settings.local.json");
        changed.common["skillgate"]["settingsDigest"] =
            json!(hex::encode(Sha256::digest(rules.to_string())));
        changed.common["skillgate"]["settings"] = json!([rules]);
        changed
    }

    fn with_skill(&self, name: &str, front_matter: &str) -> Self {
        let content = BASE64_STANDARD.encode(format!("---\nname: {name}\n{front_matter}\n---\n"));
        let mut changed = self.clone();
        let skills = changed.common["skillgate"]["projectSkills"]
            .as_array_mut()
            .unwrap();
        skills
            .push(json!({ "path": format!(".claude/skills/{name}/SKILL.md"), "base64": content }));
        changed
    }

    async fn send(&self, event: &str, members: Value) -> Value {
        let mut body = self.common.clone();
        body["hook_event_name"] = json!(event);
        body.as_object_mut()
            .unwrap()
            .extend(members.as_object().cloned().unwrap_or_default());
        // As from the command, each event has a connection of its own, so none outlives a restart.
        let request = self
            .client
            .request(Method::POST, &format!("/hooks/{}", self.agent));
        let reply = Reply::to(request.header("connection", "close").json(&body)).await;
        assert_eq!(
            (
                reply.status,
                reply.headers["content-type"].to_str().unwrap()
            ),
            (200, "application/json")
        );
        reply.body
    }

    async fn call(&self, tool: &str, input: Value) -> String {
        decision(
            &self
                .send(
                    "PreToolUse",
                    json!({ "tool_name": tool, "tool_input": input }),
                )
                .await,
        )
    }

    async fn run(&self, command: &str) -> String {
        self.call("Bash", json!({ "command": command })).await
    }

    /// An event about the model's call of a skill.
    async fn skill(&self, event: &str, name: &str) -> String {
        let tool = if self.agent == "claude-code" {
            "Skill"
        } else {
            "skill"
        };
        let call = json!({ "tool_name": tool, "tool_input": { "skill": name }, "tool_use_id": format!("call-{name}") });
        decision(&self.send(event, call).await)
    }

    async fn typed(&self, name: &str) -> Value {
        self.send("UserPromptExpansion", json!({ "command_name": name }))
            .await
    }
}

/// `allow`, `ask`, `deny` or `block`, or `none` for no opinion.
pub fn decision(answer: &Value) -> String {
    let specific = &answer["hookSpecificOutput"];
    let places = [
        &specific["permissionDecision"],
        &specific["decision"]["behavior"],
        &answer["decision"],
    ];
    places
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or("none")
        .to_owned()
}

/// The newest session that is not a child.
async fn main_session(skillgate: &Deployment) -> Session {
    let listing = skillgate.admin.get("/sessions").await.ok();
    let is_main = |id: &&str| AGENTS.iter().any(|agent| id.starts_with(agent));
    let mut ids = listing["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|session| session["sessionId"].as_str());
    skillgate.admin.session(ids.find(is_main).unwrap())
}

async fn revoke(skillgate: &Deployment, skill: &str) {
    main_session(skillgate)
        .await
        .delete(&format!("/grants?skill={skill}"))
        .await
        .ok();
}

pub fn start_with_input(command: &mut Command, input: &str) -> Child {
    let piped = Stdio::piped;
    let command = command.stdin(piped()).stdout(piped()).stderr(piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child
}
