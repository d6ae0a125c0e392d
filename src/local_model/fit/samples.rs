//! Turns a task into samples: the features of its cases, for several variants of its agents.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{LabelledCase, Task};
use crate::decision::ModelError;
use crate::local_model::embedding::Embedding;
use crate::local_model::features::{self, Features};
use crate::local_model::follow_up::FollowUpContext;
use crate::local_model::index::ProfileIndex;
use crate::local_model::message::Message;
use crate::local_model::mixer::Mixer;
use crate::local_model::pool::{EncoderPool, EncoderWorker};
use crate::local_model::profile::AgentProfile;
use crate::local_model::scoring::Scores;
use crate::local_model::segment::Segmentation;
use crate::local_model::weights::Weights;

/// Most users have far fewer agents than public tasks do, so each task is also cut into groups of
/// these sizes, in turn.
const GROUP_SIZES: [usize; 4] = [2, 3, 4, 6];
/// One case in this many is given to the group after its own, where it is out of scope.
const OUT_OF_SCOPE_INTERVAL: usize = 8;

/// How a task's agents are changed, so that the weights suit any number of agents and examples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variant {
    Unchanged,
    NoExamples,
    /// The agents have no examples, two, or all of them, in turn.
    UnevenExamples,
    Groups,
    GroupsWithoutExamples,
}

impl Variant {
    const ALL: [Self; 5] = [
        Self::Unchanged,
        Self::NoExamples,
        Self::UnevenExamples,
        Self::Groups,
        Self::GroupsWithoutExamples,
    ];

    pub(super) fn has_examples(self) -> bool {
        !matches!(self, Self::NoExamples | Self::GroupsWithoutExamples)
    }

    pub(super) fn is_grouped(self) -> bool {
        matches!(self, Self::Groups | Self::GroupsWithoutExamples)
    }

    fn importance(self) -> f32 {
        match self {
            Self::Unchanged => 2.0,
            Self::NoExamples => 1.0,
            Self::UnevenExamples | Self::Groups => 0.5,
            Self::GroupsWithoutExamples => 0.25,
        }
    }

    fn examples_kept(self, agent: usize) -> usize {
        match self {
            Self::Unchanged | Self::Groups => usize::MAX,
            Self::NoExamples | Self::GroupsWithoutExamples => 0,
            Self::UnevenExamples => [0, usize::MAX, 2][agent % 3],
        }
    }

    /// Returns the indices of the agents that are candidates together.
    fn groups(self, agents: usize) -> Vec<Vec<usize>> {
        let mut order: Vec<usize> = (0..agents).collect();
        if !self.is_grouped() {
            return vec![order];
        }
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        let mut rest = order.into_iter();
        let groups = GROUP_SIZES
            .iter()
            .cycle()
            .map(|&size| rest.by_ref().take(size).collect());
        groups
            .take_while(|group: &Vec<usize>| !group.is_empty())
            .collect()
    }
}

pub(super) struct Sample {
    pub segmentation: Arc<Segmentation>,
    /// Each agent's features for the whole text, and then for each of its clauses.
    pub segments: Vec<Vec<Features>>,
    pub expected: Vec<usize>,
    pub follow_up: Option<FollowUpContext>,
}

impl Sample {
    /// Returns each segment's prior weight and its scores.
    pub(super) fn scores(&self, weights: &Weights) -> Vec<(f32, Scores)> {
        let segments = self.segmentation.segments.iter().zip(&self.segments);
        Vec::from_iter(segments.map(|(it, features)| (it.weight, Scores::new(features, weights))))
    }

    pub(super) fn mixer<'a>(&'a self, weights: &'a Weights) -> Mixer<'a> {
        Mixer {
            weights,
            follow_up: self.follow_up.as_ref(),
            exclusivity: 0.0,
        }
    }

    pub(super) fn relevance(&self, scores: &[(f32, Scores)], weights: &Weights) -> Vec<f32> {
        let mixer = self.mixer(weights);
        mixer.relevance(&self.segmentation, &self.segments, scores, &scores[0].1)
    }
}

pub(super) struct SampleSet {
    /// Whether a quarter or more of the task's cases are for several agents.
    pub is_multi_label: bool,
    /// The task's cases for no agent, divided by its other cases.
    pub out_of_scope_odds: f32,
    pub variant: Variant,
    pub importance: f32,
    pub samples: Vec<Sample>,
}

