//! Finds the pairs of agents that would take each other's traffic.
//!
//! A quick scan names the suspects. Each pair is then tried: its examples are routed between
//! the two agents, each as if its own agent had not been taught it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::algebra::{distance, dot, largest, signs};
use super::lanes::Lanes;
use super::odds::Odds;
use super::profile::{Profile, Source};
use crate::decision::{Candidate, ModelError};

/// The nearest agents of each that are suspects.
const RIVALS: usize = 6;
/// Twice as many pairs are tried as were asked for, within these bounds: some seconds of work.
const TRIED_PAIRS: Range<usize> = 256..2048;
/// The examples of an agent that are tried, spread evenly over all that it has.
const TRIED_EXAMPLES: usize = 24;
/// An example is lost if the other agent would get it with this probability.
const LOST: f32 = 0.5;
/// An agent without examples is judged by its description. Two that are worded differently
/// but mean the same are about this close.
const SAME_DESCRIPTION: f32 = 0.6;
const SHOWN_EXAMPLES: usize = 6;
/// Agents scanned in one turn on a lane: a few milliseconds among 10,000.
const SCAN_JOB: usize = 64;

/// Two agents that would take each other's traffic.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Overlap {
    /// The two agents.
    pub agents: Vec<String>,
    /// From 0 to 1: how much of their traffic is at stake.
    pub score: f64,
    /// The texts that show it.
    pub examples: Vec<OverlapExample>,
}

/// An agent's own text that another agent would get.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct OverlapExample {
    /// An example, or the description of an agent that has none.
    pub text: String,
    /// The agent that it belongs to.
    pub agent: String,
    /// The agent that would get it.
    pub goes_to: String,
}

struct Survey {
    agents: Vec<Arc<Candidate>>,
    profiles: Vec<Arc<Profile>>,
    /// The signs of the centroids, side by side.
    signs: Vec<u64>,
}

/// The places of two agents, the lower first.
type Pair = (usize, usize);

/// The worst `limit` pairs, worst first. The work goes in small jobs, so routing goes on.
pub(super) async fn find(
    lanes: &Arc<Lanes>,
    agents: Vec<Arc<Candidate>>,
    profiles: Vec<Arc<Profile>>,
    limit: usize,
) -> Result<Vec<Overlap>, ModelError> {
    let count = agents.len();
    let start = move |_: &_| {
        let signs = profiles.iter().flat_map(|it| signs(&it.centroid)).collect();
        let survey = Survey {
            agents,
            profiles,
            signs,
        };
        Ok((survey.sharing_an_example(), Arc::new(survey)))
    };
    let (mut suspects, survey) = lanes.run(start).await?;
    for first in (0..count).step_by(SCAN_JOB) {
        let (survey, job) = (Arc::clone(&survey), first..count.min(first + SCAN_JOB));
        let scan = move |_: &_| Ok(job.flat_map(|it| survey.rivals(it)).collect::<Vec<_>>());
        for (pair, cosine) in lanes.run(scan).await? {
            suspects.entry(pair).or_insert(cosine);
        }
    }

    let (pairs, suspicion): (Vec<Pair>, Vec<f32>) = suspects.into_iter().unzip();
    let tried = (limit.saturating_mul(2)).clamp(TRIED_PAIRS.start, TRIED_PAIRS.end);
    let mut overlaps = Vec::new();
    for place in largest(&suspicion, tried) {
        let (survey, pair) = (Arc::clone(&survey), pairs[place]);
        overlaps.extend(lanes.run(move |_| Ok(survey.try_pair(pair))).await?);
    }
    overlaps.sort_by(|a, b| b.score.total_cmp(&a.score));
    overlaps.truncate(limit);
    Ok(overlaps)
}

impl Survey {
    /// Such agents are suspects however far apart they are otherwise, and are tried first.
    fn sharing_an_example(&self) -> BTreeMap<Pair, f32> {
        let (mut owners, mut pairs) = (HashMap::new(), BTreeMap::new());
        for (agent, profile) in self.profiles.iter().enumerate() {
            for (anchor, _) in examples(profile) {
                let text = Arc::as_ptr(&profile.anchors[anchor].encoding);
                if let Some(earlier) = owners.insert(text, agent) {
                    *pairs.entry((earlier, agent)).or_insert(0.0) += 1.0;
                }
            }
        }
        pairs
    }

