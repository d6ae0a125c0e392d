//! The service's operations on labels.

use indexmap::IndexSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Admin, Operator, Service, ServiceError};
use crate::agent::{Content, Scope, Turn, name_key};
use crate::json::{Fields, Invalid};
use crate::learning::{LabelRecord, LabelSource, MAX_INPUT_BYTES, ScopedRouter, StoredLabel};
use crate::registry::Snapshot;
use crate::store::{LabelFilter, Page};

/// Which agents should get an input. Give either `decision_id` or `input`.
#[derive(ToSchema)]
#[schema(examples(json!({"input": "My parcel never came", "expected": ["billing"]})))]
pub(crate) struct NewFeedback {
    /// The decision whose input, router, history and candidates the label is for.
    decision_id: Option<String>,
    #[schema(schema_with = Content::input_schema)]
    input: Option<Content>,
    /// The names of the agents. An empty list means that no agent fits.
    expected: Vec<String>,
    /// A `[routers.NAME]` of the config file. By default it is the decision's, or else the default router.
    router: Option<String>,
    /// If false, the label is kept as a test case, and changes no decision.
    #[schema(value_type = Option<bool>, default = true)]
    teach: bool,
}

impl NewFeedback {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        match (fields.has("decision_id"), fields.has("input")) {
            (false, false) => fields.reject("input", "is required, unless decision_id is given"),
            (true, true) => fields.reject("input", "cannot be given together with decision_id"),
            _ => {}
        }
        if !fields.has("expected") {
            fields.reject("expected", "is required; give [] where no agent fits");
        }
        Self {
            decision_id: fields.get("decision_id"),
            input: fields.parse("input", check_input),
            expected: fields.get("expected").unwrap_or_default(),
            router: fields.get("router"),
            teach: fields.get("teach").unwrap_or(true),
        }
    }
}

fn check_input(input: Content) -> Result<Content, String> {
    input.check_input()?;
    match input.as_str().len() {
        ..=MAX_INPUT_BYTES => Ok(input),
        bytes => Err(format!(
            "must be at most {MAX_INPUT_BYTES} bytes, got {bytes}; route and label long inputs by a decision_input"
        )),
    }
}

/// A label. Its `input`, `expected`, `history` and `agents` are a case for `decision-router eval`.
#[derive(Serialize, ToSchema)]
#[schema(as = Label)]
pub(crate) struct LabelView {
    id: String,
    #[schema(value_type = serde_json::Value)]
    input: Content,
    /// The agents that should get the input. An empty list means that no agent fits.
    expected: Vec<String>,
    /// The turns that the model saw before the input.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    history: Vec<Turn>,
    /// The candidates, if the request narrowed them.
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    router: Option<String>,
    /// Present if the label is only for the keys that are limited to these tags.
    #[serde(skip_serializing_if = "Scope::is_unlimited")]
    #[schema(value_type = Option<Vec<String>>)]
    key_tags: Scope,
    source: LabelSource,
    /// If false, the label is only a test case.
    teach: bool,
    /// When it was given, in milliseconds since 1970.
    time_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_id: Option<String>,
    /// Present and true if an agent that it needs no longer exists, as after a change to the config file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    orphaned: bool,
}

impl LabelView {
    fn new(label: StoredLabel, snapshot: &Snapshot) -> Self {
        let record = label.record;
        let agents = record.candidates.map(|keys| {
            let entries = keys.iter().filter_map(|key| snapshot.get(key));
            let reached = entries.filter(|entry| label.router.scope.reaches(&entry.spec.tags));
            let enabled = reached.filter(|entry| entry.spec.enabled);
            Vec::from_iter(enabled.map(|entry| entry.spec.name.clone()))
        });
        Self {
            id: label.id,
            input: record.input,
            expected: snapshot.names(&label.agents),
            history: record.history,
            orphaned: label.agents.iter().any(|key| snapshot.get(key).is_none())
                || agents.as_ref().is_some_and(Vec::is_empty),
            agents,
            router: Some(label.router.name).filter(|name| !name.is_empty()),
            key_tags: label.router.scope,
            source: label.source,
            teach: record.teach,
            time_ms: label.time_ms,
            decision_id: record.decision_id,
        }
    }
}

