//! Gets the answer to one event, from the services in this process or from a gateway.

use std::{path::Path, time::Duration};

use serde_json::{Map, Value};
use skillgate_agents::{
    Agent,
    hooks::{Answer, Event, MEMBER, Payload, common},
};
use skillgate_api::{Client, ClientError};
use skillgate_core::hooks::respond;
use skillgate_engine::Entry;
use skillgate_store::Backend;
use skillgate_wire::Door;

use super::{deadline, disk::Disk};
use crate::{commands::Result, local};

pub enum Judge {
    /// A store, and rules beside those of the files.
    Local(Backend, Vec<Entry>),
    Gateway(Client),
}

pub struct Request<'a> {
    pub agent: &'static Agent,
    /// The folder in which the agent started, if that is not the event's.
    pub root: Option<&'a Path>,
    pub event: Map<String, Value>,
    /// Asks only what the answer would be.
    pub explain: bool,
    /// How long it may wait for a policy's approvers.
    pub wait_seconds: u32,
}

/// A request, with what it is sure to need from the disk.
pub struct Inspected {
    agent: &'static Agent,
    members: Map<String, Value>,
    event: Event,
    payload: Payload,
    disk: Disk,
}

impl Request<'_> {
    pub fn inspect(self, is_local: bool) -> Result<Inspected> {
        let (agent, mut members) = (self.agent, self.event);
        members.remove(MEMBER);
        let body = serde_json::to_vec(&members)?;
        let event = common::kind(&members);
        let payload = match common::decode(&body) {
            // The gateway says what is wrong with an event that cannot be decoded.
            Err(_) if !is_local => Default::default(),
            decoded => decoded?,
        };
        let mut disk = Disk::inspect(agent, self.root, event, &payload, is_local)?;
        disk.local.explain = self.explain;
        disk.local.wait_seconds = self.wait_seconds;
        Ok(Inspected {
            agent,
            members,
            event,
            payload,
            disk,
        })
    }
}

impl Judge {
    /// The answer, in the common form.
    pub async fn answer(&self, request: Request<'_>) -> Result<Value> {
        self.answer_inspected(request.inspect(matches!(self, Self::Local(..)))?)
            .await
    }

    pub async fn answer_inspected(&self, request: Inspected) -> Result<Value> {
        let Inspected {
            agent,
            mut members,
            event,
            mut payload,
            mut disk,
        } = request;
        let explain = disk.local.explain;
        let client = match self {
            Self::Gateway(client) => client,
            Self::Local(backend, rules) => {
                let mut config = disk.files.config()?;
                config.rules.clone_from(rules);
                let core = local::core(config, backend, None, String::new())?;
                let who = local::person(Door::Hooks)?;
                payload.cwd.clone_from(&disk.cwd);
                for _ in 0..disk.rounds() {
                    payload.skillgate = Some(disk.local.clone());
                    match respond(&core, &(), &who, agent, event, payload.clone()).await? {
                        Answer::Incomplete(missing) => disk.read(missing)?,
                        answer => return Ok(common::encode(event, answer)),
                    }
                }
                return Err("the rules kept changing while the disk was read; try again".into());
            }
        };
        common::redact(&mut members, &disk.cwd);
        disk.local.gateway_url = client.gateway();
        deadline::allow(deadline::TOKEN);
        client.credential().await?;
        deadline::allow(deadline::GATEWAY);
        let wait = Duration::from_secs(disk.local.wait_seconds.into());
        for _ in 0..disk.rounds() {
            let mut client = client.clone();
            if disk.local.is_waiting {
                client = client.waiting(wait);
                deadline::allow((wait + deadline::GATEWAY.0, "; the call waited for approval"));
            }
            members.insert(MEMBER.to_owned(), serde_json::to_value(&disk.local)?);
            let answer = client.hook(agent.name, &members).await?;
            match answer.get(MEMBER) {
                Some(missing) => disk.read(serde_json::from_value(missing.clone())?)?,
                None if explain || common::is_answer(&answer) => return Ok(answer),
                None => break,
            }
        }
        let (gateway, status) = (client.gateway(), reqwest::StatusCode::OK);
        Err(ClientError::Foreign { gateway, status }.into())
    }
}
