//! A save that stops half way, for as long as it likes.

use std::fs;

use serde_json::json;
use skillgate_e2e::{Setup, Shape, in_both_shapes};

use super::{REFUSED, RELOADED, logged, replace, token};
use crate::skill_sources::{listed, manifest};

in_both_shapes!(a_cut_file_allows_nothing_more_and_an_end_line_confirms_it);

const ALLOWS: &str = "permissions:\n  allow:\n    - Bash(git *)\n";

async fn a_cut_file_allows_nothing_more_and_an_end_line_confirms_it(shape: Shape) {
    let whole = format!("{ALLOWS}  deny:\n    - Bash(git gc *)\n    - Bash(git push *)\n");
    let gate = Setup::default().config(&whole).start(shape);
    let session = gate.admin.open(json!({})).await;
    // Twice, for both policy replicas.
    let decides = async |command: &str, expected: &str| {
        for _ in 0..2 {
            assert_eq!(session.decide(command).await, expected, "{command}");
        }
    };
    let save = |text: &str| gate.setup.write("skillgate.yaml", text);
    for next in [
        "(git *)",
        "  deny:",
        "    - Bash(git gc",
        "    - Bash(git push",
    ] {
        let cut = whole.split_once(next).unwrap().0;
        logged(&gate, REFUSED, || save(cut)).await;
        decides("git push", "deny").await;
        decides("make", "ask").await;
    }
    let edited = ALLOWS.replace("git *", "git push *");
    let as_git_saves = || {
        fs::remove_file(gate.setup.path("skillgate.yaml")).unwrap();
        save(&edited);
    };
    logged(&gate, REFUSED, as_git_saves).await;
    decides("git push", "deny").await;
    let output = gate.gateway.process.output();
    let advice = "under `permissions.deny`; if it is whole, end it with the line `...`";
    assert!(output.contains(advice), "{output}");

    logged(&gate, RELOADED, || save(&format!("{ALLOWS}...\n"))).await;
    decides("git push", "allow").await;

    // Now not even a rule that is new can be lost.
    let wider = format!("{ALLOWS}    - Bash(make *)\n");
    logged(&gate, REFUSED, || save(&wider)).await;
    decides("make deploy", "ask").await;
    let finished = format!("{wider}  deny: [Bash(make deploy)]\n...\n");
    logged(&gate, RELOADED, || save(&finished)).await;
    decides("make deploy", "deny").await;
    decides("make", "allow").await;
}

#[tokio::test]
async fn a_file_that_is_renamed_or_linked_into_place_is_whole() {
    let strict = format!("{ALLOWS}  deny:\n    - Bash(git push *)\n");
    let gate = Setup::default().config(&strict).start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    let file = gate.setup.path("skillgate.yaml");
    let rename = |text: &str| replace(&gate, "skillgate.yaml", text);
    logged(&gate, RELOADED, || rename(ALLOWS)).await;
    assert_eq!(session.decide("git push").await, "allow");

    // An earlier rename says nothing of a later save.
    logged(&gate, RELOADED, || rename(&strict)).await;
    logged(&gate, REFUSED, || fs::write(&file, ALLOWS).unwrap()).await;
    assert_eq!(session.decide("git push").await, "deny");

    gate.setup.write("next/skillgate.yaml", ALLOWS);
    let link = || {
        fs::remove_file(&file).unwrap();
        std::os::unix::fs::symlink("next/skillgate.yaml", &file).unwrap();
    };
    logged(&gate, RELOADED, link).await;
    assert_eq!(session.decide("git push").await, "allow");
}

