//! Which skills a session has, and which of them it trusts.

use std::process::Output;

use serde_json::{Value, json};
use skillgate_e2e::{ADMIN_TOKEN, Deployment, Session, Setup, Shape, eventually, in_both_shapes};

in_both_shapes!(
    stronger_levels_shadow_weaker_ones,
    an_external_skill_grants_only_while_its_digest_is_approved,
    a_project_is_read_once_and_the_operators_folders_live,
    an_admin_stores_skills_for_the_tenant,
);

pub fn manifest(front_matter: &str) -> String {
    format!("---\ndescription: A skill for a test.\n{front_matter}\n---\nDo the work.\n")
}

/// An external session in `/laptop` that sends one project skill.
pub async fn external(deployment: &Deployment, name: &str, content: &str) -> Session {
    let skills = json!([{ "path": format!(".claude/skills/{name}/SKILL.md"), "content": content }]);
    deployment
        .admin
        .open(json!({ "external": true, "cwd": "/laptop", "projectSkills": skills }))
        .await
}

/// Null if the session has no such skill.
pub async fn listed(session: &Session, name: &str) -> Value {
    let listing = session.get("/skills").await.ok();
    listing["skills"]
        .as_array()
        .unwrap()
        .iter()
        .find(|skill| skill["name"] == name)
        .cloned()
        .unwrap_or_default()
}

pub fn approval_of(skill: &Value) -> String {
    format!("/skill-approvals/{}", skill["digest"].as_str().unwrap())
}

fn printed(output: &Output) -> String {
    String::from_utf8([&output.stdout[..], &output.stderr[..]].concat()).unwrap()
}

async fn stronger_levels_shadow_weaker_ones(shape: Shape) {
    let config = "skills: { folders: [extra], extensions: [kit] }\n\
                  agents: { main: { skills: [local, { name: a, description: d, instructions: i }] } }";
    let deployment = Setup::default()
        .config(config)
        .skill("a", "")
        .skill("b", "allowed-tools: Bash(touch *)")
        .skill("broken", "user-invocable: perhaps")
        .file(
            "home/.claude/skills/b/SKILL.md",
            manifest("allowed-tools: Bash(mkdir *)"),
        )
        .file("extra/review/SKILL.md", manifest(""))
        .file("kit/skills/b/SKILL.md", manifest(""))
        .start(shape);
    let session = deployment.admin.open(json!({})).await;
    let listing = session.get("/skills").await.ok();
    let levels: Vec<_> = listing["skills"]
        .as_array()
        .unwrap()
        .iter()
        .map(|s| json!([s["name"], s["level"]]))
        .collect();
    assert_eq!(
        json!(levels),
        json!([
            ["a", "config"],
            ["b", "project"],
            ["review", "user"],
            ["kit:b", "extension"]
        ])
    );
    assert_eq!(listing["refused"].as_array().unwrap().len(), 4, "{listing}");
    assert_eq!(
        listing["refused"][0],
        json!({ "path": ".qwen/skills/broken/SKILL.md", "reason": "line 4: `user-invocable` must be true or false" })
    );
    assert!(
        session
            .invoke("broken", "user")
            .await
            .refused(404, "skill_not_found")
            .contains("line 4")
    );

    let offline = deployment
        .setup
        .command(&["skill", "list", "--json", "--workspace", "workspace"])
        .output()
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&offline.stdout).unwrap(),
        listing
    );

    assert_eq!(
        session.decide("touch a").await,
        "ask",
        "listing grants nothing"
    );
    session.invoke("b", "user").await.ok();
    assert_eq!(
        [
            session.decide("touch a").await,
            session.decide("mkdir a").await
        ],
        ["allow", "ask"]
    );
}

async fn an_external_skill_grants_only_while_its_digest_is_approved(shape: Shape) {
    let content = manifest("allowed-tools: Bash(touch *)\ndisallowed-tools: Bash(rm *)");
    let deployment = Setup::default()
        .file("checkout/tidy/SKILL.md", &content)
        .start(shape);
    let session = external(&deployment, "tidy", &content).await;
    let invoked = session.invoke("tidy", "user").await.ok();
    assert_eq!(
        (&invoked["trusted"], &invoked["grants"]),
        (&json!(false), &json!([]))
    );
    assert_eq!(invoked["withheld"][0]["rule"], "Bash(touch *)");
    assert_eq!(
        [
            session.decide("touch a").await,
            session.decide("rm a").await
        ],
        ["ask", "deny"]
    );

    let trust = |token| {
        let args = ["skill", "trust", "checkout", "--url", &deployment.admin.url];
        deployment
            .setup
            .command(&args)
            .env("QWEN_SERVER_TOKEN", token)
            .output()
            .unwrap()
    };
    let refused = trust("wrong");
    assert!(
        refused.status.code() == Some(2) && printed(&refused).contains("0 of 1 skill"),
        "{refused:?}"
    );
    let approved = trust(ADMIN_TOKEN);
    assert!(
        approved.status.success() && printed(&approved).contains("grants    Bash(touch *)"),
        "{approved:?}"
    );
    session.invoke("tidy", "user").await.ok();
    assert_eq!(session.decide("touch a").await, "allow");

    let edited = external(&deployment, "tidy", &format!("{content} ")).await;
    assert_eq!(
        edited.invoke("tidy", "user").await.ok()["grants"],
        json!([])
    );

    deployment.admin.delete(&approval_of(&invoked)).await.ok();
    assert_eq!(session.decide("touch a").await, "ask");
    assert_eq!(listed(&session, "tidy").await["trusted"], false);
}

