//! Reads a Redis URL. No message quotes it, since any part of a mistyped one may be the password.

use crate::Result;
use std::{path::Path, sync::Arc};

use percent_encoding::percent_decode_str;
use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsCertificates};

use super::{RedisOptions, StoreError};

const SENTINEL_PORT: u16 = 26379;

#[derive(Debug, PartialEq)]
pub enum Kind {
    Standalone,
    Cluster,
    /// With the master's name.
    Sentinel(String),
}

pub struct Target {
    pub kind: Kind,
    /// The servers that the URL names.
    pub seeds: Vec<ConnectionInfo>,
    pub address: Arc<str>,
    /// The credentials, database and TLS settings, which all servers share.
    model: ConnectionInfo,
}

impl Target {
    pub fn parse(url: &str, options: &RedisOptions) -> Result<Self> {
        let (kind, urls, credentials) = split(url)?;
        let seeds = urls
            .iter()
            .map(|url| url.as_str().into_connection_info())
            .collect::<Result<Vec<_>, _>>();
        let seeds = seeds
            .map_err(|_| invalid("its scheme, a host, a port or the database cannot be read"))?;
        let address: Arc<str> = seeds
            .iter()
            .map(|seed| seed.addr().to_string())
            .collect::<Vec<_>>()
            .join(",")
            .into();
        let complete = |seed| {
            let seed = with_credentials(seed, credentials, options.password.as_deref())?;
            let Some(file) = &options.ca else {
                return Ok(seed);
            };
            trusting(seed, file).map_err(|cause| StoreError::Unavailable {
                address: address.clone(),
                cause: format!("`redis_ca` ({}): {cause}", file.display()),
            })
        };
        let seeds = seeds
            .into_iter()
            .map(complete)
            .collect::<Result<Vec<_>, _>>()?;
        let model = seeds
            .first()
            .ok_or_else(|| invalid("it names no host"))?
            .clone();
        Ok(Self {
            kind,
            seeds,
            address,
            model,
        })
    }

    /// How to reach a server that another one named.
    pub fn at(&self, host: &str, port: u16) -> ConnectionInfo {
        let host = host.to_owned();
        self.model
            .clone()
            .set_addr(match self.model.addr().clone() {
                ConnectionAddr::TcpTls {
                    insecure,
                    tls_params,
                    ..
                } => ConnectionAddr::TcpTls {
                    host,
                    port,
                    insecure,
                    tls_params,
                },
                _ => ConnectionAddr::Tcp(host, port),
            })
    }
}

/// Returns the kind, a plain URL per server, and the undecoded credentials.
fn split(url: &str) -> Result<(Kind, Vec<String>, &str)> {
    let Some((scheme, rest)) = url
        .split_once("://")
        .filter(|(scheme, _)| !scheme.ends_with("unix"))
    else {
        return Ok((Kind::Standalone, vec![url.to_owned()], ""));
    };
    // At the last `@`, so that a password may hold `/`, `#` and `@` unescaped.
    let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let hosts = hosts
        .split(',')
        .map(str::trim)
        .filter(|host| !host.is_empty());
    let scheme = scheme.to_ascii_lowercase();
    let (kind, urls) = match scheme.split_once('+') {
        None if hosts.clone().count() > 1 => {
            return Err(invalid("several hosts need +cluster or +sentinel"));
        }
        None => (Kind::Standalone, vec![format!("{scheme}://{rest}")]),
        Some((_, "cluster")) if !matches!(path, "" | "0") => {
            return Err(invalid("a cluster has only database 0"));
        }
        Some((scheme, "cluster")) => (
            Kind::Cluster,
            hosts.map(|host| format!("{scheme}://{host}")).collect(),
        ),
        Some((scheme, "sentinel")) => {
            let (name, database) = path.split_once('/').unwrap_or((path, ""));
            if name.is_empty() {
                return Err(invalid("the master's name is missing"));
            }
            let url_of = |host: &str| match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
                Some(_) => format!("{scheme}://{host}/{database}"),
                None => format!("{scheme}://{host}:{SENTINEL_PORT}/{database}"),
            };
            (Kind::Sentinel(decoded(name)?), hosts.map(url_of).collect())
        }
        Some(_) => return Err(invalid("its scheme is unknown")),
    };
    Ok((kind, urls, credentials))
}