#[tokio::test]
async fn the_last_token_and_the_last_allow_rule_go_with_no_end_line() {
    let tokens = format!(
        "tenants:\n  acme:\n    permissions:\n      allow:\n        - Bash(make)\n    \
         tokens:\n      - {}\n",
        token("ann", "user")
    );
    let both = format!("{tokens}      - {}\n", token("bob", "user"));
    let gate = Setup::default()
        .config(&format!("{both}{ALLOWS}"))
        .start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    let [ann, bob] = ["ann", "bob"].map(|name| gate.admin.with_token(Some(name)));
    logged(&gate, RELOADED, || gate.setup.write("skillgate.yaml", both)).await;
    assert_eq!(session.decide("git push").await, "ask");
    bob.get("/sessions").await.ok();
    let save = || gate.setup.write("skillgate.yaml", tokens);
    logged(&gate, RELOADED, save).await;
    bob.get("/sessions").await.refused(401, "unauthorized");
    ann.get("/sessions").await.ok();
}

#[tokio::test]
async fn a_settings_file_that_is_cut_or_missing_keeps_its_rules() {
    let whole = "/* Shared by the team. */\n{ \"permissions\": { \"deny\": [\"Bash(rm *)\"] } }";
    let gate = Setup::default()
        .config("settings: [settings.json]\npermissions: { allow: [Bash] }\n")
        .file("settings.json", whole)
        .start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    for next in ["the team", "{ \"permissions", "\"deny"] {
        let cut = whole.split_once(next).unwrap().0;
        logged(&gate, REFUSED, || gate.setup.write("settings.json", cut)).await;
        assert_eq!(session.decide("rm a").await, "deny");
    }
    let remove = || fs::remove_file(gate.setup.path("settings.json")).unwrap();
    logged(&gate, REFUSED, remove).await;
    assert_eq!(session.decide("rm a").await, "deny");
}

#[tokio::test]
async fn a_program_file_loses_lines_only_once_the_configuration_is_saved_again() {
    let config = "programs: [programs]\n\
                  permissions: { allow: ['Bash(with-env *)'], deny: ['Bash(rm *)'] }\n";
    let whole = "wrapper = 'transparent'\noperands = 'command'\n";
    let file = "programs/with-env.toml";
    let gate = Setup::default()
        .config(config)
        .file(file, whole)
        .start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    let longer = format!("{whole}version = '-V'\n");
    logged(&gate, RELOADED, || gate.setup.write(file, &longer)).await;
    logged(&gate, RELOADED, || replace(&gate, file, whole)).await;
    logged(&gate, REFUSED, || gate.setup.write(file, "")).await;
    assert_eq!(session.decide("with-env rm a").await, "deny");
    let remove = || fs::remove_file(gate.setup.path(file)).unwrap();
    logged(&gate, "save the configuration file again", remove).await;
    assert_eq!(session.decide("with-env rm a").await, "deny");

    let save = || gate.setup.write("skillgate.yaml", config);
    logged(&gate, RELOADED, save).await;
    assert_ne!(session.decide("with-env rm a").await, "deny");
}

#[tokio::test]
async fn a_skill_that_is_being_saved_loses_neither_its_limits_nor_its_name() {
    let whole = manifest("disallowed-tools: Bash(git *)");
    let file = "own/ship/SKILL.md";
    let gate = Setup::default()
        .config("skills: { folders: [own], extensions: [kit] }")
        .file(file, &whole)
        .file("kit/skills/ship/SKILL.md", manifest("allowed-tools: Bash"))
        .start(Shape::OneProcess);
    let session = gate.admin.open(json!({})).await;
    assert_eq!(listed(&session, "ship").await["level"], "user");
    for length in [0, 2, 3, 40] {
        gate.setup.write(file, whole.split_at(length).0);
        let invoked = session.invoke("ship", "user").await;
        assert_eq!(invoked.status, 404, "{length}: {}", invoked.body);
    }
    fs::remove_file(gate.setup.path(file)).unwrap();
    assert!(listed(&session, "ship").await.is_null());
    gate.setup.write(file, &whole);
    assert_eq!(listed(&session, "ship").await["level"], "user");
    fs::remove_dir_all(gate.setup.path("own/ship")).unwrap();
    assert_eq!(
        session.invoke("ship", "user").await.ok()["level"],
        "extension"
    );
}
