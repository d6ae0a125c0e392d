//! Reads agent and case files in the formats that editors, spreadsheets and shells commonly write.

mod cell;
mod records;
mod table;
mod yaml;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;

/// Enough to show what kinds of mistake a file has.
const MAX_PROBLEMS: usize = 20;
const NOT_TEXT: &str = "is not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")";
const FORMATS: &str = "The formats that are read are JSON, JSON Lines, YAML and CSV";

/// The problems found in a file, displayed one per line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n       "))]
pub(crate) struct FileError(Vec<String>);

/// A record as JSON, with the line on which it starts.
type Record = (usize, Box<RawValue>);

/// The fields of a record in YAML or CSV, or the reason why it is malformed.
type Fields = Result<IndexMap<String, Box<RawValue>>, String>;

/// What a file holds: agents or cases.
pub(crate) struct RecordKind {
    /// The field of a wrapper object that lists the records.
    pub(super) list: &'static str,
    /// The columns that a CSV header must name. The first also tells a record from a wrapper.
    pub(super) columns: &'static [&'static str],
    /// Follows [`FORMATS`] in a message.
    pub(super) sample: &'static str,
    /// A JSON Schema that gives the fields' types. A field that it lacks is read as text.
    pub(super) schema: Value,
}

/// A file's text.
#[derive(Default)]
pub(crate) struct TextFile {
    name: String,
    pub text: String,
    /// The offset of each `\n` in a file that [`Self::open`] has read.
    line_breaks: Vec<usize>,
}

impl TextFile {
    /// Reads a file in the encoding that its byte order mark names, or else as UTF-8. The path `-`
    /// means standard input.
    ///
    /// PowerShell's `>` and Excel's "Unicode text" write UTF-16. A legacy code page cannot be
    /// identified from the bytes, so it is an error, which ends with `hint`.
    pub(crate) fn decode(path: &Path, hint: &str) -> Result<Self, FileError> {
        let mut file = Self::default();
        let bytes = if path == "-" {
            file.name = "standard input".into();
            std::io::stdin().lock().bytes().collect()
        } else {
            file.name = path.display().to_string();
            std::fs::read(path)
        };
        let bytes = bytes.map_err(|error| file.error(format!("cannot be read: {error}")))?;
        let mut decoder = UTF_8.new_decoder();
        let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        file.text.reserve(capacity.unwrap_or_default());
        let (result, _) =
            decoder.decode_to_string_without_replacement(&bytes, &mut file.text, true);
        // A zero byte is valid UTF-8, but no text file has one.
        let invalid_at = match file.text.find('\0') {
            Some(offset) => offset,
            None if result == DecoderResult::InputEmpty => return Ok(file),
            None => file.text.len(),
        };
        let before = normalize_line_breaks(&file.text[..invalid_at]);
        Err(file.error_at(before.split('\n').count(), [NOT_TEXT, hint].concat()))
    }

    /// Reads a file of records or rows, with every kind of line break normalised to `\n`.
    pub(crate) fn open(path: &Path, kind: &RecordKind) -> Result<Self, FileError> {
        let mut file = Self::decode(path, &format!(". {FORMATS}. {}", kind.sample))?;
        // Concatenated files keep each part's byte order mark, and DOS ends a file with Ctrl-Z.
        let text = normalize_line_breaks(&file.text).replace("\n\u{feff}", "\n");
        file.text = strip_fence(text.trim_start_matches('\u{feff}').trim_end_matches('\x1a'));
        if file.is_json() {
            file.text = strip_comments(&file.text);
        }
        file.line_breaks = memchr::memchr_iter(b'\n', file.text.as_bytes()).collect();
        Ok(file)
    }

