//! How each agent's model calls its tools.

use serde_json::{Value, json};

pub type Call = (&'static str, Value);

pub fn shell(agent: &str, command: &str) -> Call {
    match agent {
        "claude-code" => ("Bash", json!({ "command": command })),
        "codex" => ("exec_command", json!({ "cmd": command })),
        "gemini" | "qwen-code" => ("run_shell_command", json!({ "command": command })),
        _ => (
            "bash",
            json!({ "command": command, "description": "A step" }),
        ),
    }
}

pub fn write(agent: &str, file: &str) -> Call {
    match agent {
        "claude-code" => ("Write", json!({ "file_path": file, "content": "x" })),
        "codex" => (
            "apply_patch",
            json!(format!(
                "*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch\n"
            )),
        ),
        "copilot" => ("create", json!({ "path": file, "file_text": "x" })),
        "opencode" => ("write", json!({ "filePath": file, "content": "x" })),
        _ => ("write_file", json!({ "file_path": file, "content": "x" })),
    }
}

/// Every way that it has to show the model the file `key` in `folder`, which holds `KEY=`.
pub fn reads(agent: &str, folder: &str) -> Vec<Call> {
    let file = format!("{folder}/key");
    let name = folder.rsplit('/').next().unwrap();
    let encoded: String = name.bytes().map(|it| format!("%{it:02X}")).collect();
    let in_folder = |field: &str| {
        let (tool, mut input) = shell(agent, "cat key");
        input[field] = json!(folder);
        (tool, input)
    };
    let mut calls = match agent {
        "claude-code" => vec![
            ("Read", json!({ "file_path": file })),
            (
                "Grep",
                json!({ "pattern": "KEY", "path": folder, "output_mode": "content" }),
            ),
        ],
        "qwen-code" => vec![
            ("read_file", json!({ "file_path": file })),
            ("grep_search", json!({ "pattern": "KEY", "path": folder })),
            in_folder("directory"),
        ],
        "codex" => vec![in_folder("workdir")],
        "copilot" => vec![
            ("view", json!({ "path": file })),
            (
                "grep",
                json!({ "pattern": "KEY", "paths": [folder], "output_mode": "content" }),
            ),
            (
                "grep",
                json!({ "pattern": "KEY", "paths": folder, "output_mode": "content" }),
            ),
        ],
        "gemini" => vec![
            ("read_file", json!({ "file_path": file })),
            (
                "grep_search",
                json!({ "pattern": "KEY", "dir_path": folder }),
            ),
            in_folder("dir_path"),
            ("read_file", json!({ "file_path": format!("@{name}/key") })),
            (
                "read_file",
                json!({ "file_path": format!("{encoded}/key") }),
            ),
        ],
        _ => vec![
            ("read", json!({ "filePath": file })),
            ("grep", json!({ "pattern": "KEY", "path": folder })),
            in_folder("workdir"),
        ],
    };
    calls.push(shell(agent, &format!("cat {file}")));
    calls
}

/// `None` for Codex, where a person names a skill in the message.
pub fn skill(agent: &str, name: &str) -> Option<Call> {
    Some(match agent {
        "claude-code" => ("Skill", json!({ "skill": name })),
        "codex" => return None,
        "gemini" => ("activate_skill", json!({ "name": name })),
        "opencode" => ("skill", json!({ "name": name })),
        _ => ("skill", json!({ "skill": name })),
    })
}

pub fn sub_agent(agent: &str) -> Call {
    let task =
        |field: &str, kind: &str| json!({ field: kind, "description": "Help", "prompt": "Help." });
    match agent {
        "claude-code" => ("Agent", task("subagent_type", "general-purpose")),
        "qwen-code" => {
            let mut input = task("subagent_type", "general-purpose");
            input["run_in_background"] = json!(false);
            ("agent", input)
        }
        "codex" => ("multi_agent_v1/spawn_agent", json!({ "message": "Help." })),
        "copilot" => {
            let mut input = task("agent_type", "general-purpose");
            input["name"] = json!("helper");
            ("task", input)
        }
        "gemini" => (
            "invoke_agent",
            json!({ "agent_name": "generalist", "prompt": "Help." }),
        ),
        _ => ("task", task("subagent_type", "general")),
    }
}
