//! Names the fields in which two versions of an agent differ.

use indexmap::IndexSet;

use super::AgentSpec;

impl AgentSpec {
    /// Without a `previous` version, these are the fields that do not have their defaults.
    pub(crate) fn changed_fields(&self, previous: Option<&Self>) -> Vec<String> {
        let mut blank = Self::named("");
        blank.description.clone_from(&self.name);
        let previous = previous.unwrap_or(&blank);
        let (new, old) = (self.to_exposed_fields(), previous.to_exposed_fields());
        let names = IndexSet::<&String>::from_iter(new.keys().chain(old.keys()));
        let changed = names.into_iter().filter(|&name| {
            let [new, old] = [&new, &old].map(|fields| fields.get(name).map(|json| json.get()));
            new != old
        });
        changed.cloned().collect()
    }
}