#[tokio::test]
async fn an_external_skill_shadows_a_trusted_one_only_if_it_is_trusted_too() {
    for (config, level) in [
        ("{}", "bundled"),
        ("skills: { trust_external: true }", "project"),
    ] {
        let deployment = Setup::default().config(config).start(Shape::OneProcess);
        let session = external(
            &deployment,
            "review",
            &manifest("allowed-tools: Bash(touch *)"),
        )
        .await;
        assert_eq!(session.invoke("review", "user").await.ok()["level"], level);
        assert_eq!(
            session.decide("touch a").await == "allow",
            level == "project"
        );

        let stray = external(&deployment, "../../../etc", &manifest("name: stray")).await;
        let listing = stray.get("/skills").await.ok();
        assert_eq!(
            listing["refused"][0]["path"],
            ".claude/skills/../../../etc/SKILL.md"
        );
        stray
            .invoke("stray", "user")
            .await
            .refused(404, "skill_not_found");
    }
}

async fn a_project_is_read_once_and_the_operators_folders_live(shape: Shape) {
    let touch = manifest("allowed-tools: Bash(touch *)");
    let mkdir = manifest("allowed-tools: Bash(mkdir *)");
    let deployment = Setup::default().skill("early", "").start(shape);
    let session = deployment.admin.open(json!({})).await;
    deployment
        .setup
        .write("workspace/.qwen/skills/early/SKILL.md", &touch);
    deployment
        .setup
        .write("workspace/.qwen/skills/late/SKILL.md", &touch);
    assert_eq!(
        session.invoke("early", "user").await.ok()["grants"],
        json!([])
    );
    session
        .invoke("late", "user")
        .await
        .refused(404, "skill_not_found");
    assert_eq!(
        listed(&deployment.admin.open(json!({})).await, "late").await["level"],
        "project"
    );

    let sees = async |tools: Value| {
        eventually("the edit is seen", || async {
            listed(&session, "own").await["allowedTools"] == tools
        })
        .await;
    };
    let decisions = async || {
        [
            session.decide("touch a").await,
            session.decide("mkdir a").await,
        ]
    };
    deployment
        .setup
        .write("home/.agents/skills/own/SKILL.md", &touch);
    sees(json!(["Bash(touch *)"])).await;
    session.invoke("own", "user").await.ok();
    deployment
        .setup
        .write("home/.agents/skills/own/SKILL.md", &mkdir);
    sees(json!(["Bash(mkdir *)"])).await;
    assert_eq!(
        decisions().await,
        ["allow", "ask"],
        "an edit leaves live grants as they are"
    );
    session.invoke("own", "user").await.ok();
    assert_eq!(decisions().await, ["ask", "allow"]);
    std::fs::remove_dir_all(deployment.setup.path("home/.agents")).unwrap();
    sees(Value::Null).await;
}

async fn an_admin_stores_skills_for_the_tenant(shape: Shape) {
    let deployment = Setup::default()
        .config(&crate::skill_rights::tenants())
        .skill("ship", "")
        .start(shape);
    let admin = &deployment.admin;
    let session = deployment.admin.open(json!({})).await;
    let body = |front_matter| json!({ "content": manifest(front_matter) });
    assert!(
        admin
            .put("/skills/ship", body("name: other"))
            .await
            .refused(400, "invalid_skill")
            .contains("`other`")
    );
    assert!(
        admin
            .put("/skills/ship", body("toolsets: x"))
            .await
            .refused(400, "invalid_skill")
            .contains("line 3")
    );
    admin
        .with_token(Some("agent"))
        .put("/skills/ship", body(""))
        .await
        .refused(403, "forbidden");
    assert_eq!(listed(&session, "ship").await["level"], "project");

    for (front_matter, command) in [
        ("allowed-tools: Bash(touch *)", "touch a"),
        ("allowedTools: [Bash(rm *)]", "rm a"),
    ] {
        admin.put("/skills/ship", body(front_matter)).await.ok();
        assert_eq!(session.invoke("ship", "user").await.ok()["level"], "tenant");
        assert_eq!(session.decide(command).await, "allow");
    }
    let stranger = admin.with_token(Some("stranger"));
    assert_eq!(
        listed(
            &stranger
                .open(json!({ "external": true, "cwd": "/laptop" }))
                .await,
            "ship"
        )
        .await,
        Value::Null
    );
    stranger
        .session(&session.id)
        .get("/skills")
        .await
        .refused(404, "session_not_found");

    admin.delete("/skills/ship").await.ok();
    admin
        .delete("/skills/ship")
        .await
        .refused(404, "skill_not_found");
    assert_eq!(listed(&session, "ship").await["level"], "project");
}

#[test]
fn lint_names_file_and_line_and_fails_on_errors() {
    let setup = Setup::default()
        .file(
            "good/a/SKILL.md",
            manifest("name: a\nmodel: fast\nallowed-tools: Bash(\u{202e}"),
        )
        .file(
            "bad/x/y/SKILL.md",
            manifest("context: fork\ntoolsets: [missing]"),
        );
    let lint = |args: &[&str]| {
        let output = setup
            .command(&["skill", "lint"])
            .args(args)
            .output()
            .unwrap();
        (output.status.code().unwrap(), printed(&output))
    };
    for (args, status, line) in [
        (
            &["good"][..],
            0,
            "good/a/SKILL.md:5: warning: `Bash(\\u{202e}` matches nothing",
        ),
        (
            &["--strict", "good"],
            1,
            "good/a/SKILL.md:4: error: `model` is not a key",
        ),
        (
            &["bad"],
            1,
            "bad/x/y/SKILL.md:4: error: `toolsets` names `missing`",
        ),
        (&["absent"], 2, "error: cannot read `absent`"),
        (&["--strict"], 0, "1 skill, 0 errors, 0 warnings"),
    ] {
        let (code, text) = lint(args);
        assert!(
            code == status && text.starts_with(line),
            "{args:?}: {code} {text}"
        );
    }
}