    /// Returns the records. Where the extension does not name a format, the content decides.
    pub(crate) fn records(&self, kind: &RecordKind) -> Result<Vec<Record>, FileError> {
        // A failed export leaves an empty file or pipe, whereas an export of no agents is `[]`.
        let rows = if self.text.trim().is_empty() {
            return Err(self.error("is empty"));
        } else if self.is_json() {
            return self.json_records(kind);
        } else if self.is_yaml(kind) {
            self.yaml_rows(kind)?
        } else {
            self.csv_rows(kind)?
        };
        // Nor may `--prune` take a header or comments alone for an empty list.
        if rows.is_empty() {
            return Err(self.error(format!("holds no {}", kind.list)));
        }
        let record = |(line, fields): (_, Fields)| (line, fields.map(|it| (line, json::raw(&it))));
        self.collect_results(rows.into_iter().map(record))
    }

    /// Returns the line on which a slice of the text starts.
    fn line_of(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line_breaks.partition_point(|&at| at < offset) + 1
    }

    fn has_extension(&self, extensions: &[&str]) -> bool {
        let own = Path::new(&self.name).extension().unwrap_or_default();
        extensions.iter().any(|it| own.eq_ignore_ascii_case(it))
    }

    /// A bracket alone is not enough, because TOML and a CSV title may also start with one.
    fn is_json(&self) -> bool {
        let start = String::from_iter(strip_comments(&self.text).split_whitespace().take(2));
        let looks_like_json = matches!(start.get(..2), Some("{\"" | "{}" | "[{" | "[]"));
        self.has_extension(&["json", "jsonl", "ndjson"])
            || (looks_like_json && !self.has_extension(&["yaml", "yml"]))
    }

    /// Whether a known key comes before any line that, like a CSV header, cannot be YAML.
    fn is_yaml(&self, kind: &RecordKind) -> bool {
        let may_be_yaml = |it: &&str| it.contains(':') || it.starts_with([' ', '-', '#']);
        let lines = self.text.lines().filter(|it| !it.is_empty());
        let lines = lines.take_while(may_be_yaml);
        let mut keys = lines.filter_map(|it| Some(it.split_once(':')?.0.trim_matches([' ', '-'])));
        self.has_extension(&["yaml", "yml"]) || keys.any(|it| it == kind.list || kind.reads(it))
    }

    pub(crate) fn error(&self, message: impl Display) -> FileError {
        FileError(vec![format!("{}: {message}", self.name)])
    }

    pub(crate) fn error_at(&self, line: usize, message: impl Display) -> FileError {
        self.error(format_args!("line {line}: {message}"))
    }

    /// Returns all the values, or else an error that lists the problems with their line numbers.
    pub(super) fn collect_results<T>(
        &self,
        items: impl IntoIterator<Item = (usize, Result<T, String>)>,
    ) -> Result<Vec<T>, FileError> {
        let mut values = Vec::new();
        let mut problems = Vec::new();
        for (line, item) in items {
            match item {
                Ok(value) => values.push(value),
                Err(_) if problems.len() == MAX_PROBLEMS => {
                    problems.push(format!("and more, from line {line} on"));
                    break;
                }
                Err(message) => problems.extend(self.error_at(line, message).0),
            }
        }
        if problems.is_empty() {
            Ok(values)
        } else {
            Err(FileError(problems))
        }
    }
}

/// Removes the Markdown fence around text that was copied from a chat. Line numbers are preserved.
fn strip_fence(text: &str) -> String {
    let opened = text.trim_start().strip_prefix("```");
    let inner = opened.and_then(|rest| rest.trim_end().strip_suffix("\n```"));
    let before = &text[..text.len() - text.trim_start().len()];
    match inner.and_then(|inner| inner.split_once('\n')) {
        Some((_language, body)) => format!("{before}\n{body}"),
        None => text.to_owned(),
    }
}

/// Empties the comment lines in JSON. A JSON string cannot span lines, so no string is affected.
fn strip_comments(json: &str) -> String {
    let is_comment = |line: &str| line.starts_with("//") || line.starts_with('#');
    let lines = json.split('\n');
    let lines = lines.map(|it| if is_comment(it.trim_start()) { "" } else { it });
    Vec::from_iter(lines).join("\n")
}

fn normalize_line_breaks(text: &str) -> String {
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    text.replace('\r', "\n")
}
