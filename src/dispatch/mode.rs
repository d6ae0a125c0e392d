//! The settings that say how several calls are run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How the selected agents are called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE", try_from = "String")]
#[non_exhaustive]
pub enum ToolExecutionMode {
    /// No preference, which means `PARALLEL`.
    #[default]
    None,
    /// Strictly in order: a call ends before the next begins.
    Sequential,
    /// All calls start up front on the request's own task. Calls that wait on I/O overlap; calls
    /// that block the thread run one after another.
    Parallel,
    /// Each call starts on a worker thread, so calls that block overlap too.
    ParallelSubscribe,
}

impl ToolExecutionMode {
    /// Every mode, in order.
    pub const ALL: &[Self] = &[
        Self::None,
        Self::Sequential,
        Self::Parallel,
        Self::ParallelSubscribe,
    ];

    /// The mode's exact name.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Sequential => "SEQUENTIAL",
            Self::Parallel => "PARALLEL",
            Self::ParallelSubscribe => "PARALLEL_SUBSCRIBE",
        }
    }

    pub(crate) fn in_effect(self) -> Self {
        match self {
            Self::None => Self::Parallel,
            mode => mode,
        }
    }
}

impl fmt::Display for ToolExecutionMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A name that no [`ToolExecutionMode`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE, got {0:?}")]
pub struct UnknownMode(String);

/// Takes the exact names only.
impl FromStr for ToolExecutionMode {
    type Err = UnknownMode;

    fn from_str(name: &str) -> Result<Self, UnknownMode> {
        let mode = Self::ALL.iter().find(|mode| mode.name() == name);
        mode.copied().ok_or_else(|| UnknownMode(name.to_owned()))
    }
}

/// Takes any letter case, as config files, flags and JSON do.
impl TryFrom<String> for ToolExecutionMode {
    type Error = UnknownMode;

    fn try_from(name: String) -> Result<Self, UnknownMode> {
        name.to_ascii_uppercase()
            .parse()
            .map_err(|_| UnknownMode(name))
    }
}

/// What the failure of one call does to the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// Nothing.
    #[default]
    Continue,
    /// Running calls are cancelled, and the rest are skipped.
    Abort,
}
