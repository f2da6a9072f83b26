//! One run of `confirm.lua`, for one or more views.

use std::sync::LazyLock;

use redis::{Script, ScriptInvocation, Value};
use skillgate_store::{Keys, Log, Redis, Result, StoreError, script};
use skillgate_wire::clock::millis;
use uuid::Uuid;

use super::{corrupt, log, log::Target};
use crate::store::{Change, Confirmation, Newer, Records, Retention, Seen, Stamp, Stamped};

static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| script(&[log::LUA, include_str!("confirm.lua")]));

pub struct Views {
    script: ScriptInvocation<'static>,
    log_entries: u64,
    /// The tenant of the last view added, and its main log's room.
    tenant: Option<(String, Keys, u64)>,
}

pub struct Answer {
    pub confirmation: Confirmation,
    /// The keys of the view's sessions and those kept with them, separated by spaces, if they are
    /// due to be renewed.
    pub to_renew: Option<String>,
}

impl Views {
    /// `copy` is where the records are copied to, if anywhere.
    pub fn new(retention: &Retention, copy: Option<Target>) -> Self {
        let mut script = SCRIPT.prepare_invoke();
        log::add_limits(&mut script, retention);
        log::add_target(&mut script, copy);
        script.arg(millis(retention.session.at_least()));
        Self {
            script,
            log_entries: retention.log_entries,
            tenant: None,
        }
    }

    pub fn add(&mut self, redis: &Redis, tenant: &str, seen: &Seen<'_>, records: Records<'_>) {
        self.tenant.take_if(|(last, ..)| last != tenant);
        let is_another = self.tenant.is_none();
        let (_, keys, room) = self.tenant.get_or_insert_with(|| {
            let room = redis.quotas().of(tenant).log(Log::Main, self.log_entries);
            (tenant.to_owned(), Keys::of(tenant), room)
        });
        if is_another {
            self.script
                .key(&keys.log(Log::Main))
                .key(keys.tenant())
                .key(keys.daily_usage());
        }
        // Packed into one argument, since each costs Redis an allocation and a hash.
        let head = [
            &[u8::from(is_another), u8::from(seen.renew)][..],
            &[records.are_checks, records.receipt.is_some()].map(u8::from),
            &(seen.valid_until.unwrap_or(0) as f64).to_be_bytes(),
            &(*room as f64).to_be_bytes(),
            &(seen.sessions.len() as u32).to_be_bytes(),
            &(records.bodies.len() as u32).to_be_bytes(),
            seen.tenant.as_bytes(),
        ];
        self.script.arg(head.concat());
        for (id, stamp) in &seen.sessions {
            self.script.key(keys.session(id)).arg(stamp.as_bytes());
        }
        self.script.arg(records.bodies);
        if let Some(receipt) = records.receipt {
            self.script.key(keys.receipt(&receipt.request_id));
            self.script.arg((&receipt.text, millis(receipt.lifetime)));
        }
    }

    /// One answer per view, in order.
    pub async fn confirm(&self, redis: &Redis) -> Result<Vec<Answer>> {
        let mut reply = redis.run::<Vec<Value>>(&self.script).await?.into_iter();
        let now = redis::from_redis_value(reply.next().unwrap_or(Value::Nil)).map_err(corrupt)?;
        let mut answers = Vec::with_capacity(reply.len() / 2);
        while let (Some(view), Some(to_renew)) = (reply.next(), reply.next()) {
            let (newer, earlier) = match view {
                Value::BulkString(text) => (None, Some(String::from_utf8(text).map_err(corrupt)?)),
                view => (read_newer(view)?, None),
            };
            answers.push(Answer {
                confirmation: Confirmation {
                    now,
                    newer,
                    earlier,
                },
                to_renew: redis::from_redis_value(to_renew).map_err(corrupt)?,
            });
        }
        Ok(answers)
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
