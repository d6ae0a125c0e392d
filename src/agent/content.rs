//! The type of inputs, contexts and outputs, each of which is either text or JSON.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Schema, Type};

use crate::json;

/// Text, or any other JSON value. It is cheap to clone.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Content(Arc<Repr>);

#[derive(Serialize)]
#[serde(untagged)]
enum Repr {
    Text(String),
    /// This is never a JSON string, and it is always on one line.
    Json(Box<RawValue>),
}

impl Content {
    /// Returns the text itself, or the JSON text of any other value.
    pub fn as_str(&self) -> &str {
        match &*self.0 {
            Repr::Text(text) => text,
            Repr::Json(json) => json.get(),
        }
    }

    /// Returns the text, or `None` for any other JSON value.
    pub fn as_text(&self) -> Option<&str> {
        matches!(*self.0, Repr::Text(_)).then(|| self.as_str())
    }

    /// Returns the content as a [`Value`]. JSON that a `Value` cannot hold is returned as a string.
    pub fn to_value(&self) -> Value {
        let tree = self.as_json().map(|json| serde_json::from_str(json.get()));
        tree.and_then(Result::ok)
            .unwrap_or_else(|| self.as_str().into())
    }

    /// Returns the JSON, or `None` if the content is text.
    pub(crate) fn as_json(&self) -> Option<&RawValue> {
        match &*self.0 {
            Repr::Text(_) => None,
            Repr::Json(json) => Some(json),
        }
    }

    pub(crate) fn is_object(&self) -> bool {
        self.as_json()
            .is_some_and(|json| json.get().starts_with('{'))
    }

    pub(crate) fn is_empty_object(&self) -> bool {
        self.is_object() && self.as_str()[1..].trim_start() == "}"
    }

    /// Wraps JSON without building a tree. A JSON string becomes text.
    pub(crate) fn from_json(json: &RawValue) -> Self {
        let text = json.get();
        if text.starts_with('"')
            && let Ok(text) = serde_json::from_str::<String>(text)
        {
            return text.into();
        }
        let multiline = text.contains('\n') || text.contains('\r');
        let one_line = multiline.then(|| RawValue::from_string(json::compact(text)));
        let json = one_line
            .and_then(Result::ok)
            .unwrap_or_else(|| json.to_owned());
        Self(Arc::new(Repr::Json(json)))
    }

    /// Parses a reply's decoded body as JSON, or keeps it as text if it is not JSON.
    pub(crate) fn from_body(body: &str) -> Self {
        match serde_json::from_str(body) {
            Ok(json) => Self::from_json(json),
            Err(_) => body.into(),
        }
    }

    /// Checks that this content is a valid input for routing.
    pub(crate) fn check_input(&self) -> Result<(), &'static str> {
        match self.as_text() {
            Some(text) if text.trim_start().is_empty() => Err("must not be blank"),
            None if !self.is_object() || self.is_empty_object() => {
                Err("must be text, or an object with at least one member")
            }
            _ => Ok(()),
        }
    }

    /// Returns the OpenAPI schema that matches [`Self::check_input`].
    pub(crate) fn input_schema() -> impl Into<RefOr<Schema>> {
        let text = ObjectBuilder::new()
            .schema_type(Type::String)
            .min_length(Some(1));
        OneOfBuilder::new()
            .item(text)
            .item(ObjectBuilder::new().min_properties(Some(1)))
            .description(Some(
                "Text that is not blank, or an object with at least one field.",
            ))
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(Arc::new(Repr::Text(text)))
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Content {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            other => Self(Arc::new(Repr::Json(json::raw(&other)))),
        }
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str() && self.as_text().is_some() == other.as_text().is_some()
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_text() {
            Some(text) => text.fmt(f),
            None => f.write_str(self.as_str()),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_json(&Box::<RawValue>::deserialize(
            deserializer,
        )?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_keeps_every_digit_and_loses_its_line_breaks() {
        let body = "{\r\n \"id\": 123456789012345678901234567890,\r\n \"a b\": 1.10}\n";
        let content = Content::from_body(body);
        assert_eq!(
            content.as_str(),
            r#"{"id":123456789012345678901234567890,"a b":1.10}"#
        );
    }

    #[test]
    fn a_body_that_is_a_json_string_or_not_json_is_text() {
        assert_eq!(Content::from_body(r#""a\nb""#).as_text(), Some("a\nb"));
        assert_eq!(Content::from_body("{oops").as_text(), Some("{oops"));
        assert_eq!(Content::from_body("").as_text(), Some(""));
    }

    #[test]
    fn only_non_blank_text_and_non_empty_objects_are_valid_inputs() {
        for bad in ["\" \\n\"", "{}", "{ }", "[1]", "3", "true"] {
            assert!(Content::from_body(bad).check_input().is_err(), "{bad}");
        }
        assert!(Content::from_body(r#"{"a":null}"#).check_input().is_ok());
    }
}
