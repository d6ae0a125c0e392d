//! Queries for generated examples. A row is also the claim by which one replica keeps the others from
//! paying for the same agent.

use std::collections::HashSet;

use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Result, Store};
use crate::json;

/// The columns of `router_examples`, which its migration describes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ExamplesRow {
    pub id: String,
    pub name_key: String,
    pub called_ms: i64,
    pub retry_ms: i64,
    pub failures: i64,
    pub error: String,
    pub examples: Option<Vec<String>>,
}

type RawRow = (String, String, i64, i64, i64, String, String);

impl From<RawRow> for ExamplesRow {
    fn from((id, name_key, called_ms, retry_ms, failures, error, examples): RawRow) -> Self {
        Self {
            id,
            name_key,
            called_ms,
            retry_ms,
            failures,
            error,
            examples: serde_json::from_str(&examples).ok(),
        }
    }
}

impl Store {
    /// Returns the rows that exist with these ids.
    pub(crate) async fn examples(&self, ids: &[&str]) -> Result<Vec<ExamplesRow>> {
        const SELECT: &str = "SELECT id, name_key, called_ms, retry_ms, failures, error, examples \
            FROM router_examples WHERE id";
        let mut found = Vec::new();
        for batch in ids.chunks(BATCH_ROWS) {
            let rows: Vec<RawRow> = transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
                let mut select = query_by_ids!(SELECT, batch);
                let select = select.build_query_as().persistent(false);
                select.fetch_all(db).await?
            })?;
            found.extend(rows.into_iter().map(ExamplesRow::from));
        }
        Ok(found)
    }

    /// Returns when the LLM was called for the agent's other descriptions, newest first.
    pub(crate) async fn other_example_calls(&self, row: &ExamplesRow) -> Result<Vec<i64>> {
        const SELECT: &str = "SELECT called_ms FROM router_examples \
            WHERE name_key = $1 AND id <> $2 AND called_ms > 0 ORDER BY called_ms DESC";
        self.column(SELECT, &[&row.name_key, &row.id]).await
    }

    /// Writes a row, and returns whether it did. A row without examples replaces only one whose
    /// `retry_ms` is still `seen_retry_ms`, and stored examples are never replaced.
    pub(crate) async fn save_examples(
        &self,
        row: &ExamplesRow,
        seen_retry_ms: i64,
    ) -> Result<bool> {
        const UPSERT: &str = "INSERT INTO router_examples VALUES ($1, $2, $3, $4, $5, $6, $7) \
            ON CONFLICT (id) DO UPDATE SET called_ms = $3, retry_ms = $4, failures = $5, \
                error = $6, examples = $7 \
            WHERE router_examples.examples = '' AND (router_examples.retry_ms = $8 OR $7 <> '')";
        let examples =
            (row.examples.as_ref()).map_or_else(String::new, |it| json::raw(it).to_string());
        transaction!(self, Access::Write, BULK_TIMEOUT, |db| {
            let upsert = sqlx::query(UPSERT).bind(&row.id).bind(&row.name_key);
            let upsert = upsert.bind(row.called_ms).bind(row.retry_ms);
            let upsert = upsert.bind(row.failures).bind(&row.error);
            let upsert = upsert.bind(&examples).bind(seen_retry_ms);
            upsert.execute(db).await?.rows_affected() > 0
        })
    }

    /// Deletes the rows that nobody has worked on since `before_ms`, except those to `keep`.
    pub(crate) async fn prune_examples(&self, before_ms: i64, keep: &HashSet<&str>) -> Result<()> {
        const SELECT: &str = "SELECT id FROM router_examples WHERE retry_ms < $1";
        let mut stale: Vec<String> = self.column(SELECT, &[&before_ms]).await?;
        stale.retain(|id| !keep.contains(id.as_str()));
        let delete = "DELETE FROM router_examples WHERE id";
        self.change_ids(delete, &stale, BATCH_ROWS).await
    }
}
