//! Hosts: those that URLs lead to, and those that rules name.

use url::{Host, Url};

use crate::{
    RuleError,
    facts::Word,
    text::{FIELDS, STAR, is_digits, known_prefix, starred},
    wildcard::{Fit, matches},
};

pub struct Address {
    pub text: String,
    /// `None` if it could be any host; empty if the URL has none.
    pub host: Option<String>,
    pub port: Option<u16>,
    /// Whether the scheme is `http` or `https`.
    pub is_web: bool,
}

fn canonical_host(host: &str) -> Option<String> {
    Host::parse(host)
        .ok()
        .map(|host| host.to_string().trim_end_matches('.').to_owned())
}

impl Address {
    pub fn new(text: &str) -> Self {
        let parsed = Url::parse(text).ok();
        let is_web = parsed
            .as_ref()
            .is_some_and(|url| matches!(url.scheme(), "http" | "https"));
        // Clients take `example.com/x` and `example.com:8080` for web addresses.
        let url = parsed.filter(|url| url.has_host() || url.path().starts_with('/'));
        let url = url.or_else(|| Url::parse(&format!("http://{text}")).ok());
        let port = url.as_ref().and_then(Url::port_or_known_default);
        let host = url.and_then(|url| url.host_str().map_or(Some(String::new()), canonical_host));
        Self {
            text: text.to_owned(),
            host,
            port,
            is_web,
        }
    }

    /// Whether it leads to the machine that the call is made on.
    pub fn is_loopback(&self) -> bool {
        self.host.as_deref().is_some_and(|host| {
            match host.trim_matches(['[', ']']).parse::<std::net::IpAddr>() {
                Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
                Err(_) => host == "localhost" || host.ends_with(".localhost"),
            }
        })
    }

    /// A URL given to `curl` or `wget`. Its host is known if nothing unknown can come before the
    /// path.
    pub fn of_operand(word: &Word) -> Self {
        let known = String::from_utf8_lossy(known_prefix(&word.text));
        let rest = known.split_once("://").map_or(&*known, |(_, rest)| rest);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let ended = authority.len() < rest.len() || word.is_literal();
        // curl has globs of its own, and does not end the host at a backslash as browsers do.
        let ambiguous = authority.contains(['{', '\\'])
            || (authority.contains('[') && !authority.starts_with('['));
        let Self { host, port, .. } = Self::new(&known);
        let host = host.filter(|_| ended && !ambiguous && !word.text.contains(&FIELDS));
        Self {
            text: word.quoted(),
            host,
            port,
            is_web: false,
        }
    }
}

#[derive(PartialEq)]
pub enum HostPattern {
    Any,
    Host(String),
    /// `*.example.com`, holding the part after the dot.
    Subdomains(String),
    /// `example.*` or `api-*.example.com`: each `*` stays within its label, but a first label `*`
    /// is any subdomain.
    Labels(Vec<Vec<u8>>),
}

fn not_a_host() -> RuleError {
    RuleError::new("expected a host such as `example.com`, `*.example.com` or `example.*`")
}

fn is_subdomain(host: &str, parent: &str) -> bool {
    host.strip_suffix(parent)
        .is_some_and(|rest| rest.ends_with('.'))
}

/// A host backwards, so that a domain's key is a prefix of its subdomains' keys.
pub fn index_key(host: &str) -> Vec<u8> {
    host.bytes().rev().collect()
}

/// A rule's text less any scheme, port and path. It may hold wildcards, so it is not a URL to
/// parse.
pub fn host_in_url(text: &str) -> &str {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    let is_port = |port: &str| port == "*" || is_digits(port.as_bytes());
    authority
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(authority, |(host, _)| host)
}

impl HostPattern {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        if text == "*" {
            return Ok(Self::Any);
        }
        let parent = text.strip_prefix("*.");
        if parent.unwrap_or(text).contains('*') {
            return Self::parse_labels(text);
        }
        let host = canonical_host(parent.unwrap_or(text))
            .filter(|host| !host.is_empty() && !host.contains('*') && !host.starts_with('.'))
            .ok_or_else(not_a_host)?;
        Ok(if parent.is_some() {
            Self::Subdomains(host)
        } else {
            Self::Host(host)
        })
    }

    fn parse_labels(text: &str) -> Result<Self, RuleError> {
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-_*".contains(&it))
        };
        let labels = text.trim_end_matches('.').split('.');
        if !labels.clone().all(is_label) || labels.clone().count() < 2 {
            return Err(not_a_host());
        }
        Ok(Self::Labels(labels.map(starred).collect()))
    }

    pub fn is_one_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    fn matches(&self, host: &str, wide: bool) -> bool {
        match self {
            Self::Any => true,
            Self::Host(own) => host == own || (wide && is_subdomain(host, own)),
            Self::Subdomains(parent) => is_subdomain(host, parent),
            Self::Labels(ours) => {
                let mut labels = host.rsplit('.');
                let takes_subdomains = wide || ours.first().is_some_and(|first| *first == [STAR]);
                ours.iter().rev().all(|ours| {
                    labels
                        .next()
                        .is_some_and(|label| matches(ours, label.as_bytes()))
                }) && (takes_subdomains || labels.next().is_none())
            }
        }
    }

    pub fn covers(&self, address: &Address) -> bool {
        address.is_web
            && address
                .host
                .as_ref()
                .is_some_and(|host| self.matches(host, false))
    }

    pub fn restricts(&self, address: &Address) -> Fit {
        match &address.host {
            Some(host) => Fit::yes_if(self.matches(host, true)),
            None if *self == Self::Any => Fit::Yes,
            None => Fit::Might,
        }
    }

    pub fn key(&self) -> Vec<u8> {
        match self {
            Self::Any | Self::Labels(_) => Vec::new(),
            Self::Host(host) | Self::Subdomains(host) => index_key(host),
        }
    }

    pub fn includes(&self, wide: bool, other: &Self) -> bool {
        match other {
            Self::Any | Self::Labels(_) => self == other || *self == Self::Any,
            Self::Subdomains(_) if matches!(self, Self::Labels(_)) => false,
            Self::Host(host) => self.matches(host, wide),
            Self::Subdomains(parent) => self.matches(&format!("*.{parent}"), wide),
        }
    }
}
