//! Validation errors for a request or for settings. Each error names an invalid value by its path.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::truncate;

/// A longer list would not be useful, and a malicious body could cause a million errors.
pub(super) const MAX_ERRORS: usize = 100;
/// A message may quote the invalid value, which may be megabytes long.
const MAX_MESSAGE_CHARS: usize = 500;

/// One invalid value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, Serialize, ToSchema)]
#[non_exhaustive]
pub struct FieldError {
    /// The path to the value, such as `history[2].role`.
    pub field: String,
    /// What is wrong with it.
    pub message: String,
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field} {}", self.message),
        }
    }
}

/// All the validation errors of a request or of a router's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().format("; "))]
pub struct Invalid(Vec<FieldError>);

impl Invalid {
    /// Returns the invalid values, in the order in which they were found.
    pub fn errors(&self) -> &[FieldError] {
        &self.0
    }

    pub(crate) fn field(field: &str, message: impl Display) -> Self {
        let mut invalid = Self::default();
        invalid.add(field, message);
        invalid
    }

    /// Records an error. The message is shown after the field's name: "must be ...", "is required".
    pub(crate) fn add(&mut self, field: &str, message: impl Display) {
        if !self.is_full() {
            self.0.push(FieldError {
                field: truncate::preview(field, MAX_MESSAGE_CHARS).into(),
                message: truncate::preview(&message.to_string(), MAX_MESSAGE_CHARS).into(),
            });
        }
    }

    /// Adds the errors of the nested value at `path`, prefixing their fields with that path.
    pub(crate) fn extend_at(&mut self, path: &str, nested: Self) {
        for FieldError { field, message } in nested.0 {
            let omit_dot = path.is_empty() || field.is_empty() || field.starts_with('[');
            let dot = if omit_dot { "" } else { "." };
            self.add(&format!("{path}{dot}{field}"), message);
        }
    }

    /// Returns the value, or adds the error under `field`.
    pub(crate) fn check<T>(&mut self, field: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.add(field, error)).ok()
    }

    /// Returns the value, or adds its errors with `path` before their fields.
    pub(crate) fn part<T>(&mut self, path: &str, result: Result<T, Self>) -> Option<T> {
        result.map_err(|nested| self.extend_at(path, nested)).ok()
    }

    /// Returns these errors with their fields prefixed by `path`.
    pub(crate) fn prefixed(self, path: &str) -> Self {
        let mut prefixed = Self::default();
        prefixed.extend_at(path, self);
        prefixed
    }

    /// Returns `value` if there are no errors, and otherwise the errors.
    pub(crate) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_ERRORS
    }
}
