//! Tells a configuration file that may be cut short from one that was edited.
//!
//! A cut file is often valid YAML. But a cut takes only the end, and a key cannot be repeated, so
//! the only parts that can be unfinished are the maps and lists still open on the last line.

use std::collections::HashSet;

use skillgate_config::Config;
use skillgate_text::yaml::{self, Allowance, Field, Node, Value};
use skillgate_wire::DEFAULT_TENANT;

/// YAML's own mark for the end of a document.
const END: &str = "...";
const KEPT_VERSIONS: usize = 8;
const SWITCHES: [&str; 6] = ["true", "false", "yes", "no", "on", "off"];

/// How a version took the place of the last.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    InPlace,
    /// A new file that may have been written only after it got the name.
    NewFile,
    Renamed,
}

/// The versions that the next one is compared with, oldest first.
///
/// A version whose cut only takes rights away is put in force. The save may then go on, and stop
/// again in the middle of a tenant that only the version before had, so that one is kept too.
pub struct Versions(Vec<Version>);

impl Versions {
    pub fn starting_with(config: &Config) -> Self {
        Self(vec![Version::of(config)])
    }

    /// Refuses `next` if it may be cut in a way that widens rights.
    pub fn check(&self, next: &Config, arrival: Arrival) -> Result<(), String> {
        let version = Version::of(next);
        let doubt = |old| version.doubt(old, arrival);
        match self.0.iter().rev().find_map(doubt).zip(next.file.as_ref()) {
            None => Ok(()),
            Some((doubt, file)) => Err(format!(
                "{}: may be cut short, since {doubt}; if it is whole, end it with the line `{END}`",
                file.display()
            )),
        }
    }

    pub fn add(&mut self, in_force: &Config) {
        let version = Version::of(in_force);
        self.0.retain(|old| {
            let losses = version.losses(old);
            !losses.is_empty() && losses.iter().all(|loss| version.only_gave_rights(loss))
        });
        self.0.push(version);
        self.0.drain(..self.0.len().saturating_sub(KEPT_VERSIONS));
    }
}

struct Version {
    text: String,
    root: Option<Node>,
    has_end: bool,
    has_oidc: bool,
}

/// The keys that lead to a value.
type Place<'a> = Vec<&'a str>;

/// A value that an old version had and a new one lacks.
type Loss<'a> = (Place<'a>, &'a Node);

impl Version {
    fn of(config: &Config) -> Self {
        let text = config.text.expose().trim_start_matches('\u{feff}');
        // The text has loaded, so it is within the limits.
        let allowance = Allowance {
            bytes: usize::MAX,
            per_value: 0,
        };
        let documents = yaml::parse(text, 1, allowance).unwrap_or_default();
        let last_line = text.lines().rev().find_map(|line| {
            let before_comment = line.split('#').next()?.trim_end();
            (!before_comment.is_empty()).then_some(before_comment)
        });
        Self {
            text: text.to_owned(),
            root: documents
                .into_iter()
                .find(|root| matches!(root.value, Value::Map(_))),
            has_end: last_line == Some(END),
            has_oidc: config.oidc.is_some(),
        }
    }

    /// Why this may be an unfinished save over `old`. It quotes no value, since one may be secret.
    fn doubt(&self, old: &Self, arrival: Arrival) -> Option<String> {
        let Some(root) = &self.root else {
            let is_emptied = old.root.is_some() && !self.has_end;
            return is_emptied.then(|| "it holds nothing".to_owned());
        };
        if self.is_closed(root) {
            return None;
        }
        if old.has_end {
            return Some("its last line is gone".to_owned());
        }
        if arrival == Arrival::Renamed {
            return None;
        }
        let is_in_place = arrival == Arrival::InPlace;
        let (place, last) = self.last_value()?;
        // A replacement that ends as its predecessor did was written to its end.
        let ends_as_before = old.last_value().is_some_and(|(old_place, old_last)| {
            old_place == place && old_last.to_json() == last.to_json()
        });
        if ends_as_before && !is_in_place {
            return None;
        }
        // Its `when` or `shadow` may be still to come.
        let last_policy = self
            .last_policy()
            .filter(|it| Some(it.to_json()) != old.last_policy().map(Node::to_json));
        let permissions = last_policy.and_then(|policy| field(policy, "permissions"));
        if is_in_place && permissions.is_some_and(|it| field(&it.node, "allow").is_some()) {
            return Some("it ends in a policy that has allow rules".to_owned());
        }
        let mut losses = self.losses(old).into_iter();
        if let Some((place, node)) = losses.find(|loss| !self.only_gave_rights(loss)) {
            return Some(format!(
                "it ends without what line {} had under `{}`",
                node.line,
                place.join(".")
            ));
        }
        (!ends_as_before && self.stops_early(&place, last, old, is_in_place))
            .then(|| format!("it ends in the middle of `{}`", place.join(".")))
    }

    /// Whether the last value is missing, or may be the start of a longer one, as `Bash` is of
    /// `Bash(make)`.
    fn stops_early(&self, place: &[&str], last: &Node, old: &Self, is_in_place: bool) -> bool {
        let text = match &last.value {
            Value::Null => return is_in_place,
            Value::Text { text, plain: true } => text.as_str(),
            _ => return false,
        };
        let rest = last.bytes.as_ref().and_then(|at| self.text.get(at.end..));
        let is_line_ended = rest.is_some_and(|rest| !rest.trim_start_matches(' ').is_empty());
        let is_whole = is_line_ended || text.ends_with(')') || SWITCHES.contains(&text);
        if is_whole || restricts(place) {
            return false;
        }
        let below = |node, key: &&str| Some(&field(node, key)?.node);
        let before = old.root.as_ref();
        let before = before.and_then(|root| place.iter().try_fold(root, below));
        let known: Vec<_> = before.iter().flat_map(|node| items(node)).collect();
        let known = || known.iter().filter_map(|node| node.text());
        known().all(|known| known != text)
            && (is_in_place || known().any(|known| known.starts_with(text)))
    }

