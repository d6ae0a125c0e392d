//! Recognises templated requests, such as "Track order number 7", by their wording. Agreeing on them
//! says nothing about other requests, so they are measured separately.

use serde::{Deserialize, Serialize};

use crate::agent::stable_hash;

/// A longer text would set so many bits that unrelated wordings would be alike.
const MAX_CHARS: usize = 256;
const MAX_TEMPLATES: usize = 64;
/// The share of the words that two requests of one template have in common.
const MIN_SIMILARITY: f32 = 0.5;
/// Fewer requests in a row are often alike by chance.
const MIN_REQUESTS: u32 = 3;

/// The words of a text, without those that have a digit. Each is hashed to one bit, so the text
/// cannot be read back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wording(u128);

impl Wording {
    pub(crate) fn of(text: &str) -> Self {
        let start = String::from_iter(text.chars().take(MAX_CHARS)).to_lowercase();
        let words = start.split(|it: char| !it.is_alphanumeric());
        let words = words.filter(|it| !it.is_empty() && !it.contains(char::is_numeric));
        Self(words.fold(0, |bits, word| bits | 1 << (stable_hash(&word) % 128)))
    }

    fn similarity(self, other: Self) -> f32 {
        match self.0.count_ones().max(other.0.count_ones()) {
            0 => 1.0,
            words => (self.0 & other.0).count_ones() as f32 / words as f32,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Template {
    wording: Wording,
    answer: Option<u64>,
    /// How many requests with such a wording have had this answer in a row.
    requests: u32,
}

/// The wordings of the latest requests, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Templates(Vec<Template>);

impl Templates {
    fn nearest(&self, wording: Wording) -> Option<usize> {
        let similarity = |index: usize| self.0[index].wording.similarity(wording);
        let similar = (0..self.0.len()).filter(|&index| similarity(index) >= MIN_SIMILARITY);
        similar.max_by(|&a, &b| similarity(a).total_cmp(&similarity(b)))
    }

    /// Whether the latest requests that were worded like this all had the same answer.
    pub(super) fn contains(&self, wording: Wording) -> bool {
        let nearest = self.nearest(wording);
        nearest.is_some_and(|index| self.0[index].requests >= MIN_REQUESTS)
    }

    /// `answer` is a hash of the selected agents, or `None` if the models disagreed.
    pub(super) fn add(&mut self, wording: Wording, answer: Option<u64>) {
        let mut requests = 1;
        if let Some(index) = self.nearest(wording) {
            if answer.is_some() && answer == self.0[index].answer {
                requests = self.0.remove(index).requests.saturating_add(1);
            } else {
                self.0[index].requests = 0;
            }
        }
        self.0.retain(|it| it.wording != wording);
        self.0.push(Template {
            wording,
            answer,
            requests,
        });
        self.0.drain(..self.0.len().saturating_sub(MAX_TEMPLATES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(requests: &[(&str, Option<u64>)], text: &str) -> bool {
        let mut templates = Templates::default();
        for &(text, answer) in requests {
            templates.add(Wording::of(text), answer);
        }
        templates.contains(Wording::of(text))
    }

    #[test]
    fn a_template_may_be_filled_with_numbers_ids_or_names() {
        let requests = [
            ("Track order 17 for Ann Lee", Some(1)),
            ("Track order A7-9F3 for Omar Haddad", Some(1)),
            ("track order #5 for Mei", Some(1)),
        ];
        assert!(after(&requests, "Track order 80412 for Jo Berg"));
        assert!(!after(&requests, "My order arrived broken"));
        assert!(!after(&requests[..2], requests[0].0));
    }

    #[test]
    fn a_wording_is_no_template_if_its_answers_differ_or_the_models_disagree() {
        let pin = ("How do I change my PIN", Some(1));
        let seat = ("How do I change my seat", Some(2));
        assert!(!after(&[pin, pin, pin, seat], "How do I change my name"));
        assert!(!after(&[pin, pin, pin, (pin.0, None)], pin.0));
        assert!(!after(&[(pin.0, None); 5], pin.0));
    }

    #[test]
    fn similar_templates_may_have_different_answers() {
        let requests = [("Track order 1", Some(1)), ("Cancel order 2", Some(2))].repeat(4);
        assert!(after(&requests, "Track order 3") && after(&requests, "Cancel order 4"));
    }
}
