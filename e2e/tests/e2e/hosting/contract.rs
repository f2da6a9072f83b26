//! One contract, kept by the local runner and, over gRPC, by `skillgate runner` in a pod.

use std::{fs, io, os::unix::process::ExitStatusExt, sync::Arc, time::Duration};

use serde_json::json;
use skillgate_agents::profile::SettingsFile;
use skillgate_config::{Config, LiveConfig};
use skillgate_e2e::{GitServer, Namespace, Setup, eventually, git};
use skillgate_engine::{DiskQuery, FileKind};
use skillgate_pods::PodRunner;
use skillgate_proto::policy::v1::{Volume, Workspace};
use skillgate_runner::{
    Host, Label, Launch, LocalRunner, Opened, Opening, Pipes, Process, Runner, Site, Source,
    WorkspaceError,
};
use skillgate_wire::ErrorCode;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{SKILL, apply};

struct Bench<'a> {
    runner: &'a dyn Runner,
    server: &'a GitServer,
}

fn config(setup: &Setup, server: &GitServer) -> LiveConfig {
    let hosting = json!({ "volumes": "volumes", "sources": format!("{}/*", server.url) });
    let config = Config::parse(
        &json!({ "hosting": hosting }).to_string(),
        &setup.path("skillgate.yaml"),
    );
    Arc::new(config.unwrap()).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_local_runner_keeps_it() {
    let (setup, server) = (Setup::default(), GitServer::start().await);
    let host = Host {
        address: server.host().parse().unwrap(),
        workspace: setup.path("workspace"),
        home: None,
    };
    let runner = LocalRunner::new(&config(&setup, &server), host, Default::default).unwrap();
    Bench {
        runner: &*runner,
        server: &server,
    }
    .try_all()
    .await;
    assert_eq!(super::entries(&setup.path("volumes")), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_runner_in_a_pod_keeps_it() {
    let (setup, server, pods) = (
        Setup::default(),
        GitServer::start().await,
        Namespace::start(),
    );
    let cluster = pods.client_config(&pods.token).await;
    let runner = PodRunner::in_cluster(
        cluster,
        &config(&setup, &server),
        &pods.template(),
        server.host().parse().unwrap(),
    );
    Bench {
        runner: &runner.unwrap(),
        server: &server,
    }
    .try_all()
    .await;
    eventually("nothing is left", || pods.is_empty()).await;
}

async fn read_all(mut reader: impl AsyncReadExt + Unpin) -> String {
    let mut text = String::new();
    reader.read_to_string(&mut text).await.unwrap();
    text
}

impl Bench<'_> {
    async fn try_all(&self) {
        self.server.commit(
            "app",
            &[
                ("src/a.txt", b"a\n"),
                (".qwen/skills/build/SKILL.md", SKILL),
            ],
        );
        let opened = self.open("t", "app", None, Some("src")).await.unwrap();
        let workspace = &opened.workspace;
        assert_eq!(workspace.cwd, format!("{}/src", workspace.root));
        assert!(workspace.hosted && workspace.repository && workspace.clone_root == workspace.root);
        assert_eq!(opened.project.files[0].content, SKILL);
        self.runner.confirm("t", workspace).await.unwrap();

        self.a_process_has_its_pipes_and_its_status(workspace).await;
        self.a_process_has_what_its_launch_names(workspace).await;
        self.a_process_ends_with_all_that_it_started(workspace)
            .await;
        self.the_disk_is_seen_as_it_is_now(workspace).await;
        self.a_diff_is_against_what_was_cloned(workspace).await;
        self.any_kind_of_ref_is_checked_out().await;
        self.what_cannot_be_opened_says_why().await;
        self.volumes_are_listed_and_removed_by_tenant(workspace)
            .await;
    }

    async fn open(
        &self,
        tenant: &str,
        name: &str,
        reference: Option<&str>,
        cwd: Option<&str>,
    ) -> Result<Opened, WorkspaceError> {
        let git = &format!("{}/{name}", self.server.url);
        let volume = Volume {
            id: format!("{:032x}", fastrand::u128(..)),
            session_id: name.into(),
            ..Volume::default()
        };
        self.runner
            .open(&Opening {
                tenant,
                volume,
                cwd,
                source: Some(Source { git, reference }),
            })
            .await
    }

    async fn start(
        &self,
        workspace: &Workspace,
        script: &str,
        launch: Launch<'_>,
    ) -> (Box<dyn Process>, Pipes) {
        let args = &["-c".to_owned(), script.to_owned()];
        let launch = Launch {
            tenant: "t",
            workspace: Some(workspace),
            program: "sh",
            args,
            ..launch
        };
        self.runner.start(&launch).await.unwrap()
    }

    async fn output(&self, workspace: &Workspace, script: &str, launch: Launch<'_>) -> String {
        let (mut process, pipes) = self
            .start(
                workspace,
                script,
                Launch {
                    is_batch: true,
                    ..launch
                },
            )
            .await;
        let output = read_all(pipes.output).await;
        assert!(
            process.wait().await.unwrap().success(),
            "{script}: {output}"
        );
        output
    }

    async fn a_process_has_its_pipes_and_its_status(&self, workspace: &Workspace) {
        let (mut process, pipes) = self
            .start(workspace, "cat; echo oops >&2; exit 3", Launch::default())
            .await;
        let Pipes {
            mut input,
            output,
            errors,
            ..
        } = pipes;
        let sent = &"0123456789abcdef".repeat(300_000);
        let writing = async move { input.write_all(sent.as_bytes()).await.unwrap() };
        let ((), output, errors) = tokio::join!(writing, read_all(output), read_all(errors));
        assert!(output == *sent && errors == "oops\n");
        assert_eq!(process.wait().await.unwrap().code(), Some(3));
        assert_eq!(process.stop().await.unwrap().code(), Some(3));
        assert_eq!(
            self.output(workspace, "cat; echo a; echo b >&2", Launch::default())
                .await,
            "a\nb\n"
        );

        let missing = Launch {
            tenant: "t",
            workspace: Some(workspace),
            program: "no-such-program",
            ..Launch::default()
        };
        assert_eq!(
            self.runner.start(&missing).await.err().unwrap().kind(),
            io::ErrorKind::NotFound
        );
    }

    async fn a_process_has_what_its_launch_names(&self, workspace: &Workspace) {
        let settings = SettingsFile {
            variable: "SETTINGS".into(),
            content: json!({ "a": 1 }),
        };
        let launch = Launch {
            env: &["GIVEN=a=b".to_owned()],
            settings_file: Some(&settings),
            ..Launch::default()
        };
        let script = r#"pwd; echo "$GIVEN$CARGO$SKILLGATE_KEY_SHA256"; cat "$SETTINGS""#;
        assert_eq!(
            self.output(workspace, script, launch).await,
            format!("{}\na=b\n{{\"a\":1}}", workspace.cwd)
        );

        // The git server stands in for the gateway.
        let script = r#"read -r url; for _ in 1 2 3; do curl -fsS "$url/app/HEAD"; done"#;
        let (_process, mut pipes) = self
            .start(
                workspace,
                script,
                Launch {
                    calls_gateway: true,
                    ..Launch::default()
                },
            )
            .await;
        let url = pipes.gateway_url.unwrap_or(self.server.url.clone());
        pipes
            .input
            .write_all(format!("{url}\n").as_bytes())
            .await
            .unwrap();
        assert_eq!(
            read_all(pipes.output).await,
            "ref: refs/heads/main\n".repeat(3)
        );
    }

    /// Neither a full input nor an output that nobody reads keeps it from being stopped.
    async fn a_process_ends_with_all_that_it_started(&self, workspace: &Workspace) {
        for is_dropped in [false, true] {
            let (mut process, mut pipes) = self
                .start(
                    workspace,
                    "trap '' TERM; sleep 600 & echo $!; yes",
                    Launch::default(),
                )
                .await;
            let mut output = BufReader::new(pipes.output).lines();
            let child = output.next_line().await.unwrap().unwrap();
            let filling = pipes.input.write_all(&vec![0; 8 << 20].leak()[..]);
            assert!(
                tokio::time::timeout(Duration::from_millis(300), filling)
                    .await
                    .is_err()
            );
            match is_dropped {
                true => drop(process),
                false => assert_eq!(process.stop().await.unwrap().signal(), Some(9)),
            }
            let state =
                async || fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or(" Z ".into());
            eventually("its child ends", async || state().await.contains(" Z ")).await;
        }
    }

    async fn the_disk_is_seen_as_it_is_now(&self, workspace: &Workspace) {
        self.output(workspace, "ln -s a.txt link", Launch::default())
            .await;
        let path = |name: &str| format!("{}/{name}", workspace.cwd);
        let query = DiskQuery {
            paths: vec![path("link")],
            ..DiskQuery::default()
        };
        let site = Arc::new(Site::new(workspace.clone(), Vec::new()));
        for _ in 0..3 {
            let facts = self
                .runner
                .observe(site.clone(), vec![(query.clone(), Default::default())])
                .await
                .unwrap();
            assert_eq!(facts[0].resolved_paths[&path("link")], path("a.txt"));
        }
        let kinds = self.runner.file_kinds(
            workspace,
            ["link", ".", "none"].map(|it| path(it).into()).into(),
        );
        assert_eq!(
            kinds.await.unwrap(),
            [FileKind::File, FileKind::Folder, FileKind::Absent]
        );
    }

    async fn a_diff_is_against_what_was_cloned(&self, workspace: &Workspace) {
        self.output(
            workspace,
            r"printf 'caf\351\n' >> a.txt; rm -rf ../.git",
            Launch::default(),
        )
        .await;
        let applied = apply(
            &self.server.folder("app"),
            &self.runner.diff("t", workspace).await.unwrap(),
        );
        assert_eq!(
            fs::read(applied.path("applied/src/link")).unwrap(),
            b"a\ncaf\xe9\n"
        );
    }

    async fn any_kind_of_ref_is_checked_out(&self) {
        let repository = self.server.folder("refs");
        let mut references = Vec::new();
        for name in [
            "refs/heads/topic/a",
            "refs/tags/v1",
            "refs/pull/1/head",
            "commit",
            "refs/heads/main",
        ] {
            self.server.commit("refs", &[("which", name.as_bytes())]);
            let reference = match name {
                "commit" => git(&repository, &["rev-parse", "HEAD"]),
                _ => {
                    git(&repository, &["update-ref", name, "HEAD"])
                        + name
                            .trim_start_matches("refs/heads/")
                            .trim_start_matches("refs/tags/")
                }
            };
            references.push((name, reference));
        }
        for (name, reference) in references {
            let workspace = self
                .open("other", "refs", Some(&reference), None)
                .await
                .unwrap()
                .workspace;
            assert_eq!(
                self.output(
                    &workspace,
                    "cat which; git status --short",
                    Launch::default()
                )
                .await,
                name
            );
            assert_eq!(self.runner.diff("other", &workspace).await.unwrap(), b"");
        }
    }

    async fn what_cannot_be_opened_says_why(&self) {
        for (name, reference, cwd, code, words) in [
            ("none", None, None, ErrorCode::CloneFailed, "not found"),
            ("app", Some("none"), None, ErrorCode::CloneFailed, "none"),
            (
                "app",
                Some("--upload-pack=touch"),
                None,
                ErrorCode::InvalidRequest,
                "`source.ref`",
            ),
            ("app", None, Some(".."), ErrorCode::InvalidRequest, "`cwd`"),
            (
                "private",
                None,
                None,
                ErrorCode::CloneFailed,
                "no git credential",
            ),
        ] {
            let Err(WorkspaceError::Fault(fault)) = self.open("other", name, reference, cwd).await
            else {
                panic!("{name} {reference:?} {cwd:?} opens")
            };
            assert!(
                fault.code == code && fault.message.contains(words),
                "{fault:?}"
            );
        }
    }

    async fn volumes_are_listed_and_removed_by_tenant(&self, workspace: &Workspace) {
        let listed = self.runner.list(Some("t")).await.unwrap();
        let [label] = &listed[..] else {
            panic!("{listed:?}")
        };
        assert_eq!((&*label.session_id, label.holds_workspace), ("app", true));
        let orphaned = Label {
            orphaned_at: Some(1),
            ..label.clone()
        };
        self.runner.relabel(&orphaned).await.unwrap();
        self.runner.remove_tenant("other").await.unwrap();
        self.runner.tidy().await.unwrap();
        assert_eq!(self.runner.list(None).await.unwrap(), [orphaned]);
        for _ in 0..2 {
            self.runner.remove("t", &label.id).await.unwrap();
        }
        assert_eq!(self.runner.list(None).await.unwrap(), []);
        self.runner.remove_tenant("t").await.unwrap();
        assert!(
            self.runner
                .diff("t", workspace)
                .await
                .unwrap_err()
                .message
                .contains("is gone")
        );
    }
}
