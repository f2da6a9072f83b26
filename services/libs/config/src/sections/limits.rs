//! `limits`: how much a tenant may use. A tenant's own entry overrides the top level.

use crate::{Config, Node, Parsed};

const MAX_LIMIT: u64 = 1_000_000_000;

/// For a tenant, `None` means the top-level limit. At the top level, it means the default of the
/// service that enforces it.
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
    /// Everything that the tenant keeps in the store.
    pub stored_mib: Option<usize>,
    /// `in_flight` of all tenants together. Only the top level has it.
    pub gateway_in_flight: Option<usize>,
}

impl Limits {
    fn by_key(&mut self) -> [(&'static str, &mut Option<usize>); 11] {
        [
            ("requests_per_second", &mut self.requests_per_second),
            ("burst", &mut self.burst),
            ("in_flight", &mut self.in_flight),
            ("streams", &mut self.streams),
            ("processes", &mut self.processes),
            ("sessions", &mut self.sessions),
            ("grants", &mut self.grants),
            ("rules", &mut self.rules),
            ("project_skills_mib", &mut self.project_skills_mib),
            ("stored_mib", &mut self.stored_mib),
            ("gateway_in_flight", &mut self.gateway_in_flight),
        ]
    }
}

impl Config {
    /// The tenant's own limits, and the top level's for the rest.
    pub fn limits_of(&self, tenant: &str) -> Limits {
        let mut own = self.tenant(tenant).limits;
        own.gateway_in_flight = None;
        let mut limits = self.limits;
        for ((_, limit), (_, own)) in limits.by_key().into_iter().zip(own.by_key()) {
            *limit = own.or(*limit);
        }
        limits
    }
}

pub fn of_tenant(node: &Node) -> Parsed<Limits> {
    if let Some(total) = node.lookup("gateway_in_flight")? {
        total.report("this is for all tenants together; set it in the top-level `limits`")?;
    }
    limits(node)
}

pub fn limits(node: &Node) -> Parsed<Limits> {
    let mut limits = Limits::default();
    let fields = node.fields(&limits.by_key().map(|(key, _)| key))?;
    for (key, limit) in limits.by_key() {
        // 0 is refused, since in other tools it often means no limit.
        *limit = fields.optional(key, |node| node.number(1, MAX_LIMIT))?;
    }
    Ok(limits)
}
