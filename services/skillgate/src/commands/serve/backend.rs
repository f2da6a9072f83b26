//! Opens the store that the configuration names.

use skillgate_config::Config;
use skillgate_store::{Backend, Memory, Redis, RedisOptions};

use crate::{commands::Failure, terminal};

pub async fn open(config: &Config) -> Result<Backend, Failure> {
    let Some(url) = &config.redis else {
        if config.redis_replicas > 0 {
            return Err(
                "`redis_replicas` is set, but there is no Redis to wait for; set --redis".into(),
            );
        }
        return Ok(Backend::Memory(Memory::default()));
    };
    let password = config
        .redis_password
        .as_ref()
        .map(|password| password.expose().trim().to_owned());
    let options = RedisOptions {
        password: password.filter(|password| !password.is_empty()),
        ca: config.redis_ca.clone(),
        replicas: config.redis_replicas,
    };
    let redis = Redis::connect_with(url.expose().trim(), &options).await?;
    redis
        .warnings()
        .await
        .iter()
        .for_each(|warning| terminal::warn(warning));
    Ok(Backend::Redis(redis))
}
