//! Imports agents, and guards the corrections that would be deleted with the agents that it removes.

use std::collections::HashMap;
use std::fmt::{self, Display};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Admin, LabelFilter, Service, ServiceError};
use crate::agent::AgentSpec;
use crate::json::{self, Fields, Invalid};
use crate::learning::LabelSource;
use crate::limits::Limits;
use crate::registry::{Edit, Import, Step};
use crate::store::Cursor;
use crate::truncate;

/// How many of an agent's corrections are quoted, and how much of each.
const QUOTED: usize = 3;
const QUOTE_CHARS: usize = 40;

/// Agents to add, replace and remove in one write.
#[derive(Default, Serialize, ToSchema)]
#[schema(examples(json!({"agents": [{"name": "billing", "url": "http://127.0.0.1:9001/"}], "dry_run": true})))]
pub(crate) struct ImportRequest<'a> {
    /// Each is added, or replaces the agent of its name. Stored secrets that it has no value for are kept.
    #[schema(required = false, value_type = Vec<AgentSpec>)]
    pub agents: Vec<&'a RawValue>,
    /// The names of agents to remove.
    #[schema(required = false)]
    pub remove: Vec<String>,
    /// Also removes the stored agents that the key manages and that `agents` lacks.
    #[schema(required = false)]
    pub prune: bool,
    /// Allows removing agents that have corrections, which deletes those too.
    #[schema(required = false)]
    pub delete_corrections: bool,
    /// Makes every check, and changes nothing.
    #[schema(required = false)]
    pub dry_run: bool,
}

impl<'a> ImportRequest<'a> {
    pub(crate) fn read(fields: &mut Fields<'a>, limits: &Limits) -> Self {
        let prune = fields.get("prune").unwrap_or_default();
        if prune && !fields.has("agents") {
            fields.reject("agents", "is required with prune; give [] to remove all");
        }
        let agents = fields.parse("agents", |agents: Vec<_>| {
            limits.check_agent_count(agents.len()).map(|()| agents)
        });
        Self {
            agents: agents.unwrap_or_default(),
            remove: fields.get("remove").unwrap_or_default(),
            prune,
            delete_corrections: fields.get("delete_corrections").unwrap_or_default(),
            dry_run: fields.get("dry_run").unwrap_or_default(),
        }
    }
}

/// What an import did or, in a dry run, would do.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ImportReport {
    /// One entry for each of the request's `agents`, in their order.
    pub agents: Vec<Step>,
    pub removed: Vec<Removal>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = RemovedAgent)]
pub(crate) struct Removal {
    name: String,
    /// How many feedback labels name it, including those that the key cannot read.
    corrections: i64,
    /// The start of the latest few of their inputs, as JSON text.
    quotes: Vec<String>,
}

impl Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match self.corrections {
            0 => {}
            1 => write!(f, ", and 1 correction that names it")?,
            count => write!(f, ", and {count} corrections that name it")?,
        }
        let quotes = self.quotes.join(", ");
        match self.corrections - self.quotes.len() as i64 {
            _ if quotes.is_empty() => Ok(()),
            ..=0 => write!(f, ": {quotes}"),
            rest => write!(f, ": {quotes}, and {rest} more"),
        }
    }
}

impl Service {
    pub(crate) async fn import_agents(
        &self,
        admin: &Admin,
        request: ImportRequest<'_>,
    ) -> Result<ImportReport, ServiceError> {
        let mut import = Import::read(&request.agents, request.dry_run).await?;
        import.remove = request.remove;
        if request.prune {
            import.prune(&self.agents_within(admin.scope()));
        }
        let removed = self.removals(admin, &import.remove).await?;
        import.remove = removed.iter().map(|it| it.name.clone()).collect();
        if !request.delete_corrections {
            let mut invalid = Invalid::default();
            for removal in removed.iter().filter(|it| it.corrections > 0) {
                let rule = format!("is needed to remove {removal}");
                invalid.add("delete_corrections", rule);
            }
            invalid.or(())?;
        }
        let written = self.edit_agents(admin, Edit::Import(import)).await?;
        let names = written.entries.iter().map(|entry| &entry.spec.name);
        let mut warnings = HashMap::<_, _>::from_iter(names.zip(self.warnings(admin, &written)));
        let mut agents = written.steps;
        for step in &mut agents {
            let own = warnings.remove(&step.name).into_iter().flatten();
            step.warnings
                .extend(own.map(|it| format!("the agent {}: {it}", step.name)));
        }
        Ok(ImportReport { agents, removed })
    }

    /// Looks up the corrections that would be deleted with each of these agents.
    async fn removals(
        &self,
        admin: &Admin,
        names: &[String],
    ) -> Result<Vec<Removal>, ServiceError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut entries = IndexMap::new();
        for name in names {
            let entry = self.agent(admin, name)?;
            entries.insert(entry.key.clone(), entry);
        }
        let counts = self.shared.store.count_corrections().await?;
        let mut removals = Vec::new();
        for (key, entry) in entries {
            let corrections = counts.get(&key).copied().unwrap_or(0);
            let mut quotes = Vec::new();
            if corrections > 0 {
                let filter = LabelFilter {
                    limit: QUOTED,
                    source: Some(LabelSource::Feedback),
                    agent: Some(key),
                    router: None,
                    before: Cursor::START,
                    scope: admin.scope().clone(),
                };
                for label in self.stored_labels(admin, filter).await?.items {
                    let input = json::raw(&label.record.input);
                    quotes.push(truncate::preview(input.get(), QUOTE_CHARS).into());
                }
            }
            removals.push(Removal {
                name: entry.spec.name.clone(),
                corrections,
                quotes,
            });
        }
        Ok(removals)
    }
}
