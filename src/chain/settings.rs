//! Reads a `[[models]]` entry, and the `[llm]` table, of the config file.

use serde::Deserialize;

use crate::agent::Threshold;
use crate::decision::remote::{Format, RemoteSettings};
use crate::json::{Fields, Invalid};
use crate::local_model::LocalSettings;

#[derive(Clone, Debug, Default)]
pub(crate) struct ModelSettings {
    pub kind: ModelKind,
    /// The confidence that the model must reach for its answer to be accepted.
    pub accept_above: Option<Threshold>,
    /// The number of candidates that the local encoder preselects for this model.
    pub shortlist: Option<usize>,
    /// Set for a local model that takes over where it is measured to agree with the next one.
    pub learning: Option<LearningSettings>,
    /// A hash of the entry as it was written.
    pub fingerprint: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LearningSettings {
    /// Whether the next model's answers are stored as labels. Otherwise agreement is only measured.
    pub learn: bool,
    pub target_agreement: f64,
    /// The share of the local model's own answers that the next model checks.
    pub audit_rate: f64,
    /// The number of learned labels, over all routers.
    pub max_learned: usize,
}

impl LearningSettings {
    /// Returns `None` unless `learn` is on or `target_agreement` is set.
    fn read(fields: &mut Fields) -> Option<Self> {
        let learn = fields.get("learn").unwrap_or(false);
        let target = fields.get::<Threshold>("target_agreement");
        let settings = Self {
            learn,
            target_agreement: target.map_or(0.95, Threshold::get),
            audit_rate: fields.within("audit_rate", 0.0..=1.0).unwrap_or(0.05),
            max_learned: fields.count("max_learned").unwrap_or(20_000),
        };
        (learn || target.is_some()).then_some(settings)
    }
}

/// The `[llm]` settings, once its provider's have been filled in.
#[derive(Clone, Debug)]
pub(crate) struct LlmSettings {
    pub remote: RemoteSettings,
    pub write_examples: bool,
}

impl LlmSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        Self {
            write_examples: fields.get("write_examples").unwrap_or(true),
            remote: RemoteSettings::read(Format::Chat, fields),
        }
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
    GeminiDecisions,
    Chat,
    Llm,
    Local,
}

impl Default for ModelKind {
    fn default() -> Self {
        Self::Local(LocalSettings::default())
    }
}

impl ModelSettings {
    /// Whether this model needs the local encoder, to decide or for its shortlist.
    pub(crate) fn uses_encoder(&self) -> bool {
        matches!(self.kind, ModelKind::Local(_)) || self.shortlist.is_some()
    }

    /// Checks the rules that involve several entries.
    pub(crate) fn check_order(models: &[Self]) -> Result<(), Invalid> {
        let mut errors = Invalid::default();
        let learners = models.iter().enumerate();
        let learners = learners.filter_map(|(index, model)| Some((index, model.learning?)));
        for (nth, (index, learning)) in learners.enumerate() {
            let (name, purpose) = if learning.learn {
                ("learn", "learn from")
            } else {
                ("target_agreement", "agree with")
            };
            let field = format!("models[{index}].{name}");
            if nth > 0 {
                errors.add(&field, "can be on for only one model");
            } else if index + 1 == models.len() {
                let rule = format!("needs a model to {purpose}: add one after this entry");
                errors.add(&field, rule);
            }
        }
        errors.or(())
    }

    /// `llm` is the model that `kind = "llm"` stands for.
    pub(crate) fn read(fields: &mut Fields, llm: Option<&LlmSettings>) -> Self {
        let kind = fields.require("kind");
        let mut settings = Self {
            accept_above: fields.get("accept_above"),
            ..Self::default()
        };
        let format = match kind {
            Some(Kind::Local) => {
                settings.kind = ModelKind::Local(LocalSettings::read(fields));
                settings.learning = LearningSettings::read(fields);
                return settings;
            }
            Some(Kind::Llm) => None,
            Some(Kind::Chat) => Some(Format::Chat),
            Some(Kind::OpenaiDecisions) => Some(Format::OpenaiDecisions),
            Some(Kind::GeminiDecisions) => Some(Format::GeminiDecisions),
            // Without a valid kind, the other keys are still worth checking.
            Some(Kind::Systemone) | None => Some(Format::SystemOne),
        };
        let remote = format.map(|format| RemoteSettings::read(format, fields));
        let remote = remote.or_else(|| llm.map(|llm| llm.remote.clone()));
        settings.shortlist = fields.within("shortlist", 2..=usize::MAX);
        match remote {
            Some(remote) => settings.kind = ModelKind::Remote(Box::new(remote)),
            None => fields.reject("kind", "is llm, which needs an [llm] table or --llm"),
        }
        settings
    }
}
