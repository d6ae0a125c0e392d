//! Suggests the correct spelling of a misspelt name.

/// Returns the known word that is most similar to `word`, if any is similar enough.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.75;
    let word = word.chars().take(100).collect::<String>().to_lowercase();
    let similarity = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let is_substring = word.len() >= 3 && candidate.contains(&word);
        strsim::jaro_winkler(&word, &candidate).max(if is_substring { MIN_SIMILARITY } else { 0.0 })
    };
    let scored = known.into_iter().map(|known| (similarity(known), known));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 >= MIN_SIMILARITY).then_some(best.1)
}

/// Returns the error message for an unknown field, which is shown after the field's name.
pub(crate) fn unknown_field(name: &str, known: &[&str]) -> String {
    let hint = match nearest(name, known.iter().copied()) {
        Some(known) => format!("did you mean {known}?"),
        None => format!("the known ones are {}", known.join(", ")),
    };
    format!("is not a known field; {hint}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_substring_of_a_name_suggests_the_full_name() {
        let known = ["input", "activation_threshold"];
        assert_eq!(nearest("threshold", known), Some("activation_threshold"));
        assert_eq!(nearest("zzz", known), None);
    }
}
