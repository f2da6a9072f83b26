//! A conversation outlasts its agent's process.

use std::fs;

use serde_json::json;
use skillgate_e2e::{Chat, GitServer, OpenAiModel, Shape};

use super::{acme, hosting, restart, with_qwen_code};

#[tokio::test(flavor = "multi_thread")]
async fn it_survives_an_idle_stop_a_restart_and_a_move_or_an_event_says_so() {
    let (server, model) = (GitServer::start().await, OpenAiModel::start().await);
    let setup = hosting(&server, json!({ "hosting": { "idle_timeout": "1s" } }));
    let mut skillgate = with_qwen_code(setup, &model).start(Shape::Split);
    let mut chat = Chat::open(&acme(&skillgate), json!({})).await;
    let remembers = async |chat: &mut Chat, prompt| {
        let turn = chat.say(prompt).await;
        assert_eq!(turn.asked(), 0);
        let remembers = model.has_seen_together(["the first prompt", prompt]);
        assert_eq!(
            turn.all("conversation_lost").is_empty(),
            remembers,
            "{}",
            json!(turn.0)
        );
        remembers
    };
    assert!(remembers(&mut chat, "the first prompt").await);
    assert_eq!(
        chat.read_through("agent_exited").await.end()["reason"],
        "idle"
    );
    assert!(remembers(&mut chat, "after the idle stop").await);

    restart(&mut skillgate).await;
    let mut chat = Chat::resume(acme(&skillgate).session(&chat.id)).await;
    assert!(remembers(&mut chat, "after the restart").await);

    let (_other, admin) = skillgate.another_gateway();
    skillgate.gateway.process.kill();
    let mut chat = Chat::resume(admin.with_token(Some("acme")).session(&chat.id)).await;
    assert!(remembers(&mut chat, "after the move").await);

    chat.read_through("agent_exited").await;
    fs::remove_dir_all(skillgate.setup.path("tenants/.volumes/acme")).unwrap();
    assert!(!remembers(&mut chat, "after the loss of its home").await);
}
