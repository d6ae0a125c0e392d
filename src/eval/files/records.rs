//! Reads JSON records, given one per line, as an array, or as an array inside a wrapper object.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{FileError, Record, RecordKind, TextFile};

impl TextFile {
    /// An object whose list is an array wraps that array, unless it has the field that marks a record.
    pub(super) fn json_records(&self, kind: &RecordKind) -> Result<Vec<Record>, FileError> {
        let mut records = Vec::new();
        for value in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            let value = value.map_err(|error| self.syntax_error(&error))?;
            let fields: IndexMap<String, &RawValue> =
                serde_json::from_str(value.get()).unwrap_or_default();
            let is_wrapper = !fields.contains_key(kind.columns[0]);
            let list = fields.get(kind.list).filter(|_| is_wrapper);
            let items = serde_json::from_str(list.unwrap_or(&value).get());
            let items: Vec<&RawValue> = items.unwrap_or_else(|_| vec![value]);
            let record = |it: &RawValue| (self.line_of(it.get()), it.to_owned());
            records.extend(items.into_iter().map(record));
        }
        Ok(records)
    }

    fn syntax_error(&self, error: &serde_json::Error) -> FileError {
        let text = error.to_string();
        let (mut cause, _) = text.rsplit_once(" at line ").unwrap_or((&text, ""));
        let (line, column) = (error.line(), error.column());
        let earlier = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        let at = earlier.map(str::len).sum::<usize>() + column.saturating_sub(1);
        let (before, after) = self.text.split_at_checked(at).unwrap_or_default();
        if before.trim_end().ends_with(',') && after.starts_with([']', '}']) {
            cause = "remove the comma before the closing bracket";
        }
        let message = format!("is not valid JSON at column {column}: {cause}");
        self.error_at(line, message)
    }
}
