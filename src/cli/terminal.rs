//! What is safe to write to a terminal, and how it is laid out.

use std::io::IsTerminal;

use console::{Alignment, measure_text_width, pad_str};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Characters that a terminal obeys, or that reorder the text around them.
fn is_steering(c: char) -> bool {
    let bidi = matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    bidi || matches!(c, '\u{2028}' | '\u{2029}') || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// The text with each steering character spelled as JSON would, so that JSON keeps its meaning.
pub(super) fn harmless(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match is_steering(c) {
            true => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => out.push(c),
        }
    }
    out
}

/// Harmless text on one line of at most `width` columns.
pub(super) fn one_line(text: &str, width: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    console::truncate_str(&harmless(&words.join(" ")), width, "...").into_owned()
}

/// The lines, cut to the terminal's width if standard output is one.
pub(super) fn fitted(text: &str) -> String {
    let Some((_, columns)) = console::Term::stdout().size_checked() else {
        return text.to_owned();
    };
    let cut = |line| console::truncate_str(line, columns.into(), "...") + "\n";
    text.lines().map(cut).collect()
}

/// It draws on standard error, only if that is a terminal, and is gone once it is dropped.
pub(super) fn progress_bar(total: usize, of: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {{pos}}/{{len}} {of}, {{eta}} left");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total as u64).with_style(style);
    if total > 0 {
        bar.tick();
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Emphasis, where standard output is a terminal whose user has not set `NO_COLOR`.
#[derive(Clone, Copy)]
pub(super) struct Paint(bool);

impl Paint {
    pub(super) fn for_stdout() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self(!refused && std::io::stdout().is_terminal() && console::colors_enabled())
    }

    fn with(self, style: console::Style, text: &str) -> String {
        style.force_styling(self.0).apply_to(text).to_string()
    }

    pub(super) fn bold(self, text: &str) -> String {
        self.with(console::Style::new().bold(), text)
    }

    pub(super) fn dim(self, text: &str) -> String {
        self.with(console::Style::new().dim(), text)
    }

    pub(super) fn good(self, text: &str) -> String {
        self.with(console::Style::new().green(), text)
    }

    pub(super) fn bad(self, text: &str) -> String {
        self.with(console::Style::new().red(), text)
    }
}

/// Rows in columns, each aligned as its letter in `layout` says: `l` or `r`.
pub(super) fn table(indent: &str, layout: &str, rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| measure_text_width(cell)).max()
    };
    let columns = layout.chars().enumerate().map(|(column, side)| match side {
        'r' => (width(column).unwrap_or(0), Alignment::Right),
        _ => (width(column).unwrap_or(0), Alignment::Left),
    });
    let columns: Vec<_> = columns.collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns);
        let cells = cells.map(|(cell, &(width, side))| pad_str(cell, width, side, None));
        let cells: Vec<_> = cells.collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmless_json_means_the_same() {
        let text = "\u{1b}[2J \u{9b}1m \u{202e}txt \u{7f} a\r\nb\r 請求";
        let json = harmless(&serde_json::to_string(text).unwrap());
        assert!(!json.contains(is_steering));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn wide_characters_keep_columns_straight() {
        let rows = [["請求", "1"], ["abc", "10"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table("", "lr", &rows), "請求   1\nabc   10\n");
    }
}
