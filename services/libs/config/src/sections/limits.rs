//! `limits`: how much one tenant may use, for all at the top level and for one in its entry.

use crate::Config;
use crate::document::Node;
use crate::error::Parsed;

const MOST: u64 = 1_000_000_000;

const KEYS: [&str; 10] = [
    "requests_per_second",
    "burst",
    "in_flight",
    "streams",
    "processes",
    "sessions",
    "grants",
    "rules",
    "project_skills_mib",
    "gateway_in_flight",
];

/// `None` leaves a tenant's limit to the top level, and the top level's to the service that
/// enforces it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    pub requests_per_second: Option<usize>,
    /// How many requests may come at once after a quiet time.
    pub burst: Option<usize>,
    /// Requests that are being answered.
    pub in_flight: Option<usize>,
    /// Event streams and ACP connections.
    pub streams: Option<usize>,
    /// Agents, shell commands and toolsets together.
    pub processes: Option<usize>,
    pub sessions: Option<usize>,
    /// In one session.
    pub grants: Option<usize>,
    /// In one session, and stored for the tenant.
    pub rules: Option<usize>,
    pub project_skills_mib: Option<usize>,
    /// `in_flight` of all tenants together. Only the top level has it.
    pub gateway_in_flight: Option<usize>,
}

impl Config {
    /// The tenant's own limits, and the top level's for the rest.
    pub fn limits_of(&self, tenant: &str) -> Limits {
        let own = &self.tenant(tenant).limits;
        let all = &self.limits;
        Limits {
            requests_per_second: own.requests_per_second.or(all.requests_per_second),
            burst: own.burst.or(all.burst),
            in_flight: own.in_flight.or(all.in_flight),
            streams: own.streams.or(all.streams),
            processes: own.processes.or(all.processes),
            sessions: own.sessions.or(all.sessions),
            grants: own.grants.or(all.grants),
            rules: own.rules.or(all.rules),
            project_skills_mib: own.project_skills_mib.or(all.project_skills_mib),
            gateway_in_flight: all.gateway_in_flight,
        }
    }
}

pub(super) fn of_tenant(node: &Node) -> Parsed<Limits> {
    if let Some(total) = node.lookup("gateway_in_flight")? {
        node.mistakes.add(
            total.problem("this is for all tenants together; set it in the top-level `limits`"),
        )?;
    }
    limits(node)
}

pub(super) fn limits(node: &Node) -> Parsed<Limits> {
    let fields = node.fields(&KEYS)?;
    // Elsewhere 0 often means no limit, so it is refused.
    let count = |key| fields.optional(key, |node| node.number(1, MOST));
    Ok(Limits {
        requests_per_second: count("requests_per_second")?,
        burst: count("burst")?,
        in_flight: count("in_flight")?,
        streams: count("streams")?,
        processes: count("processes")?,
        sessions: count("sessions")?,
        grants: count("grants")?,
        rules: count("rules")?,
        project_skills_mib: count("project_skills_mib")?,
        gateway_in_flight: count("gateway_in_flight")?,
    })
}
