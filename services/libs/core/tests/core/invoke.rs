//! Invoking a skill.

use crate::*;

const TRUSTING: &str = "skills: { trust_external: true }";

async fn open(core: &Core, keys: &str) -> String {
    let content = format!("---\nname: make\ndescription: Makes files.\n{keys}\n---\n").into_bytes();
    let project = Project {
        files: vec![ManifestFile {
            path: ".qwen/skills/make/SKILL.md".to_owned(),
            content,
        }],
        refused: Vec::new(),
    };
    let workspace = Workspace {
        root: "/ws".to_owned(),
        ..Workspace::default()
    };
    let opened = core
        .open_session(
            &party(Role::User),
            (workspace, project),
            Sharing::Own,
            Default::default(),
        )
        .await;
    opened.unwrap().session.unwrap().id
}

async fn decide(core: &Core, id: &str, command: &str) -> Decision {
    core.check(
        &party(Role::Agent),
        id,
        new_call("Bash", &json!({ "command": command })),
    )
    .await
    .unwrap()
    .decision()
}

#[tokio::test]
async fn a_skill_grants_its_tools_to_its_own_session_only() {
    let core = core(TRUSTING);
    let id = open(&core, "allowed-tools: Bash(touch *)").await;
    let other = open(&core, "allowed-tools: Bash(touch *)").await;
    assert_eq!(decide(&core, &id, "touch a").await, Decision::Ask);
    core.invoke(&party(Role::User), &id, "make", Invoker::User, false)
        .await
        .unwrap();
    assert_eq!(decide(&core, &id, "touch a").await, Decision::Allow);
    assert_eq!(decide(&core, &id, "touch a; mkdir b").await, Decision::Ask);
    assert_eq!(decide(&core, &other, "touch a").await, Decision::Ask);
}

#[tokio::test]
async fn an_untrusted_skill_grants_nothing() {
    let core = core("{}");
    let id = open(&core, "allowed-tools: Bash(touch *)").await;
    let invoked = core
        .invoke(&party(Role::User), &id, "make", Invoker::User, false)
        .await
        .unwrap();
    assert_eq!(invoked.withheld[0].rule, "Bash(touch *)");
    assert_eq!(decide(&core, &id, "touch a").await, Decision::Ask);
}

#[tokio::test]
async fn a_models_choice_needs_approval_and_never_passes_a_deny() {
    let agent = party(Role::Agent);
    for (rules, unapproved, approved) in [
        ("{}", ErrorCode::ApprovalRequired, None),
        (
            "{ deny: [Skill(make)] }",
            ErrorCode::DeniedByPolicy,
            Some(ErrorCode::DeniedByPolicy),
        ),
    ] {
        let core = core(&format!("{TRUSTING}\npermissions: {rules}"));
        let id = open(&core, "allowed-tools: Bash(touch *)").await;
        let refusal = async |is_approved| {
            core.invoke(&agent, &id, "make", Invoker::Model, is_approved)
                .await
                .err()
                .map(|fault| fault.code)
        };
        assert_eq!(refusal(false).await, Some(unapproved));
        assert_eq!(refusal(true).await, approved);
    }
}

#[tokio::test]
async fn a_user_who_relays_the_choice_passes_a_mode_but_not_a_deny_rule() {
    for mode in ["plan", "dont-ask"] {
        for (deny, is_refused) in [("", false), ("Skill(make)", true)] {
            let core = core(&format!(
                "{TRUSTING}\napproval_mode: {mode}\npermissions: {{ deny: [{deny}] }}"
            ));
            let id = open(&core, "allowed-tools: Bash(touch *)").await;
            let invoked = core
                .invoke(&party(Role::User), &id, "make", Invoker::Model, false)
                .await;
            assert_eq!(invoked.is_err(), is_refused, "{mode} {deny}");
        }
    }
}

#[tokio::test]
async fn a_forks_list_is_a_ceiling_on_its_child() {
    let core = core(&format!(
        "{TRUSTING}\npermissions: {{ allow: ['Bash(mkdir *)'] }}"
    ));
    let id = open(&core, "context: fork\nallowed-tools: Bash(touch *)").await;
    let child = core
        .invoke(&party(Role::User), &id, "make", Invoker::User, false)
        .await
        .unwrap()
        .child_session_id;
    assert_eq!(decide(&core, &child, "touch a").await, Decision::Ask);
    assert_eq!(decide(&core, &child, "mkdir a").await, Decision::Deny);
    assert_eq!(decide(&core, &id, "mkdir a").await, Decision::Allow);
}
