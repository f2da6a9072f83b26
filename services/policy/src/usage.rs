//! What each tenant has used, by day.

use std::collections::BTreeMap;

use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result, Role};

use crate::{Policy, limits, store::CHECKS};

/// An agent reports its own tokens, and must not overflow a counter.
const MOST_AT_ONCE: u64 = 1 << 32;
const MAX_ROWS: usize = 200_000;

impl Policy {
    pub(crate) async fn add_usage(&self, request: AddUsageRequest) -> Result<AddUsageResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::Admin, "adding usage")?;
        if !(1..=limits::NAME_BYTES).contains(&request.request_id.len()) {
            return Err(Fault::invalid("`request_id` is missing or too long"));
        }
        let mut usage = request.usage.unwrap_or_default();
        let counters = counters(&mut usage).map(|(name, count)| (name, MOST_AT_ONCE.min(*count)));
        let counts = Vec::from_iter(
            counters
                .into_iter()
                .filter(|(name, count)| *count > 0 && *name != CHECKS),
        );
        // A late report must not bring a deleted tenant back.
        if !self.config().is_deleted(who.tenant()) {
            self.store
                .add_usage(who.tenant(), &request.request_id, &counts)
                .await?;
        }
        Ok(AddUsageResponse {})
    }

    pub(crate) async fn list_usage(&self, request: ListUsageRequest) -> Result<ListUsageResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::Admin, "reading usage")?;
        self.state.admitted_tenant(&who).await?;
        let mut tenants = match request.tenant.as_str() {
            "" if who.is_operator() => self.store.tenants_with_usage().await?,
            named if named.is_empty() || named == who.tenant() => vec![who.tenant().to_owned()],
            _ => who
                .require_operator("reading another tenant's usage")
                .map(|()| vec![request.tenant])?,
        };
        tenants.sort();
        let mut days = Vec::new();
        for tenant in tenants {
            let mut by_day = BTreeMap::<_, Usage>::new();
            let wanted = request.first_day..=request.last_day;
            for counter in self
                .store
                .usage(&tenant)
                .await?
                .iter()
                .filter(|it| wanted.contains(&it.day))
            {
                let all = counters(by_day.entry(counter.day).or_default());
                if let Some((_, count)) = all.into_iter().find(|(name, _)| *name == counter.name) {
                    *count = counter.count;
                }
            }
            days.extend(by_day.into_iter().map(|(day, usage)| DailyUsage {
                tenant: tenant.clone(),
                day,
                usage: Some(usage),
            }));
            Fault::check_limit("rows of usage", days.len(), MAX_ROWS)?;
        }
        Ok(ListUsageResponse { days })
    }
}

/// Under the names that they are stored by.
fn counters(usage: &mut Usage) -> [(&'static str, &mut u64); 5] {
    [
        ("turns", &mut usage.turns),
        ("input-tokens", &mut usage.input_tokens),
        ("output-tokens", &mut usage.output_tokens),
        (CHECKS, &mut usage.checks),
        ("process-millis", &mut usage.process_millis),
    ]
}
