//! Queries for stored runs. A run that is erased while it runs keeps only its digests.

use super::statement::{Params, Statements};
use super::{Access, BATCH_ROWS, BULK_TIMEOUT, ROW_TIMEOUT, Result, Store, now_millis};

/// Few enough replies that deleting them holds up other writes only briefly.
const DELETE_BATCH_ROWS: usize = 50;

/// Its times are Unix times in milliseconds.
#[derive(Default)]
pub(crate) struct NewRun<'a> {
    pub id: &'a str,
    pub key_digest: &'a [u8],
    pub request_digest: &'a [u8],
    pub owner: &'a str,
    pub conversation_id: &'a str,
    pub user_digest: &'a str,
    /// Empty unless it is a task.
    pub task_state: &'a str,
    pub expires_at: i64,
    pub alive_until: i64,
}

pub(crate) struct RunRow {
    pub id: String,
    pub request_digest: Vec<u8>,
    pub conversation_id: String,
    pub task_state: String,
    pub expires_at: i64,
    /// `None` once it has finished.
    pub alive_until: Option<i64>,
    /// `None` if it has no reply.
    pub reply_bytes: Option<i32>,
}

/// Selects the runs that have not expired at `$1`, for [`Store::runs`].
macro_rules! select_runs {
    ($condition:literal) => {
        concat!(
            "SELECT id, request_digest, conversation_id, task_state, expires_at, alive_until, \
            octet_length(reply) FROM router_runs WHERE expires_at > $1 AND ",
            $condition
        )
    };
}

impl Store {
    async fn runs(&self, select: &'static str, params: Params<'_>) -> Result<Vec<RunRow>> {
        let rows: Vec<(_, _, _, _, _, _, _)> = self.look_up(select, params).await?;
        let rows = rows.into_iter().map(|row| RunRow {
            id: row.0,
            request_digest: row.1,
            conversation_id: row.2,
            task_state: row.3,
            expires_at: row.4,
            alive_until: row.5,
            reply_bytes: row.6,
        });
        Ok(rows.collect())
    }

    /// Returns the run that has this key.
    pub(crate) async fn run_with_key(&self, key: &[u8]) -> Result<Option<RunRow>> {
        const SELECT: &str = select_runs!("key_digest = $2");
        Ok(self.runs(SELECT, &[&now_millis(), &key]).await?.pop())
    }

    /// Returns an owner's task, unless it has been erased.
    pub(crate) async fn task(&self, owner: &str, id: &str) -> Result<Option<RunRow>> {
        const SELECT: &str =
            select_runs!("id = $3 AND owner = $2 AND task_state <> '' AND conversation_id <> ''");
        Ok(self
            .runs(SELECT, &[&now_millis(), &owner, &id])
            .await?
            .pop())
    }

    /// Returns the latest tasks of a conversation, newest first.
    pub(crate) async fn tasks_in(&self, owner: &str, id: &str) -> Result<Vec<RunRow>> {
        const SELECT: &str = select_runs!(
            "owner = $2 AND conversation_id = $3 AND task_state <> '' AND conversation_id <> '' \
            ORDER BY expires_at DESC LIMIT 1000"
        );
        self.runs(SELECT, &[&now_millis(), &owner, &id]).await
    }

    /// Changes a task's state and drops its reply. Returns false if it is not as in `row` any more.
    pub(crate) async fn change_task(
        &self,
        row: &RunRow,
        state: &str,
        expires_at: i64,
        alive_until: Option<i64>,
    ) -> Result<bool> {
        const UPDATE: &str = "UPDATE router_runs \
            SET task_state = $4, expires_at = $5, alive_until = COALESCE($6, alive_until), reply = NULL \
            WHERE id = $1 AND task_state = $2 AND expires_at = $3";
        let params: Params = &[
            &row.id,
            &row.task_state,
            &row.expires_at,
            &state,
            &expires_at,
            &alive_until,
        ];
        self.save(UPDATE, params).await
    }

    /// Returns the ids of the running tasks that are to be cancelled.
    pub(crate) async fn tasks_to_cancel(&self) -> Result<Vec<String>> {
        const SELECT: &str =
            "SELECT id FROM router_runs WHERE task_state = 'canceling' AND alive_until > $1";
        self.column(SELECT, &[&now_millis()]).await
    }

    pub(crate) async fn run_reply(&self, id: &str) -> Result<Option<Vec<u8>>> {
        const SELECT: &str = "SELECT reply FROM router_runs WHERE id = $1 AND reply IS NOT NULL";
        Ok(self.column(SELECT, &[&id]).await?.pop())
    }

