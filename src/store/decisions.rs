//! Queries for the stored decision log.

use sqlx::QueryBuilder;

use super::columns::name_list;
use super::listing::{HAS_AGENT, when};
use super::statement::{Params, Statements};
use super::{Access, BATCH_ROWS, BULK_TIMEOUT, Cursor, Origin, Page, Result, Store};
use crate::agent::Scope;

/// What decisions can be filtered by. Absent text is empty.
pub(crate) struct DecisionColumns<'a> {
    pub id: &'a str,
    pub time_ms: i64,
    pub owner: &'a str,
    pub scope: Scope,
    /// The teams whose agents were called.
    pub teams: Scope,
    pub router: &'a str,
    pub conversation_id: &'a str,
    pub request_id: &'a str,
    /// The name keys of the selected agents.
    pub agents: Vec<String>,
    pub is_fallback: bool,
    pub is_no_match: bool,
    pub is_declined: bool,
    pub probability: Option<f64>,
    pub origin: &'a Origin,
}

/// Selects decisions. Each condition that is `None` matches every decision.
#[derive(Clone)]
pub(crate) struct DecisionFilter {
    pub limit: usize,
    pub before: Cursor,
    pub since_ms: i64,
    /// The name key of a selected agent.
    pub agent: Option<String>,
    /// A part of the name key of a selected agent.
    pub agent_part: Option<String>,
    pub owner: Option<String>,
    /// Matches the decisions whose key has a scope that this one covers, or that called the agents of
    /// one of its teams.
    pub scope: Scope,
    pub router: Option<String>,
    pub conversation_id: Option<String>,
    pub request_id: Option<String>,
    pub fallback: Option<bool>,
    pub no_match: Option<bool>,
    pub declined: Option<bool>,
    pub below: Option<f64>,
}

impl DecisionFilter {
    /// Applies the conditions of [`Store::decisions`] to a decision in memory.
    pub(crate) fn matches(&self, row: &DecisionColumns) -> bool {
        let equals =
            |wanted: &Option<String>, value| wanted.as_deref().is_none_or(|it| it == value);
        (row.time_ms, row.id) < (self.before.time_ms, self.before.id.as_str())
            && row.time_ms >= self.since_ms
            && self.matches_agents(&row.agents)
            && self.allows(row.owner, &row.scope, &row.teams)
            && equals(&self.router, row.router)
            && equals(&self.conversation_id, row.conversation_id)
            && equals(&self.request_id, row.request_id)
            && self.fallback.is_none_or(|it| it == row.is_fallback)
            && self.no_match.is_none_or(|it| it == row.is_no_match)
            && self.declined.is_none_or(|it| it == row.is_declined)
            && (self.below).is_none_or(|below| row.probability.is_some_and(|p| p < below))
    }

    fn allows(&self, owner: &str, key_tags: &Scope, teams: &Scope) -> bool {
        self.owner.as_deref().is_none_or(|it| it == owner)
            && (self.scope.covers(key_tags) || self.scope.shares_tag(teams))
    }

    /// Applies the conditions on the name keys of the selected agents.
    pub(crate) fn matches_agents(&self, selected: &[String]) -> bool {
        let has_part = |part: &String| selected.iter().any(|key| key.contains(part));
        self.agent.as_ref().is_none_or(|it| selected.contains(it))
            && self.agent_part.as_ref().is_none_or(has_part)
    }
}

fn billionths(probability: f64) -> i64 {
    (probability * 1e9).round() as i64
}

