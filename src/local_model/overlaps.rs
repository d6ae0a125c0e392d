//! Finds pairs of agents that would take each other's traffic.
//!
//! A fast scan selects candidate pairs. Each pair is then tested with leave-one-out routing: an
//! example is removed from its own agent, and routed between the two agents.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use decision_router_math::{dot, push_sign_cosines, sign_bits, top_k};
use serde::Serialize;
use utoipa::ToSchema;

use super::embedding::Embedding;
use super::profile::{AgentProfile, ReferenceKind, ReferenceText};
use super::scoring::Scores;
use super::weights::Weights;
use super::{LocalModel, features};
use crate::decision::{Candidate, ModelError};

/// How many of each agent's nearest neighbours form a candidate pair with it.
const NEAREST_AGENTS: usize = 6;
/// Twice as many pairs are tested as were requested, clamped to this range, which limits the work
/// to a few seconds.
const TESTED_PAIRS: (usize, usize) = (256, 2048);
/// How many of an agent's examples are tested. They are sampled evenly from all of its examples.
const TESTED_EXAMPLES: usize = 24;
/// An example counts as misrouted if the other agent would get it with at least this probability.
const MISROUTED_THRESHOLD: f32 = 0.5;
/// An agent without examples is compared by its description. Two descriptions with different
/// wording but the same meaning have about this cosine similarity.
const SAME_DESCRIPTION_COSINE: f32 = 0.6;
const MAX_REPORTED_EXAMPLES: usize = 6;
/// How many agents one pool job scans. With 10,000 agents, a job takes a few milliseconds.
const AGENTS_PER_JOB: usize = 64;

/// Two agents that would take each other's traffic.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Overlap {
    /// The names of the two agents.
    pub agents: Vec<String>,
    /// The fraction of their traffic that is affected, from 0 to 1.
    pub score: f64,
    /// The texts that demonstrate the overlap.
    pub examples: Vec<OverlapExample>,
}

/// One of an agent's own texts that would be routed to another agent.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct OverlapExample {
    /// An example, or the description of an agent that has no examples.
    pub text: String,
    /// The agent that the text belongs to.
    pub agent: String,
    /// The agent that the text fits better, if it is left out of its own agent's examples.
    pub goes_to: String,
    #[serde(skip)]
    probability: f32,
}

struct OverlapSearch {
    agents: Vec<Arc<Candidate>>,
    profiles: Vec<Arc<AgentProfile>>,
    /// The sign bits of all the centroids, stored contiguously.
    sign_bits: Vec<u64>,
    weights: Weights,
}

/// The indices of two agents, with the lower index first.
type AgentPair = (usize, usize);

impl LocalModel {
    /// Returns up to `limit` pairs of overlapping agents, with the largest overlap first. The work is
    /// split into small jobs so that it does not hold up writes.
    pub(crate) async fn overlaps(
        &self,
        agents: Vec<Arc<Candidate>>,
        limit: usize,
    ) -> Result<Vec<Overlap>, ModelError> {
        let (count, weights) = (agents.len(), self.pool.encoder.profile.weights);
        let profiles = self.index.profiles(&agents).await?;
        let start = move |_: &_| {
            let sign_bits = Vec::from_iter(profiles.iter().flat_map(|it| sign_bits(&it.centroid)));
            let search = OverlapSearch {
                agents,
                profiles,
                sign_bits,
                weights,
            };
            Ok((search.pairs_sharing_an_example(), Arc::new(search)))
        };
        let (mut candidate_pairs, search) = self.pool.run_background(start).await?;
        for first in (0..count).step_by(AGENTS_PER_JOB) {
            let search = Arc::clone(&search);
            let job = first..count.min(first + AGENTS_PER_JOB);
            let scan =
                move |_: &_| Ok(Vec::from_iter(job.flat_map(|it| search.nearest_agents(it))));
            for (pair, cosine) in self.pool.run_background(scan).await? {
                candidate_pairs.entry(pair).or_insert(cosine);
            }
        }

        let (pairs, priorities): (Vec<AgentPair>, Vec<f32>) = candidate_pairs.into_iter().unzip();
        let pairs_to_test = (limit.saturating_mul(2)).clamp(TESTED_PAIRS.0, TESTED_PAIRS.1);
        let mut overlaps = Vec::new();
        for index in top_k(&priorities, pairs_to_test) {
            let (search, (a, b)) = (Arc::clone(&search), pairs[index]);
            let test = move |_: &_| Ok(search.test_pair(a, b));
            overlaps.extend(self.pool.run_background(test).await?);
        }
        overlaps.sort_by(|a, b| b.score.total_cmp(&a.score));
        overlaps.truncate(limit);
        Ok(overlaps)
    }
}

