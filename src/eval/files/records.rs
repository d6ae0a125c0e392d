//! JSON records: one a line, in an array, or in an array that an object holds.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::{FileError, Lines, TextFile};

pub(crate) struct Record<'a> {
    pub line: usize,
    pub json: &'a RawValue,
}

impl TextFile {
    /// The file's records. An object whose member `holder` is an array stands for that array,
    /// unless it also has the member `own`, which marks a record.
    pub(crate) fn records(&self, holder: &str, own: &str) -> Result<Vec<Record<'_>>, FileError> {
        let (mut records, mut lines) = (Vec::new(), Lines::new(&self.text));
        for value in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            let value = value.map_err(|error| self.syntax_error(&error))?;
            let members: IndexMap<String, &RawValue> =
                serde_json::from_str(value.get()).unwrap_or_default();
            let list = members.get(holder).filter(|_| !members.contains_key(own));
            let items = serde_json::from_str(list.unwrap_or(&value).get());
            let items: Vec<&RawValue> = items.unwrap_or_else(|_| vec![value]);
            records.extend(items.into_iter().map(|json| Record {
                line: lines.of(json.get()),
                json,
            }));
        }
        Ok(records)
    }

    fn syntax_error(&self, error: &serde_json::Error) -> FileError {
        let text = error.to_string();
        let why = text.rsplit_once(" at line ").map_or(&*text, |(why, _)| why);
        let column = error.column();
        let lines = self
            .text
            .split_inclusive('\n')
            .take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + column.saturating_sub(1);
        let (before, after) = self.text.split_at_checked(at).unwrap_or_default();
        let why = match before.trim_end().ends_with(',') && after.starts_with([']', '}']) {
            true => "remove the comma before the closing bracket",
            false => why,
        };
        self.error_at(
            error.line(),
            format_args!("is not valid JSON at column {column}: {why}"),
        )
    }
}
