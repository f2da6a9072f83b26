//! Connects to PostgreSQL, and brings its tables up to date.

use std::{net::IpAddr, sync::Arc, time::Duration};

use deadpool_postgres::{Hook, HookError, Manager, Pool, Runtime};
use rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};
use tokio_postgres::{
    Client, Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{DEADLINE, Failure, describe};

/// Each takes the database from the format of its index to the next. They are never edited.
pub const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];
/// Any number that no other user of the database locks.
const MIGRATION_LOCK: i64 = 0x736b_696c_6c67;

const CONNECTIONS: usize = 8;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

pub fn pool(url: &str) -> Result<Pool, Failure> {
    // The library has no names for these modes, but its TLS always verifies the certificate.
    let url = url.trim().replace("sslmode=verify-full", "sslmode=require");
    let url = url.replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse().ok().filter(|it: &Config| !it.get_hosts().is_empty()).ok_or(
        "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with a percent-encoded password",
    )?;
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    };
    // Distributions install a certificate that cannot be verified.
    if config.get_ssl_mode() == SslMode::Prefer && config.get_hosts().iter().all(is_local) {
        config.ssl_mode(SslMode::Disable);
    }
    let mut roots = RootCertStore::empty();
    if config.get_ssl_mode() != SslMode::Disable {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.application_name("skillgate");
    let prepare = Hook::async_fn(|client, _| {
        Box::pin(async move {
            let prepared = tokio::time::timeout(DEADLINE, prepare(client)).await;
            let prepared = prepared.unwrap_or_else(|late| Err(late.into()));
            prepared.map_err(|cause| HookError::message(describe(&cause)))
        })
    });
    let pool = Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls)))
        .max_size(CONNECTIONS)
        .runtime(Runtime::Tokio1)
        .create_timeout(Some(CONNECT_DEADLINE))
        .wait_timeout(Some(CONNECT_DEADLINE))
        .post_create(prepare);
    Ok(pool.build()?)
}

/// Runs on each new connection, since the database may have been replaced meanwhile.
async fn prepare(client: &mut Client) -> Result<(), Failure> {
    // Compiling a summary's query would take longer than it saves.
    let millis = DEADLINE.as_millis();
    let settings = format!(
        "SET statement_timeout = {millis}; SET idle_in_transaction_session_timeout = {millis}; \
         SET jit = off; SET client_min_messages = warning"
    );
    client.batch_execute(&settings).await?;
    let migration = client.transaction().await?;
    migration
        .execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK])
        .await?;
    let has_format = migration
        .query_one("SELECT to_regclass('skillgate_format') IS NOT NULL", &[])
        .await?;
    if !has_format.try_get::<_, bool>(0)? {
        let sql = "CREATE TABLE skillgate_format (format integer NOT NULL); \
                   INSERT INTO skillgate_format VALUES (0)";
        migration.batch_execute(sql).await?;
    }
    let format = migration
        .query_one("SELECT format FROM skillgate_format", &[])
        .await?;
    let format = usize::try_from(format.try_get::<_, i32>(0)?)?;
    let later = || format!("its format is {format}, which only a later release of Skillgate reads");
    for sql in MIGRATIONS.get(format..).ok_or_else(later)? {
        migration.batch_execute(sql).await?;
        migration
            .batch_execute("UPDATE skillgate_format SET format = format + 1")
            .await?;
    }
    Ok(migration.commit().await?)
}
