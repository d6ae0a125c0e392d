//! The service's operations on labels.

use indexmap::IndexSet;
use serde::Serialize;
use utoipa::ToSchema;

use super::decisions::LoggedRequest;
use super::{Admin, KeyView, Operator, Service, ServiceError};
use crate::agent::{Content, Scope, Turn, name_key};
use crate::config::KeyRole;
use crate::json::{Fields, Invalid};
use crate::learning::{LabelRecord, LabelSource, MAX_INPUT_BYTES, ScopedRouter, StoredLabel};
use crate::registry::Snapshot;
use crate::store::{LabelFilter, Page};

/// Which agents should get an input. Give `decision_id`, `input` or both.
#[derive(ToSchema)]
#[schema(examples(json!({"input": "My parcel never came", "expected": ["billing"]})))]
pub(crate) struct NewFeedback {
    /// The decision whose router, key tags, history and candidates the label is for, and whose input unless `input` is given.
    decision_id: Option<String>,
    #[schema(schema_with = Content::input_schema)]
    input: Option<Content>,
    /// The names of the agents. An empty list means that no agent fits.
    expected: Vec<String>,
    /// A `[routers.NAME]` of the config file. By default it is the decision's, or else the default router.
    router: Option<String>,
    /// Without `decision_id`: the label is only for the keys that are limited to these tags. By default they are the caller's.
    #[schema(value_type = Option<Vec<String>>, min_items = 1)]
    key_tags: Option<Scope>,
    /// If false, the label is kept as a test case, and changes no decision.
    #[schema(value_type = Option<bool>, default = true)]
    teach: bool,
}

