//! Reads JSON records, given one per line, as an array, or as an array inside a wrapper object.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{FileError, LineCounter, TextFile};

pub(crate) struct JsonRecord<'a> {
    pub line: usize,
    pub json: &'a RawValue,
}

impl TextFile {
    /// Returns the file's records. An object whose `list_field` is an array is treated as a wrapper
    /// of that array, unless it also has `record_field`, which marks it as a record.
    pub(crate) fn records(
        &self,
        list_field: &str,
        record_field: &str,
    ) -> Result<Vec<JsonRecord<'_>>, FileError> {
        let mut records = Vec::new();
        let mut lines = LineCounter::new(&self.text);
        for value in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            let value = value.map_err(|error| self.syntax_error(&error))?;
            let fields: IndexMap<String, &RawValue> =
                serde_json::from_str(value.get()).unwrap_or_default();
            let list = fields
                .get(list_field)
                .filter(|_| !fields.contains_key(record_field));
            let items = serde_json::from_str(list.unwrap_or(&value).get());
            let items: Vec<&RawValue> = items.unwrap_or_else(|_| vec![value]);
            records.extend(items.into_iter().map(|json| JsonRecord {
                line: lines.line_of(json.get()),
                json,
            }));
        }
        Ok(records)
    }

    fn syntax_error(&self, error: &serde_json::Error) -> FileError {
        let text = error.to_string();
        let message = text
            .rsplit_once(" at line ")
            .map_or(&*text, |(message, _)| message);
        let column = error.column();
        let lines = self
            .text
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + column.saturating_sub(1);
        let (before, after) = self.text.split_at_checked(at).unwrap_or_default();
        let message = if before.trim_end().ends_with(',') && after.starts_with([']', '}']) {
            "remove the comma before the closing bracket"
        } else {
            message
        };
        self.error_at(
            error.line(),
            format_args!("is not valid JSON at column {column}: {message}"),
        )
    }
}
