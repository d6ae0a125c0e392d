//! The service's operations on the decision log.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::decision_record::DecisionRecord;
use super::team_view::for_team;
use super::{Admin, Service, ServiceError};
use crate::agent::{Content, Scope, Turn, name_key};
use crate::learning::ScopedRouter;
use crate::store::{DecisionFilter, Origin, Page};
use crate::truncate;

/// A decision as it was recorded, with the feedback that its input has now.
#[derive(Serialize, ToSchema)]
pub(crate) struct LoggedDecision {
    /// These are not parsed, because a later release may have written them.
    #[serde(flatten)]
    #[schema(value_type = DecisionRecord)]
    fields: IndexMap<String, Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    feedback: Option<DecisionFeedback>,
    #[serde(skip)]
    pub(super) request: LoggedRequest,
}

/// The feedback label for a decision's input and router.
#[derive(Serialize, ToSchema)]
struct DecisionFeedback {
    id: String,
    expected: Vec<String>,
    teach: bool,
}

/// The fields of a [`DecisionRecord`] that a label is made from.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LoggedRequest {
    pub input: Option<Content>,
    pub input_truncated: bool,
    pub router: String,
    pub key_tags: Scope,
    pub history: Vec<Turn>,
    pub agents: Option<Vec<String>>,
    pub agents_omitted: bool,
    pub has_history: bool,
    pub own_question: bool,
    pub reason: String,
    pub fallback_cause: Option<String>,
    pub model: Option<String>,
    pub selected: Vec<String>,
    /// These two are empty, and not absent, if all of their names are hidden from the admin.
    pub declined: Option<Vec<String>>,
    pub excluded: Option<Vec<String>>,
    pub teams: Vec<String>,
    pub origin: Origin,
}

impl Service {
    /// Whether the decision log is in the store, and so covers every replica.
    pub(crate) fn persists_decisions(&self) -> bool {
        self.shared.decisions.settings.persist
    }

    /// Returns the decisions that match the filter, newest first.
    pub(crate) async fn decisions(
        &self,
        admin: &Admin,
        mut filter: DecisionFilter,
    ) -> Result<Page<LoggedDecision>, ServiceError> {
        filter.scope = admin.scope().clone();
        let page = self.shared.decisions.list(&filter).await?;
        Ok(page.filter_map(|record| {
            let decision = self.show_decision(admin, &record)?;
            // A match on a name that is hidden from this admin would give that name away.
            let selected = Vec::from_iter(decision.request.selected.iter().map(|it| name_key(it)));
            filter.matches_agents(&selected).then_some(decision)
        }))
    }

    pub(crate) async fn decision(
        &self,
        admin: &Admin,
        id: &str,
    ) -> Result<LoggedDecision, ServiceError> {
        // A front end may put a prefix of its own before the id.
        let id = truncate::tail(id, uuid::fmt::Hyphenated::LENGTH);
        let record = match uuid::Uuid::try_parse(id) {
            Ok(id) => self.shared.decisions.get(&id.to_string()).await?,
            Err(_) => None,
        };
        let decision = record.and_then(|record| self.show_decision(admin, &record));
        let cause = if self.persists_decisions() {
            "no decision has this id; it may have passed decisions.ttl_secs or decisions.max_records"
        } else {
            "this replica has no recent decision with this id; decisions.persist keeps them, for all replicas"
        };
        decision.ok_or_else(|| ServiceError::NotFound(cause.into()))
    }

    /// Adds the feedback to a record. Returns `None` if the decision concerns only other teams.
    fn show_decision(&self, admin: &Admin, record: &str) -> Option<LoggedDecision> {
        let scope = admin.scope();
        let mut record = Cow::from(record);
        let mut request: LoggedRequest = serde_json::from_str(&record).unwrap_or_default();
        if !scope.covers(&request.key_tags) {
            record = for_team(&record, scope, &self.agents_within(scope))?.into();
            request = LoggedRequest {
                origin: request.origin,
                ..serde_json::from_str(&record).ok()?
            };
        }
        let router = ScopedRouter::new(&request.router, &request.key_tags);
        let labels = self.learning.labels(&router).unwrap_or_default();
        let input = request.input.as_ref().filter(|_| !request.input_truncated);
        let label = input.and_then(|it| labels.feedback.for_request(it, &request.history));
        let label = label.filter(|it| self.shows_label(admin, &it.router, &it.agents));
        let mut fields: IndexMap<_, _> = serde_json::from_str(&record).ok()?;
        fields.shift_remove("origin");
        Some(LoggedDecision {
            fields,
            feedback: label.map(|label| DecisionFeedback {
                id: label.id(),
                expected: self.router.registry.snapshot().names(&label.agents),
                teach: label.teach,
            }),
            request,
        })
    }
}