    /// The agents nearest to this one, with the cosine of their centroids.
    fn rivals(&self, agent: usize) -> Vec<(Pair, f32)> {
        let words = self.signs.len() / self.profiles.len();
        let own = &self.signs[agent * words..][..words];
        let all = self.signs.chunks_exact(words);
        let nearness: Vec<f32> = all.map(|it| -(distance(own, it) as f32)).collect();
        let centroid = |agent: usize| &self.profiles[agent].centroid;
        let suspect = |rival: usize| {
            let pair = (agent.min(rival), agent.max(rival));
            (pair, dot(centroid(agent), centroid(rival)))
        };
        let nearest = largest(&nearness, RIVALS + 1).into_iter();
        nearest.filter(|&it| it != agent).map(suspect).collect()
    }

    fn try_pair(&self, (a, b): Pair) -> Option<Overlap> {
        let (mut shown, mut score) = (Vec::new(), 0.0);
        for (own, other) in [(a, b), (b, a)] {
            let (share, lost) = self.losses(own, other);
            score += f64::from(share) / 2.0;
            let show = |(probability, text): (f32, &str)| {
                let example = OverlapExample {
                    text: text.into(),
                    agent: self.agents[own].name.clone(),
                    goes_to: self.agents[other].name.clone(),
                };
                (probability, example)
            };
            shown.extend(lost.into_iter().map(show));
        }
        shown.sort_by(|a, b| b.0.total_cmp(&a.0));
        shown.truncate(SHOWN_EXAMPLES);
        (!shown.is_empty()).then(|| Overlap {
            agents: [a, b].map(|it| self.agents[it].name.clone()).into(),
            score: (score * 1000.0).ceil() / 1000.0,
            examples: shown.into_iter().map(|(_, example)| example).collect(),
        })
    }

    /// The share of its texts that `own` would lose to `other`, and those texts with how surely.
    fn losses(&self, own: usize, other: usize) -> (f32, Vec<(f32, &str)>) {
        let (agent, profile, rival) = (
            &self.agents[own],
            &self.profiles[own],
            &self.profiles[other],
        );
        let all: Vec<_> = examples(profile).collect();
        if all.is_empty() {
            return match dot(&profile.centroid, &rival.centroid).min(1.0) {
                cosine @ SAME_DESCRIPTION.. => (cosine, vec![(cosine, &agent.description)]),
                _ => (0.0, Vec::new()),
            };
        }
        let stride = all.len().div_ceil(TRIED_EXAMPLES);
        let rivals_texts: HashSet<_> =
            (rival.anchors.iter().map(|it| Arc::as_ptr(&it.encoding))).collect();
        let shared =
            |anchor: usize| rivals_texts.contains(&Arc::as_ptr(&profile.anchors[anchor].encoding));
        let (both, own_only): (Vec<_>, Vec<_>) =
            all.iter().partition(|(anchor, _)| shared(*anchor));

        let text = |example: usize| agent.examples[example].as_str();
        let mut lost: Vec<_> = both
            .iter()
            .map(|&(_, example)| (1.0, text(example)))
            .collect();
        let mut count = lost.len();
        for &(anchor, example) in own_only.iter().step_by(stride) {
            let mut rest = profile.anchors.clone();
            let held_out = rest.remove(anchor).encoding;
            let pair = [Arc::new(Profile::new(rest)), Arc::clone(rival)];
            let odds = Odds::of(&held_out, &pair);
            let probability = odds.shares[1] * odds.fit;
            if probability >= LOST {
                lost.push((probability, text(example)));
                count += stride;
            }
        }
        ((count as f32 / all.len() as f32).min(1.0), lost)
    }
}

/// The place of each example among the anchors, and among the agent's examples.
fn examples(profile: &Profile) -> impl Iterator<Item = (usize, usize)> {
    let anchors = profile.anchors.iter().enumerate();
    anchors.filter_map(|(place, anchor)| match anchor.source {
        Source::Example(example) => Some((place, example)),
        Source::Summary | Source::Topic => None,
    })
}
