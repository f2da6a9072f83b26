//! Several gateways on one Redis.

mod failures;
mod forwarding;
mod lease_store;
mod peer_port;

use serde_json::{Value, json};
use skillgate_e2e::{
    ADMIN_TOKEN, Chat, Client, RedisServer, Service, Session, Setup, scripted_agent,
};

/// Two processes that each run all three services, with nothing in common but the configuration and
/// Redis.
struct Pair {
    a: Service,
    b: Service,
    redis: RedisServer,
    setup: Setup,
}

impl Pair {
    fn start(setup: Setup) -> Self {
        let setup = setup.args(&["--agent", &scripted_agent(), "--enable-session-shell"]);
        let redis = RedisServer::start();
        let [a, b] = [(); 2].map(|()| setup.gateway(&["serve", "--redis", &redis.url()]));
        Self { a, b, redis, setup }
    }

    /// A new session as a client has it on A, and its turns as the same client sees them on B.
    async fn session(&self) -> (Session, Chat) {
        let on_a = admin(&self.a)
            .join(json!({ "sessionScope": "thread" }))
            .await;
        let on_b = admin(&self.b)
            .session(&on_a.id)
            .as_client(Some(on_a.client_id()));
        (on_a, Chat::follow(on_b).await)
    }

    /// The same, once A holds it, with the report of its agent there.
    async fn session_held_by_a(&self) -> (Session, Chat, Value) {
        let (on_a, mut on_b) = self.session().await;
        send(&on_a, "REPORT").await;
        let report = on_b.finish("cancel").await.report();
        (on_a, on_b, report)
    }

    fn leases(&self) -> usize {
        self.redis
            .query::<Vec<String>>(&["KEYS", "sg1:{default}:lease:*"])
            .len()
    }
}

fn admin(gateway: &Service) -> Client {
    Client::new(&gateway.url, Some(ADMIN_TOKEN))
}

fn prompt(text: &str) -> Value {
    json!({ "prompt": [{ "type": "text", "text": text }] })
}

/// Returns the prompt's id.
async fn send(session: &Session, text: &str) -> Value {
    session.post("/prompt", prompt(text)).await.ok()["promptId"].take()
}

async fn is_active(session: &Session) -> bool {
    session.get("/status").await.ok()["hasActivePrompt"]
        .as_bool()
        .unwrap()
}
