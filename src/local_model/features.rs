//! Computes the features that measure how well each agent matches one embedded text.
//!
//! Nothing is trained, so a new agent or example takes effect immediately. The only cost that grows
//! with their number is a fast scan.

use std::sync::Arc;

use decision_router_math::{best_sign_cosine, cholesky_solve, dot, max, top_k};

use super::embedding::{Embedding, ngram_similarities};
use super::profile::AgentProfile;

/// How many reference texts the scan of sign bits selects for exact comparison. This is enough to
/// include nearly all the true nearest neighbours.
const SCAN_CANDIDATES: usize = 192;
/// How many reference texts the regression uses. Its cost grows quadratically, and twice as many
/// give no improvement.
const NEIGHBOURS: usize = 64;
/// Favours the reference texts of agents whose centroid is near, so that those agents are fully
/// represented among the neighbours.
const CENTROID_BONUS: f32 = 0.5;
/// How quickly the semantic part of the kernel decays as the cosine similarity falls.
const KERNEL_DECAY: f32 = 1.5;
/// The weight of character n-gram similarity in the kernel. It helps with names and jargon.
const NGRAM_WEIGHT: f32 = 0.25;
/// Keeps the regression stable when reference texts are nearly identical.
const RIDGE_PENALTY: f32 = 0.08;
/// How many of the top agents are reranked by comparing tokens. The other agents can no longer win
/// at that point.
const RERANKED_AGENTS: usize = 12;
/// A reranked agent's nearest reference texts are compared up to this many tokens, which is about
/// 50 examples.
const RERANK_TOKENS: usize = 640;
/// The weight of a token that all the reranked agents match equally well.
const COMMON_TOKEN_WEIGHT: f32 = 0.02;

/// The features of one agent for one text. Each is about 0 for an unrelated text, and at most about
/// 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Features {
    /// The total weight of the agent's reference texts in a kernel ridge regression of the text on
    /// its nearest neighbours.
    pub vote: f32,
    /// The cosine similarity to the agent's centroid.
    pub centroid: f32,
    /// The cosine similarity to the nearest part of the agent's description. The details of an
    /// example cannot affect it.
    pub description: f32,
    /// The cosine similarity to the agent's summary.
    pub summary: f32,
    /// The cosine similarity to the agent's nearest reference text.
    pub nearest: f32,
    /// How well the tokens of the agent's reference texts cover the tokens of the text.
    pub coverage: f32,
    /// See [`AgentProfile::sparseness`].
    pub sparseness: f32,
    /// See [`AgentProfile::focus`].
    pub focus: f32,
    /// Falls towards 0 as the text gets longer. It is the same for every agent.
    pub brevity: f32,
}

impl Features {
    /// The features of an agent with one reference text, for a long and unrelated text.
    pub(super) const UNRELATED: Self = Self {
        vote: 0.0,
        centroid: 0.0,
        description: 0.0,
        summary: 0.0,
        nearest: 0.0,
        coverage: 0.0,
        sparseness: 1.0,
        focus: 1.0,
        brevity: 0.0,
    };
}

/// Returns the features of each agent, in the same order as `agents`.
pub(super) fn extract(text: &Embedding, agents: &[Arc<AgentProfile>]) -> Vec<Features> {
    let brevity = 1.0 / (text.tokens().len() + 1) as f32;
    let initial = |agent: &Arc<AgentProfile>| Features {
        centroid: dot(&text.vector, &agent.centroid),
        sparseness: agent.sparseness,
        focus: agent.focus,
        brevity,
        ..Features::UNRELATED
    };
    let mut features = Vec::from_iter(agents.iter().map(initial));

    let neighbours = neighbours(text, agents, &features);
    for (neighbour, weight) in neighbours.iter().zip(ridge_regression(text, &neighbours)) {
        features[neighbour.agent].vote += weight;
    }

    let first_pass: Vec<f32> = features.iter().map(|it| it.vote + it.centroid).collect();
    let top_agents = top_k(&first_pass, RERANKED_AGENTS);
    let mut matches = Vec::new();
    for &top_agent in &top_agents {
        let references = nearest_references(text, &agents[top_agent]);
        features[top_agent].nearest = max(references.iter().map(|it| text.cosine(it)));
        matches.push(token_matches(text, &references));
    }
    let coverages = coverages(&matches);
    let description_cosine =
        |&top: &usize| max(agents[top].description().map(|it| text.cosine(it)));
    let descriptions: Vec<f32> = top_agents.iter().map(description_cosine).collect();
    let lowest = |values: &[f32]| values.iter().copied().fold(1.0, f32::min);
    let coverage = lowest(&coverages);
    let description = lowest(&descriptions);
    for entry in &mut features {
        entry.coverage = coverage;
        entry.description = description.min(entry.centroid);
    }
    for (index, top_agent) in top_agents.into_iter().enumerate() {
        features[top_agent].coverage = coverages[index];
        features[top_agent].description = descriptions[index];
        features[top_agent].summary = text.cosine(agents[top_agent].summary());
    }
    features
}

