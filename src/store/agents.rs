//! Queries for stored agents. Every write increments a single version number, which orders the
//! writes of all replicas and lets each replica find the changes that it has missed.

use std::collections::BTreeSet;

use sqlx::QueryBuilder;

use super::columns::{name_list, parse_name_list};
use super::labels::{BEGIN_DELETION, REMOVE_AGENT};
use super::statement::Statements;
use super::watch::NOTIFY;
use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Database, Result, Store};

#[derive(Debug, PartialEq)]
pub(crate) struct AgentRow {
    pub key: String,
    pub position: i64,
    pub revision: i64,
    /// Empty if the reader already has this revision.
    pub record: String,
}

impl Store {
    /// Returns every agent in order of registration. Only rows written after `known_version`
    /// include their record.
    pub(crate) async fn agents(&self, known_version: i64) -> Result<Vec<AgentRow>> {
        const SELECT: &str = "SELECT name_key, position, revision, \
            CASE WHEN revision > $1 THEN record ELSE '' END FROM router_agents ORDER BY position";
        let rows = self.select(SELECT, &[&known_version]).await?;
        let agent = |(key, position, revision, record)| AgentRow {
            key,
            position,
            revision,
            record,
        };
        Ok(rows.into_iter().map(agent).collect())
    }

    /// Atomically writes and removes agents as version `base + 1`. Returns `false` if the version
    /// is no longer `base`, because another replica wrote first. A removed agent's labels go with it.
    pub(crate) async fn commit(
        &self,
        base: i64,
        rows: &[AgentRow],
        remove: &BTreeSet<String>,
    ) -> Result<bool> {
        const INCREMENT_VERSION: &str =
            "UPDATE router_registry SET version = version + 1 WHERE version = $1";
        const INSERT: &str = "INSERT INTO router_agents (name_key, position, revision, record) ";
        const OR_REPLACE: &str = " ON CONFLICT (name_key) DO UPDATE \
            SET revision = excluded.revision, record = excluded.record";
        const DELETE: &str = "DELETE FROM router_agents WHERE name_key = $1";
        const LABELLED: &str = "SELECT DISTINCT agents FROM router_labels";
        const COUNT: &str = "SELECT COUNT(*) FROM router_agents";
        // When SQLite moves a row between pages, it can leave a copy that `secure_delete` misses.
        // Emptying the table overwrites every page, and with it every earlier secret.
        const REWRITE: &str = "CREATE TEMP TABLE kept AS SELECT * FROM router_agents; \
            DELETE FROM router_agents; INSERT INTO router_agents SELECT * FROM kept; \
            DROP TABLE kept";
        let committed = transaction!(self, Access::Write, BULK_TIMEOUT, |db| {
            if db.change(INCREMENT_VERSION, &[&base]).await? == 0 {
                return Ok(false);
            }
            let before: i64 = sqlx::query_scalar(COUNT).fetch_one(&mut *db).await?;
            for batch in rows.chunks(BATCH_ROWS) {
                let mut insert = QueryBuilder::new(INSERT);
                insert.push_values(batch, |mut values, row| {
                    values.push_bind(&row.key).push_bind(row.position);
                    values.push_bind(row.revision).push_bind(&row.record);
                });
                let insert = insert.push(OR_REPLACE).build().persistent(false);
                insert.execute(&mut *db).await?;
            }
            let mut labelled = BTreeSet::new();
            if !remove.is_empty() {
                db.change(BEGIN_DELETION, &[]).await?;
                let lists: Vec<(String,)> = db.rows(LABELLED, &[]).await?;
                labelled.extend(lists.iter().flat_map(|(list,)| parse_name_list(list)));
            }
            for key in remove {
                db.change(DELETE, &[key]).await?;
            }
            // Each of these statements reads all labels, which is too slow for thousands of agents.
            for key in remove.intersection(&labelled) {
                for statement in REMOVE_AGENT {
                    db.change(statement, &[&name_list(&[key])]).await?;
                }
            }
            let after: i64 = sqlx::query_scalar(COUNT).fetch_one(&mut *db).await?;
            let only_adds = after - before == rows.len() as i64;
            if matches!(self.database, Database::Postgres(_)) {
                db.change(NOTIFY, &[]).await?;
            } else if !only_adds {
                sqlx::raw_sql(REWRITE).execute(&mut *db).await?;
            }
            true
        })?;
        self.empty_log().await;
        Ok(committed)
    }
}
