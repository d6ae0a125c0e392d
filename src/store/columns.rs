//! The parts that the decision and label tables have in common: a list of agents in one column, and
//! paging from the newest row to the oldest.

use std::fmt;
use std::str::FromStr;

/// Writes name keys so that [`name_list`] of one of them is a substring exactly if it is in the list.
pub(super) fn name_list(keys: &[impl AsRef<str>]) -> String {
    let lines = keys.iter().flat_map(|key| [key.as_ref(), "\n"]);
    std::iter::once("\n").chain(lines).collect()
}

pub(super) fn parse_name_list(list: &str) -> Vec<String> {
    list.lines().skip(1).map(String::from).collect()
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
        const RULE: &str = "must be the next_cursor of an earlier page";
        let (time_ms, id) = text.split_once('_').ok_or(RULE)?;
        let time_ms = time_ms.parse().or(Err(RULE))?;
        let id = uuid::Uuid::try_parse(id).or(Err(RULE))?.to_string();
        Ok(Self { time_ms, id })
    }
}

/// One page of a list.
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// `None` on the last page.
    pub next: Option<Cursor>,
}

impl<T> Page<T> {
    /// `items` holds one more than `limit` if there is a next page. `at` gives an item's time and id.
    pub(crate) fn new(mut items: Vec<T>, limit: usize, at: impl Fn(&T) -> (i64, String)) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        let last = items.last().filter(|_| has_more).map(at);
        let next = last.map(|(time_ms, id)| Cursor { time_ms, id });
        Self { items, next }
    }

    pub(crate) fn filter_map<U>(self, convert: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page {
            items: self.items.into_iter().filter_map(convert).collect(),
            next: self.next,
        }
    }
}
