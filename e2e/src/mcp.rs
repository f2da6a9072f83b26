//! A plain client of the MCP door, and the arrangeable MCP server of `node/toolset.mjs`.

use std::{fs, path::PathBuf, process::Command};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{Process, Session, Setup, repository};

impl Session {
    pub fn mcp_post(&self, message: &Value) -> RequestBuilder {
        self.request(Method::POST, "/mcp")
            .header("accept", "application/json, text/event-stream")
            .json(message)
    }

    /// The result of a request in the form that clients use after `initialize`.
    pub async fn mcp(&self, method: &str, params: Value) -> Value {
        mcp_result(
            self.mcp_post(
                &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }),
            ),
        )
        .await
    }

    /// The names that the door lists, beside its own two.
    pub async fn mcp_tools(&self) -> Vec<String> {
        let listed = self.mcp("tools/list", json!({})).await;
        let names = listed["tools"]
            .as_array()
            .expect("tools")
            .iter()
            .filter_map(|tool| tool["name"].as_str());
        names
            .filter(|name| !["list_skills", "run_skill"].contains(name))
            .map(str::to_owned)
            .collect()
    }

    /// The first text of a call's result, or of its tool error.
    pub async fn mcp_call(&self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self
            .mcp(
                "tools/call",
                json!({ "name": name, "arguments": arguments }),
            )
            .await;
        let text = result["content"][0]["text"]
            .as_str()
            .expect("a text")
            .to_owned();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(text)
        }
    }
}

/// The `result` of the answer, whether that is JSON or the last event of a stream.
pub async fn mcp_result(request: RequestBuilder) -> Value {
    let body = request
        .send()
        .await
        .expect("a reply")
        .text()
        .await
        .expect("a body");
    let json = body
        .lines()
        .filter_map(|line| line.strip_prefix("data:"))
        .next_back()
        .unwrap_or(&body);
    let result = serde_json::from_str::<Value>(json)
        .ok()
        .and_then(|mut message| message.get_mut("result").map(Value::take));
    result.unwrap_or_else(|| panic!("no result: {body}"))
}

/// A server of `node/toolset.mjs`, with its files in the scratch folder.
pub struct TestToolset {
    stem: PathBuf,
    words: Vec<String>,
}

impl TestToolset {
    pub fn new(setup: &Setup, name: &str, tools: &[&str]) -> Self {
        let paths = [repository("e2e/node/toolset.mjs"), setup.path("")]
            .map(|path| path.display().to_string());
        let words = paths
            .into_iter()
            .chain([name].iter().chain(tools).map(|&word| word.to_owned()))
            .collect();
        Self {
            stem: setup.path(name),
            words,
        }
    }

    /// Its command, as a list.
    pub fn words(&self) -> Vec<&str> {
        ["node"]
            .into_iter()
            .chain(self.words.iter().map(String::as_str))
            .collect()
    }

    /// Its settings as a stdio toolset, to go between braces.
    pub fn stdio(&self) -> String {
        format!(
            "command: node, args: {}, start_timeout: 60s",
            json!(self.words)
        )
    }

    /// Runs it as an HTTP server, which wants the header `Authorization: Bearer header-secret`.
    /// Gives its URL.
    pub fn serve(&self) -> (Process, String) {
        let mut process = Process::spawn(Command::new("node").args(&self.words).arg("--http"));
        let url = process
            .wait_for_line("listening on ")
            .expect("the MCP server listens");
        (process, url)
    }

    /// Sets or lifts the condition `broken` or `held`.
    pub fn set(&self, condition: &str, holds: bool) {
        let file = self.stem.with_extension(condition);
        if holds {
            fs::write(file, "")
        } else {
            fs::remove_file(file)
        }
        .expect("the condition's file");
    }

    /// The process id of each start.
    pub fn starts(&self) -> Vec<String> {
        self.lines("starts")
    }

    /// The tool of each call that reached it.
    pub fn calls(&self) -> Vec<String> {
        self.lines("calls")
    }

    /// How many of its processes are alive.
    pub fn running(&self) -> usize {
        let is_alive = |id: &&String| {
            let probe = Command::new("sh")
                .args(["-c", r#"kill -0 "$0""#, id])
                .output();
            probe.expect("sh").status.success()
        };
        self.starts().iter().filter(is_alive).count()
    }

    fn lines(&self, kind: &str) -> Vec<String> {
        fs::read_to_string(self.stem.with_extension(kind))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }
}
