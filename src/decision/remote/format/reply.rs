//! The parts that replies of all formats share. They borrow from the reply, and build no tree.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::decision::remote::bad_answer;
use crate::decision::{Answer, ModelError, Usage};
use crate::json::without_bom;

/// Anything longer is no name, and would bloat every reply and log line.
const MAX_MODEL_BYTES: usize = 200;

/// Parses a reply in the format that `kind` names.
pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8], kind: &str) -> Result<T, ModelError> {
    serde_json::from_slice(without_bom(reply)).map_err(|error| {
        bad_answer(format!(
            "its reply is not in the {kind} format, so check kind and url: {error}"
        ))
    })
}

/// A string that is copied only if it holds an escape. A bare `Cow` in a list always is.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An object's members in their order.
pub(super) struct Members<'a, V>(pub Vec<(Text<'a>, V)>);

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Members<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Each<'a, V>(PhantomData<Members<'a, V>>);

        impl<'de: 'a, 'a, V: Deserialize<'de>> Visitor<'de> for Each<'a, V> {
            type Value = Members<'a, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let members = std::iter::from_fn(|| map.next_entry().transpose());
                members.collect::<Result<_, _>>().map(Members)
            }
        }

        deserializer.deserialize_map(Each(PhantomData))
    }
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    /// Laya's sign that the state did not fit the model's window.
    truncated: Option<bool>,
}

/// Adds who answered and at what cost. Usage in a strange shape does not spoil a good answer.
pub(super) fn signed(
    mut answer: Answer,
    model: Option<String>,
    usage: Option<&RawValue>,
) -> Answer {
    answer.model = model.filter(|name| (1..=MAX_MODEL_BYTES).contains(&name.len()));
    let Some(Ok(counts)) = usage.map(|usage| serde_json::from_str::<Counts>(usage.get())) else {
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
