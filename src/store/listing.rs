//! Reads a page of a table, newest first. A query holds only the conditions that are set, because a
//! database cannot choose an index for a condition that may match everything.

use std::cmp::Reverse;

use super::statement::{Param, Row, Statements};
use super::{Access, BULK_TIMEOUT, Cursor, Database, Page, Result, Store};

/// Makes PostgreSQL take the index that leaves the fewest rows to read. It would otherwise assume that
/// the matches are spread evenly, and search the whole table for them in the order of time.
const PREFER_INDEXES: &str =
    "SELECT set_config('random_page_cost', '0', true), set_config('enable_seqscan', 'off', true)";

/// Whether a row's agents include some text. `replace` is the one test for a substring that both
/// databases have and that needs no escaping.
pub(super) const HAS_AGENT: &str = "replace(agents, ?, '') <> agents";

type Condition<'a> = Option<(&'static str, &'a dyn Param)>;

/// A condition that applies if there is a value. Any `?` in it stands for that value.
pub(super) fn when<'a>(sql: &'static str, value: Option<&'a impl Param>) -> Condition<'a> {
    Some((sql, value?))
}

impl Store {
    /// Merges parts of a table that have no row in common into one page. Each part is given by a time
    /// that none of its rows is after, and by its conditions. `at` gives a row's time and id.
    pub(super) async fn page<T: Row>(
        &self,
        select: &'static str,
        mut parts: Vec<(i64, Vec<Condition<'_>>)>,
        (before, limit): (&Cursor, usize),
        at: impl Fn(&T) -> (i64, String),
    ) -> Result<Page<T>> {
        parts.sort_by_key(|(newest_ms, _)| Reverse(*newest_ms));
        let mut rows: Vec<T> = Vec::new();
        transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
            if matches!(self.database, Database::Postgres(_)) {
                db.change(PREFER_INDEXES, &[]).await?;
            }
            for (newest_ms, mut conditions) in parts {
                // Once the page is full, a row that is older than its end cannot enter it.
                let end_ms = rows.get(limit).map(|row| at(row).0);
                if end_ms > Some(newest_ms) {
                    break;
                }
                // Of two lower bounds, SQLite ends its search at the first.
                conditions.insert(0, when("time_ms >= ?", end_ms.as_ref()));
                let mut sql = format!("{select} WHERE (time_ms, id) < ($1, $2)");
                let mut params: Vec<&dyn Param> = vec![&before.time_ms, &before.id];
                for (condition, value) in conditions.into_iter().flatten() {
                    params.push(value);
                    sql += &format!(" AND {condition}").replace('?', &format!("${}", params.len()));
                }
                sql += &format!(" ORDER BY time_ms DESC, id DESC LIMIT {}", limit + 1);
                rows.extend(db.rows(sqlx::AssertSqlSafe(sql), &params).await?);
                rows.sort_by_cached_key(|row| Reverse(at(row)));
                rows.truncate(limit + 1);
            }
        })?;
        Ok(Page::new(rows, limit, at))
    }
}