/// A label that has just been saved, and what it does.
#[derive(Serialize, ToSchema)]
pub(crate) struct SavedFeedback {
    #[serde(flatten)]
    label: LabelView,
    /// Whether the same input with no history now goes to exactly the expected agents.
    ///
    /// For "no agent fits" on a decision with narrowed candidates, this is about those candidates.
    in_effect: bool,
    /// The ways in which the label does less than it says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

impl Service {
    /// Saves feedback. On success it is stored, and the next request is routed with it.
    pub(crate) async fn add_feedback(
        &self,
        admin: &Admin,
        feedback: NewFeedback,
    ) -> Result<SavedFeedback, ServiceError> {
        let snapshot = self.agents_within(admin.scope());
        let mut errors = Invalid::default();
        let mut agents = IndexSet::new();
        for (index, name) in feedback.expected.iter().enumerate() {
            let Some(entry) = snapshot.get(name) else {
                let rule = format!(
                    "must name an agent, but {}",
                    snapshot.not_found_message(name)
                );
                errors.add(&format!("expected[{index}]"), rule);
                break;
            };
            agents.insert(entry.key.clone());
        }
        let (mut record, mut router) = match feedback.input {
            Some(input) => (
                LabelRecord::new(input),
                ScopedRouter::new("", admin.scope()),
            ),
            None => {
                let id = feedback.decision_id.unwrap_or_default();
                self.record_of(admin, id).await?
            }
        };
        let name = feedback
            .router
            .or(Some(router.name).filter(|it| !it.is_empty()));
        errors.check("router", self.router.settings_of(name.as_deref()));
        errors.or(())?;
        router.name = name.unwrap_or_default();
        let is_unreachable = |name: &String| !self.router.can_reach(&router, &name_key(name));
        if let Some(index) = feedback.expected.iter().position(is_unreachable) {
            let rule = format!(
                "must name an agent that the decision's key reaches with its tags ({}); \
                add one of them to the agent, or give input instead",
                router.scope
            );
            return Err(Invalid::field(&format!("expected[{index}]"), rule).into());
        }

        record.teach = feedback.teach;
        // If an expected agent was not among the request's candidates, the label applies to all
        // agents.
        record
            .candidates
            .take_if(|keys| !agents.iter().all(|key| keys.contains(key)));
        let agents = Vec::from_iter(agents);
        let label = StoredLabel::new(&router, LabelSource::Feedback, agents, record);
        let replaced = self.learning.add_feedback(&label).await?;
        let mut effect = self.router.feedback_effect(&label);
        if effect.applies {
            self.learning.overrule_learned(&label.id).await?;
        }
        self.update_successor().await;
        let scope = &router.scope;
        let is_wider = |other: &Scope| other != scope && other.covers(scope);
        if !self.keys.has_key_within(scope) {
            effect.in_effect = false;
            let warning = format!("no key has only the tags {scope} any more; give input instead");
            effect.warnings.push(warning);
        } else if self.keys.has_route_key(is_wider) {
            let warning = format!(
                "this holds only for keys with no tags beyond {scope}, and a route key reaches more"
            );
            effect.warnings.push(warning);
        }
        if replaced.is_some_and(|old| old.has_other_context(&label)) {
            let warning = "this replaces earlier feedback on the same text in another conversation, \
                or among other candidates";
            effect.warnings.push(warning.into());
        }
        Ok(SavedFeedback {
            label: LabelView::new(label, &snapshot),
            in_effect: effect.in_effect,
            warnings: effect.warnings,
        })
    }

    /// Returns the record for a label on a decision, and that decision's router and scope.
    async fn record_of(
        &self,
        admin: &Admin,
        decision_id: String,
    ) -> Result<(LabelRecord, ScopedRouter), ServiceError> {
        let request = self.decision(admin, &decision_id).await?.request;
        let missing = |cause: &str| {
            let rule = format!("names a decision whose {cause}; give input instead");
            ServiceError::from(Invalid::field("decision_id", rule))
        };
        if request.input_truncated {
            return Err(missing("input was too long to be kept whole"));
        }
        if request.agents_omitted {
            return Err(missing("own candidates were too many to be kept"));
        }
        let input = request.input;
        let input =
            input.ok_or_else(|| missing("input was not kept, as server.record_inputs was off"))?;
        let keys = |names: Vec<String>| names.iter().map(|name| name_key(name)).collect();
        let record = LabelRecord {
            history: request.history,
            candidates: request.agents.map(keys),
            decision_id: Some(decision_id),
            ..LabelRecord::new(input)
        };
        Ok((
            record,
            ScopedRouter::new(&request.router, &request.key_tags),
        ))
    }

    /// Returns the labels that match the filter, newest first.
    pub(crate) async fn labels(
        &self,
        admin: &Admin,
        filter: LabelFilter,
    ) -> Result<Page<LabelView>, ServiceError> {
        let filter = LabelFilter {
            scope: admin.scope().clone(),
            ..filter
        };
        self.learning.flush().await;
        let page = self.learning.list(&filter).await?;
        let snapshot = self.router.registry.snapshot();
        Ok(page.filter_map(|label| {
            let is_shown = self.shows_label(admin, &label.router, &label.agents);
            is_shown.then(|| LabelView::new(label, &snapshot))
        }))
    }

    /// Whether a label belongs to the admin's team, and none of its agents has since moved to
    /// another team.
    pub(super) fn shows_label(
        &self,
        admin: &Admin,
        router: &ScopedRouter,
        agents: &[String],
    ) -> bool {
        let own = ScopedRouter::new(&router.name, admin.scope());
        own.scope.covers(&router.scope) && agents.iter().all(|key| self.router.can_reach(&own, key))
    }

    pub(crate) async fn delete_label(&self, admin: &Admin, id: &str) -> Result<(), ServiceError> {
        if self.learning.delete(id, admin.scope()).await? {
            self.update_successor().await;
            Ok(())
        } else {
            let message = "no label has this id; GET /feedback lists them";
            Err(ServiceError::NotFound(message.into()))
        }
    }

    /// Deletes every label that came from a model, and the measured agreement.
    pub(crate) async fn delete_learned_labels(&self, _: &Operator) -> Result<(), ServiceError> {
        self.learning.delete_all_learned().await?;
        self.update_successor().await;
        Ok(())
    }
}