/// A case's segments, and their embeddings.
type EncodedCase = (Arc<Segmentation>, Vec<Embedding>);

/// Returns a set for each variant. A task gives none if most of its cases are long or unreadable,
/// because other rules decide those.
pub(super) async fn collect(
    pool: &Arc<EncoderPool>,
    task: &Task,
) -> Result<Vec<SampleSet>, ModelError> {
    let index = ProfileIndex::new(Arc::clone(pool), None);
    let profiles = index.profiles(&task.agents).await?;
    let variants = Variant::ALL.map(|variant| {
        let changed = |agent: usize| {
            let dropped = variant.examples_kept(agent)..task.agents[agent].examples.len();
            profiles[agent].without_examples(&Vec::from_iter(dropped))
        };
        let groups = variant.groups(profiles.len()).into_iter();
        groups
            .map(|group| (group.iter().copied().map(changed).collect(), group))
            .collect()
    });
    let variants: Arc<[Vec<Group>; 5]> = Arc::new(variants);
    let jobs = stream::iter(task.cases.iter().cloned().enumerate()).map(|(position, case)| {
        let variants = Arc::clone(&variants);
        pool.run_background(move |worker| {
            let samples = |encoded| {
                variants
                    .each_ref()
                    .map(|it| sample(&case, position, &encoded, it))
            };
            Ok(encode(worker, &case)?.map(samples))
        })
    });
    let cases: Vec<_> = jobs.buffered(pool.cores.count).try_collect().await?;
    if cases.iter().flatten().count() * 2 <= cases.len() {
        return Ok(Vec::new());
    }
    let for_several = task.cases.iter().filter(|it| it.expected.len() > 1).count();
    let in_scope = task
        .cases
        .iter()
        .filter(|it| !it.expected.is_empty())
        .count();
    let mut sets = Variant::ALL.map(|variant| SampleSet {
        is_multi_label: for_several * 4 >= task.cases.len(),
        out_of_scope_odds: (task.cases.len() - in_scope) as f32 / in_scope.max(1) as f32,
        variant,
        importance: task.importance * variant.importance(),
        samples: Vec::new(),
    });
    for samples in cases.into_iter().flatten() {
        sets.iter_mut()
            .zip(samples)
            .for_each(|(set, sample)| set.samples.extend(sample));
    }
    let is_wanted = |it: &SampleSet| it.variant.has_examples() || !task.needs_examples;
    Ok(sets.into_iter().filter(is_wanted).collect())
}

/// The profiles of some agents, and their indices in the task.
type Group = (Vec<Arc<AgentProfile>>, Vec<usize>);

fn encode(worker: &EncoderWorker, case: &LabelledCase) -> Result<Option<EncodedCase>, ModelError> {
    let request = Message::read(&case.input, true).request;
    let segmentation = match case.last_agent {
        Some(_) => Segmentation::for_choice(&request),
        None => Segmentation::for_relevance(&request),
    };
    if segmentation.long || !worker.encoder().can_read(&request, None) {
        return Ok(None);
    }
    let embeddings = segmentation
        .segments
        .iter()
        .map(|it| worker.encode(&it.text));
    let embeddings = embeddings.collect::<Result<_, _>>()?;
    Ok(Some((segmentation.into(), embeddings)))
}

/// Returns `None` if the case's last agent is not in its group.
fn sample(
    case: &LabelledCase,
    position: usize,
    (segmentation, embeddings): &EncodedCase,
    groups: &[Group],
) -> Option<Sample> {
    let is_own =
        |(_, indices): &Group| case.expected.first().is_some_and(|it| indices.contains(it));
    let own = groups.iter().position(is_own).unwrap_or(position);
    let is_out_of_scope = position.is_multiple_of(OUT_OF_SCOPE_INTERVAL);
    let (profiles, indices) = &groups[(own + usize::from(is_out_of_scope)) % groups.len()];
    let in_group = |agent: &usize| indices.iter().position(|index| index == agent);
    let follow_up = match &case.last_agent {
        Some(last) => Some(FollowUpContext::known(
            in_group(last)?,
            indices.len(),
            &case.history,
        )),
        None => None,
    };
    Some(Sample {
        segmentation: Arc::clone(segmentation),
        segments: embeddings
            .iter()
            .map(|it| features::extract(it, profiles))
            .collect(),
        expected: case.expected.iter().filter_map(in_group).collect(),
        follow_up,
    })
}
