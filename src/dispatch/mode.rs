//! The settings that control how the calls of one request are run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How the selected agents are called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE", try_from = "String")]
#[non_exhaustive]
pub enum ToolExecutionMode {
    /// No preference, which is the same as `PARALLEL`.
    #[default]
    None,
    /// Calls run strictly in order: each one ends before the next begins.
    Sequential,
    /// All calls start immediately on the request's own task. Calls that wait on I/O overlap, while
    /// calls that block the thread run one after another.
    Parallel,
    /// Each call starts on a worker thread, so calls that block overlap too.
    ParallelSubscribe,
}

impl ToolExecutionMode {
    /// All modes, in declaration order.
    pub const ALL: &[Self] = &[
        Self::None,
        Self::Sequential,
        Self::Parallel,
        Self::ParallelSubscribe,
    ];

    /// Returns the mode's exact name.
    pub fn name(self) -> &'static str {
        crate::json::name(&self)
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

/// The error for a string that is not the name of a [`ToolExecutionMode`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE, got {0:?}")]
pub struct UnknownMode(String);

/// Accepts only the exact, upper-case names.
impl FromStr for ToolExecutionMode {
    type Err = UnknownMode;

    fn from_str(name: &str) -> Result<Self, UnknownMode> {
        let mode = Self::ALL.iter().find(|mode| mode.name() == name);
        mode.copied().ok_or_else(|| UnknownMode(name.to_owned()))
    }
}

/// Accepts the names in any letter case. Config files, flags and JSON are parsed this way.
impl TryFrom<String> for ToolExecutionMode {
    type Error = UnknownMode;

    fn try_from(name: String) -> Result<Self, UnknownMode> {
        name.to_ascii_uppercase()
            .parse()
            .map_err(|_| UnknownMode(name))
    }
}

/// What happens to the other calls of a request when one call fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnError {
    /// The other calls continue.
    #[default]
    Continue,
    /// Running calls are cancelled, and calls that have not started are skipped.
    Abort,
}
