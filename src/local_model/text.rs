//! Splits text into words, clauses and sentences.

/// The limit on the bytes that are processed of any one text. It is more than enough to fill the
/// encoder's window.
pub(super) const MAX_TEXT_BYTES: usize = 2048;
/// Words that join two requests.
const CONJUNCTIONS: [&str; 6] = ["and", "plus", "then", "also", "but", "additionally"];
const SENTENCE_ENDS: [char; 8] = ['.', '?', '!', '。', '？', '！', '؟', '।'];
const CLAUSE_ENDS: [char; 5] = [',', ';', '，', '；', '、'];
/// Punctuation that is not followed by a space.
const WIDE_MARKS: [char; 6] = ['。', '？', '！', '，', '；', '、'];

/// Returns the runs of letters and digits, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|c: char| !c.is_alphanumeric());
    runs.filter(|run| !run.is_empty()).map(str::to_lowercase)
}

/// For a script that is written without spaces, returns about how many characters make a word.
fn unspaced_word_length(c: char) -> Option<usize> {
    match c {
        // Chinese and Japanese.
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' => Some(2),
        // Thai, Lao, Tibetan, Burmese and Khmer.
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Some(4),
        _ => None,
    }
}

/// Splits a text into words, each with its punctuation. Text without spaces is cut into pieces of a
/// typical word's length, which is enough to measure it and to divide it.
pub(super) fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text
        .split_whitespace()
        .flat_map(|run| run.split_inclusive(WIDE_MARKS));
    runs.flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let mut unspaced = 0;
            let starts_word = |c| {
                unspaced_word_length(c).is_some_and(|length| {
                    unspaced += 1;
                    unspaced > length
                })
            };
            let (word, later) = rest.split_at(rest.find(starts_word).unwrap_or(rest.len()));
            rest = later;
            Some(word).filter(|word| !word.is_empty())
        })
    })
}

/// Joins the words from [`split_words`], with a space wherever their script has one.
pub(super) fn join_words(words: &[&str]) -> String {
    let is_unspaced = |c: char| unspaced_word_length(c).is_some();
    let mut text = String::new();
    for word in words {
        let is_joined = text.ends_with(WIDE_MARKS)
            || word.starts_with(is_unspaced) && text.ends_with(is_unspaced);
        if !text.is_empty() && !is_joined {
            text.push(' ');
        }
        text.push_str(word);
    }
    text
}

pub(super) fn word_count(text: &str) -> usize {
    split_words(text).count()
}

/// Splits an identifier into lower-case words, so that `PDFReader_v2` becomes `pdf reader v2`.
pub(super) fn identifier_to_words(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (i, &letter) in letters.iter().enumerate() {
        let before = i.checked_sub(1).map_or(' ', |i| letters[i]);
        let ends_acronym =
            before.is_uppercase() && letters.get(i + 1).is_some_and(|c| c.is_lowercase());
        if letter.is_uppercase() && (before.is_lowercase() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.push(if "_.-".contains(letter) { ' ' } else { letter });
    }
    let words: Vec<&str> = spaced.split_whitespace().collect();
    words.join(" ").to_lowercase()
}

/// Splits the text into sentences. A line break also ends a sentence.
pub(super) fn sentences(text: &str) -> Vec<String> {
    let mut sentences = Vec::new();
    for line in text.lines() {
        let words: Vec<&str> = split_words(line).collect();
        let runs = words.split_inclusive(|word| word.ends_with(SENTENCE_ENDS));
        sentences.extend(runs.map(join_words));
    }
    sentences
}

/// Splits the text at punctuation and conjunctions, and returns an empty list if there is only one
/// clause.
///
/// A clause with fewer than `min_words` words is merged with the next. While there are more than
/// `max_clauses` clauses, the shortest adjacent pair is merged.
pub(super) fn clauses(text: &str, min_words: usize, max_clauses: usize) -> Vec<String> {
    let mut clauses: Vec<Vec<&str>> = Vec::new();
    let mut current = Vec::new();
    for line in text.lines() {
        let mut words = split_words(line).peekable();
        while let Some(word) = words.next() {
            let trimmed = word.trim_matches(',');
            let is_conjunction = CONJUNCTIONS
                .iter()
                .any(|it| it.eq_ignore_ascii_case(trimmed));
            if !is_conjunction {
                current.push(word);
            }
            let ends_clause = word.ends_with(SENTENCE_ENDS) || word.ends_with(CLAUSE_ENDS);
            if (is_conjunction || ends_clause || words.peek().is_none())
                && current.len() >= min_words
            {
                clauses.push(std::mem::take(&mut current));
            }
        }
    }
    if let Some(last) = clauses.last_mut() {
        last.append(&mut current);
    }
    while clauses.len() > max_clauses {
        let combined_length = |&i: &usize| clauses[i - 1].len() + clauses[i].len();
        let Some(i) = (1..clauses.len()).min_by_key(combined_length) else {
            break;
        };
        let second = clauses.remove(i);
        clauses[i - 1].extend(second);
    }
    let as_text = |words: &Vec<&str>| join_words(words).trim_end_matches(CLAUSE_ENDS).to_owned();
    match clauses.len() {
        0 | 1 => Vec::new(),
        _ => clauses.iter().map(as_text).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_become_words() {
        assert_eq!(identifier_to_words("PDFReader_v2"), "pdf reader v2");
        assert_eq!(identifier_to_words("tech-support.EU"), "tech support eu");
        assert_eq!(identifier_to_words("Überweisung"), "überweisung");
    }

    #[test]
    fn clauses_end_at_punctuation_conjunctions_and_line_breaks() {
        let text = "Weather in Oslo, and also book a flight plus pay $3.50\nthen call me";
        assert_eq!(
            clauses(text, 2, 7),
            ["Weather in Oslo", "book a flight", "pay $3.50", "call me"]
        );
    }

    #[test]
    fn a_single_word_is_not_a_clause() {
        assert_eq!(clauses("Hi, reset my password, thanks", 2, 7), [""; 0]);
    }

    #[test]
    fn too_many_clauses_are_joined_and_none_is_lost() {
        assert_eq!(clauses("a b c, d, e, f g", 1, 3), ["a b c", "d, e", "f g"]);
    }

    #[test]
    fn text_without_spaces_has_words_clauses_and_sentences() {
        let text = "我的包裹在哪里？我被收了两次钱，请退款。OK?";
        assert_eq!(
            sentences(text),
            ["我的包裹在哪里？", "我被收了两次钱，请退款。", "OK?"]
        );
        assert_eq!(clauses(text, 2, 7)[1], "我被收了两次钱");
        assert_eq!((word_count(text), word_count("พัสดุของฉันอยู่ที่ไหน")), (11, 6));
    }

    #[test]
    fn a_full_stop_inside_a_word_does_not_end_a_sentence() {
        assert_eq!(
            sentences("See v1.2 now. Why?\n\nBob"),
            ["See v1.2 now.", "Why?", "Bob"]
        );
    }
}
