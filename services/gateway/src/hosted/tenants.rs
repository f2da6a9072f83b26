//! Carries out the operator's changes to tenants.

use std::{convert::Infallible, sync::Arc, time::Duration};

use skillgate_config::{Registry, Standing};
use skillgate_core::REGISTRY_INTERVAL;
use skillgate_proto::policy::v1::{
    PurgeTenantRequest, PutTenantRequest, RegisteredTenant, RetireTenantRequest,
};
use skillgate_wire::{Fault, Principal, Result};
use tokio::time::sleep;
use tonic::Request;

use super::Context;

/// Time for every service to learn of a deletion, and for the tenant's processes to end and publish
/// their last events. Anything written later would outlast the deletion.
const SETTLING: Duration = Duration::from_secs(4);

pub struct Tenants(pub Context);

impl Tenants {
    pub async fn put(
        &self,
        who: &Principal,
        request: PutTenantRequest,
    ) -> Result<RegisteredTenant> {
        // Its first token would turn authentication on, and lock the operator out.
        if !self.0.auth.credentials.are_configured() {
            return Err(Fault::invalid(
                "a gateway with no credential has no tenants; start it with --token",
            ));
        }
        let operator = &self.0.core.policy()?.operator;
        let stored = operator
            .put_tenant(Request::new(request))
            .await?
            .into_inner();
        let tenant = stored.tenant.unwrap_or_default();
        tracing::info!(
            tenant = tenant.name,
            by = who.subject(),
            standing = ?tenant.standing(),
            tokens = tenant.tokens.len(),
            "the tenant's settings are stored"
        );
        self.0.core.refresh_registry().await?;
        self.halt_unless_active(&tenant.name).await.map(|()| tenant)
    }

    /// Each step can be repeated, so a deletion that failed is finished by the next.
    pub async fn delete(self: &Arc<Self>, who: &Principal, name: String) -> Result<()> {
        let (this, caller, by) = (Arc::clone(self), who.caller(), who.subject().to_owned());
        // A task of its own, so that it finishes even if the caller leaves.
        let deleting = tokio::spawn(async move {
            let core = &this.0.core;
            let operator = &core.policy()?.operator;
            let retire = RetireTenantRequest {
                caller: caller.clone(),
                name: name.clone(),
            };
            operator.retire_tenant(Request::new(retire)).await?;
            core.refresh_registry().await?;
            this.halt_unless_active(&name).await?;
            sleep(SETTLING).await;
            core.runner.remove_tenant(&name).await?;
            let purge = PurgeTenantRequest {
                caller,
                name: name.clone(),
            };
            while !operator
                .purge_tenant(Request::new(purge.clone()))
                .await?
                .get_ref()
                .is_done
            {}
            tracing::info!(tenant = name, by, "the tenant is deleted");
            core.refresh_registry().await
        });
        deleting.await.map_err(Fault::internal)?
    }

    /// Follows the changes that were made through other gateways.
    pub async fn follow(self: &Arc<Self>) -> Infallible {
        let mut applied = Arc::<Registry>::default();
        loop {
            // A failure is logged where it happens, and the next round tries again.
            self.0.core.refresh_registry().await.ok();
            let registry = self.0.core.config().registry.clone();
            if !Arc::ptr_eq(&applied, &registry) {
                for (name, now) in &registry.tenants {
                    let before = applied.tenants.get(name).map(|it| it.standing);
                    if before.unwrap_or_default() != now.standing {
                        tokio::spawn(Arc::clone(self).apply(name.clone(), now.standing));
                    }
                }
                applied = registry;
            }
            sleep(REGISTRY_INTERVAL).await;
        }
    }

    /// This gateway may have files of the tenant on a disk of its own.
    async fn apply(self: Arc<Self>, name: String, standing: Standing) -> Result<()> {
        self.halt_unless_active(&name).await?;
        match standing {
            Standing::Deleting => self.0.core.runner.remove_tenant(&name).await,
            Standing::Active | Standing::Suspended => Ok(()),
        }
    }

    async fn halt_unless_active(&self, name: &str) -> Result<()> {
        if self.0.core.config().is_active(name) {
            return Ok(());
        }
        self.0.live.lifetimes.halt_tenant(name);
        self.0.core.runner.halt_tenant(name).await
    }
}
