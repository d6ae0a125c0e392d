//! Reads one `[[models]]` entry of the config file.

use serde::Deserialize;

use super::local::LocalSettings;
use super::remote::{Format, RemoteSettings};
use crate::agent::Threshold;
use crate::json::{Fields, Invalid};

#[derive(Clone, Debug)]
pub(crate) struct ModelSettings {
    pub kind: ModelKind,
    /// The confidence that the model must reach for its answer to be accepted.
    pub accept_above: Option<Threshold>,
    /// The number of candidates that the local encoder preselects for this model.
    pub shortlist: Option<usize>,
    /// Set for a local model that learns from the next one.
    pub learning: Option<LearningSettings>,
    /// A hash of the entry as it was written.
    pub fingerprint: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LearningSettings {
    pub target_agreement: f64,
    /// The share of the local model's own answers that the next model checks.
    pub audit_rate: f64,
    /// The number of learned labels, over all routers.
    pub max_learned: usize,
}

impl LearningSettings {
    /// Returns `None` unless `learn` is on.
    fn read(fields: &mut Fields) -> Option<Self> {
        let learn = fields.get("learn").unwrap_or(false);
        let target = fields.get::<Threshold>("target_agreement");
        let settings = Self {
            target_agreement: target.map_or(0.95, Threshold::get),
            audit_rate: fields.within("audit_rate", 0.0..=1.0).unwrap_or(0.05),
            max_learned: fields.count("max_learned").unwrap_or(20_000),
        };
        learn.then_some(settings)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum ModelKind {
    Local(LocalSettings),
    Remote(Box<RemoteSettings>),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Systemone,
    OpenaiDecisions,
    Chat,
    Local,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            kind: ModelKind::Local(LocalSettings::default()),
            accept_above: None,
            shortlist: None,
            learning: None,
            fingerprint: 0,
        }
    }
}

impl ModelSettings {
    /// Checks the rules that involve several entries.
    pub(crate) fn check_order(models: &[Self]) -> Result<(), Invalid> {
        let mut errors = Invalid::default();
        let learners = (0..models.len()).filter(|&index| models[index].learning.is_some());
        for (nth, index) in learners.enumerate() {
            let field = format!("models[{index}].learn");
            if nth > 0 {
                errors.add(&field, "can be on for only one model");
            } else if index + 1 == models.len() {
                errors.add(
                    &field,
                    "needs a model to learn from: add one after this entry",
                );
            }
        }
        errors.or(())
    }

    pub(crate) fn read(fields: &mut Fields) -> Self {
        let format = match fields.require("kind") {
            Some(Kind::Local) => None,
            Some(Kind::OpenaiDecisions) => Some(Format::OpenaiDecisions),
            Some(Kind::Chat) => Some(Format::Chat),
            // Without a valid kind, the other keys are still worth checking.
            Some(Kind::Systemone) | None => Some(Format::SystemOne),
        };
        let accept_above = fields.get("accept_above");
        let Some(format) = format else {
            let kind = ModelKind::Local(LocalSettings::read(fields));
            return Self {
                kind,
                accept_above,
                shortlist: None,
                learning: LearningSettings::read(fields),
                fingerprint: 0,
            };
        };
        Self {
            kind: ModelKind::Remote(Box::new(RemoteSettings::read(format, fields))),
            accept_above,
            shortlist: fields.within("shortlist", 2..=usize::MAX),
            learning: None,
            fingerprint: 0,
        }
    }
}