impl NewFeedback {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        if !fields.has("decision_id") && !fields.has("input") {
            fields.reject("input", "is required, unless decision_id is given");
        }
        if fields.has("decision_id") && fields.has("key_tags") {
            fields.reject("key_tags", "cannot be given together with decision_id");
        }
        if !fields.has("expected") {
            fields.reject("expected", "is required; give [] where no agent fits");
        }
        Self {
            decision_id: fields.get("decision_id"),
            input: fields.parse("input", check_input),
            expected: fields.get("expected").unwrap_or_default(),
            router: fields.get("router"),
            key_tags: fields.parse("key_tags", Scope::parse),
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

/// A request and the agents that should get it, as `decision-router eval` reads them.
#[derive(Serialize, ToSchema)]
pub(super) struct Case {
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
    /// Present if it is only for the keys that are limited to these tags.
    #[serde(skip_serializing_if = "Scope::is_unlimited")]
    #[schema(value_type = Option<Vec<String>>)]
    key_tags: Scope,
    source: LabelSource,
}

/// A stored case, which routing follows.
#[derive(Serialize, ToSchema)]
#[schema(as = Label)]
pub(crate) struct LabelView {
    id: String,
    #[serde(flatten)]
    pub(super) case: Case,
    #[serde(skip_serializing_if = "Option::is_none")]
    router: Option<String>,
    /// If false, the label is only a test case.
    teach: bool,
    /// When it was given, in milliseconds since 1970.
    time_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision_id: Option<String>,
    /// Present and true if an agent that it needs no longer exists, as after a change to the config file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub(super) orphaned: bool,
}

impl LabelView {
    pub(super) fn new(label: StoredLabel, snapshot: &Snapshot) -> Self {
        let record = label.record;
        let agents = record.candidates.map(|keys| {
            let entries = keys.iter().filter_map(|key| snapshot.get(key));
            let reached = entries.filter(|entry| label.router.scope.reaches(&entry.spec.tags));
            let enabled = reached.filter(|entry| entry.spec.enabled);
            Vec::from_iter(enabled.map(|entry| entry.spec.name.clone()))
        });
        Self {
            id: label.id,
            orphaned: label.agents.iter().any(|key| snapshot.get(key).is_none())
                || agents.as_ref().is_some_and(Vec::is_empty),
            case: Case {
                input: record.input,
                expected: snapshot.names(&label.agents),
                history: record.history,
                agents,
                key_tags: label.router.scope,
                source: label.source,
            },
            router: Some(label.router.name).filter(|name| !name.is_empty()),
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
    /// It is false if the corrected decision's key does not follow the label, or if only admin keys do while a
    /// route key reaches further. For "no agent fits" on a decision with narrowed candidates, this is about
    /// those candidates.
    in_effect: bool,
    /// The names of the keys whose requests now go to exactly the expected agents.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    #[schema(required = false, value_type = Vec<String>)]
    in_effect_for: IndexSet<String>,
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
                let cause = snapshot.not_found_message(name);
                let rule = format!("must name an agent, but {cause}");
                errors.add(&format!("expected[{index}]"), rule);
                break;
            };
            agents.insert(entry.key.clone());
        }
        let request = match &feedback.decision_id {
            Some(id) => self.corrected_request(admin, id).await?,
            None => LoggedRequest {
                key_tags: feedback.key_tags.unwrap_or_else(|| admin.scope().clone()),
                ..LoggedRequest::default()
            },
        };
        let is_own_request = admin.scope().covers(&request.key_tags);
        if !is_own_request && feedback.decision_id.is_none() {
            let rule = format!("must be among this key's own tags ({})", admin.scope());
            errors.add("key_tags", rule);
        }
        let (mut record, mut router) =
            record_of(admin, request, feedback.input).map_err(|cause| {
                let fix = "give input too, or input and key_tags alone";
                Invalid::field("decision_id", format!("names a decision {cause}; {fix}"))
            })?;
        let own_name = Some(router.name).filter(|it| !it.is_empty());
        let name = feedback.router.or(own_name);
        errors.part("", self.check_router(name.as_deref()));
        errors.or(())?;
        router.name = name.unwrap_or_default();
        let is_unreachable = |name: &String| !self.router.can_reach(&router, &name_key(name));
        if let Some(index) = feedback.expected.iter().position(is_unreachable) {
            let rule = format!(
                "must name an agent that the request's key reaches with its tags ({}); \
                add one of them to the agent, or give only input and expected",
                router.scope
            );
            return Err(Invalid::field(&format!("expected[{index}]"), rule).into());
        }

        record.teach = feedback.teach;
        record.decision_id = feedback.decision_id;
        // If an expected agent was not among the request's candidates, the label applies to all
        // agents.
        let lacks_one = |keys: &mut Vec<String>| !agents.iter().all(|key| keys.contains(key));
        record.candidates.take_if(lacks_one);
        let agents = Vec::from_iter(agents);
        let label = StoredLabel::new(&router, LabelSource::Feedback, agents, record);
        let replaced = self.learning.add_feedback(&label).await?;
        let mut effect = self.router.feedback_effect(&label, &router.scope);
        let exceptions = self.learning.exceptions_to(&label).into_iter();
        effect.warnings.extend(exceptions.map(|scope| {
            format!("the keys with the tags {scope} keep their own feedback on this text")
        }));
        if effect.applies {
            self.learning.overrule_learned(&label.id).await?;
        }
        self.update_successors().await;
        let scope = &router.scope;
        let (within, beyond): (Vec<_>, Vec<_>) =
            self.keys.views().partition(|key| scope.covers(key.tags));
        let is_followed = |tags| self.router.feedback_effect(&label, tags).in_effect;
        let followers = within.iter().filter(|key| is_followed(key.tags));
        let is_route = |key: &KeyView| key.role == KeyRole::Route;
        let is_shared = |key: &KeyView| is_route(key) && key.tags.covers(scope);
        if within.is_empty() && !scope.is_unlimited() {
            effect.in_effect = false;
            let warning = format!("no key has only the tags {scope}, so this changes no request");
            effect.warnings.push(warning);
        } else if beyond.iter().any(is_shared) || !is_own_request {
            effect.in_effect &= is_own_request && within.iter().any(is_route);
            let names = IndexSet::<_>::from_iter(within.iter().filter_map(|key| key.name));
            effect.warnings.push(format!(
                "this changes only the requests made with these keys: {}. A key that is shared with \
                other teams routes as before, until an admin without tags corrects it",
                Vec::from_iter(names).join(", ")
            ));
        }
        let followers = followers.filter_map(|key| key.name);
        let in_effect_for = followers.map(String::from).collect();
        if replaced.is_some_and(|old| old.has_other_context(&label)) {
            let warning = "this replaces earlier feedback on the same text in another conversation, \
                or among other candidates";
            effect.warnings.push(warning.into());
        }
        Ok(SavedFeedback {
            label: LabelView::new(label, &snapshot),
            in_effect: effect.in_effect,
            in_effect_for,
            warnings: effect.warnings,
        })
    }

    /// The error for a decision that has left the log says how to keep its label to its own keys.
    async fn corrected_request(
        &self,
        admin: &Admin,
        id: &str,
    ) -> Result<LoggedRequest, ServiceError> {
        match self.decision(admin, id).await {
            Err(ServiceError::NotFound(cause)) => Err(ServiceError::NotFound(format!(
                "{cause}; in place of decision_id, give the decision's input, router and key_tags"
            ))),
            found => Ok(found?.request),
        }
    }

    /// Returns the labels that match the filter, newest first.
    pub(crate) async fn labels(
        &self,
        admin: &Admin,
        filter: LabelFilter,
    ) -> Result<Page<LabelView>, ServiceError> {
        let page = self.stored_labels(admin, filter).await?;
        let snapshot = self.router.registry.snapshot();
        Ok(page.filter_map(|label| Some(LabelView::new(label, &snapshot))))
    }

    pub(super) async fn stored_labels(
        &self,
        admin: &Admin,
        mut filter: LabelFilter,
    ) -> Result<Page<StoredLabel>, ServiceError> {
        filter.scope = admin.scope().clone();
        self.learning.flush().await;
        let mut page = self.shared.store.labels(&filter).await?;
        (page.items).retain(|label| self.shows_label(admin, &label.router, &label.agents));
        Ok(page)
    }

    /// Counts the feedback that deleting an agent would affect, including what the admin cannot list.
    pub(crate) async fn count_corrections(
        &self,
        admin: &Admin,
        agent: &str,
    ) -> Result<i64, ServiceError> {
        let entry = self.agent(admin, agent)?;
        let counts = self.shared.store.count_corrections().await?;
        Ok(counts.get(&entry.key).copied().unwrap_or(0))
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
        if !self.learning.delete(id, admin.scope()).await? {
            let message = "no label has this id; list the labels to see their ids";
            return Err(ServiceError::NotFound(message.into()));
        }
        self.update_successors().await;
        Ok(())
    }

    /// Deletes every label that came from a model, and the measured agreement.
    pub(crate) async fn delete_learned_labels(&self, _: &Operator) -> Result<(), ServiceError> {
        self.learning.delete_all_learned().await?;
        self.update_successors().await;
        Ok(())
    }
}

/// Returns the record and the router of an admin's label on a request, or the reason why the request
/// cannot have one. The label's scope is that of the request's key, and never wider than the admin's.
pub(super) fn record_of(
    admin: &Admin,
    request: LoggedRequest,
    given_input: Option<Content>,
) -> Result<(LabelRecord, ScopedRouter), &'static str> {
    if request.agents_omitted {
        return Err("whose own candidates were too many to be kept");
    }
    let input = match (given_input, request.input) {
        (Some(input), _) => input,
        (_, None) => {
            return Err(
                "whose input was not kept (server.record_inputs), or is not shown to this key",
            );
        }
        _ if request.input_truncated => return Err("whose input was too long to be kept whole"),
        _ if request.has_history && request.history.is_empty() => {
            return Err("whose history is not available");
        }
        (_, Some(input)) => input,
    };
    let keys = |names: Vec<String>| names.iter().map(|name| name_key(name)).collect();
    let record = LabelRecord {
        history: request.history,
        candidates: request.agents.map(keys),
        origin: request.origin,
        ..LabelRecord::new(input)
    };
    let scope = Some(&request.key_tags).filter(|tags| admin.scope().covers(tags));
    let router = ScopedRouter::new(&request.router, scope.unwrap_or(admin.scope()));
    Ok((record, router))
}
