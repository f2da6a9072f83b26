//! A REST client with the few helpers that most tests need.

use std::ops::Deref;

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

use crate::PATIENCE;

#[derive(Clone)]
pub struct Client {
    pub url: String,
    token: Option<String>,
    client_id: Option<String>,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if there was none.
    pub body: Value,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.expect("a reply");
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = response.text().await.expect("a body");
        let parse = || {
            serde_json::from_str(&text)
                .unwrap_or_else(|_| panic!("{status} with a body that is not JSON: {text}"))
        };
        Self {
            status,
            headers,
            body: if text.is_empty() {
                Value::Null
            } else {
                parse()
            },
        }
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(
            (200..300).contains(&self.status),
            "{} {}",
            self.status,
            self.body
        );
        self.body
    }

    /// The message of a refusal with this status and code.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        assert_eq!(
            (self.status, self.body["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.body
        );
        self.body["error"].as_str().expect("a message").to_owned()
    }
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        // Loading the system's roots takes long, and nothing here uses TLS.
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()
            .expect("an HTTP client");
        Self {
            url: url.to_owned(),
            token: token.map(str::to_owned),
            client_id: None,
            http,
        }
    }

    /// The same gateway, with another credential or none.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self {
            token: token.map(str::to_owned),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        let request = self.client_id.iter().fold(request, |request, id| {
            request.header("x-qwen-client-id", id)
        });
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    /// Opens a new session with these settings.
    pub async fn open(&self, mut settings: Value) -> Session {
        settings["sessionScope"] = json!("thread");
        self.session(
            self.post("/session", settings).await.ok()["sessionId"]
                .as_str()
                .expect("a session id"),
        )
    }

    /// Opens a session or attaches to one, and sends the client id that it issues from then on.
    pub async fn join(&self, settings: Value) -> Session {
        let opened = self.post("/session", settings).await.ok();
        self.session(opened["sessionId"].as_str().expect("a session id"))
            .as_client(opened["clientId"].as_str())
    }

    pub fn session(&self, id: &str) -> Session {
        Session {
            id: id.to_owned(),
            client: Self {
                url: format!("{}/session/{id}", self.url),
                ..self.clone()
            },
        }
    }

    /// The child that an invocation or `POST /children` made, with the child's own credential.
    pub fn child(&self, made: &Value) -> Session {
        self.with_token(made["childToken"].as_str())
            .session(made["childSessionId"].as_str().expect("a child"))
    }
}

/// A client whose paths start at `/session/ID`.
#[derive(Clone)]
pub struct Session {
    pub id: String,
    client: Client,
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Session {
    /// The same session, with another client id or none.
    pub fn as_client(&self, id: Option<&str>) -> Self {
        Self {
            id: self.id.clone(),
            client: Client {
                client_id: id.map(str::to_owned),
                ..self.client.clone()
            },
        }
    }

    pub fn client_id(&self) -> &str {
        self.client.client_id.as_deref().expect("a client id")
    }

    /// The whole answer for a call.
    pub async fn check(&self, tool: &str, input: Value) -> Value {
        self.post("/check", json!({ "tool": tool, "input": input }))
            .await
            .ok()
    }

    pub async fn try_command(&self, command: &str) -> Reply {
        self.post(
            "/check",
            json!({ "tool": "Bash", "input": { "command": command } }),
        )
        .await
    }

    /// `allow`, `ask` or `deny` for a shell command.
    pub async fn decide(&self, command: &str) -> String {
        self.try_command(command).await.ok()["decision"]
            .as_str()
            .expect("a decision")
            .to_owned()
    }

    pub async fn invoke(&self, name: &str, by: &str) -> Reply {
        self.post("/skills/invoke", json!({ "name": name, "by": by }))
            .await
    }
}
