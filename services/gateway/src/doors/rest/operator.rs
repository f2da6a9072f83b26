//! The operator's routes: tenants, and their usage.

use std::{
    collections::BTreeMap,
    time::{Duration, UNIX_EPOCH},
};

use skillgate_wire::{
    DEFAULT_TENANT, ErrorCode,
    clock::{DAY_MILLIS, millis, now_millis},
};

use super::*;

const DEFAULT_DAYS: u32 = 30;

/// List the tenants.
///
/// This and the other routes on tenants are for the admin of the tenant `default`.
#[utoipa::path(get, path = "/tenants", tag = "operator",
    responses((status = 200, description = "By name", body = TenantListing)))]
pub async fn list_tenants(State(app): Shared, who: Authenticated) -> Result<Json<TenantListing>> {
    let tenants = all_tenants(&app, &who).await?;
    Ok(Json(TenantListing { tenants }))
}

/// Read one tenant.
#[utoipa::path(get, path = "/tenants/{name}", tag = "operator",
    responses((status = 200, description = "The tenant", body = Tenant)))]
pub async fn get_tenant(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<Json<Tenant>> {
    Ok(Json(find_tenant(&app, &who, &name).await?))
}

/// Create a tenant, or change its settings.
///
/// A setting that the body leaves out stays as it is.
#[utoipa::path(put, path = "/tenants/{name}", tag = "operator", request_body = TenantSettings,
    responses((status = 200, description = "The tenant", body = Tenant)))]
pub async fn put_tenant(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
    Body(given): Body<serde_json::Map<String, serde_json::Value>>,
) -> Result<Json<Tenant>> {
    let [keeps_standing, keeps_limits, keeps_sources, keeps_tokens] =
        ["suspended", "limits", "sources", "tokens"].map(|key| !given.contains_key(key));
    let settings: TenantSettings =
        serde_json::from_value(given.into()).map_err(|it| Error::invalid(it.to_string()))?;
    let request = proto::PutTenantRequest {
        caller: who.caller(),
        tenant: Some(settings.for_tenant(name.clone())),
        keeps_standing,
        keeps_limits,
        keeps_sources,
        keeps_tokens,
    };
    let tenant = app.tenants.put(&who, request).await?;
    let configured = app.core.config().tenants.contains_key(&name);
    Ok(Json(Tenant::new(name, configured, Some(tenant))))
}

/// Delete a tenant, with its processes, its stored data, its archived records and its files.
#[utoipa::path(delete, path = "/tenants/{name}", tag = "operator",
    responses((status = 204, description = "Nothing of it is left")))]
pub async fn delete_tenant(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    app.tenants.delete(&who, name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read what tenants have used, by day.
///
/// An admin reads their own tenant's, and the admin of the tenant `default` all.
#[utoipa::path(get, path = "/usage", tag = "operator", params(UsageFilter),
    responses((status = 200, description = "The usage", body = UsageListing)))]
pub async fn list_usage(
    State(app): Shared,
    who: Authenticated,
    Query(filter): Query<UsageFilter>,
) -> Result<Json<UsageListing>> {
    let last_day = day("until", &filter.until)?.unwrap_or_else(|| day_of(now_millis()));
    let first_day = day("since", &filter.since)?.unwrap_or(last_day.saturating_sub(DEFAULT_DAYS));
    if first_day > last_day {
        return Err(Error::invalid("`since` is later than `until`"));
    }
    // A mistyped name must not look like a tenant that used nothing.
    if who.is_operator() && !filter.tenant.is_empty() {
        find_tenant(&app, &who, &filter.tenant).await?;
    }
    let request = Request::new(proto::ListUsageRequest {
        caller: who.caller(),
        tenant: filter.tenant,
        first_day,
        last_day,
    });
    let found = app.core.policy()?.operator.list_usage(request).await?;
    let row = |it: proto::DailyUsage| {
        let usage = it.usage.unwrap_or_default();
        let start = UNIX_EPOCH + Duration::from_millis(u64::from(it.day) * DAY_MILLIS);
        DailyUsage {
            tenant: it.tenant,
            day: format!("{:.10}", humantime::format_rfc3339(start).to_string()),
            turns: usage.turns,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            checks: usage.checks,
            process_seconds: usage.process_millis as f64 / 1000.0,
        }
    };
    Ok(Json(UsageListing {
        usage: found.into_inner().days.into_iter().map(row).collect(),
    }))
}

async fn find_tenant(app: &App, who: &Authenticated, name: &str) -> Result<Tenant> {
    let found = all_tenants(app, who)
        .await?
        .into_iter()
        .find(|it| it.name == name);
    let missing = || {
        Fault::new(
            ErrorCode::TenantNotFound,
            format!("no tenant `{name:.256}`"),
        )
    };
    Ok(found.ok_or_else(missing)?)
}

async fn all_tenants(app: &App, who: &Authenticated) -> Result<Vec<Tenant>> {
    let request = Request::new(proto::ListTenantsRequest {
        caller: who.caller(),
        known_revision: None,
        with_seen: true,
    });
    let found = app
        .core
        .policy()?
        .operator
        .list_tenants(request)
        .await?
        .into_inner();
    let config = app.core.config();
    let names = config
        .tenants
        .keys()
        .cloned()
        .chain(found.seen)
        .chain([DEFAULT_TENANT.to_owned()]);
    let mut all: BTreeMap<_, _> = names.map(|name| (name, None)).collect();
    all.extend(
        found
            .tenants
            .into_iter()
            .map(|it| (it.name.clone(), Some(it))),
    );
    let tenant = |(name, registered): (String, _)| {
        let configured = name == DEFAULT_TENANT || config.tenants.contains_key(&name);
        Tenant::new(name, configured, registered)
    };
    Ok(all.into_iter().map(tenant).collect())
}

fn day(name: &str, text: &str) -> Result<Option<u32>> {
    if text.is_empty() {
        return Ok(None);
    }
    let start = humantime::parse_rfc3339(&format!("{}T00:00:00Z", text.trim())).ok();
    let since_epoch = start.and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    let invalid = || Error::invalid(format!("`{name}` must be a day such as 2026-01-31"));
    Ok(Some(day_of(millis(since_epoch.ok_or_else(invalid)?))))
}

fn day_of(millis: u64) -> u32 {
    u32::try_from(millis / DAY_MILLIS).unwrap_or(u32::MAX)
}
