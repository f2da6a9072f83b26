//! One run of `confirm.lua`, for one or more views.

use std::sync::LazyLock;

use redis::{Script, ScriptInvocation, Value};
use skillgate_store::{Keys, Redis, Result, StoreError};
use skillgate_wire::clock::millis;
use uuid::Uuid;

use super::corrupt;
use crate::store::{Change, Confirmation, Newer, Retention, Seen, Stamp, Stamped};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("renew.lua"),
        include_str!("append.lua"),
        include_str!("confirm.lua")
    ))
});

pub struct Views {
    script: ScriptInvocation<'static>,
    /// The tenant of the last view added.
    tenant: Option<(String, Keys)>,
}

impl Views {
    pub fn new(retention: &Retention) -> Self {
        let mut script = SCRIPT.arg(millis(retention.session.at_least()));
        script
            .arg(millis(retention.session.renewed()))
            .arg(millis(retention.log_age.at_least()))
            .arg(millis(retention.log_age.renewed()))
            .arg(retention.log_entries);
        Self {
            script,
            tenant: None,
        }
    }

    pub fn add(&mut self, tenant: &str, seen: &Seen<'_>, records: &[Vec<u8>]) {
        self.tenant.take_if(|(last, _)| last != tenant);
        let is_another = self.tenant.is_none();
        let (_, keys) = self
            .tenant
            .get_or_insert_with(|| (tenant.to_owned(), Keys::of(tenant)));
        if is_another {
            self.script.key(keys.decisions()).key(keys.tenant());
        }
        // Packed into one argument, since each costs Redis an allocation and a hash.
        let head = [
            &[u8::from(is_another), u8::from(seen.renew)][..],
            &(seen.valid_until.unwrap_or(0) as f64).to_be_bytes(),
            &(seen.sessions.len() as u32).to_be_bytes(),
            &(records.len() as u32).to_be_bytes(),
            seen.tenant.as_bytes(),
        ];
        self.script.arg(head.concat());
        for (id, stamp) in &seen.sessions {
            self.script.key(keys.session(id)).arg(stamp.as_bytes());
        }
        self.script.arg(records);
    }

    /// One confirmation per view, in order.
    pub async fn confirm(&self, redis: &Redis) -> Result<Vec<Confirmation>> {
        let mut reply = redis.run::<Vec<Value>>(&self.script).await?.into_iter();
        let now = redis::from_redis_value(reply.next().unwrap_or(Value::Nil)).map_err(corrupt)?;
        reply
            .map(|view| {
                Ok(Confirmation {
                    now,
                    newer: read_newer(view)?,
                })
            })
            .collect()
    }
}

pub fn unconfirmed() -> StoreError {
    corrupt("no confirmation for a view")
}

fn read_newer(view: Value) -> Result<Option<Newer>> {
    let mut changes = match view {
        Value::Nil => return Ok(None),
        Value::Array(changes) => changes.into_iter().map(read_change),
        _ => return Err(corrupt("a confirmation that is no list")),
    };
    let tenant = changes
        .next()
        .ok_or_else(|| corrupt("a confirmation without the tenant"))??;
    Ok(Some(Newer {
        tenant,
        sessions: changes.collect::<Result<_, _>>()?,
    }))
}

fn read_change(value: Value) -> Result<Change> {
    Ok(match value {
        Value::Int(1) => Change::Same,
        Value::Int(_) => Change::Gone,
        value => {
            let (stamp, body): (Vec<u8>, Vec<u8>) =
                redis::from_redis_value(value).map_err(corrupt)?;
            Change::To(Stamped {
                stamp: Stamp(Uuid::from_slice(&stamp).map_err(corrupt)?),
                body: body.into(),
            })
        }
    })
}
