//! Reads a JSON object field by field and collects the errors, so that one reply can list them all.
//! Request bodies, agents and the config file are all read this way.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::invalid::MAX_ERRORS;
use super::{Invalid, unknown_field};

/// The fields of an object that have not been read yet, and the errors found so far.
#[derive(Default)]
pub(crate) struct Fields<'a> {
    pub unread: IndexMap<String, &'a RawValue>,
    known: Vec<&'static str>,
    invalid: Invalid,
}

impl<'a> Fields<'a> {
    /// Passes the fields of `json` to `read`. Any field that it does not ask for is an error.
    pub(crate) fn read<T>(
        json: &'a RawValue,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Invalid> {
        Self::try_read(json, |fields| Ok(read(fields)))
    }

    /// Like [`Self::read`], for a `read` that returns errors of its own.
    pub(crate) fn try_read<T>(
        json: &'a RawValue,
        read: impl FnOnce(&mut Self) -> Result<T, Invalid>,
    ) -> Result<T, Invalid> {
        let mut fields = Self::new(json)?;
        let result = read(&mut fields);
        let value = fields.part("", result);
        let invalid = fields.finish();
        match value {
            Some(value) => invalid.or(value),
            None => Err(invalid),
        }
    }

    /// Returns the errors, with one more for each field that has not been read.
    fn finish(mut self) -> Invalid {
        for name in self.unread.keys().take(MAX_ERRORS) {
            self.invalid.add(name, unknown_field(name, &self.known));
        }
        self.invalid
    }

    pub(crate) fn new(json: &'a RawValue) -> Result<Self, Invalid> {
        let unread = serde_json::from_str(json.get())
            .map_err(|_| Invalid::field("", "must be a JSON object"))?;
        Ok(Self {
            unread,
            known: Vec::with_capacity(32),
            invalid: Invalid::default(),
        })
    }

    /// Returns the errors found so far.
    pub(crate) fn errors(&mut self) -> &mut Invalid {
        &mut self.invalid
    }

    /// Returns whether there is an unread field with this name whose value is not null.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.unread.get(name).is_some_and(|v| v.get() != "null")
    }

    /// Returns whether this field, and everything nested in it, has had no error so far.
    pub(crate) fn is_clean(&self, name: &str) -> bool {
        let mut errors = self.invalid.errors().iter();
        errors.all(|error| !error.field.starts_with(name))
    }

    /// Reads a field that may be absent (`None`) or null (`Some(None)`).
    fn nullable<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<Option<T>> {
        self.known.push(name);
        // A linear scan is faster than hashing, because a body has few fields and most of the
        // names that are looked up are absent.
        let index = self.unread.keys().position(|key| key == name)?;
        let (_, json) = self.unread.shift_remove_index(index)?;
        let parsed = serde_json::from_str(json.get());
        let parsed = parsed.or_else(|error| from_whole_number(json).ok_or(error));
        self.check(name, parsed.map_err(|error| describe_error(&error)))
    }

    /// Reads an optional field. Null counts as absent.
    pub(crate) fn get<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        self.nullable(name).flatten()
    }

    /// Reads an optional field. Null is a value if `T` can hold it, and otherwise counts as absent.
    pub(crate) fn get_with_null<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        self.nullable(name)?.or_else(from_null)
    }

    /// Reads a required field.
    pub(crate) fn require<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        if !self.has(name) {
            self.reject(name, "is required");
        }
        self.get(name)
    }

    /// Reads an optional field, and validates or converts it with `rule`.
    pub(crate) fn parse<T: Deserialize<'a>, U, E: Display>(
        &mut self,
        name: &'static str,
        rule: impl FnOnce(T) -> Result<U, E>,
    ) -> Option<U> {
        let value = self.get(name)?;
        self.check(name, rule(value))
    }

    /// Reads an optional integer that must be within `range`.
    pub(crate) fn within<T>(&mut self, name: &'static str, range: RangeInclusive<T>) -> Option<T>
    where
        T: Deserialize<'a> + PartialOrd + Display,
    {
        self.parse(name, |value| check_range(value, range))
    }

    /// Reads an optional count, which must be at least one.
    pub(crate) fn count(&mut self, name: &'static str) -> Option<usize> {
        self.parse(name, check_count)
    }

    /// Reads an optional duration in milliseconds, between one millisecond and one day.
    pub(crate) fn millis(&mut self, name: &'static str) -> Option<Duration> {
        self.parse(name, check_millis).map(Duration::from_millis)
    }

    /// Reads the nested object at `path`, or an empty one if there is none. The value is returned even
    /// if it has errors, so that whatever depends on it can still be checked.
    pub(crate) fn nested<T>(
        &mut self,
        path: &str,
        json: Option<&'a RawValue>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let fields = json.and_then(|json| self.part(path, Self::new(json)));
        let mut fields = fields.unwrap_or_default();
        let value = read(&mut fields);
        self.invalid.extend_at(path, fields.finish());
        value
    }

    /// Reads a nested object. An absent object is read as an empty one, so that its defaults apply.
    pub(crate) fn section<T>(&mut self, name: &'static str, read: impl Fn(&mut Self) -> T) -> T {
        let json = self.get(name);
        self.nested(name, json, read)
    }

    /// Reads a list of objects. Objects that have errors are left out of the result.
    pub(crate) fn each<T>(
        &mut self,
        name: &'static str,
        mut read: impl FnMut(&mut Self) -> T,
    ) -> Option<Vec<T>> {
        let items: Vec<&RawValue> = self.get(name)?;
        let mut values = Vec::new();
        for (index, item) in items.into_iter().enumerate() {
            match Self::read(item, &mut read) {
                Ok(value) => values.push(value),
                Err(_) if self.invalid.is_full() => break,
                Err(invalid) => self.invalid.extend_at(&format!("{name}[{index}]"), invalid),
            }
        }
        Some(values)
    }

    /// Accepts these fields without reading them.
    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.unread
            .retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Records an error. The message is shown after the field's name, as in "is required".
    pub(crate) fn reject(&mut self, name: &str, message: impl Display) {
        self.invalid.add(name, message);
    }

    /// Returns the value, or records the error under `name`.
    pub(crate) fn check<T>(&mut self, name: &str, result: Result<T, impl Display>) -> Option<T> {
        self.invalid.check(name, result)
    }

    /// Returns the nested value at `path`, or records its errors under that path.
    pub(crate) fn part<T>(&mut self, path: &str, result: Result<T, Invalid>) -> Option<T> {
        self.invalid.part(path, result)
    }
}

