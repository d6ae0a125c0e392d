//! The parts that the decision and label tables have in common: a list of agents in one column, the
//! filter by key tags, and paging from the newest row to the oldest.

use std::fmt;
use std::str::FromStr;

use super::{Access, BULK_TIMEOUT, Store, StoreError};
use crate::agent::Scope;

/// Writes name keys so that [`name_list`] of one of them is a substring exactly if it is in the list.
pub(super) fn name_list(keys: &[impl AsRef<str>]) -> String {
    let lines = keys.iter().flat_map(|key| [key.as_ref(), "\n"]);
    std::iter::once("\n").chain(lines).collect()
}

pub(super) fn parse_name_list(list: &str) -> Vec<String> {
    list.lines().skip(1).map(String::from).collect()
}

impl Store {
    /// Returns a [`name_list`] of the lists of tags that `select` finds and that `scope` `matches`, or
    /// `None` if the scope is unlimited.
    pub(super) async fn matching_tags(
        &self,
        select: &'static str,
        scope: &Scope,
        matches: fn(&Scope, &Scope) -> bool,
    ) -> Result<Option<String>, StoreError> {
        if scope.is_unlimited() {
            return Ok(None);
        }
        let mut found: Vec<String> =
            transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
                sqlx::query_scalar(select).fetch_all(connection).await?
            })?;
        found.retain(|column| matches(scope, &Scope::from_column(column)));
        Ok(Some(name_list(&found)))
    }
}

/// A position in a list that is ordered by time and id. The next page holds the rows before it.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) struct Cursor {
    pub time_ms: i64,
    pub id: String,
}

impl Cursor {
    /// The position that every row is before.
    pub(crate) const START: Self = Self {
        time_ms: i64::MAX,
        id: String::new(),
    };
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.time_ms, self.id)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('_').and_then(|(time_ms, id)| {
            Some(Self {
                time_ms: time_ms.parse().ok()?,
                id: uuid::Uuid::try_parse(id).ok()?.to_string(),
            })
        });
        parsed.ok_or("must be the next_cursor of an earlier page")
    }
}

/// One page of a list.
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// `None` on the last page.
    pub next: Option<Cursor>,
}

impl<T> Page<T> {
    /// `items` holds one more than `limit` if there is a next page.
    pub(crate) fn new(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> Cursor) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let next = items.last().filter(|_| has_more).map(cursor);
        Self { items, next }
    }

    pub(crate) fn filter_map<U>(self, convert: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page {
            items: self.items.into_iter().filter_map(convert).collect(),
            next: self.next,
        }
    }
}
