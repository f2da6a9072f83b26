//! What a row of the matrix acts on: one session, and whatever else the row needs.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_e2e::{Client, Deployment, Reply, Setup, Shape, eventually, scripted_agent};
use skillgate_proto::{
    common::v1::{Caller, Role},
    policy::v1::{
        CreateSessionRequest, GetSessionRequest, IssueSessionTokenRequest, Workspace,
        session_service_client::SessionServiceClient,
    },
};
use tokio::{sync::OnceCell, task::JoinSet};
use tonic::{Request, transport::Channel};

use super::access::Party;
use crate::grpc::connect;

pub const SERVICE_TOKEN: &str = "service-token-of-the-tests";

const CREDENTIALS: [(Party, &str, &str, Role); 5] = [
    (Party::Agent, "acme", "ana", Role::Agent),
    (Party::User, "acme", "ana", Role::User),
    (Party::Admin, "acme", "root", Role::Admin),
    (Party::Peer, "acme", "bob", Role::User),
    (Party::Foreigner, "default", "ana", Role::Admin),
];

/// The services apart, with a credential for each party. Its token is the party's name.
pub struct Stage {
    pub skillgate: Deployment,
    pub policy: Channel,
    pub skills: Channel,
    sibling: OnceCell<(Value, String, String)>,
}

impl Stage {
    pub async fn start() -> Self {
        let tokens = |wanted: &str| {
            let own = CREDENTIALS
                .iter()
                .filter(|(_, tenant, ..)| *tenant == wanted);
            let entry = |(party, _, subject, role): &(Party, &str, &str, Role)| {
                let digest = hex::encode(Sha256::digest(format!("{party:?}")));
                json!({ "subject": subject, "role": format!("{role:?}").to_lowercase(), "sha256": digest })
            };
            own.map(entry).collect::<Vec<_>>()
        };
        let config = json!({
            "service_token": SERVICE_TOKEN,
            "enable_session_shell": true,
            "permissions": { "allow": ["Bash(make)", "Skill(review)"] },
            "sandbox": "off",
            "tenants": {
                "acme": { "workspace": "acme", "tokens": tokens("acme") },
                "default": { "tokens": tokens("default") },
            },
        });
        let setup = Setup::default()
            .file("acme/notes.txt", "")
            .config(&config.to_string());
        let skillgate = setup
            .args(&["--agent", &scripted_agent()])
            .start(Shape::Split);
        let policy = &skillgate.policies[0];
        let skills = skillgate.skills.as_ref().unwrap();
        Self {
            policy: connect(policy).await,
            skills: connect(skills).await,
            sibling: OnceCell::new(),
            skillgate,
        }
    }

    fn client(&self, party: Party) -> Client {
        self.skillgate.admin.with_token(Some(&format!("{party:?}")))
    }

    /// A new session of Ana's: the answer that opened it, its own token, and its instance.
    async fn open(&self, hosted: bool) -> (Value, String, String) {
        let settings = json!({ "external": !hosted });
        let opened = self
            .client(Party::User)
            .post("/session", settings)
            .await
            .ok();
        let caller = configured(Party::User);
        let session_id = opened["sessionId"].as_str().unwrap().to_owned();
        let mut sessions = SessionServiceClient::new(self.policy.clone());
        let get = GetSessionRequest {
            caller: caller.clone(),
            session_id: session_id.clone(),
            passive: false,
        };
        let instance = sessions
            .get_session(signed(get))
            .await
            .unwrap()
            .into_inner()
            .session
            .unwrap()
            .instance;
        let issued = sessions
            .issue_session_token(signed(IssueSessionTokenRequest { caller, session_id }))
            .await;
        (opened, issued.unwrap().into_inner().token, instance)
    }
}

fn configured(wanted: Party) -> Option<Caller> {
    let (_, tenant, subject, role) = CREDENTIALS
        .into_iter()
        .find(|(party, ..)| *party == wanted)?;
    Some(Caller {
        tenant: tenant.into(),
        subject: subject.into(),
        role: role.into(),
        ..Default::default()
    })
}

pub fn signed<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert(
        "authorization",
        format!("Bearer {SERVICE_TOKEN}").parse().unwrap(),
    );
    request
}

/// What a scene holds beside its session. Each gives a row's texts a placeholder.
#[derive(Clone, Copy)]
pub enum Given {
    /// `{grant}`, of `Bash(touch a)`, and the grants of the skill `review`.
    Grants,
    /// `{request}`, which waits for approval.
    Request,
    /// A record in the log.
    Decision,
    /// `{connection}`, an ACP connection of Ana's as a user.
    Connection,
    /// The tenant's rule `Bash({name})`, its skill `{name}` and its approved `{digest}`.
    TenantData,
    /// A session of Ana's as a user, with the key `{name}`.
    Keyed,
    /// `{decision}`, the record of a call that Ana's Codex could not ask about. `{id}` is then its session.
    Refusal,
    /// An agent that has had a turn, its `{lease}`, and the URL of the lease's `{holder}`.
    Lease,
}

pub struct Scene<'a> {
    pub stage: &'a Stage,
    values: BTreeMap<&'static str, String>,
    /// The token and the instance of the session, and of its sibling.
    confined: [(String, String); 2],
    waiting: JoinSet<Reply>,
}

