//! Terminal output: escaping of untrusted text, colours, tables and progress bars.

use std::io::IsTerminal;

use console::{Alignment, measure_text_width, pad_str};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Whether a terminal interprets the character as a command, or it reorders the text around it.
fn needs_escaping(c: char) -> bool {
    let bidi = matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    bidi || matches!(c, '\u{2028}' | '\u{2029}') || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Replaces control characters with JSON escapes, so that JSON output keeps its meaning.
pub(super) fn sanitize(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if needs_escaping(c) {
            out.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            out.push(c);
        }
    }
    out
}

/// Sanitizes the text, and puts it on one line of at most `width` columns.
pub(super) fn one_line(text: &str, width: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    console::truncate_str(&sanitize(&words.join(" ")), width, "...").into_owned()
}

/// Truncates each line to the terminal's width, if standard output is a terminal.
pub(super) fn fit_to_terminal(text: &str) -> String {
    let Some((_, columns)) = console::Term::stdout().size_checked() else {
        return text.to_owned();
    };
    let cut = |line| console::truncate_str(line, columns.into(), "...") + "\n";
    text.lines().map(cut).collect()
}

/// Returns a progress bar that draws on standard error if that is a terminal, and is cleared when
/// it is dropped.
pub(super) fn progress_bar(total: usize, unit: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {{pos}}/{{len}} {unit}, {{eta}} left");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total as u64).with_style(style);
    if total > 0 {
        bar.tick();
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Lets `console::style` take effect only if standard output is a terminal and `NO_COLOR` is not set.
pub(super) fn choose_colours() {
    let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if no_color || !std::io::stdout().is_terminal() {
        console::set_colors_enabled(false);
    }
}

pub(super) fn percent(share: impl Into<Option<f64>>) -> String {
    let share = share.into();
    share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// Formats rows as a table. `layout` has one letter per column: `l` aligns it left, `r` right.
pub(super) fn table(indent: &str, layout: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|it| measure_text_width(it)).fold(0, usize::max)
    };
    let columns = layout.chars().enumerate().map(|(column, side)| match side {
        'r' => (width(column), Alignment::Right),
        _ => (width(column), Alignment::Left),
    });
    let columns: Vec<_> = columns.collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns);
        let cells = cells.map(|(cell, &(width, side))| pad_str(cell, width, side, None));
        format!("{indent}{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Formats lines whose cells are separated by tabs as a [`table`].
pub(super) fn align(indent: &str, layout: &str, text: &str) -> String {
    let row = |line: &str| line.split('\t').map(String::from).collect();
    table(indent, layout, &Vec::from_iter(text.lines().map(row)))
}

/// Formats a count, such as "1 agent" or "2 agents".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitized_json_parses_to_the_same_text() {
        let text = "\u{1b}[2J \u{9b}1m \u{202e}txt \u{7f} a\r\nb\r 請求";
        let json = sanitize(&serde_json::to_string(text).unwrap());
        assert!(!json.contains(needs_escaping));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn columns_stay_aligned_with_wide_characters() {
        let rows = [["請求", "1"], ["abc", "10"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table("", "lr", &rows), "請求   1\nabc   10\n");
    }
}
