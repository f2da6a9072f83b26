//! A whole Skillgate, in either shape.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::{Client, Namespace, RedisServer, Service};

pub const ADMIN_TOKEN: &str = "admin-token-of-the-tests";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// `skillgate serve`, on SQLite.
    OneProcess,
    /// A gateway, a skill service and two policy replicas, on Redis.
    Split,
    /// As `Split`, with each session in a pod. So that a test can prepare and inspect the files as in
    /// the other shapes, every pod's workspace is the scratch folder's.
    Pods,
}

/// A scratch folder with `workspace/`, `home/` and `skillgate.yaml`.
pub struct Setup {
    binary: PathBuf,
    root: PathBuf,
    gateway_args: Vec<String>,
    token: Option<&'static str>,
    variables: Vec<(String, String)>,
    pub pods: Option<Box<Namespace>>,
    _folder: TempDir,
}

impl Default for Setup {
    fn default() -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        let root = folder.path().canonicalize().expect("the scratch folder");
        for name in ["workspace", "home"] {
            fs::create_dir(root.join(name)).expect("a folder");
        }
        Self {
            binary: crate::process::binary(),
            root,
            gateway_args: Vec::new(),
            variables: Vec::new(),
            token: Some(ADMIN_TOKEN),
            pods: None,
            _folder: folder,
        }
    }
}

impl Setup {
    pub fn binary(self, binary: PathBuf) -> Self {
        Self { binary, ..self }
    }

    /// An absolute path in the scratch folder.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// Writes a file in the scratch folder, with its parents.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("a parent"))
            .and_then(|()| fs::write(&path, content))
            .expect("a file");
    }

    /// Records that the person accepted Claude Code's trust dialog for the workspace.
    pub fn trust_in_claude_code(&self) {
        let workspace = self.path("workspace").display().to_string();
        let state =
            serde_json::json!({ "projects": { workspace: { "hasTrustDialogAccepted": true } } });
        self.write("home/.claude.json", state.to_string());
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn config(self, yaml: &str) -> Self {
        self.file("skillgate.yaml", yaml)
    }

    /// A project skill with these lines of front matter.
    pub fn skill(self, name: &str, front_matter: &str) -> Self {
        let manifest = format!(
            "---\nname: {name}\ndescription: A skill for a test.\n{front_matter}\n---\nDo the work.\n"
        );
        self.file(&format!("workspace/.qwen/skills/{name}/SKILL.md"), manifest)
    }

    /// Copies a folder's files into the workspace.
    pub fn workspace_from(self, folder: &Path) -> Self {
        let copied = Command::new("cp")
            .arg("-R")
            .arg(folder.join("."))
            .arg(self.path("workspace"))
            .status();
        assert!(copied.expect("cp").success());
        self
    }

    /// More flags for the gateway.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.gateway_args
            .extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// A variable for every service and command.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without_token(self) -> Self {
        Self {
            token: None,
            ..self
        }
    }

    /// `skillgate ARGS` in the scratch folder.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Service::command_of(&self.binary, &self.root, &self.path("home"));
        command.args(args).envs(self.variables.iter().cloned());
        command
    }

    /// Runs each session in a pod, with a workspace of its own.
    pub fn in_pods(self) -> Self {
        let pods = Namespace::start();
        let [kubeconfig, template] =
            [pods.kubeconfig(), pods.template()].map(|it| it.display().to_string());
        Self {
            pods: Some(Box::new(pods)),
            ..self
                .env("KUBECONFIG", &kubeconfig)
                .env("SKILLGATE_POD_TEMPLATE", &template)
        }
    }

    pub fn start(mut self, shape: Shape) -> Deployment {
        if shape == Shape::Pods {
            self = self.in_pods();
            self.pods.as_ref().expect("pods").node().seed = Some(self.path("workspace"));
        }
        self.start_on((shape != Shape::OneProcess).then(RedisServer::start))
    }

    /// Split if there is a Redis.
    pub fn start_on(self, redis: Option<RedisServer>) -> Deployment {
        let mut policies = Vec::new();
        let mut skills = None;
        let gateway = match &redis {
            None => self.gateway(&["serve"]),
            Some(redis) => {
                let redis = RedisServer::limited(&redis.url());
                policies.extend([(); 2].map(|()| {
                    Service::start(self.command(&["serve", "policy", "--redis", &redis]))
                }));
                let urls = format!("{},{}", policies[0].url, policies[1].url);
                let shared = ["--redis", &redis, "--policy-url", &urls];
                let skills = skills.insert(Service::start(
                    self.command(&[&["serve", "skills"], &shared[..]].concat()),
                ));
                self.gateway(
                    &[
                        &["serve", "gateway", "--skills-url", &skills.url],
                        &shared[..],
                    ]
                    .concat(),
                )
            }
        };
        Deployment {
            admin: Client::new(&gateway.url, self.token),
            gateway,
            skills,
            policies,
            redis,
            setup: self,
        }
    }

    /// Starts a gateway on the workspace, with the token and the extra flags.
    pub fn gateway(&self, args: &[&str]) -> Service {
        let mut command = self.command(args);
        command
            .args(["--workspace", "workspace"])
            .args(&self.gateway_args);
        command.envs(self.token.map(|token| ("SKILLGATE_TOKEN", token)));
        Service::start(command)
    }
}

/// Everything ends when this is dropped.
pub struct Deployment {
    /// A client with the admin's token.
    pub admin: Client,
    /// In one process, all of Skillgate.
    pub gateway: Service,
    pub skills: Option<Service>,
    pub policies: Vec<Service>,
    pub redis: Option<RedisServer>,
    pub setup: Setup,
}

impl Deployment {
    /// Another gateway in front of the same services, and an admin's client for it. One process has
    /// only its own.
    pub fn another_gateway(&self) -> (Option<Service>, Client) {
        let (Some(redis), Some(skills)) = (&self.redis, &self.skills) else {
            return (None, self.admin.clone());
        };
        let redis = redis.url();
        let policy = &self.policies[0].url;
        let gateway = self.setup.gateway(&[
            "serve",
            "gateway",
            "--redis",
            &redis,
            "--policy-url",
            policy,
            "--skills-url",
            &skills.url,
        ]);
        let admin = Client::new(&gateway.url, self.setup.token);
        (Some(gateway), admin)
    }
}