/// Returns what null means for this type, if it has a meaning.
pub(crate) fn from_null<T: DeserializeOwned>() -> Option<T> {
    serde_json::from_str("null").ok()
}

/// Reads a number such as `5000.0` or `5e3` as an integer, which it is in JSON Schema. Beyond 2^53 a
/// float may have been rounded.
fn from_whole_number<'a, T: Deserialize<'a>>(json: &RawValue) -> Option<T> {
    let number: f64 = json.get().parse().ok()?;
    let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
    T::deserialize(serde_json::Value::from(is_whole.then_some(number as i64)?)).ok()
}

fn check_range<T: PartialOrd + Display>(value: T, range: RangeInclusive<T>) -> Result<T, String> {
    if range.contains(&value) {
        Ok(value)
    } else if value < *range.start() {
        Err(format!("must be at least {}, got {value}", range.start()))
    } else {
        Err(format!("must be at most {}, got {value}", range.end()))
    }
}

/// Checks a count, which must be at least one.
pub(crate) fn check_count(count: usize) -> Result<usize, String> {
    check_range(count, 1..=usize::MAX >> 4)
}

/// Checks a number of milliseconds, which must be between one millisecond and one day.
pub(crate) fn check_millis(millis: u64) -> Result<u64, String> {
    check_range(millis, 1..=86_400_000)
}

/// Rewrites a serde error as a message for users. A value of the wrong type is not quoted, because
/// it may be a secret that was put in the wrong field.
fn describe_error(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(t, _)| t);
    let Some((got, expected)) = text.rsplit_once(", expected ") else {
        if text.starts_with("must ") || text.starts_with("is ") {
            return text.to_owned();
        }
        return format!("is not valid: {text}");
    };
    let expected = match expected {
        "u32" if got.starts_with("invalid value: integer") && !got.contains('-') => {
            "at most 4294967295"
        }
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        "a map" => "an object",
        other => other,
    };
    let kind = got.strip_prefix("invalid type: ").unwrap_or_default();
    let got = match kind.split(' ').next() {
        Some("string") => "a string",
        Some("sequence") => "a list",
        Some("map") => "an object",
        Some("null") => "null",
        Some("integer" | "floating") if expected == "a string" => "a number",
        _ => got.split('`').nth(1).unwrap_or("something else"),
    };
    format!("must be {expected}, got {got}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_error_is_listed_with_its_path() {
        let json = crate::json::raw(&json!({
            "retries": 11, "tags": "secret", "nmae": "x", "turns": [{"n": 1}, {"n": -1}, 3],
        }));
        let invalid = Fields::read(&json, |fields| {
            fields.require::<String>("name");
            fields.within("retries", 0..=10u32);
            fields.get::<Vec<String>>("tags");
            fields.each("turns", |turn| turn.get::<u32>("n"));
        });
        let errors = invalid.unwrap_err();
        let errors: Vec<String> = errors.errors().iter().map(ToString::to_string).collect();
        assert_eq!(
            errors,
            [
                "name is required",
                "retries must be at most 10, got 11",
                "tags must be a list, got a string",
                "turns[1].n must be a whole number, not negative, got -1",
                "turns[2] must be a JSON object",
                "nmae is not a known field; did you mean name?",
            ]
        );
    }
}
