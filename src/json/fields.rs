//! Reads an object member by member, so that one reply lists everything that is wrong with it.
//! Request bodies, agents and the config file all come through here.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::invalid::MAX_ERRORS;
use super::{Invalid, unknown_field};

/// The members of an object that have not been read yet, and the errors so far.
#[derive(Default)]
pub(crate) struct Fields<'a> {
    members: IndexMap<String, &'a RawValue>,
    known: Vec<&'static str>,
    invalid: Invalid,
}

impl<'a> Fields<'a> {
    /// Passes the fields of `json` to `read`. Those that it does not ask for are errors.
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
        for name in fields.members.keys().take(MAX_ERRORS) {
            fields.invalid.add(name, unknown_field(name, &fields.known));
        }
        match value {
            Some(value) => fields.invalid.or(value),
            None => Err(fields.invalid),
        }
    }

    pub(crate) fn new(json: &'a RawValue) -> Result<Self, Invalid> {
        let members = serde_json::from_str(json.get())
            .map_err(|_| Invalid::field("", "must be a JSON object"))?;
        Ok(Self {
            members,
            known: Vec::with_capacity(32),
            invalid: Invalid::default(),
        })
    }

    /// The fields that have not been read.
    pub(crate) fn unread(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.members
            .iter()
            .map(|(name, value)| (name.as_str(), *value))
    }

    /// The errors so far.
    pub(crate) fn errors(&mut self) -> &mut Invalid {
        &mut self.invalid
    }

    /// Whether an unread member of this name is there, and is not null.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.members.get(name).is_some_and(|v| v.get() != "null")
    }

    /// Whether nothing is wrong so far with this member or its parts.
    pub(crate) fn is_clean(&self, name: &str) -> bool {
        self.invalid
            .errors()
            .iter()
            .all(|error| !error.field.starts_with(name))
    }

    fn take(&mut self, name: &'static str) -> Option<&'a RawValue> {
        self.known.push(name);
        // A scan beats hashing: a body has few members, and most names asked for are absent.
        let at = self.members.keys().position(|key| key == name)?;
        self.members.shift_remove_index(at).map(|(_, value)| value)
    }

    /// A member that may be absent (`None`) or null (`Some(None)`).
    fn nullable<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<Option<T>> {
        let parsed = serde_json::from_str(self.take(name)?.get());
        self.check(name, parsed.map_err(|error| explain(&error)))
    }

    /// An optional member; null counts as absent.
    pub(crate) fn get<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        self.nullable(name).flatten()
    }

    /// Reads an optional field. Null is a value if `T` can hold it, and otherwise counts as absent.
    pub(crate) fn get_with_null<T: DeserializeOwned>(&mut self, name: &'static str) -> Option<T> {
        self.nullable(name)?.or_else(from_null)
    }

    /// A member that must be there.
    pub(crate) fn require<T: Deserialize<'a>>(&mut self, name: &'static str) -> Option<T> {
        if !self.has(name) {
            self.reject(name, "is required");
        }
        self.get(name)
    }

    /// An optional member that has a rule of its own.
    pub(crate) fn parse<T: Deserialize<'a>, U, E: Display>(
        &mut self,
        name: &'static str,
        rule: impl FnOnce(T) -> Result<U, E>,
    ) -> Option<U> {
        let value = self.get(name)?;
        self.check(name, rule(value))
    }

    /// An optional whole number within a range.
    pub(crate) fn within<T>(&mut self, name: &'static str, range: RangeInclusive<T>) -> Option<T>
    where
        T: Deserialize<'a> + PartialOrd + Display,
    {
        self.parse(name, |value| check_range(value, range))
    }

    /// An optional count of one or more.
    pub(crate) fn count(&mut self, name: &'static str) -> Option<usize> {
        self.parse(name, check_count)
    }

    /// An optional number of milliseconds, from one to a day's worth.
    pub(crate) fn millis(&mut self, name: &'static str) -> Option<Duration> {
        self.parse(name, check_millis).map(Duration::from_millis)
    }

    /// A nested object. An absent one reads as empty, so that its defaults apply.
    pub(crate) fn section<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let json = self.get(name).or_else(|| serde_json::from_str("{}").ok())?;
        self.part(name, Self::read(json, read))
    }

    /// A list of objects; those with errors are left out.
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
                Err(invalid) => self.invalid.absorb(&format!("{name}[{index}]"), invalid),
            }
        }
        Some(values)
    }

    /// Accepts members without reading them.
    pub(crate) fn ignore(&mut self, names: &[&str]) {
        self.members
            .retain(|name, _| !names.contains(&name.as_str()));
    }

    /// Notes an error; the message continues the field's name.
    pub(crate) fn reject(&mut self, name: &str, message: impl Display) {
        self.invalid.add(name, message);
    }

    /// The value, or else notes the error against `name`.
    pub(crate) fn check<T>(&mut self, name: &str, result: Result<T, impl Display>) -> Option<T> {
        self.invalid.check(name, result)
    }

    /// The value of a part that stands at `path`, or else notes its errors.
    pub(crate) fn part<T>(&mut self, path: &str, result: Result<T, Invalid>) -> Option<T> {
        self.invalid.part(path, result)
    }
}

/// Returns what null means for this type, if it has a meaning.
pub(crate) fn from_null<T: DeserializeOwned>() -> Option<T> {
    serde_json::from_str("null").ok()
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

/// The rule for a count, which is at least one.
pub(crate) fn check_count(count: usize) -> Result<usize, String> {
    check_range(count, 1..=usize::MAX >> 4)
}

/// The rule for a number of milliseconds, which is between one millisecond and one day.
pub(crate) fn check_millis(millis: u64) -> Result<u64, String> {
    check_range(millis, 1..=86_400_000)
}

/// Puts serde's complaint in users' words. A value of the wrong type is not quoted, since it may
/// be a secret in the wrong place.
fn explain(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(t, _)| t);
    let Some((got, expected)) = text.rsplit_once(", expected ") else {
        let own_words = text.starts_with("must ") || text.starts_with("is ");
        return format!("{}{text}", if own_words { "" } else { "is not valid: " });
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
