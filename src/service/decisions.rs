//! The service's operations on the decision log.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::decision_record::DecisionRecord;
use super::{Admin, Service, ServiceError};
use crate::agent::{Content, Scope, Turn};
use crate::learning::ScopedRouter;
use crate::store::{DecisionFilter, Page};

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
}

impl Service {
    /// Whether the decision log is in the store, and so covers every replica.
    pub(crate) fn persists_decisions(&self) -> bool {
        self.shared.recorder.decisions.settings.persist
    }

    /// Returns the decisions that match the filter, newest first.
    pub(crate) async fn decisions(
        &self,
        admin: &Admin,
        filter: DecisionFilter,
    ) -> Result<Page<LoggedDecision>, ServiceError> {
        let filter = DecisionFilter {
            scope: admin.scope().clone(),
            ..filter
        };
        let page = self.shared.recorder.decisions.list(filter).await?;
        Ok(page.filter_map(|record| self.show_decision(admin, &record)))
    }

    pub(crate) async fn decision(
        &self,
        admin: &Admin,
        id: &str,
    ) -> Result<LoggedDecision, ServiceError> {
        // The OpenAI-compatible API puts a prefix before the id.
        let id = id
            .trim_start_matches("chatcmpl-")
            .trim_start_matches("resp_");
        let record = match uuid::Uuid::try_parse(id) {
            Ok(id) => self.shared.recorder.decisions.get(&id.to_string()).await?,
            Err(_) => None,
        };
        let decision = record.and_then(|record| self.show_decision(admin, &record));
        decision.ok_or_else(|| {
            ServiceError::NotFound(if self.persists_decisions() {
                "no decision has this id; it may have passed decisions.ttl_secs or decisions.max_records".into()
            } else {
                "this replica has no recent decision with this id; decisions.persist keeps them, for all replicas".into()
            })
        })
    }

    /// Adds the feedback to a record. Returns `None` if the decision belongs to another team.
    fn show_decision(&self, admin: &Admin, record: &str) -> Option<LoggedDecision> {
        let request: LoggedRequest = serde_json::from_str(record).unwrap_or_default();
        if !admin.scope().covers(&request.key_tags) {
            return None;
        }
        let router = ScopedRouter::new(&request.router, &request.key_tags);
        let labels = self.learning.labels(&router);
        let input = request.input.as_ref().filter(|_| !request.input_truncated);
        let label = labels
            .as_ref()
            .zip(input)
            .and_then(|(it, input)| it.feedback.for_request(input, &request.history));
        let label = label.filter(|it| self.shows_label(admin, &it.router, &it.agents));
        Some(LoggedDecision {
            fields: serde_json::from_str(record).ok()?,
            feedback: label.map(|label| DecisionFeedback {
                id: label.id(),
                expected: self.router.registry.snapshot().names(&label.agents),
                teach: label.teach,
            }),
            request,
        })
    }
}
