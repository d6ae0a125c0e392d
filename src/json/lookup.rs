//! Finds a value in a JSON text. Everything beside it is skipped, so a lookup takes no memory.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Returns the nested value at a path of field names and array indices.
pub(crate) fn lookup(
    json: &RawValue,
    path: impl IntoIterator<Item = impl AsRef<str>>,
) -> Option<&RawValue> {
    path.into_iter().try_fold(json, |value, step| {
        value.deserialize_any(Step(step.as_ref())).ok()?
    })
}

/// Returns the value that a JSON Pointer (RFC 6901) refers to.
pub(crate) fn pointer<'a>(json: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    let steps = pointer.split('/').skip(1);
    lookup(json, steps.map(|s| s.replace("~1", "/").replace("~0", "~")))
}

/// Selects a field of an object, or an item of an array.
struct Step<'s>(&'s str);

impl<'a> Visitor<'a> for Step<'_> {
    type Value = Option<&'a RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((name, value)) = fields.next_entry::<Cow<str>, _>()? {
            found = (name == self.0).then_some(value).or(found);
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0.parse::<usize>().ok();
        let (mut index, mut found) = (0, None);
        while let Some(item) = items.next_element()? {
            found = (Some(index) == wanted).then_some(item).or(found);
            index += 1;
        }
        Ok(found)
    }
}
