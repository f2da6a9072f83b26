//! Holds a conversation with a real agent, in the place of the person at its dialogs.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};
use skillgate_e2e::{MessagesModel, OpenAiModel, PATIENCE, Setup};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

const STREAM_JSON: [&str; 4] = [
    "--input-format",
    "stream-json",
    "--output-format",
    "stream-json",
];

/// Claude Code runs its `PermissionRequest` hooks while the dialog is up, and takes whichever
/// answer comes first. A person is slower than a hook.
const HESITATION: Duration = Duration::from_millis(600);

/// Keeps Qwen Code from any traffic and any model call of its own.
pub const QUIET_QWEN: &str = r#"{ "privacy": { "usageStatisticsEnabled": false }, "telemetry": { "enabled": false },
  "general": { "enableAutoUpdate": false }, "ui": { "enableFollowupSuggestions": false },
  "memory": { "enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false },
  "tools": { "shell": { "enableInteractiveShell": false } } }"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Claude,
    /// With `stream-json`, which schedules tools as the terminal does.
    Qwen,
    QwenOverAcp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Refuse,
    Approve,
    /// "Don't ask again", for this project.
    Always,
}

enum Model {
    Messages(MessagesModel),
    OpenAi(OpenAiModel),
}

pub struct RealAgent {
    kind: Kind,
    model: Model,
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    acp_session: Value,
}

impl RealAgent {
    pub async fn start(kind: Kind, setup: &Setup) -> Self {
        Self::start_with(kind, setup, "default", &[]).await
    }

    pub async fn start_with(kind: Kind, setup: &Setup, mode: &str, flags: &[&str]) -> Self {
        let workspace = setup.path("workspace");
        let home = setup.path("home");
        let (mut command, model) = if kind == Kind::Claude {
            let model = MessagesModel::start().await;
            let mut command = Command::from(model.claude_code(&workspace, &home));
            command.args([
                "-p",
                "--verbose",
                "--permission-mode",
                mode,
                "--permission-prompt-tool",
                "stdio",
            ]);
            // It offers its Grep tool only if a flag names that.
            command.args(["--allowedTools", "Grep"]);
            // Without this it refuses its bypass mode to root.
            command.env("IS_SANDBOX", "1");
            (command, Model::Messages(model))
        } else {
            let model = OpenAiModel::start().await;
            let mut command = Command::new(OpenAiModel::qwen_code());
            setup.write("system.json", QUIET_QWEN);
            command
                .current_dir(&workspace)
                .env_clear()
                .env("HOME", home)
                .env("PATH", std::env::var_os("PATH").unwrap());
            command
                .envs(model.qwen_code_env())
                .env("QWEN_CODE_SYSTEM_SETTINGS_PATH", setup.path("system.json"));
            command.args(["--approval-mode", mode]);
            (command, Model::OpenAi(model))
        };
        command.args(if kind == Kind::QwenOverAcp {
            &["--acp"]
        } else {
            &STREAM_JSON[..]
        });
        command.args(flags).env("TMPDIR", setup.path("home"));
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();

        let mut agent = Self {
            kind,
            model,
            process,
            lines,
            acp_session: Value::Null,
        };
        if kind == Kind::QwenOverAcp {
            agent
                .request(
                    "initialize",
                    json!({ "protocolVersion": 1, "clientCapabilities": {} }),
                    Choice::Refuse,
                )
                .await;
            let opening = json!({ "cwd": workspace, "mcpServers": [] });
            agent.acp_session = agent
                .request("session/new", opening, Choice::Refuse)
                .await
                .0["sessionId"]
                .take();
        } else {
            let hello = json!({ "subtype": "initialize" });
            agent
                .send(json!({ "type": "control_request", "request_id": "hello", "request": hello }))
                .await;
        }
        agent
    }

    /// Runs one turn, and returns how many dialogs it showed.
    pub async fn turn(&mut self, prompt: &str, choice: Choice) -> usize {
        if self.kind == Kind::QwenOverAcp {
            let params = json!({ "sessionId": self.acp_session, "prompt": [{ "type": "text", "text": prompt }] });
            return self.request("session/prompt", params, choice).await.1;
        }
        let message = json!({ "role": "user", "content": prompt });
        self.send(json!({ "type": "user", "session_id": "", "parent_tool_use_id": null, "message": message })).await;
        let mut dialogs = 0;
        loop {
            let message = self.receive().await;
            match message["type"].as_str() {
                Some("result") => return dialogs,
                Some("control_request") => {
                    if self.kind == Kind::Claude {
                        tokio::time::sleep(HESITATION).await;
                    }
                    dialogs += 1;
                    let response = json!({ "subtype": "success", "request_id": message["request_id"],
                                           "response": choose(choice, &message["request"]["input"]) });
                    self.send(json!({ "type": "control_response", "response": response }))
                        .await;
                }
                _ => {}
            }
        }
    }

    /// A turn in which the model runs one shell command.
    pub async fn run(&mut self, command: &str, choice: Choice) -> usize {
        let tool = if self.kind == Kind::Claude {
            "Bash"
        } else {
            "run_shell_command"
        };
        self.turn(
            &OpenAiModel::call(tool, json!({ "command": command })),
            choice,
        )
        .await
    }

    pub fn model_has_seen(&self, text: &str) -> bool {
        match &self.model {
            Model::Messages(model) => model.has_seen(text),
            Model::OpenAi(model) => model.has_seen(text),
        }
    }

    pub async fn end(mut self) {
        drop(self.process.stdin.take());
        tokio::time::timeout(PATIENCE, self.process.wait())
            .await
            .expect("the agent's exit")
            .unwrap();
    }

    /// The result, and how many dialogs came before it.
    async fn request(&mut self, method: &str, params: Value, choice: Choice) -> (Value, usize) {
        self.send(json!({ "jsonrpc": "2.0", "id": "ours", "method": method, "params": params }))
            .await;
        let mut dialogs = 0;
        loop {
            let mut message = self.receive().await;
            let mut reply = json!({ "jsonrpc": "2.0", "id": message["id"] });
            match message["method"].as_str() {
                None => return (message["result"].take(), dialogs),
                Some("session/request_permission") => {
                    dialogs += 1;
                    let option =
                        ["cancel", "proceed_once", "proceed_always_project"][choice as usize];
                    reply["result"] =
                        json!({ "outcome": { "outcome": "selected", "optionId": option } });
                }
                Some(_) if message["id"].is_null() => continue,
                Some(_) => reply["error"] = json!({ "code": -32601, "message": "no such method" }),
            }
            self.send(reply).await;
        }
    }

    async fn send(&mut self, message: Value) {
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn receive(&mut self) -> Value {
        let line = tokio::time::timeout(2 * PATIENCE, self.lines.next_line())
            .await
            .expect("a message in time");
        serde_json::from_str(&line.unwrap().expect("the agent to go on")).unwrap()
    }
}

fn choose(choice: Choice, input: &Value) -> Value {
    let rule = json!({ "toolName": "Bash", "ruleContent": input["command"] });
    let saved = json!({ "type": "addRules", "rules": [rule], "behavior": "allow", "destination": "localSettings" });
    match choice {
        Choice::Refuse => json!({ "behavior": "deny", "message": "no" }),
        Choice::Approve => json!({ "behavior": "allow", "updatedInput": input }),
        Choice::Always => {
            json!({ "behavior": "allow", "updatedInput": input, "updatedPermissions": [saved] })
        }
    }
}
