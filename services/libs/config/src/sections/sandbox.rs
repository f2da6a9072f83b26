//! `sandbox`: whether child processes are confined, and what they may reach beyond the defaults.

use std::{net::IpAddr, ops::RangeInclusive, path::PathBuf};

use crate::{Config, Node, Parsed, Reader, Value};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sandbox {
    /// `None` leaves it to [`Config::is_sandboxed`].
    pub enabled: Option<bool>,
    /// Files and folders that every tenant's processes may read and run.
    pub read: Vec<PathBuf>,
    /// Those that they may also change, and so share.
    pub write: Vec<PathBuf>,
    /// TCP ports that they may connect to and listen on.
    pub ports: Vec<RangeInclusive<u16>>,
}

impl Config {
    /// Unless configured, the sandbox is on when others than this machine's user may call.
    pub fn is_sandboxed(&self) -> bool {
        let is_loopback = |host: &str| {
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            host.eq_ignore_ascii_case("localhost") || ip.is_ok_and(|ip| ip.is_loopback())
        };
        let is_private = || self.hostname.as_deref().is_none_or(is_loopback);
        let by_default = || self.has_tenants() || !is_private();
        self.sandbox.enabled.unwrap_or_else(by_default)
    }
}

impl Reader<'_> {
    pub(super) fn sandbox(&self, node: &Node) -> Parsed<Sandbox> {
        if !matches!(node.value, Value::Map(_)) {
            let enabled = node
                .flag()
                .map_err(|_| node.problem("expected `on`, `off`, or `read`, `write` and `ports`"));
            return Ok(Sandbox {
                enabled: Some(enabled?),
                ..Sandbox::default()
            });
        }
        let fields = node.fields(&["read", "write", "ports"])?;
        Ok(Sandbox {
            enabled: Some(true),
            read: fields.list("read", |node| self.path(node))?,
            write: fields.list("write", |node| self.path(node))?,
            ports: fields.list("ports", ports)?,
        })
    }
}

fn ports(node: &Node) -> Parsed<RangeInclusive<u16>> {
    let text = node.text()?;
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(node.problem("expected a port from 1 to 65535, or a range such as `3000-3999`")),
    }
}
