//! Describes a write to the registry, and computes the records that result from it. This module
//! does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::action::{Action, Checker, Precondition, name_is_repeated, name_is_taken};
use super::import::{Import, Step};
use super::{RegistryError, Source};
use crate::agent::{AgentSpec, Scope, name_key};
use crate::json::Invalid;

/// The key that makes an edit.
#[derive(Default)]
pub(crate) struct Editor {
    /// Empty on a server without keys.
    pub name: Arc<str>,
    pub scope: Scope,
}

pub(crate) enum Edit {
    /// `is_array` is true if the body was an array, even of one agent. Error paths then start with an
    /// index.
    Create {
        specs: Vec<AgentSpec>,
        is_array: bool,
    },
    One {
        name: String,
        precondition: Precondition,
        action: Action,
    },
    Import(Import),
}

#[derive(Default)]
pub(super) struct Change {
    /// The records to write, by their index in the edit.
    pub specs: BTreeMap<usize, AgentSpec>,
    /// The keys of the agents to remove.
    pub remove: BTreeSet<String>,
    /// What an import does with each of its records.
    pub steps: Vec<Step>,
}

impl Edit {
    /// Returns the path that errors use for the record at `index`.
    pub(super) fn path(&self, index: usize) -> String {
        match self {
            Self::Create { is_array: true, .. } => format!("[{index}]"),
            Self::Import(_) => Import::path(index),
            _ => String::new(),
        }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        matches!(self, Self::Import(import) if import.dry_run)
    }

    /// Computes the change that this edit makes.
    pub(super) async fn apply(&self, checker: &Checker<'_>) -> Result<Change, RegistryError> {
        let mut change = Change::default();
        let mut invalid = Invalid::default();
        match self {
            Self::One {
                name,
                precondition,
                action,
            } => match checker.apply(name, precondition, action)? {
                Some(spec) => change.specs = [(0, spec)].into(),
                None => change.remove = [name_key(name)].into(),
            },
            Self::Create { specs, .. } => {
                for (index, spec) in specs.iter().enumerate() {
                    match checker.create(spec.clone()) {
                        Ok(spec) => change.specs.extend([(index, spec)]),
                        Err(error) => self.refuse(index, error, &mut invalid)?,
                    }
                }
            }
            Self::Import(import) => {
                for (index, record) in import.records.iter().enumerate() {
                    let mut step = Step::default();
                    match record.apply(checker, &mut step) {
                        Ok(spec) => change.specs.extend(spec.map(|spec| (index, spec))),
                        Err(error) => self.refuse(index, error, &mut invalid)?,
                    }
                    change.steps.push(step);
                    // On one core, thousands of agents would otherwise hold up the requests.
                    tokio::task::coop::consume_budget().await;
                }
                let listed = BTreeSet::from_iter(change.steps.iter().map(|it| name_key(&it.name)));
                for name in &import.remove {
                    if listed.contains(&name_key(name)) {
                        invalid.add("remove", format!("names {name:?}, which agents also has"));
                    }
                    checker.apply(name, &Precondition::default(), &Action::Delete)?;
                    change.remove.insert(name_key(name));
                }
            }
        }
        Ok(invalid.or(change)?)
    }

    /// Adds the reason why a record is refused to `invalid`, or returns it if it has a status of its
    /// own. An import lists every reason with its record, so that the file can be fixed at once.
    fn refuse(
        &self,
        index: usize,
        error: RegistryError,
        invalid: &mut Invalid,
    ) -> Result<(), RegistryError> {
        match (error, self) {
            (RegistryError::Invalid(errors), _) => invalid.extend_at(&self.path(index), errors),
            (error, Self::Import(_)) => invalid.add(&self.path(index), error),
            (error, _) => return Err(error),
        }
        Ok(())
    }

    /// Checks the completed records for name conflicts, and against the limits on the total number
    /// of agents and examples.
    pub(super) fn check(&self, change: &Change, checker: &Checker) -> Result<(), RegistryError> {
        let (agents, scope, rules) = (&checker.all, checker.scope, checker.rules);
        let mut invalid = Invalid::default();
        let mut touched = change.remove.clone();
        for (&index, AgentSpec { name, .. }) in &change.specs {
            let must_be_new = match self {
                Self::Create { .. } => true,
                Self::One { .. } => false,
                Self::Import(import) => import.records[index].name.is_empty(),
            };
            let key = name_key(name);
            let is_reserved = !scope.is_unlimited() && rules.reserved_names.contains(&key);
            let conflict = match agents.get(name) {
                Some(taken) if must_be_new => {
                    if taken.source == Source::Config || !scope.manages(&taken.spec.tags) {
                        name_is_taken(name)
                    } else {
                        let own = name_is_taken(&taken.spec.name);
                        RegistryError::Conflict(format!("{own}, or replace that agent"))
                    }
                }
                _ if !touched.insert(key.clone()) => name_is_repeated(name),
                None if is_reserved => RegistryError::Conflict(format!(
                    "the config file refers to the name {name:?}; choose another, or ask an admin without tags to register it"
                )),
                _ => continue,
            };
            self.refuse(index, conflict, &mut invalid)?;
        }
        invalid.or(())?;

        let untouched = agents.all().filter(|entry| !touched.contains(&entry.key));
        let after = totals(untouched.map(|it| &it.spec).chain(change.specs.values()));
        let before = totals(agents.all().map(|entry| &entry.spec));
        for (what, before, after, max) in [
            ("agents", before.0, after.0, rules.limits.max_agents),
            ("examples", before.1, after.1, rules.limits.max_examples),
        ] {
            if after > before.max(max) {
                let rule = format!("would number {after}, and limits.max_{what} allows {max}");
                return Err(Invalid::field(what, rule).into());
            }
        }
        Ok(())
    }
}

/// Counts the agents and their examples.
fn totals<'a>(specs: impl Iterator<Item = &'a AgentSpec>) -> (usize, usize) {
    specs.fold((0, 0), |(agents, examples), spec| {
        (agents + 1, examples + spec.examples.len())
    })
}
