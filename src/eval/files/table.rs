//! CSV, as spreadsheets save it: any usual separator, a title above the header, empty rows.

use csv::{ReaderBuilder, StringRecord};
use indexmap::IndexMap;

use super::{FileError, Lines, TextFile};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// More lines than any title has.
const HEADER_WITHIN: usize = 100;

pub(in crate::eval) struct Row {
    pub line: usize,
    /// The cells by their column's name, in lower case; or why the row cannot be trusted.
    pub cells: Result<IndexMap<String, String>, String>,
}

struct Header {
    offset: usize,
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

fn names(record: &StringRecord) -> Vec<String> {
    let name = |cell: &str| cell.trim().trim_matches('"').trim().to_lowercase();
    record.iter().map(name).collect()
}

impl TextFile {
    /// The rows under the first line that names all the `required` columns.
    pub(in crate::eval) fn rows(&self, required: &[&str]) -> Result<Vec<Row>, FileError> {
        let header = self.header(required).ok_or_else(|| {
            self.error(format_args!(
                "is neither JSON nor CSV with a header row that names the columns {}",
                required.join(" and ")
            ))
        })?;
        let (text, mut lines) = (&self.text[header.offset..], Lines::new(&self.text));
        for name in required {
            if header.names.iter().filter(|other| other == name).count() > 1 {
                let why = format!("two columns are named {name}; rename or remove one");
                return Err(self.error_at(lines.of(text), why));
            }
        }
        let (mut reader, mut record) = (reader(text, header.separator), StringRecord::new());
        let (mut rows, mut start) = (Vec::new(), 0);
        while reader.read_record(&mut record).map_err(|e| self.error(e))? {
            let end = reader.position().byte() as usize;
            let written = text[start..end].trim_start_matches('\n');
            start = end;
            let blank = record.iter().all(|cell| cell.trim().is_empty());
            if !blank && names(&record) != header.names {
                rows.push(Row {
                    line: lines.of(written),
                    cells: header.cells(&record, written, required),
                });
            }
        }
        Ok(rows)
    }

    fn header(&self, required: &[&str]) -> Option<Header> {
        let mut offset = 0;
        for line in self.text.split_inclusive('\n').take(HEADER_WITHIN) {
            for separator in SEPARATORS {
                let first = reader(line, separator).into_records().flatten().next();
                let names = names(&first.unwrap_or_default());
                if required.iter().all(|name| names.iter().any(|n| n == name)) {
                    return Some(Header {
                        offset,
                        separator,
                        names,
                    });
                }
            }
            offset += line.len();
        }
        None
    }
}

impl Header {
    fn cells(
        &self,
        record: &StringRecord,
        written: &str,
        required: &[&str],
    ) -> Result<IndexMap<String, String>, String> {
        // The parser forgives a stray quote, and takes the rows after it into the cell.
        let quoted = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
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
        match required.iter().find(|name| !cells.contains_key(**name)) {
            Some(name) => Err(format!(
                "has no {name} cell; if it is meant to be empty, end the row with {separator:?}"
            )),
            None => Ok(cells),
        }
    }
}
