//! Keys with different scopes have different candidates, so a router learns separately for each.

use crate::agent::Scope;

/// A router as the keys of one scope see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ScopedRouter {
    /// Empty for the default router.
    pub name: String,
    pub scope: Scope,
}

impl ScopedRouter {
    pub(crate) fn new(name: &str, scope: &Scope) -> Self {
        Self {
            name: name.to_owned(),
            scope: scope.clone(),
        }
    }

    /// The name followed by the scope's JSON list. A name cannot contain a bracket.
    pub(crate) fn id(&self) -> String {
        format!("{}{}", self.name, self.scope.to_column())
    }

    pub(crate) fn from_id(id: &str) -> Self {
        let (name, scope) = id.split_at(id.find('[').unwrap_or(id.len()));
        Self::new(name, &Scope::from_column(scope))
    }
}
