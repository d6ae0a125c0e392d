//! Chooses the learned labels to delete: those beyond `max_learned`, and those that are out of date.

use std::collections::{BinaryHeap, HashMap};

use super::index::LabelIndex;
use super::label::Label;
use super::observation::RouterAgents;
use super::progress::NewAgents;
use crate::agent::name_key;
use crate::decision::ModelError;
use crate::local_model::LocalModel;

/// After a deletion the other replicas compare all their ids with the store's, so this fraction of the limit
/// is freed at once.
const HEADROOM_DIVISOR: usize = 100;

/// Returns the ids of the least useful labels, if there are more than `max`. They come from the agents
/// that have the most, so that a rare agent keeps its few. Among an agent's labels, a useful one is
/// recent, and was hard for the local model.
pub(super) fn excess<'a>(
    learned: impl Iterator<Item = (&'a String, &'a Label)>,
    max: usize,
) -> Vec<String> {
    let learned = Vec::from_iter(learned);
    if learned.len() <= max {
        return Vec::new();
    }
    let count = learned.len() - (max - max / HEADROOM_DIVISOR);
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (id, label) in learned {
        let group = groups.entry((&label.router, &label.agents)).or_default();
        group.push((id, label));
    }
    let most_useful_first = |mut group: Vec<(&'a String, &Label)>| {
        group.sort_unstable_by_key(|&(id, label)| (label.time_ms, id));
        let size = group.len() as f32;
        let ranked = group.into_iter().enumerate();
        let ranked = ranked.map(|(rank, (id, label))| (rank as f32 / size + label.novelty, id));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ids = Vec::from_iter(ranked.into_iter().map(|(_, id)| id));
        (ids.len(), ids)
    };
    let mut groups = BinaryHeap::from_iter(groups.into_values().map(most_useful_first));
    let from_largest = || {
        let mut largest = groups.peek_mut()?;
        largest.0 -= 1;
        largest.1.pop().cloned()
    };
    std::iter::from_fn(from_largest).take(count).collect()
}

/// Returns the ids of the learned labels from before `before_ms` that share no agent with the
/// label `id`, although their inputs have at least this cosine similarity to its own.
pub(super) fn contradicted(
    index: &LabelIndex,
    id: &str,
    before_ms: i64,
    min_cosine: f32,
) -> Vec<String> {
    let Some(label) = index.get(id) else {
        return Vec::new();
    };
    let sets = index.learned_under(label);
    let similar = sets.flat_map(|set| set.similar(label, min_cosine));
    let contradicted = similar.filter(|other| {
        other.time_ms < before_ms
            && other.agents != label.agents
            && !other.agents.iter().any(|key| label.agents.contains(key))
    });
    contradicted.map(|other| other.id()).collect()
}

/// Returns the ids of the learned labels that might have named one of the `new_agents`, had it been a
/// candidate. If they were kept, the local model would send that agent's requests elsewhere, with so
/// much confidence that the next model would never be asked.
pub(super) async fn outdated_by_new_agents(
    index: &LabelIndex,
    encoder: &LocalModel,
    agents: &RouterAgents,
    new_agents: &NewAgents,
) -> Result<Vec<String>, ModelError> {
    let keys = new_agents.indices.iter();
    let keys = Vec::from_iter(keys.map(|&index| name_key(&agents.candidates[index].name)));
    let others = index.learned().filter(|(_, label)| {
        label.router == agents.router
            && label.time_ms >= new_agents.absent_since_ms
            && !label.agents.iter().any(|key| keys.contains(key))
    });
    let (ids, vectors): (Vec<_>, Vec<_>) = others
        .filter_map(|(id, label)| Some((id, label.vectors.first()?.clone())))
        .unzip();
    let found = encoder.may_belong_to_new_agents(&vectors, &agents.candidates, &new_agents.indices);
    let found = ids.into_iter().zip(found.await?);
    let found = found.filter(|(_, is_outdated)| *is_outdated);
    Ok(found.map(|(id, _)| id.clone()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{LabelRecord, LabelSource, StoredLabel};

    #[test]
    fn old_and_easy_labels_of_the_agent_with_the_most_go_first() {
        let labels = [
            ("rare", "b", 0.0),
            ("old and hard", "a", 1.0),
            ("old and easy", "a", 0.0),
            ("new and easy", "a", 0.0),
            ("new and hard", "a", 1.0),
        ];
        let labels = labels.into_iter().zip(0..);
        let labels = Vec::from_iter(labels.map(|((text, agent, novelty), time_ms)| {
            let record = LabelRecord {
                novelty,
                ..LabelRecord::new(text.into())
            };
            let stored = StoredLabel {
                time_ms,
                ..StoredLabel::new(
                    &Default::default(),
                    LabelSource::Model,
                    vec![agent.into()],
                    record,
                )
            };
            (text.to_owned(), Label::new(&stored, Vec::new()))
        }));
        let evicted = |max| excess(labels.iter().map(|(id, label)| (id, label)), max);
        assert_eq!(evicted(5), [""; 0]);
        assert_eq!(evicted(2), ["old and easy", "new and easy", "old and hard"]);
    }
}
