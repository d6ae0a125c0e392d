//! Splits text into words, clauses and sentences.

/// The limit on the bytes that are processed of any one text. It is more than enough to fill the
/// encoder's window.
pub(super) const MAX_TEXT_BYTES: usize = 2048;
/// Words that join two requests.
const CONJUNCTIONS: [&str; 6] = ["and", "plus", "then", "also", "but", "additionally"];
const SENTENCE_ENDS: [char; 6] = ['.', '?', '!', '。', '？', '！'];

/// Returns the runs of letters and digits, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|c: char| !c.is_alphanumeric());
    runs.filter(|run| !run.is_empty()).map(str::to_lowercase)
}

/// Returns the number of whitespace-separated words.
pub(super) fn word_count(text: &str) -> usize {
    text.split_whitespace().count()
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
        let words: Vec<&str> = line.split_whitespace().collect();
        let runs = words.split_inclusive(|word| word.ends_with(SENTENCE_ENDS));
        sentences.extend(runs.map(|run| run.join(" ")));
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
        let mut words = line.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let trimmed = word.trim_matches(',');
            let is_conjunction = CONJUNCTIONS
                .iter()
                .any(|it| it.eq_ignore_ascii_case(trimmed));
            if !is_conjunction {
                current.push(word);
            }
            let ends_clause = word.ends_with(SENTENCE_ENDS) || word.ends_with([',', ';']);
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
    let as_text = |words: &Vec<&str>| words.join(" ").trim_end_matches([',', ';']).to_owned();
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
    fn a_full_stop_inside_a_word_does_not_end_a_sentence() {
        assert_eq!(
            sentences("See v1.2 now. Why?\n\nBob"),
            ["See v1.2 now.", "Why?", "Bob"]
        );
    }
}
