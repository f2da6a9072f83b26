//! The commands that need no server, tested through the real binary.
#![cfg(test)]

mod cases;
mod check;
mod docker_agent;
mod links;
mod lint;
mod other_languages;
mod output;
mod settings;
mod skill_flag;
mod test_command;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const ALLOW: i32 = 0;
const DENY: i32 = 1;
const ERROR: i32 = 2;
const ASK: i32 = 3;

/// A scratch folder that holds the workspace `app`, where commands run, and the home folder `home`.
struct Scratch(TempDir);

#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Scratch {
    fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        for name in ["app", "home"] {
            std::fs::create_dir(scratch.path(name)).unwrap();
        }
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_skillgate"));
        command
            .args(args)
            .env_clear()
            .env("HOME", self.path("home"))
            .current_dir(self.path("app"));
        command
    }

    fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args), b"")
    }

    fn check(&self, args: &[&str]) -> Ran {
        self.run(&[&["check"], args].concat())
    }

    /// Checks a call of a tool that takes one path.
    fn check_path(&self, tool: &str, path: &str, args: &[&str]) -> Ran {
        let input = serde_json::json!({ "file_path": path }).to_string();
        self.check(&[args, &["--tool", tool, "--input", &input]].concat())
    }
}

fn finish(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

impl Ran {
    #[track_caller]
    fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, status, "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn prints(&self, part: &str) -> &Self {
        assert!(self.out.contains(part), "no `{part}` in:\n{}", self.out);
        self
    }

    #[track_caller]
    fn complains(&self, part: &str) -> &Self {
        assert!(self.err.contains(part), "no `{part}` in:\n{}", self.err);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
