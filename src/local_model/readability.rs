//! Detects text that an English encoder cannot read. Such text matches no agent, or matches one by
//! chance, and either result would otherwise look confident.

use super::profile::AgentProfile;
use super::text;
use crate::truncate;

/// The last of the Latin letters, apart from those that only Vietnamese uses.
const LAST_LATIN_LETTER: char = '\u{24f}';
/// A text is unreadable once its words add up to this much evidence of another language.
const UNREADABLE: i32 = 10;
const OTHER_SCRIPT: i32 = 10;
/// One such word alone may be borrowed, as "résumé" is.
const FOREIGN_WORD: i32 = 8;
/// The vocabulary lacks typing errors, slang, products, and even "refund" and "invoice".
const UNKNOWN_WORD: i32 = 3;
const KNOWN_WORD: i32 = -2;
const ENGLISH_WORD: i32 = -6;

patterns! {
    /// Common words that other languages seldom have or borrow.
    ENGLISH = "^(and|any|are|can|cant|could|does|dont|for|from|have|how|my|need|not|our|please|pls|plz|should|that|the|this|to|"
        "want|what|when|where|which|why|with|would|you|your)$";
    /// Common words of other languages that are written in Latin letters. The vocabulary has many of them.
    FOREIGN = "^(aber|ada|af|al|alle|apa|att|au|auf|aux|avec|bir|bitte|bu|ce|che|ci|como|con|cual|czy|da|dan|dans|das|de|dei|del|dem|den|"
        "der|des|det|di|die|donde|dos|du|een|ein|eine|einen|el|em|en|es|est|esta|et|ett|eu|gibt|habe|hai|har|het|ho|hoe|hur|hvad|hvor|ich|ik|"
        "ikke|il|ini|inte|ist|jag|jak|je|jeg|jest|kab|kan|kann|ke|kya|la|las|le|les|li|los|ma|med|mein|meine|meinen|mera|mes|meu|mi|mia|mich|mig|"
        "mijn|min|minha|mio|mir|mis|mit|moj|moje|mon|mujhe|na|naar|nahi|nao|ne|necesito|nicht|nie|niet|non|och|og|om|op|para|pas|por|posso|pour|preciso|"
        "puedo|que|quel|quelle|quero|qui|quiero|saya|se|som|sono|su|sur|tidak|uma|un|una|und|une|untuk|vil|vill|von|voor|vorrei|vous|wann|wie|wir|wird|wo|yang|za|zu)$";
}

/// Words that the best-matching agent's own texts use count as known, because the model also
/// compares spellings. Jargon, and requests in the language of the examples, are therefore readable.
pub(super) fn is_readable(
    text: &str,
    is_in_vocabulary: impl Fn(&str) -> bool,
    best_agent: Option<&AgentProfile>,
) -> bool {
    let words = text::split_words(truncate::head(text, text::MAX_TEXT_BYTES));
    let words = words.flat_map(|word| word.split(|c: char| !c.is_alphanumeric() && c != '-'));
    let words = words.filter(|word| word.len() > 1 && word.chars().all(char::is_alphabetic));
    let evidence = |(index, written): (usize, &str)| {
        let word = written.to_lowercase();
        let evidence = match &*word {
            _ if word.chars().any(|c| c > LAST_LATIN_LETTER) => OTHER_SCRIPT,
            word if ENGLISH.is_match(word) => ENGLISH_WORD,
            // A name says nothing about the language around it.
            _ if index > 0 && written.starts_with(char::is_uppercase) => 0,
            word if !word.is_ascii() || FOREIGN.is_match(word) => FOREIGN_WORD,
            word if is_in_vocabulary(word) => KNOWN_WORD,
            _ => UNKNOWN_WORD,
        };
        (word, evidence)
    };
    let words = Vec::from_iter(words.enumerate().map(evidence));
    let for_agent = |(word, evidence): &(String, i32)| match best_agent {
        Some(agent) if *evidence > 0 && agent.uses_word(word) => KNOWN_WORD,
        _ => *evidence,
    };
    words.iter().map(|it| it.1).sum::<i32>() < UNREADABLE
        || words.iter().map(for_agent).sum::<i32>() < UNREADABLE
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
