//! Which texts are encoded for an input: the whole, and the passages that may hold a request.

use super::algebra::largest;
use super::{object, text};
use crate::agent::Content;
use crate::truncate;

/// With the whole, eight encoder passes at most.
const MAX_PASSAGES: usize = 7;
/// What is read of each end of an input: about 1,400 words, far more than a message has.
const END_BYTES: usize = 8 * 1024;
/// In a text with more words, one sentence hardly moves the vector of the whole.
const LONG_WORDS: usize = 32;
/// From there to this length the whole gives way to its sentences gradually: a few sentences
/// mostly tell one story, whose closing "Can you help?" says little by itself.
const RAMBLING_WORDS: usize = 2 * LONG_WORDS;
/// Of a text too long for the encoder's window, this much of each end stands for the whole.
const WHOLE_END_BYTES: usize = 256;
/// A longer sentence is read in pieces.
const PASSAGE_WORDS: usize = 32;
/// A shorter clause, such as a greeting, is no request.
const CLAUSE_WORDS: usize = 2;

/// How much likelier than any other sentence each of these is to hold the request.
const WHOLE_WEIGHT: f32 = 3.0;
const ASKING_WEIGHT: f32 = 6.0;
const FIRST_WEIGHT: f32 = 2.0;
const LAST_WEIGHT: f32 = 3.0;
/// A salutation or a signature.
const FRAGMENT_WEIGHT: f32 = 0.1;
const FRAGMENT_WORDS: usize = 2;
const ASKING_PHRASES: [&str; 8] = [
    " please ",
    " can you ",
    " could you ",
    " i need ",
    " we need ",
    " i want ",
    " would like ",
    " d like ",
];

#[derive(Debug)]
pub(super) struct Passage {
    pub text: String,
    /// The prior odds that the request is here.
    pub weight: f32,
}

#[derive(Debug)]
pub(super) struct Reading {
    /// The whole first.
    pub passages: Vec<Passage>,
    /// Whether the whole is too long to say much about any one passage.
    pub long: bool,
    /// Whether a part of the input is in no passage.
    pub partial: bool,
}

impl Reading {
    /// For one request: the whole, and if that is long, its sentences.
    pub(super) fn for_one(input: &Content) -> Self {
        Self::new(input, false)
    }

    /// For any number of requests: the whole, and its clauses.
    pub(super) fn for_several(input: &Content) -> Self {
        Self::new(input, true)
    }

    fn new(input: &Content, by_clause: bool) -> Self {
        let lines = (input.as_text().is_none()).then(|| object::as_lines(input.as_str()));
        let full = lines.as_deref().unwrap_or(input.as_str()).trim();
        let read = truncate::ends(full, 2 * END_BYTES, "\n");
        let length = text::length(&read);
        let long = length > LONG_WORDS;
        let parts = match (long, by_clause) {
            (false, false) => Vec::new(),
            (false, true) => text::clauses(&read, CLAUSE_WORDS, MAX_PASSAGES),
            (true, _) => pieces(&read),
        };
        let mut parts = weighed(parts);
        let partial = parts.len() > MAX_PASSAGES && read.len() > 2 * WHOLE_END_BYTES;
        parts = likeliest(parts);
        if long && by_clause {
            parts = likeliest(parts.into_iter().flat_map(split_in_clauses).collect());
        }
        let whole = Passage {
            text: truncate::ends(&read, 2 * WHOLE_END_BYTES, "\n"),
            weight: match long && !by_clause {
                true => whole_weight(length, &parts),
                false => WHOLE_WEIGHT,
            },
        };
        parts.retain(|part| part.text != whole.text);
        parts.insert(0, whole);
        Self {
            passages: parts,
            long,
            partial: partial || read.len() < full.len(),
        }
    }
}

/// The weight of a long text as a whole, beside that of its parts.
fn whole_weight(length: usize, parts: &[Passage]) -> f32 {
    let odds = RAMBLING_WORDS.saturating_sub(length) as f32 / (length - LONG_WORDS) as f32;
    WHOLE_WEIGHT.max(odds * parts.iter().map(|part| part.weight).sum::<f32>())
}

