//! Queries for labels, their vectors, and each router's learning record. Every write first increments
//! one version number. That serialises the writes of all replicas, and lets each replica find the
//! rows that it has not read.

use std::collections::HashMap;

use super::columns::{name_list, parse_name_list};
use super::listing::{HAS_AGENT, when};
use super::statement::{Params, Statements};
use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Cursor, Page, Result, Store};
use super::{LabelSource, ScopedRouter, StoredLabel};
use crate::agent::Scope;
use crate::json;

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

/// A label's id, time, version, router, key tags, source, agents and record.
type RawRow = (String, i64, i64, String, String, String, String, String);

/// Returns `None` for a row that this release cannot read.
fn parse(
    (id, time_ms, _, router, key_tags, source, agents, record): RawRow,
) -> Option<StoredLabel> {
    let source = serde_json::from_value(source.into()).ok();
    let Some((source, record)) = source.zip(serde_json::from_str(&record).ok()) else {
        tracing::warn!(id, "a stored label cannot be read, and is not used");
        return None;
    };
    Some(StoredLabel {
        id,
        router: ScopedRouter::new(&router, &Scope::from_column(&key_tags)),
        source,
        agents: parse_name_list(&agents),
        time_ms,
        record,
    })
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
    pub source: Option<LabelSource>,
    pub router: Option<String>,
    /// The name key of an expected agent.
    pub agent: Option<String>,
    /// Matches the labels whose scope this one covers.
    pub scope: Scope,
}

