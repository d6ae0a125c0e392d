//! Reads CSV as spreadsheets save it, allowing any common separator, a title above the header, and
//! empty rows.

use csv::{ReaderBuilder, StringRecord};
use indexmap::IndexMap;

use super::{FileError, TextFile};

const REQUIRED: [&str; 2] = ["input", "expected"];
const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines are searched for the header. No title is expected to be longer.
const MAX_HEADER_LINE: usize = 100;

/// A row's cells by lower-case column name, or the reason why it is malformed.
type Cells = Result<IndexMap<String, String>, String>;

struct CsvHeader<'a> {
    /// The file's text from the header on.
    text: &'a str,
    separator: u8,
    names: Vec<String>,
}

fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes())
}

fn column_names(record: &StringRecord) -> Vec<String> {
    let name = |cell: &str| cell.trim().trim_matches('"').trim().to_lowercase();
    record.iter().map(name).collect()
}

impl TextFile {
    /// Returns each row, with its line, below the first line that names the columns of a case.
    pub(in crate::eval) fn rows(&self) -> Result<Vec<(usize, Cells)>, FileError> {
        let not_csv =
            "is neither JSON nor CSV with a header row that names the columns input and expected";
        let header = CsvHeader::find(&self.text).ok_or_else(|| self.error(not_csv))?;
        let text = header.text;
        for name in &REQUIRED {
            if header.names.iter().filter(|other| other == name).count() > 1 {
                let message = format!("two columns are named {name}; rename or remove one");
                return Err(self.error_at(self.line_of(text), message));
            }
        }
        let mut reader = reader(text, header.separator);
        let mut record = StringRecord::new();
        let mut rows = Vec::new();
        let mut start = 0;
        while reader.read_record(&mut record).map_err(|e| self.error(e))? {
            let end = reader.position().byte() as usize;
            let raw_row = text[start..end].trim_start_matches('\n');
            start = end;
            let blank = record.iter().all(|cell| cell.trim().is_empty());
            if !blank && column_names(&record) != header.names {
                rows.push((self.line_of(raw_row), header.cells(&record, raw_row)));
            }
        }
        Ok(rows)
    }
}

impl<'a> CsvHeader<'a> {
    fn find(mut text: &'a str) -> Option<Self> {
        for line in text.split_inclusive('\n').take(MAX_HEADER_LINE) {
            for separator in SEPARATORS {
                let first = reader(line, separator).into_records().flatten().next();
                let names = column_names(&first.unwrap_or_default());
                if REQUIRED.iter().all(|name| names.iter().any(|n| n == name)) {
                    return Some(Self {
                        text,
                        separator,
                        names,
                    });
                }
            }
            text = &text[line.len()..];
        }
        None
    }

    fn cells(&self, record: &StringRecord, raw_row: &str) -> Cells {
        // The parser accepts an unclosed quote, and reads the following rows as part of the cell.
        let quoted = |cell: &str| raw_row.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        if record.iter().any(|c| c.contains('\n') && !quoted(c)) {
            return Err("a quote is never closed; inside a quoted cell, write it twice".into());
        }
        let separator = char::from(self.separator);
        let width = self.names.iter().rposition(|name| !name.is_empty());
        let mut beyond = record.iter().skip(width.map_or(0, |last| last + 1));
        if let Some(extra) = beyond.find(|cell| !cell.trim().is_empty()) {
            return Err(format!(
                "{extra:?} stands in no named column; put a cell that holds {separator:?} in double quotes"
            ));
        }
        let cells = record.iter().map(|cell| cell.trim().to_owned());
        let cells = self.names.iter().cloned().zip(cells);
        let cells: IndexMap<_, _> = cells.filter(|(name, _)| !name.is_empty()).collect();
        match REQUIRED.iter().find(|name| !cells.contains_key(**name)) {
            Some(name) => Err(format!(
                "has no {name} cell; if it is meant to be empty, end the row with {separator:?}"
            )),
            None => Ok(cells),
        }
    }
}