impl<'a> Scene<'a> {
    pub async fn set(stage: &'a Stage, hosted: bool, given: Option<Given>) -> Self {
        let (_, sibling_token, sibling) = stage
            .sibling
            .get_or_init(|| stage.open(false))
            .await
            .clone();
        let (opened, token, instance) = stage.open(hosted).await;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let values = [
            ("id", text(&opened["sessionId"])),
            ("cwd", text(&opened["workspaceCwd"]).replace('/', "%2F")),
            ("name", format!("s{instance}")),
            ("digest", hex::encode(Sha256::digest(&instance))),
            ("agent", "claude-code".to_owned()),
            ("file", "main.js".to_owned()),
            ("token", token.clone()),
        ];
        let confined = [(token, instance), (sibling_token, sibling)];
        let mut scene = Self {
            stage,
            values: values.into(),
            confined,
            waiting: JoinSet::new(),
        };
        if let Some(given) = given {
            scene.add(given).await;
        }
        scene
    }

    async fn add(&mut self, given: Given) {
        let user = self.client(Party::User);
        let admin = self.client(Party::Admin);
        let session = user.session(&self.fill("{id}"));
        let name = self.fill("{name}");
        match given {
            Given::Grants => {
                session.invoke("review", "user").await.ok();
                let added = session
                    .post("/grants", json!({ "rules": ["Bash(touch a)"] }))
                    .await
                    .ok();
                self.values.insert(
                    "grant",
                    added["grants"][0]["id"].as_str().unwrap().to_owned(),
                );
            }
            Given::Request => {
                let asker = session.clone();
                let call = json!({ "tool": "WebSearch", "wait": true });
                self.waiting
                    .spawn(async move { asker.post("/check", call).await });
                let open = async || {
                    session.get("/status").await.ok()["pendingInteractions"][0]["requestId"].clone()
                };
                eventually("the request is open", || async { open().await.is_string() }).await;
                self.values
                    .insert("request", open().await.as_str().unwrap().to_owned());
            }
            Given::Decision => assert_eq!(session.decide("make").await, "allow"),
            Given::Connection => {
                let opening = user
                    .request(reqwest::Method::POST, "/acp")
                    .json(&initialize());
                let id = Reply::to(opening).await.headers["acp-connection-id"]
                    .to_str()
                    .unwrap()
                    .to_owned();
                self.values.insert("connection", id);
            }
            Given::TenantData => {
                admin
                    .put("/rules", json!({ "deny": [format!("Bash({name})")] }))
                    .await
                    .ok();
                admin
                    .put(
                        &format!("/skills/{name}"),
                        json!({ "content": self.fill(MANIFEST) }),
                    )
                    .await
                    .ok();
                admin
                    .put(&self.fill("/skill-approvals/{digest}"), json!({}))
                    .await
                    .ok();
            }
            Given::Lease => {
                let chat = session
                    .post("/prompt", json!({ "prompt": [hello()] }))
                    .await
                    .ok();
                let mut events = session.watch(chat["lastEventId"].as_u64()).await;
                events.next("turn_complete").await;
                let redis = self.stage.skillgate.redis.as_ref().unwrap();
                let instance = &self.confined[0].1;
                let (lease, holder) = redis.query(&[
                    "HMGET",
                    &format!("sg1:{{acme}}:lease:{instance}"),
                    "holder",
                    "url",
                ]);
                self.values.extend([("lease", lease), ("holder", holder)]);
            }
            Given::Refusal => {
                let event = json!({ "hook_event_name": "PreToolUse", "session_id": name, "cwd": "/ws",
                    "tool_name": "WebSearch" });
                user.post("/hooks/codex", event).await.ok();
                let record = &user.get("/decisions?limit=1&agent=codex").await.ok()["decisions"][0];
                let text = |member: &str| record[member].as_str().unwrap().to_owned();
                self.values
                    .extend([("decision", text("decisionId")), ("id", text("sessionId"))]);
            }
            Given::Keyed => {
                let workspace = Some(Workspace {
                    root: "/ws".into(),
                    ..Default::default()
                });
                let caller = configured(Party::User);
                let request = CreateSessionRequest {
                    caller,
                    workspace,
                    key: name,
                    ..Default::default()
                };
                SessionServiceClient::new(self.stage.policy.clone())
                    .create_session(signed(request))
                    .await
                    .unwrap();
            }
        }
    }

    pub fn fill(&self, text: &str) -> String {
        self.values
            .iter()
            .fold(text.to_owned(), |text, (name, value)| {
                text.replace(&format!("{{{name}}}"), value)
            })
    }

    fn confinement(&self, party: Party) -> Option<&(String, String)> {
        [Party::Own, Party::Sibling]
            .iter()
            .zip(&self.confined)
            .find(|(it, _)| **it == party)
            .map(|(_, found)| found)
    }

    pub fn client(&self, party: Party) -> Client {
        match self.confinement(party) {
            Some((token, _)) => self.stage.skillgate.admin.with_token(Some(token)),
            None if party == Party::Nobody => self.stage.skillgate.admin.with_token(None),
            None => self.stage.client(party),
        }
    }

    /// A client id of the party's in the session, or a guess if it cannot join.
    pub async fn join(&self, party: Party) -> String {
        let loaded = self
            .client(party)
            .post(&self.fill("/session/{id}/load"), json!({}))
            .await
            .body;
        loaded["clientId"].as_str().unwrap_or("a-guess").to_owned()
    }

    /// Whoever has no service token claims to be the admin.
    pub fn caller(&self, party: Party) -> Option<Caller> {
        match self.confinement(party) {
            Some((_, instance)) => Some(Caller {
                only_instance: instance.clone(),
                ..configured(Party::Agent)?
            }),
            None => configured(party).or(configured(Party::Admin)),
        }
    }
}

pub const MANIFEST: &str =
    "---\nname: {name}\ndescription: A skill for a test.\n---\nDo the work.\n";

pub fn initialize() -> Value {
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": { "protocolVersion": 1 } })
}

pub fn hello() -> Value {
    json!({ "type": "text", "text": "SAY hello" })
}