impl OverlapSearch {
    /// Returns the pairs of agents that share an example. They are candidates however far apart
    /// they are otherwise, and they are tested first.
    fn pairs_sharing_an_example(&self) -> BTreeMap<AgentPair, f32> {
        let mut owners = HashMap::new();
        let mut pairs = BTreeMap::new();
        for (agent, profile) in self.profiles.iter().enumerate() {
            for (reference, _) in examples(profile) {
                if let Some(earlier) =
                    owners.insert(identity(&profile.references[reference]), agent)
                {
                    *pairs.entry((earlier, agent)).or_insert(0.0) += 1.0;
                }
            }
        }
        pairs
    }

    /// Pairs this agent with each of its nearest neighbours, and gives the cosine similarity of
    /// their centroids.
    fn nearest_agents(&self, agent: usize) -> Vec<(AgentPair, f32)> {
        let words = self.sign_bits.len() / self.profiles.len();
        let own = &self.sign_bits[agent * words..][..words];
        let dimensions = self.profiles[agent].centroid.len();
        let mut similarities = Vec::new();
        push_sign_cosines(&mut similarities, own, &self.sign_bits, dimensions);
        let centroid = |agent: usize| &self.profiles[agent].centroid;
        let with_cosine = |other: usize| {
            let pair = (agent.min(other), agent.max(other));
            (pair, dot(centroid(agent), centroid(other)))
        };
        let nearest = top_k(&similarities, NEAREST_AGENTS + 1).into_iter();
        nearest.filter(|&it| it != agent).map(with_cosine).collect()
    }

    fn test_pair(&self, a: usize, b: usize) -> Option<Overlap> {
        let (share_of_a, mut reported) = self.misrouted_texts(a, b);
        let (share_of_b, texts_of_b) = self.misrouted_texts(b, a);
        let score = (f64::from(share_of_a) + f64::from(share_of_b)) / 2.0;
        reported.extend(texts_of_b);
        reported.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        reported.truncate(MAX_REPORTED_EXAMPLES);
        (!reported.is_empty()).then(|| Overlap {
            agents: [a, b].map(|it| self.agents[it].name.clone()).into(),
            score: (score * 1000.0).ceil() / 1000.0,
            examples: reported,
        })
    }

    /// Returns the fraction of `own`'s texts that would be routed to `other`, and those texts.
    fn misrouted_texts(&self, own: usize, other: usize) -> (f32, Vec<OverlapExample>) {
        let agent = &self.agents[own];
        let (profile, other_profile) = (&self.profiles[own], &self.profiles[other]);
        let report = |text: &str, probability| OverlapExample {
            text: text.into(),
            agent: agent.name.clone(),
            goes_to: self.agents[other].name.clone(),
            probability,
        };
        let all: Vec<_> = examples(profile).collect();
        if all.is_empty() {
            return match dot(&profile.centroid, &other_profile.centroid).min(1.0) {
                cosine @ SAME_DESCRIPTION_COSINE.. => {
                    (cosine, vec![report(&agent.description, cosine)])
                }
                _ => (0.0, Vec::new()),
            };
        }
        let stride = all.len().div_ceil(TESTED_EXAMPLES);
        let other_texts: HashSet<_> = other_profile.references.iter().map(identity).collect();
        let is_shared = |index: usize| other_texts.contains(&identity(&profile.references[index]));
        let (shared, own_only): (Vec<_>, Vec<_>) = all.iter().partition(|it| is_shared(it.0));

        let texts = Vec::from_iter(agent.all_examples());
        let certain = |(_, example): (usize, usize)| report(texts[example], 1.0);
        let mut misrouted = Vec::from_iter(shared.into_iter().map(certain));
        let mut count = misrouted.len();
        for &(reference, example) in own_only.iter().step_by(stride) {
            let mut rest = profile.references.clone();
            let held_out = rest.remove(reference).embedding;
            let pair = [Arc::new(AgentProfile::new(rest)), Arc::clone(other_profile)];
            let scores = Scores::new(&features::extract(&held_out, &pair), &self.weights);
            let probability = scores.probabilities[1] * scores.match_probability;
            if probability >= MISROUTED_THRESHOLD {
                misrouted.push(report(texts[example], probability));
                count += stride;
            }
        }
        ((count as f32 / all.len() as f32).min(1.0), misrouted)
    }
}

/// Equal texts share one embedding, so its address identifies the text.
fn identity(reference: &ReferenceText) -> *const Embedding {
    Arc::as_ptr(&reference.embedding)
}

/// For each example, returns its index in the profile's references and its index in the agent's
/// examples.
fn examples(profile: &AgentProfile) -> impl Iterator<Item = (usize, usize)> {
    let references = profile.references.iter().enumerate();
    references.filter_map(|(index, reference)| match reference.kind {
        ReferenceKind::Example(example) => Some((index, example)),
        ReferenceKind::Summary | ReferenceKind::Topic | ReferenceKind::Label { .. } => None,
    })
}
