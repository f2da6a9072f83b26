//! What a diff holds, and what it never runs.

use std::{fs, process::Command};

use serde_json::json;
use skillgate_e2e::{Client, GitServer, Setup, Shape};

use super::{acme, apply, diff, hosting, sh, source};
use crate::sandbox::apart::{other_user, serve_as};

const EDITS: &str = r#"
    set -e
    echo committed >> kept.txt; git commit --quiet --all --message=one
    printf 'caf\351\n' >> latin1.txt; printf 'two\r\n' >> crlf.txt
    head -c 5000 /dev/urandom > image.bin; head -c 100 /dev/urandom > 'new é "x".bin'
    printf 'A\n' > same-size.txt
    rm gone.txt; mv old.txt renamed.txt; chmod +x kept.txt; touch empty
    rm becomes-folder; mkdir becomes-folder; echo in > becomes-folder/file
    rm -r becomes-link; ln -s kept.txt becomes-link
    echo built > ignored.log
    git init --quiet nested; mkdir nested/src; echo nested > nested/src/file; echo built > nested/ignored.log
    echo kept > forced.log; git add --force forced.log; echo magic > ':(glob)*'; echo magic > 'nested/:(x'
    rm becomes-repository; git init --quiet becomes-repository; echo in > becomes-repository/file
    git -C becomes-repository add file; git -C becomes-repository -c user.name=a -c user.email=a@example.com commit -qm one
    rm becomes-pipe; mkfifo becomes-pipe
"#;

#[tokio::test(flavor = "multi_thread")]
async fn applying_it_gives_the_sessions_files_byte_for_byte() {
    let server = GitServer::start().await;
    let files = [
        "kept.txt",
        "latin1.txt",
        "same-size.txt",
        "gone.txt",
        "old.txt",
        "becomes-folder",
        "becomes-repository",
        "becomes-pipe",
        "becomes-link/file",
    ];
    server.commit("acme/app", &files.map(|name| (name, &b"a\n"[..])));
    let url = server.commit(
        "acme/app",
        &[
            ("crlf.txt", b"one\r\n"),
            ("image.bin", b"\0\x01"),
            (".gitignore", b"*.log\n"),
        ],
    );
    let skillgate = hosting(&server, json!({})).start(Shape::OneProcess);
    let session = acme(&skillgate).join(source(&url)).await;
    sh(&session, EDITS).await;
    let status = sh(&session, "git status --short").await;

    let applied = apply(&server.folder("acme/app"), &diff(&session).await);
    let mut compare = Command::new("diff");
    compare
        .args([
            "-rq",
            "--no-dereference",
            "--exclude=.git",
            &sh(&session, "pwd").await,
        ])
        .arg(applied.path("applied"));
    let differences = String::from_utf8(compare.output().unwrap().stdout).unwrap();
    let left_out = differences
        .lines()
        .filter_map(|it| it.rsplit("workspace").next());
    assert_eq!(
        Vec::from_iter(left_out),
        [": becomes-pipe", ": ignored.log", "/nested: ignored.log"],
        "{differences}"
    );
    assert_eq!(
        sh(&session, "git status --short").await,
        status,
        "the session's index is as it was"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_in_the_checkouts_own_git_settings_runs() {
    let server = GitServer::start().await;
    let url = server.commit("acme/app", &[("a.txt", b"a\n")]);
    // With no sandbox, whatever ran could leave its mark.
    let skillgate = hosting(&server, json!({ "sandbox": "off" })).start(Shape::OneProcess);
    let session = acme(&skillgate).join(source(&url)).await;
    let mark = skillgate.setup.path("ran");
    let planting = format!(
        r#"git init --quiet nested; for folder in . nested; do (cd $folder
             for key in core.fsmonitor core.pager diff.external diff.x.command diff.x.textconv filter.x.clean filter.x.process; do
               git config $key 'touch {0}'; git config --global $key 'touch {0}'
             done
             echo '* filter=x diff=x' > .gitattributes; echo changed >> a.txt
             mkdir -p .git/hooks; printf '#!/bin/sh\ntouch {0}' > .git/hooks/post-index-change; chmod +x .git/hooks/*
           ); done"#,
        mark.display()
    );
    sh(&session, &planting).await;
    let patch = String::from_utf8(diff(&session).await).unwrap();
    assert!(
        patch.matches("+changed").count() == 2 && !fs::exists(&mark).unwrap(),
        "{patch}"
    );
    sh(&session, "git status || true").await;
    assert!(fs::exists(&mark).unwrap(), "git itself would have run it");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_read_fails_it_and_is_named() {
    let server = GitServer::start().await;
    let url = server.commit("acme/app", &[("tracked/a.txt", b"a\n")]);
    let config = json!({ "token": "t", "sandbox": "on", "hosting": { "sources": [url] } });
    let setup = Setup::default().config(&config.to_string());
    // Root reads everything.
    let gateway = serve_as(&setup, other_user());
    let session = Client::new(&gateway.url, Some("t"))
        .join(source(&url))
        .await;
    sh(
        &session,
        "mkdir new; echo b | tee new/b.txt tracked/a.txt secret",
    )
    .await;
    for path in ["tracked", "new", "secret"] {
        sh(&session, &format!("chmod 0 {path}")).await;
        let refusal = session.get("/diff").await.refused(400, "invalid_request");
        assert!(refusal.contains(path), "{refusal}");
        sh(&session, &format!("chmod 700 {path}")).await;
    }
    assert_eq!(
        String::from_utf8(diff(&session).await)
            .unwrap()
            .matches("\n+b")
            .count(),
        3
    );
}
