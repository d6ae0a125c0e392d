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
use crate::local_model::segment::{Segment, Segmentation};
use crate::local_model::weights::Weights;

/// Most users have far fewer agents than public tasks do, so each task is also cut into groups of
/// these sizes, in turn.
const GROUP_SIZES: [usize; 4] = [2, 3, 4, 6];
/// One case in this many is given to the group after its own, where it is out of scope.
const OUT_OF_SCOPE_INTERVAL: usize = 8;

const ALL: usize = usize::MAX;
/// How a task's agents are changed, so that the weights suit any number of agents and examples. A
/// variant has the numbers of examples that the agents keep in turn, whether the agents are cut into
/// groups, and its importance.
const VARIANTS: [(&[usize], bool, f32); 5] = [
    (&[ALL], false, 2.0),
    (&[0], false, 1.0),
    (&[0, ALL, 2], false, 0.5),
    (&[ALL], true, 0.5),
    (&[0], true, 0.25),
];

/// Returns the indices of the agents that are candidates together.
fn groups(agents: usize, is_grouped: bool) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..agents).collect();
    if !is_grouped {
        return vec![order];
    }
    fastrand::Rng::with_seed(0).shuffle(&mut order);
    let mut rest = order.into_iter();
    let sizes = GROUP_SIZES.into_iter().cycle();
    let groups = sizes.map(|size| Vec::from_iter(rest.by_ref().take(size)));
    groups.take_while(|group| !group.is_empty()).collect()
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
    pub has_examples: bool,
    pub is_grouped: bool,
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
    let variants = Arc::new(VARIANTS.map(|(kept, is_grouped, _)| {
        let changed = |&agent: &usize| {
            let dropped = kept[agent % kept.len()]..task.agents[agent].examples.len();
            profiles[agent].without_examples(&Vec::from_iter(dropped))
        };
        let groups = groups(profiles.len(), is_grouped).into_iter();
        Vec::<Group>::from_iter(groups.map(|it| (it.iter().map(changed).collect(), it)))
    }));
    let jobs = stream::iter(task.cases.iter().cloned().enumerate()).map(|(position, case)| {
        let variants = Arc::clone(&variants);
        pool.run_background(move |worker| {
            let each = variants.each_ref();
            let samples = |encoded| each.map(|it| sample(&case, position, &encoded, it));
            Ok(encode(worker, &case)?.map(samples))
        })
    });
    let cases: Vec<_> = jobs.buffered(pool.cores.count).try_collect().await?;
    if cases.iter().flatten().count() * 2 <= cases.len() {
        return Ok(Vec::new());
    }
    let expecting = |least| {
        task.cases
            .iter()
            .filter(|it| it.expected.len() >= least)
            .count()
    };
    let (in_scope, for_several) = (expecting(1), expecting(2));
    let mut sets = VARIANTS.map(|(kept, is_grouped, importance)| SampleSet {
        is_multi_label: for_several * 4 >= task.cases.len(),
        out_of_scope_odds: (task.cases.len() - in_scope) as f32 / in_scope.max(1) as f32,
        has_examples: kept != [0],
        is_grouped,
        importance: task.importance * importance,
        samples: Vec::new(),
    });
    for samples in cases.into_iter().flatten() {
        sets.iter_mut()
            .zip(samples)
            .for_each(|(set, sample)| set.samples.extend(sample));
    }
    let is_wanted = |it: &SampleSet| it.has_examples || !task.needs_examples;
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
    let embed = |segment: &Segment| worker.encode(&segment.text);
    let embeddings = segmentation.segments.iter().map(embed);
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
    let known = |last| FollowUpContext::known(last, indices.len(), &case.history);
    let follow_up = match &case.last_agent {
        Some(last) => Some(known(in_group(last)?)),
        None => None,
    };
    Some(Sample {
        segmentation: Arc::clone(segmentation),
        segments: Vec::from_iter(embeddings.iter().map(|it| features::extract(it, profiles))),
        expected: case.expected.iter().filter_map(in_group).collect(),
        follow_up,
    })
}
