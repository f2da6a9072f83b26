//! Lets each new agent of a session go on with the conversation. The agent keeps that in its home,
//! and the store keeps the agent's id for it.

use serde_json::{Value, json};
use skillgate_api::events::{EventData, LostConversation};
use skillgate_wire::Fault;

use super::{RpcError, agent::Agent, failure, set, text_at, truncate};
use crate::{error::to_rpc, live::store::SessionKey};

const MAX_ID_BYTES: usize = 512;
const MAX_CAUSE_BYTES: usize = 200;

impl Agent {
    /// Returns the agent's id for the session, and its answer. `params` are those of `session/new`.
    pub async fn open_conversation(
        &self,
        params: Value,
        can_load: bool,
    ) -> Result<(String, Value), RpcError> {
        let hosted = &self.hosted;
        let store = &hosted.live().requests.store;
        let key = SessionKey::new(hosted.who.tenant(), &hosted.session.instance);
        let failed = |error| to_rpc(Fault::from(error));
        let mut loss = None;
        if let Some(id) = store.conversation(&key).await.map_err(failed)? {
            match self.load(&id, params.clone(), can_load).await {
                Ok(loaded) => return Ok((id, loaded)),
                Err(cause) => loss = Some(cause),
            }
        }
        // An agent that has crashed fails here too, so the next one tries the old conversation again.
        let opened = self.connection.request("session/new", params).await?;
        let id = text_at(&opened, "/sessionId").filter(|id| id.len() <= MAX_ID_BYTES);
        let id = id.ok_or_else(|| {
            failure(
                "agent_start_failed",
                "the agent gave its session no id, or too long a one",
            )
        })?;
        if let Some(cause) = loss {
            let lost = LostConversation {
                session_id: hosted.id().to_owned(),
                message: format!("the agent does not remember the earlier turns: {cause}"),
            };
            hosted
                .publish(EventData::ConversationLost(lost), hosted.turn().as_deref())
                .await;
        }
        store.set_conversation(&key, id).await.map_err(failed)?;
        Ok((id.to_owned(), opened.clone()))
    }

    async fn load(&self, id: &str, mut params: Value, can_load: bool) -> Result<Value, String> {
        if !can_load {
            return Err("it cannot load a conversation".to_owned());
        }
        set(&mut params, "sessionId", json!(id));
        let loaded = self.connection.request("session/load", params).await;
        loaded.map_err(|error| {
            format!(
                "loading them failed ({})",
                truncate(&error.message, MAX_CAUSE_BYTES)
            )
        })
    }
}
