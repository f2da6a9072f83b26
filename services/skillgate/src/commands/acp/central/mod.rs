//! The policy and skill contracts, carried out by a central gateway through its REST API.
//!
//! The local gateway hosts the session, and the central one sees it as external. Every request goes out under the one
//! central credential, so what the local agent's own credential may not do is refused here, before it is sent.

mod contracts;
mod decisions;
mod sessions;
mod skills;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use skillgate_config::Config;
use skillgate_gateway::Upstream;
use skillgate_proto::{common::v1::Caller, policy::v1::Session};
use skillgate_wire::{ErrorCode, Fault, PolicyApi, Principal};

use crate::remote::{Remote, RemoteError};

pub struct Central {
    remote: Arc<Remote>,
    /// The user's rules and mode, which the session opens with.
    config: Arc<Config>,
    /// The project's manifests, until the session opens.
    project_skills: Mutex<Vec<Value>>,
    /// By id. A session that was not opened from here is unknown.
    sessions: Mutex<HashMap<String, Session>>,
    /// The agents' credentials, by digest. They hold for the local gateway alone.
    tokens: Mutex<HashMap<[u8; 32], Caller>>,
}

impl Central {
    pub fn upstream(remote: Arc<Remote>, config: Arc<Config>) -> Upstream {
        let (project_skills, sessions, tokens) = Default::default();
        let central = Arc::new(Self { remote, config, project_skills, sessions, tokens });
        let probed = Arc::clone(&central);
        let ready = move || {
            let central = Arc::clone(&probed);
            futures::FutureExt::boxed(
                async move { central.send::<Value>(Method::GET, &["ready"], None).await.map(drop) },
            )
        };
        Upstream { policy: PolicyApi::new(Arc::clone(&central)), skills: central, ready: Arc::new(ready) }
    }

    fn admit(&self, caller: Option<Caller>, id: &str) -> Result<(Principal, Session), Fault> {
        let who = Principal::new(caller)?;
        let session = self.sessions.lock().get(id).cloned();
        let session = session.filter(|session| who.may_use(&session.subject, &session.instance));
        Ok((who, session.ok_or_else(|| Fault::session_not_found(id))?))
    }

    async fn post<T: DeserializeOwned>(&self, path: &[&str], body: Value) -> Result<T, Fault> {
        self.send(Method::POST, path, Some(&body)).await
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Option<&Value>) -> Result<T, Fault> {
        let answer = self.remote.send(method, path, body).await.map_err(fault)?;
        serde_json::from_value(answer).map_err(|error| {
            let message = format!("cannot read the answer of the gateway at {}: {error}", self.remote.gateway());
            Fault::new(ErrorCode::Unavailable, message)
        })
    }
}

/// REST's codes are the contracts', in lower case. Whatever else goes wrong means that there is no answer.
fn fault(error: RemoteError) -> Fault {
    if let RemoteError::Refused { error, code } = &error
        && let Some(code) = ErrorCode::from_str_name(&format!("ERROR_CODE_{}", code.to_ascii_uppercase()))
    {
        return Fault::new(code, error);
    }
    Fault::new(ErrorCode::Unavailable, error.to_string())
}
