//! Finds what a misspelt name was meant to be.

/// The known word that `word` most likely misspells.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const ALIKE: f64 = 0.75;
    let word = word.chars().take(100).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let part = word.len() >= 3 && candidate.contains(&word);
        strsim::jaro_winkler(&word, &candidate).max(if part { ALIKE } else { 0.0 })
    };
    let scored = known.into_iter().map(|known| (likeness(known), known));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 >= ALIKE).then_some(best.1)
}

/// The error for a field that is none of the known ones. It continues the field's name.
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
    fn part_of_a_name_suggests_the_whole() {
        let known = ["input", "activation_threshold"];
        assert_eq!(nearest("threshold", known), Some("activation_threshold"));
        assert_eq!(nearest("zzz", known), None);
    }
}
