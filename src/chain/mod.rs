//! The chain of decision models that `[[models]]` configures, with each model's breaker and cache.

mod ask;
mod cache;
mod load;
mod settings;
mod stage;

pub(crate) use ask::{Chain, ChainResult, Failure, StageAnswer};
pub(crate) use cache::CacheSettings;
pub(crate) use load::ChainSettings;
pub(crate) use settings::{LearningSettings, LlmSettings, ModelKind, ModelSettings};
pub(crate) use stage::Stage;
