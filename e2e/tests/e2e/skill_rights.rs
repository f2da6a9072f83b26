//! What invoking a skill does, and who may do it.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Session, Setup, Shape, in_both_shapes};

use crate::skill_sources::{approval_of, external, manifest};

in_both_shapes!(
    denials_outrank_grants_until_a_user_revokes_the_skill,
    an_agents_invocation_is_a_checked_call_of_the_model,
    a_fork_is_the_same_from_the_configuration_and_from_a_file,
    a_ceiling_binds_descendants_and_forks_do_not_nest,
);

/// The tokens `agent`, of the admin's tenant, and `stranger`, the admin of another.
pub fn tenants() -> String {
    let token = |name, role| json!({ "tokens": [{ "subject": name, "role": role, "sha256": hex::encode(Sha256::digest(name)) }] });
    format!(
        "tenants: {}\n",
        json!({ "default": token("agent", "agent"), "other": token("stranger", "admin") })
    )
}

fn rules(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item["rule"].as_str().unwrap())
        .collect()
}

async fn decisions(session: &Session, commands: &[&str]) -> Vec<String> {
    futures::future::join_all(commands.iter().map(|command| session.decide(command))).await
}

#[tokio::test]
async fn the_operator_decides_about_broad_grants() {
    for (setting, before, after) in [
        ("allow", "allow", "allow"),
        ("approve", "ask", "allow"),
        ("never", "ask", "ask"),
    ] {
        let deployment = Setup::default()
            .config(&format!("skills: {{ broad_grants: {setting} }}"))
            .skill("wide", "allowed-tools: Bash, Bash(touch *), Bash(")
            .start(Shape::OneProcess);
        let session = deployment.admin.open(json!({})).await;
        let invoked = session.invoke("wide", "user").await.ok();
        assert_eq!(
            rules(&invoked["withheld"]),
            if setting == "allow" {
                vec!["Bash("]
            } else {
                vec!["Bash(", "Bash"]
            }
        );
        assert_eq!(
            decisions(&session, &["touch a", "mkdir a"]).await,
            ["allow", before],
            "{setting}"
        );
        deployment
            .admin
            .put(&approval_of(&invoked), json!({}))
            .await
            .ok();
        assert_eq!(session.decide("mkdir a").await, after, "{setting}");
    }
}

#[tokio::test]
async fn a_skills_folder_is_literal_text_in_its_grants() {
    let deployment = Setup::default()
        .file(
            "workspace/.qwen/skills/a*/SKILL.md",
            manifest("allowed-tools: Bash(${CLAUDE_SKILL_DIR}/run *)"),
        )
        .start(Shape::OneProcess);
    let session = deployment.admin.open(json!({})).await;
    let invoked = session.invoke("a*", "user").await.ok();
    let directory = invoked["directory"].as_str().unwrap();
    let own = format!("'{directory}/run' x");
    let other = format!("{}/run x", directory.replace('*', "b"));
    assert_eq!(decisions(&session, &[&own, &other]).await, ["allow", "ask"]);
}

async fn denials_outrank_grants_until_a_user_revokes_the_skill(shape: Shape) {
    let deployment = Setup::default()
        .skill("guard", "disallowed-tools: [Bash(rm *)]")
        .skill("wide", "allowed-tools: Bash")
        .start(shape);
    let session = deployment.admin.open(json!({})).await;
    session.invoke("guard", "model").await.ok();
    session.invoke("wide", "model").await.ok();
    assert_eq!(
        decisions(&session, &["rm a", "touch a"]).await,
        ["deny", "allow"]
    );
    session.delete("/grants?skill=guard").await.ok();
    assert_eq!(session.decide("rm a").await, "allow");
}

async fn an_agents_invocation_is_a_checked_call_of_the_model(shape: Shape) {
    let touch = "allowed-tools: Bash(touch *)";
    let permissions = "permissions: { allow: [Skill(open), Skill(manual)], deny: [Skill(banned)] }";
    let deployment = Setup::default()
        .config(&format!("{}{permissions}", tenants()))
        .file(
            "home/.qwen/skills/open/SKILL.md",
            manifest(&format!("{touch}\nuser-invocable: no")),
        )
        .file(
            "home/.qwen/skills/manual/SKILL.md",
            manifest(&format!("{touch}\ndisable-model-invocation: yes")),
        )
        .file("home/.qwen/skills/plain/SKILL.md", manifest(touch))
        .file(
            "home/.qwen/skills/alias/SKILL.md",
            manifest(&format!("{touch}\nname: banned")),
        )
        .start(shape);
    let agent = deployment.admin.with_token(Some("agent"));
    for (client, mode, name, by, refusal) in [
        (&agent, "default", "open", "user", None),
        (
            &agent,
            "default",
            "manual",
            "user",
            Some("skill_not_invocable"),
        ),
        (
            &agent,
            "default",
            "plain",
            "user",
            Some("approval_required"),
        ),
        (
            &agent,
            "dont-ask",
            "plain",
            "model",
            Some("denied_by_policy"),
        ),
        (
            &agent,
            "default",
            "alias",
            "model",
            Some("denied_by_policy"),
        ),
        (
            &deployment.admin,
            "default",
            "open",
            "user",
            Some("skill_not_invocable"),
        ),
        (&deployment.admin, "default", "manual", "user", None),
        (
            &deployment.admin,
            "default",
            "manual",
            "model",
            Some("skill_not_invocable"),
        ),
        (&deployment.admin, "dont-ask", "plain", "model", None),
        (
            &deployment.admin,
            "default",
            "alias",
            "model",
            Some("denied_by_policy"),
        ),
        (&deployment.admin, "default", "alias", "user", None),
    ] {
        let session = client
            .open(json!({ "external": true, "cwd": "/laptop", "approvalMode": mode }))
            .await;
        let reply = session.invoke(name, by).await;
        assert_eq!(
            reply.body["code"].as_str(),
            refusal,
            "{name} by {by} in {mode}: {}",
            reply.body
        );
        // A person may invoke a skill that a rule denies, but it grants nothing.
        assert_eq!(
            session.decide("touch a").await == "allow",
            refusal.is_none() && name != "alias",
            "{name} by {by} in {mode}"
        );
    }
}

