//! Asks the sentinels which server is master.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use redis::{Cmd, ConnectionInfo, FromRedisValue, RedisConnectionInfo, RedisResult, cmd};

use super::{node::Node, problem, topology::Topology};

/// How long the other sentinels are waited for once one has answered.
const GRACE: Duration = Duration::from_millis(250);

/// A sentinel's report on one server.
pub type Fields = HashMap<String, String>;

struct MasterReport {
    /// Each failover raises it.
    epoch: u64,
    host: String,
    port: u16,
    sentinel: Arc<Node>,
}

/// A sentinel has no databases, and refuses a password unless it has one.
pub fn node(info: ConnectionInfo) -> Arc<Node> {
    Node::new(info.set_redis_settings(RedisConnectionInfo::default()))
}

/// Trusts the highest epoch, since a partitioned sentinel still names the old master. The epoch may
/// go down only if every sentinel answers, which means that they were set up afresh.
pub async fn master(topology: &Topology, name: &str) -> RedisResult<Arc<Node>> {
    // Tasks, so that a dead connection is noticed and dropped even when it is no longer waited for.
    let spawn = |sentinel| {
        tokio::spawn(opinion(
            Arc::clone(sentinel),
            login(topology),
            name.to_owned(),
        ))
    };
    let mut answers: FuturesUnordered<_> = topology.seeds.iter().map(spawn).collect();
    let mut first = Err(problem("no sentinel is known"));
    while first.is_err()
        && let Some(answer) = answers.next().await
    {
        first = answer.map_err(problem)?;
    }
    let first = first?;
    let others: Vec<_> = answers
        .take_until(tokio::time::sleep(GRACE))
        .collect()
        .await;
    let others: Vec<MasterReport> = others.into_iter().flatten().flatten().collect();
    let have_all_answered = others.len() + 1 == topology.seeds.len();
    let newer = |best: MasterReport, other: MasterReport| {
        if other.epoch > best.epoch {
            other
        } else {
            best
        }
    };
    let newest = others.into_iter().fold(first, newer);
    let epoch = newest.epoch;
    let mut known = topology.epoch.lock();
    if epoch < *known && !have_all_answered {
        return Err(problem(format!(
            "the sentinels that answer are at epoch {epoch}, and have missed epoch {known}"
        )));
    }
    *known = epoch;
    Ok(topology.named_by(&newest.sentinel, &newest.host, newest.port))
}

/// The `AUTH` command, if there is a password.
pub fn login(topology: &Topology) -> Option<Cmd> {
    let settings = topology.target.seeds.first()?.redis_settings();
    Some(
        cmd("AUTH")
            .arg(settings.username())
            .arg(settings.password()?)
            .clone(),
    )
}

/// Runs `SENTINEL SUBJECT NAME`, and logs in first if the sentinel asks for that.
pub async fn ask<T: FromRedisValue>(
    sentinel: &Arc<Node>,
    login: Option<&Cmd>,
    subject: &str,
    name: &str,
) -> RedisResult<T> {
    let mut question = cmd("SENTINEL");
    question.arg(subject).arg(name);
    let refusal = match sentinel.ask(&question).await {
        Err(error) if error.code() == Some("NOAUTH") => error,
        outcome => return outcome,
    };
    sentinel.ask::<()>(login.ok_or(refusal)?).await?;
    sentinel.ask(&question).await
}

async fn opinion(
    sentinel: Arc<Node>,
    login: Option<Cmd>,
    name: String,
) -> RedisResult<MasterReport> {
    let fields: Fields = ask(&sentinel, login.as_ref(), "MASTER", &name).await?;
    let epoch = fields
        .get("config-epoch")
        .and_then(|epoch| epoch.parse().ok())
        .unwrap_or(0);
    // During a failover `fields` has the old address. Asking again gives one at least as new as
    // `epoch`.
    let (host, port) = ask(&sentinel, login.as_ref(), "GET-MASTER-ADDR-BY-NAME", &name).await?;
    Ok(MasterReport {
        epoch,
        host,
        port,
        sentinel,
    })
}
