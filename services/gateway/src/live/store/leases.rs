//! Which gateway runs a session's processes, and what it has under way there.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

use super::{GatewayStore, SessionKey, Stored};

/// One gateway's one unbroken hold on a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// Random, and never used again.
    pub id: String,
    /// Where other gateways reach it.
    pub url: String,
}

impl Holder {
    pub fn at(url: &str) -> Self {
        Self {
            id: Uuid::new_v4().to_string(),
            url: url.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// `None` if it has lapsed, or there never was one.
    pub holder: Option<Holder>,
    pub left: Duration,
    /// What has begun and not ended, by id, each with the text that it began with. It outlasts its
    /// holder.
    pub work: BTreeMap<String, String>,
}

/// Each method is atomic. A lease that has lapsed never comes back.
#[async_trait]
pub trait LeaseStore: GatewayStore {
    async fn lease(&self, session: &SessionKey) -> Stored<Lease>;
    /// Gives the lease to `holder` if nobody has it and no work is left. Returns it as it then is.
    async fn claim(&self, session: &SessionKey, holder: &Holder, term: Duration) -> Stored<Lease>;
    /// Whether that holder still has it. If so, it has it for `term` from now.
    async fn renew(&self, session: &SessionKey, holder_id: &str, term: Duration) -> Stored<bool>;
    /// Leaves that holder `most` at most, unless it renews. Zero releases the lease.
    async fn shorten(&self, session: &SessionKey, holder_id: &str, most: Duration) -> Stored<()>;
    /// Whether that holder has the lease. If so, the work is noted.
    async fn begin_work(
        &self,
        session: &SessionKey,
        holder_id: &str,
        id: &str,
        text: &str,
    ) -> Stored<bool>;
    /// Whether this call ended it. Only then is `event` appended to the session's ring, so clients
    /// see one end.
    async fn end_work(&self, session: &SessionKey, id: &str, event: Option<&str>) -> Stored<bool>;
}
