//! The agents under evaluation, none of which is ever called.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{FileError, TextFile};
use crate::agent::{AgentSpec, name_key};
use crate::dispatch::{AgentCaller, Call, CallError, Deltas, Reply};
use crate::json::{self, Fields, nearest};
use crate::limits::Limits;
use crate::outbound::REDACTED;
use crate::registry::{Entry, Rules};

/// The agents by their name's key. Cases and trials refer to one by its place here.
#[derive(Default)]
pub(crate) struct Roster(IndexMap<String, AgentSpec>);

impl Roster {
    /// The config file's agents, then the file's, which replace those of the same name.
    pub(super) fn read(
        configured: &[AgentSpec],
        file: Option<&TextFile>,
        limits: &Limits,
    ) -> Result<Self, FileError> {
        let mut roster = Self::default();
        let listed = file.map(|file| listed(file, limits)).transpose()?;
        let named = configured.iter().filter(|spec| !spec.name.is_empty());
        let all = named.cloned().chain(listed.into_iter().flatten());
        roster
            .0
            .extend(all.map(|spec| (name_key(&spec.name), spec)));
        Ok(roster)
    }

    pub(crate) fn specs(&self) -> impl ExactSizeIterator<Item = &AgentSpec> {
        self.0.values()
    }

    pub(super) fn name(&self, place: usize) -> &str {
        &self.0[place].name
    }

    pub(super) fn place(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(&name_key(name))
    }

    /// The place of an agent that a case expects.
    pub(super) fn expected(&self, name: &str) -> Result<usize, String> {
        self.place(name).ok_or_else(|| {
            let hint = match nearest(name, self.specs().map(|spec| spec.name.as_str())) {
                Some(near) => format!("did you mean {near:?}?"),
                None => "leave expected empty where no agent fits".into(),
            };
            format!("expected names {name:?}, but there is no such agent; {hint}")
        })
    }

    pub(super) fn entries(&self, rules: &Rules) -> Vec<Option<Arc<Entry>>> {
        let entry = |(place, spec): (usize, &AgentSpec)| {
            let entry = Entry::fixed(spec.clone(), Arc::new(Uncalled), place, rules);
            Some(Arc::new(entry))
        };
        self.specs().enumerate().map(entry).collect()
    }
}

fn listed(file: &TextFile, limits: &Limits) -> Result<Vec<AgentSpec>, FileError> {
    let mut lines = IndexMap::new();
    let records = file.records("agents", "name")?;
    file.gather(records.iter().map(|record| {
        let spec = Fields::read(record.json, |fields| {
            if !fields.has("name") {
                fields.reject("name", "is required");
            }
            // An export hides what a variable put into a URL, and what is left may be no URL.
            if json::lookup(record.json, ["url"]).is_some_and(|url| url.get().contains(REDACTED)) {
                fields.ignore(&["url"]);
            }
            AgentSpec::read_without_url(fields, limits)
        });
        let spec = spec.map_err(|invalid| invalid.to_string());
        let unique = |spec: AgentSpec| match lines.insert(name_key(&spec.name), record.line) {
            Some(line) => Err(format!("the name {:?} is taken by line {line}", spec.name)),
            None => Ok(spec),
        };
        (record.line, spec.and_then(unique))
    }))
}

/// Every case is a dry run, so nothing reaches this.
struct Uncalled;

#[async_trait::async_trait]
impl AgentCaller for Uncalled {
    async fn call(&self, _: Call, _: Deltas) -> Result<Reply, CallError> {
        Err(CallError::new("an evaluation calls no agent"))
    }
}
