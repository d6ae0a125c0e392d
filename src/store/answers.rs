//! The log of who gave which answer to a chat client, which holds no text. It has no index by digest,
//! because that would cost a page write for each row. Each replica reads the log into its memory instead.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use sqlx::QueryBuilder;

use super::origin::now_micros;
use super::statement::Statements;
use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Origin, Result, Store};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AnswerRow {
    /// Identifies the chat up to this answer.
    pub digest: CompactString,
    /// In a row that has been read, its time is the row's id.
    pub origin: Origin,
    /// Whether the chat was left with state, which otherwise need not be looked for.
    pub has_state: bool,
    pub record: Arc<str>,
}

type RawRow = (i64, String, String, bool, String);

impl Store {
    /// Returns the next rows after this id, and whether there may be more.
    pub(crate) async fn answers_after(&self, id: i64) -> Result<(Vec<AnswerRow>, bool)> {
        const SELECT: &str = "SELECT id, digest, user_digest, has_state, record FROM router_answers \
            WHERE id > $1 ORDER BY id LIMIT $2";
        let rows = self.look_up(SELECT, &[&id, &(BATCH_ROWS as i64)]).await?;
        let is_full = rows.len() == BATCH_ROWS;
        let answer = |(began_us, digest, user, has_state, record): RawRow| AnswerRow {
            digest: digest.into(),
            origin: Origin {
                user,
                began_us,
                ..Origin::default()
            },
            has_state,
            record: record.into(),
        };
        Ok((rows.into_iter().map(answer).collect(), is_full))
    }

    /// Returns the last id before these rows, and the last one after them.
    pub(crate) async fn append_answers(&self, rows: &[AnswerRow]) -> Result<Range<i64>> {
        const LAST: &str = "SELECT COALESCE(MAX(id), 0) FROM router_answers";
        transaction!(self, Access::UnsyncedSave, BULK_TIMEOUT, |db| {
            // The lock also makes the rows of all replicas appear in the order of their ids.
            read_erasures!(self, db, lock);
            let last: i64 = sqlx::query_scalar(LAST).fetch_one(&mut *db).await?;
            let mut id = last.max(now_micros() - rows.len() as i64);
            let rows = Vec::from_iter(rows.iter().filter(|it| !self.is_erased(&it.origin)));
            for rows in rows.chunks(BATCH_ROWS) {
                let mut insert = QueryBuilder::new("INSERT INTO router_answers ");
                insert.push_values(rows, |mut values, row| {
                    id += 1;
                    values.push_bind(id).push_bind(row.digest.as_str());
                    values.push_bind(&row.origin.user).push_bind(row.has_state);
                    values.push_bind(&*row.record);
                });
                let insert = insert.build().persistent(rows.len() == BATCH_ROWS);
                insert.execute(&mut *db).await?;
            }
            last..id
        })
    }

    /// Deletes the rows from before the Unix time `since_ms`, and all but the latest `kept` of those with
    /// state and of those without.
    pub(crate) async fn prune_answers(&self, since_ms: i64, kept: usize) -> Result<()> {
        const NEWEST_EXCESS: &str =
            "SELECT id FROM router_answers WHERE has_state = $1 ORDER BY id DESC LIMIT 1 OFFSET $2";
        const DELETE: &str = "DELETE FROM router_answers WHERE id IN \
            (SELECT id FROM router_answers WHERE has_state = $1 AND id <= $2 ORDER BY id LIMIT 5000)";
        let kept = kept as i64;
        for has_state in [false, true] {
            let mut excess = self.column(NEWEST_EXCESS, &[&has_state, &kept]).await?;
            let cutoff = (since_ms * 1000).max(excess.pop().unwrap_or(0));
            while transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                db.change(DELETE, &[&has_state, &cutoff]).await? > 0
            })? {}
        }
        Ok(())
    }
}
