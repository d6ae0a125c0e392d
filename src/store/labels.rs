//! Queries for labels, their vectors, and each router's learning record. Every write first increments
//! one version number. That serialises the writes of all replicas, and lets each replica find the
//! rows that it has not read.

use std::collections::HashMap;

use super::columns::{name_list, parse_name_list};
use super::{
    Access, BATCH_ROWS, BULK_TIMEOUT, Cursor, Origin, Page, ROW_TIMEOUT, Store, StoreError,
};
use crate::agent::Scope;

const NEXT_VERSION: &str =
    "UPDATE router_label_versions SET version = version + 1 RETURNING version";
/// Takes the place of [`NEXT_VERSION`] in a write that deletes labels.
pub(super) const BEGIN_DELETION: &str =
    "UPDATE router_label_versions SET version = version + 1, last_deletion = version + 1";

/// The statements that remove an agent from all labels, in order. Each takes the agent's
/// [`name_list`]. A label that names other agents too keeps those.
pub(super) const REMOVE_AGENT: [&str; 2] = [
    "DELETE FROM router_labels WHERE agents = $1",
    "UPDATE router_labels \
        SET agents = replace(agents, $1, '\n'), version = (SELECT version FROM router_label_versions) \
        WHERE replace(agents, $1, '') <> agents",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LabelVersions {
    pub version: i64,
    /// The version that last deleted a label.
    pub last_deletion: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LabelRow {
    pub id: String,
    /// Empty for the default router.
    pub router: String,
    pub scope: Scope,
    /// `feedback` or `model`.
    pub source: String,
    /// The name keys of the expected agents.
    pub agents: Vec<String>,
    pub time_ms: i64,
    /// The store sets this when it writes the row.
    pub version: i64,
    pub record: String,
    /// This is written, but not read back.
    pub origin: Origin,
}

type RawRow = (String, String, String, String, String, i64, i64, String);

impl From<RawRow> for LabelRow {
    fn from((id, router, key_tags, source, agents, time_ms, version, record): RawRow) -> Self {
        Self {
            id,
            router,
            scope: Scope::from_column(&key_tags),
            source,
            agents: parse_name_list(&agents),
            time_ms,
            version,
            record,
            origin: Origin::default(),
        }
    }
}

pub(crate) struct LabelVectorRow {
    pub label_id: String,
    pub encoder: String,
    pub vector: Vec<u8>,
}

/// Selects labels. Each condition that is `None` matches every label.
#[derive(Clone)]
pub(crate) struct LabelFilter {
    pub limit: usize,
    pub before: Cursor,
    pub source: Option<String>,
    pub router: Option<String>,
    /// The name key of an expected agent.
    pub agent: Option<String>,
    /// Matches the labels whose scope this one covers.
    pub scope: Scope,
}

macro_rules! select_labels {
    ($rest:literal) => {
        concat!(
            "SELECT id, router, key_tags, source, agents, time_ms, version, record FROM router_labels ",
            $rest
        )
    };
}

impl Store {
    pub(crate) async fn label_versions(&self) -> Result<LabelVersions, StoreError> {
        const SELECT: &str = "SELECT version, last_deletion FROM router_label_versions";
        let (version, last_deletion) =
            transaction!(self, Access::Read, ROW_TIMEOUT, |connection| {
                sqlx::query_as(SELECT).fetch_one(connection).await?
            })?;
        Ok(LabelVersions {
            version,
            last_deletion,
        })
    }

    /// Returns a batch of the labels that follow this version and id, in that order.
    pub(crate) async fn labels_after(
        &self,
        version: i64,
        id: &str,
    ) -> Result<Vec<LabelRow>, StoreError> {
        const SELECT: &str =
            select_labels!("WHERE (version, id) > ($1, $2) ORDER BY version, id LIMIT $3");
        let rows: Vec<RawRow> = transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_as(SELECT).bind(version).bind(id);
            select.bind(BATCH_ROWS as i64).fetch_all(connection).await?
        })?;
        Ok(rows.into_iter().map(LabelRow::from).collect())
    }

    pub(crate) async fn label_ids(&self) -> Result<Vec<String>, StoreError> {
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_scalar("SELECT id FROM router_labels");
            select.fetch_all(connection).await?
        })
    }

    /// Returns the labels that match the filter, newest first.
    pub(crate) async fn labels(&self, filter: &LabelFilter) -> Result<Page<LabelRow>, StoreError> {
        const SELECT: &str = select_labels!(
            "WHERE (time_ms, id) < ($1, $2) \
                AND source = COALESCE($3, source) AND router = COALESCE($4, router) \
                AND ($5 IS NULL OR replace($5, '\n' || key_tags || '\n', '') <> $5) \
                AND ($7 IS NULL OR replace(agents, $7, '') <> agents) \
            ORDER BY time_ms DESC, id DESC LIMIT $6"
        );
        const KEY_TAGS: &str = "SELECT DISTINCT key_tags FROM router_labels";
        let key_tags = self
            .matching_tags(KEY_TAGS, &filter.scope, Scope::covers)
            .await?;
        let rows: Vec<RawRow> = transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_as(SELECT)
                .bind(filter.before.time_ms)
                .bind(&filter.before.id)
                .bind(&filter.source)
                .bind(&filter.router)
                .bind(&key_tags)
                .bind(filter.limit as i64 + 1)
                .bind(filter.agent.as_ref().map(|key| name_list(&[key])));
            select.fetch_all(connection).await?
        })?;
        let rows = rows.into_iter().map(LabelRow::from).collect();
        Ok(Page::new(rows, filter.limit, |row| Cursor {
            time_ms: row.time_ms,
            id: row.id.clone(),
        }))
    }

    /// Counts the feedback labels that name each agent, by its key.
    pub(crate) async fn count_corrections(&self) -> Result<HashMap<String, i64>, StoreError> {
        const COUNT: &str =
            "SELECT agents, COUNT(*) FROM router_labels WHERE source = 'feedback' GROUP BY agents";
        let rows: Vec<(String, i64)> =
            transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
                sqlx::query_as(COUNT).fetch_all(connection).await?
            })?;
        let mut counts = HashMap::new();
        for (list, count) in rows {
            for key in parse_name_list(&list) {
                *counts.entry(key).or_default() += count;
            }
        }
        Ok(counts)
    }

    /// Returns an encoder's stored vectors by label id, for one batch of labels that is not empty.
    pub(crate) async fn label_vectors(
        &self,
        encoder: &str,
        ids: &[&str],
    ) -> Result<HashMap<String, Vec<u8>>, StoreError> {
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let mut select = query_by_ids!(
                "SELECT label_id, vector FROM router_label_vectors WHERE label_id",
                ids
            );
            select.push(" AND encoder = ").push_bind(encoder);
            let select = select.build_query_as().persistent(false);
            select.fetch_all(connection).await?.into_iter().collect()
        })
    }

    /// Writes labels in order, and vectors of any labels that then exist. A label replaces the one
    /// with its id, except that a model's label never replaces feedback. A label whose origin has been
    /// erased is skipped.
    pub(crate) async fn save_labels(
        &self,
        labels: &[LabelRow],
        vectors: &[LabelVectorRow],
    ) -> Result<(), StoreError> {
        const UPSERT: &str = "INSERT INTO router_labels VALUES ($1, $2, $3, $4, $5, $6, $7, $8) \
            ON CONFLICT (id) DO UPDATE SET source = excluded.source, agents = excluded.agents, \
                time_ms = excluded.time_ms, version = excluded.version, record = excluded.record \
            WHERE excluded.source = 'feedback' OR router_labels.source = 'model'";
        const UPSERT_VECTOR: &str = "INSERT INTO router_label_vectors \
            SELECT id, $2, $3 FROM router_labels WHERE id = $1 \
            ON CONFLICT (label_id, encoder) DO UPDATE SET vector = excluded.vector";
        // The limit bounds the table. An input that has so many origins belongs to nobody in particular,
        // unlike the history that feedback comes with.
        const ADD_ORIGIN: &str = "INSERT INTO router_label_origins SELECT $1, $2 \
            WHERE $3 = 'feedback' OR (SELECT COUNT(*) FROM router_label_origins WHERE label_id = $1) < 100 \
            ON CONFLICT DO NOTHING";
        transaction!(self, Access::Save, BULK_TIMEOUT, |connection| {
            read_erasures!(self, connection, lock);
            let next = sqlx::query_scalar(NEXT_VERSION);
            let version: i64 = next.fetch_one(&mut *connection).await?;
            for row in labels.iter().filter(|it| !self.is_erased(&it.origin)) {
                let upsert = sqlx::query(UPSERT).bind(&row.id).bind(&row.router);
                let upsert = upsert.bind(row.scope.to_column());
                let upsert = upsert.bind(&row.source).bind(name_list(&row.agents));
                let upsert = upsert.bind(row.time_ms).bind(version).bind(&row.record);
                let is_written = upsert.execute(&mut *connection).await?.rows_affected() > 0;
                for subject in row.origin.subjects().filter(|_| is_written) {
                    let insert = sqlx::query(ADD_ORIGIN).bind(&row.id).bind(subject);
                    insert.bind(&row.source).execute(&mut *connection).await?;
                }
            }
            for row in vectors {
                let upsert = sqlx::query(UPSERT_VECTOR).bind(&row.label_id);
                let upsert = upsert.bind(&row.encoder).bind(&row.vector);
                upsert.execute(&mut *connection).await?;
            }
        })
    }

    /// Deletes one label of any source, and returns whether it existed.
    pub(crate) async fn delete_label(&self, id: &str) -> Result<bool, StoreError> {
        transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
            sqlx::query(BEGIN_DELETION)
                .execute(&mut *connection)
                .await?;
            let delete = sqlx::query("DELETE FROM router_labels WHERE id = $1").bind(id);
            delete.execute(connection).await?.rows_affected() > 0
        })
    }

    /// Deletes these labels, unless feedback has replaced them in the meantime.
    pub(crate) async fn delete_learned_labels(&self, ids: &[String]) -> Result<(), StoreError> {
        for batch in ids.chunks(BATCH_ROWS) {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
                sqlx::query(BEGIN_DELETION)
                    .execute(&mut *connection)
                    .await?;
                let mut delete = query_by_ids!(
                    "DELETE FROM router_labels WHERE source = 'model' AND id",
                    batch
                );
                let delete = delete.build().persistent(false);
                delete.execute(connection).await?;
            })?;
        }
        Ok(())
    }

    /// Deletes all the labels that came from a model, and the learning records.
    pub(crate) async fn delete_all_learned(&self) -> Result<(), StoreError> {
        transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
            for statement in [
                BEGIN_DELETION,
                "DELETE FROM router_labels WHERE source = 'model'",
                "DELETE FROM router_learning",
            ] {
                sqlx::query(statement).execute(&mut *connection).await?;
            }
        })
    }

    /// Returns each learning record, with the id of its router and scope.
    pub(crate) async fn learning_records(&self) -> Result<Vec<(String, String)>, StoreError> {
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let select = sqlx::query_as("SELECT router, record FROM router_learning");
            select.fetch_all(connection).await?
        })
    }

    /// Rewrites a router's learning record. Concurrent updates are serialised.
    pub(crate) async fn update_learning_record(
        &self,
        router: &str,
        update: impl FnOnce(Option<&str>) -> String,
    ) -> Result<(), StoreError> {
        const SELECT: &str = "SELECT record FROM router_learning WHERE router = $1";
        const UPSERT: &str = "INSERT INTO router_learning VALUES ($1, $2) \
            ON CONFLICT (router) DO UPDATE SET record = excluded.record";
        transaction!(self, Access::Save, BULK_TIMEOUT, |connection| {
            sqlx::query(NEXT_VERSION).execute(&mut *connection).await?;
            let select = sqlx::query_scalar(SELECT).bind(router);
            let old: Option<String> = select.fetch_optional(&mut *connection).await?;
            let upsert = sqlx::query(UPSERT).bind(router);
            let upsert = upsert.bind(update(old.as_deref()));
            upsert.execute(connection).await?;
        })
    }
}
