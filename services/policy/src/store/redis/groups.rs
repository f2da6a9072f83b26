//! Lets the checks that are ready at the same moment share one script. None waits for a timer, or
//! for Redis to answer an earlier group, so a check is still one round trip.

use std::{collections::HashMap, pin::pin, sync::Arc};

use parking_lot::Mutex;
use skillgate_store::{Redis, Result};
use skillgate_telemetry::propagation::Ids;
use skillgate_wire::let_others_catch_up;
use tokio::sync::oneshot;

use super::confirm::{Answer, Views, unconfirmed};
use crate::store::{Records, Retention, Seen};

/// Redis does nothing else while a script runs.
const CHECKS_A_GROUP: usize = 64;

type Reply = oneshot::Sender<Result<Answer>>;

pub struct Groups {
    redis: Redis,
    retention: Retention,
    /// The groups that have not been sent, oldest first, by who may join: on a cluster one tenant,
    /// and else all.
    open: Mutex<HashMap<String, Vec<Group>>>,
}

struct Group {
    views: Views,
    replies: Vec<Reply>,
}

impl Groups {
    pub fn new(redis: Redis, retention: Retention) -> Arc<Self> {
        Arc::new(Self {
            redis,
            retention,
            open: Mutex::default(),
        })
    }

    pub async fn confirm(
        self: &Arc<Self>,
        tenant: &str,
        seen: &Seen<'_>,
        records: Records<'_>,
    ) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        let circle = if self.redis.is_cluster() { tenant } else { "" };
        let is_first = self.join(circle, |group| {
            group.views.add(&self.redis, tenant, seen, records);
            group.replies.push(reply);
        });
        if is_first {
            // A task of its own, so that the others lose nothing if this caller goes away.
            let groups = Arc::clone(self);
            let circle = circle.to_owned();
            let ids = Ids::current();
            tokio::spawn(async move { ids.around(pin!(groups.send_oldest(&circle))).await });
        }
        answer.await.unwrap_or_else(|_| Err(unconfirmed()))
    }

    /// Whether that began a group.
    fn join(&self, circle: &str, enter: impl FnOnce(&mut Group)) -> bool {
        let mut open = self.open.lock();
        let newest = open.get_mut(circle).and_then(|groups| groups.last_mut());
        if let Some(group) = newest.filter(|group| group.replies.len() < CHECKS_A_GROUP) {
            enter(group);
            return false;
        }
        let mut group = Group {
            views: Views::new(&self.retention, None),
            replies: Vec::new(),
        };
        enter(&mut group);
        open.entry(circle.to_owned()).or_default().push(group);
        true
    }

    async fn send_oldest(&self, circle: &str) {
        let_others_catch_up().await;
        let Some(Group { views, replies }) = self.take_oldest(circle) else {
            return;
        };
        match views.confirm(&self.redis).await {
            Ok(answers) => replies
                .into_iter()
                .zip(answers)
                .for_each(|(reply, answer)| drop(reply.send(Ok(answer)))),
            Err(error) => replies
                .into_iter()
                .for_each(|reply| drop(reply.send(Err(error.clone())))),
        }
    }

    fn take_oldest(&self, circle: &str) -> Option<Group> {
        let mut open = self.open.lock();
        match open.get_mut(circle)? {
            groups if groups.len() > 1 => Some(groups.remove(0)),
            _ => open.remove(circle)?.pop(),
        }
    }
}
