//! Opens a server's store: Redis, or else SQLite in the data folder.

use std::{
    fs::{self, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use clap::ValueEnum;
use futures::future::BoxFuture;
use skillgate_config::{Config, LiveConfig, STORE_NAME};
use skillgate_store::{Backend, Redis, RedisOptions, Sqlite};

use super::args::{Service, non_blank};
use crate::{
    commands::{Failure, Result},
    folder::real,
    home, terminal,
};

/// Locks that keep a second server from running the same service on the folder.
pub type Claim = Vec<File>;

/// Fails unless the store answers now.
pub async fn open(live: &LiveConfig, service: Option<Service>) -> Result<(Backend, Claim)> {
    let (backend, claim) = prepare(live, service)?;
    if let Backend::Redis(redis) = &backend {
        redis.greet().await?;
        warn_of_setup(redis).await;
    }
    Ok((backend, claim))
}

/// As [`open`], but a Redis that is away is waited for by the returned future. That ends only if
/// Redis refuses this service when it comes.
pub async fn open_or_wait(
    live: &LiveConfig,
    service: Option<Service>,
) -> Result<(Backend, Claim, BoxFuture<'static, Failure>)> {
    let (backend, claim) = prepare(live, service)?;
    let mut awaited = None;
    if let Backend::Redis(redis) = &backend {
        match redis.is_there().await? {
            true => warn_of_setup(redis).await,
            false => awaited = Some(redis.clone()),
        }
    }
    let refusal = async move {
        if let Some(redis) = awaited {
            match redis.wait().await {
                Ok(()) => warn_of_setup(&redis).await,
                Err(refusal) => return refusal.into(),
            }
        }
        std::future::pending().await
    };
    Ok((backend, claim, Box::pin(refusal)))
}

fn prepare(live: &LiveConfig, service: Option<Service>) -> Result<(Backend, Claim)> {
    let config = live.get();
    let (backend, claim) = match redis(&config)? {
        Some(redis) => (Backend::Redis(redis), Claim::new()),
        None => open_on_disk(&config, service)?,
    };
    let live = live.clone();
    backend
        .quotas()
        .follow(move |tenant| live.get().limits_of(tenant).stored_mib);
    Ok((backend, claim))
}

/// It has not been greeted yet.
pub fn redis(config: &Config) -> Result<Option<Redis>> {
    let password = config.redis_password.as_ref();
    let options = RedisOptions {
        password: password.and_then(|password| non_blank(password.expose().to_owned())),
        ca: config.redis_ca.clone(),
        replicas: config.redis_replicas,
    };
    let url = config.redis.as_ref();
    Ok(url
        .map(|url| Redis::new(url.expose().trim(), &options))
        .transpose()?)
}

async fn warn_of_setup(redis: &Redis) {
    for warning in &redis.warnings().await {
        terminal::warn(warning);
    }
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
