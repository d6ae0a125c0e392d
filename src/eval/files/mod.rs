//! Reads agent and case files in the formats that editors, spreadsheets and shells commonly write.

mod records;
mod table;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use encoding_rs::{DecoderResult, UTF_8};

/// Enough to show what kinds of mistake a file has.
const MAX_PROBLEMS: usize = 20;

/// The problems found in a file, displayed one per line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n       "))]
pub(crate) struct FileError(Vec<String>);

#[derive(Debug, thiserror::Error)]
#[error(
    "line {line}: is not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")"
)]
pub(crate) struct DecodeError {
    line: usize,
}

/// A file's text, with every kind of line break normalised to `\n`.
pub(crate) struct TextFile {
    name: String,
    text: String,
}

impl TextFile {
    /// Reads and decodes a file. The path `-` means standard input.
    pub(crate) fn open(path: &Path) -> Result<Self, FileError> {
        let (name, bytes) = if path == "-" {
            (
                "standard input".into(),
                std::io::stdin().lock().bytes().collect(),
            )
        } else {
            (path.display().to_string(), std::fs::read(path))
        };
        let problem = |message: String| FileError(vec![format!("{name}: {message}")]);
        let bytes = bytes.map_err(|error| problem(format!("cannot be read: {error}")))?;
        let text = decode(&bytes).map_err(|error| problem(error.to_string()))?;
        // Concatenated files keep each part's byte order mark, and DOS ends a file with Ctrl-Z.
        let text = normalize_line_breaks(&text).replace("\n\u{feff}", "\n");
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
        let mut file = Self {
            name,
            text: strip_fence(text),
        };
        if file.is_json() {
            file.text = strip_comments(&file.text);
        }
        Ok(file)
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }

    pub(super) fn is_json(&self) -> bool {
        let extension = Path::new(&self.name).extension().unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("json" | "jsonl" | "ndjson") => true,
            // A CSV title or first cell may also start with a bracket, so require a whole object.
            Some("csv" | "tsv") => {
                self.text.lines().next().is_some_and(|first| {
                    serde_json::from_str::<serde_json::Map<_, _>>(first).is_ok()
                })
            }
            _ => strip_comments(&self.text)
                .trim_start()
                .starts_with(['[', '{']),
        }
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
    let is_comment = |line: &str| {
        ["//", "#"]
            .iter()
            .any(|mark| line.trim_start().starts_with(mark))
    };
    let lines = json
        .split('\n')
        .map(|line| if is_comment(line) { "" } else { line });
    Vec::from_iter(lines).join("\n")
}

/// Decodes text in the encoding that its byte order mark names, or else as UTF-8. PowerShell's `>`
/// and Excel's "Unicode text" write UTF-16. A legacy code page cannot be identified from the
/// bytes, so it is an error.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.unwrap_or_default());
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    // A zero byte is valid UTF-8, but no text file has one.
    let invalid_at = match text.find('\0') {
        Some(offset) => offset,
        None if result == DecoderResult::InputEmpty => return Ok(text),
        None => text.len(),
    };
    let lines_before = normalize_line_breaks(&text[..invalid_at]);
    Err(DecodeError {
        line: lines_before.matches('\n').count() + 1,
    })
}

fn normalize_line_breaks(text: &str) -> String {
    let text = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    text.replace('\r', "\n")
}

/// Converts increasing offsets to line numbers in one pass over the text.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            offset: 0,
            line: 1,
        }
    }

    /// Returns the line on which a slice of the text starts.
    fn line_of(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
