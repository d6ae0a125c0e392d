//! Deletes all that came from one user or one conversation, and remembers for a while that it did.
//! Each replica follows these erasures, to forget what it holds in memory, and to drop the records of
//! requests that were running or queued at the time.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use moka::sync::Cache;
use serde::Serialize;
use utoipa::ToSchema;

use super::origin::{Origin, Subject, now_micros};
use super::statement::Statements;
use super::{Access, BULK_TIMEOUT, Result, Store};

/// Far longer than a request runs, or a replica is expected to be cut off from the store.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Any key may delete conversations, so the time alone would not bound the table.
const MAX_REMEMBERED: u32 = 100_000;

/// A version beyond the store's means that the store was restored from a backup.
pub(super) const SELECT_NEW: &str = "SELECT subject, time_us, version FROM router_erasures \
    WHERE version > (SELECT CASE WHEN version < $1 THEN 0 ELSE $1 END FROM router_erasure_state) \
    ORDER BY version";

/// How many of each kind were deleted.
#[derive(Default, PartialEq, Serialize, ToSchema)]
pub(crate) struct Erased {
    pub conversations: u64,
    /// The stored replies to requests with an `Idempotency-Key`.
    pub runs: u64,
    /// Without `decisions.persist`, this counts only those of the replica that answers.
    pub decisions: u64,
    /// Feedback, and labels that were learned from a model.
    pub labels: u64,
}

/// The erasures that this replica has read.
pub(super) struct Erasures {
    /// The time of each subject's latest erasure.
    times: Cache<String, i64>,
    version: AtomicI64,
    /// Erasures take turns anyway. Waiting here leaves the connections to other writes.
    turn: tokio::sync::Mutex<()>,
}

impl Erasures {
    pub(super) fn new() -> Self {
        let times = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        let times = times.time_to_live(REMEMBERED_FOR);
        Self {
            times: times.max_capacity(MAX_REMEMBERED.into()).build(),
            version: AtomicI64::new(0),
            turn: Default::default(),
        }
    }

    pub(super) fn version(&self) -> i64 {
        self.version.load(Acquire)
    }

    pub(super) fn add(&self, rows: Vec<(String, i64, i64)>) {
        if let Some(&(.., version)) = rows.last() {
            for (subject, time_us, _) in rows {
                self.times.insert(subject, time_us);
            }
            self.version.store(version, Release);
        }
    }
}

/// Selects a [`Subject`]'s rows in a table that names each row's user and conversation. The tests
/// for empty text let the databases use their partial indexes.
macro_rules! of_subject {
    () => {
        " WHERE ((user_digest = $1 AND user_digest <> '') \
            OR (owner = $2 AND conversation_id = $3 AND conversation_id <> ''))"
    };
}

impl Store {
    /// Whether a request's user or conversation has been erased since it began, as far as this
    /// replica has read.
    pub(crate) fn is_erased(&self, origin: &Origin) -> bool {
        let mut times = origin
            .subjects()
            .filter_map(|it| self.erasures.times.get(it));
        times.any(|time_us| origin.began_us <= time_us)
    }

    /// Reads any replica's new erasures, and returns a number that changes with each one.
    pub(crate) async fn read_erasures(&self) -> Result<i64> {
        transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
            read_erasures!(self, db);
            self.erasures.version()
        })
    }

    /// Erases a subject. A user's conversations are erased whole, because the other turns repeat
    /// what the user wrote. Also returns each deleted conversation with its record.
    pub(crate) async fn erase(&self, subject: Subject) -> Result<(Erased, Vec<(Subject, String)>)> {
        const NEXT_VERSION: &str =
            "UPDATE router_erasure_state SET version = version + 1 RETURNING version";
        const CONVERSATIONS: &str =
            "SELECT owner, id FROM router_conversation_users WHERE user_digest = $1";
        const DELETE_CONVERSATION: &str = "DELETE FROM router_conversations WHERE owner = $1 AND id = $2 AND id <> '' RETURNING record";
        // After a deletion each replica compares all of its labels, so a needless one is avoided.
        const BEGIN_LABEL_DELETION: &str = "UPDATE router_label_versions \
            SET version = version + 1, last_deletion = version + 1 \
            WHERE EXISTS (SELECT 1 FROM router_label_origins WHERE subject = $1)";
        const DELETE_LABELS: &str = "DELETE FROM router_labels \
            WHERE id IN (SELECT label_id FROM router_label_origins WHERE subject = $1)";
        // Its repeats are waiting for it, and would otherwise run it again.
        const END_RUNNING: &str = concat!(
            "UPDATE router_runs SET alive_until = NULL, user_digest = '', conversation_id = ''",
            of_subject!(),
            " AND alive_until IS NOT NULL"
        );
        const DELETE_RUNS: &str = concat!("DELETE FROM router_runs", of_subject!());
        const DELETE_DECISIONS: &str = concat!("DELETE FROM router_decisions", of_subject!());
        const DELETE_ANSWERS: &str =
            "DELETE FROM router_answers WHERE $3 = '' AND user_digest = $1";
        const INSERT: &str = "INSERT INTO router_erasures VALUES ($1, $2, $3)";
        const PRUNE: &str = "DELETE FROM router_erasures WHERE version <= $1 OR time_us < $2";
        let _turn = self.erasures.turn.lock().await;
        let (mut erased, mut records, mut running) = (Erased::default(), Vec::new(), 0);
        transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
            let version: i64 = sqlx::query_scalar(NEXT_VERSION).fetch_one(&mut *db).await?;
            let found: Vec<(String, String)> = db.rows(CONVERSATIONS, &[&subject.digest]).await?;
            let conversation =
                |(owner, id): (String, String)| self.conversation_subject(&owner, &id);
            for it in Vec::from_iter(found.into_iter().map(conversation).chain([subject])) {
                let Subject { digest, owner, id } = &it;
                let deleted = db.rows(DELETE_CONVERSATION, &[owner, id]).await?;
                records.extend(deleted.into_iter().map(|(record,)| (it.clone(), record)));
                for (statement, count) in [
                    (END_RUNNING, &mut running),
                    (DELETE_RUNS, &mut erased.runs),
                    (DELETE_DECISIONS, &mut erased.decisions),
                    (DELETE_ANSWERS, &mut 0),
                    (BEGIN_LABEL_DELETION, &mut 0),
                    (DELETE_LABELS, &mut erased.labels),
                ] {
                    *count += db.change(statement, &[digest, owner, id]).await?;
                }
                db.change(INSERT, &[&version, digest, &now_micros()])
                    .await?;
            }
            let old_version = version - i64::from(MAX_REMEMBERED);
            let old_time = now_micros() - REMEMBERED_FOR.as_micros() as i64;
            db.change(PRUNE, &[&old_version, &old_time]).await?;
        })?;
        erased.runs += running;
        erased.conversations = records.len() as u64;
        if erased != Erased::default() {
            self.empty_log().await;
        }
        Ok((erased, records))
    }
}
