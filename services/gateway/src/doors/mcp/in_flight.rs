//! The running tool calls, so that `notifications/cancelled` can stop one.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rmcp::model::RequestId;
use skillgate_proto::policy::v1::Session;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::auth::Authenticated;

/// Tenant, session instance, subject and request id.
type Key = (String, String, String, RequestId);

/// Two clients of one session may use the same request id at once. A cancel then stops both calls,
/// which is safer than letting an approver run a call that its client has abandoned.
#[derive(Clone, Default)]
pub struct InFlight(Arc<Mutex<HashMap<Key, HashMap<Uuid, CancellationToken>>>>);

/// The call can be cancelled until this is dropped.
pub struct CallGuard {
    all: InFlight,
    key: Key,
    call: Uuid,
}

impl InFlight {
    pub fn register(
        &self,
        who: &Authenticated,
        session: &Session,
        id: RequestId,
        cancel: CancellationToken,
    ) -> CallGuard {
        let key = key(who, session, id);
        let call = Uuid::new_v4();
        self.0
            .lock()
            .entry(key.clone())
            .or_default()
            .insert(call, cancel);
        CallGuard {
            all: self.clone(),
            key,
            call,
        }
    }

    pub fn cancel(&self, who: &Authenticated, session: &Session, id: RequestId) {
        let calls = self.0.lock().remove(&key(who, session, id));
        calls
            .iter()
            .flat_map(HashMap::values)
            .for_each(CancellationToken::cancel);
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        let Some(calls) = all.get_mut(&self.key) else {
            return;
        };
        calls.remove(&self.call);
        if calls.is_empty() {
            all.remove(&self.key);
        }
    }
}

fn key(who: &Authenticated, session: &Session, id: RequestId) -> Key {
    (
        who.tenant().to_owned(),
        session.instance.clone(),
        who.subject().to_owned(),
        id,
    )
}