impl Store {
    /// Returns the version of the last write, and that of the last one that deleted a label.
    pub(crate) async fn label_versions(&self) -> Result<(i64, i64)> {
        const SELECT: &str = "SELECT version, last_deletion FROM router_label_versions";
        let row = self.look_up(SELECT, &[]).await?.pop();
        Ok(row.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Returns a batch of the labels that follow a version and id, in that order, and moves `position`
    /// past them. It is `None` if no row follows.
    pub(crate) async fn labels_after(
        &self,
        position: &mut (i64, String),
    ) -> Result<Option<Vec<StoredLabel>>> {
        const SELECT: &str = "SELECT id, time_ms, version, router, key_tags, source, agents, record \
            FROM router_labels WHERE (version, id) > ($1, $2) ORDER BY version, id LIMIT $3";
        let params: Params = &[&position.0, &position.1, &(BATCH_ROWS as i64)];
        let rows: Vec<RawRow> = self.select(SELECT, params).await?;
        let Some((id, _, version, ..)) = rows.last() else {
            return Ok(None);
        };
        *position = (*version, id.clone());
        Ok(Some(rows.into_iter().filter_map(parse).collect()))
    }

    pub(crate) async fn label_ids(&self) -> Result<Vec<String>> {
        self.column("SELECT id FROM router_labels", &[]).await
    }

    /// Returns the labels that match the filter, newest first.
    pub(crate) async fn labels(&self, filter: &LabelFilter) -> Result<Page<StoredLabel>> {
        const SELECT: &str = "SELECT id, time_ms, version, router, key_tags, source, agents, record \
            FROM router_labels";
        const KEY_TAGS: &str = "SELECT DISTINCT key_tags FROM router_labels";
        const IS_VISIBLE: &str = "replace(?, '\n' || key_tags || '\n', '') <> ?";
        let mut visible = None;
        if !filter.scope.is_unlimited() {
            let mut found: Vec<String> = self.column(KEY_TAGS, &[]).await?;
            found.retain(|tags| filter.scope.covers(&Scope::from_column(tags)));
            visible = Some(name_list(&found));
        }
        let source = filter.source.map(|source| json::name(&source));
        let agent = filter.agent.as_ref().map(|key| name_list(&[key]));
        let conditions = vec![
            when("source = ?", source.as_ref()),
            when("router = ?", filter.router.as_ref()),
            when(IS_VISIBLE, visible.as_ref()),
            when(HAS_AGENT, agent.as_ref()),
        ];
        let parts = vec![(i64::MAX, conditions)];
        let at = |(id, time_ms, ..): &RawRow| (*time_ms, id.clone());
        let page = self.page(SELECT, parts, (&filter.before, filter.limit), at);
        Ok(page.await?.filter_map(parse))
    }

    /// Counts the feedback labels that name each agent, by its key.
    pub(crate) async fn count_corrections(&self) -> Result<HashMap<String, i64>> {
        const COUNT: &str =
            "SELECT agents, COUNT(*) FROM router_labels WHERE source = 'feedback' GROUP BY agents";
        let mut counts = HashMap::new();
        for (list, count) in self.select::<(String, i64)>(COUNT, &[]).await? {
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
    ) -> Result<HashMap<String, Vec<u8>>> {
        const SELECT: &str = "SELECT label_id, vector FROM router_label_vectors WHERE label_id";
        transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
            let mut select = query_by_ids!(SELECT, ids);
            select.push(" AND encoder = ").push_bind(encoder);
            let select = select.build_query_as().persistent(false);
            select.fetch_all(db).await?.into_iter().collect()
        })
    }

    /// Writes labels in order, and vectors of any labels that then exist. A label replaces the one
    /// with its id, except that a model's label never replaces feedback. A label whose origin has been
    /// erased is skipped.
    pub(crate) async fn save_labels(
        &self,
        labels: &[StoredLabel],
        vectors: &[LabelVectorRow],
    ) -> Result<()> {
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
        transaction!(self, Access::Save, BULK_TIMEOUT, |db| {
            read_erasures!(self, db, lock);
            let version: i64 = sqlx::query_scalar(NEXT_VERSION).fetch_one(&mut *db).await?;
            for label in labels
                .iter()
                .filter(|it| !self.is_erased(&it.record.origin))
            {
                let (id, source, record) = (&label.id, json::name(&label.source), &label.record);
                let upsert = sqlx::query(UPSERT).bind(id).bind(&label.router.name);
                let upsert = upsert.bind(label.router.scope.to_column()).bind(source);
                let upsert = upsert.bind(name_list(&label.agents)).bind(label.time_ms);
                let upsert = upsert.bind(version).bind(json::raw(record).to_string());
                let is_written = upsert.execute(&mut *db).await?.rows_affected() > 0;
                for subject in record.origin.subjects().filter(|_| is_written) {
                    db.change(ADD_ORIGIN, &[id, subject, &source]).await?;
                }
            }
            for row in vectors {
                let params: Params = &[&row.label_id, &row.encoder, &row.vector];
                db.change(UPSERT_VECTOR, params).await?;
            }
        })
    }

    /// Deletes one label of any source, and returns whether it existed.
    pub(crate) async fn delete_label(&self, id: &str) -> Result<bool> {
        transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
            db.change(BEGIN_DELETION, &[]).await?;
            let delete = "DELETE FROM router_labels WHERE id = $1";
            db.change(delete, &[&id]).await? > 0
        })
    }

    /// Deletes these labels, unless feedback has replaced them in the meantime.
    pub(crate) async fn delete_learned_labels(&self, ids: &[String]) -> Result<()> {
        const DELETE: &str = "DELETE FROM router_labels WHERE source = 'model' AND id";
        for batch in ids.chunks(BATCH_ROWS) {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                db.change(BEGIN_DELETION, &[]).await?;
                let mut delete = query_by_ids!(DELETE, batch);
                delete.build().persistent(false).execute(db).await?;
            })?;
        }
        Ok(())
    }

    /// Deletes all the labels that came from a model, and the learning records.
    pub(crate) async fn delete_all_learned(&self) -> Result<()> {
        const DELETE: &str = "DELETE FROM router_labels WHERE source = 'model'";
        transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
            db.change(BEGIN_DELETION, &[]).await?;
            db.change(DELETE, &[]).await?;
            db.change("DELETE FROM router_learning", &[]).await?;
        })
    }

    /// Returns each learning record, with the id of its router and scope.
    pub(crate) async fn learning_records(&self) -> Result<Vec<(String, String)>> {
        const SELECT: &str = "SELECT router, record FROM router_learning";
        self.select(SELECT, &[]).await
    }

    /// Rewrites a router's learning record. Concurrent updates are serialised.
    pub(crate) async fn update_learning_record(
        &self,
        router: &str,
        update: impl FnOnce(Option<&str>) -> String,
    ) -> Result<()> {
        const SELECT: &str = "SELECT record FROM router_learning WHERE router = $1";
        const UPSERT: &str = "INSERT INTO router_learning VALUES ($1, $2) \
            ON CONFLICT (router) DO UPDATE SET record = excluded.record";
        transaction!(self, Access::Save, BULK_TIMEOUT, |db| {
            db.change(NEXT_VERSION, &[]).await?;
            let old: Vec<(String,)> = db.rows(SELECT, &[&router]).await?;
            let record = update(old.first().map(|(record,)| record.as_str()));
            db.change(UPSERT, &[&router, &record]).await?;
        })
    }
}
