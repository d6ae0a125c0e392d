//! The labels that one source has given for exactly one scope of a router. Every view that they apply
//! to shares the set, so the work of a write does not depend on how many scopes follow it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rpds::HashTrieMapSync;

use super::label::Label;
use crate::agent::TextKey;
use crate::decision::ModelError;
use crate::local_model::{GroupsByClass, LocalModel};

type NewestFirst = BTreeMap<(Reverse<i64>, TextKey), Arc<Label>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct LabelSet {
    /// A persistent map, because each write copies the set while requests still read the old one.
    pub by_text: HashTrieMapSync<TextKey, Arc<Label>>,
    /// The labels that generalize.
    by_class: HashMap<String, Arc<NewestFirst>>,
    /// One entry for each encoder.
    pub(super) groups: Vec<Arc<GroupsByClass>>,
    /// The classes whose groups are out of date.
    changed: HashSet<String>,
    /// How many labels could have named several agents, and how many of those name only one.
    multi_select: usize,
    exclusive: usize,
}

impl LabelSet {
    pub(super) fn insert(&mut self, label: &Arc<Label>, fallback: Option<&str>) {
        self.by_text.insert_mut(label.text, Arc::clone(label));
        self.multi_select += usize::from(label.is_multi_select);
        self.exclusive += usize::from(label.is_multi_select && label.agents.len() == 1);
        for class in label.classes(fallback).filter(|_| label.generalizes) {
            let key = (Reverse(label.time_ms), label.text);
            self.change(class).insert(key, Arc::clone(label));
        }
    }

    pub(super) fn remove(&mut self, label: &Label, fallback: Option<&str>) {
        self.by_text.remove_mut(&label.text);
        self.multi_select -= usize::from(label.is_multi_select);
        self.exclusive -= usize::from(label.is_multi_select && label.agents.len() == 1);
        for class in label.classes(fallback).filter(|_| label.generalizes) {
            let key = (Reverse(label.time_ms), label.text);
            self.change(class).remove(&key);
        }
    }

    fn change(&mut self, class: &str) -> &mut NewestFirst {
        self.changed.insert(class.to_owned());
        Arc::make_mut(self.by_class.entry(class.to_owned()).or_default())
    }

    /// Returns the labels of a class that generalize, newest first.
    pub(super) fn of_class(&self, class: &str) -> impl Iterator<Item = &Label> + use<'_> {
        let labels = self.by_class.get(class).into_iter();
        labels.flat_map(|it| it.values().map(Arc::as_ref))
    }

    /// Rebuilds the groups of the classes that have changed.
    pub(super) async fn regroup(&mut self, encoders: &[Arc<LocalModel>]) -> Result<(), ModelError> {
        self.by_class.retain(|_, labels| !labels.is_empty());
        self.groups.resize_with(encoders.len(), Arc::default);
        for (index, encoder) in encoders.iter().enumerate() {
            for class in &self.changed {
                let labels = self.of_class(class);
                let vectors = labels.map(|it| (it.text, it.vectors[index].clone(), it.doubt));
                let vectors = Vec::from_iter(vectors);
                let groups = Arc::make_mut(&mut self.groups[index]);
                groups.remove(class);
                if !vectors.is_empty() {
                    groups.insert(class.clone(), Arc::new(encoder.label_group(vectors).await?));
                }
            }
        }
        self.changed.clear();
        Ok(())
    }

    /// Returns the labels whose inputs have at least this cosine similarity to that of `label`, once for
    /// each of their classes.
    pub(super) fn similar(&self, label: &Label, min_cosine: f32) -> Vec<&Arc<Label>> {
        let Some((groups, vector)) = self.groups.first().zip(label.vectors.first()) else {
            return Vec::new();
        };
        let texts = groups
            .values()
            .flat_map(|it| it.similar(vector, min_cosine));
        texts.filter_map(|text| self.by_text.get(text)).collect()
    }

    /// Among the labels that could have named several agents, returns the share that name only one. The
    /// share is squared, so that a few labels with several agents already lower it a lot. A prior keeps it
    /// low while there are few labels.
    pub(super) fn exclusivity(&self) -> f32 {
        const PRIOR_LABELS: f32 = 10.0;
        (self.exclusive as f32 / (self.multi_select as f32 + PRIOR_LABELS)).powi(2)
    }
}
