//! Exports one router's labels or decisions as the cases that `decision-router eval` reads.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::decisions::LoggedRequest;
use super::feedback::{Case, LabelView, record_of};
use super::{Admin, Service, ServiceError};
use crate::agent::{name_key, stable_hash};
use crate::budget::Lease;
use crate::json;
use crate::learning::{LabelSource, ScopedRouter, StoredLabel};
use crate::store::{DecisionFilter, LabelFilter};

const AGENTS_GONE: &str = "whose agents no longer exist";

#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Export {
    /// One for each distinct request and set of key tags, newest first.
    cases: Vec<Case>,
    /// How many labels or decisions gave no case, by a reason that is worded to follow the number.
    left_out: BTreeMap<String, usize>,
    /// The router's settings that select agents, for an `eval` that has no config file.
    #[schema(value_type = Object)]
    settings: Value,
    #[serde(skip)]
    router: String,
    #[serde(skip)]
    seen: HashSet<u64>,
    #[serde(skip)]
    lease: Lease,
}

/// A case, or the reason why there is none.
type NewCase = Result<Case, String>;

impl Export {
    fn add(&mut self, case: NewCase) -> Result<(), ServiceError> {
        match case {
            Ok(case) => {
                // The case is in memory twice while the reply is written.
                self.lease.add(2 * json::length(&case))?;
                self.cases.push(case);
            }
            Err(reason) => *self.left_out.entry(reason).or_default() += 1,
        }
        Ok(())
    }
}

impl Service {
    /// Exports the labels that match the filter. Without a `router`, it is the default router's.
    pub(crate) async fn export_labels(
        &self,
        admin: &Admin,
        mut filter: LabelFilter,
    ) -> Result<Export, ServiceError> {
        let mut export = self.begin_export(admin, filter.router.take()).await?;
        loop {
            let page = self.stored_labels(admin, filter.clone()).await?;
            for mut label in page.items {
                self.apply_correction(&mut label);
                let case = self.case_of(&mut export, admin, label);
                export.add(case)?;
            }
            let Some(next) = page.next else {
                return Ok(export);
            };
            filter.before = next;
        }
    }

    /// Like [`Self::export_labels`], for decisions. An uncorrected one expects what the model chose.
    pub(crate) async fn export_decisions(
        &self,
        admin: &Admin,
        mut filter: DecisionFilter,
    ) -> Result<Export, ServiceError> {
        let mut export = self.begin_export(admin, filter.router.take()).await?;
        loop {
            let page = self.decisions(admin, filter.clone()).await?;
            for decision in page.items {
                let label = self.label_of(admin, decision.request);
                let case = label.and_then(|label| self.case_of(&mut export, admin, label));
                export.add(case)?;
            }
            let Some(next) = page.next else {
                return Ok(export);
            };
            filter.before = next;
        }
    }

    async fn begin_export(
        &self,
        admin: &Admin,
        router: Option<String>,
    ) -> Result<Export, ServiceError> {
        self.learning.catch_up().await?;
        let router = ScopedRouter::new(&router.unwrap_or_default(), admin.scope());
        let settings = self.router.settings_or_default(&router);
        let visible = self.agents_within(admin.scope());
        let is_visible = |name: &str| visible.get(name).is_some();
        let agents = settings.agents.as_deref();
        Ok(Export {
            settings: json!({
                "agents": agents.map(|all| Vec::from_iter(all.iter().filter(|it| is_visible(it)))),
                "tags": settings.tags,
                "fallback_agent": settings.fallback_agent.as_deref().filter(|it| is_visible(it)),
                "activation_threshold": settings.activation_threshold,
                "min_probability": settings.min_probability,
                "max_agents": settings.activation_threshold.and(Some(settings.max_agents)),
            }),
            router: router.name,
            lease: admin.allowance().lease(),
            ..Export::default()
        })
    }

    /// Returns the label that a decision amounts to, or the reason why there is none.
    fn label_of(&self, admin: &Admin, request: LoggedRequest) -> Result<StoredLabel, String> {
        let choice = model_choice(&request);
        let (record, router) = record_of(admin, request, None)?;
        let agents = choice.clone().unwrap_or_default();
        let mut label = StoredLabel::new(&router, LabelSource::Model, agents, record);
        if !self.apply_correction(&mut label) {
            choice?;
        }
        Ok(label)
    }

    /// Makes a label agree with the feedback that its keys follow, and returns whether there is any.
    fn apply_correction(&self, label: &mut StoredLabel) -> bool {
        let labels = self.learning.labels(&label.router).unwrap_or_default();
        let record = &mut label.record;
        let correction = labels.feedback.for_request(&record.input, &record.history);
        let Some(correction) = correction else {
            return false;
        };
        let mut agents = correction.agents.clone();
        agents.retain(|key| self.router.can_reach(&label.router, key));
        if agents.is_empty() && !correction.agents.is_empty() {
            return false;
        }
        record.candidates.clone_from(&correction.candidates);
        (label.agents, label.source) = (agents, LabelSource::Feedback);
        true
    }

    fn case_of(&self, export: &mut Export, admin: &Admin, mut label: StoredLabel) -> NewCase {
        match label.router.name.as_str() {
            name if name == export.router => {}
            "" => return Err("of the default router".into()),
            name => return Err(format!("of the router {name:?}")),
        }
        let record = &label.record;
        let request = stable_hash(&(&label.id, &record.history, &record.candidates));
        let is_shown = self.shows_label(admin, &label.router, &label.agents);
        // Of the agents that a shown label names, only the router's fallback agent can be out of the
        // admin's sight. To `eval`, expecting that one is the same as expecting none.
        let snapshot = self.router.registry.snapshot();
        let is_visible = |tags| admin.scope().reaches(tags);
        (label.agents).retain(|key| snapshot.get(key).is_none_or(|it| is_visible(&it.spec.tags)));
        let view = LabelView::new(label, &snapshot);
        if view.orphaned || !is_shown {
            Err(AGENTS_GONE.into())
        } else if export.seen.insert(request) {
            Ok(view.case)
        } else {
            Err("repeated".into())
        }
    }
}

/// Returns the name keys of the agents that a model chose, or why its choice makes no case.
fn model_choice(request: &LoggedRequest) -> Result<Vec<String>, &'static str> {
    let chose_nobody =
        request.model.is_some() && request.fallback_cause.as_deref() == Some("no_match");
    if request.own_question {
        Err("with a custom question")
    } else if request.declined.is_some() || request.excluded.is_some() {
        Err("with an agent that declined or was excluded")
    } else if chose_nobody {
        Ok(Vec::new())
    } else if request.selected.is_empty() && !request.teams.is_empty() {
        Err(AGENTS_GONE)
    } else if request.reason == "model" {
        Ok(request.selected.iter().map(|name| name_key(name)).collect())
    } else {
        Err("not decided by a model")
    }
}