#[derive(Clone, Copy)]
struct Neighbour<'a> {
    agent: usize,
    reference: &'a Embedding,
    cosine: f32,
}

fn neighbours<'a>(
    text: &Embedding,
    agents: &'a [Arc<AgentProfile>],
    features: &[Features],
) -> Vec<Neighbour<'a>> {
    let bonus = |agent: usize| CENTROID_BONUS * features[agent].centroid;
    let mut estimates = Vec::new();
    let mut starts = Vec::with_capacity(agents.len());
    for (index, agent) in agents.iter().enumerate() {
        starts.push(estimates.len());
        text.push_estimates(&mut estimates, &agent.sign_bits);
        let bonus = bonus(index);
        for estimate in &mut estimates[starts[index]..] {
            *estimate += bonus;
        }
    }
    let to_neighbour = |index: usize| {
        let agent = starts.partition_point(|&start| start <= index) - 1;
        let reference = &*agents[agent].references[index - starts[agent]].embedding;
        Neighbour {
            agent,
            reference,
            cosine: text.cosine(reference),
        }
    };
    let scanned = top_k(&estimates, SCAN_CANDIDATES).into_iter();
    let scanned: Vec<Neighbour> = scanned.map(to_neighbour).collect();
    let exact: Vec<f32> = scanned.iter().map(|n| n.cosine + bonus(n.agent)).collect();
    let nearest = top_k(&exact, NEIGHBOURS).into_iter();
    nearest.map(|index| scanned[index]).collect()
}

fn kernel(cosine: f32, ngram_similarity: f32) -> f32 {
    (1.0 - NGRAM_WEIGHT) * (KERNEL_DECAY * (cosine - 1.0)).exp() + NGRAM_WEIGHT * ngram_similarity
}

/// Returns the weights with which the neighbours best reconstruct the text. Reference texts with
/// the same meaning share their weight, so an agent gains nothing just from having many examples.
fn ridge_regression(text: &Embedding, neighbours: &[Neighbour]) -> Vec<f32> {
    let count = neighbours.len();
    let references = neighbours.iter().map(|it| it.reference);
    let texts: Vec<&Embedding> = references.chain([text]).collect();
    let ngram_similarity = ngram_similarities(&texts);
    let to_text = |i: usize| kernel(neighbours[i].cosine, ngram_similarity(count, i));
    let target: Vec<f32> = (0..count).map(to_text).collect();
    let mut matrix = vec![0.0; count * count];
    for i in 0..count {
        for j in 0..i {
            let cosine = texts[i].cosine(texts[j]);
            matrix[i * count + j] = kernel(cosine, ngram_similarity(i, j));
        }
        matrix[i * count + i] = 1.0 + RIDGE_PENALTY;
    }
    cholesky_solve(matrix, &target)
}

/// Returns the agent's nearest reference texts: at least one, and no more than are needed to reach
/// `RERANK_TOKENS`.
fn nearest_references<'a>(text: &Embedding, agent: &'a AgentProfile) -> Vec<&'a Embedding> {
    let mut tokens = 0;
    let within_budget = |reference: &&Embedding| {
        let before = tokens;
        tokens += reference.tokens().len();
        before < RERANK_TOKENS
    };
    let references = agent.nearest(text, NEIGHBOURS).map(|it| &*it.embedding);
    references.take_while(within_budget).collect()
}

/// Returns, for each token of the text, its similarity to the most similar token of the references.
fn token_matches(text: &Embedding, references: &[&Embedding]) -> Vec<f32> {
    let others: Vec<&[u64]> = references.iter().map(|it| &*it.token_bits).collect();
    let others = others.concat();
    let best = |token: &[u64]| best_sign_cosine(token, &others, text.vector.len());
    text.tokens().map(best).collect()
}

/// Returns each reranked agent's weighted mean token similarity. A token's weight is how well it
/// distinguishes between those agents.
fn coverages(matches: &[Vec<f32>]) -> Vec<f32> {
    let token_weight = |token: usize| {
        let similarities = matches.iter().map(|top_agent| top_agent[token]);
        max(similarities.clone()) - similarities.sum::<f32>() / matches.len() as f32
            + COMMON_TOKEN_WEIGHT
    };
    let tokens = matches.first().map_or(0, Vec::len);
    let weights: Vec<f32> = (0..tokens).map(token_weight).collect();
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
    fn a_text_without_tokens_has_zero_coverage() {
        assert_eq!(coverages(&[Vec::new()]), [0.0]);
    }
}
