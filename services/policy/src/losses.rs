//! Tenants whose stored rules Redis has lost: refusing their checks, and accepting the loss.

use std::{collections::BTreeSet, sync::Arc};

use skillgate_telemetry::metrics;
use skillgate_wire::{Fault, Principal, Result};

use crate::{Policy, state::State};

const REFUSAL: &str = "the store has lost this tenant's rules, or gone back to older ones, so its \
    calls are refused until an operator restores the store or runs `skillgate accept-loss`";

impl State {
    /// Fails if the store holds an older version of the tenant than it once did.
    pub(crate) async fn refuse_if_lost(&self, tenant: &str) -> Result<()> {
        if !self.has_lost(tenant).await? {
            return Ok(());
        }
        self.witness
            .iter()
            .for_each(|witness| witness.suspect(tenant));
        Err(Fault::unavailable(REFUSAL))
    }

    async fn has_lost(&self, tenant: &str) -> Result<bool> {
        // In this order, or a change in between would look like a loss.
        let newest = self.newest_version(tenant);
        Ok(self.load_tenant(tenant).await?.stored_version() < newest
            && !self.live.get().is_deleted(tenant))
    }

    /// Keeps the replicas in step, and tells the operator of each loss even if no call comes.
    pub(crate) async fn watch_for_losses(self: Arc<Self>) {
        let Some(witness) = &self.witness else { return };
        let mut lost = BTreeSet::new();
        loop {
            // A failure is logged where it happens, and the next round tries again.
            if witness.exchange().await.is_ok() {
                for tenant in &witness.take_suspects() | &lost {
                    match self.has_lost(&tenant).await {
                        Ok(true) if lost.insert(tenant.clone()) => {
                            tracing::error!(%tenant, "{REFUSAL}")
                        }
                        Ok(false) if lost.remove(&tenant) => {
                            tracing::info!(%tenant, "the tenant's calls are answered again")
                        }
                        Ok(_) => {}
                        Err(_) => witness.suspect(&tenant),
                    }
                }
                metrics::tenants_with_lost_rules(lost.len());
            }
            witness.rest().await;
        }
    }
}

impl Policy {
    /// The tenants whose checks are refused, as far as the running replicas have told Redis.
    pub async fn tenants_with_lost_rules(&self) -> Result<Vec<String>> {
        let Some(witness) = &self.state.witness else {
            return Ok(Vec::new());
        };
        witness.exchange().await?;
        let mut lost = Vec::new();
        for tenant in witness.tenants() {
            if self.state.has_lost(&tenant).await? {
                lost.push(tenant);
            }
        }
        Ok(lost)
    }

    /// Makes what is stored for the tenant now its newest version, so that checks resume on it.
    pub async fn accept_loss(&self, tenant: &str) -> Result<()> {
        let who = Principal::operator_of(tenant);
        let accepting = self.state.update_tenant(&who, |stored| {
            stored.version = Some(self.state.newest_version(tenant) + 1);
            Ok(())
        });
        accepting.await
    }
}
