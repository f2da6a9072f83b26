//! The TCP ports that a process may use. Landlock knows no addresses, so a port is open on every
//! host or on none.

use std::{collections::BTreeSet, env, ops::RangeInclusive};

use skillgate_config::Config;
use url::Url;

use crate::{Host, environment::Variables};

const DNS: u16 = 53;
const HTTPS: u16 = 443;

/// The usual ports of policy, skills, other gateways, OTLP, Redis, metrics, Redis's cluster bus and
/// Sentinel.
const USUALLY_INTERNAL: [u16; 9] = [4171, 4172, 4173, 4317, 4318, 6379, 9464, 16379, 26379];

type Ports = BTreeSet<u16>;

/// HTTPS, the gateway, the operator's list, and those of URLs in the environment, such as the
/// model's or a proxy's.
///
/// Port 80 is not among them, since clouds hand out a machine's credentials there.
pub fn to_connect(
    config: &Config,
    closed: &Ports,
    host: &Host,
    variables: &Variables,
) -> Vec<RangeInclusive<u16>> {
    let urls = variables
        .values()
        .filter_map(|value| Url::parse(value.to_str()?.trim()).ok());
    let named = urls
        .filter(Url::has_host)
        .filter_map(|url| url.port_or_known_default());
    open(
        config,
        closed,
        named.chain([DNS, HTTPS, host.address.port()]),
    )
}

/// Port 0 asks the kernel for a free one. If all were open, a process could impersonate a service
/// that is restarting.
pub fn to_listen(config: &Config, closed: &Ports) -> Vec<RangeInclusive<u16>> {
    open(config, closed, [0].into_iter())
}

fn open(
    config: &Config,
    closed: &Ports,
    given: impl Iterator<Item = u16>,
) -> Vec<RangeInclusive<u16>> {
    let wanted: BTreeSet<_> = given
        .chain(config.sandbox.ports.iter().cloned().flatten())
        .collect();
    let sorted: Vec<_> = wanted.difference(closed).copied().collect();
    let runs = sorted.chunk_by(|one, next| one.checked_add(1) == Some(*next));
    runs.filter_map(|run| Some(*run.first()?..=*run.last()?))
        .collect()
}

/// The ports that stay closed even if a range or a URL names them.
pub fn internal(config: &Config, of_store: Ports) -> Ports {
    let collectors = ["", "TRACES_", "METRICS_"]
        .map(|signal| env::var(format!("OTEL_EXPORTER_OTLP_{signal}ENDPOINT")));
    let urls = config
        .policy_url
        .iter()
        .chain(&config.skills_url)
        .chain(collectors.iter().flatten());
    let named = urls.filter_map(|url| Url::parse(url.trim()).ok()?.port_or_known_default());
    let all = named
        .chain(of_store)
        .chain(config.decision_log.archive_port())
        .chain(config.peer_port)
        .chain(config.metrics_port)
        .chain(USUALLY_INTERNAL);
    // Models are reached on 443, so a service there has only its credential for protection. 0 is no
    // port.
    all.filter(|port| ![0, HTTPS].contains(port)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_range_opens_an_internal_port() {
        let yaml = "{ peer_port: 7002, policy_url: 'http://p:7004', \
            sandbox: { ports: [7000-7006, 6379, 65535] } }";
        let config = Config::parse(yaml, "skillgate.yaml".as_ref()).unwrap();
        let open = to_listen(&config, &internal(&config, [7001].into()));
        assert_eq!(
            open,
            [0..=0, 7000..=7000, 7003..=7003, 7005..=7006, 65535..=65535]
        );
    }
}
