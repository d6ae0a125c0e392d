//! Labelled requests as the local model uses them. A label is one more reference text of each agent
//! that it names, and the labels that name nobody form a class of their own.

use std::collections::HashMap;
use std::f32::consts::FRAC_PI_2;
use std::sync::{Arc, Weak};

use decision_router_math::{dot, max, softmax};

use super::embedding::Embedding;
use super::profile::{AgentProfile, ReferenceKind, ReferenceText};
use crate::agent::{TextKey, name_key};
use crate::decision::{Memo, Questions};

/// The key of the group of labels that name no agent. No agent's name is empty.
pub(crate) const NOBODY: &str = "";

/// The embedding of a label's input.
#[derive(Clone, Debug)]
pub(crate) struct LabelVector(pub(super) Arc<Embedding>);

impl LabelVector {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }
}

/// The labels that name one agent.
#[derive(Debug)]
pub(crate) struct LabelGroup {
    profile: Arc<AgentProfile>,
    /// The input of each of the profile's references.
    texts: Vec<TextKey>,
    memo: Memo,
}

/// A group's labels together with its agent's own texts.
struct Merged {
    own: Weak<AgentProfile>,
    overridden: Vec<usize>,
    profile: Arc<AgentProfile>,
}

impl LabelGroup {
    /// Builds a group from at least one vector, each with its label's input and its source's doubt.
    pub(super) fn new(mut vectors: Vec<(TextKey, LabelVector, f32)>) -> Self {
        // A fixed order makes every replica compute the same probabilities.
        vectors.sort_unstable_by_key(|(text, ..)| *text);
        let texts = vectors.iter().map(|(text, ..)| *text).collect();
        let references = vectors.into_iter().map(|(_, vector, doubt)| ReferenceText {
            kind: ReferenceKind::Label { doubt },
            embedding: vector.0,
        });
        Self {
            profile: Arc::new(AgentProfile::new(references.collect())),
            texts,
            memo: Memo::default(),
        }
    }

    /// Returns the inputs that have at least this cosine similarity to the vector. It scans the sign bits
    /// first, which are a thirtieth of the size.
    pub(crate) fn similar(&self, vector: &LabelVector, min_cosine: f32) -> Vec<&TextKey> {
        /// About four standard deviations of an estimate from sign bits.
        const MARGIN: f32 = 0.2;
        // An estimate falls linearly with the angle.
        let min_estimate = 1.0 - min_cosine.acos() / FRAC_PI_2 - MARGIN;
        let mut estimates = Vec::new();
        (vector.0).push_estimates(&mut estimates, &self.profile.sign_bits);
        let cosine = |index: usize| vector.0.cosine(&self.profile.references[index].embedding);
        let near = (0..estimates.len()).filter(|&index| estimates[index] >= min_estimate);
        let similar = near.filter(|&index| cosine(index) >= min_cosine);
        similar.map(|index| &self.texts[index]).collect()
    }

    fn merged_with(&self, own: &Arc<AgentProfile>, overridden: &[usize]) -> Arc<AgentProfile> {
        let is_current =
            |it: &Merged| it.own.as_ptr() == Arc::as_ptr(own) && it.overridden == overridden;
        let merged = self.memo.get_current_or(0, is_current, || Merged {
            own: Arc::downgrade(own),
            overridden: overridden.to_vec(),
            profile: Arc::new(own.without_examples(overridden).with_labels(&self.profile)),
        });
        Arc::clone(&merged.profile)
    }
}

/// By the name key of their agent, or by [`NOBODY`].
pub(crate) type GroupsByClass = HashMap<String, Arc<LabelGroup>>;

/// One router's labels, embedded by one encoder.
#[derive(Debug)]
pub(crate) struct LabelGroups {
    /// The groups of each set of labels that applies. Other routers share them.
    pub sets: Vec<Arc<GroupsByClass>>,
    /// From 0 to 1: how strongly the labels show that one request goes to only one agent, even when
    /// the model may say yes to several.
    pub exclusivity: f32,
}

