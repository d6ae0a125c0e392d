//! Reads CSV as spreadsheets save it, allowing any common separator, a title above the header, and
//! empty rows.

use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;

use super::{FORMATS, Fields, FileError, RecordKind, TextFile};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines are searched for the header. No title is expected to be longer.
const MAX_HEADER_LINE: usize = 100;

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

fn column_names(record: &StringRecord, kind: &RecordKind) -> Vec<String> {
    let name = |cell: &str| cell.trim().trim_matches('"').trim().to_lowercase();
    Vec::from_iter(record.iter().map(|it| kind.field_name(name(it))))
}

impl TextFile {
    /// Returns the rows below the first line that names the columns of this kind of record.
    pub(super) fn csv_rows(&self, kind: &RecordKind) -> Result<Vec<(usize, Fields)>, FileError> {
        let unknown = || self.error(format!("cannot be read. {FORMATS}. {}", kind.sample));
        let header = CsvHeader::find(&self.text, kind).ok_or_else(unknown)?;
        let text = header.text;
        if let Some(name) = header.names.iter().duplicates().find(|it| kind.reads(it)) {
            let message = format!("two columns are named {name}; rename or remove one");
            return Err(self.error_at(self.line_of(text), message));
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
            if !blank && column_names(&record, kind) != header.names {
                rows.push((self.line_of(raw_row), header.read(&record, raw_row, kind)));
            }
        }
        Ok(rows)
    }
}

impl<'a> CsvHeader<'a> {
    fn find(mut text: &'a str, kind: &RecordKind) -> Option<Self> {
        for line in text.split_inclusive('\n').take(MAX_HEADER_LINE) {
            for separator in SEPARATORS {
                let first = reader(line, separator).into_records().flatten().next();
                let names = column_names(&first.unwrap_or_default(), kind);
                if kind.columns.iter().all(|it| names.iter().any(|n| n == it)) {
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

    fn read(&self, record: &StringRecord, raw_row: &str, kind: &RecordKind) -> Fields {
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
        let mut missing = self.names.iter().skip(record.len());
        if let Some(name) = missing.find(|name| kind.columns.contains(&name.as_str())) {
            return Err(format!(
                "has no {name} cell; if it is meant to be empty, end the row with {separator:?}"
            ));
        }
        let cells = self.names.iter().zip(record).filter(|it| !it.0.is_empty());
        let field = |(name, cell): (&String, &str)| kind.read_cell(name, cell.trim());
        cells.map(field).collect()
    }
}
