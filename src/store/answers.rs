//! Queries for the records of who gave which answer to a chat client. They hold no text.

use std::sync::Arc;

use sqlx::QueryBuilder;

use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Origin, ROW_TIMEOUT, Store, StoreError, now_millis};

/// These take about 200 MB.
const MAX_ANSWERS: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AnswerRow {
    /// Identifies the chat up to this answer.
    pub digest: String,
    /// Unix time in milliseconds.
    pub expires_at: i64,
    /// The request that wrote the row, or read it.
    pub origin: Origin,
    /// Whether any chat with this digest was left with state, which otherwise need not be looked for.
    pub has_state: bool,
    pub record: String,
}

impl AnswerRow {
    /// Takes the place of two different records with one digest.
    pub(crate) const CONFLICT: &str = "{}";
}

impl Store {
    pub(crate) async fn answers(
        &self,
        digests: &[&String],
        origin: &Origin,
    ) -> Result<Vec<AnswerRow>, StoreError> {
        let mut rows: Vec<(String, i64, bool, String)> = Vec::new();
        transaction!(self, Access::Read, ROW_TIMEOUT, |connection| {
            for digests in digests.chunks(BATCH_ROWS) {
                let mut select = query_by_ids!(
                    "SELECT digest, expires_at, has_state, record FROM router_answers WHERE digest",
                    digests.iter().copied()
                );
                rows.extend(select.build_query_as().fetch_all(&mut *connection).await?);
            }
        })?;
        let rows = rows.into_iter();
        let rows = rows.map(|(digest, expires_at, has_state, record)| AnswerRow {
            digest,
            expires_at,
            origin: origin.clone(),
            has_state,
            record,
        });
        Ok(rows.collect())
    }

    /// The rows must be in the order of their digests, so that replicas lock them in the same order.
    pub(crate) async fn save_answers(&self, rows: &[Arc<AnswerRow>]) -> Result<(), StoreError> {
        const ON_CONFLICT: &str = " ON CONFLICT (digest) DO UPDATE SET expires_at = excluded.expires_at, \
            has_state = router_answers.has_state OR excluded.has_state, \
            record = CASE WHEN router_answers.record = excluded.record THEN excluded.record ELSE '{}' END";
        for rows in rows.chunks(BATCH_ROWS) {
            transaction!(self, Access::UnsyncedSave, ROW_TIMEOUT, |connection| {
                read_erasures!(self, connection);
                let rows = Vec::from_iter(rows.iter().filter(|it| !self.is_erased(&it.origin)));
                if rows.is_empty() {
                    return Ok(());
                }
                let mut insert = QueryBuilder::new("INSERT INTO router_answers ");
                insert.push_values(rows, |mut values, row| {
                    values.push_bind(&row.digest).push_bind(row.expires_at);
                    values.push_bind(&row.origin.user).push_bind(row.has_state);
                    values.push_bind(&row.record);
                });
                let insert = insert.push(ON_CONFLICT).build().persistent(false);
                insert.execute(connection).await?;
            })?;
        }
        Ok(())
    }

    /// Deletes the expired records, and the oldest of the others if there are too many.
    pub(crate) async fn prune_answers(&self) -> Result<(), StoreError> {
        const NEWEST_EXCESS: &str =
            "SELECT expires_at FROM router_answers ORDER BY expires_at DESC LIMIT 1 OFFSET $1";
        const DELETE: &str = "DELETE FROM router_answers WHERE digest IN \
            (SELECT digest FROM router_answers WHERE expires_at <= $1 LIMIT $2)";
        let excess: Option<i64> = transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_scalar(NEWEST_EXCESS).bind(MAX_ANSWERS);
            select.fetch_optional(connection).await?
        })?;
        let cutoff = excess.unwrap_or(0).max(now_millis());
        while transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
            let delete = sqlx::query(DELETE).bind(cutoff).bind(BATCH_ROWS as i64);
            delete.execute(connection).await?.rows_affected() > 0
        })? {}
        Ok(())
    }
}
