//! One headless run of a real agent, a call at a time.

use std::{fs::File, os::unix::process::CommandExt, process::Stdio};

use serde_json::Value;
use skillgate_e2e::{PATIENCE, SteeredModel, Thread};
use tokio::process::{Child, Command};

use super::{
    launch::{self, Own},
    tools,
};
use crate::local::Laptop;

pub struct Run<'a> {
    agent: &'static str,
    laptop: &'a Laptop,
    model: SteeredModel,
    process: Child,
    /// Where the next call is made.
    pub thread: Thread,
}

impl<'a> Run<'a> {
    /// `mention` is added to the person's message.
    pub async fn start(
        agent: &'static str,
        laptop: &'a Laptop,
        own: Own,
        mention: &str,
        flags: &[&str],
    ) -> Self {
        let model = SteeredModel::start().await;
        let prompt = format!("{} {mention}", SteeredModel::PROMPT);
        let mut command = launch::command(agent, laptop, own, &model.url, &prompt);
        let output = File::create(laptop.path("output")).unwrap();
        command.args(flags).process_group(0).stdin(Stdio::null());
        command.stdout(output.try_clone().unwrap()).stderr(output);
        let process = Command::from(command).spawn().unwrap();
        let mut run = Self {
            agent,
            laptop,
            model,
            process,
            thread: Thread::Main,
        };
        run.request().await;
        run
    }

    /// A run in which a skill has been invoked, by the route that the agent has when headless.
    pub async fn with_skill(
        agent: &'static str,
        laptop: &'a Laptop,
        name: &str,
        is_fork: bool,
    ) -> Self {
        let Some((tool, input)) = tools::skill(agent, name) else {
            return Self::start(agent, laptop, Own::AllowsAll, &format!("${name}"), &[]).await;
        };
        let mut run = Self::start(agent, laptop, Own::AllowsAll, "", &[]).await;
        run.model.call(Thread::Main, tool, &input).await;
        if is_fork && agent == "claude-code" {
            run.thread = Thread::SubAgent;
        }
        run.request().await;
        run
    }

    /// What the agent next sends to the model.
    pub async fn request(&mut self) -> Value {
        let trouble = tokio::select! {
            request = self.model.request(self.thread) => return request.clone(),
            _ = self.process.wait() => "ended",
            () = tokio::time::sleep(2 * PATIENCE) => "hangs",
        };
        panic!("{} {trouble}: {}", self.agent, self.laptop.read("output"));
    }

    /// Returns all that the model has been shown once the call is over.
    pub async fn call(&mut self, (tool, input): (&str, Value)) -> String {
        self.model.call(self.thread, tool, &input).await;
        self.request().await.to_string()
    }

    pub async fn shell(&mut self, command: &str) -> String {
        self.call(tools::shell(self.agent, command)).await
    }

    /// Whether `touch FILE` runs.
    pub async fn touches(&mut self, file: &str) -> bool {
        self.shell(&format!("touch {file}")).await;
        std::fs::remove_file(self.laptop.path("workspace").join(file)).is_ok()
    }

    pub async fn enter_sub_agent(&mut self) {
        let (tool, input) = tools::sub_agent(self.agent);
        self.model.call(self.thread, tool, &input).await;
        self.thread = Thread::SubAgent;
        self.request().await;
    }
}

impl Drop for Run<'_> {
    /// Most agents are a launcher and its children.
    fn drop(&mut self) {
        if let Some(id) = self.process.id() {
            let mut kill = std::process::Command::new("kill");
            kill.args(["-KILL", "--", &format!("-{id}")]).status().ok();
        }
    }
}
