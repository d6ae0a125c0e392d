//! Measures how well each agent matches one encoded text. Nothing is trained, so a new agent
//! or example counts at once, and only a quick scan grows with their number.

use std::sync::Arc;

use super::algebra::{distance, dot, largest, max, solve};
use super::encoding::{Encoding, Spelling};
use super::profile::Profile;

/// The anchors that the scan of signs passes on: enough to hold nearly all true neighbours.
const SCANNED: usize = 192;
/// The anchors in the regression, whose cost grows with the square. Twice as many gain nothing.
const NEIGHBOURS: usize = 64;
/// Favours the anchors of agents that are near as a whole, so that they are seen in full.
const CENTROID_PULL: f32 = 0.5;
/// How quickly the likeness of two meanings falls with their cosine.
const DECAY: f32 = 1.5;
/// The share of spelling in the likeness of two texts. It catches names and jargon.
const SPELLING_SHARE: f32 = 0.25;
/// Keeps the regression steady where anchors are nearly the same.
const RIDGE: f32 = 0.08;
/// The agents that are compared token by token; the others have no chance left by then.
const FINALISTS: usize = 12;
/// Of a finalist's anchors, the nearest with this many tokens are compared: about 50 examples.
const FINALIST_TOKENS: usize = 640;
/// The weight of a token that all finalists match equally well.
const COMMON_TOKEN_WEIGHT: f32 = 0.02;

/// How one agent matches a text. Each measure is about 0 for a stranger, and at most about 1.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    /// Its anchors' weight in a ridge regression of the text on the nearest anchors.
    pub vote: f32,
    /// The cosine to its centroid.
    pub centroid: f32,
    /// The cosine to the nearest part of its description, which no example's details can sway.
    pub description: f32,
    /// The cosine to its nearest anchor.
    pub nearest: f32,
    /// How well its anchors' tokens cover those of the text.
    pub coverage: f32,
    /// See [`Profile::sparseness`].
    pub sparseness: f32,
}

/// The evidence for each agent, in their order.
pub(super) fn gather(text: &Encoding, agents: &[Arc<Profile>]) -> Vec<Evidence> {
    let mut evidence: Vec<Evidence> = agents
        .iter()
        .map(|agent| Evidence {
            centroid: dot(&text.vector, &agent.centroid),
            sparseness: agent.sparseness,
            ..Evidence::default()
        })
        .collect();

    let neighbours = neighbours(text, agents, &evidence);
    for (neighbour, weight) in neighbours.iter().zip(regress(text, &neighbours)) {
        evidence[neighbour.agent].vote += weight;
    }

    let standing: Vec<f32> = evidence.iter().map(|it| it.vote + it.centroid).collect();
    let finalists = largest(&standing, FINALISTS);
    let mut matches = Vec::new();
    for &finalist in &finalists {
        let anchors = nearest_anchors(text, &agents[finalist]);
        evidence[finalist].nearest = max(anchors.iter().map(|it| dot(&text.vector, &it.vector)));
        matches.push(token_matches(text, &anchors));
    }
    let coverages = coverages(&matches);
    let describe = |&finalist: &usize| {
        max(agents[finalist]
            .description()
            .map(|it| dot(&text.vector, &it.vector)))
    };
    let descriptions: Vec<f32> = finalists.iter().map(describe).collect();
    let lowest = |measures: &[f32]| measures.iter().copied().fold(1.0, f32::min);
    let (coverage, description) = (lowest(&coverages), lowest(&descriptions));
    for outsider in &mut evidence {
        outsider.coverage = coverage;
        outsider.description = description.min(outsider.centroid);
    }
    for (place, finalist) in finalists.into_iter().enumerate() {
        evidence[finalist].coverage = coverages[place];
        evidence[finalist].description = descriptions[place];
    }
    evidence
}

#[derive(Clone, Copy)]
struct Neighbour<'a> {
    agent: usize,
    anchor: &'a Encoding,
    cosine: f32,
}

/// For each of the agent's anchors, the cosine of its signs and those of the text.
fn sign_cosines(text: &Encoding, agent: &Profile) -> impl Iterator<Item = f32> {
    let anchors = agent.signs.chunks_exact(text.signs.len());
    anchors.map(|signs| sign_cosine(text, distance(&text.signs, signs)))
}

fn sign_cosine(text: &Encoding, distance: u32) -> f32 {
    1.0 - 2.0 * distance as f32 / text.vector.len() as f32
}

