//! Copies the archive's tables out and in, for a backup.

use std::{io::Cursor, pin::pin};

use deadpool_postgres::{ClientWrapper, Object};
use futures::{SinkExt, TryStreamExt};
use skillgate_proto::{policy::v1::RecordKind, stored::TableRows};

use super::{Archive, Failure, connection::MIGRATIONS};

pub const FORMAT: u32 = MIGRATIONS.len() as u32;

const TABLES: [&str; 2] = ["skillgate_tenants", "skillgate_records"];
const BATCH_BYTES: usize = 1 << 20;

/// A transaction that fills an empty archive. Dropping it undoes all.
pub struct Loading(ClientWrapper);

impl Archive {
    /// Gives every row as it was at one moment, and returns how many records there were.
    pub async fn copy_out(
        &self,
        mut take: impl FnMut(TableRows) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        let client = self.unhurried().await?;
        client
            .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await?;
        for table in TABLES {
            // PostgreSQL sends each row as a message of its own.
            let mut stream = pin!(client.copy_out(&format!("COPY {table} TO STDOUT")).await?);
            let mut rows = Vec::new();
            loop {
                let row = stream.try_next().await?;
                rows.extend_from_slice(row.as_deref().unwrap_or_default());
                if rows.len() > BATCH_BYTES || row.is_none() {
                    take(TableRows {
                        table: table.to_owned(),
                        rows: std::mem::take(&mut rows),
                    })?;
                }
                if row.is_none() {
                    break;
                }
            }
        }
        count(&client).await
    }

    /// `None` if the archive has decisions of its own. It is locked until the loading ends, so that no
    /// replica archives the restored log meanwhile.
    pub async fn begin_loading(&self) -> Result<Option<Loading>, Failure> {
        let (client, tables) = (self.unhurried().await?, TABLES.join(", "));
        client
            .batch_execute(&format!("BEGIN; LOCK TABLE {tables}"))
            .await?;
        let any = "SELECT EXISTS (SELECT FROM skillgate_records WHERE kind = $1)";
        if client
            .query_one(any, &[&i32::from(RecordKind::Decision)])
            .await?
            .try_get(0)?
        {
            return Ok(None);
        }
        client.batch_execute(&format!("TRUNCATE {tables}")).await?;
        Ok(Some(Loading(client)))
    }

    /// A connection of its own, with no deadlines.
    async fn unhurried(&self) -> Result<ClientWrapper, Failure> {
        let client = Object::take(self.pool.get().await?);
        client
            .batch_execute("SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0")
            .await?;
        Ok(client)
    }
}

impl Loading {
    pub async fn add(&self, batch: TableRows) -> Result<(), Failure> {
        let table = TABLES
            .iter()
            .find(|it| **it == batch.table)
            .ok_or("the backup has an unknown table")?;
        let mut sink = pin!(self.0.copy_in(&format!("COPY {table} FROM STDIN")).await?);
        sink.send(Cursor::new(batch.rows)).await?;
        Ok(sink.finish().await.map(drop)?)
    }

    /// Returns how many records there are.
    pub async fn commit(self) -> Result<u64, Failure> {
        let records = count(&self.0).await?;
        self.0
            .batch_execute("ANALYZE skillgate_records; COMMIT")
            .await?;
        Ok(records)
    }
}

async fn count(client: &ClientWrapper) -> Result<u64, Failure> {
    let row = client
        .query_one("SELECT count(*) FROM skillgate_records", &[])
        .await?;
    Ok(row.try_get::<_, i64>(0)?.cast_unsigned())
}