fn with_credentials(
    seed: ConnectionInfo,
    written: &str,
    password: Option<&str>,
) -> Result<ConnectionInfo> {
    let (user, written_password) = written.split_once(':').unwrap_or((written, ""));
    let password = password.map_or_else(
        || decoded(written_password),
        |password| Ok(password.to_owned()),
    )?;
    let mut settings = seed.redis_settings().clone();
    if !user.is_empty() {
        settings = settings.set_username(decoded(user)?);
    }
    if !password.is_empty() {
        settings = settings.set_password(password);
    }
    Ok(seed.set_redis_settings(settings))
}

fn trusting(seed: ConnectionInfo, file: &Path) -> Result<ConnectionInfo, String> {
    if !matches!(seed.addr(), ConnectionAddr::TcpTls { .. }) {
        return Err("it is for TLS, and the URL does not begin with rediss".to_owned());
    }
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string())?;
    if !text.contains("-----BEGIN CERTIFICATE-----") {
        return Err("it holds no PEM certificate".to_owned());
    }
    let certificates = TlsCertificates {
        client_tls: None,
        root_cert: Some(text.trim_start_matches('\u{feff}').into()),
    };
    let client = Client::build_with_tls(seed, certificates).map_err(|error| error.to_string())?;
    Ok(client.get_connection_info().clone())
}

fn decoded(text: &str) -> Result<String> {
    Ok(percent_decode_str(text)
        .decode_utf8()
        .map_err(|_| invalid("a %-escape is not UTF-8"))?
        .into_owned())
}

fn invalid(why: &str) -> StoreError {
    StoreError::InvalidUrl(why.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Target> {
        Target::parse(url, &RedisOptions::default())
    }

    #[test]
    fn each_form_of_redis_url_is_read() {
        let sentinel = || Kind::Sentinel("main".to_owned());
        for (url, kind, address, password, database) in [
            ("redis://a", Kind::Standalone, "a:6379", None, 0),
            (
                "REDISS://user:p%40ss@a:1/2?protocol=resp3",
                Kind::Standalone,
                "a:1",
                Some("p@ss"),
                2,
            ),
            (
                "redis://user:1#/@,@a",
                Kind::Standalone,
                "a:6379",
                Some("1#/@,"),
                0,
            ),
            (
                "unix:///run/redis.sock?pass=x",
                Kind::Standalone,
                "/run/redis.sock",
                Some("x"),
                0,
            ),
            (
                "rediss+cluster://:x@a:1, b,[::1]:3/",
                Kind::Cluster,
                "a:1,b:6379,::1:3",
                Some("x"),
                0,
            ),
            (
                "redis+sentinel://a,b:2,[::1]/main",
                sentinel(),
                "a:26379,b:2,::1:26379",
                None,
                0,
            ),
            (
                "rediss+sentinel://:x@a/main/3",
                sentinel(),
                "a:26379",
                Some("x"),
                3,
            ),
        ] {
            let target = parse(url).unwrap();
            let named = target.at("other", 9);
            assert_eq!((target.kind, &*target.address), (kind, address));
            assert_eq!(
                (
                    named.redis_settings().password(),
                    named.redis_settings().db()
                ),
                (password, database),
                "{url}"
            );
            assert_eq!(
                matches!(named.addr(), ConnectionAddr::TcpTls { .. }),
                url.to_lowercase().starts_with("rediss")
            );
        }
    }

    #[test]
    fn a_bad_redis_url_is_explained_and_never_quoted() {
        for (url, why) in [
            ("hunter2", "cannot be read"),
            ("redis://user:hunter2", "cannot be read"),
            ("redis://:hunter2@a,b", "several hosts"),
            ("redis+cluster://:hunter2@a/1", "database 0"),
            ("redis+cluster://:hunter2@", "no host"),
            ("redis+sentinel://:hunter2@a", "name is missing"),
            ("redis+ring://:hunter2@a", "scheme"),
        ] {
            let message = parse(url).err().unwrap().to_string();
            assert!(
                message.contains(why) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
}
