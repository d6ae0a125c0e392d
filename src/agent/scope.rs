//! The agents that a key can reach: all of them, or those that have one of its tags.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::spec::check_tags;
use crate::json;

/// The default scope is unlimited. It serialises as null, and a limited one as its tags.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Scope(Option<Arc<BTreeSet<String>>>);

impl Scope {
    pub(crate) fn limited_to(tags: impl IntoIterator<Item = String>) -> Self {
        Self(Some(Arc::new(tags.into_iter().collect())))
    }

    /// Checks the tags that a user has given as a scope.
    pub(crate) fn parse(tags: Vec<String>) -> Result<Self, String> {
        if tags.is_empty() {
            return Err("must have at least one tag, or be left out".into());
        }
        check_tags(&tags).map(|()| Self::limited_to(tags))
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.0.is_none()
    }

    /// The tags that it is limited to. An unlimited scope has none.
    pub(crate) fn tags(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|tags| tags.iter())
    }

    /// Whether a key with this scope can reach an agent that lacks this tag.
    pub(crate) fn reaches_beyond(&self, tag: &str) -> bool {
        self.is_unlimited() || self.tags().any(|own| own != tag)
    }

    /// Whether a key with this scope can see and call an agent with these tags.
    pub(crate) fn reaches(&self, tags: &[String]) -> bool {
        let own = self.0.as_ref();
        own.is_none_or(|own| tags.iter().any(|tag| own.contains(tag)))
    }

    /// Whether an admin key with this scope can change an agent with these tags.
    pub(crate) fn manages(&self, tags: &[String]) -> bool {
        let own = self.0.as_ref();
        self.reaches(tags) && own.is_none_or(|own| tags.iter().all(|tag| own.contains(tag)))
    }

    /// Whether this scope reaches every agent that `other` can reach.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(own), Some(other)) => own.is_superset(other),
        }
    }

    /// Whether both are limited to some tag that they have in common.
    pub(crate) fn shares_tag(&self, other: &Self) -> bool {
        self.tags().any(|tag| other.tags().any(|it| it == tag))
    }

    /// A number that is lower than that of any other scope which covers this one.
    pub(crate) fn width(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |tags| tags.len())
    }

    /// Returns the one line that the store keeps: the tags as a JSON list, or nothing if unlimited.
    pub(crate) fn to_column(&self) -> String {
        let tags = self.0.as_ref();
        tags.map_or_else(String::new, |tags| json::raw(tags).get().to_owned())
    }

    /// Text that cannot be read gives a scope that reaches nothing.
    pub(crate) fn from_column(column: &str) -> Self {
        Self((!column.is_empty()).then(|| serde_json::from_str(column).unwrap_or_default()))
    }
}

/// The tags, separated by commas.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.tags().map(String::as_str)).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(list: &str) -> Vec<String> {
        list.split_terminator(',').map(String::from).collect()
    }

    #[test]
    fn one_tag_reaches_an_agent_and_all_are_needed_to_manage_it() {
        let scope = Scope::limited_to(tags("shop,faq"));
        let allows = |list| (scope.reaches(&tags(list)), scope.manages(&tags(list)));
        assert_eq!(allows("faq,shop"), (true, true));
        assert_eq!(allows("shop,hr"), (true, false));
        assert_eq!(allows("Shop"), (false, false));
        assert_eq!(allows(""), (false, false));
        assert!(Scope::default().manages(&[]));
    }

    #[test]
    fn a_scope_is_stored_as_one_line_whatever_its_tags_hold() {
        let scope = Scope::limited_to(tags("b\n\",a"));
        assert_eq!(scope.to_column(), r#"["a","b\n\""]"#);
        assert_eq!(Scope::from_column(&scope.to_column()), scope);
        assert!(Scope::from_column("").is_unlimited());
        assert!(!Scope::from_column("damaged").covers(&scope));
    }
}
