//! How far each router has got in learning, for `GET /learning` and the metrics.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Admin, Service};
use crate::agent::Scope;
use crate::learning::{ScopedRouter, Status};

#[derive(Serialize, ToSchema)]
pub(crate) struct LearningReport {
    /// Whether a model has `learn` or `target_agreement`. Labels are used either way.
    enabled: bool,
    /// The model whose agreement is measured.
    #[schema(required)]
    model: Option<String>,
    #[schema(required)]
    target_agreement: Option<f64>,
    /// Each router, starting with the default one, for the caller's own key and then for each narrower set of key tags.
    pub(super) routers: Vec<RouterReport>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct RouterReport {
    /// Null for the default router.
    #[schema(required)]
    pub router: Option<String>,
    /// Present if the entry is about the keys that are limited to these tags.
    #[serde(skip_serializing_if = "Scope::is_unlimited")]
    #[schema(value_type = Option<Vec<String>>)]
    pub key_tags: Scope,
    pub labels: LabelCounts,
    /// The share of about the last 1,000 decisions that the local model made alone.
    ///
    /// Dry runs, feedback, failures and requests with their own candidates or question do not count.
    #[schema(required)]
    pub local_share: Option<f64>,
    /// How often the next model agrees with the local answers that reach `threshold`, or with all of them while that is null.
    #[schema(required)]
    pub agreement: Option<f64>,
    /// The number of comparisons that `agreement` is worth. Older ones count less.
    pub sample_size: u64,
    /// The confidence from which the local model answers alone. While it is null, the next model is always asked.
    #[schema(required)]
    pub threshold: Option<f64>,
    /// Up to 200 points from the last 30 days, oldest first.
    history: Vec<LearningPoint>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct LabelCounts {
    pub feedback: usize,
    pub model: usize,
}

/// The decisions since the previous point.
#[derive(Serialize, ToSchema)]
struct LearningPoint {
    /// The time of the last of them, in milliseconds since 1970.
    time_ms: i64,
    decisions: u64,
    local_share: f64,
    #[schema(required)]
    agreement: Option<f64>,
}

impl Service {
    pub(crate) async fn learning_report(&self, admin: &Admin) -> LearningReport {
        self.learning.flush().await;
        self.learning_within(admin.scope())
    }

    pub(super) fn learning_within(&self, scope: &Scope) -> LearningReport {
        let (router, learning) = (&self.router, &self.learning);
        let report = |(router, status): (ScopedRouter, Status)| {
            let labels = learning.labels(&router).unwrap_or_default();
            let history = status.history.iter().map(|point| LearningPoint {
                time_ms: point.time_ms,
                decisions: point.decisions,
                local_share: point.local as f64 / point.decisions as f64,
                agreement: point.agreement,
            });
            let estimate = status.estimate;
            RouterReport {
                router: Some(router.name).filter(|name| !name.is_empty()),
                key_tags: router.scope,
                labels: LabelCounts {
                    feedback: labels.own_feedback,
                    model: labels.learned.by_text.size(),
                },
                local_share: status.local_share,
                agreement: estimate.map(|it| it.agreement),
                sample_size: estimate.map_or(0, |it| it.sample_size.round() as u64),
                threshold: status.threshold,
                history: history.collect(),
            }
        };
        let scopes = self.keys.scopes_within(scope);
        let statuses = scopes.iter().flat_map(|it| router.learning_status(it));
        let learner = router.chain.learner();
        LearningReport {
            enabled: learner.is_some(),
            model: learner.map(|index| router.chain.stages()[index].model.name().to_owned()),
            target_agreement: learning.settings.map(|it| it.target_agreement),
            routers: statuses.map(report).collect(),
        }
    }
}
