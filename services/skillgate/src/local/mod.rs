//! Skillgate with no server: the services in this process, on the store in the person's state
//! folder.

pub mod gateway;

use std::{collections::BTreeSet, net::Ipv4Addr, path::PathBuf, sync::Arc};

use skillgate_config::{Config, LiveConfig, STORE_NAME};
use skillgate_core::Core;
use skillgate_proto::common::v1::Caller;
use skillgate_runner::{Host, LocalRunner};
use skillgate_store::{Backend, Sqlite};
use skillgate_wire::{DEFAULT_TENANT, Door, Principal, Role};

use crate::{failure::Result, home, in_process};

/// The store has one user. A login name would not do, since an agent may start without one in its
/// environment.
const SUBJECT: &str = "you";

pub fn store_file() -> Result<PathBuf> {
    Ok(home::state()?.join(STORE_NAME))
}

pub fn open_store() -> Result<Backend> {
    Ok(Backend::Sqlite(Sqlite::open(&store_file()?)?))
}

/// The person, as they come in by `door`.
pub fn person(door: Door) -> Result<Principal> {
    Ok(Principal::new(Some(Caller {
        tenant: DEFAULT_TENANT.to_owned(),
        subject: SUBJECT.to_owned(),
        role: Role::User.into(),
        door: door.into(),
        ..Caller::default()
    }))?)
}

/// `home` has the user-level skills, and `url` is a gateway that the rules keep agents away from.
pub fn core(
    mut config: Config,
    backend: &Backend,
    home: Option<PathBuf>,
    url: String,
) -> Result<Core> {
    // It starts no process, so it needs no kernel that could confine one.
    config.sandbox.enabled = Some(false);
    let config = LiveConfig::from(Arc::new(config));
    let upstream = in_process::services(&config, home.clone(), backend);
    // The runner only reads here, and a session's folder may be anywhere or not exist.
    let host = Host {
        address: (Ipv4Addr::LOCALHOST, 0).into(),
        workspace: "/".into(),
        home,
    };
    let runner = LocalRunner::new(&config, host, BTreeSet::new)?;
    Ok(Core::new(config, upstream, runner, url, None))
}
