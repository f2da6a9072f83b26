//! Queries of the archive. Values never become part of the SQL.

use std::pin::pin;

use futures::TryStreamExt;
use skillgate_proto::policy::v1::{AskCount, PeriodCount, RecordKind};
use skillgate_wire::Result;
use tokio_postgres::{Row, types::ToSql};

use super::{Archive, Archived, Failure, Range, column, signed};
use crate::{
    filter::Filter,
    store::{LogEntry, LogPosition},
};

/// A read ends with the record that takes it past this size.
const READ_BYTES: usize = 3 << 20;
/// Of one range. A rarer kind is not among the most frequent of the whole.
const COUNTED_KINDS: usize = 1_000;

const EXTENT: &str = "
    SELECT millis, sequence, complete_since,
      (SELECT min(millis) FROM skillgate_records WHERE tenant = $1)
    FROM skillgate_tenants WHERE tenant = $1";

impl Archive {
    pub async fn tenants(&self) -> Result<Vec<String>> {
        self.run(|client| async move {
            let rows = client
                .query("SELECT tenant FROM skillgate_tenants", &[])
                .await?;
            rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
        })
        .await
    }

    pub async fn extent(&self, tenant: &str) -> Result<Archived> {
        self.run(|client| async move {
            let Some(row) = client.query_opt(EXTENT, &[&column(tenant)]).await? else {
                return Ok(Archived::default());
            };
            let time = |at| {
                row.try_get(at)
                    .map(|it: Option<i64>| it.map(i64::cast_unsigned))
            };
            Ok(Archived {
                last: position(&row)?,
                complete_since: time(2)?,
                oldest: time(3)?,
            })
        })
        .await
    }

    /// Up to `count` records that pass all of the filter but its text, and whether they are all.
    pub async fn read(
        &self,
        tenant: &str,
        filter: &Filter,
        range: Range,
        newest_first: bool,
        count: usize,
    ) -> Result<(Vec<LogEntry>, bool)> {
        let found = Selection::new(tenant, filter, range);
        let order = if newest_first { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT millis, sequence, body {} ORDER BY millis {order}, sequence {order} LIMIT {count}",
            found.sql
        );
        self.run(|client| async move {
            let mut rows = pin!(client.query_raw(&sql, found.values()).await?);
            let (mut entries, mut bytes) = (Vec::new(), 0);
            while let Some(row) = rows.try_next().await? {
                let body: Vec<u8> = row.try_get(2)?;
                bytes += body.len();
                entries.push((position(&row)?, body));
                if bytes > READ_BYTES {
                    return Ok((entries, false));
                }
            }
            let is_all = entries.len() < count;
            Ok((entries, is_all))
        })
        .await
    }

    /// The bodies of the votes on these asks.
    pub async fn votes_on(
        &self,
        tenant: &str,
        asks: impl Iterator<Item = &String>,
    ) -> Result<Vec<Vec<u8>>> {
        let asks: Vec<_> = asks.map(|id| column(id)).collect();
        let sql = "SELECT DISTINCT ON (voted_on) body FROM skillgate_records
                   WHERE tenant = $1 AND voted_on = ANY ($2) ORDER BY voted_on, millis, sequence";
        self.run(|client| async move {
            let rows = client.query(sql, &[&column(tenant), &asks]).await?;
            rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
        })
        .await
    }

    pub async fn count(
        &self,
        tenant: &str,
        filter: &Filter,
        range: Range,
        period: u64,
    ) -> Result<(Vec<PeriodCount>, Vec<AskCount>)> {
        let found = &Selection::new(tenant, filter, range);
        let sql = format!(
            "SELECT millis / {period}, decision, count(*) {} AND NOT is_outcome GROUP BY 1, 2",
            found.sql
        );
        let periods = self.rows(sql, found, |row| {
            Ok(PeriodCount {
                start_millis: unsigned(row, 0)? * period,
                decision: row.try_get(1)?,
                count: unsigned(row, 2)?,
            })
        });
        let sql = format!(
            "SELECT kind_of_ask, count(*) {} AND kind_of_ask IS NOT NULL AND NOT is_outcome
             GROUP BY 1 ORDER BY 2 DESC LIMIT {COUNTED_KINDS}",
            found.sql
        );
        let asks = self.rows(sql, found, |row| {
            Ok(AskCount {
                kind: row.try_get(0)?,
                count: unsigned(row, 1)?,
            })
        });
        futures::try_join!(periods, asks)
    }