    /// Returns false if another run has the key.
    pub(crate) async fn insert_run(&self, run: NewRun<'_>) -> Result<bool> {
        const DELETE: &str = "DELETE FROM router_runs WHERE key_digest = $1 AND expires_at <= $2";
        const INSERT: &str = "INSERT INTO router_runs (id, key_digest, request_digest, owner, \
                conversation_id, user_digest, task_state, expires_at, alive_until) \
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING";
        let params: Params = &[
            &run.id,
            &run.key_digest,
            &run.request_digest,
            &run.owner,
            &run.conversation_id,
            &run.user_digest,
            &run.task_state,
            &run.expires_at,
            &run.alive_until,
        ];
        transaction!(self, Access::Save, ROW_TIMEOUT, |db| {
            db.change(DELETE, &[&run.key_digest, &now_millis()]).await?;
            db.change(INSERT, params).await? > 0
        })
    }

    /// Records the conversation and the user by which a run can be erased.
    pub(crate) async fn attribute_run(
        &self,
        id: &str,
        conversation_id: &str,
        user_digest: &str,
    ) -> Result<()> {
        const UPDATE: &str =
            "UPDATE router_runs SET conversation_id = $2, user_digest = $3 WHERE id = $1";
        let params: Params = &[&id, &conversation_id, &user_digest];
        self.save(UPDATE, params).await.map(drop)
    }

    pub(crate) async fn finish_run(
        &self,
        id: &str,
        reply: Option<&[u8]>,
        task_state: &str,
        expires_at: i64,
    ) -> Result<()> {
        const UPDATE: &str = "UPDATE router_runs \
            SET alive_until = NULL, reply = $2, task_state = $3, expires_at = $4 \
            WHERE id = $1 AND alive_until IS NOT NULL";
        transaction!(self, Access::Save, BULK_TIMEOUT, |db| {
            let update = sqlx::query(UPDATE).bind(id).bind(reply).bind(task_state);
            update.bind(expires_at).execute(db).await?;
        })
    }

    pub(crate) async fn keep_runs_alive(&self, ids: &[String], until: i64) -> Result<()> {
        let update = format!(
            "UPDATE router_runs SET alive_until = {until} WHERE alive_until IS NOT NULL AND id"
        );
        self.change_ids(&update, ids, BATCH_ROWS).await
    }

    pub(crate) async fn delete_runs(&self, ids: &[String]) -> Result<()> {
        const DELETE: &str = "DELETE FROM router_runs WHERE id";
        self.change_ids(DELETE, ids, DELETE_BATCH_ROWS).await
    }

    pub(crate) async fn delete_expired_runs(&self) -> Result<()> {
        const SELECT: &str = "SELECT id FROM router_runs WHERE expires_at <= $1 LIMIT 100000";
        let ids: Vec<String> = self.column(SELECT, &[&now_millis()]).await?;
        self.delete_runs(&ids).await
    }

    /// Returns each owner, with the number of its runs and the size of their replies.
    pub(crate) async fn run_usage(&self) -> Result<Vec<(String, i64, i64)>> {
        const SELECT: &str = "SELECT owner, COUNT(*), COALESCE(SUM(octet_length(reply)), 0) \
            FROM router_runs GROUP BY owner";
        self.select(SELECT, &[]).await
    }

    /// Drops the oldest replies of one owner or of all, until the rest fit in `max_bytes`. Their runs
    /// stay. Returns how many there were.
    pub(crate) async fn drop_run_replies(
        &self,
        owner: Option<&str>,
        max_bytes: i64,
    ) -> Result<usize> {
        const SELECT: &str = "SELECT id FROM (\
                SELECT id, SUM(octet_length(reply)) OVER (ORDER BY expires_at DESC, id DESC) AS bytes \
                FROM router_runs WHERE reply IS NOT NULL AND owner = COALESCE($1, owner)) AS newest \
            WHERE bytes > $2 ORDER BY bytes DESC LIMIT 100000";
        const UPDATE: &str = "UPDATE router_runs SET reply = NULL WHERE id";
        let owner = owner.map(String::from);
        let ids: Vec<String> = self.column(SELECT, &[&owner, &max_bytes]).await?;
        self.change_ids(UPDATE, &ids, DELETE_BATCH_ROWS).await?;
        Ok(ids.len())
    }
}
