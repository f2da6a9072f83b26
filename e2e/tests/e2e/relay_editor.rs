//! What passes between the agent and an editor: files, terminals and methods that Skillgate does
//! not know.

use serde_json::{Value, json};
use skillgate_e2e::{AcpClient, Deployment, Setup, Shape, scripted_agent};

struct Editor {
    acp: AcpClient,
    session: String,
    skillgate: Deployment,
}

/// What one turn put to the editor, and what the agent then said last.
struct Outcome {
    questions: usize,
    served: Vec<Value>,
    said: Value,
}

impl Editor {
    async fn open(config: &str) -> Self {
        let skillgate = Setup::default()
            .without_token()
            .config(config)
            .args(&["--agent", &scripted_agent()]);
        let skillgate = skillgate.start(Shape::OneProcess);
        let mut acp =
            AcpClient::on_socket(AcpClient::upgrade(&skillgate.admin, &[]).await.unwrap().0);
        let offers =
            json!({ "fs": { "readTextFile": true, "writeTextFile": true }, "terminal": true });
        acp.call(
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": offers }),
        )
        .await
        .unwrap();
        Self {
            session: acp.open(&skillgate.setup.path("workspace")).await,
            acp,
            skillgate,
        }
    }

    /// Runs a turn, in which the editor serves every request and answers every question with
    /// `option`.
    async fn run(&mut self, script: &str, option: &str) -> Outcome {
        let turn = self.acp.begin_prompt(&self.session, script).await;
        let mut questions = 0;
        let mut served = Vec::new();
        loop {
            let message = self
                .acp
                .take(|message| message["id"] == turn || message["id"].is_string())
                .await;
            let result = match message["method"].as_str() {
                None => break self.acp.backlog.push(message),
                Some("session/request_permission") => {
                    questions += 1;
                    json!({ "outcome": { "outcome": "selected", "optionId": option } })
                }
                Some(method) => {
                    assert_eq!(message["params"]["sessionId"], self.session);
                    served.push(json!(method));
                    json!({ "content": "text", "terminalId": "own" })
                }
            };
            self.acp.reply(&message, result).await;
        }
        let said =
            serde_json::from_str(self.acp.finish_turn(turn).await.lines().last().unwrap()).unwrap();
        Outcome {
            questions,
            served,
            said,
        }
    }

    /// How often a person is asked, and whether the last request of the script reaches the editor.
    async fn decides(&mut self, script: &str, option: &str) -> (usize, bool) {
        let Outcome {
            questions,
            served,
            said,
        } = self.run(script, option).await;
        assert_eq!(
            served.is_empty(),
            said["error"].is_object(),
            "{script}: {said}"
        );
        (questions, !served.is_empty())
    }

    fn path(&self, name: &str) -> Value {
        json!(self.skillgate.setup.path(name))
    }
}

#[tokio::test]
async fn files_and_terminals_are_checked_before_the_editor_hears_of_them() {
    let mut editor = Editor::open(
        "permissions: { allow: ['Bash(make *)'], deny: ['Read(.env)', 'Bash(rm *)'] }",
    )
    .await;
    let [notes, other, secret, outside] = [
        "workspace/notes",
        "workspace/other",
        "workspace/.env",
        "home/private",
    ]
    .map(|name| editor.path(name));
    let read = |path: &Value| format!("REQUEST fs/read_text_file {}\n", json!({ "path": path }));
    let write = |path: &Value| {
        format!(
            "REQUEST fs/write_text_file {}\n",
            json!({ "path": path, "content": "" })
        )
    };
    let terminal = |params: Value| format!("REQUEST terminal/create {params}\n");
    let use_terminal =
        |id: &str| format!("REQUEST terminal/output {}\n", json!({ "terminalId": id }));
    let allowed = (0, true);
    let asked = (1, false);
    let denied = (0, false);

    for (script, expected) in [
        (read(&notes), allowed),
        (read(&outside), asked),
        (read(&secret), denied),
        (read(&json!("notes")), denied),
        (write(&notes), asked),
        (write(&secret), denied),
        (use_terminal("own"), denied),
        (
            terminal(json!({ "command": "make", "args": ["a; rm x"] })),
            allowed,
        ),
        (use_terminal("own"), allowed),
        (use_terminal("foreign"), denied),
        (terminal(json!({ "command": "make all; rm x" })), denied),
        (
            terminal(json!({ "command": "bash", "args": ["-c", "rm x"] })),
            denied,
        ),
        (
            terminal(
                json!({ "command": "make", "env": [{ "name": "LD_PRELOAD", "value": "x.so" }] }),
            ),
            asked,
        ),
        (
            terminal(json!({ "command": "make", "env": [{ "name": "make #", "value": "" }] })),
            denied,
        ),
        (terminal(json!({ "command": "make", "cwd": "/" })), asked),
        ("REQUEST fs/delete_file {}".to_owned(), denied),
    ] {
        assert_eq!(
            editor.decides(&script, "cancel").await,
            expected,
            "{script}"
        );
    }

    // An approval covers the call's own file or command, while the call runs.
    let begin = |tool: &str, input: Value| format!("BEGIN {tool} {input}\n");
    let editing = begin("Edit", json!({ "file_path": notes }));
    let reading = begin("Read", json!({ "file_path": outside }));
    for (script, questions) in [
        (editing.clone() + &write(&notes), 1),
        (write(&notes), 1),
        (editing.clone() + &write(&other), 2),
        (editing.replace("BEGIN", "CALL") + &write(&notes), 2),
        (reading.clone() + &read(&outside), 1),
        (reading + &write(&outside), 2),
        (
            begin("Bash", json!({ "command": "mkdir x" }))
                + &terminal(json!({ "command": "mkdir x" })),
            1,
        ),
    ] {
        assert_eq!(
            editor.decides(&script, "proceed_once").await,
            (questions, true),
            "{script}"
        );
    }
}

#[tokio::test]
async fn unknown_methods_pass_unless_they_could_change_rights() {
    let mut editor = Editor::open("").await;
    let params = json!({ "sessionId": editor.session, "_meta": { "vendor": 1 } });
    let echoed = editor
        .acp
        .call("_scripted/echo", params.clone())
        .await
        .unwrap()["echoed"]
        .take();
    assert_eq!(echoed["_meta"], params["_meta"]);
    assert!(
        echoed["sessionId"]
            .as_str()
            .unwrap()
            .starts_with("scripted-")
    );
    for method in [
        "_scripted/setApprovalMode",
        "_scripted/settings/set",
        "_scripted/run_shell",
    ] {
        let error = editor.acp.call(method, params.clone()).await.unwrap_err();
        assert_eq!(error["data"]["errorKind"], "method_refused", "{method}");
    }

    let script =
        "NOTIFY fs/write_text_file {}\nNOTIFY _vendor/news {}\nREQUEST _vendor/question {}";
    assert_eq!(
        editor.run(script, "cancel").await.served,
        ["_vendor/question"]
    );
    assert_eq!(
        editor.acp.take_call("_vendor/news").await["params"]["sessionId"],
        editor.session
    );
    assert!(
        editor
            .acp
            .backlog
            .iter()
            .all(|message| message["method"] != "fs/write_text_file")
    );
}