fn neighbours<'a>(
    text: &Encoding,
    agents: &'a [Arc<Profile>],
    evidence: &[Evidence],
) -> Vec<Neighbour<'a>> {
    let pull = |agent: usize| CENTROID_PULL * evidence[agent].centroid;
    let (mut estimates, mut starts) = (Vec::new(), Vec::with_capacity(agents.len()));
    for (place, agent) in agents.iter().enumerate() {
        starts.push(estimates.len());
        estimates.extend(sign_cosines(text, agent).map(|cosine| cosine + pull(place)));
    }
    let measure = |place: usize| {
        let agent = starts.partition_point(|&start| start <= place) - 1;
        let anchor = &*agents[agent].anchors[place - starts[agent]].encoding;
        Neighbour {
            agent,
            anchor,
            cosine: dot(&text.vector, &anchor.vector),
        }
    };
    let scanned = largest(&estimates, SCANNED).into_iter().map(measure);
    let scanned: Vec<Neighbour> = scanned.collect();
    let exact: Vec<f32> = scanned.iter().map(|n| n.cosine + pull(n.agent)).collect();
    let nearest = largest(&exact, NEIGHBOURS).into_iter();
    nearest.map(|place| scanned[place]).collect()
}

fn likeness(cosine: f32, spelling: f32) -> f32 {
    (1.0 - SPELLING_SHARE) * (DECAY * (cosine - 1.0)).exp() + SPELLING_SHARE * spelling
}

/// The weights with which the neighbours best add up to the text. Anchors that say the same
/// share their weight, so an agent gains nothing from the mere number of its examples.
fn regress(text: &Encoding, neighbours: &[Neighbour]) -> Vec<f32> {
    let count = neighbours.len();
    let mut spelling = Spelling::of(text);
    let to_text = |it: &Neighbour| likeness(it.cosine, spelling.likeness(it.anchor));
    let target: Vec<f32> = neighbours.iter().map(to_text).collect();
    let mut matrix = vec![0.0; count * count];
    for (i, row) in neighbours.iter().enumerate() {
        spelling.switch_to(row.anchor);
        for (j, column) in neighbours[..i].iter().enumerate() {
            let cosine = dot(&row.anchor.vector, &column.anchor.vector);
            matrix[i * count + j] = likeness(cosine, spelling.likeness(column.anchor));
        }
        matrix[i * count + i] = 1.0 + RIDGE;
    }
    solve(matrix, &target)
}

/// At least one, and no more than it takes to reach `FINALIST_TOKENS`.
fn nearest_anchors<'a>(text: &Encoding, agent: &'a Profile) -> Vec<&'a Encoding> {
    let estimates: Vec<f32> = sign_cosines(text, agent).collect();
    let nearest = largest(&estimates, NEIGHBOURS).into_iter();
    let mut tokens = 0;
    let has_room = |anchor: &&Encoding| {
        let before = tokens;
        tokens += anchor.tokens().len();
        before < FINALIST_TOKENS
    };
    let anchors = nearest.map(|place| &*agent.anchors[place].encoding);
    anchors.take_while(has_room).collect()
}

/// For each token of the text, its likeness to the most similar token of the anchors.
fn token_matches(text: &Encoding, anchors: &[&Encoding]) -> Vec<f32> {
    let unrelated = text.vector.len() as u32 / 2;
    let best = |token: &[u64]| {
        let mut least = unrelated;
        for anchor in anchors {
            for other in anchor.tokens() {
                least = least.min(distance(token, other));
            }
        }
        sign_cosine(text, least)
    };
    text.tokens().map(best).collect()
}

/// Each finalist's mean match, in which a token counts by how far it sets the finalists apart.
fn coverages(matches: &[Vec<f32>]) -> Vec<f32> {
    let weigh = |token: usize| {
        let each = matches.iter().map(|finalist| finalist[token]);
        max(each.clone()) - each.sum::<f32>() / matches.len() as f32 + COMMON_TOKEN_WEIGHT
    };
    let tokens = matches.first().map_or(0, Vec::len);
    let weights: Vec<f32> = (0..tokens).map(weigh).collect();
    let total = weights.iter().sum::<f32>().max(COMMON_TOKEN_WEIGHT);
    matches.iter().map(|it| dot(it, &weights) / total).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_all_agents_match_hardly_counts() {
        let coverages = coverages(&[vec![1.0, 0.9], vec![1.0, 0.1]]);
        assert!(coverages[0] > 0.9 && coverages[1] < 0.15, "{coverages:?}");
    }

    #[test]
    fn a_text_without_tokens_is_covered_by_nobody() {
        assert_eq!(coverages(&[Vec::new()]), [0.0]);
    }
}
