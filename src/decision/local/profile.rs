//! An agent as the encoder knows it: its anchors, the texts that requests are compared with.

use std::collections::HashSet;
use std::sync::Arc;

use super::algebra::direction;
use super::encoding::Encoding;
use super::text;
use crate::decision::Candidate;

/// A description that lists more topics than this has some of them share an anchor.
const MAX_TOPICS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// The name in plain words, with the description.
    Summary,
    /// One clause of the description. In the summary alone, each topic of a list is diluted.
    Topic,
    /// The example at this place.
    Example(usize),
}

/// The texts of an agent's anchors, each once, the summary first.
pub(super) fn anchor_texts(agent: &Candidate) -> Vec<(Source, String)> {
    let (name, description) = (text::plain(&agent.name), agent.description.trim());
    let summary = match text::plain(description) == name {
        true => name,
        false => format!("{name}: {description}"),
    };
    let examples = agent.examples.iter().enumerate();
    let examples = examples.map(|(place, text)| (Source::Example(place), text.clone()));
    let topics = text::clauses(description, 1, MAX_TOPICS).into_iter();
    let mut seen = HashSet::new();
    std::iter::once((Source::Summary, summary))
        .chain(examples)
        .chain(topics.map(|text| (Source::Topic, text)))
        .filter(|(_, text)| seen.insert(text.clone()))
        .collect()
}

#[derive(Clone, Debug)]
pub(super) struct Anchor {
    pub source: Source,
    pub encoding: Arc<Encoding>,
}

#[derive(Debug)]
pub(super) struct Profile {
    /// Never empty; the summary first.
    pub anchors: Vec<Anchor>,
    /// The signs of the anchors' vectors, side by side so that a scan of them is quick.
    pub signs: Box<[u64]>,
    /// The mean direction of the anchors, in which all topics together count as one.
    pub centroid: Box<[f32]>,
    /// 1 without examples, falling towards 0 with their number.
    pub sparseness: f32,
}

impl Profile {
    pub(super) fn new(anchors: Vec<Anchor>) -> Self {
        let topics = anchors.iter().filter(|it| it.source == Source::Topic);
        let topics = topics.count();
        let weighed = anchors.iter().map(|anchor| {
            let weight = match anchor.source {
                Source::Topic => 1.0 / topics as f32,
                Source::Summary | Source::Example(_) => 1.0,
            };
            (&*anchor.encoding.vector, weight)
        });
        let signs = anchors.iter().flat_map(|anchor| &anchor.encoding.signs);
        Self {
            signs: signs.copied().collect(),
            centroid: direction(weighed),
            sparseness: 1.0 / (anchors.len() - topics) as f32,
            anchors,
        }
    }

    pub(super) fn summary(&self) -> &Encoding {
        &self.anchors[0].encoding
    }

    /// The summary and the topics, which stand before and after the examples.
    pub(super) fn description(&self) -> impl Iterator<Item = &Encoding> {
        let topics = self.anchors.iter().rev();
        let topics = topics.take_while(|it| it.source == Source::Topic);
        topics.map(|it| &*it.encoding).chain([self.summary()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(name: &str, description: &str, examples: &[&str]) -> Vec<String> {
        let examples = examples.iter().map(ToString::to_string).collect();
        let texts = anchor_texts(&Candidate::new(name, description, examples));
        texts.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn each_topic_of_a_description_is_an_anchor() {
        assert_eq!(
            texts("BillingDesk", "Invoices and refunds", &["Pay me"]),
            [
                "billing desk: Invoices and refunds",
                "Pay me",
                "Invoices",
                "refunds"
            ]
        );
    }

    #[test]
    fn the_description_is_every_anchor_but_the_examples() {
        let examples = vec!["Pay me".into(), "Refund me".into()];
        let texts = anchor_texts(&Candidate::new("billing", "Invoices and refunds", examples));
        let encoding = |text: &str| Encoding::new(text, &[(&[1.0], true)]);
        let anchors = texts.iter().map(|(source, text)| Anchor {
            source: *source,
            encoding: encoding(text).into(),
        });
        let profile = Profile::new(anchors.collect());
        let expected = ["refunds", "Invoices", "billing: Invoices and refunds"].map(encoding);
        assert!(profile.description().eq(&expected));
    }

    #[test]
    fn no_text_is_an_anchor_twice() {
        assert_eq!(
            texts("lost_card", "lost_card", &["help", "help", "lost card"]),
            ["lost card", "help"]
        );
    }
}
