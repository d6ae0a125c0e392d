//! Splits an input into the segments to embed: the whole text, and the sentences or clauses that
//! may contain a request.

use decision_router_math::top_k;

use super::{text, wording};
use crate::truncate;

/// The most segments in addition to the whole text, so that an input takes at most eight encoder
/// passes.
pub(super) const MAX_SEGMENTS: usize = 7;
/// How much is read from each end of an input. This is about 1,400 words, which is far more than a
/// typical message has.
const INPUT_END_BYTES: usize = 8 * 1024;
/// In a text with more words than this, one sentence has little effect on the embedding of the
/// whole.
pub(super) const LONG_TEXT_WORDS: usize = 32;
/// Between `LONG_TEXT_WORDS` and this length, weight shifts gradually from the whole text to its
/// sentences. A few sentences usually describe one problem, and a closing "Can you help?" says
/// little by itself.
const VERY_LONG_TEXT_WORDS: usize = 2 * LONG_TEXT_WORDS;
/// In a choice, a text as a whole weighs at most this many times as much as its sentences.
const MAX_WHOLE_RATIO: f32 = 2.0;
/// About as much text as fits in the encoder's window. A longer text is read by its sentences alone.
pub(super) const WINDOW_BYTES: usize = 512;
/// A sentence with more words than this is split into chunks.
const MAX_SEGMENT_WORDS: usize = 32;
/// A clause with fewer words than this, such as a greeting, is not a request.
const MIN_CLAUSE_WORDS: usize = 2;

/// This weight and the next five say how likely a kind of segment is to contain the request,
/// relative to an ordinary sentence.
const WHOLE_WEIGHT: f32 = 3.0;
const REQUEST_WEIGHT: f32 = 6.0;
/// A request such as "Can someone fix it?" has its topic in the sentence before.
const BEFORE_REQUEST_WEIGHT: f32 = 4.0;
const FIRST_WEIGHT: f32 = 2.0;
const LAST_WEIGHT: f32 = 3.0;
/// The weight of a very short segment, such as a salutation or a signature.
const FRAGMENT_WEIGHT: f32 = 0.1;
const FRAGMENT_WORDS: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub text: String,
    /// The prior odds that this segment contains the request.
    pub weight: f32,
}

#[derive(Debug)]
pub(super) struct Segmentation {
    /// The text, or its two ends if it does not fit in the window.
    pub whole: String,
    /// The segments to embed. The first one is the whole text, unless this is an excerpt.
    pub segments: Vec<Segment>,
    /// Whether the segments are only parts of the text, with the most likely request first.
    pub is_excerpt: bool,
    /// Whether the text is so long that its embedding says little about any one segment.
    pub long: bool,
    /// Whether some of the input is not covered by any segment.
    pub partial: bool,
}

impl Segmentation {
    /// Segments an input that is treated as one request. Of a short one, only the last sentence is a part.
    pub(super) fn for_choice(input: &str) -> Self {
        Self::new(input, false)
    }

    /// Segments an input that may contain several requests. It is split into clauses.
    pub(super) fn for_relevance(input: &str) -> Self {
        Self::new(input, true)
    }

    fn new(input: &str, by_clause: bool) -> Self {
        let full = input.trim();
        let truncated = truncate::ends(full, 2 * INPUT_END_BYTES, "\n");
        let length = text::word_count(&truncated);
        let long = length > LONG_TEXT_WORDS;
        let parts = match (long, by_clause) {
            // If the last sentence is for another agent than the whole, the choice must not be confident.
            (false, false) => {
                let last = text::sentences(&truncated).into_iter().skip(1).last();
                Vec::from_iter(last.filter(|it| text::word_count(it) > FRAGMENT_WORDS))
            }
            (false, true) => text::clauses(&truncated, MIN_CLAUSE_WORDS, MAX_SEGMENTS),
            (true, _) => sentence_chunks(&truncated),
        };
        let mut parts = assign_weights(parts);
        let is_covered = long
            && parts.len() <= MAX_SEGMENTS
            && parts.iter().all(|part| part.text.len() <= WINDOW_BYTES);
        let partial = !is_covered && truncated.len() > WINDOW_BYTES;
        parts = top_segments(parts);
        if long && by_clause {
            parts = top_segments(parts.into_iter().flat_map(split_into_clauses).collect());
        }
        let whole = truncate::ends(&truncated, WINDOW_BYTES, "\n");
        let is_excerpt = long && truncated.len() > WINDOW_BYTES;
        if !is_excerpt {
            let weight = whole_weight(length, if by_clause { &[] } else { &parts });
            parts.retain(|part| part.text != whole);
            let text = whole.clone();
            parts.insert(0, Segment { text, weight });
        }
        Self {
            whole,
            segments: parts,
            is_excerpt,
            long,
            partial: partial || truncated.len() < full.len(),
        }
    }
}

/// Returns the weight of a text as a whole, relative to the weights of its parts.
fn whole_weight(length: usize, parts: &[Segment]) -> f32 {
    let shorter_by = VERY_LONG_TEXT_WORDS.saturating_sub(length) as f32;
    let ratio = (shorter_by / length.saturating_sub(LONG_TEXT_WORDS) as f32).min(MAX_WHOLE_RATIO);
    WHOLE_WEIGHT.max(ratio * parts.iter().map(|part| part.weight).sum::<f32>())
}

