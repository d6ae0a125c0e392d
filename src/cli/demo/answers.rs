//! The sample agents' answers. They are built from keywords in the request, and have no side
//! effects.

use regex::Regex;

pub(super) const WHERE_TO: &str = "Where do you want to go?";
pub(super) const GOODBYE: &str = "Goodbye. The other agents will take it from here.";

/// Limits on how much of a request is read, so that a long request cannot cause a long answer.
const MAX_WORDS: usize = 200;
const MAX_WORD_BYTES: usize = 40;
/// Words that follow "in", "to" or "for" but are not locations.
const NON_LOCATIONS: [&str; 16] = [
    "a", "an", "the", "my", "me", "be", "go", "get", "fly", "book", "travel", "change", "rain",
    "today", "tomorrow", "tonight",
];

fn words(input: &str) -> Vec<&str> {
    let words = input.split_whitespace().take(MAX_WORDS);
    let words = words.map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation() && c != '$'));
    Vec::from_iter(words.filter(|word| (1..=MAX_WORD_BYTES).contains(&word.len())))
}

/// Whether a word of the input starts with one of the keywords, which are separated by spaces.
pub(super) fn has_keyword(input: &str, keywords: &str) -> bool {
    let mut words = words(input).into_iter().map(str::to_lowercase);
    words.any(|word| keywords.split(' ').any(|it| word.starts_with(it)))
}