async fn a_fork_is_the_same_from_the_configuration_and_from_a_file(shape: Shape) {
    let settings = [
        "context: fork",
        "allowed_tools: [read_*, Bash(cut -f1,2 *), Bash(git *), Bash (rm *)]",
        "disallowed-tools: [Bash(git push)]",
        "toolsets: [tracker]",
    ];
    let inline = format!(
        "{{ name: inline, description: d, instructions: i, {} }}",
        settings.join(", ")
    );
    for (fork_grants, covered) in [(false, "ask"), (true, "allow")] {
        let config = format!(
            "skills: {{ fork_grants: {fork_grants} }}\ntoolsets: {{ tracker: {{ type: mcp, command: tracker }} }}\n\
             agents: {{ main: {{ skills: [local, {inline}] }} }}"
        );
        let deployment = Setup::default()
            .config(&config)
            .skill("file", &settings.join("\n"))
            .start(shape);
        let tools = json!([{ "name": "read_file" }, { "name": "Bash" }, { "name": "Write" }]);
        let parent = deployment.admin.open(json!({ "tools": tools })).await;
        for name in ["inline", "file"] {
            let invoked = parent.invoke(name, "user").await.ok();
            assert_eq!(
                invoked["allowedTools"],
                json!(["read_*", "Bash(cut -f1,2 *)", "Bash(git *)", "Bash (rm *)"])
            );
            assert_eq!(rules(&invoked["withheld"]), ["Bash (rm *)"]);
            let child = deployment.admin.child(&invoked);
            let commands = ["git fetch", "git push", "rm a"];
            assert_eq!(
                decisions(&child, &commands).await,
                [covered, "deny", "deny"],
                "{name}"
            );
            assert_eq!(decisions(&parent, &commands).await, ["ask"; 3], "{name}");
            assert_eq!(
                child.check("mcp__tracker__find", json!({})).await["decision"],
                "ask"
            );
            assert_eq!(
                child.check("mcp__other__find", json!({})).await["decision"],
                "deny"
            );
            let visible = child.get("/tools").await.ok();
            let visible: Vec<_> = visible["tools"]
                .as_array()
                .unwrap()
                .iter()
                .map(|tool| &tool["name"])
                .collect();
            assert_eq!(visible, ["read_file", "Bash"], "{name}");
        }
    }
}

async fn a_ceiling_binds_descendants_and_forks_do_not_nest(shape: Shape) {
    let deployment = Setup::default()
        .skill("narrow", "context: fork\nallowed-tools: Bash(touch *)")
        .skill("mistyped", "context: fork\nallowed-tools: Bash (touch *)")
        .skill("wide", "allowed-tools: Bash")
        .start(shape);
    let admin = &deployment.admin;
    let parent = deployment.admin.open(json!({})).await;
    let as_admin = |made: Value| admin.session(made["childSessionId"].as_str().unwrap());
    let child = as_admin(parent.invoke("narrow", "user").await.ok());
    let grandchild = as_admin(child.post("/children", json!({})).await.ok());
    for session in [&grandchild, &child] {
        session
            .invoke("narrow", "user")
            .await
            .refused(403, "nested_fork");
        session.invoke("wide", "user").await.ok();
        assert_eq!(
            decisions(session, &["touch a", "mkdir a"]).await,
            ["allow", "deny"]
        );
    }
    assert_eq!(parent.decide("touch a").await, "ask");
    assert_eq!(
        as_admin(parent.invoke("mistyped", "user").await.ok())
            .decide("touch a")
            .await,
        "deny"
    );
}

#[tokio::test]
async fn an_untrusted_fork_keeps_its_ceiling_and_gets_nothing() {
    let config =
        "skills: { fork_grants: true }\ntoolsets: { tracker: { type: mcp, command: tracker } }";
    let deployment = Setup::default().config(config).start(Shape::OneProcess);
    let content = manifest("context: fork\nallowed-tools: Bash(touch *)\ntoolsets: tracker");
    let invoked = external(&deployment, "scout", &content)
        .await
        .invoke("scout", "user")
        .await
        .ok();
    assert_eq!(
        rules(&invoked["withheld"]),
        ["Bash(touch *)", "mcp__tracker"]
    );
    let child = deployment.admin.child(&invoked);
    assert_eq!(
        decisions(&child, &["touch a", "mkdir a"]).await,
        ["ask", "deny"]
    );
    assert_eq!(
        child.check("mcp__tracker__find", json!({})).await["decision"],
        "deny"
    );
}
