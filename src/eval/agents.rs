//! Loads the agents under evaluation. None of them is ever called.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde_json::value::RawValue;
use utoipa::PartialSchema;

use super::files::RecordKind;
use super::{FileError, TextFile};
use crate::agent::{AgentSpec, name_key};
use crate::json::{self, Fields, nearest};
use crate::limits::Limits;
use crate::outbound::REDACTED;
use crate::registry::{Entry, RegistrySettings, Uncallable};

pub(crate) static AGENTS: LazyLock<RecordKind> = LazyLock::new(|| RecordKind {
    list: "agents",
    columns: &["name"],
    sample: r#"A CSV header names the column name. A sample agent: {"name": "billing", "url": "http://127.0.0.1:9001/", "description": "Refunds"}"#,
    schema: serde_json::json!(AgentSpec::schema()),
});

/// The agents, keyed by normalised name. Cases and predictions refer to an agent by its index here.
pub(crate) struct AgentSet(IndexMap<String, AgentSpec>);

impl AgentSet {
    /// Combines the config file's agents with those in `file`, which replace any of the same name.
    pub(super) fn read(
        configured: &[AgentSpec],
        file: Option<&TextFile>,
        limits: &Limits,
    ) -> Result<Self, FileError> {
        let from_file = file.map(|file| read_file(file, limits)).transpose()?;
        let named = configured.iter().filter(|spec| !spec.name.is_empty());
        let all = named.cloned().chain(from_file.into_iter().flatten());
        Ok(Self(all.map(|spec| (name_key(&spec.name), spec)).collect()))
    }

    pub(crate) fn specs(&self) -> impl ExactSizeIterator<Item = &AgentSpec> {
        self.0.values()
    }

    pub(super) fn spec(&self, index: usize) -> &AgentSpec {
        &self.0[index]
    }

    pub(super) fn name(&self, index: usize) -> &str {
        &self.0[index].name
    }

    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(&name_key(name))
    }

    /// Returns the index of an agent that a case expects, or an error message with a hint.
    pub(super) fn resolve_expected(&self, name: &str) -> Result<usize, String> {
        self.index_of(name).ok_or_else(|| {
            let hint = match nearest(name, self.specs().map(|spec| spec.name.as_str())) {
                Some(near) => format!("did you mean {near:?}?"),
                None => "leave expected empty where no agent fits".into(),
            };
            format!("expected names {name:?}, but there is no such agent; {hint}")
        })
    }

    pub(super) fn entries(&self, settings: &RegistrySettings) -> Vec<Option<Arc<Entry>>> {
        let entry = |(index, spec): (usize, &AgentSpec)| {
            let caller = Arc::new(Uncallable("an evaluation calls no agent"));
            let entry = Entry::fixed(spec.clone(), caller, index, settings);
            Some(Arc::new(entry))
        };
        self.specs().enumerate().map(entry).collect()
    }
}

fn read_file(file: &TextFile, limits: &Limits) -> Result<Vec<AgentSpec>, FileError> {
    let mut lines = IndexMap::new();
    let records = file.records(&AGENTS)?;
    file.collect_results(records.iter().map(|(line, record)| {
        let spec = Fields::read(record, |fields| {
            if !fields.has("name") {
                fields.reject("name", "is required");
            }
            // An export redacts the parts of a URL that came from environment variables, so the
            // result may not be a valid URL.
            let is_redacted = |url: &RawValue| url.get().contains(REDACTED);
            if json::lookup(record, ["url"]).is_some_and(is_redacted) {
                fields.ignore(&["url"]);
            }
            if json::lookup(record, ["oauth2", "token_url"]).is_some_and(is_redacted) {
                fields.ignore(&["oauth2"]);
            }
            AgentSpec::read_without_url(fields, limits)
        });
        let spec = spec.map_err(|invalid| invalid.to_string());
        let unique = |spec: AgentSpec| match lines.insert(name_key(&spec.name), line) {
            Some(line) => Err(format!("the name {:?} is taken by line {line}", spec.name)),
            None => Ok(spec),
        };
        (*line, spec.and_then(unique))
    }))
}
