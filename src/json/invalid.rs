//! What is wrong with a request or with settings: each invalid value, by its path.

use std::fmt::{self, Display};

use serde::Serialize;
use utoipa::ToSchema;

use crate::truncate;

/// More errors than this help nobody, and a hostile body could hold a million.
pub(super) const MAX_ERRORS: usize = 100;
/// A message may quote the bad value, which may be megabytes long.
const MAX_MESSAGE_CHARS: usize = 400;

/// One invalid value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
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

/// Everything that is wrong with a request or with a router's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invalid(Vec<FieldError>);

impl Invalid {
    /// The invalid values, in the order in which they were found.
    pub fn errors(&self) -> &[FieldError] {
        &self.0
    }

    pub(crate) fn field(field: &str, message: impl Display) -> Self {
        let mut invalid = Self::default();
        invalid.add(field, message);
        invalid
    }

    /// Notes an error. The message continues the field's name: "must be ...", "is required".
    pub(crate) fn add(&mut self, field: &str, message: impl Display) {
        if !self.is_full() {
            self.0.push(FieldError {
                field: truncate::preview(field, MAX_MESSAGE_CHARS).into(),
                message: truncate::preview(&message.to_string(), MAX_MESSAGE_CHARS).into(),
            });
        }
    }

    /// Takes over the errors of a part, which stands at `path`.
    pub(crate) fn absorb(&mut self, path: &str, part: Self) {
        for FieldError { field, message } in part.0 {
            let joined = path.is_empty() || field.is_empty() || field.starts_with('[');
            let dot = if joined { "" } else { "." };
            self.add(&format!("{path}{dot}{field}"), message);
        }
    }

    /// Returns the value, or adds the error under `field`.
    pub(crate) fn check<T>(&mut self, field: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.add(field, error)).ok()
    }

    /// Returns the value, or adds its errors with `path` before their fields.
    pub(crate) fn part<T>(&mut self, path: &str, result: Result<T, Self>) -> Option<T> {
        result.map_err(|part| self.absorb(path, part)).ok()
    }

    /// These errors as those of a part that stands at `path`.
    pub(crate) fn under(self, path: &str) -> Self {
        let mut whole = Self::default();
        whole.absorb(path, self);
        whole
    }

    /// The value, if nothing was wrong.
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

impl Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors: Vec<String> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&errors.join("; "))
    }
}

impl std::error::Error for Invalid {}
