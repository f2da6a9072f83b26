//! Opens a server's store: Redis, or else SQLite in the data folder.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use clap::ValueEnum;
use skillgate_config::{Config, LiveConfig, STORE_NAME};
use skillgate_store::{Backend, Redis, RedisOptions, Sqlite};

use super::args::{Service, non_blank};
use crate::{commands::Result, folder::real, home, terminal};

/// Locks that keep a second server from running the same service on the folder.
pub type Claim = Vec<File>;

pub async fn open(live: &LiveConfig, service: Option<Service>) -> Result<(Backend, Claim)> {
    let (backend, claim) = connect(&live.get(), service).await?;
    let live = live.clone();
    backend
        .quotas()
        .follow(move |tenant| live.get().limits_of(tenant).stored_mib);
    Ok((backend, claim))
}

async fn connect(config: &Config, service: Option<Service>) -> Result<(Backend, Claim)> {
    let Some(url) = &config.redis else {
        return open_on_disk(config, service);
    };
    let password = config.redis_password.as_ref();
    let options = RedisOptions {
        password: password.and_then(|password| non_blank(password.expose().to_owned())),
        ca: config.redis_ca.clone(),
        replicas: config.redis_replicas,
    };
    let redis = Redis::connect_with(url.expose().trim(), &options).await?;
    for warning in &redis.warnings().await {
        terminal::warn(warning);
    }
    Ok((Backend::Redis(redis), Claim::new()))
}

fn open_on_disk(config: &Config, service: Option<Service>) -> Result<(Backend, Claim)> {
    if config.redis_replicas > 0 {
        return Err(
            "`redis_replicas` is set, but there is no Redis to wait for; set --redis".into(),
        );
    }
    let folder = config.data.as_deref();
    let folder = folder.ok_or("there is no home folder to keep state in; set --data or --redis")?;
    if home::state().is_ok_and(|of_hooks| real(&of_hooks).ok() == real(folder).ok()) {
        return Err("that folder holds the hooks' own store; choose another for --data".into());
    }
    let services = Service::value_variants().iter().copied();
    let claim = services
        .filter(|each| service.is_none_or(|only| only == *each))
        .map(|service| lock(folder, service))
        .collect::<Result<_>>()?;
    let sqlite = Sqlite::serve(&folder.join(STORE_NAME))?;
    Ok((Backend::Sqlite(sqlite), claim))
}

/// Two servers with their own tokens and rules must not share sessions by accident.
fn lock(folder: &Path, service: Service) -> Result<File> {
    let shown = folder.display();
    let unusable = |error| format!("cannot keep state in {shown}: {error}; set --data or --redis");
    let file = fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .and_then(|()| File::create(folder.join(service.name()).with_extension("lock")))
        .map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(unusable(error).into()),
        Err(TryLockError::WouldBlock) => Err(format!(
            "another server keeps its state in {shown}; give this one its own with --data, or \
             share state between replicas with --redis"
        )
        .into()),
    }
}
