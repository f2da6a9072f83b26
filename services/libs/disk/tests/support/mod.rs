//! A scratch disk with a workspace, and decisions on it.

#![allow(dead_code, reason = "each test binary uses a part")]
#![expect(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job fails its test"
)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use skillgate_disk::Observer;
use skillgate_engine::{Call, Context, Decision, Entry, Policy, Rule, RuleSet, Source, Verdict};

pub struct Scratch {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
    pub context: Context,
    pub rules: RuleSet,
}

impl Scratch {
    /// The workspace is `app`, beside `home`. Paths given to the other methods start in the
    /// workspace.
    pub fn new(allow: &[&str], deny: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["app", "home"]
            .iter()
            .for_each(|name| fs::create_dir(root.join(name)).unwrap());
        let mut context = Context::new(root.join("app").to_str().unwrap());
        context.home = root.join("home").to_str().map(str::to_owned);
        let lists = [(Decision::Allow, allow), (Decision::Deny, deny)];
        let entries = lists.into_iter().flat_map(|(decision, texts)| {
            texts.iter().map(move |text| Entry {
                decision,
                rule: Rule::parse(text).unwrap(),
                source: Source::Config,
            })
        });
        Self {
            _folder: folder,
            root,
            context,
            rules: RuleSet::new(entries),
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        let path = self.root.join("app").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, content: &str) -> &Self {
        fs::write(self.path(path), content).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", self.root.join("home"));
        command
            .current_dir(self.root.join("app"))
            .stdin(Stdio::null());
        command
    }

    pub fn git(&self, arguments: &str) -> &Self {
        let mut git = self.command("git");
        let output = git
            .args(["-c", "user.name=Test", "-c", "user.email=t@example.com"])
            .args(arguments.split(' '))
            .output();
        assert!(
            output.as_ref().unwrap().status.success(),
            "git {arguments}: {output:?}"
        );
        self
    }

    pub fn decide_with(&self, mut observer: Observer, tool: &str, input: &Value) -> Verdict {
        observer.decide(
            &Policy {
                context: &self.context,
                rules: &[&self.rules],
                ceilings: &[],
            },
            &Call::new(tool, input),
        )
    }

    pub fn decide(&self, tool: &str, input: &Value) -> Verdict {
        self.decide_with(Observer::new(&self.context), tool, input)
    }

    pub fn shell(&self, command: &str) -> Verdict {
        self.decide("Bash", &json!({ "command": command }))
    }

    /// Each line is an answer, then a command.
    #[track_caller]
    pub fn expect(&self, lines: &str) {
        for (expected, command) in lines.lines().filter_map(|line| line.trim().split_once(' ')) {
            let verdict = self.shell(command.trim());
            assert_eq!(
                verdict.decision.as_str(),
                expected,
                "{command}: {}",
                verdict.reason
            );
        }
    }
}
