//! Adds records to the archive, and deletes those that have expired.

use prost::Message;
use skillgate_api::kind_of;
use skillgate_proto::policy::v1::{DecisionRecord, RecordKind};
use skillgate_wire::Result;
use tokio_postgres::types::ToSql;

use super::{Archive, column, signed};
use crate::{
    filter::{is_outcome, kind_of_ask},
    store::{LogEntry, LogPosition},
};

const DELETED_AT_ONCE: i64 = 10_000;

/// One statement, so the position moves if and only if the records are added. It moves only from
/// where the caller found it, so no stretch of the log is added twice.
const APPEND: &str = "
    WITH moved AS (
      INSERT INTO skillgate_tenants AS found VALUES ($1, $4, $5, $6)
      ON CONFLICT (tenant) DO UPDATE
        SET millis = $4, sequence = $5, complete_since = greatest(found.complete_since, $6)
        WHERE (found.millis, found.sequence) = ($2, $3)
      RETURNING tenant)
    INSERT INTO skillgate_records (tenant, millis, sequence, kind, door, decision, is_outcome,
      is_shadowed, kind_of_ask, subject, remote, agent, tool, session_id, owner, voted_on, body)
    SELECT moved.tenant, batch.* FROM moved, unnest($7::bigint[], $8::bigint[], $9::integer[],
      $10::integer[], $11::integer[], $12::boolean[], $13::boolean[], $14::text[], $15::text[],
      $16::text[], $17::text[], $18::text[], $19::text[], $20::text[], $21::text[], $22::bytea[]) AS batch";

const DELETE: &str = "
    WITH deleted AS (
      DELETE FROM skillgate_records WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM skillgate_records WHERE tenant = $1 AND millis < $2
          ORDER BY millis LIMIT $3))
      RETURNING 1),
    noted AS (
      UPDATE skillgate_tenants SET complete_since = greatest(complete_since, $2)
        WHERE tenant = $1 AND EXISTS (SELECT FROM deleted))
    SELECT count(*) FROM deleted";

impl Archive {
    /// Adds the records that follow `last`, unless another replica has. `gap` is the time from which
    /// they are complete, if some were lost.
    pub async fn append(
        &self,
        tenant: &str,
        last: LogPosition,
        batch: &[LogEntry],
        gap: Option<u64>,
    ) -> Result<bool> {
        let end = batch.last().map_or(last, |(position, _)| *position);
        let ends = [last.millis, last.sequence, end.millis, end.sequence].map(signed);
        let place = |part: fn(&LogPosition) -> u64| {
            Vec::from_iter(batch.iter().map(|(it, _)| signed(part(it))))
        };
        let (millis, sequences) = (place(|it| it.millis), place(|it| it.sequence));
        let bodies: Vec<_> = batch.iter().map(|(_, body)| body.as_slice()).collect();
        // One that cannot be read is kept all the same.
        let decode = |body: &&[u8]| DecisionRecord::decode(*body).unwrap_or_default();
        let records: Vec<_> = bodies.iter().map(decode).collect();
        let number = |of: fn(&DecisionRecord) -> i32| Vec::from_iter(records.iter().map(of));
        let flag = |of: fn(&DecisionRecord) -> bool| Vec::from_iter(records.iter().map(of));
        let text = |of: fn(&DecisionRecord) -> Option<String>| {
            let value = |record| of(record).filter(|it| !it.is_empty()).map(|it| column(&it));
            Vec::from_iter(records.iter().map(value))
        };
        let numbers = [
            number(|it| kind_of(it).into()),
            number(|it| it.door),
            number(|it| it.verdict.as_ref().map_or(0, |verdict| verdict.decision)),
        ];
        let flags = [flag(is_outcome), flag(|it| it.shadow.is_some())];
        let texts = [
            text(kind_of_ask),
            text(|it| Some(it.subject.clone())),
            text(|it| Some(it.remote.clone())),
            text(|it| Some(it.agent.to_ascii_lowercase())),
            text(|it| Some(it.tool.to_ascii_lowercase())),
            text(|it| Some(it.session_id.clone())),
            text(|it| Some(it.change.as_ref()?.owner.clone())),
            text(|it| {
                let vote = it
                    .change
                    .as_ref()
                    .filter(|_| kind_of(it) == RecordKind::Vote);
                Some(vote?.asked_decision_id.clone())
            }),
        ];
        let (tenant, gap) = (column(tenant), gap.map(signed));
        let mut values: Vec<Value<'_>> = vec![&tenant];
        values.extend(ends.iter().map(value));
        values.extend([value(&gap), &millis, &sequences]);
        values.extend(numbers.iter().map(value));
        values.extend(flags.iter().map(value));
        values.extend(texts.iter().map(value));
        values.push(&bodies);
        self.run(|client| async move { Ok(client.execute(APPEND, &values).await? > 0) })
            .await
    }

    /// Deletes some of the tenant's records, and returns whether nothing of it is left.
    pub async fn purge(&self, tenant: &str) -> Result<bool> {
        if !self.delete_before(tenant, u64::MAX).await? {
            return Ok(false);
        }
        let forget = "DELETE FROM skillgate_tenants WHERE tenant = $1";
        self.run(|client| async move {
            Ok(client
                .execute(forget, &[&column(tenant)])
                .await
                .map(|_| true)?)
        })
        .await
    }

    /// Deletes some of the records before that time, and returns whether those were the last.
    pub async fn delete_before(&self, tenant: &str, cutoff: u64) -> Result<bool> {
        self.run(|client| async move {
            let (tenant, cutoff) = (column(tenant), signed(cutoff));
            let deleted = client
                .query_one(DELETE, &[&tenant, &cutoff, &DELETED_AT_ONCE])
                .await?;
            Ok(deleted.try_get::<_, i64>(0)? < DELETED_AT_ONCE)
        })
        .await
    }
}

type Value<'a> = &'a (dyn ToSql + Sync);

fn value(value: &(impl ToSql + Sync)) -> Value<'_> {
    value
}