/// Returns the phrase of the first entry that has a keyword in the input.
fn match_keywords(input: &str, entries: &[(&str, &'static str)]) -> Option<&'static str> {
    let found = entries.iter().find(|(it, _)| has_keyword(input, it));
    found.map(|&(_, phrase)| phrase)
}

/// Finds the location that follows one of the words in `after`, preferring a capitalised name.
fn find_location(input: &str, after: &[&str]) -> Option<String> {
    let words = words(input);
    let starts =
        (1..words.len()).filter(|&at| after.iter().any(|w| w.eq_ignore_ascii_case(words[at - 1])));
    let capitalised = |word: &&&str| word.starts_with(char::is_uppercase);
    let name_at =
        |at: usize| Vec::from_iter(words[at..].iter().take_while(capitalised).take(3).copied());
    if let Some(name) = starts.clone().map(name_at).find(|name| !name.is_empty()) {
        return Some(name.join(" "));
    }
    let mut plain = starts.map(|at| words[at].to_owned());
    plain.rfind(|word| !NON_LOCATIONS.contains(&word.as_str()))
}

/// Returns an arbitrary number that is always the same for the same text.
fn fake_number(text: &str) -> u32 {
    let add = |sum, byte: u8| (sum * 31 + u32::from(byte.to_ascii_lowercase())) % 9973;
    text.bytes().fold(7, add)
}

pub(super) fn billing(input: &str) -> String {
    let actions = [
        ("twice double duplicate", "refund the second charge"),
        ("refund back", "start a refund"),
        ("cancel", "end your subscription with this period"),
        ("invoice receipt", "email you the invoice"),
        ("method card", "check the card on your account"),
    ];
    let action = match_keywords(input, &actions).unwrap_or("go through your latest charges");
    let mut words = words(input).into_iter();
    let amount = words.find(|word| word.contains(['$', '€', '£']));
    let amount = amount.map_or(String::new(), |amount| format!(" ({amount})"));
    let case = fake_number(input);
    format!("I would {action}{amount}, under case B-{case}.")
}

pub(super) fn support(input: &str) -> String {
    let advice = match input {
        it if has_keyword(it, "crash freez") => "For a crash, update the app and clear its cache",
        it if has_keyword(it, "password log sign") => {
            "To get back in, use the reset link on the sign-in page"
        }
        it if has_keyword(it, "slow") => "If it is slow, restart it and check your connection",
        it if has_keyword(it, "error") => "Send us the error's text and the time that you saw it",
        _ => "Try turning it off and on again",
    };
    let ticket = fake_number(input);
    format!("{advice}. If that does not help, quote ticket S-{ticket}.")
}

pub(super) fn weather(input: &str) -> String {
    const SKIES: [&str; 4] = ["sunny", "cloudy", "rainy", "windy"];
    let location =
        find_location(input, &["in", "for", "at", "to"]).unwrap_or_else(|| "your area".into());
    let days = [
        ("tomorrow", "tomorrow"),
        ("tonight", "tonight"),
        ("weekend", "this weekend"),
    ];
    let day = match_keywords(input, &days).unwrap_or("today");
    let number = fake_number(&format!("{location} {day}"));
    let (sky, degrees) = (SKIES[number as usize % SKIES.len()], 8 + number % 19);
    format!("My made-up forecast for {location} {day} is {sky}, at {degrees} °C.")
}

pub(super) fn travel(input: &str) -> String {
    let kinds = [("hotel room", "a hotel in"), ("train", "a train to")];
    let kind = match_keywords(input, &kinds).unwrap_or("a flight to");
    let Some(to) = find_location(input, &["to"]).or_else(|| find_location(input, &["in"])) else {
        return WHERE_TO.into();
    };
    let from = find_location(input, &["from"]);
    let from = from.map_or(String::new(), |from| format!(" from {from}"));
    let price = 60 + fake_number(&format!("{kind} {to}")) % 240;
    format!("I would book {kind} {to}{from}, at a made-up €{price}.")
}

pub(super) fn person(input: &str) -> String {
    let staying = "I stand in for a person, and keep this conversation until you say bye.";
    let ending = match_keywords(input, &[("bye goodbye", GOODBYE)]);
    ending.unwrap_or(staying).into()
}

/// Works out one operation on two numbers.
pub(super) fn math(input: &str) -> String {
    const SUM: &str = r"^[^\d-]*(-?\d{1,15}(?:\.\d+)?) *(\D+?) *(\d{1,15}(?:\.\d+)?)[ ?!.=]*$";
    let input = input.to_lowercase().replace(',', "");
    let answer = || {
        let (_, [left, sign, right]) = Regex::new(SUM).ok()?.captures(&input)?.extract();
        let (a, b): (f64, f64) = (left.parse().ok()?, right.parse().ok()?);
        let value = match sign {
            "+" | "plus" => a + b,
            "and" if input.starts_with("add ") => a + b,
            "-" | "minus" => a - b,
            "*" | "x" | "times" | "multiplied by" => a * b,
            "/" | "divided by" | "over" if b != 0.0 => a / b,
            "% of" | "percent of" => a * b / 100.0,
            _ => return None,
        };
        // Ten decimals hide the error of binary fractions, as in 0.1 + 0.2.
        let value = format!("{value:.10}");
        let value = value.trim_end_matches('0').trim_end_matches('.');
        Some(format!("That is {value}."))
    };
    answer().unwrap_or_else(|| "Give me a sum of two numbers, such as \"12 times 7\".".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_follow_the_request() {
        assert!(weather("Rain in New York tomorrow?").contains("for New York tomorrow is"));
        assert!(
            travel("I want to go by train from Bern to Graz").contains("train to Graz from Bern")
        );
        assert!(travel("i want to fly to rome").contains("a flight to rome,"));
        assert!(billing("Refund my $12.50!").starts_with("I would start a refund ($12.50)"));
    }

    #[test]
    fn one_operation_on_two_numbers_is_worked_out() {
        for (request, answer) in [
            ("What is 15% of 240?", "That is 36."),
            ("-2 times 50.", "That is -100."),
            ("Add 0.1 and 0.2", "That is 0.3."),
            ("1,250 divided by 8", "That is 156.25."),
        ] {
            assert_eq!(math(request), answer);
        }
        for request in [
            "the square root of 16",
            "2^8",
            "1/0",
            "2 + 3 * 4",
            &"(".repeat(100_000),
        ] {
            assert!(math(request).starts_with("Give me a sum"));
        }
    }
}
