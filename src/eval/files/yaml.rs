//! Reads YAML records, given as a list, as a list inside a wrapper, or one per document.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_saphyr::{Spanned, UserMessageFormatter, budget, options};

use super::{Fields, FileError, RecordKind, TextFile};

type Mapping = Spanned<Map<String, Value>>;

/// Its other keys are free to hold anchors.
#[derive(Deserialize)]
struct Wrapper {
    #[serde(alias = "cases")]
    agents: Vec<Mapping>,
}

impl TextFile {
    pub(super) fn yaml_rows(&self, kind: &RecordKind) -> Result<Vec<(usize, Fields)>, FileError> {
        let is_wrapper = |it: &Value| it.get(kind.list).is_some() && it[kind.columns[0]].is_null();
        let mappings: Vec<Mapping> = match self.documents()?.first() {
            Some(Value::Array(_)) => self.documents::<Vec<_>>()?.concat(),
            Some(first) if is_wrapper(first) => {
                let wrappers = self.documents::<Wrapper>()?.into_iter();
                wrappers.flat_map(|it| it.agents).collect()
            }
            _ => self.documents()?,
        };
        let row = |it: Mapping| (it.referenced.line() as usize, kind.read_mapping(it.value));
        Ok(mappings.into_iter().map(row).collect())
    }

    fn documents<T: DeserializeOwned>(&self) -> Result<Vec<T>, FileError> {
        let options = options! {
            // As in YAML 1.2, `no` is text, and so is `007`.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            // A snippet of the file may show a secret.
            with_snippet: false,
            // All the agents may share one anchor. The size of what aliases expand to stays bounded.
            budget: budget! { enforce_alias_anchor_ratio: false },
        };
        let documents = serde_saphyr::from_multiple_with_options(&self.text, options);
        let documents = documents.map_err(|it| it.render_with_formatter(&UserMessageFormatter));
        documents.map_err(|cause| self.error(format!("is not a YAML list of records: {cause}")))
    }
}
