//! The HTTP headers that a user configures for an agent or a model. Their values are secrets.

use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName};
use indexmap::IndexMap;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::outbound::{REDACTED, secret_header};

/// These headers control message framing, so only the HTTP client may set them.
const FRAMING_HEADERS: [&str; 5] = [
    "connection",
    "content-length",
    "te",
    "transfer-encoding",
    "upgrade",
];
/// This is more than any server accepts.
const MAX_HEADERS: usize = 100;

/// Valid header names and values. They serialise with the values hidden.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "IndexMap<String, Value>")]
pub(crate) struct Headers(IndexMap<String, SecretString>);

impl Headers {
    /// Returns the names with their unredacted values.
    pub(crate) fn exposed(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.0.iter();
        headers.map(|(name, value)| (name.as_str(), value.expose_secret()))
    }

    /// Returns the headers to send. Values are used as they are, and not rendered as templates.
    pub(crate) fn to_map(&self) -> HeaderMap {
        self.exposed()
            .filter_map(|(name, value)| Some((name.parse().ok()?, secret_header(value)?)))
            .collect()
    }

    /// Checks that the headers do not set `Authorization`. The error is about the `oauth2` field.
    pub(crate) fn check_no_authorization(&self) -> Result<(), &'static str> {
        if self.0.keys().any(|name| AUTHORIZATION == name.as_str()) {
            return Err("sets the Authorization header, so remove that from headers");
        }
        Ok(())
    }

    /// Removes a header, whatever its letter case.
    pub(crate) fn remove(&mut self, name: &str) {
        self.0.retain(|other, _| !other.eq_ignore_ascii_case(name));
    }

    /// Returns the unredacted value of a header, whatever its letter case.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let found = self.exposed().find(|it| it.0.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value)
    }

    /// Sets the headers that have real values in `given`. Returns the names of those that have only
    /// the placeholder there, and no value here.
    pub(super) fn update(&mut self, given: &Self) -> Result<Vec<String>, String> {
        let mut unknown = Vec::new();
        for (name, value) in given.exposed() {
            if value != REDACTED {
                self.remove(name);
                self.0.insert(name.into(), value.into());
            } else if self.get(name).is_none() {
                unknown.push(name.into());
            }
        }
        check_count(self.0.len()).map(|()| unknown)
    }

    /// Replaces each `<redacted>` with the stored value. The error is the name of a header that
    /// has no stored value.
    pub(crate) fn restore(&mut self, stored: &Self) -> Result<(), String> {
        for (name, value) in &mut self.0 {
            if value.expose_secret() == REDACTED {
                *value = stored.get(name).ok_or_else(|| name.clone())?.into();
            }
        }
        Ok(())
    }
}

fn check_count(count: usize) -> Result<(), String> {
    if count > MAX_HEADERS {
        return Err(format!("must be at most {MAX_HEADERS}, got {count}"));
    }
    Ok(())
}

impl TryFrom<IndexMap<String, Value>> for Headers {
    type Error = String;

    fn try_from(given: IndexMap<String, Value>) -> Result<Self, String> {
        check_count(given.len())?;
        let mut headers = Self::default();
        for (name, value) in given {
            let parsed: HeaderName = name
                .parse()
                .map_err(|_| "must have valid header names: no spaces, colons or accents")?;
            if FRAMING_HEADERS.contains(&parsed.as_str()) {
                return Err(format!("must not set {name}, which the router sets itself"));
            }
            let text = value.as_str().filter(|text| secret_header(text).is_some());
            let text = text.ok_or_else(|| {
                format!("must give {name} a string without line breaks or control characters")
            })?;
            // The last of two names that differ only in case is kept, so that a patch replaces a
            // header regardless of its case.
            headers.remove(&name);
            headers.0.insert(name, text.into());
        }
        Ok(headers)
    }
}

impl Serialize for Headers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.keys().map(|name| (name, REDACTED)))
    }
}