impl LabelGroups {
    /// Returns a class's profile: its `own` texts, except the `overridden` examples, and its labels.
    fn profile(
        &self,
        class: &str,
        own: Option<&Arc<AgentProfile>>,
        overridden: &[usize],
    ) -> Option<Arc<AgentProfile>> {
        let mut groups = self.sets.iter().filter_map(|set| set.get(class));
        let first = match (groups.next(), own) {
            (Some(group), Some(own)) => group.merged_with(own, overridden),
            (Some(group), None) => Arc::clone(&group.profile),
            (None, own) => own?.without_examples(overridden),
        };
        Some(groups.fold(first, |profile, group| group.merged_with(&profile, &[])))
    }
}

/// The classes that a text is compared with.
pub(super) struct Classes {
    /// The candidates' profiles, followed by that of [`NOBODY`] if it has labels.
    pub profiles: Arc<Vec<Arc<AgentProfile>>>,
    pub agent_count: usize,
    /// See [`LabelGroups::exclusivity`].
    pub exclusivity: f32,
    /// `None` if the router has no labels.
    groups: Option<Weak<LabelGroups>>,
}

impl Classes {
    /// Adds the labels to the candidates' own profiles. The result is cached until they change.
    pub(super) fn of(
        own: Arc<Vec<Arc<AgentProfile>>>,
        groups: Option<&Arc<LabelGroups>>,
        questions: &Questions,
        owner: u64,
    ) -> Arc<Self> {
        let agent_count = own.len();
        let Some(groups) = groups else {
            return Arc::new(Self {
                profiles: own,
                agent_count,
                exclusivity: 0.0,
                groups: None,
            });
        };
        let profile = |(index, own): (usize, &Arc<AgentProfile>)| {
            let overridden = questions.corrections.overridden(index);
            let key = name_key(&questions.candidates[index].name);
            groups.profile(&key, Some(own), overridden)
        };
        let is_current =
            |it: &Self| it.groups.as_ref().map(Weak::as_ptr) == Some(Arc::as_ptr(groups));
        questions.memo.get_current_or(owner, is_current, || {
            let nobody = groups.profile(NOBODY, None, &[]);
            let agents = own.iter().enumerate().filter_map(profile);
            Self {
                profiles: Arc::new(agents.chain(nobody).collect()),
                agent_count,
                exclusivity: groups.exclusivity,
                groups: Some(Arc::downgrade(groups)),
            }
        })
    }

    pub(super) fn has_labels(&self) -> bool {
        self.groups.is_some()
    }

    pub(super) fn agents(&self) -> &[Arc<AgentProfile>] {
        &self.profiles[..self.agent_count]
    }
}

/// How many of an agent's nearest reference texts its doubt is averaged over, and how strongly the
/// nearer ones are preferred.
const DOUBT_NEIGHBOURS: usize = 16;
const DOUBT_SHARPNESS: f32 = 15.0;

/// Returns how unsure the sources of an agent's labels were about requests like this one.
pub(super) fn doubt(text: &Embedding, agent: &AgentProfile) -> f32 {
    let nearest = agent.nearest(text, DOUBT_NEIGHBOURS).map(|reference| {
        let doubt = match reference.kind {
            ReferenceKind::Label { doubt } => doubt,
            _ => 0.0,
        };
        (text.cosine(&reference.embedding), doubt)
    });
    let (cosines, doubts): (Vec<f32>, Vec<f32>) = nearest.unzip();
    dot(&softmax(&cosines, DOUBT_SHARPNESS), &doubts)
}

/// A new agent may be the right one for a request if its own texts are at least this similar to it,
/// and fewer than `NEW_AGENT_RANK` other agents' texts are more similar.
const NEW_AGENT_COSINE: f32 = 0.2;
const NEW_AGENT_RANK: usize = 5;

/// Whether one of the agents at the indices `new_agents` may be the right one for this label's input.
pub(super) fn may_belong_to_new_agent(
    label: &LabelVector,
    agents: &[Arc<AgentProfile>],
    new_agents: &[usize],
) -> bool {
    let cosine = |agent: &Arc<AgentProfile>| {
        let texts = agent.description().map(|it| &it.vector);
        let vectors = texts.chain([&agent.centroid]);
        max(vectors.map(|vector| dot(&label.0.vector, vector)))
    };
    let best = max(new_agents.iter().map(|&index| cosine(&agents[index])));
    let mut better = agents.iter().filter(|agent| cosine(agent) > best);
    best >= NEW_AGENT_COSINE && better.nth(NEW_AGENT_RANK - 1).is_none()
}