    async fn rows<T>(
        &self,
        sql: String,
        found: &Selection,
        read: impl Fn(&Row) -> Result<T, Failure>,
    ) -> Result<Vec<T>> {
        self.run(|client| async move {
            let rows = client.query(&sql, &found.values()).await?;
            rows.iter().map(read).collect()
        })
        .await
    }
}

/// The `FROM` and `WHERE` of a filter.
struct Selection {
    sql: String,
    values: Vec<Box<dyn ToSql + Send + Sync>>,
}

impl Selection {
    fn new(tenant: &str, filter: &Filter, Range { after, last }: Range) -> Self {
        let [first_millis, first, last_millis, last] =
            [after.millis, after.sequence, last.millis, last.sequence].map(signed);
        // The planner estimates a plain range well, and a comparison of rows badly.
        let sql = format!(
            "FROM skillgate_records WHERE millis BETWEEN {first_millis} AND {last_millis}
               AND (millis > {first_millis} OR sequence > {first})
               AND (millis < {last_millis} OR sequence <= {last})"
        );
        let mut this = Self {
            sql,
            values: Vec::new(),
        };
        this.and("tenant = ?", column(tenant));
        let wanted = &filter.wanted;
        let has_only_checks = wanted.kinds().all(|kind| kind == RecordKind::Decision);
        this.and("kind = ANY (?)", wanted.kinds.clone());
        if !filter.has_checks() {
            this.sql += " AND kind <> 1";
        }
        match &filter.reader {
            Some(reader) if has_only_checks => this.and("subject = ?", column(reader)),
            Some(reader) => this.and("(subject = ? OR owner = ?)", column(reader)),
            None => {}
        }
        let is_pattern = wanted.remote.contains('*');
        let pattern = wanted
            .remote
            .replace('\\', "\\\\")
            .replace('%', "\\%")
            .replace('_', "\\_")
            .replace('*', "%");
        for (condition, text) in [
            ("subject = ?", &wanted.subject),
            match filter.session_prefix() {
                Some(_) => (
                    "(session_id = ? OR session_id LIKE ? || '-____-____-____-____________')",
                    &wanted.session_id,
                ),
                None => ("session_id = ?", &wanted.session_id),
            },
            ("tool = ?", &wanted.tool),
            ("agent = ?", &wanted.agent),
            if is_pattern {
                ("remote LIKE ?", &pattern)
            } else {
                ("remote = ?", &wanted.remote)
            },
        ] {
            if !text.is_empty() {
                this.and(condition, column(text));
            }
        }
        for (condition, number) in [("decision = ?", wanted.decision), ("door = ?", wanted.door)] {
            if number != 0 {
                this.and(condition, number);
            }
        }
        if wanted.only_shadowed {
            this.sql += " AND is_shadowed";
        }
        this
    }

    fn and(&mut self, condition: &str, value: impl ToSql + Send + Sync + 'static) {
        self.values.push(Box::new(value));
        let place = format!("${}", self.values.len());
        self.sql += &format!(" AND {}", condition.replace('?', &place));
    }

    fn values(&self) -> Vec<&(dyn ToSql + Sync)> {
        self.values.iter().map(|value| &**value as _).collect()
    }
}

fn unsigned(row: &Row, at: usize) -> Result<u64, Failure> {
    Ok(u64::try_from(row.try_get::<_, i64>(at)?)?)
}

fn position(row: &Row) -> Result<LogPosition, Failure> {
    Ok(LogPosition {
        millis: unsigned(row, 0)?,
        sequence: unsigned(row, 1)?,
    })
}