/// The sentences, with overlong ones in equal pieces.
fn pieces(text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    for sentence in text::sentences(text) {
        let words: Vec<&str> = sentence.split(' ').collect();
        let size = words.len().div_ceil(words.len().div_ceil(PASSAGE_WORDS));
        pieces.extend(words.chunks(size).map(|piece| piece.join(" ")));
    }
    pieces
}

fn weighed(parts: Vec<String>) -> Vec<Passage> {
    let substantial = |part: &String| text::length(part) > FRAGMENT_WORDS;
    let first = parts.iter().position(substantial);
    let last = parts.iter().rposition(substantial);
    let weigh = |(place, text): (usize, String)| {
        let spaced = format!(" {} ", text::words(&text).collect::<Vec<_>>().join(" "));
        let asks = text.ends_with('?') || ASKING_PHRASES.iter().any(|it| spaced.contains(it));
        let factors = [
            (asks, ASKING_WEIGHT),
            (Some(place) == first, FIRST_WEIGHT),
            (Some(place) == last, LAST_WEIGHT),
            (!substantial(&text), FRAGMENT_WEIGHT),
        ];
        let applying = factors.iter().filter(|(applies, _)| *applies);
        let weight = applying.map(|(_, factor)| factor).product();
        Passage { text, weight }
    };
    parts.into_iter().enumerate().map(weigh).collect()
}

fn split_in_clauses(passage: Passage) -> Vec<Passage> {
    let weight = passage.weight;
    let clauses = text::clauses(&passage.text, CLAUSE_WORDS, MAX_PASSAGES);
    match clauses.is_empty() {
        true => vec![passage],
        false => (clauses.into_iter().map(|text| Passage { text, weight })).collect(),
    }
}

/// The weightiest passages, in their order; of equals, those nearer to an end.
fn likeliest(passages: Vec<Passage>) -> Vec<Passage> {
    let count = passages.len();
    let rank = |(place, passage): (usize, &Passage)| {
        let depth = place.min(count - 1 - place) as f32 / count as f32;
        passage.weight * (1.0 - depth / 2.0)
    };
    let ranks: Vec<f32> = passages.iter().enumerate().map(rank).collect();
    let kept = largest(&ranks, MAX_PASSAGES);
    let numbered = passages.into_iter().enumerate();
    let passages = numbered.filter(|(place, _)| kept.contains(place));
    passages.map(|(_, passage)| passage).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(reading: &Reading) -> Vec<&str> {
        reading.passages.iter().map(|it| it.text.as_str()).collect()
    }

    #[test]
    fn a_short_input_is_read_once_for_a_choice_and_by_clause_for_several() {
        let text = "I was charged twice and the app crashes";
        assert_eq!(texts(&Reading::for_one(&text.into())), [text]);
        assert_eq!(
            texts(&Reading::for_several(&text.into())),
            [text, "I was charged twice", "the app crashes"]
        );
    }

    #[test]
    fn a_question_in_the_middle_of_a_long_text_is_read() {
        let filler = "Nothing much happened on that day. ".repeat(50);
        let text = format!("{filler}Where is my refund? {filler}");
        let reading = Reading::for_one(&text.into());
        assert!(texts(&reading).contains(&"Where is my refund?"));
        assert!(reading.partial);
    }

    #[test]
    fn megabytes_come_down_to_eight_short_passages() {
        for unit in ["x", "é ", "a b, ", "Why not? ", "\n.\n"] {
            let input = unit.repeat((4 << 20) / unit.len()).into();
            for reading in [Reading::for_one(&input), Reading::for_several(&input)] {
                assert!(reading.passages.len() <= 8 && reading.partial);
                assert!(texts(&reading).iter().all(|text| text.len() < 1024));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_input_has_a_whole_and_at_most_seven_passages(text in "(\\PC{0,9}[ ,.\n\"\\\\]){0,80}") {
            for input in [serde_json::json!({ &text: [&text] }).into(), text.into()] {
                prop_assert!((1..=8).contains(&Reading::for_one(&input).passages.len()));
                prop_assert!((1..=8).contains(&Reading::for_several(&input).passages.len()));
            }
        }
    }
}
