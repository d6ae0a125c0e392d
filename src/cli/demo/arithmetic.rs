//! Parses and evaluates arithmetic expressions for the `math` sample agent.

/// This also limits how deeply brackets nest.
const MAX_TOKENS: usize = 64;
/// Ten decimals hide the error of binary fractions, as in 0.1 + 0.2.
const ROUNDING: f64 = 1e10;

/// Returns the arithmetic expression in a request, and its value.
pub(super) fn find(input: &str) -> Option<(String, f64)> {
    let mut spaced = input.to_lowercase().replace([',', '?', '!', '='], "");
    for sign in ["+", "-", "*", "/", "^", "%", "(", ")"] {
        spaced = spaced.replace(sign, &format!(" {sign} "));
    }
    let adding = spaced.starts_with("add ");
    let mut tokens: Vec<&str> = Vec::new();
    for word in spaced
        .split_whitespace()
        .map(|word| word.trim_end_matches('.'))
    {
        tokens.push(match word {
            "plus" => "+",
            "and" if adding => "+",
            "minus" => "-",
            "times" | "x" | "multiplied" => "*",
            "of" if tokens.last() == Some(&"%") => "*",
            "divided" | "over" => "/",
            "percent" => "%",
            "+" | "-" | "*" | "/" | "^" | "%" | "(" | ")" => word,
            _ if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') => word,
            _ => continue,
        });
    }
    let mut rest = Some(&tokens[..]).filter(|all| (2..=MAX_TOKENS).contains(&all.len()))?;
    let value = sum(&mut rest).filter(|_| rest.is_empty())?;
    let rounded = if value.fract() == 0.0 {
        value
    } else {
        (value * ROUNDING).round() / ROUNDING
    };
    Some((tokens.join(" "), rounded))
}

fn take(rest: &mut &[&str], sign: &str) -> bool {
    rest.first() == Some(&sign) && rest.split_off_first().is_some()
}

fn sum(rest: &mut &[&str]) -> Option<f64> {
    let mut value = product(rest)?;
    // A minus is left for the next term, which it negates.
    while take(rest, "+") || rest.first() == Some(&"-") {
        value += product(rest)?;
    }
    Some(value)
}

fn product(rest: &mut &[&str]) -> Option<f64> {
    let mut value = factor(rest)?;
    loop {
        if take(rest, "*") {
            value *= factor(rest)?;
        } else if take(rest, "/") {
            value /= factor(rest)?;
        } else {
            return Some(value);
        }
    }
}

fn factor(rest: &mut &[&str]) -> Option<f64> {
    let value = match *rest.split_off_first()? {
        "-" => -factor(rest)?,
        "(" => sum(rest).filter(|_| take(rest, ")"))?,
        number => number.parse().ok()?,
    };
    Some(if take(rest, "%") {
        value / 100.0
    } else {
        value
    })
}
