//! Cutting text into words, clauses and sentences.

/// More than fills the encoder's window, and so bounds the work on any one text.
pub(super) const MAX_TEXT_BYTES: usize = 2048;
/// Words that join two requests.
const JOINERS: [&str; 6] = ["and", "plus", "then", "also", "but", "additionally"];
const SENTENCE_ENDS: [char; 6] = ['.', '?', '!', '。', '？', '！'];

/// The runs of letters and digits, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|c: char| !c.is_alphanumeric());
    runs.filter(|run| !run.is_empty()).map(str::to_lowercase)
}

/// The number of words as spaces part them.
pub(super) fn length(text: &str) -> usize {
    text.split_whitespace().count()
}

/// An identifier as words: `PDFReader_v2` is `pdf reader v2`.
pub(super) fn plain(name: &str) -> String {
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

/// The sentences; a line break ends one too.
pub(super) fn sentences(text: &str) -> Vec<String> {
    let mut sentences = Vec::new();
    for line in text.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let runs = words.split_inclusive(|word| word.ends_with(SENTENCE_ENDS));
        sentences.extend(runs.map(|run| run.join(" ")));
    }
    sentences
}

/// The text cut at punctuation and at joining words. A clause under `min_words` joins the next,
/// and past `max_clauses` the shortest neighbours are joined. Empty if there is only one.
pub(super) fn clauses(text: &str, min_words: usize, max_clauses: usize) -> Vec<String> {
    let mut clauses: Vec<Vec<&str>> = Vec::new();
    let mut open = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let bare = word.trim_matches(',');
            let joins = JOINERS.iter().any(|it| it.eq_ignore_ascii_case(bare));
            if !joins {
                open.push(word);
            }
            let pauses = word.ends_with(SENTENCE_ENDS) || word.ends_with([',', ';']);
            if (joins || pauses || words.peek().is_none()) && open.len() >= min_words {
                clauses.push(std::mem::take(&mut open));
            }
        }
    }
    if let Some(last) = clauses.last_mut() {
        last.append(&mut open);
    }
    while clauses.len() > max_clauses {
        let joint_length = |&i: &usize| clauses[i - 1].len() + clauses[i].len();
        let Some(i) = (1..clauses.len()).min_by_key(joint_length) else {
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
        assert_eq!(plain("PDFReader_v2"), "pdf reader v2");
        assert_eq!(plain("tech-support.EU"), "tech support eu");
        assert_eq!(plain("Überweisung"), "überweisung");
    }

    #[test]
    fn clauses_end_at_punctuation_joiners_and_line_breaks() {
        let text = "Weather in Oslo, and also book a flight plus pay $3.50\nthen call me";
        assert_eq!(
            clauses(text, 2, 7),
            ["Weather in Oslo", "book a flight", "pay $3.50", "call me"]
        );
    }

    #[test]
    fn a_lone_word_is_no_clause() {
        assert_eq!(clauses("Hi, reset my password, thanks", 2, 7), [""; 0]);
    }

    #[test]
    fn too_many_clauses_are_joined_and_none_is_lost() {
        assert_eq!(clauses("a b c, d, e, f g", 1, 3), ["a b c", "d, e", "f g"]);
    }

    #[test]
    fn a_full_stop_inside_a_word_ends_no_sentence() {
        assert_eq!(
            sentences("See v1.2 now. Why?\n\nBob"),
            ["See v1.2 now.", "Why?", "Bob"]
        );
    }
}