    /// What `old` had that could still follow this version's last line.
    fn losses<'a>(&self, old: &'a Self) -> Vec<Loss<'a>> {
        let mut losses = Vec::new();
        let mut place = Place::new();
        let mut pair = old.root.as_ref().zip(self.root.as_ref());
        while let Some((old, new)) = pair.take().filter(|(_, new)| !self.is_closed(new)) {
            match (&old.value, &new.value) {
                (Value::Map(had), _) => {
                    let kept: HashSet<_> = fields(new).iter().map(|field| &field.key).collect();
                    for Field { key, node, .. } in had {
                        if !kept.contains(key) {
                            losses.push(([&place[..], &[key.as_str()]].concat(), node));
                        }
                    }
                    if let Some(last) = fields(new).last()
                        && let Some(same) = field(old, &last.key)
                    {
                        place.push(same.key.as_str());
                        pair = Some((&same.node, &last.node));
                    }
                }
                // A text may go on over several lines.
                (Value::Text { text: had, .. }, Value::Text { text, .. }) if !restricts(&place) => {
                    let rest = had.trim_end().strip_prefix(text.trim_end());
                    if rest.is_some_and(|rest| rest.starts_with(char::is_whitespace)) {
                        losses.push((place.clone(), old));
                    }
                }
                (Value::Null, _) => {}
                // A policy is known by its name, whatever else of it was edited.
                _ if place.last() == Some(&"policies") => {
                    let name = |policy: &'a Node| field(policy, "name")?.node.text();
                    let is_kept = |old| items(new).iter().any(|it| is_called(it, name(old)));
                    let lost = items(old).iter().filter(|old| !is_kept(old));
                    losses.extend(lost.map(|policy| (place.clone(), policy)));
                    pair = items(new).last().and_then(|last| {
                        Some((
                            items(old).iter().find(|old| is_called(last, name(old)))?,
                            last,
                        ))
                    });
                }
                _ => {
                    let json = |node: &Node| node.to_json().to_string();
                    let kept: HashSet<_> = items(new).iter().map(json).collect();
                    let lost = items(old).iter().filter(|it| !kept.contains(&json(it)));
                    losses.extend(lost.map(|item| (place.clone(), item)));
                }
            }
        }
        losses
    }

    /// Any key that is not named here may have restricted something.
    fn only_gave_rights(&self, (place, node): &Loss<'_>) -> bool {
        match place[..] {
            [.., "permissions", "allow"] | ["tenants", _, "tokens"] => true,
            ["token" | "enable_session_shell" | "tenant_workspaces"] => true,
            ["additional_directories" | "inert_variables"] => true,
            [.., "policies", "shadow"]
            | ["tenants", _, "shadow"]
            | ["tenant_defaults", "shadow"] => true,
            // With its flags, the provider would stay and lose its claims and roles.
            ["oidc"] => !self.has_oidc,
            // A removed tenant is shut out, except for the operator's own.
            ["tenants", name] if name != DEFAULT_TENANT => true,
            _ => {
                let below = |field: &Field| {
                    let place = [&place[..], &[field.key.as_str()]].concat();
                    self.only_gave_rights(&(place, &field.node))
                };
                !fields(node).is_empty() && fields(node).iter().all(below)
            }
        }
    }

    /// The value that the text ends with. One in brackets counts as a whole.
    fn last_value(&self) -> Option<(Place<'_>, &Node)> {
        let mut place = Place::new();
        let mut node = self.root.as_ref()?;
        while !self.is_closed(node) {
            match &node.value {
                Value::Map(fields) => {
                    let last = fields.last()?;
                    place.push(last.key.as_str());
                    node = &last.node;
                }
                Value::List { items, .. } => node = items.last()?,
                _ => break,
            }
        }
        Some((place, node))
    }

    /// The policy that the text ends in, if more could follow in it.
    fn last_policy(&self) -> Option<&Node> {
        let mut node = self.root.as_ref()?;
        loop {
            let last = fields(node).last().filter(|_| !self.is_closed(node))?;
            node = &last.node;
            if last.key == "policies" {
                return items(node)
                    .last()
                    .filter(|it| !self.is_closed(it) && !self.is_closed(node));
            }
        }
    }

    /// Whether nothing can be added to it any more.
    fn is_closed(&self, node: &Node) -> bool {
        let written = node.bytes.as_ref().and_then(|at| self.text.get(at.start..));
        let is_collection = matches!(node.value, Value::Map(_) | Value::List { .. });
        self.has_end || is_collection && written.is_some_and(|text| text.starts_with(['{', '[']))
    }
}

/// Whether it is a list of rules to which nothing can be added that widens rights.
fn restricts(place: &[&str]) -> bool {
    matches!(place, [.., "permissions", "ask" | "deny"])
}

fn is_called(policy: &Node, name: Option<&str>) -> bool {
    field(policy, "name").and_then(|it| it.node.text()) == name
}

fn fields(node: &Node) -> &[Field] {
    match &node.value {
        Value::Map(fields) => fields,
        _ => &[],
    }
}

fn field<'a>(node: &'a Node, key: &str) -> Option<&'a Field> {
    fields(node).iter().find(|field| field.key == key)
}

/// One value stands for a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.value {
        Value::List { items, .. } => items,
        _ => std::slice::from_ref(node),
    }
}

#[cfg(test)]
mod tests;
