//! An edit of the configuration leaves a record.

use skillgate_e2e::in_both_shapes;

use super::*;

in_both_shapes!(an_edit_of_the_configuration_is_recorded);

async fn an_edit_of_the_configuration_is_recorded(shape: Shape) {
    let file = |shadow| {
        format!("policies:\n  - name: trial\n    permissions:\n      deny: [Bash(make)]\n{shadow}")
    };
    let mut skillgate = Setup::default()
        .config(&file("    shadow: true\n"))
        .start(shape);
    let session = session_in(&skillgate.admin, "").await;
    assert_eq!(session.decide("make").await, "ask");
    skillgate.setup.write("skillgate.yaml", file(""));
    let edits = async |admin: &Client| records(admin, "kind=rules").await;
    eventually("the edit is recorded", || async {
        !edits(&skillgate.admin).await.is_empty()
    })
    .await;
    let record = &edits(&skillgate.admin).await[0];
    assert_eq!(record["event"], "configuration_changed");
    assert!(
        record["reason"]
            .as_str()
            .unwrap()
            .ends_with("policy trial: it is enforced, and was in shadow")
    );

    if shape == Shape::OneProcess {
        skillgate.gateway.process.kill();
        skillgate
            .setup
            .write("skillgate.yaml", "allow_reads: false");
        skillgate.gateway.restart();
        let admin = Client::new(&skillgate.gateway.url, Some(skillgate_e2e::ADMIN_TOKEN));
        eventually("so is one made while it was down", || async {
            edits(&admin).await.len() == 2
        })
        .await;
    }
}

#[tokio::test]
async fn each_edit_of_a_token_is_recorded_with_what_it_gives() {
    let as_user = config("", "");
    let as_admin = as_user.replace(r#""bob","role":"user""#, r#""bob","role":"admin""#);
    let skillgate = start("", Shape::Split);
    for (done, file) in [&as_admin, &as_user, &as_admin].into_iter().enumerate() {
        skillgate.setup.write("skillgate.yaml", file);
        eventually("the edit is recorded", || async {
            let edits = records(&skillgate.admin, "kind=rules&text=bob as admin in on-call").await;
            edits.len() > done
        })
        .await;
    }
}
