//! The teams, which the admin keys define, with their `[teams.TAG]` settings.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{Key, KeyRole};
use crate::agent::Team;
use crate::json::Fields;

const DEFAULT_CONTEXT_FIELD: &str = "user";

pub(super) fn read_teams(fields: &mut Fields, keys: &[Key]) -> Vec<Arc<Team>> {
    let admins = keys.iter().filter(|key| key.role == KeyRole::Admin);
    let tags = BTreeSet::from_iter(admins.flat_map(|key| key.scope.tags()));
    let sections = fields.get::<IndexMap<String, &RawValue>>("teams");
    let mut granted = IndexMap::new();
    for (tag, section) in sections.unwrap_or_default() {
        let path = format!("teams.{tag}");
        if !tags.contains(&tag) && fields.is_clean("keys") {
            fields.reject(&path, "must be a tag to which an admin key is limited");
        }
        let context = fields.nested(&path, Some(section), |team| team.get("context"));
        granted.extend(context.map(|it| (tag, it)));
    }
    let teams = tags.into_iter().map(|tag| Team {
        tag: tag.clone(),
        context_fields: (granted.swap_remove(tag))
            .unwrap_or_else(|| vec![DEFAULT_CONTEXT_FIELD.to_owned()]),
    });
    teams.map(Arc::new).collect()
}