impl Store {
    /// Saves decisions, each with its record. One that is already stored is skipped, so a write whose
    /// outcome is unknown can be repeated. So is one whose origin has been erased.
    pub(crate) async fn save_decisions(
        &self,
        rows: &[(DecisionColumns<'_>, String)],
    ) -> Result<()> {
        transaction!(self, Access::Save, BULK_TIMEOUT, |db| {
            read_erasures!(self, db, lock);
            let rows = Vec::from_iter(rows.iter().filter(|it| !self.is_erased(it.0.origin)));
            for batch in rows.chunks(BATCH_ROWS) {
                let mut insert = QueryBuilder::new("INSERT INTO router_decisions ");
                insert.push_values(batch, |mut values, (row, record)| {
                    values.push_bind(row.id).push_bind(row.time_ms);
                    values.push_bind(row.owner).push_bind(row.scope.to_column());
                    values.push_bind(row.router);
                    values.push_bind(row.conversation_id);
                    values.push_bind(row.request_id);
                    values.push_bind(name_list(&row.agents));
                    values.push_bind(row.is_fallback).push_bind(row.is_no_match);
                    values.push_bind(row.probability.map(billionths));
                    values.push_bind(record).push_bind(row.teams.to_column());
                    values.push_bind(&row.origin.user);
                    values.push_bind(row.is_declined);
                });
                let insert = insert.push(" ON CONFLICT DO NOTHING").build();
                insert.persistent(false).execute(&mut *db).await?;
            }
        })
    }

    /// Returns the records that match the filter, newest first.
    pub(crate) async fn decisions(&self, filter: &DecisionFilter) -> Result<Page<String>> {
        const SELECT: &str = "SELECT time_ms, id, record FROM router_decisions";
        const IS_VISIBLE: &str = "replace(?, '\n' || key_tags || teams || '\n', '') <> ?";
        const GROUPS: &str = "SELECT key_tags, teams, owner, time_ms FROM router_decision_groups";
        let is_by_group = !filter.scope.is_unlimited() || filter.owner.is_some();
        let mut groups: Vec<(String, String, String, i64)> = Vec::new();
        if is_by_group {
            groups = self.select(GROUPS, &[]).await?;
        }
        let parse = Scope::from_column;
        groups.retain(|(tags, teams, owner, _)| filter.allows(owner, &parse(tags), &parse(teams)));
        let visible = groups.iter().map(|(tags, teams, ..)| tags.clone() + teams);
        let visible = is_by_group.then(|| name_list(&Vec::from_iter(visible)));
        let agent = filter.agent.as_ref().map(|key| name_list(&[key]));
        let below = filter.below.map(billionths);
        let all = [
            when("time_ms >= ?", Some(&filter.since_ms)),
            when(HAS_AGENT, agent.as_ref()),
            when(HAS_AGENT, filter.agent_part.as_ref()),
            when("owner = ?", filter.owner.as_ref()),
            when("router = ?", filter.router.as_ref()),
            when("conversation_id = ?", filter.conversation_id.as_ref()),
            when("request_id = ?", filter.request_id.as_ref()),
            when("is_fallback = ?", filter.fallback.as_ref()),
            when("is_no_match = ?", filter.no_match.as_ref()),
            when("is_declined = ?", filter.declined.as_ref()),
            when("probability < ?", below.as_ref()),
        ];
        let part = |newest_ms, own: &[_]| (newest_ms, [own, &all].concat());
        let is_visible = when(IS_VISIBLE, visible.as_ref());
        let by_id = |sql, id| part(i64::MAX, &[when(sql, Some(id)), is_visible]);
        // Each part is one range of one index. A partial index needs its own condition repeated.
        let parts = match (&filter.request_id, &filter.conversation_id) {
            (Some(id), _) => vec![by_id("id = ?", id), by_id("request_id <> id", id)],
            (_, Some(id)) if !id.is_empty() => vec![by_id("conversation_id <> ''", id)],
            _ if !is_by_group => vec![part(i64::MAX, &[])],
            _ => Vec::from_iter(groups.iter().map(|(tags, teams, owner, newest_ms)| {
                let tags = when("key_tags = ?", Some(tags));
                let teams = when("teams = ?", Some(teams));
                part(*newest_ms, &[tags, teams, when("owner = ?", Some(owner))])
            })),
        };
        let at = |(time_ms, id, _): &(i64, String, String)| (*time_ms, id.clone());
        let page = self.page(SELECT, parts, (&filter.before, filter.limit), at);
        Ok(page.await?.filter_map(|(_, _, record)| Some(record)))
    }

    /// Returns a decision's record, unless it is older than `since_ms`.
    pub(crate) async fn decision(&self, id: &str, since_ms: i64) -> Result<Option<String>> {
        const SELECT: &str = "SELECT record FROM router_decisions WHERE id = $1 AND time_ms >= $2";
        let mut rows = self.look_up(SELECT, &[&id, &since_ms]).await?;
        Ok(rows.pop().map(|(record,)| record))
    }

    /// Deletes the decisions that are older than `since_ms`, and those above `max_records`. The latter
    /// are the oldest of the largest groups, where a group has the same key, key tags and teams.
    pub(crate) async fn prune_decisions(&self, since_ms: i64, max_records: usize) -> Result<()> {
        const GROUPS: &str = "SELECT key_tags, teams, owner, COUNT(*), MIN(time_ms) \
            FROM router_decisions GROUP BY key_tags, teams, owner ORDER BY 4";
        const NEWEST_EXCESS: &str = "SELECT time_ms, id FROM router_decisions \
            WHERE key_tags = $1 AND teams = $2 AND owner = $3 \
            ORDER BY time_ms DESC, id DESC LIMIT 1 OFFSET $4";
        const DELETE: &str = "DELETE FROM router_decisions WHERE id IN (\
            SELECT id FROM router_decisions \
            WHERE key_tags = $1 AND teams = $2 AND owner = $3 AND (time_ms, id) <= ($4, $5) \
            ORDER BY time_ms, id LIMIT $6)";
        let groups: Vec<(String, String, String, i64, i64)> = self.select(GROUPS, &[]).await?;
        let mut room = max_records as i64;
        for (index, (tags, teams, owner, count, oldest_ms)) in groups.iter().enumerate() {
            // The smaller groups come first, and leave what they do not need to the others.
            let kept = (room / (groups.len() - index) as i64).min(*count);
            room -= kept;
            let mut cutoff = (*oldest_ms < since_ms).then(|| (since_ms, String::new()));
            if kept < *count {
                let params: Params = &[tags, teams, owner, &kept];
                cutoff = cutoff.max(self.select(NEWEST_EXCESS, params).await?.pop());
            }
            while let Some((time_ms, id)) = &cutoff {
                let params: Params = &[tags, teams, owner, time_ms, id, &(BATCH_ROWS as i64)];
                let deleted = transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                    db.change(DELETE, params).await?
                })?;
                if deleted < BATCH_ROWS as u64 {
                    break;
                }
            }
        }
        Ok(())
    }
}
