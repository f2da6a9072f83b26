//! Skillgate on a laptop: `init`, then hooks that decide by themselves, and the commands around
//! them.

mod answers;
mod commands;
mod every_agent;
mod init;
mod more_agents;
mod real_agents;
mod settings;
mod skills;
mod store;

use std::{
    io::Write,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use skillgate_e2e::Setup;

use crate::hooks::decision;

const CLAUDE: &str = "claude-code";
const QWEN: &str = "qwen-code";

/// A home folder, and a repository that the person trusts.
struct Laptop(Setup);

impl std::ops::Deref for Laptop {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.0
    }
}

impl Laptop {
    /// With these `permissions` in the project's `skillgate.yaml`.
    fn new(permissions: &str) -> Self {
        let laptop = Self(Setup::default());
        laptop.trust_in_claude_code();
        laptop.write(
            "workspace/skillgate.yaml",
            format!("permissions: {{ {permissions} }}\n"),
        );
        laptop.git(&["init", "--quiet"]);
        laptop
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir(self.path("workspace"))
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]);
        let (status, output) = finish(git.args(args), "");
        assert_eq!(status, 0, "{output}");
        output
    }

    fn in_project(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.current_dir(self.path("workspace"));
        command
    }

    /// The exit status, and all that it prints.
    fn try_run(&self, args: &[&str]) -> (i32, String) {
        finish(&mut self.in_project(args), "")
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let (status, output) = self.try_run(args);
        assert_eq!(status, 0, "{output}");
        output
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    /// The decisions, oldest first.
    fn log(&self) -> Vec<Value> {
        let lines = self.run(&["decisions", "--local", "--all", "--json"]);
        lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn add_skill(&self, file: &str, front_matter: &str, body: &str) {
        self.write(
            file,
            format!("---\ndescription: For a test.\n{front_matter}\n---\n{body}\n"),
        );
    }

    fn conversation(&self, agent: &'static str) -> Conversation<'_> {
        let common = json!({ "session_id": "first", "prompt_id": "1", "cwd": self.path("workspace"),
            "permission_mode": "default" });
        Conversation {
            laptop: self,
            agent,
            common,
        }
    }
}

/// Sends events to `skillgate hook AGENT --local`, as that agent would.
#[derive(Clone)]
struct Conversation<'a> {
    laptop: &'a Laptop,
    agent: &'static str,
    common: Value,
}

impl Conversation<'_> {
    fn with(&self, member: &str, value: impl serde::Serialize) -> Self {
        let mut changed = self.clone();
        changed.common[member] = json!(value);
        changed
    }

    fn event(&self, name: &str, members: Value) -> String {
        let mut event = self.common.clone();
        event["hook_event_name"] = json!(name);
        event
            .as_object_mut()
            .unwrap()
            .extend(members.as_object().cloned().unwrap_or_default());
        event.to_string()
    }

    fn hook(&self) -> Command {
        self.laptop.command(&["hook", self.agent, "--local"])
    }

    #[track_caller]
    fn send(&self, name: &str, members: Value) -> Value {
        let (status, output) = finish(&mut self.hook(), &self.event(name, members));
        assert_eq!(status, 0, "{output}");
        serde_json::from_str(&output).unwrap()
    }

    /// The answer to an event about a shell command, which is also the call's id.
    fn answer(&self, name: &str, command: &str) -> Value {
        let id = (name != "PermissionRequest").then_some(command);
        self.send(
            name,
            json!({ "tool_name": "Bash", "tool_input": { "command": command }, "tool_use_id": id }),
        )
    }

    fn at(&self, name: &str, command: &str) -> String {
        decision(&self.answer(name, command))
    }

    fn run(&self, command: &str) -> String {
        self.at("PreToolUse", command)
    }

    fn typed(&self, name: &str) -> Value {
        self.send("UserPromptExpansion", json!({ "command_name": name }))
    }
}

fn start(command: &mut Command, input: &str) -> Child {
    let piped = Stdio::piped;
    let mut child = command
        .stdin(piped())
        .stdout(piped())
        .stderr(piped())
        .spawn()
        .unwrap();
    // A process that ends at once reads nothing.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    child
}

fn finish(command: &mut Command, input: &str) -> (i32, String) {
    let output = start(command, input).wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed)
}

/// Runs `script` as root of a namespace of its own, where it can mount what it likes. `$0` is
/// Skillgate.
#[cfg(target_os = "linux")]
fn with_own_mounts(laptop: &Laptop, script: &str) -> String {
    let mut command = skillgate_e2e::Service::command_of(
        "unshare".as_ref(),
        &laptop.path("workspace"),
        &laptop.path("home"),
    );
    command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
    let (status, output) = finish(command.arg(skillgate_e2e::binary()), "");
    assert_eq!(status, 0, "the test needs user namespaces: {output}");
    output
}
