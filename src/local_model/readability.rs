//! Detects text that an English encoder cannot read. Such text matches no agent, or matches one by
//! chance, and either result would otherwise look confident.

use super::profile::AgentProfile;
use super::text;
use crate::truncate;

/// In English text, a larger share of the letters than this is in words that the encoder's
/// vocabulary holds whole, even with some jargon and typing errors.
const MIN_KNOWN_SHARE: f32 = 0.6;
/// One unknown word in Latin letters is more likely a name or a code than another language.
const MIN_UNKNOWN_WORDS: usize = 2;
/// Words that show a sentence to be English, since other languages seldom have or borrow them.
const GRAMMAR_WORDS: [&str; 18] = [
    "and", "from", "how", "my", "need", "our", "please", "that", "the", "this", "what", "when",
    "where", "which", "why", "with", "you", "your",
];
/// The vocabulary lacks words as common as "refund" and "invoice", which can make up most of a short
/// request. Each grammar word therefore excuses this many unknown words in English letters.
const UNKNOWN_WORDS_PER_GRAMMAR_WORD: usize = 2;
/// The last of the Latin letters, apart from those that only Vietnamese uses.
const LAST_LATIN_LETTER: char = '\u{24f}';

/// Words that the best-matching agent's own texts use count as known, because the model also
/// compares spellings. Jargon, and requests in the language of the examples, are therefore readable.
pub(super) fn is_readable(
    text: &str,
    is_in_vocabulary: impl Fn(&str) -> bool,
    best_agent: Option<&AgentProfile>,
) -> bool {
    let words = text::words(truncate::head(text, text::MAX_TEXT_BYTES));
    let words = words.filter(|word| !word.is_ascii() || word.chars().all(char::is_alphabetic));
    let (known, mut unknown): (Vec<String>, Vec<String>) =
        words.partition(|word| word.is_ascii() && is_in_vocabulary(word));
    let letters =
        |words: &[String]| words.iter().map(|word| word.chars().count()).sum::<usize>() as f32;
    let allowed = (1.0 - MIN_KNOWN_SHARE) * (letters(&known) + letters(&unknown));
    let grammar = known
        .iter()
        .filter(|it| GRAMMAR_WORDS.contains(&it.as_str()));
    let excused = UNKNOWN_WORDS_PER_GRAMMAR_WORD * grammar.count();
    let is_too_much = |unknown: &[String]| {
        let is_excused = unknown.len() <= excused && unknown.iter().all(|word| word.is_ascii());
        let is_other_script = |word: &String| word.chars().any(|c| c > LAST_LATIN_LETTER);
        letters(unknown) > allowed
            && !is_excused
            && (unknown.len() >= MIN_UNKNOWN_WORDS || unknown.iter().any(is_other_script))
    };
    if let Some(agent) = best_agent
        && is_too_much(&unknown)
    {
        unknown.retain(|word| !agent.uses_word(word));
    }
    !is_too_much(&unknown)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readable(text: &str) -> bool {
        is_readable(
            text,
            |word| ["where", "is", "my", "order", "die"].contains(&word),
            None,
        )
    }

    #[test]
    fn a_name_or_a_code_is_readable_and_another_language_is_not() {
        for text in [
            "Where is my order, Zsófia?",
            "Ljubljana",
            "AB12 CD34 77",
            "👍",
            "",
        ] {
            assert!(readable(text), "{text}");
        }
        for text in [
            "Wo bleibt die Lieferung?",
            "包裹",
            "Где my order посылка сейчас",
            "1月に届く",
        ] {
            assert!(!readable(text), "{text}");
        }
    }
}
