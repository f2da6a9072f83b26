//! Sets up each pinned agent as a person would, and starts it headless with no way out but the model.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use skillgate_e2e::{Service, repository};

use crate::{hooks::driver::QUIET_QWEN, local::Laptop};

/// What the agent's own settings say.
#[derive(Clone, Copy, PartialEq)]
pub enum Own {
    AllowsAll,
    PromptsForCommands,
}

fn program(laptop: &Laptop, name: &str) -> Command {
    let path = repository("e2e/node/node_modules/.bin").join(name);
    let mut command = Service::command_of(&path, &laptop.path("workspace"), &laptop.path("home"));
    command.env("TMPDIR", laptop.path("home"));
    command
}

/// Answers the agent's questions about the folder and the hooks with yes.
pub fn trust(agent: &str, laptop: &Laptop) {
    let folder = laptop.path("workspace").display().to_string();
    match agent {
        "codex" => {
            let mut config = format!(
                "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n\
                 features = {{ plugins = false, apps = false, daemon_auto_start = false }}\n\
                 projects.{folder:?}.trust_level = 'trusted'\n"
            );
            laptop.write("home/.codex/config.toml", &config);
            for hook in hooks_of_codex(laptop) {
                config += &format!(
                    "hooks.state.{}.trusted_hash = {}\n",
                    hook["key"], hook["currentHash"]
                );
            }
            laptop.write("home/.codex/config.toml", config);
        }
        "copilot" => {
            laptop.write(
                "home/.copilot/config.json",
                json!({ "trustedFolders": [folder] }).to_string(),
            );
        }
        "gemini" => {
            laptop.write(
                "home/.gemini/trustedFolders.json",
                json!({ folder: "TRUST_FOLDER" }).to_string(),
            );
        }
        _ => {}
    }
}

/// What Codex's review of hooks shows, and saves.
fn hooks_of_codex(laptop: &Laptop) -> Vec<Value> {
    let mut server = program(laptop, "codex");
    server
        .arg("app-server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut server = server.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({ "id": method, "method": method, "params": params });
        writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut answers = lines
            .by_ref()
            .map(|line| line.unwrap().parse::<Value>().unwrap());
        answers.find(|it| it["id"] == method).unwrap()
    };
    ask(
        "initialize",
        json!({ "clientInfo": { "name": "test", "version": "1" } }),
    );
    let listed = ask("hooks/list", json!({ "cwds": [laptop.path("workspace")] }));
    server.wait().unwrap();
    assert_eq!(listed["result"]["data"][0]["warnings"], json!([]));
    listed["result"]["data"][0]["hooks"]
        .as_array()
        .unwrap()
        .clone()
}

pub fn command(agent: &str, laptop: &Laptop, own: Own, url: &str, prompt: &str) -> Command {
    let (allows_all, v1) = (own == Own::AllowsAll, format!("{url}/v1"));
    let mut command = program(laptop, agent.trim_end_matches("-code"));
    match agent {
        "claude-code" => command
            .envs([("ANTHROPIC_BASE_URL", url), ("ANTHROPIC_API_KEY", "dummy")])
            .envs(CLAUDE_SWITCHES.map(|name| (name, "1")))
            .args([
                "-p",
                prompt,
                "--permission-mode",
                "default",
                "--allowedTools",
                "Grep",
            ])
            .args(["Bash", "Write", "Skill"].iter().filter(|_| allows_all)),
        "qwen-code" => {
            laptop.write("system.json", QUIET_QWEN);
            command
                .envs([
                    ("OPENAI_BASE_URL", &*v1),
                    ("OPENAI_API_KEY", "dummy"),
                    ("OPENAI_MODEL", "scripted"),
                ])
                .env("QWEN_CODE_NO_RELAUNCH", "true")
                .env("QWEN_CODE_SYSTEM_SETTINGS_PATH", laptop.path("system.json"))
                .args([
                    "-p",
                    prompt,
                    "--approval-mode",
                    if allows_all { "yolo" } else { "default" },
                ])
        }
        "codex" => {
            if !allows_all {
                let rule = "prefix_rule(pattern=['touch'], decision='prompt')";
                laptop.write("home/.codex/rules/own.rules", rule);
            }
            let provider = format!(
                "model_providers.local={{name='local',base_url='{v1}',wire_api='responses'}}"
            );
            command
                .args([
                    "exec",
                    "-m",
                    "gpt-5.5",
                    "-c",
                    "model_provider='local'",
                    "-c",
                    &provider,
                ])
                .args(allows_all.then_some("--sandbox=danger-full-access"))
                .arg(prompt)
        }
        "copilot" => command
            .envs([
                ("COPILOT_OFFLINE", "true"),
                ("COPILOT_AUTO_UPDATE", "false"),
            ])
            .envs([
                ("COPILOT_PROVIDER_BASE_URL", &*v1),
                ("COPILOT_MODEL", "scripted"),
            ])
            // It unpacks over 200 MB there at its first start.
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .args(["-p", prompt])
            .args(allows_all.then_some("--allow-all")),
        "gemini" => {
            let file = "home/.gemini/settings.json";
            let mut settings: Value = QUIET_GEMINI.parse().unwrap();
            // With a gateway the hooks are in the project's file.
            if laptop.path(file).exists() {
                settings["hooks"] = laptop.read(file).parse::<Value>().unwrap()["hooks"].take();
            }
            laptop.write(file, settings.to_string());
            command
                .envs([("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", "dummy")])
                .env("GEMINI_CLI_NO_RELAUNCH", "true")
                .args(["-m", "gemini-2.5-flash", "-p", prompt])
                .args(allows_all.then_some("--yolo"))
        }
        _ => {
            let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": v1 }, "models": { "m": {} } });
            let config = json!({ "model": "local/m", "share": "disabled", "provider": { "local": provider },
                "permission": { "bash": if allows_all { "allow" } else { "ask" }, "external_directory": "allow" } });
            laptop.write("home/.config/opencode/opencode.json", config.to_string());
            command
                .env("npm_config_offline", "true")
                .env("PWD", laptop.path("workspace"))
                .envs(OPENCODE_SWITCHES.map(|name| (format!("OPENCODE_DISABLE_{name}"), "1")))
                .args(["run", prompt])
        }
    };
    command
}

const CLAUDE_SWITCHES: [&str; 4] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
];
const OPENCODE_SWITCHES: [&str; 4] = [
    "AUTOUPDATE",
    "MODELS_FETCH",
    "LSP_DOWNLOAD",
    "DEFAULT_PLUGINS",
];
const QUIET_GEMINI: &str = r#"{ "security": { "auth": { "selectedType": "gemini-api-key" } },
  "privacy": { "usageStatisticsEnabled": false }, "model": { "disableLoopDetection": true },
  "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false } }"#;
