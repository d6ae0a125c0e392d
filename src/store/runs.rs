//! Queries for stored runs. A run that is erased while it runs keeps only its digests.

use super::{Access, BATCH_ROWS, BULK_TIMEOUT, ROW_TIMEOUT, Store, StoreError, now_millis};

/// Few enough replies that deleting them holds up other writes only briefly.
const DELETE_BATCH_ROWS: usize = 50;

/// Its times are Unix times in milliseconds.
pub(crate) struct NewRun<'a> {
    pub id: &'a str,
    pub key_digest: &'a [u8],
    pub request_digest: &'a [u8],
    pub owner: &'a str,
    pub expires_at: i64,
    pub alive_until: i64,
}

pub(crate) struct RunRow {
    pub id: String,
    pub request_digest: Vec<u8>,
    /// `None` once it has finished.
    pub alive_until: Option<i64>,
    /// `None` if it has no reply.
    pub reply_bytes: Option<i32>,
}

impl Store {
    /// Returns the run that has this key, unless it has expired.
    pub(crate) async fn run_with_key(&self, key: &[u8]) -> Result<Option<RunRow>, StoreError> {
        const SELECT: &str = "SELECT id, request_digest, alive_until, octet_length(reply) \
            FROM router_runs WHERE key_digest = $1 AND expires_at > $2";
        let row = transaction!(self, Access::Read, ROW_TIMEOUT, |connection| {
            let select = sqlx::query_as(SELECT).bind(key).bind(now_millis());
            select.fetch_optional(connection).await?
        })?;
        Ok(
            row.map(|(id, request_digest, alive_until, reply_bytes)| RunRow {
                id,
                request_digest,
                alive_until,
                reply_bytes,
            }),
        )
    }

    pub(crate) async fn run_reply(&self, id: &str) -> Result<Option<Vec<u8>>, StoreError> {
        const SELECT: &str = "SELECT reply FROM router_runs WHERE id = $1 AND reply IS NOT NULL";
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_scalar(SELECT).bind(id);
            select.fetch_optional(connection).await?
        })
    }

    /// Returns false if another run has the key.
    pub(crate) async fn insert_run(&self, run: NewRun<'_>) -> Result<bool, StoreError> {
        const DELETE: &str = "DELETE FROM router_runs WHERE key_digest = $1 AND expires_at <= $2";
        const INSERT: &str = "INSERT INTO router_runs \
            (id, key_digest, request_digest, owner, expires_at, alive_until) \
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
        transaction!(self, Access::Save, ROW_TIMEOUT, |connection| {
            let delete = sqlx::query(DELETE).bind(run.key_digest).bind(now_millis());
            delete.execute(&mut *connection).await?;
            let insert = sqlx::query(INSERT).bind(run.id).bind(run.key_digest);
            let insert = insert.bind(run.request_digest).bind(run.owner);
            let insert = insert.bind(run.expires_at).bind(run.alive_until);
            insert.execute(connection).await?.rows_affected() > 0
        })
    }

    /// Records the conversation and the user by which a run can be erased.
    pub(crate) async fn attribute_run(
        &self,
        id: &str,
        conversation_id: &str,
        user_digest: &str,
    ) -> Result<(), StoreError> {
        const UPDATE: &str =
            "UPDATE router_runs SET conversation_id = $2, user_digest = $3 WHERE id = $1";
        transaction!(self, Access::Save, ROW_TIMEOUT, |connection| {
            let update = sqlx::query(UPDATE).bind(id).bind(conversation_id);
            update.bind(user_digest).execute(connection).await?;
        })
    }

    pub(crate) async fn finish_run(
        &self,
        id: &str,
        reply: Option<&[u8]>,
    ) -> Result<(), StoreError> {
        const UPDATE: &str = "UPDATE router_runs SET alive_until = NULL, reply = $2 \
            WHERE id = $1 AND alive_until IS NOT NULL";
        transaction!(self, Access::Save, BULK_TIMEOUT, |connection| {
            let update = sqlx::query(UPDATE).bind(id).bind(reply);
            update.execute(connection).await?;
        })
    }

    pub(crate) async fn keep_runs_alive(
        &self,
        ids: &[String],
        until: i64,
    ) -> Result<(), StoreError> {
        let update = format!(
            "UPDATE router_runs SET alive_until = {until} WHERE alive_until IS NOT NULL AND id"
        );
        self.change_runs(&update, ids, BATCH_ROWS).await
    }

    pub(crate) async fn delete_runs(&self, ids: &[String]) -> Result<(), StoreError> {
        const DELETE: &str = "DELETE FROM router_runs WHERE id";
        self.change_runs(DELETE, ids, DELETE_BATCH_ROWS).await
    }

    pub(crate) async fn delete_expired_runs(&self) -> Result<(), StoreError> {
        const SELECT: &str = "SELECT id FROM router_runs WHERE expires_at <= $1 LIMIT 100000";
        let ids: Vec<String> = transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_scalar(SELECT).bind(now_millis());
            select.fetch_all(connection).await?
        })?;
        self.delete_runs(&ids).await
    }

    /// Returns each owner, with the number of its runs and the size of their replies.
    pub(crate) async fn run_usage(&self) -> Result<Vec<(String, i64, i64)>, StoreError> {
        const SELECT: &str = "SELECT owner, COUNT(*), COALESCE(SUM(octet_length(reply)), 0) \
            FROM router_runs GROUP BY owner";
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            sqlx::query_as(SELECT).fetch_all(connection).await?
        })
    }

    /// Drops the oldest replies of one owner or of all, until the rest fit in `max_bytes`. Their runs
    /// stay. Returns how many there were.
    pub(crate) async fn drop_run_replies(
        &self,
        owner: Option<&str>,
        max_bytes: i64,
    ) -> Result<usize, StoreError> {
        const SELECT: &str = "SELECT id FROM (\
                SELECT id, SUM(octet_length(reply)) OVER (ORDER BY expires_at DESC, id DESC) AS bytes \
                FROM router_runs WHERE reply IS NOT NULL AND owner = COALESCE($1, owner)) AS newest \
            WHERE bytes > $2 ORDER BY bytes DESC LIMIT 100000";
        const UPDATE: &str = "UPDATE router_runs SET reply = NULL WHERE id";
        let ids: Vec<String> = transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_scalar(SELECT).bind(owner).bind(max_bytes);
            select.fetch_all(connection).await?
        })?;
        self.change_runs(UPDATE, &ids, DELETE_BATCH_ROWS).await?;
        Ok(ids.len())
    }

    /// Runs a statement that needs no new space, for a batch of the ids at a time.
    async fn change_runs(
        &self,
        start: &str,
        ids: &[String],
        rows: usize,
    ) -> Result<(), StoreError> {
        for batch in ids.chunks(rows) {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
                let mut query = query_by_ids!(start, batch);
                query.build().execute(connection).await?;
            })?;
        }
        Ok(())
    }
}
