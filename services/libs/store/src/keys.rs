//! Every key that Skillgate writes, and how long a session's keys live.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Changes only with a migration.
const FORMAT: &str = "sg1";

/// `:`, `{`, `}` and `%` are among the escaped, so no name can reach another's key or hash tag.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A tenant's logs. Every record goes to the main one. Some are also copied, under the same
/// position, to a log that checks cannot push them out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Log {
    Main,
    /// Changes of rights that people made, their votes, and the asks that they answered.
    Changes,
    /// Changes that an agent's credential made. They are apart, since it can make any number.
    AgentChanges,
}

impl Log {
    pub const ALL: [Self; 3] = [Self::Main, Self::Changes, Self::AgentChanges];
}

/// The keys of one tenant. They share a hash tag, so one script may use any of them on a cluster.
#[derive(Clone, Debug)]
pub struct Keys {
    prefix: String,
}

impl Keys {
    /// Gateway: the channel on which gateways wake each other. A message is a random id, and says
    /// only "look again".
    pub const WAKE_UPS: &str = "sg1:wake-ups";

    /// Policy: the newest version of each tenant's stored rules that any replica has seen.
    pub const RULE_VERSIONS: &str = "sg1:rule-versions";

    /// Policy: the tenants that the API has set.
    pub const REGISTRY: &str = "sg1:tenants";

    /// Set from the start of a restore until it has succeeded.
    pub const RESTORING: &str = "sg1:restoring";

    /// A pattern for `SCAN` that matches every key.
    pub const ALL: &str = "sg1:*";

    /// A key that is never written. The number varies its slot.
    pub(crate) fn probe(number: u32) -> String {
        format!("{FORMAT}:probe:{number}")
    }

    pub fn of(tenant: &str) -> Self {
        Self {
            prefix: format!("{FORMAT}:{{{}}}:", utf8_percent_encode(tenant, ESCAPED)),
        }
    }

    /// Patterns for `SCAN`, each of which matches that key of every tenant.
    pub fn any() -> Self {
        Self {
            prefix: format!("{FORMAT}:{{*}}:"),
        }
    }

    /// What all of the tenant's keys start with. It has no sign that a pattern takes as special.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn tenant_of(key: &str) -> Option<String> {
        let (name, _) = key.split_once('{')?.1.split_once('}')?;
        Some(percent_decode_str(name).decode_utf8().ok()?.into_owned())
    }

    /// All services: the keys of `usage.lua`.
    pub fn usage(&self) -> [String; 3] {
        ["sizes", "expiries", "rings"].map(|name| self.named("usage", name))
    }

    /// Policy: the tenant's stored rules and approved digests.
    pub fn tenant(&self) -> String {
        format!("{}tenant", self.prefix)
    }

    /// Gateway: set once the tenant has had an entry in the configuration.
    pub fn listed(&self) -> String {
        format!("{}tenant:listed", self.prefix)
    }

    /// Policy: a log's stream, and the hash that follows its size.
    pub fn log(&self, log: Log) -> [String; 2] {
        let name = match log {
            Log::Main => "decisions",
            Log::Changes => "changes",
            Log::AgentChanges => "agent-changes",
        };
        ["", ":size"].map(|suffix| [&self.prefix, name, suffix].concat())
    }

    /// Policy: what the tenant has used, by day.
    pub fn daily_usage(&self) -> String {
        [&self.prefix, "daily-usage"].concat()
    }

    /// Policy: marks a request as carried out, so that it is not carried out again if it is repeated.
    pub fn receipt(&self, request_id: &str) -> String {
        self.named("receipt", request_id)
    }

    /// Policy: the tenant's sessions, by age.
    pub fn sessions(&self) -> String {
        format!("{}sessions", self.prefix)
    }

    /// Policy: a session with its rules and grants.
    pub fn session(&self, id: &str) -> String {
        self.named("session", id)
    }

    /// Policy: the keys of all descendants of a session that has no parent.
    pub fn family(&self, id: &str) -> String {
        self.named("family", id)
    }

    /// Policy: maps a digest of subject and attach key to a session.
    pub fn attachment(&self, digest: &str) -> String {
        self.named("attach", digest)
    }

    /// Skills: the tenant's own manifests.
    pub fn tenant_skills(&self) -> String {
        format!("{}skills", self.prefix)
    }

    /// Skills: a project's manifests, shared by the sessions that sent the same files.
    pub fn project_skills(&self, digest: &str) -> String {
        self.named("project-skills", digest)
    }

    /// Gateway: the epoch and newest id of a session's events.
    pub fn event_head(&self, instance: &str) -> String {
        self.named("event-head", instance)
    }

    /// Gateway: a session's latest events.
    pub fn events(&self, instance: &str) -> String {
        self.named("events", instance)
    }

    /// The instance that [`Self::events`] or [`Self::event_head`] made `key` from.
    pub fn instance_of(key: &str) -> String {
        let name = key.rsplit(':').next().unwrap_or_default();
        percent_decode_str(name).decode_utf8_lossy().into_owned()
    }

    /// Gateway: the client ids that are bound to a session.
    pub fn clients(&self, instance: &str) -> String {
        self.named("clients", instance)
    }

    /// Gateway: a request for approval. It is leased by the gateway that waits for the answer.
    pub fn approval(&self, id: &str) -> String {
        self.named("approval", id)
    }

    /// Gateway: which gateway runs a session's processes, and the turns and commands that it has
    /// under way.
    pub fn lease(&self, instance: &str) -> String {
        self.named("lease", instance)
    }

    /// Gateway: a list of leased slots, such as a session's readers or a subject's open approvals.
    pub fn roster(&self, name: &str) -> String {
        self.named("roster", name)
    }

    /// Other services' keys that must live as long as a session does. Only the policy service sees
    /// every use of a session, so it extends their time to live. It never reads or writes their
    /// values.
    pub fn kept_by_session(&self, instance: &str, project_skills: &str) -> Vec<String> {
        let manifests = (!project_skills.is_empty()).then(|| self.project_skills(project_skills));
        [
            self.event_head(instance),
            self.events(instance),
            self.clients(instance),
        ]
        .into_iter()
        .chain(manifests)
        .collect()
    }

    fn named(&self, kind: &str, name: &str) -> String {
        format!(
            "{}{kind}:{}",
            self.prefix,
            utf8_percent_encode(name, ESCAPED)
        )
    }
}

/// How long a session outlives its last use.
#[derive(Clone, Copy, Debug)]
pub struct Lifetime(pub Duration);

impl Lifetime {
    /// A use renews a session only if it has less than this left.
    pub fn at_least(self) -> Duration {
        self.0
    }

    /// The TTL that a renewal sets. With the extra 0.1%, most checks need not renew every key.
    pub fn renewed(self) -> Duration {
        self.0.saturating_add(self.0 / 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_carry_the_format_and_the_tenant_as_hash_tag() {
        assert_eq!(Keys::of("acme").session("a-1"), "sg1:{acme}:session:a-1");
    }

    #[test]
    fn names_cannot_leave_their_part_of_a_key() {
        assert_eq!(
            Keys::of("a}:session:{b").session("c:d %"),
            "sg1:{a%7D%3Asession%3A%7Bb}:session:c%3Ad%20%25"
        );
    }
}
