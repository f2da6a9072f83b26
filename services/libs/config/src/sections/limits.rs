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
    /// Sessions that have a workspace of their own.
    pub checkouts: Option<usize>,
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
    /// A tenant's limits, by their keys in the file.
    pub fn from_pairs<'k>(pairs: impl Iterator<Item = (&'k str, u64)>) -> Result<Self, String> {
        let mut limits = Self::default();
        let mut known = Vec::from(limits.by_key());
        known.retain(|(key, _)| *key != "gateway_in_flight");
        for (name, value) in pairs {
            let Some((_, limit)) = known.iter_mut().find(|(key, _)| *key == name) else {
                let keys = Vec::from_iter(known.iter().map(|(key, _)| *key)).join("`, `");
                return Err(format!("`{name:.60}` is no limit; a tenant has `{keys}`"));
            };
            if !(1..=MAX_LIMIT).contains(&value) {
                return Err(format!("the limit `{name}` must be from 1 to {MAX_LIMIT}"));
            }
            **limit = usize::try_from(value).ok();
        }
        Ok(limits)
    }

    fn over(mut self, mut others: Self) -> Self {
        for ((_, own), (_, other)) in self.by_key().into_iter().zip(others.by_key()) {
            *own = own.or(*other);
        }
        self
    }

    fn by_key(&mut self) -> [(&'static str, &mut Option<usize>); 12] {
        [
            ("requests_per_second", &mut self.requests_per_second),
            ("burst", &mut self.burst),
            ("in_flight", &mut self.in_flight),
            ("streams", &mut self.streams),
            ("processes", &mut self.processes),
            ("sessions", &mut self.sessions),
            ("checkouts", &mut self.checkouts),
            ("grants", &mut self.grants),
            ("rules", &mut self.rules),
            ("project_skills_mib", &mut self.project_skills_mib),
            ("stored_mib", &mut self.stored_mib),
            ("gateway_in_flight", &mut self.gateway_in_flight),
        ]
    }
}

impl Config {
    /// Those that the API has set, then those of the tenant's entry, then the top level's.
    pub fn limits_of(&self, tenant: &str) -> Limits {
        let mut own = self.tenant(tenant).limits;
        own.gateway_in_flight = None;
        let configured = own.over(self.limits);
        let registered = self.registry.tenants.get(tenant);
        registered.map_or(configured, |it| it.limits.over(configured))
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