/// Splits the text into sentences, and overlong sentences into chunks of equal size.
fn sentence_chunks(text: &str) -> Vec<String> {
    let mut chunks = Vec::new();
    for sentence in text::sentences(text) {
        let words: Vec<&str> = text::split_words(&sentence).collect();
        let count = words.len().div_ceil(MAX_SEGMENT_WORDS);
        let size = words.len().div_ceil(count);
        chunks.extend(words.chunks(size).map(text::join_words));
    }
    chunks
}

fn assign_weights(parts: Vec<String>) -> Vec<Segment> {
    let is_substantial = |part: &String| text::word_count(part) > FRAGMENT_WORDS;
    let first = parts.iter().position(is_substantial);
    let last = parts.iter().rposition(is_substantial);
    let requests = Vec::from_iter(parts.iter().map(|it| wording::is_request(it)));
    let to_segment = |(index, text): (usize, String)| {
        let precedes_request = requests[index..].starts_with(&[false, true]);
        let factors = [
            (requests[index], REQUEST_WEIGHT),
            (precedes_request, BEFORE_REQUEST_WEIGHT),
            (Some(index) == first, FIRST_WEIGHT),
            (Some(index) == last, LAST_WEIGHT),
            (!is_substantial(&text), FRAGMENT_WEIGHT),
        ];
        let applicable = factors.iter().filter(|(applies, _)| *applies);
        let weight = applicable.map(|(_, factor)| factor).product();
        Segment { text, weight }
    };
    parts.into_iter().enumerate().map(to_segment).collect()
}

fn split_into_clauses(segment: Segment) -> Vec<Segment> {
    let weight = segment.weight;
    let clauses = text::clauses(&segment.text, MIN_CLAUSE_WORDS, MAX_SEGMENTS);
    if clauses.is_empty() {
        return vec![segment];
    }
    Vec::from_iter(clauses.into_iter().map(|text| Segment { text, weight }))
}

/// Keeps the segments with the highest weights, highest first. Segments nearer to either
/// end of the text are preferred.
fn top_segments(segments: Vec<Segment>) -> Vec<Segment> {
    let count = segments.len();
    let rank = |(index, segment): (usize, &Segment)| {
        let depth = index.min(count - 1 - index) as f32 / count as f32;
        segment.weight * (1.0 - depth / 2.0)
    };
    let ranking_scores: Vec<f32> = segments.iter().enumerate().map(rank).collect();
    let kept = top_k(&ranking_scores, MAX_SEGMENTS).into_iter();
    kept.map(|index| segments[index].clone()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn texts(segmentation: &Segmentation) -> Vec<&str> {
        segmentation
            .segments
            .iter()
            .map(|it| it.text.as_str())
            .collect()
    }

    #[test]
    fn a_short_input_is_split_into_clauses_only_for_relevance() {
        let text = "I was charged twice and the app crashes";
        assert_eq!(texts(&Segmentation::for_choice(text)), [text]);
        assert_eq!(
            texts(&Segmentation::for_relevance(text)),
            [text, "the app crashes", "I was charged twice"]
        );
    }

    #[test]
    fn a_question_in_the_middle_of_a_long_text_is_read() {
        let filler = "Nothing much happened on that day. ".repeat(50);
        let text = format!("{filler}Where is my refund? {filler}");
        let segmentation = Segmentation::for_choice(&text);
        assert_eq!(texts(&segmentation)[0], "Where is my refund?");
        assert!(segmentation.partial);
    }

    #[test]
    fn a_question_in_the_middle_of_a_text_without_spaces_is_read() {
        let filler = "那天没有发生什么特别的事情。".repeat(35);
        let segmentation = Segmentation::for_choice(&format!("{filler}我的退款在哪里？{filler}"));
        assert!(texts(&segmentation).contains(&"我的退款在哪里？"));
        assert!(segmentation.partial);
    }

    #[test]
    fn a_huge_input_is_reduced_to_eight_short_segments() {
        for unit in ["x", "é ", "a b, ", "Why not? ", "\n.\n"] {
            let input = unit.repeat((4 << 20) / unit.len());
            for segmentation in [
                Segmentation::for_choice(&input),
                Segmentation::for_relevance(&input),
            ] {
                assert!(segmentation.segments.len() <= 8 && segmentation.partial);
                assert!(texts(&segmentation).iter().all(|text| text.len() < 1024));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_input_yields_the_whole_text_and_at_most_seven_parts(text in "(\\PC{0,9}[ ,.\n\"\\\\]){0,80}") {
            for input in [serde_json::json!({ &text: [&text] }).into(), text.into()] {
                let input = crate::local_model::message::Message::read(&input, true).request;
                prop_assert!((1..=8).contains(&Segmentation::for_choice(&input).segments.len()));
                prop_assert!((1..=8).contains(&Segmentation::for_relevance(&input).segments.len()));
            }
        }
    }
}
