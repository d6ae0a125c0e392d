//! Reply parsing that all formats share. The types borrow from the reply and build no JSON tree.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::decision::remote::bad_answer;
use crate::decision::{Answer, ModelError, Usage};
use crate::json::without_bom;

/// A longer value is not a real model name, and would bloat every reply and log line.
const MAX_MODEL_NAME_BYTES: usize = 200;

/// Parses a reply in the format that `kind` names.
pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8], kind: &str) -> Result<T, ModelError> {
    serde_json::from_slice(without_bom(reply)).map_err(|error| {
        bad_answer(format!(
            "its reply is not in the {kind} format, so check kind and url: {error}"
        ))
    })
}

/// A string that is copied only if it contains an escape. Serde always copies a plain `Cow` that is
/// inside a list.
#[derive(Deserialize)]
pub(super) struct BorrowedStr<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for BorrowedStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The fields of a JSON object, in their original order.
pub(super) struct OrderedFields<'a, V>(pub Vec<(BorrowedStr<'a>, V)>);

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for OrderedFields<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FieldsVisitor<'a, V>(PhantomData<OrderedFields<'a, V>>);

        impl<'de: 'a, 'a, V: Deserialize<'de>> Visitor<'de> for FieldsVisitor<'a, V> {
            type Value = OrderedFields<'a, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let fields = std::iter::from_fn(|| map.next_entry().transpose());
                fields.collect::<Result<_, _>>().map(OrderedFields)
            }
        }

        deserializer.deserialize_map(FieldsVisitor(PhantomData))
    }
}

#[derive(Deserialize)]
struct ReportedUsage {
    #[serde(alias = "total_input_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "total_output_tokens")]
    output_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    /// Set by Laya when the state did not fit in the model's context window.
    truncated: Option<bool>,
}

/// Adds the model name and token usage to an answer. Usage in an unexpected shape is ignored, so
/// that it does not invalidate a good answer.
pub(super) fn with_metadata(
    mut answer: Answer,
    model: Option<String>,
    usage: Option<&RawValue>,
) -> Answer {
    answer.model = model.filter(|name| (1..=MAX_MODEL_NAME_BYTES).contains(&name.len()));
    let Some(Ok(counts)) = usage.map(|usage| serde_json::from_str::<ReportedUsage>(usage.get()))
    else {
        return answer;
    };
    let input = counts.input_tokens.or(counts.prompt_tokens);
    let output = counts.output_tokens.or(counts.completion_tokens);
    if input.or(output).is_some() {
        answer.usage = Some(Usage::new(input.unwrap_or(0), output.unwrap_or(0)));
    }
    if counts.truncated == Some(true) {
        let warning = "the model's server cut the input short; lower max_input_chars";
        answer.warnings.push(warning.into());
    }
    answer
}
